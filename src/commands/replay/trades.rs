//! `replay --trades`.

use anyhow::{Result, ensure};
use clap::Args;
use dandori_model::{Span, counted};
use dandori_schedule::replay::{Mark, Policy, Trading, Way, replay_with};
use dandori_trace::JobLog;
use serde::Serialize;

use super::power::part;
use crate::BadUsage;
use crate::commands::files;
use crate::output::{self, Format, Table, say};

const HEADING: &str = "Trades";
const MARKS: [(Mark, &str); 3] =
    [(Mark::Urgent, "urgent"), (Mark::Flexible, "flexible"), (Mark::Unmarked, "unmarked")];

#[derive(Args)]
#[group(skip)]
pub struct Flags {
    /// Mark jobs as urgent or flexible at random, and compare their waits with and without trades
    #[arg(long, conflicts_with_all = ["out", "power"], help_heading = HEADING)]
    pub trades: bool,
    /// The part of the jobs that is urgent
    #[arg(long, value_name = "PERCENT", default_value = "20%", value_parser = part, requires = "trades", help_heading = HEADING)]
    urgent: f64,
    /// The part that is flexible
    #[arg(long, value_name = "PERCENT", default_value = "30%", value_parser = part, requires = "trades", help_heading = HEADING)]
    flexible: f64,
    /// The most that a user may owe
    #[arg(long, value_name = "SPAN", default_value = "7d", requires = "trades", help_heading = HEADING)]
    debt_limit: Span,
    /// How many times the jobs are marked anew
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=1000), requires = "trades", help_heading = HEADING)]
    seeds: u64,
}

#[derive(Serialize)]
struct Report {
    policy: &'static str,
    cpus: u32,
    jobs: u64,
    seeds: u64,
    /// In all of them.
    trades: u64,
    waits: [Line; 3],
}

#[derive(Serialize)]
struct Line {
    mark: &'static str,
    mean_wait_without: Span,
    mean_wait_with: Span,
    /// Under 1 is a gain. Null where nothing waited to begin with.
    ratio: Option<f64>,
}

pub fn compare(log: &JobLog, cpus: u32, policy: Policy, flags: &Flags, format: Format) -> Result<()> {
    let &Flags { urgent, flexible, debt_limit, seeds, .. } = flags;
    ensure!(urgent + flexible <= 1.0, BadUsage("--urgent and --flexible together are at most 100%".into()));
    let play = |trading| {
        files::working("Replaying", || {
            replay_with(&log.jobs, cpus, Way { trading, ..policy.into() }, super::unlimited(log))
        })
    };
    let plain = play(None);
    super::check(&plain, cpus)?;
    // For each mark: the jobs, and their seconds of waiting without trades and with them.
    let (mut sums, mut trades) = ([[0.0; 3]; 3], 0);
    for trading in (0..seeds).map(|seed| Trading { urgent, flexible, debt_limit, seed }) {
        let traded = play(Some(trading));
        trades += traded.trades;
        for (place, (without, with)) in plain.jobs.iter().zip(&traded.jobs).enumerate() {
            let amounts = [1.0, without.wait().as_seconds(), with.wait().as_seconds()];
            sums[trading.mark(place) as usize]
                .iter_mut()
                .zip(amounts)
                .for_each(|(sum, amount)| *sum += amount);
        }
    }
    let waits = MARKS.map(|(mark, name)| {
        let [jobs, without, with] = sums[mark as usize];
        let mean = |sum: f64| Span::from_seconds(sum / f64::max(jobs, 1.0));
        Line {
            mark: name,
            mean_wait_without: mean(without),
            mean_wait_with: mean(with),
            ratio: (without > 0.0).then(|| with / without),
        }
    });
    let report =
        Report { policy: policy.as_str(), cpus, jobs: plain.jobs.len() as u64, seeds, trades, waits };
    if format.json { output::print_json(&report) } else { print(&report) }
}

fn print(report: &Report) -> Result<()> {
    let (jobs, times) = (counted(report.jobs, "job"), counted(report.seeds, "time"));
    say!(
        "Replayed {jobs} {times} under {}, with {} in all.\n",
        report.policy,
        counted(report.trades, "trade")
    )?;
    let mut table = Table::with_header(&["JOBS", "MEAN WAIT WITHOUT", "WITH TRADES", "CHANGE"]);
    for Line { mark, mean_wait_without, mean_wait_with, ratio } in &report.waits {
        let change = ratio.map(|ratio| format!("{:+.1}%", (ratio - 1.0) * 100.0)).unwrap_or_default();
        table.row([
            (*mark).into(),
            mean_wait_without.rounded().to_string(),
            mean_wait_with.rounded().to_string(),
            change,
        ]);
    }
    table.print()
}
