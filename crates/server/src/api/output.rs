//! Output, on its way up from nodes and out to users.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use dandori_model::api::{LogQuery, PieceQuery, SKIPPED_HEADER, Stored};
use dandori_model::{Invalid, JobId, NodeId, RunId, Stream, Target, counted, limits};

use super::auth::NodeCaller;
use super::extract::{Chunk, Path, Query};
use super::{App, Caller, long_poll_deadline, piece};
use crate::failure::{Failure, Result};
use crate::logs::{LogReader, Piece};
use crate::shared::Shared;
use crate::views;

/// Up to 1 MiB of a job's output. If there is more, the `dandori-next` header holds the cursor to ask with.
#[utoipa::path(get, path = "/v1/jobs/{id}/logs", params(("id" = Target, Path), LogQuery), responses(
    (status = OK, body = [u8], content_type = "application/octet-stream", headers(("dandori-next" = String), ("dandori-skipped" = u64))),
))]
pub async fn logs(
    State(shared): App,
    caller: Caller,
    Path(target): Path<Target>,
    Query(query): Query<LogQuery>,
) -> Result<Response> {
    let target = shared.read_now(|reader| Ok(crate::slurm::resolve(reader, target)?))?;
    let (deadline, mut listener) = (long_poll_deadline(), shared.signals.listen(target.job));
    let (mut asked, mut skipped) = ((caller, query), 0);
    loop {
        let found;
        (found, asked) =
            shared.blocking(move |shared| Ok((read(shared, &asked.0, target, &asked.1)?, asked))).await?;
        skipped += found.skipped;
        if !(found.has_caught_up && found.bytes.is_empty() && listener.news(deadline).await) {
            let skipped = (skipped > 0).then(|| [(SKIPPED_HEADER, skipped.to_string())]);
            return Ok((skipped, piece(found.bytes, found.next)).into_response());
        }
        asked.1.cursor = found.next;
    }
}

fn read(shared: &Shared, caller: &Caller, target: Target, query: &LogQuery) -> Result<Piece> {
    loop {
        let (job, piece) = shared.read_now(|reader| {
            let (job, task) = views::find(reader, target)?;
            caller.may_use(&job)?;
            if query.tail.is_some() && job.is_array && task.is_none() {
                return Err(Invalid(format!("`tail` is for one task; name one, as in {target}_INDEX")).into());
            }
            let attempts = task.map_or(job.attempts, |task| task.attempts);
            if let Some(number) =
                query.attempt.filter(|&number| number == 0 || (number > attempts && !query.follow))
            {
                let message = format!(
                    "{target} has had {}, so there is no attempt {number}",
                    counted(attempts, "attempt")
                );
                return Err(Failure::new(StatusCode::NOT_FOUND, message));
            }
            LogReader { reader, streams: &shared.streams, query }.piece(&job, task).map(|piece| (job, piece))
        })?;
        // A follower comes back to where it stopped. Anyone else would miss the output for good.
        let doubtful = piece.found_no_file.iter().filter(|_| !query.follow);
        let mut has_ended = false;
        for task in doubtful {
            has_ended |=
                shared.read_now(|reader| Ok(reader.attempt(job.id, task.index, task.attempts)?.is_some()))?;
        }
        if !has_ended {
            return Ok(piece);
        }
    }
}

/// For nodes: stores a piece of a run's output.
#[utoipa::path(
    put,
    path = "/v1/agent/runs/{run}/output/{stream}",
    params(("run" = RunId, Path), ("stream" = Stream, Path), PieceQuery),
    request_body(content = [u8], content_type = "application/octet-stream"),
    responses((status = OK, body = Stored)),
)]
pub async fn upload(
    State(shared): App,
    NodeCaller(node): NodeCaller,
    Path((run, stream)): Path<(RunId, Stream)>,
    Query(at): Query<PieceQuery>,
    Chunk(bytes): Chunk,
) -> Result<Json<Stored>> {
    // A run keeps the limit that it started with, which may have been the default.
    let limit = shared.settings.output_limit.max(limits::DEFAULT_OUTPUT) + limits::CHUNK;
    let Some(job) = job_of_run(&shared, node, run).await?.filter(|_| at.offset <= limit.0) else {
        return Ok(Json(Stored { length: 0, closed: true }));
    };
    let length = shared
        .blocking(move |shared| Ok(shared.streams.output(job, run, stream).append(at.offset, &bytes)?))
        .await?;
    shared.signals.send([job]);
    Ok(Json(Stored { length, closed: false }))
}

/// A node may touch only what it was assigned.
pub async fn job_of_run(shared: &Arc<Shared>, node: NodeId, run: RunId) -> Result<Option<JobId>> {
    shared
        .driver
        .look(move |core| core.engine.run(run).filter(|&(.., on)| on == node).map(|(job, ..)| job.id))
        .await
}
