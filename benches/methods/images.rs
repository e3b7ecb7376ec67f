//! Packages installed with planned images, against a least-recently-used cache of whole environments.
//! The argument is a file with a JSON list of package names on each line.

use std::collections::HashMap;
use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use dandori_optimize::images::plan;

const SHUFFLES: u64 = 10;
const BUDGETS: [usize; 3] = [50, 100, 200];

fn main() -> Result<(), Box<dyn Error>> {
    match std::env::args().skip(1).find(|it| !it.starts_with("--")) {
        Some(path) => compare(&read(&path).map_err(|error| format!("Cannot read {path}: {error}"))?),
        None => println!("To count installs, name a file with a JSON list of packages on each line."),
    }
    time_one_plan();
    Ok(())
}

fn read(path: &str) -> Result<Vec<Vec<u64>>, Box<dyn Error>> {
    let (mut numbers, mut requests) = (HashMap::new(), Vec::new());
    for line in std::fs::read_to_string(path)?.lines().filter(|it| !it.trim().is_empty()) {
        let names: Vec<String> = serde_json::from_str(line)?;
        requests.push(set(names.into_iter().map(|name| {
            let next = numbers.len() as u64;
            *numbers.entry(name).or_insert(next)
        })));
    }
    Ok(requests)
}

fn set(packages: impl Iterator<Item = u64>) -> Vec<u64> {
    std::collections::BTreeSet::from_iter(packages).into_iter().collect()
}

fn compare(requests: &[Vec<u64>]) {
    println!("Mean packages over {SHUFFLES} shuffles of {} requests", requests.len());
    println!("(targets: installs at least 25% below the LRU's, and still below with carved packages)");
    println!("budget      LRU   images   fewer   with carved   fewer");
    for budget in BUDGETS {
        let mut sums = [0; 3];
        for seed in 0..SHUFFLES {
            let mut requests = requests.to_vec();
            fastrand::Rng::with_seed(seed).shuffle(&mut requests);
            let (installed, carved) = with_images(&requests, budget);
            let counts = [with_lru(&requests, budget), installed, installed + carved];
            sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
        let [lru, installed, all] = sums.map(|it| it as f64 / SHUFFLES as f64);
        let [fewer, all_fewer] = [installed, all].map(|it| 100.0 * (1.0 - it / lru));
        println!("{budget:>6}{lru:>9.1}{installed:>9.1}{fewer:>7.1}%{all:>14.1}{all_fewer:>7.1}%");
    }
}

fn largest_subset(held: &[Vec<u64>], request: &[u64]) -> Option<usize> {
    let subsets = (0..held.len()).filter(|it| held[*it].iter().all(|it| request.binary_search(it).is_ok()));
    subsets.max_by_key(|it| held[*it].len())
}

/// Packages installed, and packages carved.
fn with_images(requests: &[Vec<u64>], budget: usize) -> (usize, usize) {
    let (mut held, mut installed, mut carved) = (Vec::new(), 0, 0);
    for (index, request) in requests.iter().enumerate() {
        installed += request.len() - largest_subset(&held, request).map_or(0, |it| held[it].len());
        if !held.contains(request) {
            held.push(request.clone());
        }
        let plan = plan(&requests[..=index], &held, &|_| 1, budget as u64);
        carved += plan.carve.iter().map(Vec::len).sum::<usize>();
        held = plan.keep.iter().map(|it| held[*it].clone()).chain(plan.carve).collect();
    }
    (installed, carved)
}

/// Starting from an environment counts as using it.
fn with_lru(requests: &[Vec<u64>], budget: usize) -> usize {
    let (mut held, mut installed) = (Vec::new(), 0);
    for request in requests {
        let base = largest_subset(&held, request).map(|it| held.remove(it));
        installed += request.len() - base.as_ref().map_or(0, Vec::len);
        held.extend(base.filter(|it| it != request));
        if request.len() <= budget {
            held.push(request.clone());
        }
        while held.iter().map(Vec::len).sum::<usize>() > budget {
            held.remove(0);
        }
    }
    installed
}

/// Each request has an interpreter of 40 packages, and libraries of 10, some far more popular than others.
fn time_one_plan() {
    let mut random = fastrand::Rng::with_seed(1);
    let past = Vec::from_iter((0..600).map(|index| {
        let count = if index == 599 { 45 } else { random.usize(1..45) };
        let libraries = (0..count).map(|_| 4 + (random.f64().powi(3) * 300.0) as u64);
        set(libraries.chain(0..4).flat_map(|it| it * 10..it * 10 + 10))
    }));
    let start = Instant::now();
    black_box(plan(&past, &past[400..], &|it| 1000 + it, 20_000_000));
    let (elapsed, last) = (start.elapsed(), past[599].len());
    println!("One plan, with 600 requests (the last of {last} packages) and 200 images: {elapsed:.1?}");
}
