//! Submitting, listing, showing and changing jobs.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use dandori_model::advice::Advised;
use dandori_model::api::{Action, ActionReport, ActionRequest, JobPage, JobQuery, TaskPage, TaskQuery};
use dandori_model::cluster::Membership;
use dandori_model::learn::Profile;
use dandori_model::search::LOOK_AT;
use dandori_model::{Invalid, Job, JobDetail, JobId, Submission, Target, Tasks, limits};
use dandori_store::search::{Found, Name, Search};
use dandori_store::{JobRecord, Line, Scan, Spec, Subject};

use super::extract::{Body, Path, Query};
use super::{App, Caller};
use crate::driver::{Core, now};
use crate::engine::Submitter;
use crate::failure::Result;
use crate::shared::Shared;
use crate::{actions, views};

/// How many jobs deep into the queue expected starts are worked out. A submit must stay quick however long the
/// queue is, and a list looks about as deep as it is long.
const DEPTH_FOR_SUBMIT: usize = 50;
const DEPTH_FOR_A_LISTED_JOB: usize = 3;
const DEPTH_FOR_SHOW: usize = 10_000;
/// How long a submit waits for the jobs that have just ended to be learned.
const LEARNING_PATIENCE: Duration = Duration::from_millis(250);
/// After this many runs of a program, the last one is not worth waiting for.
const WELL_KNOWN: u64 = 20;

/// Submits a job. The answer comes once it is on disk.
#[utoipa::path(post, path = "/v1/jobs", request_body = Submission, responses((status = OK, body = JobDetail)))]
pub async fn submit(
    State(shared): App,
    caller: Caller,
    Body(submission): Body<Submission, { limits::SUBMISSION_BODY.0 }>,
) -> Result<Json<JobDetail>> {
    submit_for(&shared, caller, submission).await.map(Json)
}

/// All that a submit does, for routes that make the submission themselves.
pub async fn submit_for(
    shared: &Arc<Shared>,
    caller: Caller,
    mut submission: Submission,
) -> Result<JobDetail> {
    submission.check()?;
    super::data::resolve(shared, &caller, &mut submission.launch).await?;
    super::packages::resolve(shared, &caller, &mut submission).await?;
    let advised = super::advice::apply(shared, &caller, &mut submission).await?.map(|(advised, _)| advised);
    let submission = crate::slurm::resolve_dependencies(shared, submission).await?;
    crate::notices::check(shared, &caller, submission.notify.as_ref())?;
    let submitter = caller.clone();
    let description = Subject::proposed(&caller.user, &submission).describe();
    let runs = shared.learning.estimator().runs_behind(&description);
    if runs < WELL_KNOWN {
        shared.learning.caught_up(LEARNING_PATIENCE).await;
    }
    let profile = shared.learning.estimator().predict(&description, now()).map(|it| it.profile);
    let is_sampled = shared.settings.trace_every > 0 && fastrand::u32(..shared.settings.trace_every) == 0;
    let id = shared
        .driver
        .change(move |core| add(core, &submitter, submission, profile, advised, is_sampled))
        .await?;
    detail(shared, caller, id.into(), DEPTH_FOR_SUBMIT).await
}

fn add(
    core: &mut Core,
    caller: &Caller,
    mut submission: Submission,
    profile: Option<Profile>,
    advised: Option<Advised>,
    is_sampled: bool,
) -> Result<JobId> {
    if let Some(key) = &submission.key
        && let Some(known) = core.store.job_with_key(&caller.user, key)?
    {
        return Ok(known);
    }
    caller.confirm(&core.store)?;
    if let Some(why) = actions::priority_refusal(&core.store, caller, submission.priority)? {
        return Err(caller.refuse(why));
    }
    if !submission.after.is_empty() {
        core.flush()?;
    }
    let ends = actions::ends(core, &submission.after)?;
    let submitter = Submitter { user: &caller.user, account: &caller.account, parent: caller.job };
    core.engine.admit(submitter, &submission, &ends)?;
    if is_sampled && submission.tasks == Tasks::One && submission.launch.cluster != Some(Membership::Holds) {
        // Unless only a bridge could take it.
        submission.launch.trace = true;
        submission.launch.trace = core.engine.admit(submitter, &submission, &ends).is_ok();
    }
    super::files::attach(core, caller, core.engine.next_job(), &submission.launch)?;
    super::data::attach(core, caller, core.engine.next_job(), &submission.launch)?;
    crate::notices::attach(core, caller, core.engine.next_job(), submission.notify.as_ref())?;
    if let Some(lock) = submission.launch.packages.as_ref().and_then(|wish| wish.lock) {
        core.store.add_package_request(&caller.user, core.engine.next_job(), lock)?;
    }
    let (id, indices) = core.engine.submit(core.now, submitter, &submission, &ends);
    core.engine.expect(id, profile);
    let mut spec = Spec {
        largest_line: Line::largest(&submission),
        line_sizes: submission.line_sizes,
        comment: submission.comment,
        form: submission.form,
        advised,
        input_sizes: submission.input_sizes,
        launch: submission.launch,
        indices,
        has_lines: matches!(submission.tasks, Tasks::Lines { .. }),
    };
    core.store.add_spec(id, &caller.user, submission.key.as_deref(), &mut spec)?;
    if let Tasks::Lines { text, .. } = &submission.tasks {
        core.store.add_lines(id, &text.0)?;
    }
    Ok(id)
}

/// One page of jobs, in order of id.
#[utoipa::path(get, path = "/v1/jobs", params(JobQuery), responses((status = OK, body = JobPage)))]
pub async fn list(
    State(shared): App,
    caller: Caller,
    Query(query): Query<JobQuery>,
) -> Result<Json<JobPage>> {
    let limit = page_size(query.limit);
    let scan = Scan { from: query.from, newest_first: query.newest_first, limit };
    let look_at = query.look_at.unwrap_or(LOOK_AT).clamp(1, LOOK_AT);
    let search = search_for(&caller, query)?;
    let page = shared.read(move |reader| {
        let Found { jobs: records, next } = reader.search(&search, scan, look_at)?;
        let view = |record| {
            let (is_open, shows_name) = (caller.sees_all_of(&record), shows_name(&caller, &record));
            let mut job = views::job(reader, record)?;
            // A reason can name the program and its files.
            job.verdict.reason.take_if(|_| !is_open);
            job.name.retain(|_| shows_name);
            Ok(job)
        };
        Ok(JobPage { jobs: records.into_iter().map(view).collect::<Result<_>>()?, next })
    });
    let mut page = page.await?;
    explain(&shared, &mut page.jobs, DEPTH_FOR_A_LISTED_JOB * limit as usize).await?;
    Ok(Json(page))
}

/// A name that was not chosen is that of the program.
fn shows_name(caller: &Caller, job: &JobRecord) -> bool {
    job.is_named || caller.sees_all_of(job)
}

fn search_for(caller: &Caller, query: JobQuery) -> std::result::Result<Search, Invalid> {
    let name = match (query.name, query.search) {
        (Some(_), Some(_)) => return Err(Invalid("give `name` or `search`, and not both".into())),
        (_, Some(part)) if part.len() > limits::NAME_BYTES => {
            return Err(Invalid(format!("no name is over {} bytes; search for less", limits::NAME_BYTES)));
        }
        (whole, part) => whole.map(Name::Whole).or(part.map(|part| Name::Part(part.to_lowercase()))),
    };
    Ok(Search {
        user: query.user.or_else(|| (!query.everyone).then(|| caller.user.clone())),
        name,
        state: query.state,
        only_unfinished: !query.all && query.state.is_none(),
        queue: query.queue,
        project: query.project,
        // A name that is not shown cannot be searched for either.
        stranger: (!caller.is_admin).then(|| caller.user.clone()),
    })
}

/// One job, or one task of an array.
#[utoipa::path(get, path = "/v1/jobs/{id}", params(("id" = Target, Path)), responses((status = OK, body = JobDetail)))]
pub async fn show(State(shared): App, caller: Caller, Path(target): Path<Target>) -> Result<Json<JobDetail>> {
    detail(&shared, caller, target, DEPTH_FOR_SHOW).await.map(Json)
}

async fn detail(shared: &Arc<Shared>, caller: Caller, target: Target, depth: usize) -> Result<JobDetail> {
    let mut detail = shared.read_now(|reader| {
        let (job, task) = views::find(reader, target)?;
        caller.may_use(&job)?;
        views::detail(reader, job, task)
    })?;
    explain(shared, std::slice::from_mut(&mut detail.job), depth).await?;
    Ok(detail)
}

/// Adds why each job waits, and when it should start.
async fn explain(shared: &Arc<Shared>, jobs: &mut [Job], depth: usize) -> Result<()> {
    let mut unfinished: Vec<_> = jobs.iter_mut().filter(|job| !job.state.is_finished()).collect();
    if unfinished.is_empty() {
        return Ok(());
    }
    let targets: Vec<_> = unfinished.iter().map(|job| Target { job: job.id, task: job.task }).collect();
    let (explanations, outlook) =
        shared.driver.look(move |core| core.engine.explain(core.now, &targets, depth)).await?;
    let starts = if outlook.is_empty() {
        Default::default()
    } else {
        shared.blocking(|_| Ok(outlook.answers(now()))).await?
    };
    for (job, explanation) in unfinished.iter_mut().zip(explanations) {
        // A job may have started since it was read.
        let is_queued = job.state == dandori_model::State::Queued;
        // Or it may have been sent back, by a node that cannot run it.
        let is_one_task = !job.is_array || job.task.is_some();
        let waiting =
            explanation.waiting.filter(|_| !is_one_task || job.state != dandori_model::State::Running);
        job.waiting = waiting.or(is_queued.then_some(dandori_model::Wait::Starting));
        let planned = explanation.question.and_then(|question| starts.get(&question)).copied();
        job.expected_start = explanation.expected_start.or(planned);
        job.remote_id = explanation.remote_id.or(job.remote_id.take().filter(|_| job.started.is_some()));
        let seconds = job.estimate.and_then(|estimate| estimate.seconds).or(job.request.time);
        let planned_end =
            job.expected_start.zip(seconds).filter(|_| is_one_task).map(|(start, span)| start + span);
        job.expected_end = explanation.expected_end.or(planned_end);
        job.verdict.reason = match &job.waiting {
            _ if let Some(stopping) = explanation.stopping => Some(stopping.to_string()),
            Some(wait) if job.state == dandori_model::State::Running => {
                Some(format!("Its next task waits. {wait}"))
            }
            wait => wait.as_ref().map(ToString::to_string),
        };
        if let Some(node) = explanation.silent_node {
            let silence = format!("Node {node} is not in touch, so its processes there go on as they were.");
            job.verdict.reason =
                Some(job.verdict.reason.take().map_or(silence.clone(), |it| format!("{it} {silence}")));
        }
    }
    Ok(())
}

/// One page of a job's tasks, in order of index.
#[utoipa::path(get, path = "/v1/jobs/{id}/tasks", params(("id" = JobId, Path), TaskQuery), responses((status = OK, body = TaskPage)))]
pub async fn tasks(
    State(shared): App,
    caller: Caller,
    Path(id): Path<JobId>,
    Query(query): Query<TaskQuery>,
) -> Result<Json<TaskPage>> {
    let limit = page_size(query.limit);
    let page = shared.read(move |reader| {
        let job = views::whole_job(reader, id)?;
        caller.may_use(&job)?;
        // Successes have no index, so the search for them ends with the last that there is.
        let most =
            if query.state == Some(dandori_model::State::Succeeded) { job.tasks.succeeded } else { u64::MAX };
        let mut records =
            reader.tasks(&job, query.state, query.from, most.min(u64::from(limit) + 1) as u32)?;
        let next = (records.len() > limit as usize).then(|| records.pop()).flatten().map(|task| task.index);
        Ok(TaskPage {
            tasks: records.iter().map(|task| views::task(reader, &job, task)).collect::<Result<_>>()?,
            next,
        })
    });
    page.await.map(Json)
}

/// Cancels, holds, releases, suspends, resumes, retries, requeues, signals, updates or purges jobs.
#[utoipa::path(post, path = "/v1/actions", request_body = ActionRequest, responses((status = OK, body = ActionReport)))]
pub async fn act(
    State(shared): App,
    caller: Caller,
    Body(request): Body<ActionRequest>,
) -> Result<Json<ActionReport>> {
    if let Action::Signal { signal, .. } = request.action {
        dandori_model::slurm::check_signal(signal)?;
    }
    let is_purge = matches!(request.action, Action::Purge { .. });
    let act = move |core: &mut Core| actions::act(core, &caller, &request.select, &request.action);
    if !is_purge {
        return shared.driver.change(act).await.map(Json);
    }
    let report = shared.driver.free_room(act).await?;
    shared.trash.notify_one();
    Ok(Json(report))
}

pub fn page_size(asked: Option<u32>) -> u32 {
    asked.unwrap_or(limits::PAGE_ROWS).clamp(1, limits::PAGE_ROWS)
}
