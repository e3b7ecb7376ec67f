//! The commands under `net`.

mod find;
mod groups;
mod plan;

use std::path::Path;

use anyhow::{Context, Result};
use clap::Subcommand;
use dandori_model::Size;
use dandori_model::swarm::{Outcome, Transfer};
use dandori_optimize::matrix::{MOST_BYTES, Matrix};

use super::files;
use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, warn, words};

#[derive(Subcommand)]
pub enum Command {
    /// Show the groups of near neighbours that the nodes have formed, or find them in a file of delays
    #[command(after_help = examples!["dandori net groups", "dandori net groups --matrix delays.csv --groups 8"])]
    Groups(groups::Groups),

    /// Find nodes by what they have, the nearest first
    ///
    /// Beside an agent it asks the nodes' own directory, and so needs no server.
    #[command(after_help = examples!["dandori net find --gpus 1 --idle", "dandori net find --on os=linux --near lab1 --limit 5"])]
    Find(find::Find),

    /// List the large inputs that nodes have lately fetched, and where their pieces came from
    #[command(after_help = examples!["dandori net transfers", "dandori net transfers --json"])]
    Transfers(Format),

    /// Place a program's ranks by their traffic, and plan circuits and routes for a hybrid network
    #[command(after_help = examples!["dandori net plan 12", "dandori net plan --traffic bytes.csv --ranks-per-node 8 --json"])]
    Plan(plan::Plan),
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Groups(flags) => groups::groups(flags),
            Self::Find(flags) => find::find(flags),
            Self::Transfers(format) => transfers(format),
            Self::Plan(flags) => plan::plan(flags),
        }
    }
}

fn read_matrix(path: &Path) -> Result<Matrix> {
    let bytes = files::read_whole(path, Size(MOST_BYTES as u64))?;
    Matrix::read(&bytes).with_context(|| format!("cannot read {}", files::name(path)))
}

fn transfers(format: Format) -> Result<()> {
    let transfers = Connection::open()?.client()?.transfers()?;
    if format.json {
        return output::print_json(&transfers);
    }
    if transfers.is_empty() {
        note!("No large input has travelled since the server started.");
        return Ok(());
    }
    let mut table =
        Table::with_header(&["WHAT", "NODE", "STATE", "SIZE", "SOURCE", "PEERS", "CACHE", "TIME"]);
    for Transfer { label, node, size, tally, outcome, .. } in &transfers {
        let state = match outcome {
            None => "under way",
            Some(Outcome::Complete) => "complete",
            Some(Outcome::Failed) => "failed",
        };
        let [size, source, peers, cache] =
            [*size, tally.from_source, tally.from_peers, tally.from_cache].map(|it| it.to_string());
        table.row([
            words::safe(label),
            node.clone(),
            state.into(),
            size,
            source,
            peers,
            cache,
            tally.elapsed.rounded().to_string(),
        ]);
    }
    table.print()?;
    for Transfer { label, node, tally, .. } in &transfers {
        tally.notes.iter().for_each(|note| warn(words::safe(&format!("{label} to {node}: {note}"))));
    }
    Ok(())
}
