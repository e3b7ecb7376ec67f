//! Predictions, forecasts and the history.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::learn::{
    Forget, Forgotten, HistoryPage, HistoryQuery, Import, Imported, NodeForecast, PastJob, Predicted, Profile,
};
use dandori_model::{Invalid, JobId, Submission, Target, counted, limits};
use dandori_schedule::Outlook;
use dandori_store::{HistoryFilter, Subject};
use tokio::time::{Instant, sleep};

use super::extract::{Body, Path, Query};
use super::{App, Caller, long_poll_deadline};

use crate::driver::{Core, now};
use crate::engine::Submitter;
use crate::failure::{Failure, Result};
use crate::shared::Shared;
use crate::{actions, audit, chores};

/// How many jobs deep into the queue a start is predicted. A form asks as it is filled in.
const DEPTH: usize = 1000;
const PAGE_RUNS: u32 = 5000;
/// How long a node is given to make a fresh forecast.
const SURVEY_PATIENCE: Duration = Duration::from_secs(5);
const SURVEY_POLL: Duration = Duration::from_millis(40);

/// What is expected of a job, without submitting it.
#[utoipa::path(post, path = "/v1/predictions", request_body = Submission, responses((status = OK, body = Predicted)))]
pub async fn predict(
    State(shared): App,
    caller: Caller,
    Body(mut submission): Body<Submission, { limits::SUBMISSION_BODY.0 }>,
) -> Result<Json<Predicted>> {
    super::advice::apply(&shared, &caller, &mut submission).await?;
    predict_for(&shared, &caller, &submission).await.map(Json)
}

/// The job's inputs need not have been uploaded.
pub async fn predict_for(
    shared: &Arc<Shared>,
    caller: &Caller,
    submission: &Submission,
) -> Result<Predicted> {
    submission.check()?;
    if !shared.learning.caught_up_by(long_poll_deadline()).await {
        let message = "the server is still learning from its history; try again in a minute";
        return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, message));
    }
    let description = Subject::proposed(&caller.user, submission).describe();
    let (prediction, runs) = {
        let estimator = shared.learning.estimator();
        (estimator.predict(&description, now()), estimator.runs_behind(&description))
    };
    let job = crate::slurm::resolve_dependencies(shared, submission.clone()).await?;
    let (asker, profile) = (caller.clone(), prediction.as_ref().map(|it| it.profile));
    let seen = shared.driver.look(move |core| {
        (profile.map(|it| core.engine.estimate(job.request, it)), propose(core, &asker, &job, profile))
    });
    let (estimate, proposal) = seen.await?;
    let mut predicted = Predicted { estimate, runs, ..Predicted::default() };
    match proposal? {
        Ok(outlook) => {
            predicted.expected_start =
                shared.blocking(|_| Ok(outlook.answers(now()).into_values().next())).await?;
        }
        Err(Invalid(why)) => predicted.refusal = Some(why),
    }
    if let Some(prediction) = prediction {
        predicted.similar = visible(shared, caller.clone(), &prediction.similar).await?;
        predicted.ranges = prediction.ranges;
    }
    Ok(predicted)
}

/// Why the job would be refused, or else the outlook that tells its start.
pub(super) fn propose(
    core: &Core,
    caller: &Caller,
    submission: &Submission,
    profile: Option<Profile>,
) -> Result<std::result::Result<Outlook, Invalid>> {
    if let Some(why) = actions::priority_refusal(&core.store, caller, submission.priority)? {
        return Ok(Err(Invalid(why.into())));
    }
    let ends = actions::ends(core, &submission.after)?;
    let submitter = Submitter { user: &caller.user, account: &caller.account, parent: caller.job };
    let outlook = |()| core.engine.propose(core.now, submitter, (submission, profile), &ends, DEPTH);
    Ok(core.engine.admit(submitter, submission, &ends).map(outlook))
}

/// The jobs of these runs, each once. That another's job is like this command would tell what its command is.
async fn visible(shared: &Arc<Shared>, caller: Caller, runs: &[Target]) -> Result<Vec<JobId>> {
    let mut similar = Vec::new();
    for job in runs.iter().map(|target| target.job) {
        similar.extend((!similar.contains(&job)).then_some(job));
    }
    if caller.is_admin {
        return Ok(similar);
    }
    let own = shared.read(move |reader| {
        let jobs = similar.into_iter().filter_map(|id| reader.job(id).transpose());
        let jobs = jobs.collect::<dandori_store::Result<Vec<_>>>()?;
        Ok(jobs.iter().filter(|job| job.user == caller.user).map(|job| job.id).collect())
    });
    own.await
}

/// A node's next hour, from a fresh sample if its agent is in touch.
#[utoipa::path(get, path = "/v1/nodes/{name}/forecast", params(("name" = String, Path)), responses((status = OK, body = NodeForecast)))]
pub async fn forecast(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<NodeForecast>> {
    let (asked, deadline) = (now(), Instant::now() + SURVEY_PATIENCE);
    let (name, mut has_asked) = (Arc::new(name), false);
    loop {
        let wanted = Arc::clone(&name);
        let prospect = shared.driver.look(move |core| {
            let node = core.engine.node_named(&wanted)?;
            let prospect = core.engine.prospect(asked, node)?;
            if prospect.is_stale && !has_asked {
                core.engine.ask_for_survey(node);
            }
            Some(prospect)
        });
        let unknown = || format!("there is no node {name}; `dandori nodes` lists those that there are");
        let prospect = prospect.await?.ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, unknown()))?;
        if prospect.is_stale && Instant::now() < deadline {
            has_asked = true;
            sleep(SURVEY_POLL).await;
            continue;
        }
        let silent = || {
            format!(
                "node {name} has sent no forecast; see in `dandori nodes` whether it is up, and no bridge"
            )
        };
        let mut forecast = prospect.forecast.ok_or_else(|| Failure::new(StatusCode::CONFLICT, silent()))?;
        forecast.processes.retain(|_| caller.is_admin);
        return Ok(Json(forecast));
    }
}

/// One page of the caller's history, or for an admin of everyone's. A page that is not the last may be empty.
#[utoipa::path(get, path = "/v1/history", params(HistoryQuery), responses((status = OK, body = HistoryPage)))]
pub async fn history(
    State(shared): App,
    caller: Caller,
    Query(query): Query<HistoryQuery>,
) -> Result<Json<HistoryPage>> {
    let mut past =
        shared.read(move |reader| Ok(reader.history(query.from..u64::MAX, PAGE_RUNS, false)?)).await?;
    past.jobs.retain(|job| caller.is_admin || job.description.user == caller.user);
    if past.jobs.iter().any(|job| job.description.user != caller.user) {
        caller.note_read("the history of other users");
    }
    Ok(Json(HistoryPage { jobs: past.jobs, next: (!past.is_last).then_some(past.next) }))
}

/// Adds past jobs to the history. For admins, since everyone's estimates are learned from it.
#[utoipa::path(post, path = "/v1/history", request_body = Import, responses((status = OK, body = Imported)))]
pub async fn import(
    State(shared): App,
    caller: Caller,
    Body(mut import): Body<Import>,
) -> Result<Json<Imported>> {
    caller.must_be_admin()?;
    if import.jobs.len() > limits::IMPORT_JOBS {
        return Err(Invalid(format!(
            "a request imports at most {} jobs; send the rest in another",
            limits::IMPORT_JOBS
        ))
        .into());
    }
    import.jobs.iter().try_for_each(PastJob::check)?;

    let mut imported = Imported::default();
    // In small commits, between which jobs go on starting.
    while !import.jobs.is_empty() {
        let some: Vec<_> = import.jobs.drain(..import.jobs.len().min(2000)).collect();
        let count = some.len() as u64;
        let caller = caller.clone();
        let added = shared.driver.change(move |core| {
            let added = some.into_iter().map(|job| core.store.import(job).map(u64::from));
            let added = added.sum::<dandori_store::Result<u64>>()?;
            if added > 0 {
                audit::note(core, &caller, "history import", counted(added, "past job"))?;
            }
            Ok(added)
        });
        let added = added.await?;
        imported = Imported { added: imported.added + added, known: imported.known + count - added };
        shared.learning.has_more();
    }
    Ok(Json(imported))
}

/// Takes runs out of the history, and unlearns them.
#[utoipa::path(post, path = "/v1/history/forget", request_body = Forget, responses((status = OK, body = Forgotten)))]
pub async fn forget(
    State(shared): App,
    caller: Caller,
    Body(forget): Body<Forget>,
) -> Result<Json<Forgotten>> {
    let whose = if caller.is_admin { "of all users" } else { "their own" };
    let detail = match &forget {
        Forget::All => format!("all past jobs, {whose}"),
        Forget::Imported => format!("the imported jobs, {whose}"),
        Forget::Jobs(jobs) => {
            jobs.iter().fold(format!("jobs, {whose}:"), |text, job| text + &format!(" {job}"))
        }
    };
    let filter = HistoryFilter {
        user: (!caller.is_admin).then(|| caller.user.clone()),
        only_imported: forget == Forget::Imported,
        jobs: if let Forget::Jobs(jobs) = forget { Some(jobs.into_iter().collect()) } else { None },
    };
    // Forgetting takes many commits, so the entry goes ahead of them.
    shared.driver.free_room(move |core| audit::note(core, &caller, "history forget", detail.clone())).await?;
    // On a task of its own, so that the model is rebuilt even if the caller hangs up.
    let forgetting = tokio::spawn(async move {
        let places = shared.read_now(|reader| Ok(reader.history_places()?))?;
        let runs = chores::forget(&shared, places, filter).await;
        if !matches!(runs, Ok(0)) {
            shared.learning.has_less();
            shared.trash.notify_one();
        }
        runs
    });
    let runs = forgetting.await.unwrap_or_else(|_| Err(Failure::stopping()))?;
    Ok(Json(Forgotten { runs }))
}
