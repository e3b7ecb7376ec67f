//! When each urgent job next looks for a trade. Plans change as jobs end, so one that finds none looks again, but
//! more seldom the longer it has waited.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::{JobId, Moment, Span};

const SHORTEST_PAUSE: Span = Span::seconds(180);
/// The pause, as a part of the time since it began to look.
const PATIENCE: f64 = 0.25;

#[derive(Debug, Default)]
pub struct Seeking {
    /// Since when each looks, and when it next does.
    jobs: BTreeMap<JobId, (Moment, Moment)>,
}

impl Seeking {
    /// Says whether it is new.
    pub fn begin(&mut self, now: Moment, job: JobId) -> bool {
        let before = self.jobs.len();
        self.jobs.entry(job).or_insert((now, now));
        self.jobs.len() > before
    }

    pub fn end(&mut self, job: JobId) {
        self.jobs.remove(&job);
    }

    /// All look again at once, as for a job that has only now become flexible.
    pub fn hasten(&mut self, now: Moment) {
        self.jobs.values_mut().for_each(|(_, next)| *next = now);
    }

    pub fn next(&self) -> Option<Moment> {
        self.jobs.values().map(|it| it.1).min()
    }

    /// Those whose time has come, which is then put off.
    pub fn take_due(&mut self, now: Moment) -> BTreeSet<JobId> {
        let due = self.jobs.iter_mut().filter(|(_, (_, next))| *next <= now).map(|(&job, (since, next))| {
            *next = now + (now - *since).times(PATIENCE).max(SHORTEST_PAUSE);
            job
        });
        due.collect()
    }
}
