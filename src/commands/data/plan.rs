//! `data plan`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, ValueHint};
use dandori_model::Size;
use dandori_model::data::ReplicaPlan;
use dandori_optimize::replicas::{Log, MOST_LOG_BYTES, Score, Strategy, evaluate};
use serde_json::json;

use crate::commands::files;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, warn, words};

#[derive(Args)]
pub struct Plan {
    /// Plan on the first half of this log of time,client,file,size, at ten sites, and score on the second
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    log: Option<PathBuf>,
    /// The storage to plan for, in percent of a copy of every file everywhere
    #[arg(long, value_name = "PERCENT", value_delimiter = ',', default_value = "30,50", requires = "log", value_parser = clap::value_parser!(u8).range(10..=100))]
    storage: Vec<u8>,
    #[command(flatten)]
    format: Format,
}

pub fn plan(Plan { log, storage, format }: Plan) -> Result<()> {
    if let Some(log) = log {
        return try_on_log(&log, &storage, format);
    }
    let plan = Connection::open()?.client()?.replica_plan()?;
    if format.json { output::print_json(&plan) } else { print(&plan) }
}

fn print(plan: &ReplicaPlan) -> Result<()> {
    let mut sites = Table::with_header(&["SITE", "NODES", "ROOM", "PLANNED", "FROM THE SERVER", "WITHIN IT"]);
    for site in &plan.sites {
        let [from_server, within] = [site.rate_from_server, site.rate_within].map(words::rate);
        let (room, planned) = (site.room.to_string(), site.planned.to_string());
        sites.row([words::safe(&site.name), site.nodes.to_string(), room, planned, from_server, within]);
    }
    sites.print()?;
    plan.notes.iter().for_each(|note| warn(words::safe(note)));
    if plan.replicas.is_empty() {
        return say!("\nNo replica would repay its copying yet.");
    }
    let mut replicas = Table::with_header(&["DATA", "SIZE", "SITE", "NODE", "STEP"]);
    for it in &plan.replicas {
        replicas.row([
            it.data.clone(),
            it.size.to_string(),
            words::safe(&it.site),
            it.node.clone(),
            it.step.to_string(),
        ]);
    }
    say!("")?;
    replicas.print()?;
    let [without, now, planned] =
        [plan.seconds_without, plan.seconds_now, plan.seconds_planned].map(|it| it.rounded());
    say!(
        "\nThe recent reads take {without} from the server alone, {now} with today's replicas and {planned} as planned: a gain of {:.0}%.",
        100.0 * plan.gain
    )
}

fn try_on_log(path: &Path, storage: &[u8], format: Format) -> Result<()> {
    let bytes = files::read_whole(path, Size(MOST_LOG_BYTES as u64))?;
    let log = Log::parse(&bytes).with_context(|| format!("cannot read {}", files::name(path)))?;
    let parts = Vec::from_iter(storage.iter().map(|&percent| f64::from(percent) / 100.0));
    let found = files::working("Planning", || evaluate(&log, &parts))?;
    let name = |strategy| match strategy {
        Strategy::NoCopies => "no copies".into(),
        Strategy::CacheOnAccess => "cache on access".into(),
        Strategy::Planned { most_storage } => format!("planned for {:.0}%", 100.0 * most_storage),
        Strategy::PlannedWithCopyCosts => "planned as by a server".into(),
        Strategy::Everywhere => String::from("a copy everywhere"),
    };
    if format.json {
        let score =
            |it: &Score| json!({"strategy": name(it.strategy), "storage": it.storage, "saving": it.saving});
        let scores = Vec::from_iter(found.scores.iter().map(score));
        return output::print_json(
            &json!({"planned_reads": found.planned_reads, "scored_reads": found.scored_reads, "scores": scores}),
        );
    }
    let mut table = Table::with_header(&["STRATEGY", "STORAGE", "READ TIME SAVED"]);
    for Score { strategy, storage, saving } in found.scores {
        table.row([name(strategy), format!("{:.1}%", 100.0 * storage), format!("{:.1}%", 100.0 * saving)]);
    }
    note!(
        "Planned on {} reads and scored on {}, as parts of a copy everywhere.",
        found.planned_reads,
        found.scored_reads
    );
    table.print()
}
