//! What is counted for Prometheus as commits go by. It starts from zero with each term.

use std::collections::BTreeMap;

use dandori_model::{Cause, State, TaskCounts};
use dandori_store::{AttemptChange, Changes, Phase};
use prometheus_client::metrics::histogram::Histogram;

const COMMIT_SECONDS: [f64; 11] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0];
const WAIT_SECONDS: [f64; 11] =
    [0.1, 1.0, 10.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0, 43_200.0, 86_400.0, 604_800.0];

#[derive(Clone)]
pub struct Meters {
    pub jobs: TaskCounts,
    pub tasks: TaskCounts,
    pub failures: BTreeMap<Cause, u64>,
    pub waits: Histogram,
    pub commits: Histogram,
}

/// Of the open transaction. It counts only once that is committed.
#[derive(Default)]
pub struct Tally {
    jobs: TaskCounts,
    tasks: TaskCounts,
    failures: Vec<Cause>,
    waits: Vec<f64>,
}

impl Tally {
    pub fn add(&mut self, changes: &Changes) {
        for job in changes.ended.iter().filter_map(|id| changes.jobs.get(id)) {
            *self.jobs.get_mut(job.state) += 1;
            *self.tasks.get_mut(job.abandoned.unwrap_or(State::Cancelled)) += job.untouched.len();
        }
        for task in changes.tasks.values() {
            if let Phase::Ended(state) = task.phase {
                *self.tasks.get_mut(state) += 1;
            }
        }
        for change in &changes.attempts {
            if let AttemptChange::Ended { record, .. } = change {
                self.failures.extend(record.attempt.verdict.cause);
            }
        }
        self.waits.extend(changes.ledger.runs.iter().map(|run| (run.started - run.ready).as_seconds()));
    }
}

impl Default for Meters {
    fn default() -> Self {
        Self {
            jobs: TaskCounts::default(),
            tasks: TaskCounts::default(),
            failures: Cause::ALL.iter().map(|&cause| (cause, 0)).collect(),
            waits: Histogram::new(WAIT_SECONDS),
            commits: Histogram::new(COMMIT_SECONDS),
        }
    }
}

impl Meters {
    pub fn add(&mut self, tally: Tally) {
        (self.jobs, self.tasks) = (self.jobs + tally.jobs, self.tasks + tally.tasks);
        tally.failures.into_iter().for_each(|cause| *self.failures.entry(cause).or_default() += 1);
        tally.waits.into_iter().for_each(|wait| self.waits.observe(wait));
    }
}
