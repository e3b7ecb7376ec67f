//! `what-if`.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use clap::Args;
use dandori_client::Client;
use dandori_model::plan::{Replayed, Trial, Variant, Waits};
use dandori_model::{Span, counted, plan};

use super::files;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, words};
use crate::{BadUsage, parse};

#[derive(Args)]
pub struct WhatIf {
    /// Add or take away nodes like this one, as in lab1+2 or lab1-1. May be repeated
    #[arg(long, value_name = "NAME+N", value_parser = nodes)]
    nodes: Vec<(String, i32)>,
    /// Give a licence so many seats, as in ansys=12, or more or fewer, as in ansys+2. May be repeated
    #[arg(long, value_name = "NAME=SEATS", value_parser = seats)]
    license: Vec<(String, Seats)>,
    /// Replay the runs that were submitted within this long
    #[arg(long, value_name = "SPAN", default_value = "30d")]
    last: Span,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Seats {
    InAll(i32),
    More(i32),
}

/// A name may have dashes, so the sign is the last.
fn signed(text: &str) -> Option<(&str, i32)> {
    let (name, more) = text.split_at(text.rfind(['+', '-'])?);
    Some((name, more.parse().ok()?))
}

fn nodes(text: &str) -> Result<(String, i32), String> {
    let (name, more) =
        signed(text).ok_or("write a node and how many more or fewer like it, as in lab1+2 or lab1-1")?;
    Ok((parse::node_name(name)?, more))
}

fn seats(text: &str) -> Result<(String, Seats), String> {
    let parts = match text.split_once('=') {
        Some((name, seats)) => {
            seats.parse().ok().filter(|&seats| seats >= 0).map(|seats| (name, Seats::InAll(seats)))
        }
        None => signed(text).map(|(name, more)| (name, Seats::More(more))),
    };
    let (name, seats) = parts.ok_or("write a licence and its seats, as in ansys=12, ansys+2 or ansys-1")?;
    dandori_model::check_word(name).map(|()| (name.into(), seats)).map_err(|invalid| invalid.0)
}

pub fn what_if(flags: WhatIf) -> Result<()> {
    let client = Connection::open()?.client()?;
    let variant = Variant { nodes: once_each(flags.nodes)?, licenses: more_seats(&client, flags.license)? };
    let variants = Vec::from_iter((variant != Variant::default()).then_some(variant));
    let request = plan::WhatIf { from: words::now() - flags.last, to: None, variants };
    let replayed = files::working("Replaying", || client.what_if(&request))?;
    if flags.format.json {
        return output::print_json(&replayed);
    }
    print(&replayed, flags.last)
}

fn once_each(changes: Vec<(String, i32)>) -> Result<BTreeMap<String, i32>> {
    let mut all = BTreeMap::new();
    for (name, number) in changes {
        if all.insert(name.clone(), number).is_some() {
            bail!(BadUsage(format!("{name} is named twice; give one number for it")));
        }
    }
    Ok(all)
}

/// The server names a licence that it does not know.
fn more_seats(client: &Client, wanted: Vec<(String, Seats)>) -> Result<BTreeMap<String, i32>> {
    let now = client.stock()?.licenses;
    let more = |(name, seats): (String, Seats)| {
        let more = match seats {
            Seats::InAll(seats) => seats.saturating_sub_unsigned(now.get(&name).copied().unwrap_or(0)),
            Seats::More(more) => more,
        };
        (name, more)
    };
    once_each(wanted.into_iter().map(more).collect())
}

fn print(replayed: &Replayed, last: Span) -> Result<()> {
    let Some(first) = replayed.first else {
        return say!("No run that was submitted in the last {last} has ended; try a longer --last.");
    };
    let (latest, runs) = (if replayed.is_cut { "the latest " } else { "" }, counted(replayed.runs, "run"));
    say!("Replayed {latest}{runs}, submitted since {}.\n", words::moment(first))?;
    let mut table = Table::with_header(&[
        "",
        "MEAN WAIT",
        "MEDIAN",
        "90% WITHIN",
        "LONGEST",
        "NODES",
        "CORES",
        "UTILISATION",
        "CANNOT RUN",
    ]);
    table.row(waits("what happened", Some(replayed.real)));
    table.row(row("replayed as it is", replayed, replayed.unchanged));
    replayed.variants.iter().for_each(|&trial| table.row(row("with the changes", replayed, trial)));
    table.print()?;
    if replayed.variants.iter().any(|trial| trial.impossible != replayed.unchanged.impossible) {
        note!("The changes alter which runs can run at all, so the waits cannot be compared.");
    }
    if replayed.variants.is_empty() {
        note!("Add --nodes NAME+N or --license NAME=SEATS to see what a change would do.");
    }
    Ok(())
}

fn waits(title: &str, waits: Option<Waits>) -> Vec<String> {
    let cells = waits.map_or(["-"; 4].map(String::from), |Waits { mean, median, p90, longest }| {
        [mean, median, p90, longest].map(|it| it.rounded().to_string())
    });
    [title.into()].into_iter().chain(cells).collect()
}

fn row(title: &str, replayed: &Replayed, trial: Trial) -> Vec<String> {
    let Trial { nodes, cpus, utilisation, impossible, .. } = trial;
    let rest =
        [nodes.to_string(), cpus.to_string(), format!("{:.0}%", 100.0 * utilisation), impossible.to_string()];
    [waits(title, replayed.waits_of(&trial)), rest.into()].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(parse::tests::seeded())]

        #[test]
        fn a_change_is_read_as_it_is_written(name in "[a-z][a-z0-9.-]{0,9}", more: i32) {
            prop_assert_eq!(nodes(&format!("{name}{more:+}")), Ok((name.clone(), more)));
            prop_assert_eq!(seats(&format!("{name}{more:+}")), Ok((name.clone(), Seats::More(more))));
            prop_assert_eq!(seats(&format!("{name}={more}")).ok(), (more >= 0).then_some((name, Seats::InAll(more))));
        }

        #[test]
        fn text_with_no_sign_is_refused(text in "[^-+=]{0,12}") {
            prop_assert!(nodes(&text).is_err() && seats(&text).is_err());
        }
    }
}
