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
    /// Give a licence so many seats, as in ansys=12. May be repeated
    #[arg(long, value_name = "NAME=SEATS", value_parser = seats)]
    license: Vec<(String, i32)>,
    /// Replay the runs that were submitted within this long
    #[arg(long, value_name = "SPAN", default_value = "30d")]
    last: Span,
    #[command(flatten)]
    format: Format,
}

/// A node's name may have dashes, so the sign is the last.
fn nodes(text: &str) -> Result<(String, i32), String> {
    let parts = text.rfind(['+', '-']).map(|sign| text.split_at(sign));
    let parts = parts.and_then(|(name, more)| Some((name, more.parse().ok()?)));
    let (name, more) =
        parts.ok_or("write a node and how many more or fewer like it, as in lab1+2 or lab1-1")?;
    Ok((parse::node_name(name)?, more))
}

fn seats(text: &str) -> Result<(String, i32), String> {
    let parts = text.split_once('=').and_then(|(name, seats)| Some((name, seats.parse().ok()?)));
    let (name, seats) =
        parts.filter(|&(_, seats)| seats >= 0).ok_or("write a licence and its seats, as in ansys=12")?;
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
fn more_seats(client: &Client, wanted: Vec<(String, i32)>) -> Result<BTreeMap<String, i32>> {
    let mut licenses = once_each(wanted)?;
    let now = client.stock()?.licenses;
    for (name, seats) in &mut licenses {
        *seats = seats.saturating_sub_unsigned(now.get(name).copied().unwrap_or(0));
    }
    Ok(licenses)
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
    table.row(waits("what happened", replayed.real));
    table.row(row("replayed as it is", replayed.unchanged));
    replayed.variants.iter().for_each(|&trial| table.row(row("with the changes", trial)));
    table.print()?;
    if replayed.variants.is_empty() {
        note!("Add --nodes NAME+N or --license NAME=SEATS to see what a change would do.");
    }
    Ok(())
}

fn waits(title: &str, Waits { mean, median, p90, longest }: Waits) -> Vec<String> {
    [title.into()]
        .into_iter()
        .chain([mean, median, p90, longest].map(|it| it.rounded().to_string()))
        .collect()
}

fn row(title: &str, trial: Trial) -> Vec<String> {
    let Trial { nodes, cpus, utilisation, impossible, .. } = trial;
    let rest =
        [nodes.to_string(), cpus.to_string(), format!("{:.0}%", 100.0 * utilisation), impossible.to_string()];
    [waits(title, trial.waits), rest.into()].concat()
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
            prop_assert_eq!(seats(&format!("{name}={more}")).ok(), (more >= 0).then_some((name, more)));
        }

        #[test]
        fn text_with_no_sign_is_refused(text in "[^-+=]{0,12}") {
            prop_assert!(nodes(&text).is_err() && seats(&text).is_err());
        }
    }
}
