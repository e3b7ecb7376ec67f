//! Jobs that wait for other jobs, or for their tasks, to start or to end.
//!
//! Nothing is stored of how far a wait has come. What can no longer be met fails its job at once, and alternatives
//! that no longer matter are dropped. So after a restart, all that is not pending has been met.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use dandori_model::{Cause, Dependency, Invalid, JobId, Moment, State, Target, Until, Verdict, Wait};
use dandori_store::{Phase, TaskRecord};

use super::{Engine, Job};

/// How the jobs and tasks that are waited for, and are no longer in the engine, ended.
pub type Ends = BTreeMap<Target, State>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Start,
    End,
}

type Key = (Target, Event);

#[derive(Default)]
pub(super) struct Waits {
    /// The jobs that wait for each event.
    open: BTreeMap<Key, Vec<(JobId, Dependency)>>,
    /// Those whose event has come, with the state in which the other ended if it has.
    due: Vec<(JobId, Dependency, Option<State>)>,
}

impl Waits {
    fn announce(&mut self, keys: RangeInclusive<Key>, end: Option<State>, fits: impl Fn(Target) -> bool) {
        let waiters = self.open.extract_if(keys, |key, _| fits(key.0)).flat_map(|(_, waiters)| waiters);
        self.due.extend(waiters.map(|(job, dependency)| (job, dependency, end)));
    }

    pub fn started(&mut self, target: Target) {
        self.announce((target, Event::Start)..=(target, Event::Start), None, |_| true);
    }

    pub fn ended(&mut self, target: Target, state: State) {
        self.announce((target, Event::Start)..=(target, Event::End), Some(state), |_| true);
    }

    pub fn task_changed(&mut self, task: &TaskRecord) {
        let target = Target { job: task.job, task: Some(task.index) };
        match task.phase {
            _ if self.open.is_empty() => {}
            Phase::Ended(state) => self.ended(target, state),
            Phase::Placed(run) if run.started.is_some() => self.started(target),
            _ => {}
        }
    }

    /// Its tasks that have no record have ended.
    pub fn abandoned(&mut self, job: &Job, state: State) {
        let key = |task, event| (Target { job: job.record.id, task: Some(task) }, event);
        let is_untouched =
            |target: Target| target.task.is_some_and(|task| job.record.untouched.contains(task));
        self.announce(key(0, Event::Start)..=key(u32::MAX, Event::End), Some(state), is_untouched);
    }
}

fn event_of(dependency: Dependency) -> Event {
    if dependency.until == Some(Until::Started) { Event::Start } else { Event::End }
}

/// How the other ended, if that was not as wanted.
fn bad_end(dependency: Dependency, ends: &Ends) -> Option<State> {
    ends.get(&dependency.target()).copied().filter(|&end| !dependency.accepts(end))
}

/// The dependency that can no longer be met and has no alternative, if there is one.
pub(super) fn broken_dependency(after: &[Dependency], ends: &Ends) -> Option<(Dependency, State)> {
    let has_alternative = after.iter().any(|&it| it.or && bad_end(it, ends).is_none());
    after.iter().filter(|it| !(it.or && has_alternative)).find_map(|&it| Some((it, bad_end(it, ends)?)))
}

/// Goes on from "It waited for" or "It needs".
pub(super) fn wish(dependency: Dependency) -> String {
    let verb = if dependency.until == Some(Until::Failed) { "fail" } else { "succeed" };
    format!("job {} to {verb}", dependency.target())
}

impl Job {
    pub(super) fn has_all_started(&self) -> bool {
        self.queued() + self.counts.queued + self.counts.held == 0
    }

    pub(super) fn dependency_wait(&self) -> Option<Wait> {
        let first = self.unmet.first()?;
        let count = self.unmet.len() as u64;
        Some(Wait::Dependency { job: first.job, count, to_start: event_of(*first) == Event::Start })
    }
}

impl Engine {
    /// Whether the engine holds it.
    pub fn is_unended(&self, target: Target) -> bool {
        let has_task = |job: &Job, index| job.record.is_array && job.task(index).is_some();
        self.jobs.get(&target.job).is_some_and(|job| target.task.is_none_or(|index| has_task(job, index)))
    }

    pub(super) fn check_dependencies(&self, after: &[Dependency], ends: &Ends) -> Result<(), Invalid> {
        match after.iter().map(|it| it.target()).find(|it| !self.is_unended(*it) && !ends.contains_key(it)) {
            Some(unknown) => {
                Err(Invalid(format!("there is no job {unknown} to wait for; it may have been purged")))
            }
            None => Ok(()),
        }
    }

    fn is_pending(&self, dependency: Dependency) -> bool {
        let Some(other) = self.jobs.get(&dependency.job) else { return false };
        match (dependency.task.map(|index| other.task(index)), event_of(dependency)) {
            (None, Event::End) => true,
            (None, Event::Start) => !other.has_all_started(),
            (Some(task), Event::End) => task.is_some(),
            (Some(task), Event::Start) => {
                task.is_some_and(|task| matches!(task.phase.state(), State::Queued | State::Held))
            }
        }
    }

    /// Makes a job that has not started wait for those of its dependencies that are pending.
    pub(super) fn link_dependencies(&mut self, id: JobId, ends: &Ends) {
        let is_waiting = |job: &&Job| job.record.started.is_none() && !job.record.after.is_empty();
        let Some(job) = self.jobs.get(&id).map(|job| &**job).filter(is_waiting) else { return };
        let mut after = job.record.after.clone();
        let sound = || after.iter().copied().filter(|&it| it.or && bad_end(it, ends).is_none());
        match (sound().find(|&it| !self.is_pending(it)), sound().next()) {
            (Some(met), _) => after.retain(|&it| !it.or || it == met),
            (None, Some(_)) => after.retain(|&it| !it.or || bad_end(it, ends).is_none()),
            (None, None) => {}
        }
        for &dependency in &after {
            if self.is_pending(dependency) {
                self.wait_for(id, dependency);
            }
        }
        self.jobs.entry(id).and_modify(|job| job.record.after = after);
    }

    fn wait_for(&mut self, id: JobId, dependency: Dependency) {
        if self.jobs.get_mut(&id).is_some_and(|job| job.unmet.insert(dependency)) {
            let key = (dependency.target(), event_of(dependency));
            self.waits.open.entry(key).or_default().push((id, dependency));
        }
    }

    /// Makes a job wait for the latest earlier one of its user and name. That is asked again when that one ends.
    pub(super) fn wait_until_alone(&mut self, id: JobId) {
        let Some(own) = self.jobs.get(&id).map(|job| &job.record) else { return };
        let mut earlier = self.jobs.range(..id).rev().map(|(_, job)| &job.record);
        let Some(other) = earlier.find(|other| other.name == own.name && other.user == own.user) else {
            return;
        };
        let dependency = Dependency { until: Some(Until::Alone), ..Dependency::on(other.id.into()) };
        self.jobs.entry(id).and_modify(|job| {
            job.record.after.retain(|it| it.until != Some(Until::Alone));
            job.record.after.push(dependency);
        });
        self.wait_for(id, dependency);
    }

    /// Tells waiting jobs what has come about.
    pub(super) fn heed_dependencies(&mut self, now: Moment) {
        while let Some((id, dependency, end)) = self.waits.due.pop() {
            let Some(job) = self.jobs.get_mut(&id) else { continue };
            if !job.unmet.remove(&dependency) {
                continue;
            }
            self.unsettled.insert(id);
            self.order_changed = true;
            match end.filter(|&end| !dependency.accepts(end)) {
                None if dependency.or => {
                    job.record.after.retain(|&it| !it.or || it == dependency);
                    job.unmet.retain(|it| !it.or);
                }
                None if dependency.until == Some(Until::Alone) => self.wait_until_alone(id),
                None => {}
                Some(_) if dependency.or && job.unmet.iter().any(|it| it.or) => {
                    job.record.after.retain(|&it| it != dependency);
                }
                Some(end) => self.fail_for_dependency(now, id, dependency, end),
            }
        }
    }

    pub(super) fn fail_for_dependency(&mut self, now: Moment, id: JobId, dependency: Dependency, end: State) {
        let how = if end == State::Cancelled { "was cancelled" } else { end.as_str() };
        let reason = format!("It waited for {}, and that {how}.", wish(dependency));
        self.abandon(now, id, State::Failed);
        self.jobs.entry(id).and_modify(|job| {
            job.record.verdict =
                Verdict { cause: Some(Cause::Dependency), reason: Some(reason), ..Verdict::default() };
        });
    }
}
