//! Makes a copy of the scheduler quick to play, and gives every task in it an end.

use std::collections::{BTreeMap, HashMap};

use dandori_model::learn::RunTimes;
use dandori_model::{JobId, Moment, Size, Span};

use crate::need::Shape;
use crate::node::Node;
use crate::timing::UNKNOWN_SPAN;
use crate::{Guess, Need, Scheduler, Waiting};

/// A task that has only just begun may well be over in a moment, so it is given at most this many times its age.
const MOST_GROWTH: f64 = 100.0;
/// An array is played as at most this many bundles of tasks for each place that there is for them.
const ROUNDS: u64 = 4;
const FEW_BUNDLES: u64 = 64;

pub(super) struct Guesswork {
    /// For the jobs with no guess, by their oldest running task.
    lengths: HashMap<JobId, Span>,
    cpus: u64,
    /// A task with a limit and no guess is taken to run to its limit.
    trusts_limits: bool,
    /// How many waiting jobs each one in the copy stands for.
    weights: BTreeMap<Shape, u64>,
    /// How many tasks each of a job's stands for.
    pub bundles: HashMap<JobId, u64>,
}

fn always(span: Span) -> RunTimes {
    RunTimes([span.as_seconds() as f32; 10])
}

impl Guesswork {
    /// Applies it to what runs and what waits in the copy. `jobs` is how many of each shape wait in the original.
    pub fn apply(copy: &mut Scheduler, now: Moment, jobs: &BTreeMap<Shape, u64>) -> Self {
        Self::apply_as(copy, now, jobs, false)
    }

    /// Leaves as they are the tasks whose end expected starts would go by.
    pub fn fill_gaps(copy: &mut Scheduler, now: Moment) {
        Self::apply_as(copy, now, &BTreeMap::new(), true);
    }

    fn apply_as(copy: &mut Scheduler, now: Moment, jobs: &BTreeMap<Shape, u64>, trusts_limits: bool) -> Self {
        let weight =
            |(&shape, &count): (&Shape, &u64)| (shape, jobs.get(&shape).map_or(1, |all| all.div_ceil(count)));
        let weights = copy.queue.ready_counts().iter().map(weight).collect();
        let mut work = Self {
            lengths: HashMap::new(),
            cpus: copy.cpus,
            trusts_limits,
            weights,
            bundles: HashMap::new(),
        };
        let occupants = copy.nodes.values().flat_map(Node::occupants);
        let unknown = occupants.filter(|(_, it)| it.times.is_none() && it.is_first() && !it.is_leaving);
        let unknown = unknown.filter(|&(slot, _)| !trusts_limits || copy.expected_end(slot, now).is_none());
        for (slot, job, age) in Vec::from_iter(unknown.map(|(slot, it)| (slot, it.job, now - it.since))) {
            let length = age + age.max(UNKNOWN_SPAN).min(age.times(MOST_GROWTH)) + Span::millis(1);
            copy.sharpen(slot, always(length));
            work.lengths.entry(job).and_modify(|known| *known = length.max(*known)).or_insert(length);
        }
        for job in Vec::from_iter(copy.in_order()) {
            let filled = copy.queue.get(job).map(|waiting| work.filled(waiting));
            if filled != copy.queue.get(job) {
                copy.set_waiting(job, filled);
            }
        }
        work
    }

    pub fn filled(&mut self, waiting: Waiting) -> Waiting {
        let Waiting { need, rank, .. } = waiting;
        let length = self.lengths.get(&rank.job).copied().unwrap_or(UNKNOWN_SPAN);
        let guess = need.guess.unwrap_or_else(|| Guess {
            times: always(need.duration.map_or(length, |limit| limit.min(length))),
            cpu_share: 0.0,
            busy_cores: 0.0,
            io: Size::ZERO,
        });
        let places = self.cpus / (u64::from(need.cpus) * u64::from(need.nodes)).max(1);
        let tasks = waiting.tasks.saturating_mul(self.weights.get(&need.shape()).copied().unwrap_or(1));
        let size = tasks.div_ceil((ROUNDS * places).max(FEW_BUNDLES)).max(1);
        self.bundles.insert(rank.job, size);
        let is_left = self.trusts_limits && need.guess.is_none() && need.duration.is_some();
        let guess = (!is_left).then(|| Guess { times: guess.times.scaled(size as f64), ..guess });
        let need = Need { guess, duration: need.duration.map(|limit| limit.times(size as f64)), ..need };
        Waiting { need, tasks: tasks.div_ceil(size), ..waiting }
    }
}
