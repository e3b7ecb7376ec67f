//! Sends tasks to other clusters, where they should finish sooner than here.

use std::collections::BTreeSet;

use dandori_model::{Devices, JobId, NodeId, Span};

use super::Crossing;
use super::backlog::Backlog;
use crate::choice::{CLEARLY_SOONER, LEAST_GAIN, Offer};
use crate::pass::{Pass, Start};
use crate::reserve::RESERVATIONS;
use crate::seats::Counting;
use crate::{Need, Waiting};

/// A look that read no more than this is made in every pass.
const SLIGHT_EFFORT: usize = 1000;
/// After a longer one, for each thing that it read. So looks take a few hundredths of the time.
const REST: Span = Span::micros(20);
/// The queue is read no further.
const MOST_EFFORT: usize = 1_000_000;

impl Pass<'_> {
    /// Call it when the pool's own nodes have been served.
    pub fn use_bridges(&mut self) {
        let (now, bridges) = (self.now, &mut self.scheduler.bridges);
        if bridges.stirred.1 != self.scheduler.next_serial {
            bridges.stirred = (now, self.scheduler.next_serial);
        }
        // The clock may have been set back.
        bridges.is_owed = now < bridges.rest && bridges.rest - now <= REST.times(2.0 * MOST_EFFORT as f64);
        if bridges.is_owed {
            return;
        }
        let (started, mut backlog) = (self.starts.len(), Backlog::new(now));
        self.overflow(&mut backlog);
        if self.starts.len() > started {
            // Those that left may have had reservations.
            while self.run() {}
        }
        let effort = backlog.effort + self.withdraw();
        if effort > SLIGHT_EFFORT {
            self.scheduler.bridges.rest = now + REST.times(effort.min(MOST_EFFORT) as f64);
        }
    }

    /// Forwards a task at its turn in the queue, if the backlog is of no account: when it is about to take an
    /// `offer` that is clearly slower, or when no node here can run it and those behind would take its seats.
    pub fn forward_in_turn(&mut self, job: JobId, waiting: Waiting, offer: Option<Offer>) -> bool {
        let (scheduler, need) = (&*self.scheduler, &waiting.need);
        if scheduler.bridges.is_empty() || self.unserved(job) == 0 {
            return false;
        }
        let Some(crossing) = self.best_crossing(job, need, &BTreeSet::new()) else { return false };
        let access = scheduler.access(need.shape());
        let goes = match (offer, need.guess) {
            (Some(offer), Some(guess)) => {
                let there = crossing.cost + guess.median();
                // Only the last tasks of an array decide when it ends.
                waiting.tasks <= RESERVATIONS as u64
                    && there <= offer.run_time.times(CLEARLY_SOONER).min(offer.run_time - LEAST_GAIN)
            }
            (Some(_), None) => false,
            (None, _) => access.is_limited && !access.could_run(need, self.now),
        };
        goes && self.forward(job, crossing)
    }

    fn overflow(&mut self, backlog: &mut Backlog) {
        // Those that are kept for a job that can run nowhere else.
        let mut kept = BTreeSet::new();
        let (mut done, mut depth) = (BTreeSet::new(), 16);
        while self.has_open_bridge(&kept) && backlog.effort < MOST_EFFORT {
            // The queue changes as tasks go, so it is read in ever longer stretches.
            let jobs: Vec<_> =
                self.scheduler.in_order().filter(|job| !done.contains(job)).take(depth).collect();
            for &job in &jobs {
                if self.has_open_bridge(&kept) && backlog.effort < MOST_EFFORT {
                    self.overflow_job(job, backlog, &mut kept);
                }
            }
            if jobs.len() < depth {
                break;
            }
            done.extend(jobs);
            depth *= 4;
        }
    }

    fn has_open_bridge(&self, kept: &BTreeSet<NodeId>) -> bool {
        let has_room = |id| self.scheduler.nodes.get(id).is_some_and(|node| node.free().cpus > 0);
        self.scheduler.bridges.all.iter().any(|(id, it)| it.takes_work && !kept.contains(id) && has_room(id))
    }

    /// The job's first tasks stay, for as long as they would start sooner here than on the best bridge.
    fn overflow_job(&mut self, job: JobId, backlog: &mut Backlog, kept: &mut BTreeSet<NodeId>) {
        let Some(Waiting { need, .. }) = self.scheduler.queue.get(job) else { return };
        let (mut left, mut turn) = (self.unserved(job), backlog.turn(self.scheduler, &need));
        while left > 0
            && let Some(crossing) = self.best_crossing(job, &need, kept)
        {
            left -= turn.as_mut().map_or(0, |turn| turn.keep(left, crossing.cost));
            if left == 0 || !self.forward(job, crossing) {
                return;
            }
            left -= 1;
        }
        if let Some(turn) = &mut turn {
            turn.keep(left, Span::MAX);
        } else if left > 0 {
            let scheduler = &*self.scheduler;
            let crossings = scheduler.crossings(scheduler.access(need.shape()), job, &need);
            let best = crossings.filter(|it| it.is_open && !kept.contains(&it.id)).min_by_key(Crossing::rank);
            kept.extend(best.map(|it| it.id));
        }
    }

    pub(super) fn best_crossing(&self, job: JobId, need: &Need, kept: &BTreeSet<NodeId>) -> Option<Crossing> {
        let crossings = self.scheduler.crossings(self.scheduler.access(need.shape()), job, need);
        crossings.filter(|it| it.is_open && it.has_room && !kept.contains(&it.id)).min_by_key(Crossing::rank)
    }

    /// Says whether it had the seats. If not, it is in line for them.
    fn forward(&mut self, job: JobId, crossing: Crossing) -> bool {
        let (scheduler, now) = (&mut *self.scheduler, self.now);
        let Some(waiting @ Waiting { need, .. }) = scheduler.queue.get(job) else { return false };
        let seats = scheduler.access(need.shape()).seats_behind(crossing.room);
        let own = scheduler.let_go_of_seats(job, &seats);
        if !scheduler.may_take(&seats, &need, Counting::Free, now) {
            scheduler.keep_seats(job, own);
            if !scheduler.holds.values().any(|hold| hold.jobs.contains(&job)) {
                self.await_seats(job, &need, &seats);
            }
            return false;
        }
        scheduler.gathered.remove(&job);
        scheduler.set_waiting(job, Some(Waiting { tasks: waiting.tasks - 1, ..waiting }));
        let slot = scheduler.occupy(crossing.id, job, crossing.held(need), now + crossing.delay);
        self.starts.push(Start { job, slot, devices: Devices::default(), others: Vec::new() });
        true
    }
}

impl Crossing {
    pub(super) fn held(&self, need: Need) -> Need {
        Need { cpus: self.room.cpus, memory: Some(self.room.memory), ..need }
    }
}
