//! Latency groups beside the baselines: `bench-groups DATA_FOLDER`.

use std::error::Error;
use std::fs;
use std::path::Path;
use std::time::Instant;

use dandori_optimize::groups::{Count, Delays, Method, find, mean_delay, probes};

const SEEDS: u64 = 5;

fn main() -> Result<(), Box<dyn Error>> {
    match std::env::args().skip(1).find(|it| !it.starts_with("--")) {
        Some(folder) => measured(&Path::new(&folder).join("latency"))?,
        None => println!("Name the data folder to compare with the baselines."),
    }
    made_up();
    Ok(())
}

fn measured(folder: &Path) -> Result<(), Box<dyn Error>> {
    let read = |name: &str| {
        let path = folder.join(name);
        fs::read_to_string(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    let baselines: serde_json::Value = serde_json::from_str(&read("baselines.json")?)?;
    let text = read(baselines["file"].as_str().ok_or("the baselines name no file")?)?;
    let rows = text.lines().map(|line| line.split(',').map(|cell| cell.trim().parse()).collect());
    let matrix: Vec<Vec<f64>> = rows.collect::<Result<_, _>>()?;
    if matrix.iter().any(|row| row.len() != matrix.len()) {
        return Err("the matrix is not square".into());
    }
    let delay = |a: usize, b: usize| matrix[a][b];
    let full = Delays::full(matrix.len(), delay);
    println!("Mean delay in ms over pairs that share a group, and as a multiple of k-medoids'");
    println!("groups  k-medoids    split alone    full matrix      64 probes  worst of {SEEDS} seeds");
    for groups in [8, 16, 32] {
        let count = Count::Exactly(groups);
        let medoids = baselines["groups"][groups.to_string()]["k_medoids"].as_f64().ok_or("no k_medoids")?;
        let score = |delays: &Delays, method| mean_delay(&find(delays, count, method), delay).unwrap_or(0.0);
        let sparse =
            |seed| score(&probes::survey(matrix.len(), count, seed, delay), Method::SplitAndReassign);
        let sparse: Vec<f64> = (0..SEEDS).map(sparse).collect();
        let scores = [
            score(&full, Method::SplitAlone),
            score(&full, Method::SplitAndReassign),
            sparse.iter().sum::<f64>() / SEEDS as f64,
            sparse.iter().copied().fold(0.0, f64::max),
        ];
        let cells = scores.map(|it| format!("{it:9.2} {:.3}", it / medoids));
        println!("{groups:6} {medoids:10.2}{}", cells.concat());
    }
    Ok(())
}

/// Hosts in 16 towns on a plane, each behind an access link.
fn made_up() {
    println!("\nMade-up hosts in 16 towns, 64 probes each\n hosts  by town    found  seconds");
    for hosts in [1000, 10_000] {
        let mut random = fastrand::Rng::with_seed(1);
        let towns: Vec<_> = (0..16).map(|_| (200.0 * random.f64(), 200.0 * random.f64())).collect();
        let access: Vec<_> = (0..hosts).map(|_| 3.0 * random.f64()).collect();
        let delay = |a: usize, b: usize| {
            let ((x, y), (u, v)) = (towns[a % 16], towns[b % 16]);
            (x - u).hypot(y - v) + access[a] + access[b]
        };
        let (count, started) = (Count::Exactly(16), Instant::now());
        let found = find(&probes::survey(hosts, count, 0, delay), count, Method::SplitAndReassign);
        let seconds = started.elapsed().as_secs_f64();
        let by_town: Vec<Vec<usize>> = (0..16).map(|town| (town..hosts).step_by(16).collect()).collect();
        let [by_town, found] = [by_town, found].map(|groups| mean_delay(&groups, delay).unwrap_or(0.0));
        println!("{hosts:6} {by_town:8.2} {found:8.2} {seconds:8.2}");
    }
}
