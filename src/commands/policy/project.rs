//! `project`.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::{Args, Subcommand};
use dandori_model::api::Limit;
use dandori_model::counted;
use dandori_model::policy::{Kind, Project, ProjectStatus};

use super::change::{self, Change};
use super::{Remove, names, out_of};
use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, words};
use crate::parse;

#[derive(Subcommand)]
pub enum Command {
    /// List the projects
    #[command(after_help = examples!["dandori project list", "dandori project list --json"])]
    List(Format),

    /// Make a project, or change what is given. `none` lifts a limit, and empties a list
    #[command(after_help = examples![
        "dandori project set fluids --share 3 --users ann,bo",
        "dandori project set fluids --max-cpus none",
    ])]
    Set(Set),

    /// Remove a project
    #[command(after_help = examples!["dandori project remove fluids"])]
    Remove(Remove),
}

#[derive(Args)]
pub struct Set {
    #[arg(value_parser = parse::word)]
    name: String,
    /// Who may submit for it. With no list, everyone may
    #[arg(long, value_name = "A,B", value_parser = change::names)]
    users: Option<BTreeSet<String>>,
    /// Its weight in fair share. A user outside any project has 1
    #[arg(long, value_name = "N", value_parser = parse::count)]
    share: Option<u32>,
    /// The cores of all its running tasks
    #[arg(long, value_name = "N", value_parser = change::count)]
    max_cpus: Option<Limit<u32>>,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::List(format) => list(format),
            Self::Set(flags) => set(flags),
            Self::Remove(remove) => remove.execute(Kind::Project),
        }
    }
}

fn set(Set { name, users, share, max_cpus, format }: Set) -> Result<()> {
    let change = Change::default().field("users", users).field("share", share).limit("max_cpus", max_cpus);
    let project: Project = change.send(Kind::Project, &name)?;
    if format.json {
        return output::print_json(&project);
    }
    let limit =
        project.max_cpus.map(|cpus| format!(" and at most {}", counted(cpus, "core"))).unwrap_or_default();
    say!(
        "The project {name} is for {}, with a share of {}{limit}.",
        names(&project.users, "everyone"),
        project.share
    )
}

fn list(format: Format) -> Result<()> {
    let projects = Connection::open()?.client()?.projects()?;
    if format.json {
        return output::print_json(&projects);
    }
    if projects.is_empty() {
        note!("There are no projects. `dandori project set NAME` makes one.");
        return Ok(());
    }
    let mut table = Table::with_header(&["NAME", "SHARE", "RUNNING", "WAITING", "CPUS", "FOR"]);
    for ProjectStatus { project, activity } in projects {
        table.row([
            words::safe(&project.name),
            project.share.to_string(),
            activity.running.to_string(),
            activity.waiting.to_string(),
            out_of(activity.cpus, project.max_cpus),
            names(&project.users, "everyone"),
        ]);
    }
    table.print()
}
