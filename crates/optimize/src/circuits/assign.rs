//! Gives circuits to the heaviest traffic between groups.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::network::Network;
use crate::ranks::{Flow, Traffic};

/// The node at the other end of each node's circuit.
pub(super) type Peers = Vec<Option<u32>>;

/// The traffic of two groups.
#[derive(Default)]
struct Pair {
    bytes: u128,
    /// The heaviest last.
    flows: Vec<Flow>,
    circuits: u128,
}

/// The next circuit goes to the two groups that would then have most bytes for each of theirs. It joins the two
/// free nodes that talk most, whose own bytes then need no packet link, or else the two with least to do.
pub(super) fn circuits(network: &Network, traffic: &Traffic, most: Option<u32>) -> Peers {
    let mut pairs = BTreeMap::<[u32; 2], Pair>::new();
    let mut busy = vec![0_u128; network.nodes as usize];
    for &(a, b, bytes) in traffic.both_ways().flows() {
        [a, b].into_iter().for_each(|node| busy[node as usize] += u128::from(bytes));
        if network.group(a) != network.group(b) {
            let pair = pairs.entry([a, b].map(|node| network.group(node))).or_default();
            pair.bytes += u128::from(bytes);
            pair.flows.push((a, b, bytes));
        }
    }
    pairs.values_mut().for_each(|pair| pair.flows.sort_by_key(|&(a, b, bytes)| (bytes, Reverse((a, b)))));
    let mut claims: BinaryHeap<_> = pairs.iter().map(|(&groups, it)| (it.bytes, Reverse(groups))).collect();
    let (mut peers, mut left) = (vec![None; network.nodes as usize], most.unwrap_or(u32::MAX));
    while left > 0
        && let Some((_, Reverse(groups))) = claims.pop()
        && let Some(pair) = pairs.get_mut(&groups)
    {
        let is_free = |node: &u32| peers[*node as usize].is_none();
        let idlest = |group| network.members(group).filter(is_free).min_by_key(|&node| busy[node as usize]);
        let talking = std::iter::from_fn(|| pair.flows.pop()).find(|(a, b, _)| is_free(a) && is_free(b));
        let ends = talking.map(|(a, b, _)| (a, b)).or_else(|| idlest(groups[0]).zip(idlest(groups[1])));
        if let Some((a, b)) = ends {
            (peers[a as usize], peers[b as usize]) = (Some(b), Some(a));
            left -= 1;
            pair.circuits += 1;
            claims.push((pair.bytes / (pair.circuits + 1), Reverse(groups)));
        }
    }
    peers
}
