//! How many cloud instances are worth their price. The queue is played to its end with none, one, two, four and so
//! on, and the count at which waiting and rent together cost least is taken.

use std::collections::{BTreeSet, HashMap};

use dandori_model::{JobId, Moment, NodeId, Span};

use super::play::Play;
use super::trial::{Dormant, Played, Trial};

/// A pool that may grow.
#[derive(Debug, Clone, PartialEq)]
pub struct Hire {
    /// The nodes that have no instance.
    pub vacant: Vec<NodeId>,
    /// Those that have one.
    pub rented: Vec<NodeId>,
    pub boot: Span,
    /// An instance is paid for this long after its last task.
    pub idle: Span,
    /// For an hour of an instance.
    pub price: f64,
    /// Of an hour that one job waits, until its last task starts.
    pub worth: f64,
    /// What may yet be spent.
    pub budget: f64,
}

impl Hire {
    fn rent(&self, now: Moment, until: Moment) -> f64 {
        self.price * (until + self.idle - now).as_hours()
    }

    fn offer(&self, now: Moment, nodes: &[NodeId]) -> Vec<Dormant> {
        nodes.iter().map(|&node| Dormant { ready: now + self.boot, node }).collect()
    }

    /// The vacant nodes that the play uses and that can be paid for until their first tasks end, and whether that
    /// is all that it uses.
    fn affordable(&self, now: Moment, played: &Played, bundles: &HashMap<JobId, u64>) -> (Vec<NodeId>, bool) {
        let mut left = self.budget - self.rented.len() as f64 * self.rent(now, now);
        let used = self.vacant.iter().filter_map(|&node| Some((node, played.uses.get(&node)?)));
        let paid = used.clone().take_while(|(_, it)| {
            let tasks = bundles.get(&it.first_job).copied().unwrap_or(1);
            left -=
                self.rent(now, it.first_start + (it.first_end - it.first_start).times(1.0 / tasks as f64));
            left >= 0.0
        });
        let paid = Vec::from_iter(paid.map(|it| it.0));
        let is_all = paid.len() == used.count();
        (paid, is_all)
    }
}

impl Trial {
    /// The pools are in the order in which they are to be tried. With the best play come those that lack money.
    pub(super) fn hire(&self, start: &Play) -> (Played, BTreeSet<NodeId>) {
        let (now, mut hired, mut too_dear) = (start.now, Vec::new(), BTreeSet::new());
        let mut best = self.play(start.clone(), &hired, Moment::NEVER);
        for pool in &self.pools {
            let ready = now + pool.boot;
            if pool.vacant.is_empty() || best.last_starts.values().all(|&at| at <= ready) {
                continue;
            }
            let with = |nodes: &[NodeId]| {
                let hired = [hired.clone(), pool.offer(now, nodes)].concat();
                (self.play(start.clone(), &hired, Moment::NEVER), hired)
            };
            let all = with(&pool.vacant).0;
            let (affordable, is_all) = pool.affordable(now, &all, &self.bundles);
            let cost = |played: &Played| self.cost(now, pool.worth, played);
            if !is_all && cost(&all) < cost(&best) {
                too_dear.insert(pool.vacant[0]);
            }
            let (mut chosen, most) = (None, affordable.len());
            let fewer = (0..usize::BITS).map(|power| 1 << power).take_while(|&count| count < most);
            for count in fewer.chain((most > 0).then_some(most)) {
                let (played, hired) = with(&affordable[..count]);
                if cost(&played) < cost(&best) {
                    (best, chosen) = (played, Some(hired));
                }
            }
            hired = chosen.unwrap_or(hired);
        }
        (self.across_pools(start, &best).unwrap_or(best), too_dear)
    }

    /// For a task that needs more nodes than any one pool has.
    fn across_pools(&self, start: &Play, best: &Played) -> Option<Played> {
        let (now, stranded) = (start.now, |played| self.cost(start.now, 0.0, played).0);
        if self.pools.len() < 2 || stranded(best) == 0 || start.copy.queue.shapes().all(|it| it.nodes <= 1) {
            return None;
        }
        let with = |nodes: &dyn Fn(&Hire) -> Vec<NodeId>| {
            let hired = Vec::from_iter(self.pools.iter().flat_map(|pool| pool.offer(now, &nodes(pool))));
            self.play(start.clone(), &hired, Moment::NEVER)
        };
        let all = with(&|pool| pool.vacant.clone());
        let paid = with(&|pool| pool.affordable(now, &all, &self.bundles).0);
        (self.cost(now, 0.0, &paid).0 < stranded(best)).then_some(paid)
    }

    /// The jobs that nothing could run, which outweigh any money, and then the money.
    fn cost(&self, now: Moment, worth: f64, played: &Played) -> (usize, f64) {
        let (stranded, starts): (Vec<Moment>, Vec<Moment>) =
            played.last_starts.values().partition(|&&at| at == Moment::NEVER);
        let waiting: f64 = starts.into_iter().map(|at| (at - now).as_hours()).sum();
        let rent = |pool: &Hire| -> f64 {
            let uses = pool.vacant.iter().chain(&pool.rented).filter_map(|node| played.uses.get(node));
            uses.map(|it| pool.rent(now, it.last_end)).sum()
        };
        (stranded.len(), worth * waiting + self.pools.iter().map(rent).sum::<f64>())
    }
}
