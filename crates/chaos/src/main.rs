//! Runs a cluster of real processes through random faults, and counts lost jobs, double results and leaked
//! processes. It knows dandori only by its command line and its JSON.

mod audit;
mod client;
mod cluster;
mod daemon;
mod database;
mod disk;
mod faults;
mod processes;
mod records;
mod relay;
mod storm;
mod wait;
mod witnesses;
mod workload;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Parser;

use crate::audit::Findings;
use crate::cluster::Cluster;
use crate::database::Database;
use crate::witnesses::Witnesses;

/// Counts lost jobs, double results and leaked processes under random faults, and exits 1 unless all are 0.
///
/// Through tests/rigs/with-postgres it runs a leader and a standby on PostgreSQL.
#[derive(Parser)]
struct Options {
    /// The dandori to test
    binary: PathBuf,
    /// How many tasks must be acknowledged
    #[arg(long, value_name = "N", default_value_t = 1500, value_parser = clap::value_parser!(u32).range(1..))]
    tasks: u32,
    /// How many faults to inject. Each 18 have every kind, and 12 of them are kills and pauses
    #[arg(long, value_name = "N", default_value_t = 20)]
    faults: usize,
    /// It fixes the jobs and the faults, but not how they meet
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

fn main() -> ExitCode {
    match run_in_new_folder(&Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("The run broke off: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run_in_new_folder(options: &Options) -> Result<bool> {
    let folder = tempfile::Builder::new().prefix("chaos.").tempdir().context("cannot make a folder")?;
    let has_passed = run(options, &folder.path().canonicalize()?);
    if !matches!(has_passed, Ok(true)) {
        eprintln!("The homes, logs and witnesses are kept in {}", folder.keep().display());
    }
    has_passed
}

fn run(options: &Options, folder: &Path) -> Result<bool> {
    let started = Instant::now();
    let binary = &options.binary;
    let binary = binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))?;
    let database = Database::from_rig()?;
    let store = if database.is_some() { "PostgreSQL" } else { "SQLite" };
    println!("{} tasks and {} faults on {store}, seed {}", options.tasks, options.faults, options.seed);

    let mut random = fastrand::Rng::with_seed(options.seed);
    let jobs = workload::plan(&mut random.fork(), options.tasks);
    let faults = faults::plan(&mut random.fork(), options.faults, database.is_some());
    let mut witnesses = Witnesses::create(folder)?;
    let mut cluster = Cluster::start(&binary, folder, database.as_ref())?;
    let submitted = storm::run(&mut cluster, &jobs, &faults, &mut witnesses)?;
    storm::settle(&mut cluster, &mut witnesses)?;

    let left_at_once = processes::of_tasks(folder)?;
    let records = records::read(&cluster.client)?;
    // A lost node ends its stale attempts only when its agent is back in touch.
    let left_for_good = wait::until(Duration::from_secs(20), || processes::of_tasks(folder), Vec::is_empty)?;
    witnesses.catch_up()?;
    let mut findings = Findings::of_results(&submitted.acknowledged, &records, &witnesses);
    findings.add_leaks(&records, left_at_once, left_for_good);

    faults::print_counts(&faults);
    cluster.print_effects();
    submitted.print();
    records::print_counts(&records);
    findings.print();
    println!("It took {:.0} s", started.elapsed().as_secs_f64());
    Ok(findings.is_clean())
}
