//! Whom a host measures, when it may not measure all.

use std::collections::{BTreeMap, BTreeSet};

use super::{Count, Delays, Mean, Method, find};

/// The most hosts that one host measures.
pub const BUDGET: usize = 64;
/// The most hosts that one host has heard of, and so can choose from.
pub const ACQUAINTANCES: usize = 256;
/// The first probes are blind, so that no part of the network is overlooked.
const BLIND: usize = 24;
/// The rest go to this many of the nearest groups, between which the host has to decide.
const RIVALS: usize = 4;
const ROUNDS: [usize; 3] = [BLIND, (BLIND + BUDGET) / 2, BUDGET];

/// Another host, as one host knows it.
#[derive(Debug, Clone, Copy)]
pub struct Acquaintance<G> {
    pub group: Option<G>,
    pub delay: Option<f64>,
}

/// The place of the host to measure next. Within a group the choice is blind, so that the mean is a fair one.
pub fn choose<G: Ord + Copy>(known: &[Acquaintance<G>], random: &mut fastrand::Rng) -> Option<usize> {
    let open: Vec<usize> = (0..known.len()).filter(|&at| known[at].delay.is_none()).collect();
    let measured = known.len() - open.len();
    if measured >= BUDGET {
        return None;
    }
    if measured < BLIND {
        return random.choice(open);
    }
    let mut indexes: BTreeMap<G, Mean> =
        open.iter().filter_map(|&at| Some((known[at].group?, Mean::default()))).collect();
    for (group, delay) in known.iter().filter_map(|it| it.group.zip(it.delay)) {
        indexes.entry(group).and_modify(|index| index.add(delay));
    }
    // A group that was never measured may be the nearest of all.
    let mut rivals: Vec<(G, Mean)> = indexes.into_iter().collect();
    random.shuffle(&mut rivals);
    rivals.sort_by(|a, b| a.1.get().unwrap_or(0.0).total_cmp(&b.1.get().unwrap_or(0.0)));
    let group = rivals.iter().take(RIVALS).min_by_key(|it| it.1.count()).map(|it| it.0);
    random.choice(open.into_iter().filter(|&at| known[at].group == group).collect::<Vec<_>>())
}

/// Lets every host [`choose`] its probes, in rounds between which the groups are found anew.
pub fn survey(hosts: usize, count: Count, seed: u64, mut probe: impl FnMut(usize, usize) -> f64) -> Delays {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut delays = Delays::new(hosts);
    let mut books: Vec<Vec<(usize, Option<f64>)>> =
        (0..hosts).map(|host| acquaint(host, hosts, &mut random).map(|it| (it, None)).collect()).collect();
    let (mut homes, mut spent) = (vec![None; hosts], 0);
    for budget in ROUNDS {
        if spent > 0 {
            for (group, members) in find(&delays, count, Method::SplitAndReassign).into_iter().enumerate() {
                members.into_iter().for_each(|host| homes[host] = Some(group));
            }
        }
        for (host, book) in books.iter_mut().enumerate() {
            let mut known: Vec<_> =
                book.iter().map(|&(other, delay)| Acquaintance { group: homes[other], delay }).collect();
            for _ in spent..budget {
                let Some(at) = choose(&known, &mut random) else { break };
                let delay = probe(host, book[at].0);
                delays.add(host, book[at].0, delay);
                (book[at].1, known[at].delay) = (Some(delay), Some(delay));
            }
        }
        spent = budget;
    }
    delays
}

fn acquaint(host: usize, hosts: usize, random: &mut fastrand::Rng) -> impl Iterator<Item = usize> + use<> {
    let mut others = BTreeSet::new();
    while others.len() < ACQUAINTANCES.min(hosts - 1) {
        others.insert((host + random.usize(1..hosts)) % hosts);
    }
    others.into_iter()
}
