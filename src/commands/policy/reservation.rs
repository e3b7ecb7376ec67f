//! `reservation`.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::{Args, Subcommand};
use dandori_model::policy::{Kind, Reservation};
use dandori_model::{Labels, Moment, Span};

use super::change::{self, Change};
use super::{Remove, names};
use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, words};
use crate::parse;

#[derive(Subcommand)]
pub enum Command {
    /// List the reservations
    #[command(after_help = examples!["dandori reservation list", "dandori reservation list --json"])]
    List(Format),

    /// Make a reservation, or change what is given
    #[command(after_help = examples![
        "dandori reservation set class --count 4 --start 09:00 --duration 3h --users ann,bo",
        "dandori reservation set repair --node lab1,lab2 --start 2030-01-31T08:00 --end 2030-01-31T18:00",
    ])]
    Set(Set),

    /// Remove a reservation
    #[command(after_help = examples!["dandori reservation remove class"])]
    Remove(Remove),
}

#[derive(Args)]
pub struct Set {
    #[arg(value_parser = parse::word)]
    name: String,
    /// The nodes that it keeps
    #[arg(long, alias = "nodes", value_name = "A,B", value_delimiter = ',', value_parser = parse::node_name)]
    node: Option<Vec<String>>,
    /// Or let the server choose this many
    #[arg(long, value_name = "N", value_parser = parse::count, conflicts_with = "node")]
    count: Option<u32>,
    /// Choose among the nodes with this label
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse::label, requires = "count")]
    on: Vec<(String, String)>,
    /// Who may submit into it, or `none` [default: nobody, as for maintenance]
    #[arg(long, value_name = "A,B", value_parser = change::names)]
    users: Option<BTreeSet<String>>,
    /// A span from now, a time of day, or a date and time [default: now]
    #[arg(long, value_name = "WHEN", value_parser = parse::begin)]
    start: Option<Moment>,
    /// Written as --start is
    #[arg(long, value_name = "WHEN", value_parser = parse::begin)]
    end: Option<Moment>,
    /// Or how long it lasts, from its start
    #[arg(long, value_name = "SPAN", conflicts_with = "end")]
    duration: Option<Span>,
    /// Queue other work again if it still runs at the start [default: it may finish]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    evict: Option<bool>,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::List(format) => list(format),
            Self::Set(flags) => set(flags),
            Self::Remove(remove) => remove.execute(Kind::Reservation),
        }
    }
}

fn set(flags: Set) -> Result<()> {
    let reservation: Reservation = Change::default()
        .field("nodes", flags.node)
        .field("count", flags.count)
        .field("labels", Some(Labels::from_iter(flags.on)))
        .field("users", flags.users)
        .field("start", flags.start)
        .field("end", flags.end)
        .field("duration", flags.duration)
        .field("evicts", flags.evict)
        .send(Kind::Reservation, &flags.name)?;
    if flags.format.json {
        return output::print_json(&reservation);
    }
    let Reservation { nodes, users, start, end, .. } = reservation;
    let (nodes, users) = (names(&nodes, ""), names(&users, "nobody"));
    say!("{nodes}: kept for {users} from {} until {}.", words::moment(start), words::moment(end))
}

fn list(format: Format) -> Result<()> {
    let reservations = Connection::open()?.client()?.reservations()?;
    if format.json {
        return output::print_json(&reservations);
    }
    if reservations.is_empty() {
        note!("There are no reservations. `dandori help reservation set` tells how to make one.");
        return Ok(());
    }
    let mut table = Table::with_header(&["NAME", "START", "END", "NODES", "FOR", "EVICTS"]);
    for Reservation { name, nodes, users, start, end, evicts } in reservations {
        let (nodes, users) = (names(&nodes, ""), names(&users, "nobody"));
        table.row([
            words::safe(&name),
            words::moment(start),
            words::moment(end),
            nodes,
            users,
            if evicts { "yes" } else { "no" }.into(),
        ]);
    }
    table.print()
}
