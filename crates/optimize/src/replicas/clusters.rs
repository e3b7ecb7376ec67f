//! Which files are read together. Each file joins the first cluster whose founder has nearly the same readers.

use std::collections::HashMap;

use super::{Read, Situation};

/// Fewer readers in common may be chance.
const LEAST_READERS: usize = 3;
/// The part of those who read either file that must have read both.
const LEAST_OVERLAP: f64 = 0.8;
/// A file is compared with the latest clusters of a few of its readers, so that the work is linear in the log.
const READERS_ASKED: usize = 4;
const CLUSTERS_ASKED: usize = 16;

/// Every file is in exactly one cluster. One without a permanent copy is alone, as it must keep a replica of its own.
pub(super) fn find(situation: &Situation, reads: &[Read]) -> Vec<Vec<usize>> {
    let files = &situation.files;
    let mut readers = vec![Vec::new(); files.len()];
    reads.iter().for_each(|read| readers[read.file].push(read.reader));
    for readers in &mut readers {
        readers.sort_unstable();
        readers.dedup();
    }
    // A cluster must not be kept from a site that would take its files one by one.
    let limits = situation.capacities.iter().copied().chain(situation.budget);
    let most_bytes = limits.filter(|&bytes| bytes > 0).min().unwrap_or(0);

    let mut clusters: Vec<(Vec<usize>, u64)> = Vec::new();
    let mut by_reader: HashMap<u64, Vec<usize>> = HashMap::new();
    for (file, it) in files.iter().enumerate() {
        let sociable = readers[file].len() >= LEAST_READERS && !it.permanent.is_empty();
        let own = if sociable { &readers[file][..] } else { &[] };
        let known = own.iter().rev().take(READERS_ASKED).filter_map(|reader| by_reader.get(reader));
        let home = known.flat_map(|it| it.iter().rev().take(CLUSTERS_ASKED)).find(|&&cluster| {
            let (members, bytes) = &clusters[cluster];
            bytes.saturating_add(it.bytes) <= most_bytes
                && files[members[0]].least_copies == it.least_copies
                && alike(&readers[members[0]], own)
        });
        if let Some(&cluster) = home {
            let (members, bytes) = &mut clusters[cluster];
            members.push(file);
            *bytes = bytes.saturating_add(it.bytes);
        } else {
            own.iter().for_each(|&reader| by_reader.entry(reader).or_default().push(clusters.len()));
            clusters.push((vec![file], it.bytes));
        }
    }
    clusters.into_iter().map(|it| it.0).collect()
}

fn alike(sorted: &[u64], others: &[u64]) -> bool {
    let both = others.iter().filter(|reader| sorted.binary_search(reader).is_ok()).count();
    both >= LEAST_READERS && both as f64 >= LEAST_OVERLAP * (sorted.len() + others.len() - both) as f64
}
