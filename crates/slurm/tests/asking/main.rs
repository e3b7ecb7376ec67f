//! Command lines, values and directives, as Slurm reads them.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

mod getopt;
mod sbatch;
mod scancel;
mod values;

use dandori_model::OsText;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn words(line: &str) -> Vec<OsText> {
    shlex::split(line).unwrap().iter().map(|word| word.as_str().into()).collect()
}

/// Texts made of these pieces, among which the good ones are not rare.
fn made_of(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    proptest::collection::vec(proptest::sample::select(pieces), 0..9).prop_map(|pieces| pieces.concat())
}

/// 2030-01-31 at 12:30, an hour east of UTC.
fn now() -> ZonedDateTime {
    let moment: Timestamp = "2030-01-31T11:30:00Z".parse().unwrap();
    moment.to_zoned_datetime(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap())
}
