//! Puts ranks that talk to each other on one node, as the Resilient Grid project's method for hybrid networks does.
//!
//! The ranks are halved again and again, each time by the multilevel scheme of Hendrickson and Leland (1995) and
//! Karypis and Kumar (1998). Halving cannot take an early cut back, so annealing (Kirkpatrick, Gelatt and Vecchi,
//! 1983) then swaps ranks between any nodes. Effort is counted in steps, and the seed is fixed.

mod anneal;
mod bisect;
mod graph;
mod monitoring;
mod refine;
mod traffic;

use fastrand::Rng;

use self::graph::Graph;
pub use self::monitoring::read_monitoring;
pub use self::traffic::{Error, Flow, MOST_RANKS, Traffic};

const SEED: u64 = 13;
/// Halving starts afresh as often as the size of the graph goes into this, up to `MOST_STARTS`.
const START_EFFORT: usize = 400_000;
const MOST_STARTS: usize = 4;

/// The ranks of each node, in order, so that few bytes leave a node. Never more do than with [`in_order`], and
/// each node gets as many ranks as it does there. Rank 0 is on the first node that gets any.
pub fn place(traffic: &Traffic, sizes: &[u32]) -> Vec<Vec<u32>> {
    let plain = in_order(traffic.ranks(), sizes);
    let sizes: Vec<_> = plain.iter().map(Vec::len).filter(|&size| size > 0).collect();
    if sizes.len() <= 1 || sizes.iter().all(|&size| size == 1) || traffic.flows().is_empty() {
        return plain;
    }
    let homes = search(&Graph::of(traffic), &sizes);
    let mut nodes = vec![Vec::new(); sizes.len()];
    (0..).zip(&homes).for_each(|(rank, &home)| nodes[home].push(rank));
    nodes.swap(0, homes[0]);
    let mut nodes = nodes.into_iter();
    let fill = |old: &Vec<u32>| if old.is_empty() { None } else { nodes.next() }.unwrap_or_default();
    let placed: Vec<_> = plain.iter().map(fill).collect();
    if bytes_off_node(traffic, &placed) < bytes_off_node(traffic, &plain) { placed } else { plain }
}

/// Fills each node before the next, so the last ones may be partly used or empty. Ranks for which there is no room
/// are shared evenly among the nodes.
pub fn in_order(ranks: u32, sizes: &[u32]) -> Vec<Vec<u32>> {
    let room: u64 = sizes.iter().copied().map(u64::from).sum();
    let (surplus, count) = (u64::from(ranks).saturating_sub(room), sizes.len() as u64);
    let mut left = 0..ranks;
    let fill = |(node, &size): (u64, &u32)| {
        let extra = surplus / count + u64::from(node < surplus % count);
        left.by_ref().take((u64::from(size) + extra) as usize).collect()
    };
    (0..).zip(sizes).map(fill).collect()
}

/// The share of the bytes between ranks that leaves a node, from 0 to 1. A rank that is on no node counts as alone.
pub fn off_node(traffic: &Traffic, placement: &[Vec<u32>]) -> f64 {
    bytes_off_node(traffic, placement) as f64 / bytes_off_node(traffic, &[]).max(1) as f64
}

fn bytes_off_node(traffic: &Traffic, placement: &[Vec<u32>]) -> u128 {
    let homes = traffic.homes(placement);
    let leaves =
        |&&(from, to, _): &&Flow| homes[from as usize].is_none_or(|it| homes[to as usize] != Some(it));
    traffic.flows().iter().filter(leaves).map(|&(.., bytes)| u128::from(bytes)).sum()
}

/// The node of each rank. That of rank 0 is as large as the first, so the two can change places.
fn search(graph: &Graph, sizes: &[usize]) -> Vec<usize> {
    let mut rng = Rng::with_seed(SEED);
    let mut best: Vec<_> = sizes.iter().enumerate().flat_map(|(node, &size)| vec![node; size]).collect();
    for _ in 0..(START_EFFORT / graph.size()).clamp(1, MOST_STARTS) {
        let mut homes = bisect::divide(graph, sizes, false, &mut rng);
        if sizes[homes[0]] != sizes[0] {
            homes = bisect::divide(graph, sizes, true, &mut rng);
        }
        if graph.cut(&homes) < graph.cut(&best) {
            best = homes;
        }
    }
    anneal::improve(graph, sizes, best, &mut rng)
}
