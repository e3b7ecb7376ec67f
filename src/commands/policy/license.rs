//! `license`.

use anyhow::Result;
use clap::{Args, Subcommand};
use dandori_model::api::Limit;
use dandori_model::counted;
use dandori_model::policy::{Kind, License, LicenseStatus};

use super::Remove;
use super::change::Change;
use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, words};
use crate::parse;

#[derive(Subcommand)]
pub enum Command {
    /// List the licences, and their seats in use
    #[command(after_help = examples!["dandori license list", "dandori license list --json"])]
    List(Format),

    /// Make a licence, or change what is given
    #[command(after_help = examples![
        "dandori license set abaqus 5",
        "dandori license set abaqus 5 --probe '/opt/site/seats-outside abaqus'",
        "dandori license set abaqus --probe none",
    ])]
    Set(Set),

    /// Remove a licence
    #[command(after_help = examples!["dandori license remove abaqus"])]
    Remove(Remove),
}

#[derive(Args)]
pub struct Set {
    #[arg(value_parser = parse::word)]
    name: String,
    /// How many there are in all
    seats: Option<u32>,
    /// A command for the server that prints how many are taken outside the queue, or `none`
    #[arg(long, value_name = "CMD")]
    probe: Option<Limit<String>>,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::List(format) => list(format),
            Self::Set(flags) => set(flags),
            Self::Remove(remove) => remove.execute(Kind::License),
        }
    }
}

fn set(Set { name, seats, probe, format }: Set) -> Result<()> {
    let license: License =
        Change::default().field("seats", seats).limit("probe", probe).send(Kind::License, &name)?;
    if format.json {
        return output::print_json(&license);
    }
    let probe = if license.probe.is_some() { "; `dandori license` shows what its probe finds" } else { "" };
    say!("The licence {name} has {}{probe}.", counted(license.seats, "seat"))
}

fn list(format: Format) -> Result<()> {
    let licenses = Connection::open()?.client()?.licenses()?;
    if format.json {
        return output::print_json(&licenses);
    }
    if licenses.is_empty() {
        note!("There are no licences. `dandori license set NAME SEATS` makes one.");
        return Ok(());
    }
    let mut table = Table::with_header(&["NAME", "SEATS", "JOBS", "OUTSIDE", "NOTE"]);
    for LicenseStatus { license, used, outside, trouble } in licenses {
        let note = trouble.or(license.probe.map(|probe| format!("probe: {probe}")));
        table.row([
            words::safe(&license.name),
            license.seats.to_string(),
            used.to_string(),
            outside.to_string(),
            words::safe(&note.unwrap_or_default()),
        ]);
    }
    table.print()
}
