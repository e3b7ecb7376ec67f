//! Which nodes may run one task together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use dandori_model::{NodeId, Span};

use crate::SiteId;
use crate::access::Access;
use crate::need::Bulk;
use crate::standings::SHORTLIST;

/// Speeds within this factor are alike.
const LIKE_SPEED: f64 = 1.15;
/// Speeds are compared in steps, of which so many make that factor.
const STEPS: i32 = 8;

/// A node's group, and its site where that counts.
type Kin = (u32, Option<SiteId>);
/// Nodes that may work together: their kin, and the lowest step of their speeds.
type Circle = (Kin, i32);

impl Access<'_> {
    /// The nodes for one task, of which the last comes as early among the candidates as it can. No node may be
    /// a candidate twice.
    pub fn team<T>(self, candidates: impl IntoIterator<Item = (NodeId, T)>) -> Option<Vec<(NodeId, T)>> {
        if self.shape.nodes == 1 {
            return candidates.into_iter().next().map(|only| vec![only]);
        }
        let (mut seen, mut counts) = (Vec::new(), HashMap::<Circle, u32>::new());
        for candidate in candidates {
            let (group, mut steps) = self.circles(candidate.0);
            seen.push(candidate);
            let completes = |&step: &i32| {
                let count = counts.entry((group, step)).or_default();
                *count += 1;
                *count == self.shape.nodes
            };
            if let Some(step) = steps.find(completes) {
                seen.retain(|&(id, _)| matches!(self.circles(id), (own, steps) if own == group && steps.contains(&step)));
                return Some(seen);
            }
        }
        None
    }

    /// The most of these nodes that may work together.
    pub fn largest_team(self, nodes: impl Iterator<Item = NodeId>) -> u32 {
        let mut counts = HashMap::<Circle, u32>::new();
        for (group, steps) in nodes.map(|id| self.circles(id)) {
            steps.for_each(|step| *counts.entry((group, step)).or_default() += 1);
        }
        counts.into_values().max().unwrap_or(0)
    }

    /// Searches ever longer shortlists of nodes, until one has a team.
    pub fn widening<T>(self, mut search: impl FnMut(usize) -> Option<T>) -> Option<T> {
        let is_choosy = self.is_local || self.class.is_grouped || self.class.wants_like_speed;
        let longer = |&count: &usize| (is_choosy && count < self.scheduler.nodes.len()).then_some(count * 4);
        std::iter::successors(Some(2 * (self.shape.nodes as usize).max(SHORTLIST)), longer)
            .find_map(&mut search)
    }

    /// What a job may be, to fit the gaps of as many nodes as it needs. For one node that is exact. For several it
    /// errs on the wide side. A node's gaps come together.
    pub fn shared_gaps(self, gaps: impl Iterator<Item = (NodeId, Bulk)>) -> Vec<Bulk> {
        if self.shape.nodes == 1 {
            // None is wider than the largest node with nothing on it, so a cluster that is idle is not read to its end.
            let (whole, mut has_it) = (Bulk::for_ever(self.scheduler.standings.most_memory), false);
            let gaps = gaps.map(|(_, gap)| gap);
            return widest(gaps.take_while(|gap| !std::mem::replace(&mut has_it, gap.covers(whole))));
        }
        // For each node, `limit` is the longest that a task could run there by its limit or by its guess.
        let mut groups = BTreeMap::<u32, Vec<(NodeId, Bulk)>>::new();
        for (id, gap) in gaps {
            let reach = Bulk { limit: gap.limit.min(gap.guess), guess: Span::MAX, ..gap };
            let nodes = groups.entry(self.group(id)).or_default();
            match nodes.last_mut() {
                Some((last, known)) if *last == id => *known = known.most(reach),
                _ => nodes.push((id, reach)),
            }
        }
        let last = self.shape.nodes as usize - 1;
        let shared = groups.into_values().filter(|nodes| last < nodes.len()).flat_map(|mut nodes| {
            let memory = nodes.select_nth_unstable_by_key(last, |it| Reverse(it.1.memory)).1.1.memory;
            let time = nodes.select_nth_unstable_by_key(last, |it| Reverse(it.1.limit)).1.1.limit;
            let clearance =
                nodes.select_nth_unstable_by_key(last, |it| Reverse(it.1.clearance)).1.1.clearance;
            let gap = Bulk { clearance, ..Bulk::for_ever(memory) };
            [Bulk { limit: time, ..gap }, Bulk { guess: time, ..gap }]
        });
        widest(shared)
    }

    fn group(self, id: NodeId) -> u32 {
        if self.class.is_grouped { self.fits.group(id) } else { 0 }
    }

    /// All the circles that the node is in.
    fn circles(self, id: NodeId) -> (Kin, RangeInclusive<i32>) {
        let node = self.class.wants_like_speed.then(|| self.scheduler.nodes.get(&id)).flatten();
        let steps = node.map_or(0..=0, |node| {
            let step = (node.pace.cpu_slowness().log(LIKE_SPEED) * f64::from(STEPS)).floor() as i32;
            step - STEPS..=step
        });
        let site = self.is_local.then(|| self.scheduler.sites.of(id)).flatten();
        ((self.group(id), site), steps)
    }
}

/// Those that no other covers.
fn widest(gaps: impl Iterator<Item = Bulk>) -> Vec<Bulk> {
    let mut widest: Vec<Bulk> = Vec::new();
    for gap in gaps {
        if !widest.iter().any(|known| known.covers(gap)) {
            widest.retain(|&known| !gap.covers(known));
            widest.push(gap);
        }
    }
    widest
}
