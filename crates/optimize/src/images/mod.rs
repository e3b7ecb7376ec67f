//! Which images of packages a node should hold, by the method of Nishimura, Maruyama and Matsuoka (2007). Past
//! requests are clustered hierarchically, and each common subset is scored by its expected frequency times the
//! install that it saves. A package is a number, and a set of packages is sorted and has no repeats.

mod bits;
mod choose;
mod clusters;
mod demand;

use choose::{Candidate, choose};
use demand::Demand;

pub const MOST_IMAGES: usize = 200;
/// For one request, which bounds the work that follows a build.
pub const MOST_CARVED: usize = 2;
/// Older requests are ignored, as clustering takes time by the square of their number.
pub const MOST_REQUESTS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// Indices of held images, ascending. Each of the others would exceed a limit, and is to be dropped.
    pub keep: Vec<usize>,
    /// New images, each a proper subset of the request just built.
    pub carve: Vec<Vec<u64>>,
}

/// What to hold after a build. `past` is oldest first and ends with the request just built, and `held` includes its
/// environment, which may itself be dropped. An image costs the sum of its packages' sizes.
/// While the held images fit the budget, all are kept.
pub fn plan(past: &[Vec<u64>], held: &[Vec<u64>], size: &dyn Fn(u64) -> u64, budget: u64) -> Plan {
    let past = &past[past.len().saturating_sub(MOST_REQUESTS)..];
    let demand = Demand::new(past);
    let mut subsets = clusters::common_subsets(past);
    subsets.retain(|it| !held.contains(it));
    let candidates = Vec::from_iter(held.iter().chain(&subsets).enumerate().map(|(index, set)| Candidate {
        cost: set.iter().fold(0, |sum, it| sum.saturating_add(size(*it))),
        requests: demand.served_by(set),
        is_held: index < held.len(),
    }));
    let (mut keep, new): (Vec<_>, Vec<_>) =
        choose(&candidates, demand.weights(), budget).into_iter().partition(|it| *it < held.len());
    keep.sort_unstable();
    Plan { keep, carve: new.into_iter().map(|it| subsets[it - held.len()].clone()).collect() }
}
