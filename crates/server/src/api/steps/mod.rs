//! The routes of steps. `dandori_model::steps` has the protocol.

mod relay;

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::steps::{
    Collected, Collection, End, Frame, PARCEL_BODY, Parcel, Receipt, TERMINAL, Venue, VenueQuery,
};
use dandori_model::{Invalid, JobId, NodeId, RunId, State as JobState, limits};
use relay::Visit;
use tokio::time::Instant;

pub use relay::Relay;

use super::extract::{Body, Query};
use super::routing::routes;
use super::{App, Caller, Routes, long_poll_deadline};
use crate::engine::Engine;
use crate::failure::{Failure, Result};
use crate::shared::Shared;
use crate::{audit, views};

/// An order is lost while its node is out of touch, so it is given again this often until the worker calls.
const ORDER_AGAIN: Duration = Duration::from_secs(1);
/// How long an end may be absent, in node timeouts. If its node was cut off, the job is given up first.
const PATIENCE: f64 = 2.0;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(venue)).routes(routes!(send)).routes(routes!(collect))
}

/// The run and the nodes of a job that is running.
#[utoipa::path(get, path = "/v1/steps/venue", params(VenueQuery), responses((status = OK, body = Option<Venue>)))]
async fn venue(
    State(shared): App,
    caller: Caller,
    Query(query): Query<VenueQuery>,
) -> Result<Json<Option<Venue>>> {
    let Some(target) = query.job else {
        let run =
            caller.run.ok_or_else(|| Invalid("this is not inside a job; name one with --job".into()))?;
        return Ok(Json(Some(venue_of(&shared, caller, move |_| Some(run)).await?.ok_or_else(over)?)));
    };
    let target = shared.read_now(|reader| Ok(crate::slurm::resolve_to_task(reader, target)?))?;
    let (deadline, mut listener) = (long_poll_deadline(), shared.signals.listen(target.job));
    loop {
        if let Some(venue) = venue_of(&shared, caller.clone(), move |engine| engine.run_of(target)).await? {
            return Ok(Json(Some(venue)));
        }
        let (job, task) = shared.read(move |reader| views::find(reader, target)).await?;
        caller.may_use(&job)?;
        if job.is_array && task.is_none() {
            return Err(Invalid(format!("job {target} is an array; name one task, as in {target}_1")).into());
        }
        if job.state.is_finished() {
            let message = format!("job {} has ended, and steps run only in a running job", job.id);
            return Err(Failure::new(StatusCode::GONE, message));
        }
        if !query.wait {
            let message = format!("job {target} is not running; `dandori why {target}` tells why");
            return Err(Failure::new(StatusCode::CONFLICT, message));
        }
        if !listener.news(deadline).await {
            return Ok(Json(None));
        }
    }
}

async fn venue_of(
    shared: &Shared,
    caller: Caller,
    find: impl FnOnce(&Engine) -> Option<RunId> + Send + 'static,
) -> Result<Option<Venue>> {
    let found = shared.driver.look(move |core| {
        let run = find(&core.engine)?;
        let (job, ..) = core.engine.run(run)?;
        let nodes = core.engine.nodes_of(run).into_iter().map(|(_, name)| name).collect();
        Some(caller.may_use(job).map(|()| Venue { job: job.id, run, nodes }))
    });
    found.await?.transpose()
}

fn over() -> Failure {
    Failure::new(StatusCode::GONE, "the job has ended, or has lost its nodes")
}

/// What the engine says of an end that may take part.
struct Standing {
    run: RunId,
    job: JobId,
    /// Where a caller's step runs.
    node: Option<(NodeId, String)>,
    is_owner: bool,
    is_suspended: bool,
}

async fn standing(shared: &Shared, caller: &Caller, end: End) -> Result<Standing> {
    let Some(run) = end.to.map(|to| to.run).or(caller.run) else {
        return Err(caller.refuse("only a process of the job can work on its steps; to call one, give `to`"));
    };
    let caller = caller.clone();
    let standing = shared.driver.look(move |core| {
        let (job, ..) = core.engine.run(run).ok_or_else(over)?;
        caller.may_use(job)?;
        let is_owner = job.user == caller.user;
        if end.step == TERMINAL && !is_owner {
            let message =
                format!("the terminal of job {} is {}'s alone; use `dandori exec`", job.id, job.user);
            return Err(caller.refuse(&message));
        }
        let node = end.to.map(|to| {
            let node = core.engine.nodes_of(run).into_iter().nth(to.place as usize);
            node.ok_or_else(|| Invalid(format!("job {} has no node in place {}", job.id, to.place)))
        });
        let is_suspended = job.state == JobState::Suspended || job.tasks.suspended > 0;
        Ok(Standing { run, job: job.id, node: node.transpose()?, is_owner, is_suspended })
    });
    standing.await?
}

fn visit<'a>(shared: &'a Shared, caller: &Caller, end: End, run: RunId, number: u64) -> Result<Visit<'a>> {
    match end.to {
        Some(to) => shared.relay.caller(&caller.user, to, end.step, number == 0),
        None => Ok(shared.relay.worker(run, end.step)),
    }
}

fn hold(shared: &Shared) -> Duration {
    shared.settings.node_timeout.times(1.0 / 3.0).min(limits::LONG_POLL).into()
}

/// Hands a parcel to the other end of a step. It is held until that end asks for the next, or for a while.
#[utoipa::path(post, path = "/v1/steps/send", request_body = Parcel, responses((status = OK, body = Receipt)))]
async fn send(
    State(shared): App,
    caller: Caller,
    Body(parcel): Body<Parcel, { PARCEL_BODY.0 }>,
) -> Result<Json<Receipt>> {
    let standing = standing(&shared, &caller, parcel.from).await?;
    let mut visit = visit(&shared, &caller, parcel.from, standing.run, parcel.number)?;
    // A worker heeds only the first.
    if let Some(Frame::Start(start)) = parcel.frames.iter().find(|frame| matches!(frame, Frame::Start(_))) {
        start.check()?;
        if !standing.is_owner && !visit.is_audited() {
            let node = standing.node.map(|(_, name)| name).unwrap_or_default();
            let detail = format!("in job {} on {node}", standing.job);
            shared.driver.change(move |core| audit::note(core, &caller, "exec", detail)).await?;
            visit.set_audited();
        }
    }
    let is_delivered = visit.send(parcel.number, parcel.frames, Instant::now() + hold(&shared)).await;
    Ok(Json(Receipt { is_delivered }))
}

/// Waits for a parcel from the other end of a step. A caller's first request has the node start the worker.
#[utoipa::path(post, path = "/v1/steps/collect", request_body = Collection, responses((status = OK, body = Collected)))]
async fn collect(
    State(shared): App,
    caller: Caller,
    Body(Collection { by, number, wait }): Body<Collection, { PARCEL_BODY.0 }>,
) -> Result<Json<Collected>> {
    let Standing { run, job, node, .. } = standing(&shared, &caller, by).await?;
    let mut visit = visit(&shared, &caller, by, run, number)?;
    visit.confirm(number);
    if !wait {
        return Ok(Json(Collected::Nothing));
    }
    let mut span = hold(&shared);
    let awaits_worker = by.to.is_some() && number == 0;
    if let Some((node, _)) = node.filter(|_| awaits_worker && by.step != TERMINAL && visit.is_alone()) {
        shared.driver.look(move |core| core.engine.order_step(node, run, by.step)).await?;
        span = span.min(ORDER_AGAIN);
    }
    let frames = tokio::select! {
        biased;
        frames = visit.collect(number, Instant::now() + span) => frames,
        // The run's own processes end with it, and need not be told.
        failure = end_of(&shared, job, run), if caller.run != Some(run) => return Err(failure),
    };
    if let Some(frames) = frames {
        return Ok(Json(Collected::Frames(frames)));
    }
    // A terminal comes only after the job's files, which may take long.
    let is_excused = !visit.is_alone()
        || awaits_worker && by.step == TERMINAL
        || standing(&shared, &caller, by).await?.is_suspended;
    let patience = shared.settings.node_timeout.times(PATIENCE);
    Ok(Json(if is_excused { Collected::Nothing } else { Collected::Absent { span: span.into(), patience } }))
}

/// Completes when the run is over.
async fn end_of(shared: &Arc<Shared>, job: JobId, run: RunId) -> Failure {
    let mut listener = shared.signals.listen(job);
    loop {
        match shared.driver.look(move |core| core.engine.run(run).is_some()).await {
            Ok(true) => listener.news(long_poll_deadline()).await,
            Ok(false) => return over(),
            Err(failure) => return failure,
        };
    }
}
