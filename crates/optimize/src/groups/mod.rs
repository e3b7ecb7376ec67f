//! Latency groups, by the delay-index split of Ujiie, Sugaya and Aso (2008).
//!
//! A host's delay index is the sum of its delays to its group. A group is sorted by it and cut where the variance
//! between the two classes is largest, and the leavers join the group for which their index is best. Since not all
//! pairs need be measured, indexes are means over those that are.
//!
//! We add two things. Two sites of one size give all their hosts the same index, so a group is also sorted by the
//! delay to single hosts, and the best of the cuts is taken. And afterwards any host may move, not only the leavers.

mod cut;
mod delays;
mod partition;
pub mod probes;

use self::cut::Cut;
pub use self::delays::{Delays, Mean};
use self::partition::{Aim, Partition};

/// Each try cuts at other hosts, and the one with the least delay is kept.
const TRIES: u64 = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Count {
    /// Fewer only if there are fewer hosts.
    Exactly(usize),
    /// Groups are cut for as long as their parts are apart.
    AsNeeded(Apart),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// As published, for comparison.
    SplitAlone,
    SplitAndReassign,
}

/// When two sets of hosts are worth being two groups.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Apart {
    /// The mean delay between them is over this many times that within the tighter one,
    pub ratio: f64,
    /// and this much more, in the delays' unit. Smaller differences are noise.
    pub floor: f64,
    /// What is taken for the delay within, when both are single hosts.
    pub lone: f64,
}

impl Apart {
    /// For delays in milliseconds. Racks of one machine room stay together.
    pub const SITES: Self = Self { ratio: 2.5, floor: 1.0, lone: 0.0 };
    /// Likewise, where no other host will come to tell two near ones from two sites.
    pub const FIXED_SITES: Self = Self { lone: 2.0, ..Self::SITES };

    /// Above zero if they are apart.
    pub fn margin(self, between: f64, within: f64) -> f64 {
        between - self.ratio * within - self.floor
    }
}

/// Puts every host in one group. Hosts are in order, and so are the groups by their first hosts.
pub fn find(delays: &Delays, count: Count, method: Method) -> Vec<Vec<usize>> {
    let attempt = |seed| {
        let mut partition = Partition::of(delays, &split(delays, count, method, seed));
        match (method, count) {
            (Method::SplitAlone, _) => {}
            (_, Count::AsNeeded(_)) => partition.reassign(Aim::Index),
            (_, Count::Exactly(_)) => {
                partition.reassign(Aim::Compact);
                partition.reassign(Aim::Pairs);
            }
        }
        partition
    };
    let tries =
        if matches!((method, count), (Method::SplitAndReassign, Count::Exactly(_))) { TRIES } else { 1 };
    let best = (0..tries).map(attempt).min_by(|a, b| a.mean_delay().total_cmp(&b.mean_delay()));
    let mut groups = best.map(|it| it.groups()).unwrap_or_default();
    groups.retain(|group| !group.is_empty());
    groups.sort();
    groups
}

/// The mean delay over all pairs that share a group. `None` if there is no such pair.
pub fn mean_delay(groups: &[Vec<usize>], delay: impl Fn(usize, usize) -> f64) -> Option<f64> {
    let pairs = groups.iter().flat_map(|group| {
        group.iter().enumerate().flat_map(move |(at, &a)| group[..at].iter().map(move |&b| (a, b)))
    });
    pairs.map(|(a, b)| delay(a, b)).collect::<Mean>().get()
}

fn split(delays: &Delays, count: Count, method: Method, seed: u64) -> Vec<Vec<usize>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut weigh = |hosts: Vec<usize>| (Cut::best(delays, &hosts, count, method, &mut random), hosts);
    let mut groups = vec![weigh((0..delays.hosts()).collect())];
    while !matches!(count, Count::Exactly(wanted) if groups.len() >= wanted) {
        let worths = groups.iter().enumerate().filter_map(|(at, (cut, _))| Some((at, cut.as_ref()?.worth)));
        let Some((at, _)) = worths.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
        groups.swap_remove(at).0.into_iter().flat_map(|cut| cut.sides).for_each(|it| groups.push(weigh(it)));
    }
    groups.into_iter().map(|(_, hosts)| hosts).collect()
}
