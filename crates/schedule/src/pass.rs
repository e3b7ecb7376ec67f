//! One scheduling pass. It visits the jobs that start or reserve, and a few more for each shape of job.

use std::collections::BTreeSet;
use std::ops::Bound;

use dandori_model::{Devices, JobId, Moment, NodeId, Size};

use crate::gaps::MOST_MISSES;
use crate::heads::{Head, Heads};
use crate::need::{Bulk, Shape};
use crate::rank::Place;
use crate::seats::Counting;
use crate::{ClassId, Need, Scheduler, Slot, Waiting};

/// Gaps are too wide for some jobs, such as those that need several nodes. A pass gives up on a shape after so
/// many costly searches in vain.
const MOST_SEARCHES_IN_VAIN: u32 = 8;

/// A new pledge may be of room that is free already, and only looked taken beside other pledges. So the pass is
/// repeated, but not for ever.
const MOST_ROUNDS: u32 = 8;

/// One task of `job` is to start now. The scheduler already counts it as running.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Start {
    pub job: JobId,
    pub slot: Slot,
    /// On the node of `slot`.
    pub devices: Devices,
    /// The further nodes of a task that has several.
    pub others: Vec<(Slot, Devices)>,
}

/// One of a task's nodes, and its GPUs there.
pub(crate) type Berth = (NodeId, Devices);

pub(crate) struct Pass<'a> {
    pub scheduler: &'a mut Scheduler,
    pub now: Moment,
    /// Slots from this one on were made by this pass.
    pub first_serial: u64,
    pub misses: u32,
    /// How many tasks have a pledge.
    pub pledged: usize,
    pub has_new_pledges: bool,
    pub has_started_preemptible: bool,
    /// How many tasks have reserved nodes.
    pub reserving: usize,
    /// Their classes, and whether they want GPUs.
    pub reserving_kinds: BTreeSet<(ClassId, bool)>,
    pub starts: Vec<Start>,
}

/// What a pass did for a job.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Served {
    /// For one task.
    Started,
    /// It has reserved nodes, or awaits seats or the end of preempted tasks.
    InLine,
    /// It lacks seats, and no node could run it if it had them.
    Stranded,
    Nothing,
}

impl Scheduler {
    /// Starts all that can start.
    pub fn plan(&mut self, now: Moment) -> Vec<Start> {
        self.revise(now);
        self.look_around(now);
        self.bridges.refresh(now);
        (self.planned, self.has_spared_newcomers) = (now, false);
        let mut pass = Pass {
            first_serial: self.next_serial,
            scheduler: self,
            now,
            misses: 0,
            pledged: 0,
            has_new_pledges: false,
            has_started_preemptible: false,
            reserving: 0,
            reserving_kinds: BTreeSet::new(),
            starts: Vec::new(),
        };
        for _ in 0..MOST_ROUNDS {
            pass.clear();
            pass.honour_pledges();
            // A backfilled task can make another node the better one to reserve, which sets the first one free.
            while pass.run() {}
            if !pass.scheduler.bridges.is_empty() {
                pass.use_bridges();
            }
            pass.lift_pledges();
            if !std::mem::take(&mut pass.has_new_pledges) {
                break;
            }
        }
        pass.scheduler.sights.are_current = false;
        pass.starts
    }
}

impl Pass<'_> {
    fn clear(&mut self) {
        self.scheduler.reservations.clear();
        self.scheduler.holds.clear();
        self.reserving_kinds.clear();
        (self.misses, self.reserving) = (0, 0);
    }

    /// Says whether it started anything out of the queue's order.
    pub fn run(&mut self) -> bool {
        self.clear();
        let queue = &self.scheduler.queue;
        let can_start = |shape| queue.first(shape, Bound::Unbounded, &self.gaps(shape)).is_some();
        // A run is withdrawn from a bridge only for room that nobody has reserved.
        if self.has_nothing_to_give()
            || !queue.shapes().any(can_start) && !self.scheduler.bridges.has_waiting()
        {
            return false;
        }
        let anything = [Bulk::for_ever(Size::MAX)];
        let mut heads = Heads::default();
        for shape in queue.shapes() {
            let first = queue.first(shape, Bound::Unbounded, &anything);
            first.into_iter().for_each(|place| heads.push(self.head(shape, place)));
        }
        let mut has_jumped = false;
        while !self.has_nothing_to_give()
            && let Some(mut head) = heads.pop()
            && let Some(waiting) = self.scheduler.queue.get(head.precedence.job)
        {
            let (shape, place) = (head.shape, head.precedence.place());
            let next = match self.serve(place.job, waiting) {
                Served::Started => {
                    has_jumped |=
                        self.reserving > 0 || !self.scheduler.holds.is_empty() || heads.has_rivals();
                    heads.charge(head.payer, u64::from(shape.cpus) * u64::from(shape.nodes));
                    self.scheduler.queue.first(shape, Bound::Included(place), &anything)
                }
                served => {
                    let gaps = self.gaps_after(&mut head, &waiting.need, served);
                    self.scheduler.queue.first(shape, Bound::Excluded(place), &gaps)
                }
            };
            if let Some(place) = next {
                heads.push(Head { precedence: self.head(shape, place).precedence, ..head });
            }
        }
        has_jumped
    }

    fn head(&self, shape: Shape, place: Place) -> Head {
        let classes = &self.scheduler.classes;
        let (precedence, payer) = (classes.precedence(shape.class, place), classes.get(shape.class).payer);
        Head { precedence, shape, payer, misses: 0, refusals: 0 }
    }

    fn has_nothing_to_give(&self) -> bool {
        self.scheduler.standings.all_are_full() && !self.has_victims()
    }

    /// What the next job of the shape must be, to fare better than this one that did not start.
    fn gaps_after(&mut self, head: &mut Head, need: &Need, served: Served) -> Vec<Bulk> {
        let (shape, covers) = (head.shape, |gap: &Bulk| gap.covers(need.bulk()));
        let mut gaps = self.gaps(shape);
        let is_miss = gaps.iter().any(covers);
        self.misses += u32::from(is_miss && shape.nodes == 1);
        head.misses += u32::from(is_miss && served != Served::InLine);
        if head.misses > if shape.nodes == 1 { 2 * MOST_MISSES } else { MOST_SEARCHES_IN_VAIN } {
            gaps.clear();
        }
        if head.refusals < MOST_SEARCHES_IN_VAIN {
            let in_line = match served {
                Served::Stranded => self.scheduler.access(shape).ceiling(self.now, |_, _| true),
                _ => self.reservable(shape),
            };
            head.refusals += u32::from(served != Served::InLine && in_line.as_ref().is_some_and(covers));
            gaps.extend(in_line);
        }
        gaps
    }

    /// Starts one of the job's tasks, or else puts them in line for what they lack.
    fn serve(&mut self, job: JobId, waiting: Waiting) -> Served {
        let need = &waiting.need;
        let seats = self.scheduler.access(need.shape()).seats();
        let has_seats = |pass: &Self| pass.scheduler.may_take(&seats, need, Counting::Free, pass.now);
        if has_seats(self)
            && let Some(served) = self.try_to_start(job, waiting)
        {
            return served;
        }
        if self.forward_in_turn(job, waiting, None) {
            return Served::Started;
        }
        while self.unserved(job) > 0 && self.preempt(&waiting) {}
        let tasks = self.unserved(job);
        if tasks == 0 || has_seats(self) && self.reserve(&waiting, tasks) {
            return Served::InLine;
        }
        let dearer = || self.scheduler.access(need.shape()).dearer_seats(need, |_| true);
        let Some(seats) = (if has_seats(self) { dearer() } else { Some(seats) }) else {
            return Served::Nothing;
        };
        if self.await_seats(job, need, &seats) {
            Served::InLine
        } else if self.scheduler.exceeds_a_pool(&seats) {
            Served::Nothing
        } else {
            Served::Stranded
        }
    }

    /// `None` if there is no room for it.
    fn try_to_start(&mut self, job: JobId, waiting: Waiting) -> Option<Served> {
        let offers = if waiting.need.nodes > 1 {
            self.best_team(&waiting.need)?
        } else {
            let offer = self.best_offer(&waiting.need)?;
            if self.forward_in_turn(job, waiting, Some(offer)) {
                return Some(Served::Started);
            }
            while self.unserved(job) > 0 && self.decline(job, &waiting, offer) {
                if self.unserved(job) == 0 {
                    return Some(Served::InLine);
                }
            }
            vec![offer]
        };
        if self.unserved(job) == 0 && !self.drop_pledge(job) {
            return Some(Served::InLine);
        }
        let berths: Vec<_> = offers.iter().map(|offer| (offer.node, offer.devices)).collect();
        self.start(job, waiting, &berths);
        Some(Served::Started)
    }

    /// How many of the job's tasks could start, and have nothing kept for them yet.
    pub fn unserved(&self, job: JobId) -> u64 {
        let Scheduler { queue, reservations, pledges, .. } = &*self.scheduler;
        let by_choice = || reservations.values().filter(|it| it.job == job).count();
        let declined = if self.scheduler.patience.contains_key(&job) { by_choice() } else { 0 };
        queue.startable(job).saturating_sub((declined + pledges.get(&job).map_or(0, Vec::len)) as u64)
    }

    pub fn start(&mut self, job: JobId, waiting: Waiting, berths: &[Berth]) {
        let (scheduler, now) = (&mut *self.scheduler, self.now);
        for &(id, _) in berths {
            let fetch = scheduler.fetch_time(waiting.need.class, id);
            match (scheduler.nodes.get_mut(&id), scheduler.reservations.get_mut(&id)) {
                (Some(node), Some(reservation)) => reservation.let_in(node, &waiting.need, fetch, now),
                (Some(node), None) => node.last_start_in_turn = Some((now, waiting.rank.priority)),
                (None, _) => {}
            }
        }
        if let Some(claims) = scheduler.claims.get_mut(&job) {
            claims.retain(|claim| matches!(berths, [(id, _)] if *id != claim.node));
        }
        scheduler.gathered.remove(&job);
        self.has_started_preemptible |= scheduler.classes.get(waiting.need.class).is_preemptible;
        scheduler.set_waiting(job, Some(Waiting { tasks: waiting.tasks - 1, ..waiting }));
        let mut slots = scheduler.seat_task(job, waiting.need, berths, now).into_iter();
        scheduler.queue.count_running(job, 1);
        if let Some((slot, devices)) = slots.next() {
            self.starts.push(Start { job, slot, devices, others: slots.collect() });
        }
    }
}
