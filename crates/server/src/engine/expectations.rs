//! What passes between the engine and the estimator, which runs elsewhere: runs to learn from, and estimates.

use std::collections::BTreeSet;

use dandori_model::bridge::Shortage;
use dandori_model::learn::{Estimate, Finish, MemoryCurve, Profile, RunTimes};
use dandori_model::wire::{Ended, Ending, Exit};
use dandori_model::{JobId, Moment, Request, RunId, Size, Span, Usage, limits};
use dandori_schedule::Guess;
use dandori_store::{Eviction, Expectation, Lesson, Run, TaskRecord};

use super::Engine;

/// Of a larger cluster, the best node for a job is first sought among the fastest.
const NODES_READ_WHOLE: usize = 256;

/// Of an array this many runs are learned from, and about half as many each time that its count doubles.
const SAMPLE: u64 = 64;
/// HUP, INT, KILL and TERM, by Linux's numbers: somebody ended it.
const OUTSIDE_SIGNALS: [i32; 4] = [1, 2, 9, 15];

/// What is known of a run while it goes on. It is not stored, since its node says it again.
#[derive(Debug, Clone, Default)]
pub(super) struct Watch {
    pub used: Size,
    pub curve: MemoryCurve,
    /// Of its whole run, on its node.
    pub times: Option<RunTimes>,
    pub passage: Option<Box<super::bridges::Passage>>,
}

/// A run whose end can now be told more closely.
#[derive(Debug, Clone)]
pub struct Underway {
    pub run: RunId,
    pub job: JobId,
    /// On the reference node.
    pub age: Span,
    pub curve: MemoryCurve,
}

impl Engine {
    /// Sets what is expected of the job's tasks. Once the last has started, that stands.
    pub fn expect(&mut self, id: JobId, profile: Option<Profile>) {
        let Some(request) =
            self.jobs.get(&id).filter(|job| job.has_tasks_to_start()).map(|job| job.record.request)
        else {
            return;
        };
        let expectation = profile.map(|profile| Box::new(self.expectation(request, profile)));
        if let Some(job) = self.jobs.get_mut(&id).filter(|job| job.record.expectation != expectation) {
            job.record.expectation = expectation;
            self.unsettled.insert(id);
            self.order_changed = true;
        }
    }

    /// On the node that would suit such a job best.
    pub fn estimate(&self, request: Request, profile: Profile) -> Estimate {
        self.expectation(request, profile).estimate(request)
    }

    fn expectation(&self, request: Request, profile: Profile) -> Expectation {
        let is_suitable =
            |node: &&super::nodes::Node| node.is_counted_on() && super::admission::suits(node, request);
        let stretch = Guess::of(&profile).and_then(|guess| {
            let least = |nodes: &mut dyn Iterator<Item = &super::nodes::Node>| {
                nodes.filter(is_suitable).map(|node| node.idle_pace().stretch(&guess)).reduce(f64::min)
            };
            let mut fastest = self.scheduler.fastest_nodes().filter_map(|id| self.nodes.get(&id));
            let of_fastest = (self.nodes.len() > NODES_READ_WHOLE).then(|| least(&mut fastest)).flatten();
            of_fastest.or_else(|| least(&mut self.nodes.values()))
        });
        Expectation { profile, stretch: stretch.unwrap_or(1.0) }
    }

    /// The jobs whose estimates matter soonest: the oldest with tasks to start, and the first in the queue.
    pub fn front(&self, count: usize) -> Vec<JobId> {
        let oldest = self.jobs.values().filter(|job| job.has_tasks_to_start()).map(|job| job.record.id);
        let front: BTreeSet<_> = oldest.take(count).chain(self.scheduler.in_order().take(count)).collect();
        front.into_iter().collect()
    }

    pub fn has_runs_to_sharpen(&self) -> bool {
        !self.to_sharpen.is_empty()
    }

    pub fn take_runs_to_sharpen(&mut self, now: Moment, count: usize) -> Vec<Underway> {
        let ids: Vec<_> = std::iter::from_fn(|| self.to_sharpen.pop_first()).take(count).collect();
        let underway = |id| {
            let (task, run) = self.task_of(id)?;
            let age = run.age(now).times(self.stretch_of(task.job, run).recip());
            Some(Underway { run: id, job: task.job, age, curve: self.runs.get(&id)?.watch.curve.clone() })
        };
        ids.into_iter().filter_map(underway).collect()
    }

    /// `times` are of the whole run, on the reference node.
    pub fn sharpen(&mut self, id: RunId, times: RunTimes) {
        let Some((task, run)) = self.task_of(id) else { return };
        let times = times.scaled(self.stretch_of(task.job, run));
        if let Some(entry) = self.runs.get_mut(&id) {
            entry.watch.times = Some(times);
            if run.suspended_since.is_none() {
                entry.slot = entry.slot.map(|slot| self.scheduler.sharpen(slot, times));
            }
        }
    }

    /// How much longer the run takes on its node than on the reference node.
    pub(super) fn stretch_of(&self, job: JobId, run: Run) -> f64 {
        let guess = self.jobs.get(&job).and_then(|job| Guess::of(&job.record.expectation.as_ref()?.profile));
        guess.zip(self.nodes.get(&run.node)).map_or(1.0, |(guess, node)| node.idle_pace().stretch(&guess))
    }

    /// Call it before the run's usage is added to its job's.
    pub(super) fn note_lesson(&mut self, task: TaskRecord, run: Run, report: &Ended) {
        let (Some(job), Some(node)) = (self.jobs.get(&task.job), self.nodes.get(&run.node)) else { return };
        let finish = match report.ending {
            // It may have gone on from a checkpoint, so the whole takes at least as long.
            Ending::Finished(Exit::Code(0)) if job.record.is_movable() && task.attempts > 1 => {
                Finish::Cancelled
            }
            Ending::Finished(Exit::Code(0)) => Finish::Succeeded,
            Ending::Finished(Exit::Signal(signal)) if OUTSIDE_SIGNALS.contains(&signal) => Finish::Cancelled,
            Ending::Finished(_) => Finish::Failed,
            Ending::Outgrew { short_of: Shortage::Memory, .. } => Finish::OutOfMemory,
            Ending::TimedOut(_) | Ending::Outgrew { .. } => Finish::Timeout,
            Ending::OutOfMemory(_) | Ending::Crowded(_) => Finish::OutOfMemory,
            Ending::Stopped(_) if run.eviction == Some(Eviction::Memory) => Finish::OutOfMemory,
            Ending::Stopped(_) => Finish::Cancelled,
            Ending::NotStarted { .. }
            | Ending::Unfit { .. }
            | Ending::Killed { .. }
            | Ending::NotCollected { .. }
            | Ending::Lost { .. } => return,
        };
        let (count, largest) = (job.counts.finished(), job.record.usage.unwrap_or_default().peak_memory.0);
        // Scrambled, so that the sample keeps no step with a pattern among the tasks.
        let lot = run.id.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let is_redundant = count >= SAMPLE
            && !lot.is_multiple_of(2 * count / SAMPLE)
            && report.usage.peak_memory.0 <= largest.saturating_add(largest / 20);
        if is_redundant && count >= limits::HISTORY_OF_AN_ARRAY {
            return;
        }
        // What is learned is for each node, like the request.
        let each = f64::from(job.record.request.node_count()).recip();
        let usage = Usage { cpu_seconds: report.usage.cpu_seconds.times(each), ..report.usage };
        self.changes.lessons.push(Lesson {
            job: task.job,
            task: job.record.is_array.then_some(task.index),
            limits: run.limits,
            started: report.started,
            ended: report.ended,
            finish,
            usage,
            curve: report.curve.clone(),
            reference_seconds: node.idle_pace().reference_seconds(&usage),
            is_redundant,
        });
    }
}
