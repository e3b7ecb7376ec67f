//! What runs, nodes and the cluster have used over time, and nodes in detail.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::samples::{
    LoadHistory, LoadPoint, LoadQuery, NodeDetail, NodePage, NodeSearch, RunSamples, SampleQuery, StateChange,
};
use dandori_model::{Invalid, JobId, NodeId, Span, Target, limits};
use dandori_store::Reader;
use dandori_store::samples::{LONGEST_PAST, SeriesRecord};

use super::extract::{Path, Query};
use super::routing::routes;
use super::{App, Caller, Routes};
use crate::driver::{Core, now};
use crate::failure::{Failure, Result};
use crate::shared::Shared;
use crate::{samples, views};

const USUAL_PAST: Span = Span::seconds(86_400);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(job_samples))
        .routes(routes!(search_nodes))
        .routes(routes!(node_detail))
        .routes(routes!(node_load))
        .routes(routes!(cluster_load))
}

/// CPU and memory over time: of a task on each of its nodes, or of a few tasks of a whole array.
#[utoipa::path(get, path = "/v1/jobs/{id}/samples", params(("id" = Target, Path), SampleQuery), responses((status = OK, body = Vec<RunSamples>)))]
async fn job_samples(
    State(shared): App,
    caller: Caller,
    Path(target): Path<Target>,
    Query(SampleQuery { attempt }): Query<SampleQuery>,
) -> Result<Json<Vec<RunSamples>>> {
    let (job, task) = shared.read_now(|reader| views::find(reader, target))?;
    let target = views::target_of(&job, task);
    caller.may_watch(&job)?;
    let task = target.task.or((!job.is_array).then_some(0));
    // The engine first, so that a run which ends meanwhile is found in the store.
    let mut found = shared.driver.look(move |core| core.engine.going_series(target.job, task)).await?;
    found.retain(|going| attempt.is_none_or(|attempt| attempt == going.attempt));
    if found.is_empty() {
        found = shared.read(move |reader| stored_series(reader, target.job, task, attempt)).await?;
    }
    Ok(Json(found.into_iter().map(Into::into).collect()))
}

fn stored_series(
    reader: &Reader,
    job: JobId,
    task: Option<u32>,
    attempt: Option<u32>,
) -> Result<Vec<SeriesRecord>> {
    if let Some(task) = task {
        return Ok(reader.series(job, task, attempt)?);
    }
    let mut found = Vec::new();
    for task in reader.sampled_tasks(job, RunSamples::TASKS_SHOWN as u32)? {
        found.extend(reader.series(job, task, attempt)?.into_iter().next());
    }
    Ok(found)
}

/// One page of the nodes that match.
#[utoipa::path(get, path = "/v1/search/nodes", params(NodeSearch), responses((status = OK, body = NodePage)))]
async fn search_nodes(
    State(shared): App,
    _: Caller,
    Query(search): Query<NodeSearch>,
) -> Result<Json<NodePage>> {
    let (bytes, words) = (limits::NAME_BYTES, NodeSearch::MOST_WORDS);
    if search.q.len() > bytes || search.q.split_whitespace().count() > words {
        return Err(
            Invalid(format!("a search is at most {words} words and {bytes} bytes; shorten it")).into()
        );
    }
    shared.driver.look(move |core| Json(core.engine.search_nodes(&search))).await
}

fn find(core: &Core, name: &str) -> Result<NodeId> {
    core.engine.node_named(name).ok_or_else(|| {
        Failure::new(StatusCode::NOT_FOUND, format!("there is no node {name:?}; `dandori nodes` lists them"))
    })
}

/// One node, with its tasks, its last forecast and its changes of state. It never waits for the node.
#[utoipa::path(get, path = "/v1/nodes/{name}", params(("name" = String, Path)), responses((status = OK, body = NodeDetail)))]
async fn node_detail(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<NodeDetail>> {
    let is_admin = caller.is_admin;
    let seen = shared.driver.look(move |core| -> Result<_> {
        let id = find(core, &name)?;
        let detail = core.engine.node_detail(core.now, id, |job| job.is_named || caller.sees_all_of(job));
        Ok((id, detail.ok_or_else(Failure::stopping)?))
    });
    let (id, mut detail) = seen.await??;
    detail.forecast.iter_mut().for_each(|forecast| forecast.processes.retain(|_| is_admin));
    let mut changes = shared.read_now(|reader| Ok(reader.state_changes(id)?))?;
    // Some may have been stored meanwhile.
    detail.changes.retain(|change| !changes.contains(change));
    StateChange::append(&mut changes, detail.changes);
    Ok(Json(NodeDetail { changes, ..detail }))
}

/// A node's load: in the past, now, and in the next hour.
#[utoipa::path(get, path = "/v1/nodes/{name}/load", params(("name" = String, Path), LoadQuery), responses((status = OK, body = LoadHistory)))]
async fn node_load(
    State(shared): App,
    _: Caller,
    Path(name): Path<String>,
    Query(query): Query<LoadQuery>,
) -> Result<Json<LoadHistory>> {
    let seen = shared.driver.look(move |core| {
        find(core, &name)
            .map(|id| (id, core.engine.node_load(id), core.engine.load_ahead(core.now, Some(id))))
    });
    let (id, present, mut ahead) = seen.await??;
    ahead.retain(|_| present.is_some());
    Ok(Json(LoadHistory { points: past(&shared, Some(id), query).await?, present, ahead }))
}

/// The whole cluster's load: in the past, now, and in the next hour.
#[utoipa::path(get, path = "/v1/load", params(LoadQuery), responses((status = OK, body = LoadHistory)))]
async fn cluster_load(
    State(shared): App,
    _: Caller,
    Query(query): Query<LoadQuery>,
) -> Result<Json<LoadHistory>> {
    let points = past(&shared, None, query).await?;
    let present = samples::present(&shared).await?;
    Ok(Json(LoadHistory { points, present: Some(present.level), ahead: present.ahead }))
}

async fn past(shared: &Arc<Shared>, node: Option<NodeId>, query: LoadQuery) -> Result<Vec<LoadPoint>> {
    let length = query.seconds.map_or(USUAL_PAST, |seconds| Span::seconds(seconds.into()));
    if length > LONGEST_PAST {
        return Err(Invalid(format!("load is kept for {LONGEST_PAST}; ask for fewer seconds")).into());
    }
    let (from, (recent_from, recent)) = (now() - length, shared.samples.recent(node));
    let stored = from..recent_from.unwrap_or_else(now);
    let mut points = shared.read(move |reader| Ok(reader.loads(node, stored)?)).await?;
    points.extend(recent);
    points.retain(|point| point.from + point.span > from);
    Ok(points)
}
