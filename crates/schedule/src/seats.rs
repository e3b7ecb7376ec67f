//! Keeps a pool's seats for the jobs at the front of the queue.
//!
//! A job gathers what it needs one thing at a time, and keeps what it has: the seats of each pool that it found
//! short, and last a node. Were it to let go of one to wait for the next, it might never have them all at once.

use std::collections::BTreeMap;

use dandori_model::{JobId, Moment, Span};

use crate::pass::Pass;
use crate::pool::Seats;
use crate::{Need, PoolId, Scheduler};

/// What a pass keeps in one pool.
#[derive(Debug, Clone, Default)]
pub(crate) struct Hold {
    /// For jobs that have these seats, and wait for something else.
    kept: u64,
    /// A job waits for more seats, and is sure to have them then. Only a task that ends by then may take any.
    awaited: Option<Moment>,
    pub jobs: Vec<JobId>,
}

pub(crate) type Holds = BTreeMap<PoolId, Hold>;

/// Which of the seats or room that running tasks have is counted as to be had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Counting {
    /// None of it.
    Free,
    /// That of tasks that are being stopped.
    Leaving,
    /// That of preemptible tasks too.
    Preemptible,
}

impl Scheduler {
    /// How many more seats the pool would need, to give so many.
    pub(crate) fn shortage(&self, id: PoolId, seats: u64, counting: Counting) -> u64 {
        let Some((pool, size)) = self.pools.get(id).and_then(|pool| Some((pool, pool.size?))) else {
            return 0;
        };
        let returning = match counting {
            Counting::Free => 0,
            Counting::Leaving => pool.leaving,
            Counting::Preemptible => pool.leaving + pool.preemptible,
        };
        let kept = self.holds.get(&id).map_or(0, |hold| hold.kept);
        (pool.used - returning + kept + seats).saturating_sub(size)
    }

    /// The longest time limit with which a task may take these seats, if it may at all.
    pub(crate) fn lease(&self, seats: &Seats, counting: Counting, now: Moment) -> Option<Span> {
        seats.iter().try_fold(Span::MAX, |longest, (&id, &seats)| {
            Some(longest.min(self.lease_in(id, seats, counting, now)?))
        })
    }

    pub(crate) fn may_take(&self, seats: &Seats, need: &Need, counting: Counting, now: Moment) -> bool {
        self.lease(seats, counting, now).is_some_and(|lease| need.limit() <= lease)
    }

    /// The pools that keep the task from starting.
    pub(crate) fn lacking(&self, seats: &Seats, need: &Need, now: Moment) -> Vec<PoolId> {
        let lacks =
            |id, seats| self.lease_in(id, seats, Counting::Free, now).is_none_or(|it| it < need.limit());
        seats.iter().filter(|&(&id, &seats)| lacks(id, seats)).map(|(&id, _)| id).collect()
    }

    pub(crate) fn exceeds_a_pool(&self, seats: &Seats) -> bool {
        seats.iter().any(|(&id, &seats)| self.pools.size(id).is_some_and(|size| size < seats))
    }

    pub(crate) fn keep_seats(&mut self, job: JobId, seats: impl IntoIterator<Item = (PoolId, u64)>) {
        for (id, seats) in seats {
            let hold = self.holds.entry(id).or_default();
            hold.kept += seats;
            hold.jobs.push(job);
        }
    }

    /// Gives up as many of these seats as are kept for one of the job's tasks, and returns them.
    pub(crate) fn let_go_of_seats(&mut self, job: JobId, seats: &Seats) -> Seats {
        let mut own = seats.clone();
        own.retain(|id, &mut seats| {
            let Some(hold) = self.holds.get_mut(id).filter(|hold| hold.kept >= seats) else { return false };
            let Some(at) = hold.jobs.iter().position(|&other| other == job) else { return false };
            hold.jobs.remove(at);
            hold.kept -= seats;
            true
        });
        own
    }

    fn lease_in(&self, id: PoolId, seats: u64, counting: Counting, now: Moment) -> Option<Span> {
        let awaited = self.holds.get(&id).and_then(|hold| hold.awaited);
        let lease = awaited.map_or(Span::MAX, |until| until - now);
        (self.shortage(id, seats, counting) == 0 && lease > Span::ZERO).then_some(lease)
    }
}

impl Pass<'_> {
    /// For a job that lacks seats. Says whether it is in line for them, which takes nodes that could run it.
    pub fn await_seats(&mut self, job: JobId, need: &Need, seats: &Seats) -> bool {
        let (scheduler, now) = (&mut *self.scheduler, self.now);
        let could_run =
            || scheduler.access(need.shape()).could_run(need, now) || scheduler.has_bridge_for(job, need);
        if scheduler.exceeds_a_pool(seats) || !could_run() {
            return false;
        }
        let lacking = scheduler.lacking(seats, need, now);
        let gathered = scheduler.gathered.entry(job).or_default();
        if !lacking.iter().any(|id| gathered.contains(id)) {
            // Seats that few others could use cost least to keep, so a user's own limit comes before a licence.
            let drawers = |id: &&PoolId| scheduler.pools.get(**id).map(|pool| pool.drawers);
            gathered.extend(lacking.iter().min_by_key(drawers));
        }
        for id in gathered.clone() {
            let Some(&seats) = seats.get(&id) else { continue };
            if !lacking.contains(&id) {
                scheduler.keep_seats(job, [(id, seats)]);
                continue;
            }
            let hold = scheduler.holds.entry(id).or_default();
            if hold.awaited.is_none() {
                let opening = scheduler.pools.get(id).and_then(|pool| pool.opening(hold.kept + seats, now));
                hold.awaited = Some(opening.unwrap_or(now));
                hold.jobs.push(job);
            }
        }
        true
    }
}
