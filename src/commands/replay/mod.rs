//! `replay`.

mod power;
mod trades;

use std::path::PathBuf;
use std::thread;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use dandori_model::learn::PastJob;
use dandori_model::{Span, counted};
use dandori_schedule::replay::{Dropped, Outcome, Policy, Unlimited, replay_with};
use dandori_trace::JobLog;
use serde::Serialize;

use super::files::{self, Out};
use crate::output::{self, Format, Table, note, say};
use crate::{BadUsage, parse};

#[derive(Args)]
pub struct Replay {
    /// Output of `sacct --parsable2`, SWF or JSON Lines, gzipped or not; - is stdin
    file: PathBuf,
    /// For --out, --power and --trades: first come first served, EASY backfill, or what the server does
    #[arg(long, default_value_t = Policy::Learned, value_parser = files::one_of(&Policy::ALL))]
    policy: Policy,
    /// Write job,start for every job; - is stdout, in place of the comparison
    #[arg(long, value_name = "CSV")]
    out: Option<PathBuf>,
    /// The size of the machine [default: what the log states, or else the most that it ever had in use]
    #[arg(long, value_name = "N", value_parser = parse::count)]
    cpus: Option<u32>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    power: power::Flags,
    #[command(flatten)]
    trades: trades::Flags,
}

#[derive(Serialize)]
struct Report {
    policy: &'static str,
    cpus: u32,
    jobs: u64,
    left_out: u64,
    malformed: u64,
    policies: [Waits; 3],
    learned_over_easy: Ratios,
}

#[derive(Serialize)]
struct Waits {
    policy: &'static str,
    total_wait: Span,
    mean_wait: Span,
    mean_bounded_slowdown: f64,
    longest_wait: Span,
}

/// Under 1 is a gain. Each is null where nothing waited to begin with.
#[derive(Serialize)]
struct Ratios {
    mean_wait: Option<f64>,
    mean_bounded_slowdown: Option<f64>,
    longest_wait: Option<f64>,
}

pub fn replay(flags: Replay) -> Result<()> {
    let out = Out::beside_report(flags.out.as_deref(), &flags.file, flags.format)?;
    let log = files::read_jobs(&flags.file)?;
    let cpus = flags.cpus.or(log.processors).map_or_else(|| size_by_peak(&log.jobs), Ok)?;
    if flags.power.power {
        return power::compare(&log, cpus, flags.policy, &flags.power, flags.format);
    }
    if flags.trades.trades {
        return trades::compare(&log, cpus, flags.policy, &flags.trades, flags.format);
    }
    let outcomes = play_all(Policy::ALL, |policy| replay_with(&log.jobs, cpus, policy, unlimited(&log)))?;
    let [fcfs, easy, learned] = &outcomes;
    let chosen = match flags.policy {
        Policy::Fcfs => fcfs,
        Policy::Easy => easy,
        Policy::Learned => learned,
    };
    check(chosen, cpus)?;
    if let Some(out) = out {
        let starts =
            chosen.jobs.iter().map(|job| [job.id.to_string(), files::seconds(job.start).to_string()]);
        out.write_csv(["job", "start"], starts)?;
        if out.is_stdout() {
            return Ok(());
        }
    }
    let policies = [(Policy::Fcfs, fcfs), (Policy::Easy, easy), (Policy::Learned, learned)].map(Waits::of);
    let report = Report {
        policy: flags.policy.as_str(),
        cpus,
        jobs: chosen.jobs.len() as u64,
        left_out: chosen.dropped.total(),
        malformed: log.problems.count,
        learned_over_easy: policies[2].over(&policies[1]),
        policies,
    };
    if flags.format.json { output::print_json(&report) } else { print(&report) }
}

fn size_by_peak(jobs: &[PastJob]) -> Result<u32> {
    let changes = jobs.iter().flat_map(|job| {
        let cpus = i64::from(job.description.cpus);
        // A suspended job may have lent its processors out, so it holds them only for as long as it ran.
        [(job.started, cpus), (job.started + job.seconds, -cpus)]
    });
    let mut changes: Vec<_> = changes.collect();
    changes.sort_unstable();
    let (_, peak) =
        changes.into_iter().fold((0, 0), |(busy, peak), (_, by)| (busy + by, peak.max(busy + by)));
    let Some(peak) = u32::try_from(peak).ok().filter(|&peak| peak > 0) else {
        bail!(BadUsage("the log does not show how large its machine was; give --cpus".into()));
    };
    note!(
        "The log states no size, so its peak use of {} stands in. --cpus sets another.",
        counted(peak, "processor")
    );
    Ok(peak)
}

/// Published replays of SWF leave such jobs out, and the figures should compare with theirs.
fn unlimited(log: &JobLog) -> Unlimited {
    let as_published = log.format == dandori_trace::Format::Swf
        && log.jobs.iter().any(|job| job.description.time_limit.is_some());
    if as_published { Unlimited::Drop } else { Unlimited::Keep }
}

fn play_all<T: Send>(ways: [T; 3], play: impl Fn(T) -> Outcome + Sync) -> Result<[Outcome; 3]> {
    files::working("Replaying", || {
        thread::scope(|scope| {
            let threads = ways.map(|way| scope.spawn(|| play(way)));
            let [first, second, third] =
                threads.map(|thread| thread.join().map_err(|_| anyhow!("a replay failed")));
            Ok([first?, second?, third?])
        })
    })
}

fn check(outcome: &Outcome, cpus: u32) -> Result<()> {
    if outcome.jobs.is_empty() {
        bail!("no job can be replayed: {}", causes(outcome.dropped, cpus));
    }
    if outcome.dropped.total() > 0 {
        note!("Left out {}.", causes(outcome.dropped, cpus));
    }
    Ok(())
}

fn causes(dropped: Dropped, cpus: u32) -> String {
    let causes = [
        (dropped.empty, "that took no time".into()),
        (dropped.no_limit, "with no time limit".into()),
        (dropped.too_wide, format!("wider than --cpus {cpus}")),
    ];
    let found = causes.into_iter().filter(|&(count, _)| count > 0);
    found
        .map(|(count, cause)| format!("{} {cause}", counted(count, "job")))
        .collect::<Vec<_>>()
        .join(", and ")
}

impl Waits {
    fn of((policy, outcome): (Policy, &Outcome)) -> Self {
        Self {
            policy: policy.as_str(),
            total_wait: outcome.total_wait(),
            mean_wait: outcome.mean_wait(),
            mean_bounded_slowdown: outcome.mean_bounded_slowdown(),
            longest_wait: outcome.longest_wait(),
        }
    }

    fn over(&self, other: &Self) -> Ratios {
        let ratio = |of: fn(&Self) -> f64| (of(other) > 0.0).then(|| of(self) / of(other));
        Ratios {
            mean_wait: ratio(|waits| waits.mean_wait.as_seconds()),
            mean_bounded_slowdown: ratio(|waits| waits.mean_bounded_slowdown),
            longest_wait: ratio(|waits| waits.longest_wait.as_seconds()),
        }
    }
}

fn print(report: &Report) -> Result<()> {
    say!("Replayed {} on {}.\n", counted(report.jobs, "job"), counted(report.cpus, "processor"))?;
    let mut table = Table::with_header(&["POLICY", "MEAN WAIT", "MEAN BOUNDED SLOWDOWN", "LONGEST WAIT"]);
    for waits in &report.policies {
        table.row([
            waits.policy.into(),
            waits.mean_wait.rounded().to_string(),
            format!("{:.1}", waits.mean_bounded_slowdown),
            waits.longest_wait.rounded().to_string(),
        ]);
    }
    let Ratios { mean_wait, mean_bounded_slowdown, longest_wait } = report.learned_over_easy;
    if mean_wait.is_some() {
        let change = |ratio: Option<f64>| {
            ratio.map(|ratio| format!("{:+.0}%", (ratio - 1.0) * 100.0)).unwrap_or_default()
        };
        table.row([
            "learned against easy".into(),
            change(mean_wait),
            change(mean_bounded_slowdown),
            change(longest_wait),
        ]);
    }
    table.print()
}
