//! Reading data sets. The reads of jobs make the access log.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use dandori_learn::Kind;
use dandori_model::data::{DATA_PREFIX, DataSet, Reading};
use dandori_model::files::{ContentsQuery, Hash, Manifest, Parcel};
use dandori_model::{JobId, Launch};
use dandori_store::data::DataRead;
use dandori_store::{Reader, Subject};

use super::readable;
use crate::api::extract::{Path, Query};
use crate::api::files::download::{send_contents, send_manifest};
use crate::api::{App, Caller};
use crate::failure::{Failure, Result};
use crate::{following, views};

/// Says what a data set holds now. With a job's token it is also noted as read from the job's node, unless the job is
/// first to be moved nearer to it.
#[utoipa::path(post, path = "/v1/data/{name}/reads", operation_id = "begin_read", params(("name" = String, Path)), responses((status = OK, body = Reading)))]
pub async fn begin(State(shared): App, caller: Caller, Path(name): Path<String>) -> Result<Json<Reading>> {
    let asker = caller.clone();
    let found = shared.read(move |reader| {
        let job = asker.job.map(|job| program_of(reader, job)).transpose()?;
        Ok((readable(reader, &asker, &name)?, job))
    });
    let (set, job) = found.await?;
    let contents = Parcel { manifest: set.version, files: set.files, size: set.size };
    let Some(((program, launch), run)) = job.zip(caller.run) else {
        return Ok(Json(Reading { contents, moves_to: None }));
    };
    // Its inputs were counted when it was placed, and it has no program yet to be signalled.
    let source = format!("{DATA_PREFIX}{}", set.name);
    let is_input = launch.staging.is_some_and(|staging| staging.sources.contains(&source));
    let heading = match launch.checkpoint.filter(|_| !is_input) {
        Some(_) => following::weigh(&shared, &caller, run, program, &set).await?,
        None => None,
    };
    let moves_to = shared.driver.change(move |core| {
        heading.map(|heading| core.engine.follow_data(core.now, run, heading));
        let moves_to = core.engine.moves_to(run);
        if let Some((job, task, node)) = core.engine.run(run).filter(|_| moves_to.is_none()) {
            let job = job.id;
            let read = DataRead { at: core.now, name: set.name, node, user: caller.user, program, job, task };
            core.store.add_data_read(&read)?;
            if !is_input {
                core.engine.has_read(job);
            }
        }
        Ok(moves_to)
    });
    let moves_to = moves_to.await?;
    shared.signals.replicas.notify_one();
    Ok(Json(Reading { contents, moves_to }))
}

pub fn program_of(reader: &Reader, job: JobId) -> Result<(u64, Launch)> {
    let (record, spec) = (views::whole_job(reader, job)?, reader.spec(job)?);
    Ok((Kind::number_of(&Subject::stored(&record, &spec).describe()), spec.launch))
}

/// The manifest of a data set.
#[utoipa::path(get, path = "/v1/data/{name}/files/{hash}", operation_id = "get_data_manifest", params(("name" = String, Path), ("hash" = Hash, Path)), responses((status = OK, body = Manifest)))]
pub async fn manifest(
    State(shared): App,
    caller: Caller,
    Path((name, hash)): Path<(String, Hash)>,
) -> Result<Response> {
    send_manifest(shared, hash, move |reader| owner_of(reader, &caller, &name, hash)).await
}

/// The pieces of that manifest.
#[utoipa::path(get, path = "/v1/data/{name}/files/{hash}/contents", operation_id = "get_data_contents", params(("name" = String, Path), ("hash" = Hash, Path), ContentsQuery), responses(
    (status = OK, body = [u8], content_type = "application/octet-stream"),
))]
pub async fn contents(
    State(shared): App,
    caller: Caller,
    Path((name, hash)): Path<(String, Hash)>,
    Query(query): Query<ContentsQuery>,
) -> Result<Response> {
    send_contents(shared, hash, query, move |reader| owner_of(reader, &caller, &name, hash)).await
}

fn owner_of(reader: &Reader, caller: &Caller, name: &str, manifest: Hash) -> Result<String> {
    let DataSet { owner, version, .. } = readable(reader, caller, name)?;
    if version != manifest {
        let message = format!("the data set {name} was replaced while it was being read; fetch it again");
        return Err(Failure::new(StatusCode::CONFLICT, message));
    }
    Ok(owner)
}
