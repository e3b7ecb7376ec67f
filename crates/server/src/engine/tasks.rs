//! The one place where a task changes, and with it the counts, the indexes and the room that it holds.

use dandori_model::wire::{Course, Order, Steering};
use dandori_model::{JobId, Moment, RunId, Span, State, limits};
use dandori_schedule::Need;
use dandori_store::{Eviction, Limits, MemberRecord, Phase, Run, TaskRecord, Tenancy};

use super::gangs::steerings;
use super::packing::held_by;
use super::{Engine, Job, RunEntry};

impl Job {
    /// `None` if it has ended, or there is no such task.
    pub(super) fn task(&self, index: u32) -> Option<TaskRecord> {
        let is_untouched = self.record.abandoned.is_none() && self.record.untouched.contains(index);
        if is_untouched { Some(self.record.untouched_task(index)) } else { self.tasks.get(&index).copied() }
    }

    /// How many tasks are free to start, as far as the tasks themselves go.
    pub(super) fn queued(&self) -> u64 {
        self.again.len() as u64
            + if self.record.abandoned.is_none() { self.record.untouched.len() } else { 0 }
    }

    pub(super) fn next_queued(&self) -> Option<TaskRecord> {
        let untouched = self.record.untouched.first().filter(|_| self.record.abandoned.is_none());
        self.task(untouched.into_iter().chain(self.again.first().copied()).min()?)
    }

    /// The tasks that are on a node.
    pub(super) fn placed(&self) -> Vec<(TaskRecord, Run)> {
        let placed =
            |task: &TaskRecord| if let Phase::Placed(run) = task.phase { Some((*task, run)) } else { None };
        self.tasks.values().filter_map(placed).collect()
    }
}

pub(super) fn steering(run: Run) -> Steering {
    let Limits { time, memory } = run.limits;
    let reserved = Some(run.room.memory).filter(|&reserved| memory != Some(reserved));
    let saves_within =
        run.saving.filter(|_| run.eviction.is_some() && !run.is_requeued()).map(|it| it.within);
    Steering { time, memory, reserved, is_gathering: false, course: run.course, saves_within }
}

impl Engine {
    /// The task of a run, whether the run is placed or was given up for lost.
    pub(super) fn task_of(&self, id: RunId) -> Option<(TaskRecord, Run)> {
        let entry = self.runs.get(&id)?;
        let task = *self.jobs.get(&entry.job)?.tasks.get(&entry.index)?;
        Some((task, task.phase.run()?))
    }

    pub(super) fn set_phase(&mut self, now: Moment, task: TaskRecord, phase: Phase) {
        self.put_task(now, TaskRecord { phase, ..task });
    }

    pub(super) fn put_task(&mut self, now: Moment, task: TaskRecord) {
        self.book_if_left(task);
        self.note_end_of_wait(now, task);
        let Some(job) = self.jobs.get_mut(&task.job) else { return };
        job.record.untouched.remove(task.index);
        if job.again.remove(&task.index) && !matches!(task.phase, Phase::Queued { held: false, .. }) {
            self.accounting.requeued.remove(&(task.job, task.index));
        }
        let (mut watched, mut freed, mut taken) = (None, 0, 0);
        if let Some(before) = job.tasks.remove(&task.index) {
            *job.counts.get_mut(before.phase.state()) -= 1;
            if let Some(run) = before.phase.run() {
                let entry = self.runs.remove(&run.id);
                for &slot in entry.iter().flat_map(|entry| entry.slot.iter().chain(&entry.beside)) {
                    self.scheduler.release(slot);
                }
                freed = entry.as_ref().map_or(0, |entry| entry.cpus);
                for node in
                    entry.iter().flat_map(|entry| &entry.beside).map(|slot| slot.node).chain([run.node])
                {
                    self.nodes.entry(node).and_modify(|node| {
                        node.runs.remove(&run.id);
                        node.power.idle_since = now;
                    });
                }
                watched = entry.filter(|_| task.phase.run().is_some_and(|next| next.id == run.id));
                if watched.is_none() {
                    job.record.gangs.remove(&run.id);
                }
            }
        }

        *job.counts.get_mut(task.phase.state()) += 1;
        if !matches!(task.phase, Phase::Ended(_)) {
            job.tasks.insert(task.index, task);
        }
        if let Phase::Queued { held: false, .. } = task.phase {
            job.again.insert(task.index);
            if job.record.is_array {
                self.accounting.requeued.entry((task.job, task.index)).or_insert(now);
            }
        }
        if let Some(run) = task.phase.run() {
            let since = run.started.filter(|_| matches!(task.phase, Phase::Placed(_)));
            let watch = watched.map(|entry| entry.watch).unwrap_or_default();
            let mut entry =
                RunEntry { job: task.job, index: task.index, slot: None, beside: Vec::new(), cpus: 0, watch };
            if let Some(since) = since.map(|since| (since + run.paused).min(now)) {
                let gang = job.record.gangs.get(&run.id);
                let mut need = held_by(job, run);
                need.is_leaving |= gang.is_some_and(|gang| gang.fate.is_some());
                let times = entry.watch.times.filter(|_| run.suspended_since.is_none());
                let slot = self.scheduler.occupy(run.node, task.job, need, since);
                (entry.slot, entry.cpus) = (
                    Some(times.map_or(slot, |times| self.scheduler.sharpen(slot, times))),
                    run.room.cpus.into(),
                );
                for &MemberRecord { node, room, devices, .. } in
                    gang.iter().flat_map(|gang| gang.members.iter().skip(1))
                {
                    let need = Need { cpus: room.cpus, memory: Some(room.memory), devices, ..need };
                    entry.beside.push(self.scheduler.occupy_beside(node, task.job, need, since));
                    entry.cpus += u64::from(room.cpus);
                }
            }
            if run.waits_behind_bridge() && matches!(task.phase, Phase::Placed(_)) {
                let (held, waiting) = (held_by(job, run), job.forwarded(&self.classes, run));
                entry.slot = Some(self.scheduler.occupy_waiting(run.node, task.job, held, waiting, now));
            }
            for node in entry.beside.iter().map(|slot| slot.node).chain([run.node]) {
                self.nodes.get_mut(&node).map(|node| node.runs.insert(run.id));
            }
            if job.record.tenancy() == Some(Tenancy::Tenant) {
                // Its cluster is charged.
                entry.cpus = 0;
            }
            taken = entry.cpus;
            self.runs.insert(run.id, entry);
        }
        if let Some(payer) = self.classes.get(job.class).map(|class| class.payer) {
            self.charge(now, payer, freed, taken);
        }
        self.waits.task_changed(&task);
        self.changes.tasks.insert((task.job, task.index), task);
        self.unsettled.insert(task.job);
    }

    /// Counts a run as begun, which is what makes it an attempt.
    pub(super) fn begin(&mut self, now: Moment, task: TaskRecord, run: Run, at: Moment) {
        let stretch = self.stretch_of(task.job, run);
        let (Some(job), Some(node)) = (self.jobs.get_mut(&task.job), self.nodes.get(&run.node)) else {
            return;
        };
        let (record, attempts) = (&mut job.record, task.attempts + 1);
        if !record.is_array {
            record.nodes.clear();
            record.expectation.iter_mut().for_each(|expectation| expectation.stretch = stretch);
        }
        let others = record.gangs.get(&run.id).into_iter().flat_map(|gang| &gang.members);
        for node in [node].into_iter().chain(others.filter_map(|member| self.nodes.get(&member.node))) {
            let is_full = record.is_array && record.nodes.len() >= limits::ARRAY_NODES;
            if !is_full && !record.nodes.contains(&node.record.name) {
                record.nodes.insert(node.record.name.clone());
            }
        }
        record.started.get_or_insert(at);
        record.attempts = record.attempts.max(attempts);
        if let Some(bridged) = record.bridged.as_mut().filter(|_| node.cluster().is_none()) {
            bridged.id = None;
        }
        let waited = run.waited + if run.started.is_none() { at - run.forwarded } else { Span::ZERO };
        let phase = Phase::Placed(Run { started: Some(at), given_up: None, waited, ..run });
        self.put_task(now, TaskRecord { attempts, phase, ..task });
    }

    /// Takes back a run that is known never to have begun. It costs no attempt.
    pub(super) fn take_back(&mut self, now: Moment, task: TaskRecord, run: Run) {
        let attempts = task.attempts - u32::from(run.started.is_some());
        self.forget_attempt(TaskRecord { attempts, ..task });
        let phase = self.phase_without_run(task.job, run, None);
        self.put_task(now, TaskRecord { attempts, phase, ..task });
        // Its wait goes on from where it began.
        let ready = run.started.unwrap_or(now.min(run.forwarded)) - run.waited;
        self.accounting.requeued.entry((task.job, task.index)).and_modify(|own| *own = ready);
        self.jobs.entry(task.job).and_modify(|job| job.record.ready = job.record.ready.min(ready));
    }

    /// Makes the job's record agree with a task whose last run has turned out not to have begun.
    pub(super) fn forget_attempt(&mut self, task: TaskRecord) {
        if let Some(job) = self.jobs.get_mut(&task.job).filter(|job| !job.record.is_array) {
            job.record.attempts = task.attempts;
            job.record.nodes.clear();
            job.record.bridged.iter_mut().for_each(|bridged| bridged.id = None);
        }
    }

    /// Where a task goes when it has to start over, given what its user last wanted of the run.
    pub(super) fn phase_without_run(&self, job: JobId, run: Run, lost: Option<Run>) -> Phase {
        let whole_array_is_suspended = self.jobs.get(&job).is_some_and(|job| job.record.suspended);
        match run.course {
            Course::Stop if run.eviction.is_some() => {
                Phase::Queued { held: run.eviction == Some(Eviction::Requeue { hold: true }), lost: None }
            }
            Course::Stop => Phase::Ended(State::Cancelled),
            Course::Suspend => {
                Phase::Queued { held: !whole_array_is_suspended && !run.yields_to_owner, lost }
            }
            Course::Run => Phase::Queued { held: false, lost },
        }
    }

    /// Records a change to a placed run, and tells its nodes.
    pub(super) fn steer(&mut self, now: Moment, task: TaskRecord, mut run: Run) {
        if run.waits_behind_bridge() {
            // What the other system was asked for cannot be changed. The order after this is in case it has begun.
            run.is_withdrawn = true;
            self.order(run.node, Order::Withdraw(run.id));
        } else if run.course == Course::Suspend {
            run.suspended_since.get_or_insert(now);
        } else {
            run.paused = run.paused + run.suspended_since.take().map_or(Span::ZERO, |since| now - since);
        }
        self.set_phase(now, task, Phase::Placed(run));
        let orders: Vec<_> = match self.gang(run.id) {
            Some(gang) => steerings(gang, run).collect(),
            None => vec![(run.node, steering(run))],
        };
        for (node, steering) in orders {
            self.order(node, Order::Steer { run: run.id, steering });
        }
    }
}
