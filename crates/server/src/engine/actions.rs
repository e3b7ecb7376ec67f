//! What users do to jobs that they have submitted.

use std::collections::BTreeMap;

use dandori_model::api::Update;
use dandori_model::wire::Course;
use dandori_model::{Invalid, JobId, Moment, NodeId, Request, Size, State, Submission, Target, Verdict};
use dandori_store::{JobRecord, Phase, Run, TaskRecord};

use super::dependencies::{broken_dependency, wish};
use super::eligibility::Terms;
use super::{Ends, Engine};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Control {
    Cancel,
    Hold,
    Release,
    Suspend,
    Resume,
}

/// Why an action changed nothing. The text goes on from the target's name, as in "job 12 is running".
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Declined {
    /// It is already as wanted.
    Already,
    /// The action is not for something in this state.
    Inapplicable(String),
    /// The action is for it, but cannot be done.
    Impossible(String),
}

impl From<Invalid> for Declined {
    fn from(invalid: Invalid) -> Self {
        Self::Impossible(format!("cannot be changed so: {invalid}"))
    }
}

fn inapplicable<T>(text: &str) -> Result<T, Declined> {
    Err(Declined::Inapplicable(text.into()))
}

impl Engine {
    pub fn control(&mut self, now: Moment, target: Target, control: Control) -> Result<(), Declined> {
        let Some(job) = self.jobs.get(&target.job) else { return inapplicable("has already ended") };
        match target.task.or((!job.record.is_array).then_some(0)) {
            Some(index) => {
                let Some(task) = job.task(index) else { return inapplicable("has already ended") };
                self.control_task(now, task, control)
            }
            None => self.control_array(now, target.job, control),
        }?;
        self.unsettled.insert(target.job);
        self.order_changed = true;
        Ok(())
    }

    fn control_task(&mut self, now: Moment, task: TaskRecord, control: Control) -> Result<(), Declined> {
        let Some(record) = self.jobs.get_mut(&task.job).map(|job| &mut job.record) else { return Ok(()) };
        let course = match (control, task.phase) {
            (Control::Cancel, Phase::Placed(run @ Run { eviction: Some(_), .. })) => {
                self.steer(now, task, Run { eviction: None, ..run });
                return Ok(());
            }
            (Control::Cancel, Phase::Placed(_)) => Course::Stop,
            (_, Phase::Placed(run)) if run.is_requeued() => {
                return inapplicable("is being requeued; try again when it is back in the queue");
            }
            (_, Phase::Placed(Run { eviction: Some(_), .. })) => {
                return inapplicable("is being evicted; try again when it is back in the queue");
            }
            (_, Phase::Placed(Run { course: Course::Stop, .. })) => {
                return inapplicable("is being cancelled");
            }
            (Control::Hold | Control::Release, Phase::Placed(run)) if run.waits_behind_bridge() => {
                // It goes back into the queue as its course says.
                if control == Control::Hold { Course::Suspend } else { Course::Run }
            }
            (Control::Suspend, Phase::Placed(run)) if run.waits_behind_bridge() && !record.suspended => {
                return inapplicable("is not running; `dandori hold` keeps it from starting");
            }
            (Control::Resume, Phase::Placed(run)) if run.waits_behind_bridge() && !record.is_array => {
                return inapplicable("is not suspended; `dandori release` lets a held job go");
            }
            (Control::Suspend, Phase::Placed(run @ Run { yields_to_owner: true, .. })) => {
                self.steer(now, task, Run { yields_to_owner: false, ..run });
                return Ok(());
            }
            (Control::Resume, Phase::Placed(Run { yields_to_owner: true, .. })) => {
                return Err(Declined::Impossible(
                    "goes on by itself when its node's owner lends the machine again".into(),
                ));
            }
            (Control::Suspend, Phase::Placed(_)) => Course::Suspend,
            (Control::Resume, Phase::Placed(_)) => Course::Run,
            (Control::Hold, Phase::Placed(_)) => {
                return inapplicable("has already started; `dandori suspend` pauses it");
            }
            (Control::Release, Phase::Placed(Run { course: Course::Suspend, .. })) => {
                return inapplicable("is suspended, not held; use `dandori resume`");
            }
            (Control::Release, Phase::Placed(_)) => return Err(Declined::Already),
            (Control::Suspend, _) => {
                return inapplicable("is not running; `dandori hold` keeps it from starting");
            }
            (Control::Resume, _) => {
                return inapplicable("is not suspended; `dandori release` lets a held job go");
            }
            (Control::Cancel, _) => {
                self.set_phase(now, task, Phase::Ended(State::Cancelled));
                return Ok(());
            }
            (Control::Hold | Control::Release, _) => {
                let held = control == Control::Hold;
                if held == (record.state_of(&task) == State::Held) {
                    return Err(Declined::Already);
                }
                if record.held && record.is_array {
                    return Err(Declined::Impossible(format!(
                        "is held with its whole array; release job {}",
                        task.job
                    )));
                }
                record.held = false;
                self.set_phase(now, task, Phase::Queued { held, lost: task.phase.run() });
                return Ok(());
            }
        };
        let run = task.phase.run().filter(|run| run.course != course).ok_or(Declined::Already)?;
        self.steer(now, task, Run { course, ..run });
        if course == Course::Run && self.is_withheld(run.id) {
            self.heed_owner(now, run.node);
        }
        Ok(())
    }

    fn control_array(&mut self, now: Moment, id: JobId, control: Control) -> Result<(), Declined> {
        let Some(job) = self.jobs.get_mut(&id) else { return Ok(()) };
        let record = &mut job.record;
        let was_done = match control {
            Control::Cancel => {
                (record.held, record.suspended) = (false, false);
                self.abandon(now, id, State::Cancelled);
                false
            }
            Control::Hold if record.tasks.queued + record.tasks.held == 0 => {
                return inapplicable("has no task left to start; `dandori suspend` pauses it");
            }
            Control::Hold => {
                let was_held = std::mem::replace(&mut record.held, true);
                self.recall(id);
                self.withdraw_all(now, id);
                return if was_held { Err(Declined::Already) } else { Ok(()) };
            }
            Control::Suspend if record.started.is_none() => {
                return inapplicable("is not running; `dandori hold` keeps it from starting");
            }
            Control::Suspend => std::mem::replace(&mut record.suspended, true),
            Control::Resume => !std::mem::take(&mut record.suspended),
            Control::Release => !std::mem::take(&mut record.held),
        };
        let tasks: Vec<_> =
            self.jobs.get(&id).into_iter().flat_map(|job| job.tasks.values()).copied().collect();
        let changed = tasks.into_iter().filter(|&task| self.control_task(now, task, control).is_ok()).count();
        if was_done && changed == 0 { Err(Declined::Already) } else { Ok(()) }
    }

    /// Queues ended tasks again: these, and with `untouched` all that have no record. `stored` is the job as the
    /// database has it, which counts only if it has ended.
    pub fn retry(
        &mut self,
        now: Moment,
        stored: JobRecord,
        tasks: Vec<TaskRecord>,
        untouched: bool,
        ends: &Ends,
    ) -> Result<(), Declined> {
        let id = stored.id;
        if !self.is_unfinished(id) {
            if let Some((dependency, end)) = broken_dependency(&stored.after, ends) {
                return Err(Declined::Impossible(match end {
                    State::Succeeded => {
                        format!("needs {}, which has succeeded; submit it anew", wish(dependency))
                    }
                    _ => format!("needs {}, which is {end}; retry that too", wish(dependency)),
                }));
            }
            let refused = |invalid| Declined::Impossible(format!("cannot run again: {invalid}"));
            self.check_access(&Terms::of(&stored)).map_err(refused)?;
            self.check_limits(stored.request, &stored.placement).map_err(refused)?;
            self.add_job(JobRecord { started: None, ended: None, verdict: Verdict::default(), ..stored });
            self.link_dependencies(id, ends);
        }
        for task in tasks {
            let Some(job) = self.jobs.get_mut(&id).filter(|job| job.task(task.index).is_none()) else {
                continue;
            };
            if !job.record.untouched.contains(task.index) {
                *job.counts.get_mut(task.phase.state()) -= 1;
            }
            self.put_task(now, TaskRecord { failures: 0, losses: 0, phase: Phase::QUEUED, ..task });
        }
        if untouched {
            self.jobs.entry(id).and_modify(|job| job.record.abandoned = None);
        }
        Ok(())
    }

    /// `stored` is as for [`Self::retry`]. A job that has ended can be changed too, ahead of a retry.
    pub fn update(&mut self, now: Moment, stored: JobRecord, update: &Update) -> Result<(), Declined> {
        let id = stored.id;
        let before = self.jobs.get(&id).map_or(stored, |job| job.record.clone());
        let after = updated(&before, update)?;
        let (old, new) = (before.request, after.request);
        let has_bridges = self.scheduler.bridges().next().is_some();
        if (old.cpus, old.memory) != (new.cpus, new.memory) || has_bridges && old.time != new.time {
            self.check_possible(new, &Terms::of(&after))?;
        }
        if (old.cpus, old.time) != (new.cpus, new.time) {
            self.check_limits(new, &after.placement)?;
        }
        if old.memory != new.memory && !before.gangs.is_empty() {
            return Err(Declined::Impossible("runs on several nodes, so its memory cannot change".into()));
        }
        let Some(placed) = self.jobs.get(&id).map(|job| job.placed()) else {
            self.changes.jobs.insert(id, after);
            return Ok(());
        };
        if !after.is_array
            && placed.iter().any(|(_, run)| !run.waits_behind_bridge())
            && (old.cores() != new.cores() || before.begin != after.begin)
        {
            return Err(Declined::Impossible(
                "has already started, so its cores and its begin cannot change".into(),
            ));
        }
        let is_fixed =
            |run: &Run| run.started.is_some() && self.is_bridge(run.node) && is_raised(run, old, new);
        if let Some((_, run)) = placed.iter().find(|(_, run)| is_fixed(run) && !after.is_array) {
            let name = self.node_name(run.node);
            return Err(Declined::Impossible(format!(
                "runs on the cluster {name}, where its limits cannot be raised"
            )));
        }
        let is_changed = |(_, run): &(TaskRecord, Run)| {
            old != new && !is_fixed(run) || before.begin != after.begin && run.waits_behind_bridge()
        };
        let changed = |(task, run)| (task, self.run_under(&after, old, run));
        let steered: Vec<_> = placed.into_iter().filter(is_changed).map(changed).collect();
        self.check_room(&after, &steered)?;
        before.begin.map(|at| self.begins.remove(&(at, id)));
        self.jobs.entry(id).and_modify(|job| job.record = after);
        if old != new {
            self.retract_trades(now, id);
        }
        if update.haste.is_some() {
            self.exchange.forget_seeker(id);
        }
        self.recall(id);
        for (task, run) in steered {
            self.steer(now, task, run);
        }
        self.unsettled.insert(id);
        self.order_changed = true;
        Ok(())
    }

    /// A run of a job whose request was `before`.
    fn run_under(&self, job: &JobRecord, before: Request, mut run: Run) -> Run {
        run.limits.time = job.request.time;
        if job.request.memory != before.memory {
            run.limits.memory = job.request.memory;
            // Without a limit it keeps the room that it has, and may grow from there.
            if let Some(limit) =
                job.request.memory.filter(|_| !job.request.exclusive && !self.is_bridge(run.node))
            {
                let class = self.jobs.get(&job.id).map(|job| job.class).unwrap_or_default();
                let needed = self.classes.need_with(class, job, Some(run.room.memory)).memory;
                (run.room.memory, run.has_outgrown) = (needed.unwrap_or(limit), false);
            }
        }
        run
    }

    /// What is stated is reserved, so running tasks get more memory only where their nodes have it free.
    fn check_room(&self, job: &JobRecord, placed: &[(TaskRecord, Run)]) -> Result<(), Declined> {
        let mut growth: BTreeMap<NodeId, Size> = BTreeMap::new();
        for &(_, run) in placed {
            let slot = self.runs.get(&run.id).and_then(|entry| entry.slot);
            let (Some(slot), Some(node)) = (slot, self.nodes.get(&run.node)) else { continue };
            let (capacity, more) = (node.record.capacity, growth.entry(run.node).or_default());
            *more = *more + (run.room.memory - self.scheduler.room(slot).memory);
            let free = (capacity - self.scheduler.reserved(run.node)).memory;
            if job.request.memory.is_some() && *more > free {
                let name = &node.record.name;
                return Err(Declined::Impossible(format!(
                    "would need {more} more memory on {name}, where {free} is free"
                )));
            }
        }
        Ok(())
    }
}

/// Whether the run would be allowed more than it was started with.
fn is_raised(run: &Run, old: Request, new: Request) -> bool {
    let (time, memory) = (run.limits.time, run.limits.memory);
    old.time != new.time && new.time.is_none_or(|new| time.is_none_or(|time| new > time))
        || old.memory != new.memory && new.memory.is_none_or(|new| memory.is_none_or(|memory| new > memory))
}

fn updated(before: &JobRecord, update: &Update) -> Result<JobRecord, Invalid> {
    let mut job = before.clone();
    if update.name.is_some() {
        job.app = Some(before.app().to_owned().into());
    }
    job.name = update.name.clone().unwrap_or(job.name);
    job.is_named |= update.name.is_some();
    job.request.cpus = update.cpus.or(job.request.cpus);
    job.request.memory = update.memory.map_or(job.request.memory, Into::into);
    job.request.time = update.time.map_or(job.request.time, Into::into);
    job.max_running = update.max_running.map_or(job.max_running, Into::into);
    job.priority = update.priority.unwrap_or(job.priority);
    job.retries = update.retries.unwrap_or(job.retries);
    job.begin = update.begin.or(job.begin);
    if let Some(haste) = update.haste {
        job.trading.get_or_insert_default().haste = haste;
    }
    Submission::check_name(&job.name)?;
    Submission::check_retries(job.retries)?;
    job.request.check()?;
    match job.max_running {
        Some(0) => {
            Err(Invalid("at least one task must be allowed to run; `dandori hold` stops them all".into()))
        }
        Some(_) if !job.is_array => Err(Invalid("--max-running is for arrays".into())),
        _ => Ok(job),
    }
}
