//! Carrying out one action on a selection of jobs. The engine holds only what has not ended, so this is where
//! it is given what the database knows.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use dandori_model::api::{Action, ActionReport, Refusal, Selection, Update};
use dandori_model::{Dependency, Input, State, Target};
use dandori_store::{JobRecord, Phase, Reader, Scan, TaskRecord};

use crate::api::Caller;
use crate::driver::Core;
use crate::engine::{Control, Declined, Ends};
use crate::failure::Result;
use crate::{audit, slurm, views};

/// So many fit into the detail of an audit entry.
const IDS_IN_AN_ENTRY: usize = 20;

type Verdict = std::result::Result<(), Declined>;

pub fn act(core: &mut Core, caller: &Caller, select: &Selection, action: &Action) -> Result<ActionReport> {
    core.flush()?;
    let is_by_id = !select.targets.is_empty();
    let mut report = ActionReport::default();
    let mut others: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for target in targets(core, caller, select, action)? {
        let target = if matches!(action, Action::Requeue { .. }) {
            slurm::own_task(core, caller, target)?
        } else {
            target
        };
        let mut refuse = |error| report.refused.push(Refusal { target, error });
        let (job, task) = match views::find(&core.store, target)
            .and_then(|found| caller.may_watch(&found.0).map(|()| found))
        {
            Ok(found) => found,
            Err(failure) if matches!(failure.status, StatusCode::NOT_FOUND | StatusCode::FORBIDDEN) => {
                refuse(failure.message);
                continue;
            }
            Err(failure) => return Err(failure),
        };
        if !is_selected(select, &job, task.as_ref()) {
            continue;
        }
        let noun = if task.is_some() { "task" } else { "job" };
        if let Action::Update(Update { priority: Some(priority), .. }) = *action
            && priority > job.priority
            && let Some(why) = priority_refusal(&core.store, caller, priority)?
        {
            refuse(format!("job {target} cannot be changed so: {why}"));
            continue;
        }
        let owner = (job.user != caller.user).then(|| job.user.clone());
        let verdict = act_on(core, job, task, action)?;
        if let (Some(owner), Ok(())) = (owner, &verdict) {
            others.entry(owner).or_default().push(target.to_string());
        }
        match verdict {
            Err(Declined::Already | Declined::Inapplicable(_)) if !is_by_id => {}
            Ok(()) | Err(Declined::Already) => report.changed.push(target),
            Err(Declined::Inapplicable(why) | Declined::Impossible(why)) => {
                refuse(format!("{noun} {target} {why}"))
            }
        }
    }
    for (owner, targets) in others {
        for some in targets.chunks(IDS_IN_AN_ENTRY) {
            audit::note(core, caller, command_of(action), format!("of {owner}: {}", some.join(" ")))?;
        }
    }
    Ok(report)
}

fn command_of(action: &Action) -> &'static str {
    match action {
        Action::Cancel => "cancel",
        Action::Hold => "hold",
        Action::Release => "release",
        Action::Suspend => "suspend",
        Action::Resume => "resume",
        Action::Retry => "retry",
        Action::Requeue { .. } => "requeue",
        Action::Signal { .. } => "signal",
        Action::Update(_) => "update",
        Action::Purge { .. } => "purge",
    }
}

/// Priority comes before fair share, so anyone could put all their work in front of everyone else's.
pub fn priority_refusal(store: &Reader, caller: &Caller, priority: i32) -> Result<Option<&'static str>> {
    let why = "only an admin may set a priority above 0; give your less urgent jobs a negative one";
    Ok((priority > 0 && !caller.is_admin && store.count_users()? > 1).then_some(why))
}

pub fn is_selected(select: &Selection, job: &JobRecord, task: Option<&TaskRecord>) -> bool {
    let state = task.map_or(job.state, |task| job.state_of(task));
    select.name.as_ref().is_none_or(|name| *name == job.name)
        && (select.states.is_empty() || select.states.contains(&state))
}

/// In order, so that a job comes after those that it depends on.
fn targets(core: &Core, caller: &Caller, select: &Selection, action: &Action) -> Result<Vec<Target>> {
    if !select.targets.is_empty() {
        let mut targets = select.targets.clone();
        targets.sort_unstable();
        targets.dedup();
        return Ok(targets);
    }
    let mut filter = caller.filter(select);
    match action {
        Action::Purge { older_than } => filter.ended_by = Some(core.now - older_than.unwrap_or_default()),
        Action::Retry => {}
        _ => filter.only_unfinished = select.states.is_empty(),
    }
    Ok(core.store.job_ids(&filter, Scan::ALL)?.into_iter().map(Target::from).collect())
}

fn act_on(core: &mut Core, job: JobRecord, task: Option<TaskRecord>, action: &Action) -> Result<Verdict> {
    let (target, state) = (views::target_of(&job, task), task.map_or(job.state, |task| job.state_of(&task)));
    let control = match action {
        Action::Update(_) | Action::Purge { .. } if task.is_some() => {
            return Ok(Err(Declined::Impossible(format!(
                "is one task, and this is for whole jobs; name job {}",
                job.id
            ))));
        }
        Action::Update(update) => return Ok(core.engine.update(core.now, job, update)),
        Action::Purge { older_than } => {
            return Ok(match job.ended {
                None => Err(Declined::Inapplicable("has not ended; cancel it first".into())),
                Some(ended) if older_than.is_some_and(|age| core.now - ended < age) => {
                    Err(Declined::Inapplicable("ended more recently than --older-than says".into()))
                }
                Some(_) => Ok(core.store.purge(job.id)?),
            });
        }
        Action::Retry => return retry(core, job, task),
        Action::Requeue { hold } => return requeue(core, job, task, *hold),
        Action::Cancel if state == State::Cancelled => return Ok(Err(Declined::Already)),
        _ if state.is_finished() => {
            return Ok(Err(Declined::Inapplicable(format!("has already ended: it {}", past(state)))));
        }
        Action::Signal { signal, audience } => {
            return Ok(core.engine.signal(core.now, target, *signal, *audience));
        }
        Action::Cancel => Control::Cancel,
        Action::Hold => Control::Hold,
        Action::Release => Control::Release,
        Action::Suspend => Control::Suspend,
        Action::Resume => Control::Resume,
    };
    Ok(core.engine.control(core.now, target, control))
}

fn past(state: State) -> String {
    if state == State::Cancelled { "was cancelled".into() } else { state.to_string() }
}

fn retry(core: &mut Core, job: JobRecord, task: Option<TaskRecord>) -> Result<Verdict> {
    let nothing = || Ok(Err(Declined::Inapplicable("has nothing that failed or was cancelled".into())));
    let (tasks, untouched) = match task {
        Some(task @ TaskRecord { phase: Phase::Ended(State::Failed | State::Cancelled), .. }) => {
            (vec![task], false)
        }
        Some(_) => return nothing(),
        None => {
            let Some(state) =
                [State::Failed, State::Cancelled].into_iter().find(|&state| job.tasks.get(state) > 0)
            else {
                return nothing();
            };
            (core.store.touched_tasks(job.id, Some(state), 0, u32::MAX)?, job.abandoned == Some(state))
        }
    };
    run_again(core, job, tasks, untouched)
}

/// Of an array, it takes all tasks that run or have ended.
fn requeue(core: &mut Core, job: JobRecord, task: Option<TaskRecord>, hold: bool) -> Result<Verdict> {
    let (target, launch) = (views::target_of(&job, task), core.store.spec(job.id)?.launch);
    if job.no_requeue {
        return Ok(Err(Declined::Impossible("was submitted with --no-requeue; submit it anew".into())));
    }
    if launch.terminal || launch.stdin == Input::Forwarded || launch.slurm.is_some_and(|it| it.interactive) {
        return Ok(Err(Declined::Impossible(
            "is attached to the command that started it; run that anew".into(),
        )));
    }
    if job.is_movable() {
        core.store.drop_checkpoints(job.id, target.task)?;
    }
    let mut ended = Vec::from_iter(task.filter(|task| matches!(task.phase, Phase::Ended(_))));
    for state in [State::Succeeded, State::Failed, State::Cancelled] {
        if task.is_none() && job.tasks.get(state) > 0 {
            ended.extend(core.store.touched_tasks(job.id, Some(state), 0, u32::MAX)?);
        }
    }
    let untouched = task.is_none() && job.abandoned.is_some();
    if ended.is_empty() && !untouched {
        return Ok(core.engine.requeue(core.now, target, hold));
    }
    if let declined @ Err(_) = run_again(core, job, ended, untouched)? {
        return Ok(declined);
    }
    // Neither may find anything left to do.
    let _ = core.engine.requeue(core.now, target, hold);
    if hold {
        core.flush()?;
        let _ = core.engine.control(core.now, target, Control::Hold);
    }
    Ok(Ok(()))
}

/// Queues these ended tasks, and with `untouched` all that have no record.
fn run_again(core: &mut Core, job: JobRecord, tasks: Vec<TaskRecord>, untouched: bool) -> Result<Verdict> {
    let Some(user) = core.store.user(&job.user)?.filter(|user| user.removed.is_none()) else {
        return Ok(Err(Declined::Impossible(format!("belongs to {}, who was removed", job.user))));
    };
    if user.account != job.account && job.ended.is_none() {
        return Ok(Err(Declined::Impossible("is still being cancelled; try again when it has ended".into())));
    }
    if core.store.spec(job.id)?.launch.stdin == Input::Forwarded {
        // Nobody is left to send more, and a part of the input must not pass for all of it.
        let why = match core.streams.input(job.id).seal() {
            Ok(true) => None,
            Ok(false) => Some("got only part of its input from `dandori run`; run it anew".into()),
            // A bucket that is away must not spoil the batch.
            Err(error) => Some(format!("cannot be retried now: {error}")),
        };
        if let Some(why) = why {
            return Ok(Err(Declined::Impossible(why)));
        }
    }
    let ends = ends(core, &job.after)?;
    Ok(core.engine.retry(core.now, JobRecord { account: user.account, ..job }, tasks, untouched, &ends))
}

/// The engine's changes must have been flushed.
pub fn ends(core: &Core, after: &[Dependency]) -> Result<Ends> {
    let store: &Reader = &core.store;
    let mut ends = Ends::new();
    for target in after.iter().map(|it| it.target()).filter(|&it| !core.engine.is_unended(it)) {
        let Some(job) = store.job(target.job)? else { continue };
        let state = match target.task {
            Some(index) => store.task(&job, index)?.filter(|_| job.is_array).map(|task| task.phase.state()),
            None => Some(job.state),
        };
        ends.extend(state.filter(|state| state.is_finished()).map(|state| (target, state)));
    }
    Ok(ends)
}
