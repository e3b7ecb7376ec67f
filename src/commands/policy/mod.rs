//! `queue`, `project`, `license`, `reservation`, `pool`, `shares` and `trades`.

mod change;
mod license;
pub mod pool;
mod project;
mod queue;
mod reservation;
mod shares;
mod trades;

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use dandori_model::policy::Kind;

use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{Format, say, words};
use crate::parse;

#[derive(Subcommand)]
pub enum Command {
    /// List and define queues, with their limits and who may use them
    #[command(alias = "queues", after_help = examples!["dandori queue", "dandori queue set short --max-time 1h --priority 10"])]
    Queue(Group<queue::Command>),

    /// List and define projects, which have a share of the cluster
    #[command(alias = "projects", after_help = examples!["dandori project", "dandori project set fluids --share 3 --users ann,bo"])]
    Project(Group<project::Command>),

    /// List and define licences, whose seats jobs take
    #[command(aliases = ["licenses", "licence", "licences"], after_help = examples!["dandori license", "dandori license set abaqus 5"])]
    License(Group<license::Command>),

    /// List and define reservations, which keep nodes for some users for a time
    #[command(alias = "reservations", after_help = examples![
        "dandori reservation",
        "dandori reservation set class --count 4 --start 09:00 --duration 3h --users ann,bo",
    ])]
    Reservation(Group<reservation::Command>),

    /// List and define pools of cloud instances, which are made when the queue is worth it
    #[command(alias = "pools", after_help = examples!["dandori pool", "dandori pool set aws --max-instances 20"])]
    Pool(Group<pool::Command>),

    /// Show how users and projects stand in fair share
    #[command(after_help = examples!["dandori shares", "dandori shares --json"])]
    Shares(Format),

    /// Show the trades between urgent and flexible jobs, and each user's balance
    #[command(after_help = examples!["dandori trades", "dandori submit --flexible=6h job.sh", "dandori update 12 --urgent"])]
    Trades(trades::Flags),
}

/// With no command, it lists.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Group<C: Subcommand> {
    #[command(subcommand)]
    command: Option<C>,
    #[command(flatten)]
    format: Format,
}

impl<C: Subcommand> Group<C> {
    fn or(self, list: fn(Format) -> C) -> C {
        self.command.unwrap_or_else(|| list(self.format))
    }
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let outcome = match self {
            Self::Queue(group) => group.or(queue::Command::List).execute(),
            Self::Project(group) => group.or(project::Command::List).execute(),
            Self::License(group) => group.or(license::Command::List).execute(),
            Self::Reservation(group) => group.or(reservation::Command::List).execute(),
            Self::Pool(group) => group.or(pool::Command::List).execute(),
            Self::Trades(flags) => trades::list(flags),
            Self::Shares(format) => shares::list(format),
        };
        outcome.map(|()| ExitCode::SUCCESS)
    }
}

#[derive(Args)]
pub struct Remove {
    #[arg(value_parser = parse::word)]
    name: String,
}

impl Remove {
    fn execute(self, kind: Kind) -> Result<()> {
        Connection::open()?.client()?.undefine(kind, &self.name)?;
        say!("Removed the {kind} {}.", self.name)
    }
}

/// For a cell of a table. JSON has them all.
fn names(names: &BTreeSet<String>, if_none: &str) -> String {
    const SHOWN: usize = 6;
    let shown = names.iter().take(SHOWN).map(|name| words::safe(name)).collect::<Vec<_>>().join(",");
    match names.len() {
        0 => if_none.into(),
        count if count > SHOWN => format!("{shown} and {} more", count - SHOWN),
        _ => shown,
    }
}

/// `3/8`, or `3` with no limit.
fn out_of(used: u64, limit: Option<u32>) -> String {
    limit.map_or(used.to_string(), |limit| format!("{used}/{limit}"))
}
