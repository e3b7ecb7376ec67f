//! Jobs that are alike in their [`Terms`] are one class to the scheduler, which is told each class's nodes and limits.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use dandori_model::{Moment, NodeId, Placement, Resources, Wait};
use dandori_schedule::{ClassId, Fit, PayerId, PoolId, Scheduler};

use super::Engine;
use super::eligibility::Terms;
use super::nodes::Node;
use super::packing::Packing;
use super::policy::Policy;
use super::pools::Pool;

#[derive(Default)]
pub(super) struct Classes {
    ids: BTreeMap<Terms, ClassId>,
    all: BTreeMap<ClassId, Class>,
    /// Those whose inputs take a while to fetch.
    laden: BTreeSet<ClassId>,
    last: u32,
}

pub(super) struct Class {
    pub id: ClassId,
    pub terms: Terms,
    pub payer: PayerId,
    /// Its queue's.
    pub priority: i32,
    /// Its reservation, and when that begins.
    pub gate: Option<(String, Moment)>,
    pub packing: Packing,
    jobs: u64,
    /// The nodes that can never take its tasks, as things stand.
    unsuited: HashSet<NodeId>,
    groups: BTreeMap<Vec<String>, u32>,
}

impl Classes {
    pub fn get(&self, id: ClassId) -> Option<&Class> {
        self.all.get(&id)
    }

    pub fn laden(&self) -> impl Iterator<Item = (ClassId, &Terms)> {
        self.laden.iter().filter_map(|&id| Some((id, &self.get(id)?.terms)))
    }

    pub fn leave(&mut self, id: ClassId) {
        self.all.entry(id).and_modify(|class| class.jobs -= 1);
    }
}

impl Class {
    /// Tells the scheduler of it, and of the pools that it is the first to draw on.
    fn new(
        id: ClassId,
        terms: Terms,
        [payer, ranked_as]: [PayerId; 2],
        (policy, nodes): (&Policy, &BTreeMap<NodeId, Node>),
        pools: &mut BTreeMap<Pool, PoolId>,
        scheduler: &mut Scheduler,
    ) -> Self {
        let placement = &terms.placement;
        let (queue, booked) = (policy.queue_of(placement), policy.reservation_of(placement));
        let mut class = Self {
            id,
            payer,
            priority: queue.map_or(0, |queue| queue.priority),
            gate: booked.map(|it| (it.reservation.name.clone(), it.reservation.start)),
            packing: Packing::new(queue.is_some_and(|queue| queue.pack_by_estimate), terms.nodes > 1),
            jobs: 0,
            unsuited: HashSet::new(),
            groups: BTreeMap::new(),
            terms: terms.clone(),
        };
        let rules = dandori_schedule::Class {
            payer: ranked_as,
            booking: booked.map(|it| it.id),
            is_preemptible: queue.is_some_and(|queue| queue.preemptible),
            is_grouped: placement.same.iter().any(|key| key != Placement::SPEED),
            wants_like_speed: placement.same.contains(Placement::SPEED),
            draws: policy.draws(&terms, pools, scheduler),
        };
        scheduler.set_class(id, rules);
        for node in nodes.values().filter(|node| node.has_called()) {
            class.review(node, None, policy, scheduler);
        }
        class
    }

    pub fn obstacle(&self, now: Moment) -> Option<Wait> {
        let (name, start) = self.gate.as_ref().filter(|(_, start)| *start > now)?;
        Some(Wait::Reservation { name: name.clone(), start: *start })
    }

    /// `before` is the size by which the node was last counted. Says whether the class's ceilings have changed.
    fn review(
        &mut self,
        node: &Node,
        before: Option<Resources>,
        policy: &Policy,
        scheduler: &mut Scheduler,
    ) -> bool {
        let (id, sieve) = (node.record.id, policy.sieve(&self.terms));
        let is_allowed = sieve.bar(node).is_none();
        let next_group = self.groups.len() as u32;
        let fit = match is_allowed {
            true => Fit::Group(*self.groups.entry(sieve.group(node)).or_insert(next_group)),
            false => Fit::Barred,
        };
        scheduler.set_fit(self.id, id, fit);
        let suits = is_allowed && node.gpu_count() >= self.terms.gpus;
        let suited = if suits { !self.unsuited.remove(&id) } else { self.unsuited.insert(id) };
        self.packing.replace(before.filter(|_| suited), node.counted_as.filter(|_| suits))
    }
}

impl Engine {
    /// The class of one more job.
    pub(super) fn enter_class(&mut self, terms: Terms) -> ClassId {
        let id = self.classes.ids.get(&terms).copied().unwrap_or_else(|| {
            self.classes.last += 1;
            let id = ClassId(self.classes.last);
            self.classes.ids.insert(terms.clone(), id);
            self.build_class(id, terms, 0);
            id
        });
        self.classes.all.entry(id).and_modify(|class| class.jobs += 1);
        id
    }

    fn build_class(&mut self, id: ClassId, terms: Terms, jobs: u64) {
        let payers = self.shares.ids_of(&terms);
        let class =
            Class::new(id, terms, payers, (&self.policy, &self.nodes), &mut self.pools, &mut self.scheduler);
        if let Some(fetch) = self.fetch_times(&class.terms) {
            self.scheduler.set_fetch(id, Some(fetch));
            self.classes.laden.insert(id);
        }
        self.classes.all.insert(id, Class { jobs, ..class });
    }

    /// A class that only this copy of the scheduler is told of.
    pub(super) fn trial_class(&self, terms: Terms, copy: &mut Scheduler) -> Class {
        let (id, payer) = (ClassId(self.classes.last + 1), self.shares.trial_id(&terms));
        let class =
            Class::new(id, terms, [payer; 2], (&self.policy, &self.nodes), &mut self.pools.clone(), copy);
        copy.set_fetch(id, self.fetch_times(&class.terms));
        class
    }

    /// Call it when a definition has changed.
    pub(super) fn rebuild_classes(&mut self, now: Moment) {
        self.drop_unused_classes();
        for (id, class) in std::mem::take(&mut self.classes.all) {
            self.build_class(id, class.terms, class.jobs);
        }
        for id in self.jobs.keys().copied().collect::<Vec<_>>() {
            self.refresh(now, id);
        }
        self.order_changed = true;
    }

    /// A class outlasts its last job for a while, since making one reads every node.
    pub(super) fn drop_unused_classes(&mut self) {
        for (id, class) in self.classes.all.extract_if(.., |_, class| class.jobs == 0) {
            self.classes.ids.remove(&class.terms);
            self.classes.laden.remove(&id);
            self.scheduler.remove_class(id);
        }
        self.forget_unwanted_builds();
    }

    /// Call it when a node has changed its size, its traits or its standing, or has gone or come back for good.
    pub(super) fn review_node(&mut self, id: NodeId) {
        let Some(node) = self.nodes.get_mut(&id).filter(|node| node.has_called()) else { return };
        let size = node.bounds_guesses().then_some(node.record.capacity);
        let before = std::mem::replace(&mut node.counted_as, size);
        for class in self.classes.all.values_mut() {
            self.has_new_ceilings |= class.review(node, before, &self.policy, &mut self.scheduler);
        }
        self.order_changed = true;
    }
}
