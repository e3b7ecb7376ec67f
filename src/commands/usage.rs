//! `usage`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use dandori_model::usage::{Energy, Grouping, UsageAnswer, UsageLine, UsageQuery, UsageReport};
use dandori_model::{Invalid, Moment, Span, percent};
use jiff::tz::TimeZone;

use crate::BadUsage;
use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, words};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show who used the cluster, how long they waited, and what it cost
    ///
    /// An admin sees everyone's usage, and others their own. Periods are widened to whole hours.
    #[command(after_help = examples![
        "dandori usage                              # by user, in the last 30 days",
        "dandori usage --by license --last 7d",
        "dandori usage --by project --from 2030-01-01 --to 2030-03-31 --csv > q1.csv",
    ])]
    Usage(Flags),
}

#[derive(Args)]
pub struct Flags {
    /// user, project, node, app or license
    #[arg(long, value_name = "WHAT", default_value = "user", value_parser = grouping)]
    by: Grouping,
    /// The first day (2030-01-31, today or yesterday), or a moment (2030-01-31T09:00)
    #[arg(long, value_name = "WHEN")]
    from: Option<String>,
    /// The last day, or a moment [default: now]
    #[arg(long, value_name = "WHEN")]
    to: Option<String>,
    /// The length of the period, or `all` [default: 30d]
    #[arg(long, value_name = "SPAN", conflicts_with = "from")]
    last: Option<String>,
    /// Only this user's jobs
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    format: Format,
}

fn grouping(text: &str) -> Result<Grouping, Invalid> {
    if text == "licence" { Ok(Grouping::License) } else { text.parse() }
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let Self::Usage(flags) = self;
        usage(flags).map(|()| ExitCode::SUCCESS)
    }
}

fn usage(Flags { by, from, to, last, user, csv, format }: Flags) -> Result<()> {
    let mut query = UsageQuery { by: Some(by), from, to, last, user, ..UsageQuery::default() };
    let period = query.period(words::now(), &TimeZone::system()).map_err(|invalid| BadUsage(invalid.0))?;
    // Dates are meant in this machine's zone, and "now" by the server's clock.
    query.from = query.from.map(|_| period.from.to_string());
    query.to = query.to.map(|_| period.to.to_string());
    let UsageAnswer { report, rates_warning } = Connection::open()?.client()?.usage(&query)?;
    if let Some(warning) = rates_warning {
        output::warn(words::safe(&warning));
    }
    if !report.is_complete {
        output::warn("the server is still adding up past usage, so some is missing; try again in a minute");
    }
    if format.json {
        output::print_json(&report.lines)
    } else if csv {
        output::print_bytes(report.csv().as_bytes())
    } else {
        print(&report)
    }
}

type Column = (&'static str, fn(&UsageLine) -> Option<String>);

const OF_CORES: &[Column] = &[
    ("JOBS", |line| Some(line.jobs.to_string())),
    ("RUNS", |line| Some(line.runs.to_string())),
    ("FAILED", |line| Some(line.failures.to_string())),
    ("CORE-HOURS", |line| Some(hours(line.core_seconds))),
    ("GPU-HOURS", |line| (line.gpu_seconds > 0.0).then(|| hours(line.gpu_seconds))),
    ("UTILISATION", |line| line.utilization.map(percent)),
    ("MEAN WAIT", |line| line.mean_wait.map(|wait| wait.rounded().to_string())),
    ("LONGEST", |line| line.longest_wait.map(|wait| wait.rounded().to_string())),
    ("CPU", |line| line.cpu_efficiency.map(percent)),
    ("MEMORY", |line| line.memory_efficiency.map(percent)),
    ("TIME", |line| line.time_efficiency.map(percent)),
    ("COST", |line| line.cost.map(|cost| format!("{cost:.2}"))),
    ("KWH", |line| line.energy.kwh.map(amount)),
    ("KWH SAVED", |line| line.energy.kwh_saved.map(amount)),
    ("CLOUD", |line| line.energy.cloud_cost.map(amount)),
];
const OF_SEATS: &[Column] = &[
    ("JOBS", |line| Some(line.jobs.to_string())),
    ("SEAT-HOURS", |line| Some(hours(line.seats?.seat_seconds))),
    ("UTILISATION", |line| line.utilization.map(percent)),
    ("PEAK", |line| line.seats.map(|it| format!("{} of {}", it.peak_seats, it.seats))),
    ("ALL TAKEN FOR", |line| Some(span(line.seats?.seconds_at_limit))),
    ("WAITING FOR SEATS", |line| Some(span(line.seats?.seat_wait_seconds))),
    ("COST", |line| line.cost.map(|cost| format!("{cost:.2}"))),
];

fn print(report: &UsageReport) -> Result<()> {
    let local =
        |moment: Moment| TimeZone::system().to_datetime(moment.into()).strftime("%Y-%m-%d %H:%M").to_string();
    let whose = report.user.as_ref().map(|user| format!(" of {user}")).unwrap_or_default();
    let period = format!("from {} to {}", local(report.from), local(report.to));
    if report.lines.is_empty() && energy(&report.cluster.energy).is_none() {
        note!("There is no usage{whose} by {} {period}. `--last all` covers all time.", report.by);
        return Ok(());
    }
    let currency = report.currency.as_ref().map(|name| format!(", with costs in {}", words::safe(name)));
    say!("Usage{whose} {period}{}", currency.unwrap_or_default())?;

    let is_license = report.by == Grouping::License;
    let mut lines: Vec<_> = report.lines.iter().map(|line| (words::safe(&line.name), line)).collect();
    lines.extend((!is_license && lines.len() > 1).then(|| ("(total)".into(), &report.total)));
    lines.extend((!is_license && report.user.is_some()).then(|| ("(cluster)".into(), &report.cluster)));
    let is_used = |(_, cell): &&Column| lines.iter().any(|(_, line)| cell(line).is_some());
    let columns: Vec<_> = if is_license { OF_SEATS } else { OF_CORES }.iter().filter(is_used).collect();
    let first = report.by.as_str().to_uppercase();
    let titles: Vec<_> = [&*first].into_iter().chain(columns.iter().map(|column| column.0)).collect();
    let mut table = Table::with_header(&titles);
    for (name, line) in &lines {
        let cells = columns.iter().map(|(_, cell)| cell(line).unwrap_or("-".into()));
        table.row([name.clone()].into_iter().chain(cells).collect::<Vec<_>>());
    }
    if !lines.is_empty() {
        table.print()?;
    }
    if let Some(energy) = energy(&report.cluster.energy) {
        say!("{energy}")?;
    }
    if titles.contains(&"CPU") {
        note!(
            "Core-hours are those set aside. CPU, MEMORY and TIME tell how much of what was set aside was used."
        );
    }
    Ok(())
}

fn energy(energy: &Energy) -> Option<String> {
    let priced = |kwh: f64, cost: Option<f64>| {
        format!("{} kWh{}", amount(kwh), cost.map(|it| format!(", worth {}", amount(it))).unwrap_or_default())
    };
    let sentences = [
        energy.kwh.map(|kwh| format!("The nodes drew {}.", priced(kwh, energy.energy_cost))),
        energy.kwh_saved.map(|kwh| format!("Sleep saved {}.", priced(kwh, energy.energy_cost_saved))),
        energy.cloud_cost.map(|cost| format!("Cloud instances cost {}.", amount(cost))),
    ];
    sentences.into_iter().flatten().reduce(|text, next| format!("{text} {next}"))
}

fn amount(amount: f64) -> String {
    if amount > 0.0 && amount < 0.005 { "<0.01".into() } else { format!("{amount:.2}") }
}

fn hours(seconds: f64) -> String {
    if seconds > 0.0 && seconds < 18.0 { "<0.01".into() } else { format!("{:.2}", seconds / 3600.0) }
}

fn span(seconds: f64) -> String {
    Span::from_seconds(seconds).rounded().to_string()
}
