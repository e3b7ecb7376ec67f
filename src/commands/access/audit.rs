//! `audit`.

use anyhow::{Result, bail};
use clap::Args;
use console::style;
use dandori_model::access::AuditQuery;
use dandori_model::{Moment, Span, limits};
use jiff::tz::TimeZone;

use crate::connection::Connection;
use crate::output::{self, Format, Table, note, words};
use crate::parse;

/// What a table shows unless it is told how far back to go.
const LATEST: u32 = 100;

#[derive(Args)]
pub struct Audit {
    /// Only what this user did
    #[arg(long, value_name = "NAME", value_parser = parse::word)]
    user: Option<String>,
    /// Only since then: 7d, 2030-01-31 or 2030-01-31T09:00
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<Moment>,
    /// Only the latest N [default: 100, or all with --since or --json]
    #[arg(long, value_name = "N", value_parser = parse::count)]
    limit: Option<u32>,
    #[command(flatten)]
    format: Format,
}

fn since(text: &str) -> Result<Moment> {
    let local = || TimeZone::system().to_timestamp(text.parse()?);
    match (text.parse::<Span>(), text.parse::<jiff::Timestamp>().or_else(|_| local())) {
        (Ok(ago), _) => Ok(words::now() - ago.min(limits::SPAN)),
        (_, Ok(moment)) => Ok(moment.into()),
        _ => bail!("write how long ago, such as 7d, or a date, such as 2030-01-31 or 2030-01-31T09:00"),
    }
}

pub fn audit(flags: Audit) -> Result<()> {
    let client = Connection::open()?.client()?;
    let mut left =
        flags.limit.unwrap_or(if flags.format.json || flags.since.is_some() { u32::MAX } else { LATEST });
    let (mut query, mut entries) =
        (AuditQuery { user: flags.user, since: flags.since, ..AuditQuery::default() }, Vec::new());
    while left > 0 {
        let page = client.audit(&AuditQuery { limit: Some(left), ..query.clone() })?;
        left = left.saturating_sub(page.entries.len() as u32);
        entries.extend(page.entries);
        query.from = page.next;
        if query.from.is_none() {
            break;
        }
    }
    entries.reverse();
    if flags.format.json {
        return output::print_json(&entries);
    }
    let mut table = Table::with_header(&["WHEN", "USER", "ACTION", "DETAIL"]);
    for entry in entries {
        let job = entry.job.map(|job| format!(" (job {job})")).unwrap_or_default();
        table.row([
            words::moment(entry.at),
            words::safe(entry.user.as_deref().unwrap_or("-")) + &job,
            if entry.refused { style("refused").red().to_string() } else { words::safe(&entry.action) },
            words::safe(&entry.detail),
        ]);
    }
    table.print()?;
    if query.from.is_some() && flags.limit.is_none() {
        note!("These are the latest {LATEST}; --since or --limit shows more.");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_read_as_a_moment_is_read_again_as_the_same(text in "[0-9]{1,20}[smhd]|2[0-9]{3}-[01][0-9]-[0-3][0-9](T[0-2][0-9]:00Z?)?|\\PC{0,12}") {
            if let Ok(moment) = since(&text) {
                prop_assert!((since(&moment.to_string()).unwrap().as_micros() - moment.as_micros()).abs() < 1_000_000);
            }
        }
    }
}
