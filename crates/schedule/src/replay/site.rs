//! Plays past work through the scheduler again, on nodes with their own cores, memory and GPUs, and with the seats
//! of licences. The site starts empty, and a run takes as long on one node as on another.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::{JobId, Moment, NodeId, Resources, Span};

use crate::{Amount, Class, ClassId, Draw, Need, PoolId, Rank, Scheduler, Slot, Waiting};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Machine {
    pub capacity: Resources,
    pub gpus: u32,
}

/// Of each licence, by its name.
pub type Seats = BTreeMap<String, u32>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Site {
    pub machines: Vec<Machine>,
    /// A licence that is not here has no limit.
    pub seats: Seats,
}

/// Runs of one job that became free to start together.
#[derive(Debug, Clone, PartialEq)]
pub struct Batch {
    pub ready: Moment,
    /// Its class plays no part.
    pub need: Need,
    /// For each run.
    pub seats: Seats,
    pub max_running: Option<u32>,
    /// Of each run, in the order in which they start.
    pub lengths: Vec<Span>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rerun {
    /// Its batch's place.
    pub batch: usize,
    pub start: Moment,
    pub end: Moment,
    /// The place of each of its machines, and what it takes there.
    pub rooms: Vec<(usize, Resources)>,
}

impl Site {
    /// The batches are in the order of `ready`. Those that could never start here are left out. Gives up, with
    /// `None`, when `goes_on` says no.
    pub fn replay(&self, batches: &[Batch], mut goes_on: impl FnMut() -> bool) -> Option<Vec<Rerun>> {
        let mut replay = Replay::new(self, batches);
        let mut next = batches.first().map(|batch| batch.ready);
        while let Some(now) = next {
            goes_on().then_some(())?;
            replay.finish(now);
            replay.admit(now);
            replay.start(now);
            next = replay.next_event(now);
        }
        Some(replay.reruns)
    }

    fn can_run(&self, Batch { need, seats, .. }: &Batch) -> bool {
        let devices = need.gpus.map_or(0, |gpus| gpus.devices());
        let mut suitable = self.machines.iter().filter(|it| need.suits(it.capacity) && it.gpus >= devices);
        suitable.nth(need.nodes.saturating_sub(1) as usize).is_some()
            && seats.iter().all(|(name, wanted)| self.seats.get(name).is_none_or(|seats| seats >= wanted))
    }
}

/// In the scheduler, a batch, a machine and a licence each have their place as their id.
struct Replay<'a> {
    site: &'a Site,
    batches: &'a [Batch],
    scheduler: Scheduler,
    classes: BTreeMap<&'a Seats, ClassId>,
    /// For each batch that has come, how many of its runs have started.
    started: Vec<usize>,
    running: BTreeSet<(Moment, Slot)>,
    reruns: Vec<Rerun>,
}

impl<'a> Replay<'a> {
    fn new(site: &'a Site, batches: &'a [Batch]) -> Self {
        let mut scheduler = Scheduler::default();
        for (id, machine) in (0..).map(NodeId).zip(&site.machines) {
            scheduler.set_node(id, machine.capacity, true);
            let devices = (0..machine.gpus).collect();
            scheduler.set_gpus(id, devices, devices);
        }
        for (id, &seats) in (0..).map(PoolId).zip(site.seats.values()) {
            scheduler.set_pool(id, Some(seats.into()));
        }
        let (classes, started, running, reruns) = Default::default();
        Self { site, batches, scheduler, classes, started, running, reruns }
    }

    fn finish(&mut self, now: Moment) {
        while self.running.first().is_some_and(|&(end, _)| end <= now)
            && let Some((_, slot)) = self.running.pop_first()
        {
            self.scheduler.release(slot);
        }
    }

    fn admit(&mut self, now: Moment) {
        while let Some(batch) = self.batches.get(self.started.len()).filter(|batch| batch.ready <= now) {
            let id = JobId(self.started.len() as u64);
            self.started.push(0);
            if self.site.can_run(batch) {
                let need = Need { class: self.class(&batch.seats), ..batch.need };
                let (rank, tasks) = (Rank::learned(0, id, batch.ready, &need), batch.lengths.len() as u64);
                self.scheduler
                    .set_waiting(id, Some(Waiting { rank, need, tasks, max_running: batch.max_running }));
            }
        }
    }

    fn class(&mut self, seats: &'a Seats) -> ClassId {
        let next = ClassId(self.classes.len() as u32);
        *self.classes.entry(seats).or_insert_with(|| {
            let draw =
                |(pool, name): (_, &String)| Some(Draw { pool, amount: Amount::Fixed(*seats.get(name)?) });
            let draws = (0..).map(PoolId).zip(self.site.seats.keys()).filter_map(draw).collect();
            self.scheduler.set_class(next, Class { draws, ..Class::default() });
            next
        })
    }

    fn start(&mut self, now: Moment) {
        for start in self.scheduler.plan(now) {
            let batch = start.job.0 as usize;
            let end = now + self.batches[batch].lengths[self.started[batch]];
            self.started[batch] += 1;
            let slots = self.scheduler.slots_with(start.slot);
            self.running.extend(slots.iter().map(|&slot| (end, slot)));
            let rooms = slots.iter().map(|&slot| (slot.node.0 as usize, self.scheduler.room(slot))).collect();
            self.reruns.push(Rerun { batch, start: now, end, rooms });
        }
    }

    fn next_event(&self, now: Moment) -> Option<Moment> {
        let end = self.running.first().map(|&(end, _)| end);
        let arrival = self.batches.get(self.started.len()).map(|batch| batch.ready);
        let review = self.scheduler.next_review().filter(|&moment| moment > now);
        [end, arrival, review].into_iter().flatten().min()
    }
}
