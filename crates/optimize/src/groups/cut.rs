//! Cutting one group in two.

use std::collections::BTreeMap;

use super::partition::{Aim, Group, Partition};
use super::{Count, Delays, Mean, Method};

/// How many single hosts a group is sorted by, beside its delay index.
const PIVOTS: usize = 4;
/// A side with fewer hosts may be tight by chance.
const TELLING_SIZE: usize = 3;

pub(super) struct Cut {
    pub sides: Vec<Vec<usize>>,
    /// The group whose cut is worth most is cut next.
    pub worth: f64,
}

impl Cut {
    /// `None` if the group is to stay whole.
    pub fn best(
        delays: &Delays,
        hosts: &[usize],
        count: Count,
        method: Method,
        random: &mut fastrand::Rng,
    ) -> Option<Self> {
        let delays = delays.among(hosts);
        let everyone: Vec<usize> = (0..hosts.len()).collect();
        let whole = Partition::of(&delays, std::slice::from_ref(&everyone)).groups[0];
        let index = |host| delays.of(host).map(|it| it.1).collect::<Mean>().get().unwrap_or(0.0);
        let mut orders = vec![everyone.iter().map(|&host| (host, index(host))).collect()];
        let scale = |delay: f64| match count {
            // Being apart is a matter of ratios. In plain delays, the spread of the far hosts would hide a near few.
            Count::AsNeeded(apart) => (delay + apart.floor).max(f64::MIN_POSITIVE).ln(),
            Count::Exactly(_) => delay,
        };
        if method == Method::SplitAndReassign {
            for pivot in random.choose_multiple(everyone, PIVOTS) {
                let seen: BTreeMap<usize, f64> =
                    delays.of(pivot).map(|(host, it)| (host, scale(it))).collect();
                // At no distance from itself, it would be a class of its own.
                let nearest = seen.values().copied().reduce(f64::min).unwrap_or(0.0);
                orders.push([(pivot, nearest)].into_iter().chain(seen).collect());
            }
        }
        let cuts = orders.into_iter().filter_map(classes).filter_map(|(sides, variance)| {
            let mut halves = Partition::of(&delays, &sides);
            if method == Method::SplitAndReassign {
                halves.reassign(Aim::Compact);
            }
            let worth = match (count, method) {
                (Count::AsNeeded(apart), _) => Some(
                    apart.margin(halves.between(0, 1).get()?, within(&halves.groups).unwrap_or(apart.lone)),
                )
                .filter(|it| *it > 0.0)?,
                (_, Method::SplitAlone) => variance,
                _ => whole.scatter() - halves.groups.iter().map(|it| it.scatter()).sum::<f64>(),
            };
            let sides =
                halves.groups().into_iter().map(|side| side.into_iter().map(|at| hosts[at]).collect());
            Some(Self { sides: sides.collect(), worth })
        });
        cuts.max_by(|a, b| a.worth.total_cmp(&b.worth))
    }
}

/// That of the tighter side, since the other may still hold several sites.
fn within(sides: &[Group]) -> Option<f64> {
    let pooled = sides.iter().fold(Mean::default(), |mean, side| mean.with(side.within));
    let telling = sides.iter().filter(|it| it.size >= TELLING_SIZE).map(|it| it.within);
    telling.chain([pooled]).filter_map(Mean::get).reduce(f64::min)
}

/// Sorts hosts by their numbers and cuts where the variance between the classes, times their size, is largest.
fn classes(mut hosts: Vec<(usize, f64)>) -> Option<([Vec<usize>; 2], f64)> {
    hosts.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (total, mut below) = (hosts.iter().map(|it| it.1).sum::<f64>(), 0.0);
    let variances = (1..hosts.len()).map(|at| {
        below += hosts[at - 1].1;
        let (low, high) = (at as f64, (hosts.len() - at) as f64);
        (at, low * high / (low + high) * (below / low - (total - below) / high).powi(2))
    });
    let (at, variance) = variances.max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(([&hosts[..at], &hosts[at..]].map(|side| side.iter().map(|it| it.0).collect()), variance))
}
