//! Replicas on each log in `DATA_FOLDER/access` and on made-up logs, and the time to plan 10,000 files at 10 sites.

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use dandori_optimize::replicas::{File, Log, Policy, Rates, Read, Situation, Strategy, evaluate, plan};
use fastrand::Rng;

/// Parts of the storage, and the savings wanted on them.
const TARGETS: [(f64, f64); 2] = [(0.3, 0.45), (0.5, 0.55)];
const SITES: usize = 10;

fn main() -> Result<(), Box<dyn Error>> {
    match std::env::args().skip(1).find(|it| !it.starts_with("--")) {
        Some(folder) => real_logs(&Path::new(&folder).join("access"))?,
        None => println!("Give the folder of reference data, as a full path, to score its logs too."),
    }
    for (name, loyalty) in [("made up: all sites alike", 0.0), ("made up: each file has its site", 0.9)] {
        let mut random = Rng::with_seed(1);
        let sizes = Vec::from_iter((0..2000).map(|_| size(&mut random)));
        let row = |it: Read| format!("{},{},{},{}\n", it.time, it.reader, it.file, sizes[it.file]);
        let rows = String::from_iter(reads(&mut random, sizes.len(), 10_000, loyalty).into_iter().map(row));
        score(name, &Log::parse(format!("time,client,file,size\n{rows}").as_bytes())?, false)?;
    }
    time_plans()
}

fn real_logs(folder: &Path) -> Result<(), Box<dyn Error>> {
    let entries = folder.read_dir().map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths.iter().filter(|path| path.extension().is_some_and(|it| it == "csv")) {
        let log =
            Log::parse(&std::fs::read(path)?).map_err(|error| format!("{}: {error}", path.display()))?;
        score(&path.file_name().unwrap_or_default().to_string_lossy(), &log, true)?;
    }
    Ok(())
}

fn score(name: &str, log: &Log, has_targets: bool) -> Result<(), Box<dyn Error>> {
    let evaluation = evaluate(log, &TARGETS.map(|it| it.0))?;
    println!(
        "{:<48}{:>9}{:>9}{:>9}",
        format!("{name}, smoothing {}", evaluation.smoothing),
        "storage",
        "saving",
        "target"
    );
    for score in evaluation.scores {
        let (label, target) = match score.strategy {
            Strategy::NoCopies => ("no copies", None),
            Strategy::CacheOnAccess => ("cache on access", None),
            Strategy::Planned { most_storage } => ("planned", TARGETS.iter().find(|it| it.0 == most_storage)),
            Strategy::PlannedWithCopyCosts => ("planned, copies must pay", None),
            Strategy::Everywhere => ("a copy everywhere", None),
        };
        let target = target.filter(|_| has_targets).map(|it| format!("{:>8.0}%", 100.0 * it.1));
        println!(
            "  {label:<46}{:>8.1}%{:>8.1}%{}",
            100.0 * score.storage,
            100.0 * score.saving,
            target.unwrap_or_default()
        );
    }
    Ok(())
}

fn size(random: &mut Rng) -> u64 {
    (1e6 * 1000_f64.powf(random.f64())) as u64
}

/// Popularity follows Zipf's law, and `loyalty` is the part of a file's reads that come from one site.
fn reads(random: &mut Rng, files: usize, count: usize, loyalty: f64) -> Vec<Read> {
    let read = |time| {
        let file = (files as f64).powf(random.f64()) as usize - 1;
        let site = if random.f64() < loyalty { (file / SITES + 1) % SITES } else { random.usize(..SITES) };
        Read { time: time as f64, site, file, reader: (site + SITES * random.usize(..1000)) as u64 }
    };
    (0..count).map(read).collect()
}

fn time_plans() -> Result<(), Box<dyn Error>> {
    let mut random = Rng::with_seed(2);
    let file = |file| File {
        bytes: size(&mut random),
        least_copies: 2,
        permanent: vec![file % SITES],
        replicas: vec![],
    };
    let files = Vec::from_iter((0..10_000).map(file));
    let capacities = vec![files.iter().map(|it| it.bytes).sum::<u64>() / 6; SITES];
    let rates = Rates::new(SITES, |from, to| if from == to { 1e9 } else { 1e7 + 9e7 * random.f64() });
    let reads = reads(&mut random, files.len(), 500_000, 0.3);
    let mut situation = Situation { files, capacities, budget: None, rates };
    println!("10,000 files, 10 sites, 500,000 reads, each plan carried out before the next (target: 10 s)");
    for round in 1..=12 {
        let start = Instant::now();
        let plan = plan(&situation, &reads, 500_000.0, &Policy::default())?;
        println!(
            "  plan {round:<3}{:>10.2?}, {} to add, {} to drop",
            start.elapsed(),
            plan.add.len(),
            plan.drop.len()
        );
        if plan.add.is_empty() && plan.drop.is_empty() {
            break;
        }
        situation.files.iter_mut().zip(plan.replicas).for_each(|(file, sites)| file.replicas = sites);
    }
    Ok(())
}
