//! The scheduler's picture of the cluster, and how it is told of changes to nodes and to the queue.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use dandori_model::{Devices, JobId, Moment, NodeId, Resources};

use crate::booking::{Calendar, NOTICE};
use crate::bridge::Bridges;
use crate::class::Classes;
use crate::need::{Bulk, Shape};
use crate::node::Node;
use crate::pool::Pools;
use crate::preempt::Pledge;
use crate::queue::Queue;
use crate::rank::Place;
use crate::reserve::{Claim, LEAST_REVIEW, Reservation};
use crate::seats::Holds;
use crate::sight::Sights;
use crate::site::Sites;
use crate::standings::{Form, Standings};
use crate::taken::both;
use crate::{Pace, PoolId, Slot, Waiting};

#[derive(Debug, Clone, Default)]
pub struct Scheduler {
    pub(crate) nodes: BTreeMap<NodeId, Node>,
    pub(crate) bridges: Bridges,
    pub(crate) standings: Standings,
    pub(crate) sights: Sights,
    /// Shared with outlooks.
    pub(crate) sites: Arc<Sites>,
    /// Of all nodes, whether or not they take work.
    pub(crate) cpus: u64,
    pub(crate) queue: Queue,
    pub(crate) classes: Classes,
    pub(crate) pools: Pools,
    pub(crate) calendar: Calendar,
    /// When the last pass was.
    pub(crate) planned: Moment,
    /// The pools whose seats each job has waited for, and now keeps.
    pub(crate) gathered: HashMap<JobId, Vec<PoolId>>,
    /// As the last pass left them.
    pub(crate) holds: Holds,
    pub(crate) pledges: BTreeMap<JobId, Vec<Pledge>>,
    /// Those that the caller has yet to take.
    pub(crate) preemptions: Vec<Slot>,
    /// A job failed to preempt in the last pass, which could not name the tasks that it had itself started.
    pub(crate) has_spared_newcomers: bool,
    /// How many slots are of preemptible classes.
    pub(crate) preemptible: usize,
    /// Each further slot of a task, after its first.
    pub(crate) companions: BTreeSet<(Slot, Slot)>,
    /// The first slot that was made last.
    pub(crate) last_first: Option<(JobId, Slot)>,
    /// The nodes that each job reserved when a pass last reached it.
    pub(crate) claims: HashMap<JobId, Vec<Claim>>,
    /// Until when each job that has declined a node may go on doing so.
    pub(crate) patience: HashMap<JobId, Moment>,
    /// As the last pass left them.
    pub(crate) reservations: BTreeMap<NodeId, Reservation>,
    /// When each running task outlives its guess.
    pub(crate) overruns: BTreeSet<(Moment, Slot)>,
    pub(crate) next_serial: u64,
    /// The cores that are set aside. A copy does not keep count.
    pub(crate) busy: u64,
    /// The nodes that can be woken. A task for several nodes may reserve them, or it could never gather the rest.
    pub(crate) dormant: BTreeSet<NodeId>,
    /// Only in a trial: some of those take work for a moment, to see whether any is wanted.
    pub(crate) is_trying_dormant: bool,
}

impl Scheduler {
    pub fn set_node(&mut self, id: NodeId, capacity: Resources, takes_work: bool) {
        let is_bridge = self.bridges.set_working(id, takes_work);
        let before = self.change_node(id, |node| {
            node.takes_work = takes_work && !is_bridge;
            std::mem::replace(&mut node.capacity, capacity)
        });
        self.cpus = self.cpus + u64::from(capacity.cpus) - u64::from(before.cpus);
    }

    pub fn busy(&self) -> u64 {
        self.busy
    }

    pub fn set_dormant(&mut self, id: NodeId, is_dormant: bool) {
        if is_dormant {
            self.dormant.insert(id)
        } else {
            self.dormant.remove(&id)
        };
    }

    /// For a node on which nothing runs.
    pub fn remove_node(&mut self, id: NodeId) {
        let occupants = self.nodes.get(&id).into_iter().flat_map(Node::occupants);
        for slot in occupants.map(|(slot, _)| slot).collect::<Vec<_>>() {
            self.release(slot);
        }
        self.set_node(id, Resources::default(), false);
        self.nodes.remove(&id);
        self.dormant.remove(&id);
        self.set_site(id, None);
        self.bridges.forget_node(id);
        self.reservations.remove(&id);
        self.classes.forget_node(id);
    }

    /// Tasks are given only the `usable` ones. A job that needs the others waits for them.
    pub fn set_gpus(&mut self, id: NodeId, all: Devices, usable: Devices) {
        self.change_node(id, |node| (node.devices, node.usable_devices) = (all, both(all, usable)));
    }

    /// It does not change what is expected of the tasks that already run there.
    pub fn set_pace(&mut self, id: NodeId, pace: Pace) {
        self.change_node(id, |node| node.pace = pace);
    }

    /// Replaces what is known of a job's waiting tasks. `None` takes them out of the queue.
    pub fn set_waiting(&mut self, job: JobId, waiting: Option<Waiting>) {
        self.queue.set(job, waiting, self.cpus);
        if self.queue.place(job).is_none() {
            self.claims.remove(&job);
            self.patience.remove(&job);
            self.gathered.remove(&job);
            self.bridges.forget_floor(job);
        }
    }

    /// The jobs that wait, the first in the queue first.
    pub fn in_order(&self) -> impl Iterator<Item = JobId> + '_ {
        self.queue.in_order(&self.classes)
    }

    /// A few of those that take work, for computing and for the disk. Some may come twice.
    pub fn fastest_nodes(&self) -> impl Iterator<Item = NodeId> {
        let orders = [true, false].into_iter().flat_map(|is_full| self.standings.fastest(is_full));
        orders.flat_map(|order| order.take(crate::standings::SHORTLIST))
    }

    pub fn reserved(&self, node: NodeId) -> Resources {
        self.nodes.get(&node).map(Node::reserved).unwrap_or_default()
    }

    /// Whether room that this job frees on the node would go to it again. Only then may the node hold the job's
    /// next tasks ahead.
    pub fn is_next_on(&self, job: JobId, id: NodeId) -> bool {
        let Some((Waiting { need, .. }, place)) = self.queue.get(job).zip(self.queue.place(job)) else {
            return false;
        };
        let (access, own) = (self.access(need.shape()), self.classes.precedence(need.class, place));
        let Some(node) = self.nodes.get(&id).filter(|node| self.is_working(id, node)) else { return false };
        let is_ahead = |shape: Shape| {
            let gap = node.most_memory_ever(shape).map(Bulk::for_ever);
            let first = self.queue.first(shape, Bound::Unbounded, gap.as_slice());
            let is_first = |place: Place| {
                self.classes.precedence(shape.class, place) < own
                    && (!self.bridges.contains(id) || self.room_of_next(place.job, id).is_some())
            };
            first.is_some_and(is_first) && {
                let access = self.access(shape);
                let has = |(pool, seats)| self.pools.free(pool) >= seats;
                !access.fits.is_barred(id) && access.seats_on(node).into_iter().all(has)
            }
        };
        let has_devices = need.gpus.is_some() || need.exclusive && !node.devices.is_empty();
        let near = self.planned + NOTICE.max(node.clearance(&need));
        let is_booked = self.calendar.periods(id, self.planned).any(|period| period.start <= near);
        let is_pledged = self.pledges.values().flatten().any(|pledge| pledge.is_on(id));
        let is_plain = !has_devices && need.nodes <= 1 && !access.is_limited;
        is_plain
            && !access.fits.is_barred(id)
            && !is_booked
            && !is_pledged
            && !self.queue.shapes().any(is_ahead)
    }

    /// When to call [`Self::plan`] again though nothing else has happened. There is no need unless a job waits,
    /// and there is a booking, or a reservation keeps room from it and a guess is involved.
    /// With a bridge there also is while a job waits here or there.
    pub fn next_review(&self) -> Option<Moment> {
        self.next_local_review().into_iter().chain(self.next_bridge_review()).min()
    }

    fn next_local_review(&self) -> Option<Moment> {
        self.queue.shapes().next()?;
        let reservations = || self.reservations.values();
        let review = reservations().filter_map(|it| it.review).min().filter(|_| self.queue.has_guesses());
        let overrun =
            self.overruns.first().map(|&(moment, _)| moment).filter(|_| !self.reservations.is_empty());
        let lapse = reservations().filter_map(|it| it.lapse).min();
        let patient = (self.preemptible > 0).then(|| self.patience.values().copied()).into_iter().flatten();
        let preemption = patient.filter(|&until| until > self.planned).min();
        let retry = self.has_spared_newcomers.then(|| self.planned + LEAST_REVIEW);
        [review, overrun, lapse, preemption, retry, self.calendar.next_change(self.planned)]
            .into_iter()
            .flatten()
            .min()
    }

    pub(crate) fn change_node<T>(&mut self, id: NodeId, change: impl FnOnce(&mut Node) -> T) -> T {
        let node = self.nodes.entry(id).or_default();
        let (before, busy) = (Form::of(node), node.reserved().cpus);
        let outcome = change(node);
        self.busy = (self.busy + u64::from(node.reserved().cpus)).saturating_sub(busy.into());
        self.sights.note_change(id);
        self.standings.change(id, before, Form::of(node));
        outcome
    }
}
