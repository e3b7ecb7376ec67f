//! What waits, indexed for the scheduling pass.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap};
use std::ops::Bound;

use dandori_model::{JobId, Span};

use crate::ClassId;
use crate::class::Classes;
use crate::need::{Bulk, Need, Shape, Waiting};
use crate::order::{Order, Stand, Ticket, tie_of};
use crate::rank::{Place, Ticks};
use crate::tree::Tree;

#[derive(Debug, Clone, Default)]
pub(crate) struct Queue {
    /// Boxed, because a tree that is filled in order leaves half of its room empty.
    waiting: BTreeMap<JobId, Box<Entry>>,
    /// Of every waiting job.
    places: BTreeSet<Place>,
    /// The same by class, since classes change places as tiers do.
    lanes: BTreeSet<(ClassId, Place)>,
    /// Only the jobs whose cap lets another task start.
    ready: BTreeMap<Shape, Tree>,
    /// How many each of those has.
    ready_counts: BTreeMap<Shape, u64>,
    running: HashMap<JobId, u32>,
    order: Order,
    /// Of the jobs that have traded: their own stand and their present one, which they keep while they are held.
    traded: HashMap<JobId, (Stand, Stand)>,
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    ticket: Ticket,
    need: Need,
    tasks: u64,
    max_running: Option<u32>,
}

impl Queue {
    pub fn get(&self, job: JobId) -> Option<Waiting> {
        let Entry { ticket, need, tasks, max_running } = **self.waiting.get(&job)?;
        Some(Waiting { rank: ticket.rank, need, tasks, max_running })
    }

    pub fn place(&self, job: JobId) -> Option<Place> {
        self.waiting.get(&job).map(|entry| entry.ticket.place())
    }

    pub fn jobs(&self) -> usize {
        self.waiting.len()
    }

    pub fn running(&self, job: JobId) -> u32 {
        self.running.get(&job).copied().unwrap_or(0)
    }

    /// How many of the job's tasks could start if there were room.
    pub fn startable(&self, job: JobId) -> u64 {
        self.waiting.get(&job).map_or(0, |entry| match entry.max_running {
            Some(cap) => entry.tasks.min(cap.saturating_sub(self.running(job)).into()),
            None => entry.tasks,
        })
    }

    pub fn in_order<'a>(&'a self, classes: &'a Classes) -> impl Iterator<Item = JobId> + 'a {
        let head = |&(class, place): &(ClassId, Place)| Reverse((classes.precedence(class, place), class));
        let after =
            |class, place| self.lanes.range((Bound::Excluded((class, place)), Bound::Unbounded)).next();
        let firsts = std::iter::successors(self.lanes.first(), |&&(class, _)| after(class, Place::LAST));
        let mut heads: BinaryHeap<_> = firsts.map(head).collect();
        std::iter::from_fn(move || {
            let Reverse((precedence, class)) = heads.pop()?;
            heads.extend(after(class, precedence.place()).filter(|next| next.0 == class).map(head));
            Some(precedence.job)
        })
    }

    pub fn shapes(&self) -> impl Iterator<Item = Shape> + '_ {
        self.ready.keys().copied()
    }

    /// How many jobs of each shape could start.
    pub fn ready_counts(&self) -> &BTreeMap<Shape, u64> {
        &self.ready_counts
    }

    /// Whether any job that could start has a guess.
    pub fn has_guesses(&self) -> bool {
        self.least_of_each().any(|(_, least)| least.guess < Span::MAX)
    }

    pub fn least_of_each(&self) -> impl Iterator<Item = (Shape, Bulk)> + '_ {
        self.ready.iter().filter_map(|(&shape, tree)| Some((shape, tree.least()?)))
    }

    pub fn least(&self, shape: Shape) -> Option<Bulk> {
        self.ready.get(&shape)?.least()
    }

    pub fn first(&self, shape: Shape, from: Bound<Place>, gaps: &[Bulk]) -> Option<Place> {
        self.ready.get(&shape)?.first(from, gaps)
    }

    pub fn set(&mut self, job: JobId, waiting: Option<Waiting>, cluster_cpus: u64) {
        let entry = waiting.filter(|waiting| waiting.tasks > 0).map(|waiting| {
            let Waiting { need, tasks, max_running, .. } = waiting;
            let ticket = self.ticket(job, &waiting, cluster_cpus);
            Entry {
                ticket: self.traded.get(&job).map_or(ticket, |it| ticket.at(it.1)),
                need,
                tasks,
                max_running,
            }
        });
        self.put(job, entry);
    }

    /// Of a job that waits, or that has traded.
    pub fn stand(&self, job: JobId) -> Option<Stand> {
        self.traded.get(&job).map(|it| it.1).or_else(|| Some(self.waiting.get(&job)?.ticket.stand()))
    }

    /// Where the job would stand, for one that may be gone: with the next that was submitted, or else last.
    pub fn likely_stand(&self, job: JobId) -> Stand {
        let last = || self.places.iter().map(|place| place.turn).max();
        let next = self.waiting.range(job..).next().map(|(_, entry)| entry.ticket.stand().turn);
        Stand { turn: next.or_else(last).unwrap_or(0), tie: tie_of(job) }
    }

    pub fn move_to(&mut self, job: JobId, stand: Stand) {
        let own = self
            .traded
            .get(&job)
            .map(|it| it.0)
            .or(self.stand(job))
            .unwrap_or_else(|| self.likely_stand(job));
        self.traded.insert(job, (own, stand));
        self.put(
            job,
            self.waiting.get(&job).map(|entry| Entry { ticket: entry.ticket.at(stand), ..**entry }),
        );
    }

    /// The job stands where it did before any trade.
    pub fn move_back(&mut self, job: JobId) {
        if let Some(&(own, _)) = self.traded.get(&job) {
            self.move_to(job, own);
            self.traded.remove(&job);
        }
    }

    /// A queue of only these jobs, in the places that they have here, with nothing running.
    pub fn part(&self, jobs: &[JobId]) -> Self {
        let mut part = Self { order: self.order.clone(), ..Self::default() };
        jobs.iter().for_each(|&job| part.put(job, self.waiting.get(&job).map(|entry| **entry)));
        part
    }

    pub fn count_running(&mut self, job: JobId, change: i32) {
        self.reindexing(job, |queue| match queue.running(job).saturating_add_signed(change) {
            0 => drop(queue.running.remove(&job)),
            count => drop(queue.running.insert(job, count)),
        });
    }

    /// A job keeps its turn while it keeps its priority, so that new estimates do not shuffle the queue.
    fn ticket(&mut self, job: JobId, waiting: &Waiting, cluster_cpus: u64) -> Ticket {
        let (rank, priority) = (waiting.rank, waiting.rank.priority);
        let Some(next) = self.waiting.range(job..).next().map(|(_, entry)| entry.ticket) else {
            let last =
                self.places.range(..Place { priority, turn: Ticks::MAX, tie: u32::MAX, job }).next_back();
            let last = last.filter(|last| last.priority == priority).map(|last| last.turn);
            return self.order.ticket(waiting, cluster_cpus, last);
        };
        if (next.rank.job, next.rank.priority) == (job, priority) {
            return next.with_rank(rank);
        }
        let before = self.waiting.range(..job).next_back().map(|(_, entry)| entry.ticket);
        Order::late_ticket(waiting, cluster_cpus, before, next)
    }

    fn put(&mut self, job: JobId, entry: Option<Entry>) {
        self.reindexing(job, |queue| {
            let lane = |entry: &Entry| (entry.need.class, entry.ticket.place());
            let (old, new) = (queue.waiting.get(&job).map(|entry| lane(entry)), entry.as_ref().map(lane));
            match entry {
                Some(entry) => queue.waiting.insert(job, Box::new(entry)),
                None => queue.waiting.remove(&job),
            };
            if old != new {
                if let Some(old) = old {
                    queue.places.remove(&old.1);
                    queue.lanes.remove(&old);
                }
                queue.places.extend(new.map(|(_, place)| place));
                queue.lanes.extend(new);
            }
        });
    }

    fn listing(&self, job: JobId) -> Option<(Shape, Place, Bulk)> {
        let entry = self.waiting.get(&job).filter(|_| self.startable(job) > 0)?;
        Some((entry.need.shape(), entry.ticket.place(), entry.need.bulk()))
    }

    fn reindexing(&mut self, job: JobId, change: impl FnOnce(&mut Self)) {
        let before = self.listing(job);
        change(self);
        let after = self.listing(job);
        if before == after {
            return;
        }
        if let Some((shape, place, _)) = before
            && let Some(tree) = self.ready.get_mut(&shape)
        {
            tree.remove(place);
            self.ready_counts.entry(shape).and_modify(|count| *count -= 1);
            if tree.is_empty() {
                self.ready_counts.remove(&shape);
                self.ready.remove(&shape);
            }
        }
        if let Some((shape, place, bulk)) = after {
            self.ready.entry(shape).or_default().insert(place, bulk);
            *self.ready_counts.entry(shape).or_default() += 1;
        }
    }
}
