//! `net groups`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueHint};
use dandori_model::counted;
use dandori_model::net::{self, Link};
use dandori_optimize::groups::{Apart, Count, Delays, Method, find, mean_delay};
use serde_json::json;

use super::read_matrix;
use crate::commands::files;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, words};
use crate::parse;

/// The characters of a group's members that are shown.
const SHOWN: usize = 70;

#[derive(Args)]
pub struct Groups {
    /// The delays in ms between hosts, as a square CSV file. It needs no server
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    matrix: Option<PathBuf>,
    /// Make this many [default: as many as the delays call for]
    #[arg(long, value_name = "K", value_parser = parse::count, requires = "matrix")]
    groups: Option<u32>,
    /// Only split, as the published method does, and move no host afterwards
    #[arg(long, requires = "matrix")]
    split_only: bool,
    #[command(flatten)]
    format: Format,
}

pub fn groups(flags: Groups) -> Result<()> {
    if let Some(path) = &flags.matrix {
        return of_file(path, &flags);
    }
    let groups = Connection::open()?.client()?.groups()?;
    if flags.format.json { output::print_json(&groups) } else { print(&groups) }
}

fn shortened(members: &str) -> String {
    console::truncate_str(members, SHOWN, "…").into()
}

fn print(net::Groups { groups, details, ungrouped }: &net::Groups) -> Result<()> {
    let link = |link: &Link| {
        let rate = link.bytes_per_second.map(|rate| format!(", {}", words::rate(rate.into())));
        format!("{:.2} ms{}", link.delay_ms, rate.unwrap_or_default())
    };
    let mut table = Table::with_header(&["GROUP", "REPRESENTATIVE", "WITHIN IT", "TO THE NEAREST", "NODES"]);
    for (nodes, group) in groups.iter().zip(details) {
        let others = group.links.iter().filter(|(id, _)| **id != group.id);
        let nearest = others.min_by(|a, b| a.1.delay_ms.total_cmp(&b.1.delay_ms));
        table.row([
            words::safe(&group.id),
            group.representative.clone(),
            group.links.get(&group.id).map_or("-".into(), link),
            nearest.map_or("-".into(), |(id, it)| format!("{} ({})", link(it), words::safe(id))),
            shortened(&nodes.join(" ")),
        ]);
    }
    if groups.is_empty() {
        note!("There is no group yet.")
    } else {
        table.print()?
    }
    ungrouped.iter().for_each(|(name, standing)| note!("{name} is in no group. {standing}"));
    Ok(())
}

fn of_file(path: &Path, flags: &Groups) -> Result<()> {
    let matrix = read_matrix(path)?;
    let (hosts, wanted) = (matrix.len(), flags.groups.map(|count| count as usize));
    ensure!(
        wanted.is_none_or(|wanted| wanted <= hosts),
        "{} has only {}; ask for no more groups than that",
        files::name(path),
        counted(hosts as u64, "host")
    );
    // A delay may have been measured from both ends.
    let delay = |a, b| f64::midpoint(matrix.get(a, b), matrix.get(b, a));
    let method = if flags.split_only { Method::SplitAlone } else { Method::SplitAndReassign };
    let count = wanted.map_or(Count::AsNeeded(Apart::FIXED_SITES), Count::Exactly);
    let groups = files::working("Grouping", || find(&Delays::full(hosts, delay), count, method));
    let [within, overall] = [&groups[..], &[(0..hosts).collect()]].map(|groups| mean_delay(groups, delay));
    if flags.format.json {
        return output::print_json(
            &json!({"groups": groups, "mean_delay_ms": within, "all_pairs_mean_ms": overall}),
        );
    }
    let milliseconds = |mean: Option<f64>| mean.map_or("-".into(), |mean| format!("{mean:.2} ms"));
    let mut table = Table::with_header(&["GROUP", "HOSTS", "WITHIN IT", "ROWS"]);
    for (number, group) in groups.iter().enumerate() {
        let (mean, rows) = (
            mean_delay(std::slice::from_ref(group), delay),
            Vec::from_iter(group.iter().map(usize::to_string)),
        );
        table.row([
            number.to_string(),
            group.len().to_string(),
            milliseconds(mean),
            shortened(&rows.join(" ")),
        ]);
    }
    table.print()?;
    say!(
        "\nThe mean delay is {} within groups, and {} over all pairs.",
        milliseconds(within),
        milliseconds(overall)
    )
}
