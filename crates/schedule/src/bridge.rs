//! Nodes that stand for other clusters. A task that is sent to one first waits in that cluster's queue.
//!
//! To the rest of the scheduler a bridge is a node that takes no work, so nothing is packed, backfilled or preempted
//! there. Once the pool's own nodes have been served, [`forward`] sends away what would wait longer here, and
//! [`withdraw`] takes back what could start sooner elsewhere.

mod backlog;
mod delay;
mod forward;
mod withdraw;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use dandori_model::bridge::{Cluster, Waited};
use dandori_model::{Gpus, JobId, Moment, NodeId, Resources, Size, Span, Wait};

use self::delay::{Delays, size_of};
use crate::access::Access;
use crate::node::Node;
use crate::occupant::Occupant;
use crate::reserve::LEAST_REVIEW;
use crate::{Need, Scheduler, Slot};

/// Delays are worked out again at least this often, as waits grow and fade.
const FRESH: Span = Span::seconds(1);
/// With more runs waiting than this, news alone is no reason to read them all.
const FEW_WAITING: usize = 256;
const MOST_BETWEEN_REVIEWS: Span = Span::seconds(60);

/// What a cluster must offer a job, beyond what its [`Need`] states.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Floor {
    pub memory: Size,
    pub time: Span,
}

/// A run that waits behind a bridge.
#[derive(Debug, Clone, Copy)]
pub struct Forwarded {
    /// As it would be in the queue.
    pub need: Need,
    pub priority: i32,
    pub since: Moment,
    /// It has been asked back.
    pub is_withdrawn: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Bridges {
    all: BTreeMap<NodeId, Bridge>,
    floors: HashMap<JobId, Floor>,
    letdowns: HashMap<JobId, Letdown>,
    /// Those that the caller has yet to take.
    withdrawals: Vec<Slot>,
    /// After a long look at the queue, there is none until then.
    rest: Moment,
    /// A pass went without that look.
    is_owed: bool,
    /// When a task was last seen to have been given room, and the next serial then.
    stirred: (Moment, u64),
    /// Of an outlook, in which nothing is learned.
    is_frozen: bool,
}

#[derive(Debug, Clone)]
struct Bridge {
    cluster: Cluster,
    takes_work: bool,
    is_in_touch: bool,
    delays: Delays,
    /// With the size of each.
    waiting: BTreeMap<Slot, (Forwarded, u8)>,
    refreshed: Option<Moment>,
    has_news: bool,
}

/// The last run of a job that was taken back.
#[derive(Debug, Clone, Copy)]
struct Letdown {
    node: NodeId,
    at: Moment,
    stay: Span,
}

impl Need {
    /// What the whole task takes of a bridge's `capacity`, if the cluster can run it. No guess rules that out.
    pub fn room_behind(&self, cluster: &Cluster, capacity: Resources, floor: Floor) -> Option<Resources> {
        let (nodes, cpus) = (self.nodes.max(1), if self.guesses_cpus { 1 } else { self.cpus });
        let stated = self.memory.filter(|_| !self.guesses_memory);
        let each = Resources { cpus, memory: stated.unwrap_or_default().max(floor.memory) };
        let fitting = cluster.fitting(each, self.gpus.map_or(0, Gpus::devices));
        let count: u64 = fitting.clone().map(|it| u64::from(it.count)).sum();
        let time = self.duration.unwrap_or_default().max(floor.time);
        if count.min(cluster.max_nodes.map_or(u64::MAX, u64::from)) < nodes.into()
            || cluster.max_time.is_some_and(|most| most < time)
        {
            return None;
        }
        let cpus = if self.exclusive { fitting.clone().map(|it| it.cpus).min()? } else { cpus };
        let most = fitting.map(|it| it.memory).max()?.min(Size(capacity.memory.0 / u64::from(nodes)));
        let unstated = || Self { cpus, exclusive: false, ..*self }.room(capacity).memory.min(most);
        let memory = Size(stated.unwrap_or_else(unstated).0.checked_mul(nodes.into())?);
        Some(Resources { cpus: cpus.checked_mul(nodes)?, memory }).filter(|&room| capacity.covers(room))
    }
}

impl Bridge {
    fn waits(&self) -> impl Iterator<Item = (u8, Moment)> + '_ {
        self.waiting.values().map(|&(run, size)| (size, run.since))
    }

    /// How much longer a run should wait. One that is late is likely to be later still.
    fn remaining(&self, size: u8, age: Span) -> Span {
        (self.delays.of(size) - age).max(age.times(0.5))
    }
}

impl Bridges {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn contains(&self, id: NodeId) -> bool {
        self.all.contains_key(&id)
    }

    /// Says whether the node is a bridge.
    pub fn set_working(&mut self, id: NodeId, takes_work: bool) -> bool {
        self.all.get_mut(&id).map(|bridge| bridge.takes_work = takes_work).is_some()
    }

    pub fn forget_node(&mut self, id: NodeId) {
        self.all.remove(&id);
    }

    pub fn forget_slot(&mut self, slot: Slot) {
        self.all.get_mut(&slot.node).map(|bridge| bridge.waiting.remove(&slot));
    }

    pub fn forget_floor(&mut self, job: JobId) {
        if !self.floors.is_empty() {
            self.floors.remove(&job);
        }
    }

    pub fn has_waiting(&self) -> bool {
        self.all.values().any(|bridge| !bridge.waiting.is_empty())
    }

    pub fn frozen(&self) -> Self {
        let copy = |(&id, it): (&NodeId, &Bridge)| {
            let (cluster, delays) = (it.cluster.clone(), it.delays.clone());
            (id, Bridge { cluster, delays, waiting: BTreeMap::new(), ..*it })
        };
        let all = self.all.iter().map(copy).collect();
        Self { all, floors: self.floors.clone(), is_frozen: true, ..Self::default() }
    }

    /// Call it before a pass.
    pub fn refresh(&mut self, now: Moment) {
        for bridge in self.all.values_mut().filter(|_| !self.is_frozen) {
            let is_fresh = bridge.refreshed.is_some_and(|at| (at..at + FRESH).contains(&now));
            if !is_fresh || bridge.has_news && bridge.waiting.len() <= FEW_WAITING {
                let waits: Vec<_> = bridge.waits().collect();
                bridge.delays.refresh(now, waits);
                (bridge.refreshed, bridge.has_news) = (Some(now), false);
            }
        }
    }
}

impl Scheduler {
    /// Makes a node a bridge, or with `None` an ordinary one. Call [`Self::set_node`] next. `history` is what
    /// [`Self::waits_at`] last gave, and counts only if it was no bridge before.
    pub fn set_bridge(
        &mut self,
        id: NodeId,
        cluster: Option<&Cluster>,
        is_in_touch: bool,
        history: &[Waited],
    ) {
        let Some(cluster) = cluster else { return self.bridges.forget_node(id) };
        let bridge = self.bridges.all.entry(id).or_insert_with(|| Bridge {
            cluster: cluster.clone(),
            takes_work: false,
            is_in_touch,
            delays: Delays::new(history),
            waiting: BTreeMap::new(),
            refreshed: None,
            has_news: false,
        });
        bridge.cluster.clone_from(cluster);
        bridge.is_in_touch = is_in_touch;
    }

    pub fn bridges(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.bridges.all.keys().copied()
    }

    /// For a job that waits. It lasts until the job leaves the queue.
    pub fn set_floor(&mut self, job: JobId, floor: Floor) {
        if floor == Floor::default() || self.queue.place(job).is_none() {
            self.bridges.forget_floor(job);
        } else {
            self.bridges.floors.insert(job, floor);
        }
    }

    /// As [`Self::occupy`], for a run that has yet to start behind a bridge. `held` is for all of its nodes.
    pub fn occupy_waiting(
        &mut self,
        id: NodeId,
        job: JobId,
        held: Need,
        run: Forwarded,
        now: Moment,
    ) -> Slot {
        let size = size_of(&held, held.cpus);
        let left = self.bridges.all.get(&id).map_or(Span::ZERO, |it| it.remaining(size, now - run.since));
        let slot = self.occupy(id, job, held, now + left);
        self.bridges.all.get_mut(&id).map(|bridge| bridge.waiting.insert(slot, (run, size)));
        slot
    }

    /// A run has started after its wait, or else has stopped waiting without. Call it before its slot is released.
    pub fn end_wait(&mut self, slot: Slot, at: Moment, has_started: bool) {
        if let Some(bridge) = self.bridges.all.get_mut(&slot.node)
            && let Some((run, size)) = bridge.waiting.remove(&slot)
        {
            bridge.delays.learn(Waited { at, size, span: at - run.since, is_bound: !has_started });
            bridge.has_news = true;
        }
    }

    /// All that has been learned of a bridge's queue.
    pub fn waits_at(&self, id: NodeId) -> Vec<Waited> {
        self.bridges.all.get(&id).map(|bridge| bridge.delays.history()).unwrap_or_default()
    }

    /// For a request like the latest, as of the last pass. `None` until a run has waited there.
    pub fn delay_at(&self, id: NodeId) -> Option<Span> {
        let bridge = self.bridges.all.get(&id)?;
        let size =
            bridge.waiting.values().next_back().map(|&(_, size)| size).or(bridge.delays.latest_size())?;
        Some(bridge.delays.of(size))
    }

    pub fn waiting_at(&self, id: NodeId) -> usize {
        self.bridges.all.get(&id).map_or(0, |bridge| bridge.waiting.len())
    }

    /// Of a run that waits behind a bridge.
    pub fn expected_start(&self, slot: Slot, now: Moment) -> Option<Moment> {
        let bridge = self.bridges.all.get(&slot.node)?;
        bridge.waiting.get(&slot).map(|&(run, size)| now + bridge.remaining(size, now - run.since))
    }

    /// The runs to ask back from their bridges.
    pub fn take_withdrawals(&mut self) -> Vec<Slot> {
        std::mem::take(&mut self.bridges.withdrawals)
    }

    /// What the job's next task would take of a node.
    pub fn room_of_next(&self, job: JobId, id: NodeId) -> Option<Resources> {
        let (need, capacity) = (self.queue.get(job)?.need, self.nodes.get(&id)?.capacity);
        match self.bridges.all.get(&id) {
            Some(bridge) => need.room_behind(&bridge.cluster, capacity, self.floor(job)),
            None => Some(need.room(capacity)),
        }
    }

    /// As of the last pass.
    pub(crate) fn expected_starts(&self) -> impl Iterator<Item = (Slot, Moment)> {
        let slots = self.bridges.all.values().flat_map(|bridge| bridge.waiting.keys());
        slots.filter_map(|&slot| Some((slot, self.expected_start(slot, self.planned)?)))
    }

    /// For an outlook, in which runs that have waited longer than was expected must end later too.
    pub(crate) fn put_off(&mut self, starts: impl Iterator<Item = (Slot, Moment)>) {
        for (slot, since) in starts {
            if let Some(it) = self.unseat(slot) {
                let limit = it.limit.map(|limit| since + (limit - it.since));
                self.seat(slot, Occupant { since, limit, ..it }.seen_at(since));
            }
        }
    }

    /// Whether it takes work, bridge or not.
    pub(crate) fn is_working(&self, id: NodeId, node: &Node) -> bool {
        node.takes_work || self.bridges.all.get(&id).is_some_and(|bridge| bridge.takes_work)
    }

    /// Whether a bridge that takes work could run the job, were it empty.
    pub(crate) fn has_bridge_for(&self, job: JobId, need: &Need) -> bool {
        !self.bridges.is_empty() && self.crossings(self.access(need.shape()), job, need).any(|it| it.is_open)
    }

    /// Whether a bridge could run the job, were it empty and at work. The second says so of those that are barred.
    pub(crate) fn suits_a_bridge(&self, job: JobId, need: &Need) -> (bool, bool) {
        let suits = |id: &NodeId| self.room_of_next(job, *id).is_some();
        let fits = self.access(need.shape()).fits;
        let (barred, unbarred): (Vec<_>, Vec<_>) =
            self.bridges().filter(suits).partition(|&id| fits.is_barred(id));
        (!unbarred.is_empty(), !barred.is_empty())
    }

    /// For a job that none of the pool's own nodes can take now.
    pub(crate) fn wait_for_bridge(&self, job: JobId, need: &Need) -> Option<Wait> {
        let reason = if self.has_bridge_for(job, need) { Wait::BridgeFull } else { Wait::NodesDown };
        self.suits_a_bridge(job, need).0.then_some(reason)
    }

    /// Waits grow with no event, on both sides. The longer nothing has changed, the less that matters.
    pub(crate) fn next_bridge_review(&self) -> Option<Moment> {
        let Bridges { all, rest, is_owed, stirred, .. } = &self.bridges;
        let may_forward = all.values().any(|it| it.takes_work) && self.queue.shapes().next().is_some();
        let pause = (self.planned - stirred.0).times(0.25).clamp(LEAST_REVIEW, MOST_BETWEEN_REVIEWS);
        (may_forward || self.bridges.has_waiting())
            .then(|| if *is_owed { *rest } else { self.planned + pause })
    }

    fn floor(&self, job: JobId) -> Floor {
        self.bridges.floors.get(&job).copied().unwrap_or_default()
    }

    /// The bridges that the job may use and fits.
    fn crossings<'a>(
        &'a self,
        access: Access<'a>,
        job: JobId,
        need: &'a Need,
    ) -> impl Iterator<Item = Crossing> {
        let (now, floor, letdown) = (self.planned, self.floor(job), self.bridges.letdowns.get(&job));
        self.bridges.all.iter().filter_map(move |(&id, bridge)| {
            let node = self.nodes.get(&id).filter(|_| !access.fits.is_barred(id))?;
            let room = need.room_behind(&bridge.cluster, node.capacity, floor)?;
            let delay = bridge.delays.of(size_of(need, room.cpus));
            let overdue = letdown.filter(|it| it.node == id && now < it.at + it.stay).map(|it| it.stay);
            // A run that is cut off at the cluster's limit has to start over elsewhere.
            let lost = bridge.cluster.max_time.filter(|&most| {
                need.duration.is_none() && need.guess.is_some_and(|guess| guess.median() > most)
            });
            Some(Crossing {
                cost: delay.max(overdue.unwrap_or_default()) + lost.unwrap_or_default(),
                delay,
                id,
                room,
                is_open: bridge.takes_work && access.is_clear(id, node, need, now + delay),
                has_room: node.free().covers(room),
                free_cpus: node.free().cpus,
            })
        })
    }
}

/// What a bridge is to one task.
#[derive(Debug, Clone, Copy)]
struct Crossing {
    id: NodeId,
    room: Resources,
    delay: Span,
    /// The delay, and whatever else puts off the task's finish.
    cost: Span,
    is_open: bool,
    has_room: bool,
    free_cpus: u32,
}

impl Crossing {
    /// Lower is better. Equal clusters fill evenly.
    fn rank(&self) -> (Span, Reverse<u32>, NodeId) {
        (self.cost, Reverse(self.free_cpus), self.id)
    }
}
