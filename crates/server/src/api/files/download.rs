//! Files on their way out, to a job's node or to its user.

use std::sync::Arc;

use axum::Json;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use blake3::Hasher;
use dandori_model::files::{
    Collected, ContentsQuery, Hash, Manifest, Piece, ResultPage, ResultQuery, RunFiles,
};
use dandori_model::{JobId, Target};
use dandori_store::{Reader, StoredResult, Whereat};

use super::feed::{Feed, body_of, damaged, find, verify};
use super::{hash_of_manifest, run_of};
use crate::api::extract::{Path, Query};
use crate::api::{App, Caller};
use crate::failure::{Failure, Result};
use crate::shared::Shared;
use crate::views;

/// Results in one page, each perhaps with its files inside it.
const PAGE: u32 = 250;

/// For a job's token: what its run is to fetch and to bring back.
#[utoipa::path(get, path = "/v1/run/files", responses((status = OK, body = RunFiles)))]
pub async fn run_files(State(shared): App, caller: Caller) -> Result<Json<RunFiles>> {
    let ((job, _), task) = (run_of(&caller)?, caller.task);
    let files = shared.read(move |reader| {
        let launch = reader.spec(job)?.launch;
        let saved = if launch.checkpoint.is_some() { reader.checkpoint(job, task)? } else { None };
        Ok(RunFiles { job, staging: launch.staging.unwrap_or_default(), saved })
    });
    files.await.map(Json)
}

/// A page of what `collect` has brought back from a job, or from one task.
#[utoipa::path(get, path = "/v1/jobs/{id}/files", operation_id = "list_results", params(("id" = Target, Path), ResultQuery), responses((status = OK, body = ResultPage)))]
pub async fn results(
    State(shared): App,
    caller: Caller,
    Path(target): Path<Target>,
    Query(query): Query<ResultQuery>,
) -> Result<Json<ResultPage>> {
    let page = shared.read(move |reader| {
        let (job, task) = views::find(reader, target)?;
        let target = views::target_of(&job, task);
        caller.may_use(&job)?;
        let (from, limit) = target.task.map_or((query.from, PAGE + 1), |task| (task, 1));
        let mut found = reader.results(job.id, from, limit)?;
        found.retain(|result| target.task.is_none_or(|task| task == result.task));
        let next = (found.len() > PAGE as usize).then(|| found.pop()).flatten().map(|result| result.task);
        let spec = reader.spec(job.id)?;
        let with_lines = found.iter().map(|result| result.task).filter(|_| spec.has_lines);
        let mut lines = reader.lines(job.id, with_lines.collect())?;
        let collected = |StoredResult { task, manifest }| Collected {
            task,
            line: lines.remove(&task),
            manifest: manifest.hash,
            inline: match &manifest.whereat {
                Whereat::Database(json) if hash_of_manifest(json) == manifest.hash => {
                    serde_json::from_slice(json).ok()
                }
                _ => None,
            },
        };
        Ok(ResultPage {
            staging: spec.launch.staging,
            results: found.into_iter().map(collected).collect(),
            next,
        })
    });
    page.await.map(Json)
}

/// The manifest of a job's inputs, or of one task's results.
#[utoipa::path(get, path = "/v1/jobs/{id}/files/{hash}", operation_id = "get_manifest", params(("id" = JobId, Path), ("hash" = Hash, Path)), responses((status = OK, body = Manifest)))]
pub async fn manifest(
    State(shared): App,
    caller: Caller,
    Path((job, hash)): Path<(JobId, Hash)>,
) -> Result<Response> {
    send_manifest(shared, hash, move |reader| owner_of(reader, &caller, job, hash)).await
}

/// `owner` says among whose blobs it is, or refuses.
pub async fn send_manifest(
    shared: Arc<Shared>,
    hash: Hash,
    owner: impl FnOnce(&Reader) -> Result<String> + Send + 'static,
) -> Result<Response> {
    let found = shared.read(move |reader| {
        let owner = owner(reader)?;
        Ok((reader.manifest(&owner, hash)?.ok_or_else(damaged)?, owner))
    });
    let (blob, owner) = found.await?;
    stream(shared, owner, vec![Piece { hash, size: blob.size }], "application/json").await
}

/// The pieces of that manifest, which are the contents of its files one after another.
#[utoipa::path(get, path = "/v1/jobs/{id}/files/{hash}/contents", params(("id" = JobId, Path), ("hash" = Hash, Path), ContentsQuery), responses(
    (status = OK, body = [u8], content_type = "application/octet-stream"),
))]
pub async fn contents(
    State(shared): App,
    caller: Caller,
    Path((job, hash)): Path<(JobId, Hash)>,
    Query(query): Query<ContentsQuery>,
) -> Result<Response> {
    send_contents(shared, hash, query, move |reader| owner_of(reader, &caller, job, hash)).await
}

pub async fn send_contents(
    shared: Arc<Shared>,
    hash: Hash,
    query: ContentsQuery,
    owner: impl FnOnce(&Reader) -> Result<String> + Send + 'static,
) -> Result<Response> {
    let found = shared.read(move |reader| {
        let owner = owner(reader)?;
        Ok((reader.pieces(&owner, hash, query.from, query.count.unwrap_or(u32::MAX))?, owner))
    });
    let (pieces, owner) = found.await?;
    if let Some(first) = pieces.first().filter(|_| query.verify) {
        let (owner, first) = (owner.clone(), first.hash);
        shared
            .blocking(move |shared| verify(shared, &owner, &find(shared, &owner, first)?, Hasher::new()))
            .await?;
    }
    stream(shared, owner, pieces, "application/octet-stream").await
}

fn owner_of(reader: &Reader, caller: &Caller, job: JobId, manifest: Hash) -> Result<String> {
    let (job, _) = views::find(reader, job.into())?;
    caller.may_use(&job)?;
    reader.manifest_owner(job.id, &job.user, manifest)?.ok_or_else(|| {
        let message = format!("job {} has no such files; a later attempt may have replaced them", job.id);
        Failure::new(StatusCode::NOT_FOUND, message)
    })
}

async fn stream(shared: Arc<Shared>, owner: String, pieces: Vec<Piece>, kind: &str) -> Result<Response> {
    let length: u64 = pieces.iter().map(|piece| piece.size.0).sum();
    let headers = [
        (header::CONTENT_TYPE, kind.into()),
        (header::CONTENT_LENGTH, length.to_string()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
    ];
    Ok((headers, body_of(shared, Feed::of_pieces(owner, pieces)).await?).into_response())
}
