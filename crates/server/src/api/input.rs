//! What `run` forwards from its stdin. It is kept in a file, so that a later attempt reads the same input.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use dandori_model::api::{PieceQuery, Stored};
use dandori_model::{Input, Invalid, JobId, RunId, limits};
use dandori_store::StreamFile;

use super::auth::NodeCaller;
use super::extract::{Chunk, Path, Query};
use super::output::job_of_run;
use super::{App, Caller, long_poll_deadline, piece};
use crate::failure::{Failure, Result};
use crate::shared::Shared;
use crate::views;

/// How far nodes have read the long inputs that are still coming in.
#[derive(Default)]
pub struct InputReaders(Mutex<HashMap<JobId, u64>>);

impl InputReaders {
    fn offsets(&self) -> MutexGuard<'_, HashMap<JobId, u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Adds a piece to the input of a job that was submitted with `stdin` set to `forwarded`. While the job is far
/// behind with reading, the request is held, and may then take nothing.
#[utoipa::path(
    put,
    path = "/v1/jobs/{id}/input",
    params(("id" = JobId, Path), PieceQuery),
    request_body(content = [u8], content_type = "application/octet-stream"),
    responses((status = OK, body = Stored)),
)]
pub async fn forward(
    State(shared): App,
    caller: Caller,
    Path(id): Path<JobId>,
    Query(at): Query<PieceQuery>,
    Chunk(bytes): Chunk,
) -> Result<Json<Stored>> {
    let (deadline, mut listener, file) =
        (long_poll_deadline(), shared.signals.listen(id), shared.streams.input(id));
    let end = at.offset.saturating_add(bytes.len() as u64);
    if end > limits::INPUT.0 {
        return Err(Invalid(format!(
            "at most {} of input is forwarded; use --stdin with a file",
            limits::INPUT
        ))
        .into());
    }
    loop {
        let closed = has_ended(&shared, &caller, id)? || ask(&shared, &file, StreamFile::is_closed).await?;
        let read = shared.inputs.offsets().get(&id).copied().unwrap_or(0);
        if !closed && at.offset <= read + limits::INPUT_AHEAD.0 {
            break;
        }
        if closed || !listener.news(deadline).await {
            shared.inputs.offsets().retain(|&job, _| job != id || !closed);
            return Ok(Json(Stored { length: ask(&shared, &file, StreamFile::length).await?, closed }));
        }
    }
    let stored = shared.blocking(move |_| {
        let length = file.append(at.offset, &bytes)?;
        let closed = at.last && length == end;
        if closed {
            file.close()?;
        }
        Ok(Stored { length, closed })
    });
    let mut stored = stored.await?;
    // A job that has ended meanwhile has taken its file with it.
    stored.closed |= stored.length < at.offset && has_ended(&shared, &caller, id)?;
    shared.inputs.offsets().retain(|&job, _| job != id || !stored.closed);
    shared.signals.send([id]);
    Ok(Json(stored))
}

/// The file may be in a bucket.
async fn ask<T: Send + 'static>(
    shared: &Arc<Shared>,
    file: &StreamFile,
    question: fn(&StreamFile) -> dandori_store::Result<T>,
) -> Result<T> {
    let file = file.clone();
    shared.blocking(move |_| Ok(question(&file)?)).await
}

fn has_ended(shared: &Arc<Shared>, caller: &Caller, id: JobId) -> Result<bool> {
    shared.read_now(|reader| {
        let job = views::whole_job(reader, id)?;
        caller.may_use(&job)?;
        if reader.spec(id)?.launch.stdin != Input::Forwarded {
            return Err(Invalid(format!(
                "job {id} takes no input; submit it with `stdin` set to `forwarded`"
            ))
            .into());
        }
        Ok(job.state.is_finished())
    })
}

/// For nodes: waits for a piece of a run's forwarded input. The last one has no `dandori-next` header.
#[utoipa::path(get, path = "/v1/agent/runs/{run}/input", params(("run" = RunId, Path), PieceQuery), responses(
    (status = OK, body = [u8], content_type = "application/octet-stream", headers(("dandori-next" = u64))),
))]
pub async fn fetch(
    State(shared): App,
    NodeCaller(node): NodeCaller,
    Path(run): Path<RunId>,
    Query(at): Query<PieceQuery>,
) -> Result<Response> {
    let over = || Failure::new(StatusCode::NOT_FOUND, format!("run {run} is over"));
    let job = job_of_run(&shared, node, run).await?.ok_or_else(over)?;
    let (deadline, mut listener, file) =
        (long_poll_deadline(), shared.signals.listen(job), shared.streams.input(job));
    if at.offset > 0 && !ask(&shared, &file, StreamFile::is_closed).await? {
        shared.inputs.offsets().insert(job, at.offset);
        shared.signals.send([job]);
    }
    loop {
        let file = file.clone();
        let found = shared.blocking(move |_| {
            // Asked first: once it is closed, nothing more can come.
            let (closed, mut bytes) = (file.is_closed()?, Vec::new());
            let taken = file.read(at.offset, limits::CHUNK.as_usize(), &mut bytes)?;
            Ok((bytes, (!closed || taken == limits::CHUNK.as_usize()).then_some(at.offset + taken as u64)))
        });
        let (bytes, next) = found.await?;
        if next != Some(at.offset) || !listener.news(deadline).await {
            return Ok(piece(bytes, next));
        }
        job_of_run(&shared, node, run).await?.ok_or_else(over)?;
    }
}
