//! What really happened, against which the record is held. Each check is one of the promises.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use dandori_model::wire::{Assignment, Ending, Exit};
use dandori_model::{Cause, JobId, NodeId, RunId, State};
use dandori_store::{AttemptChange, AttemptRecord, Changes, Phase, TaskRecord};

use crate::disk::Disk;
use crate::machine::{CAPACITY, Machine};
use crate::tally::{self, Tally};
use crate::users::SEATS;

/// A job, a task and a number.
type AttemptKey = (JobId, u32, u32);

#[derive(Default)]
pub struct Witness {
    pub cancelled: BTreeSet<JobId>,
    /// The attempts after which a user has asked for another.
    pub retried: BTreeSet<AttemptKey>,
    acknowledged: BTreeSet<JobId>,
    /// The nodes of every run that was ever committed.
    placed: BTreeMap<RunId, BTreeSet<NodeId>>,
    programs: BTreeMap<AttemptKey, RunId>,
    succeeded: BTreeSet<RunId>,
    /// Those that were on a node when it fell silent past the timeout. They may go on beside their successors.
    forsaken: BTreeSet<RunId>,
    /// Those that lost a keeper, or that may have been on a node when it was restarted.
    struck: BTreeSet<RunId>,
    /// The nodes that were restarted, and have begun nothing since. The server may place runs there before it knows.
    reborn: BTreeSet<NodeId>,
}

impl Witness {
    pub fn acknowledged(&mut self, job: JobId) -> Result<()> {
        ensure!(self.acknowledged.insert(job), "the id {job} was given out twice");
        Ok(())
    }

    fn runs_on(&self, node: NodeId) -> Vec<RunId> {
        self.placed.iter().filter(|(_, nodes)| nodes.contains(&node)).map(|(&run, _)| run).collect()
    }

    pub fn forsake(&mut self, node: NodeId) {
        self.forsaken.extend(self.runs_on(node));
    }

    pub fn rebooted(&mut self, node: NodeId) {
        self.struck.extend(self.runs_on(node));
        self.reborn.insert(node);
    }

    pub fn arrived(&mut self, node: NodeId, task: &Assignment) -> Result<()> {
        let is_committed = self.placed.get(&task.run).is_some_and(|nodes| nodes.contains(&node));
        ensure!(is_committed, "{node:?} begins what was never committed: {task:?}");
        self.reborn.remove(&node);
        Ok(())
    }

    pub fn program_started(&mut self, task: &Assignment) -> Result<()> {
        match self.programs.insert((task.job, task.task.unwrap_or(0), task.attempt), task.run) {
            Some(other) => bail!("one attempt has run twice, as {other:?} and as {task:?}"),
            None => Ok(()),
        }
    }

    pub fn ended(&mut self, run: RunId, ending: &Ending) {
        match ending {
            Ending::Finished(Exit::Code(0)) => _ = self.succeeded.insert(run),
            Ending::Lost { .. } => _ = self.struck.insert(run),
            _ => {}
        }
    }

    pub fn before_commit(&mut self, disk: &Disk, changes: &Changes, tally: &mut Tally) -> Result<()> {
        for (key, task) in &changes.tasks {
            if let Some(before @ TaskRecord { phase: Phase::Ended(state), .. }) = disk.tasks.get(key) {
                let is_retried = self.retried.contains(&(task.job, task.index, before.attempts));
                ensure!(is_retried && *state != State::Succeeded, "the result {before:?} became {task:?}");
            }
            let Some(run) = task.phase.run() else { continue };
            let gang = changes.jobs.get(&task.job).and_then(|job| job.gangs.get(&run.id));
            let members = gang.into_iter().flat_map(|gang| &gang.members).map(|member| member.node);
            let nodes = self.placed.entry(run.id).or_default();
            nodes.extend(members.chain([run.node]));
            self.struck.extend((!nodes.is_disjoint(&self.reborn)).then_some(run.id));
        }
        for change in &changes.attempts {
            match change {
                AttemptChange::Ended { record, .. } => self.check_attempt(record, tally)?,
                AttemptChange::Found { .. } => tally.count(tally::FOUND),
            }
        }
        Ok(())
    }

    fn check_attempt(&self, record: &AttemptRecord, tally: &mut Tally) -> Result<()> {
        let AttemptRecord { job, task, run, ref attempt, .. } = *record;
        let ran = self.programs.get(&(job, task, attempt.number));
        ensure!(ran.is_none_or(|&ran| ran == run), "{record:?} has the number of {ran:?}");
        ensure!(attempt.started <= attempt.ended, "{record:?} ends before it starts");
        match (attempt.state, attempt.verdict.cause) {
            (State::Succeeded, _) => {
                ensure!(self.succeeded.contains(&run), "a success was made up: {record:?}")
            }
            (_, Some(Cause::NodeLost)) => {
                let has_cause = self.forsaken.contains(&run) || self.struck.contains(&run);
                ensure!(has_cause, "nothing was wrong with the node of {record:?}");
                tally.count(tally::LOSSES);
            }
            (_, Some(Cause::Evicted)) => tally.count(tally::EVICTIONS),
            (_, Some(Cause::OutOfMemory)) => bail!("a guess has failed {record:?}"),
            _ => {}
        }
        Ok(())
    }

    pub fn after_commit(&self, disk: &Disk, changes: &Changes) -> Result<()> {
        changes.tasks.values().try_for_each(|task| self.check_task(disk, task))
    }

    fn check_task(&self, disk: &Disk, task: &TaskRecord) -> Result<()> {
        let job = disk.jobs.get(&task.job).context("a task has no job")?;
        let attempts: Vec<_> = disk.attempts_of(task).map(|record| &record.attempt).collect();
        let is_running = matches!(task.phase, Phase::Placed(run) if run.started.is_some());
        let numbers = 1..=task.attempts - u32::from(is_running);
        ensure!(attempts.iter().map(|it| it.number).eq(numbers), "{task:?} has the attempts {attempts:?}");
        let successes = attempts.iter().filter(|it| it.state == State::Succeeded).count();
        let state = task.phase.state();
        ensure!(successes == usize::from(state == State::Succeeded), "{task:?} has {successes} successes");
        let Some(last) = attempts.last() else { return Ok(()) };
        let is_retried = self.retried.contains(&(task.job, task.index, last.number));
        match (state, last.verdict.cause) {
            (State::Cancelled, _) => ensure!(self.cancelled.contains(&job.id), "nobody cancelled {task:?}"),
            (State::Failed, Some(Cause::Evicted)) => {
                ensure!(
                    job.no_requeue || is_retried || !job.after.is_empty(),
                    "an eviction has failed {task:?}"
                );
            }
            (State::Failed | State::Succeeded, _) => {}
            (_, Some(Cause::Evicted | Cause::NodeLost)) => {
                ensure!(!job.no_requeue || is_retried, "{task:?} is queued again, against its user's word");
            }
            _ => ensure!(task.failures <= job.retries, "{task:?} is tried too often"),
        }
        Ok(())
    }

    /// No process outlives its task, and none has what is another's.
    pub fn check_machines(&self, disk: &Disk, machines: &[Machine]) -> Result<()> {
        let (mut seats, mut may_overdraw) = (0, false);
        for machine in machines {
            let (mut cpus, mut gpus) = (0, 0);
            for process in machine.processes.values().filter(|process| process.is_alive()) {
                let own = &process.assignment;
                let task = disk.tasks.get(&(own.job, own.task.unwrap_or(0)));
                let is_current =
                    matches!(task.map(|it| it.phase), Some(Phase::Placed(run)) if run.id == own.run);
                let is_forsaken = self.forsaken.contains(&own.run);
                ensure!(is_current || is_forsaken, "{own:?} lives on, and its task is {task:?}");
                cpus += own.cpus;
                gpus += own.gpus.as_ref().map_or(0, Vec::len);
                if disk.jobs.get(&own.job).is_some_and(|job| !job.placement.licenses.is_empty()) {
                    seats += u32::from(process.runs_program());
                    may_overdraw |= is_forsaken;
                }
            }
            ensure!(machine.is_bridge || cpus <= CAPACITY.cpus, "{:?} runs {cpus} cores of work", machine.id);
            ensure!(gpus <= 1, "two tasks have the GPU of {:?}", machine.id);
        }
        ensure!(seats <= SEATS || may_overdraw, "{seats} seats are in use");
        Ok(())
    }

    /// Once everything has ended.
    pub fn check_end(&self, disk: &Disk) -> Result<()> {
        for id in &self.acknowledged {
            let job = disk.jobs.get(id).with_context(|| format!("job {id} is lost"))?;
            let tasks = disk.tasks_of(job);
            for &state in State::ALL {
                let count = tasks.iter().filter(|task| task.phase.state() == state).count() as u64;
                ensure!(count == job.tasks.get(state), "{count} tasks are {state} of {job:?}");
            }
        }
        for (key, run) in &self.programs {
            ensure!(
                disk.attempts.get(key).is_some_and(|it| it.run == *run),
                "{run:?} ran, with no record as {key:?}"
            );
        }
        let mut booked = disk.booked.clone();
        booked.sort_unstable();
        ensure!(booked.iter().eq(disk.attempts.keys()), "the ledger does not have each attempt once");
        Ok(())
    }
}
