//! Agglomerative clustering, in which a cluster stands for the packages that all its requests share.

use std::collections::BTreeSet;

use super::bits::Bits;

/// The common subsets of all clusters that are proper subsets of the last request. Nothing else can be carved, so
/// requests are compared by its packages alone.
pub fn common_subsets(past: &[Vec<u64>]) -> Vec<Vec<u64>> {
    let Some((last, earlier)) = past.split_last() else { return Vec::new() };
    let mut subsets = BTreeSet::from_iter(earlier.iter().map(|it| positions_in(last, it)));
    subsets.extend(merges(subsets.iter().cloned().collect()));
    let sets = subsets.iter().map(|bits| Vec::from_iter(bits.numbers().map(|it| last[it])));
    sets.filter(|it| !it.is_empty() && it.len() < last.len()).collect()
}

fn positions_in(whole: &[u64], request: &[u64]) -> Bits {
    let mut bits = Bits::empty(whole.len());
    request.iter().filter_map(|it| whole.binary_search(it).ok()).for_each(|it| bits.insert(it));
    bits
}

/// Joins the two clusters that share most until one is left. A join never makes clusters more alike, so following a
/// chain of nearest neighbours finds the pairs in quadratic time.
fn merges(mut loose: Vec<Bits>) -> Vec<Bits> {
    let (mut chain, mut merged) = (Vec::<Bits>::new(), Vec::new());
    while let Some(mut tip) = chain.pop().or_else(|| loose.pop()) {
        let behind = chain.last().map(|it| it.count_shared(&tip));
        let nearest = loose.iter().enumerate().map(|(index, it)| (it.count_shared(&tip), index)).max();
        if let Some((_, index)) = nearest.filter(|(shared, _)| Some(*shared) > behind) {
            chain.extend([tip, loose.swap_remove(index)]);
        } else if let Some(other) = chain.pop() {
            tip.intersect(&other);
            merged.push(tip.clone());
            loose.push(tip);
        }
    }
    merged
}
