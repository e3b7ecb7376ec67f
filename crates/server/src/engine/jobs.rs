//! A job's life: submission, the state that follows from its tasks, and what its end means for others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dandori_model::policy::{DEFAULT_QUEUE, Kind};
use dandori_model::{IndexSet, Invalid, JobId, Moment, Placement, State, Submission, TaskCounts, Tasks};
use dandori_model::{Verdict, Wait};
use dandori_schedule::{Rank, Waiting};
use dandori_store::trades::Trading;
use dandori_store::{JobRecord, Phase};

use super::classes::Classes;
use super::dependencies::{Ends, broken_dependency};
use super::eligibility::Terms;
use super::locality::baggage_of;
use super::policy::unknown;
use super::{Engine, Job};

#[derive(Debug, Clone, Copy)]
pub struct Submitter<'a> {
    pub user: &'a str,
    pub account: &'a str,
    /// The job that submits.
    pub parent: Option<JobId>,
}

impl Job {
    /// What keeps the whole job out of the queue.
    pub(super) fn obstacle(&self, now: Moment, classes: &Classes) -> Option<Wait> {
        let record = &self.record;
        if record.held {
            Some(Wait::Held)
        } else if record.suspended {
            Some(Wait::Suspended)
        } else if let Some(wait) = self.dependency_wait() {
            Some(wait)
        } else {
            let begin = record.begin.filter(|&at| at > now).map(|at| Wait::Begin { at });
            begin.or_else(|| classes.get(self.class)?.obstacle(now))
        }
    }

    pub(super) fn has_tasks_to_start(&self) -> bool {
        self.queued() + self.counts.held > 0
    }

    pub(super) fn waiting(&self, classes: &Classes) -> Waiting {
        let (record, need) = (&self.record, classes.need(self));
        let priority =
            record.priority.saturating_add(classes.get(self.class).map_or(0, |class| class.priority));
        let rank = Rank::learned(priority, record.id, record.submitted, &need);
        Waiting { rank, need, tasks: self.queued(), max_running: record.max_running }
    }

    fn update_state(&mut self) {
        let (record, mut tasks) = (&mut self.record, self.counts);
        *tasks.get_mut(record.abandoned.unwrap_or(State::Queued)) += record.untouched.len();
        if record.held {
            tasks.held += std::mem::take(&mut tasks.queued);
        }
        let is_running = tasks.running + tasks.suspended > 0;
        let array_has_run = record.is_array && (tasks.succeeded + tasks.failed > 0 || record.usage.is_some());
        if !is_running && !array_has_run && tasks.finished() < tasks.total() {
            record.started = None;
        }
        record.tasks = tasks;
        record.state = if tasks.finished() == tasks.total() {
            [State::Failed, State::Cancelled]
                .into_iter()
                .find(|&state| tasks.get(state) > 0)
                .unwrap_or(State::Succeeded)
        } else if record.suspended || (tasks.suspended > 0 && tasks.running + tasks.queued == 0) {
            State::Suspended
        } else if record.started.is_some() {
            State::Running
        } else if tasks.queued == 0 {
            State::Held
        } else {
            State::Queued
        };
    }
}

impl Engine {
    pub fn is_unfinished(&self, job: JobId) -> bool {
        self.jobs.contains_key(&job)
    }

    pub fn next_job(&self) -> JobId {
        self.changes.counters.next_job
    }

    /// Whether a submission that has passed its own check can be taken.
    pub fn admit(&self, submitter: Submitter, submission: &Submission, ends: &Ends) -> Result<(), Invalid> {
        let Submission { request, placement, .. } = submission;
        if let Some(name) =
            placement.reservation.as_ref().filter(|_| self.policy.reservation_of(placement).is_none())
        {
            return Err(unknown(Kind::Reservation, name));
        }
        self.check_cluster_name(submitter.user, submission)?;
        let terms = Terms::new(submitter.user, submitter.account, *request, placement, None)
            .launched_as(&submission.launch);
        self.check_request(self.within_queue(*request, placement), &terms)?;
        self.check_dependencies(&submission.after, ends)
    }

    /// The submission has been admitted. Returns the job's id and its tasks' indices.
    pub fn submit(
        &mut self,
        now: Moment,
        submitter: Submitter,
        submission: &Submission,
        ends: &Ends,
    ) -> (JobId, IndexSet) {
        let Submitter { user, account, parent } = submitter;
        let (indices, max_running) = match &submission.tasks {
            Tasks::One => (IndexSet::range(0, 0), None),
            Tasks::Array(array) => (array.indices.clone(), array.max_running),
            Tasks::Lines { text, max_running } => {
                (IndexSet::range(1, text.0.split(|&byte| byte == b'\n').count() as u32), *max_running)
            }
        };
        let id = self.changes.counters.next_job;
        self.changes.counters.next_job.0 += if submission.launch.slurm.is_some() { indices.len() } else { 1 };
        let name = submission.name();
        let app = submission
            .form
            .as_ref()
            .map_or_else(|| submission.launch.program.name(), |form| form.app.clone());
        self.add_job(JobRecord {
            id,
            user: user.into(),
            account: account.into(),
            placement: JobRecord::share(Placement {
                queue: submission.placement.queue.clone().filter(|name| name != DEFAULT_QUEUE),
                ..submission.placement.clone()
            }),
            volume: submission.launch.whereabouts.as_ref().map(|it| it.volume.clone()),
            parent,
            app: (app != name).then(|| Arc::new(app)),
            name,
            is_named: submission.name.is_some(),
            request: self.within_queue(submission.request, &submission.placement),
            priority: submission.priority,
            retries: submission.retries,
            no_requeue: submission.no_requeue,
            begin: submission.begin,
            after: submission.after.clone(),
            is_array: submission.tasks != Tasks::One,
            max_running,
            held: submission.hold,
            suspended: false,
            untouched: indices.clone(),
            abandoned: None,
            state: State::Queued,
            tasks: TaskCounts::default(),
            verdict: Verdict::default(),
            submitted: now,
            ready: now,
            started: None,
            ended: None,
            attempts: 0,
            nodes: BTreeSet::new(),
            usage: None,
            expectation: None,
            least_memory: None,
            retry_with_more: submission.retry_with_more,
            has_raised_limits: false,
            gangs: BTreeMap::new(),
            has_terminal: submission.launch.terminal,
            bridged: None,
            baggage: baggage_of(&submission.launch),
            trading: (!submission.haste.is_ordinary())
                .then(|| Box::new(Trading { haste: submission.haste, ..Trading::default() })),
        });
        self.link_dependencies(id, ends);
        if submission.launch.slurm.as_ref().is_some_and(|batch| batch.singleton) {
            self.wait_until_alone(id);
        }
        if let Some((dependency, end)) = broken_dependency(&submission.after, ends) {
            self.fail_for_dependency(now, id, dependency, end);
        }
        (id, indices)
    }

    /// Its unfinished tasks that have a record must be put next.
    pub(super) fn add_job(&mut self, record: JobRecord) {
        let TaskCounts { succeeded, failed, cancelled, .. } = record.tasks;
        let mut counts = TaskCounts { succeeded, failed, cancelled, ..TaskCounts::default() };
        if let Some(state) = record.abandoned {
            *counts.get_mut(state) -= record.untouched.len();
        }
        self.clusters.extend(super::clusters::holder_in(&record));
        self.unsettled.insert(record.id);
        self.order_changed = true;
        let job = Job {
            class: self.enter_class(Terms::of(&record)),
            record,
            tasks: BTreeMap::new(),
            again: BTreeSet::new(),
            counts,
            unmet: BTreeSet::new(),
            pace: None,
        };
        self.jobs.insert(job.record.id, Box::new(job));
    }

    /// Works out the state of every job that has changed, and of those that depend on them.
    pub(super) fn settle(&mut self, now: Moment) {
        while self.begins.first().is_some_and(|&(moment, _)| moment <= now) {
            self.unsettled.extend(self.begins.pop_first().map(|(_, job)| job));
            self.order_changed = true;
        }
        if std::mem::take(&mut self.has_new_ceilings) {
            let is_guessed = |job: &JobRecord| job.expectation.is_some() || job.least_memory.is_some();
            let guessed: Vec<_> =
                self.jobs.values().filter(|job| is_guessed(&job.record)).map(|job| job.record.id).collect();
            guessed.into_iter().for_each(|id| self.refresh(now, id));
            self.order_changed = true;
        }
        loop {
            self.heed_dependencies(now);
            let Some(id) = self.unsettled.pop_first() else { break };
            self.refresh(now, id);
            let Some(job) = self.jobs.get(&id) else { continue };
            if job.record.state.is_finished() {
                self.finish(now, id);
            } else {
                self.changes.jobs.insert(id, job.record.clone());
                if job.has_all_started() {
                    self.waits.started(id.into());
                }
            }
        }
    }

    pub(super) fn refresh(&mut self, now: Moment, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.update_state();
        let obstacle = job.obstacle(now, &self.classes);
        if let Some(Wait::Begin { at } | Wait::Reservation { start: at, .. }) = obstacle {
            self.begins.insert((at, id));
        }
        self.accounting.review(now, job, obstacle.is_none());
        self.exchange.note(now, job, obstacle.is_none());
        self.scheduler.set_waiting(id, obstacle.is_none().then(|| job.waiting(&self.classes)));
        if self.scheduler.bridges().next().is_some() {
            self.scheduler.set_floor(id, job.floor(&self.classes));
        }
    }

    fn finish(&mut self, now: Moment, id: JobId) {
        let Some(Job { mut record, class, .. }) = self.jobs.remove(&id).map(|job| *job) else { return };
        self.classes.leave(class);
        self.close_trades(now, &record);
        let state = record.state;
        record.begin.map(|at| self.begins.remove(&(at, id)));
        record.ended.get_or_insert(now);
        (record.held, record.suspended) = (false, false);
        self.changes.jobs.insert(id, record);
        self.changes.ended.push(id);
        self.waits.ended(id.into(), state);
    }

    /// Ends every task that is not on a node.
    pub(super) fn abandon(&mut self, now: Moment, id: JobId, state: State) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let end = *job.record.abandoned.get_or_insert(state);
        self.waits.abandoned(job, end);
        let queued: Vec<_> =
            job.tasks.values().filter(|task| matches!(task.phase, Phase::Queued { .. })).copied().collect();
        for task in queued {
            self.set_phase(now, task, Phase::Ended(state));
        }
        self.unsettled.insert(id);
    }
}
