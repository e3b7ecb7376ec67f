//! `replay --power`.

use anyhow::Result;
use clap::Args;
use dandori_model::{Span, counted, limits};
use dandori_schedule::replay::{Policy, Power, Sleeping, Way, replay_with};
use dandori_trace::JobLog;
use serde::Serialize;

use crate::output::{self, Format, Table, say};

const HEADING: &str = "Power";
const WAYS: [(&str, Sleeping); 3] =
    [("always-on", Sleeping::Never), ("timeout", Sleeping::Timeout), ("learned", Sleeping::Learned)];

#[derive(Args)]
#[group(skip)]
pub struct Flags {
    /// Compare energy and waiting instead: always on, with a fixed idle timeout, and as the server does it
    #[arg(long, conflicts_with = "out", help_heading = HEADING)]
    pub power: bool,
    /// The idle time after which a processor may go off
    #[arg(long, value_name = "SPAN", default_value = "10m", requires = "power", help_heading = HEADING)]
    sleep_after: Span,
    /// How long it takes to come up, during which it draws as a busy one does
    #[arg(long, value_name = "SPAN", default_value = "5m", value_parser = boot_time, requires = "power", help_heading = HEADING)]
    boot_time: Span,
    /// What an idle processor draws, beside a busy one
    #[arg(long, value_name = "PERCENT", default_value = "40%", value_parser = part, requires = "power", help_heading = HEADING)]
    idle_power: f64,
}

fn boot_time(text: &str) -> Result<Span> {
    let (span, shortest) = (text.parse()?, Span::seconds(1));
    anyhow::ensure!(
        (shortest..=limits::BOOT_TIME).contains(&span),
        "give from {shortest} to {}",
        limits::BOOT_TIME
    );
    Ok(span)
}

pub(super) fn part(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    percent
        .filter(|it| (0.0..=100.0).contains(it))
        .map(|it| it / 100.0)
        .ok_or("give from 0% to 100%, with the sign")
}

#[derive(Serialize)]
struct Report {
    policy: &'static str,
    cpus: u32,
    jobs: u64,
    left_out: u64,
    power: [Line; 3],
    /// Under 1 is a gain.
    learned_over_timeout: Ratios,
}

#[derive(Serialize)]
struct Line {
    policy: &'static str,
    /// In hours of one busy processor.
    energy: f64,
    mean_wait: Span,
    mean_boot_wait: Span,
}

#[derive(Serialize)]
struct Ratios {
    energy: Option<f64>,
    mean_wait: Option<f64>,
    mean_boot_wait: Option<f64>,
}

pub fn compare(log: &JobLog, cpus: u32, policy: Policy, flags: &Flags, format: Format) -> Result<()> {
    let outcomes = super::play_all(WAYS, |(_, sleeping)| {
        let power = Power {
            sleeping,
            sleep_after: flags.sleep_after,
            boot: flags.boot_time,
            idle_draw: flags.idle_power,
        };
        replay_with(&log.jobs, cpus, Way { power, ..policy.into() }, super::unlimited(log))
    })?;
    super::check(&outcomes[0], cpus)?;
    let power = [0, 1, 2].map(|way| Line {
        policy: WAYS[way].0,
        energy: outcomes[way].energy / 3600.0,
        mean_wait: outcomes[way].mean_wait(),
        mean_boot_wait: outcomes[way].mean_boot_wait(),
    });
    let ratio = |of: fn(&Line) -> f64| (of(&power[1]) > 0.0).then(|| of(&power[2]) / of(&power[1]));
    let learned_over_timeout = Ratios {
        energy: ratio(|line| line.energy),
        mean_wait: ratio(|line| line.mean_wait.as_seconds()),
        mean_boot_wait: ratio(|line| line.mean_boot_wait.as_seconds()),
    };
    let (jobs, left_out) = (outcomes[0].jobs.len() as u64, outcomes[0].dropped.total());
    let report = Report { policy: policy.as_str(), cpus, jobs, left_out, power, learned_over_timeout };
    if format.json { output::print_json(&report) } else { print(&report) }
}

fn print(report: &Report) -> Result<()> {
    say!(
        "Replayed {} on {}, each of which sleeps by itself.\n",
        counted(report.jobs, "job"),
        counted(report.cpus, "processor")
    )?;
    let mut table = Table::with_header(&["POWER", "ENERGY", "MEAN WAIT", "MEAN BOOT WAIT"]);
    for line in &report.power {
        let energy = format!("{:.1}%", 100.0 * line.energy / report.power[0].energy);
        table.row([
            line.policy.into(),
            energy,
            line.mean_wait.rounded().to_string(),
            line.mean_boot_wait.rounded().to_string(),
        ]);
    }
    let Ratios { energy, mean_wait, mean_boot_wait } = report.learned_over_timeout;
    let change =
        |ratio: Option<f64>| ratio.map(|ratio| format!("{:+.1}%", (ratio - 1.0) * 100.0)).unwrap_or_default();
    table.row(["learned against timeout".into(), change(energy), change(mean_wait), change(mean_boot_wait)]);
    table.print()
}
