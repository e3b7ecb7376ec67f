//! Plans on the first half of a log and scores on the second, beside the yardsticks of the method's authors.
//!
//! There are ten sites. A client reads from the site of its number modulo 10, a file has a permanent copy at that of
//! its own, and a read costs its size, or a tenth of that where there is a copy.

use std::collections::HashSet;

use super::{File, Invalid, Log, Policy, Rates, Read, Situation, plan};

const SITES: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Strategy {
    NoCopies,
    /// A site keeps whatever it reads, in both halves and without limit.
    CacheOnAccess,
    /// The plan for at most this part of the storage. Like the yardsticks, it is charged nothing for copying.
    Planned {
        most_storage: f64,
    },
    /// The plan in which each copy must earn its transfer, as in a live cluster, with no limit on storage.
    PlannedWithCopyCosts,
    Everywhere,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Score {
    pub strategy: Strategy,
    /// The part of the storage of a copy of every file everywhere. Permanent copies count, and are a tenth.
    pub storage: f64,
    /// The part of the read time that a copy of every file everywhere saves.
    pub saving: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Evaluation {
    pub planned_reads: usize,
    pub scored_reads: usize,
    pub smoothing: f64,
    pub scores: Vec<Score>,
}

/// Makes a plan for each of `storages`, which are parts of the storage of a copy everywhere, such as 0.3 and 0.5.
pub fn evaluate(log: &Log, storages: &[f64]) -> Result<Evaluation, Invalid> {
    let site_of = |number: u64| (number % SITES as u64) as usize;
    let files = Vec::from_iter(log.files().iter().map(|&(number, bytes)| File {
        bytes,
        least_copies: 1,
        permanent: vec![site_of(number)],
        replicas: Vec::new(),
    }));
    let reads = Vec::from_iter(log.requests().iter().map(|it| Read {
        time: it.time,
        site: site_of(it.client),
        file: it.file,
        reader: it.client,
    }));
    let (first, second) = reads.split_at(reads.len() / 2);
    let [start, now] = [first.first(), first.last()].map(|read| read.map_or(0.0, |it| it.time));
    // The log has no other scale of time than its own length.
    let live = Policy { half_life_seconds: (now - start).max(1.0), ..Policy::default() };
    let free = Policy { least_reads: 1, copy_weight: 0.0, seconds_per_gigabyte: 0.0, ..live };

    let size = |file: usize| files[file].bytes as f64;
    let one_copy: f64 = (0..files.len()).map(size).sum();
    let is_far = |read: &&Read| !files[read.file].permanent.contains(&read.site);
    let far_bytes: f64 = second.iter().filter(is_far).map(|read| size(read.file)).sum();
    let score = |strategy, replica_bytes: f64, near_bytes: f64| Score {
        strategy,
        storage: (one_copy + replica_bytes) / (one_copy * SITES as f64).max(1.0),
        saving: (near_bytes / far_bytes.max(1.0)).abs(),
    };

    let (mut cached, mut cached_bytes, mut hit_bytes) = (HashSet::new(), 0.0, 0.0);
    for (index, read) in reads.iter().enumerate().filter(|it| is_far(&it.1)) {
        if cached.insert((read.file, read.site)) {
            cached_bytes += size(read.file);
        } else if index >= first.len() {
            hit_bytes += size(read.file);
        }
    }
    let mut scores =
        vec![score(Strategy::NoCopies, 0.0, 0.0), score(Strategy::CacheOnAccess, cached_bytes, hit_bytes)];

    let rates = Rates::new(SITES, |from, to| if from == to { 1e8 } else { 1e7 });
    let mut situation =
        Situation { files: files.clone(), capacities: vec![u64::MAX; SITES], budget: None, rates };
    let limited = storages.iter().map(|&most_storage| {
        let budget = (most_storage * SITES as f64 - 1.0) * one_copy;
        (Strategy::Planned { most_storage }, Some(budget as u64), free)
    });
    let mut smoothing = 0.0;
    for (strategy, budget, policy) in limited.chain([(Strategy::PlannedWithCopyCosts, None, live)]) {
        situation.budget = budget;
        let plan = plan(&situation, first, now, &policy)?;
        let near = second.iter().filter(|read| plan.replicas[read.file].contains(&read.site));
        let replica_bytes = plan.add.iter().map(|it| size(it.file)).sum();
        scores.push(score(strategy, replica_bytes, near.map(|read| size(read.file)).sum()));
        smoothing = plan.smoothing;
    }
    scores.push(score(Strategy::Everywhere, one_copy * (SITES - 1) as f64, far_bytes));
    Ok(Evaluation { planned_reads: first.len(), scored_reads: second.len(), smoothing, scores })
}
