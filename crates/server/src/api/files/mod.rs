//! The files of staged jobs. A sender posts a manifest, and then the pieces that the answer asks for. Nothing is
//! found by its hash alone: only among the caller's own blobs, or through a job.

mod checkpoint;
pub(super) mod download;
pub(super) mod feed;
pub(super) mod serve;
mod tree;
pub(super) mod upload;

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use dandori_model::files::{Hash, MANIFEST_CONTEXT};
use dandori_model::{JobId, Launch, RunId};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::routing::routes;
use super::{Caller, Routes};
use crate::driver::{Core, now};
use crate::failure::{Failure, Result};
use crate::shared::Shared;

const SWEEP_EVERY: Duration = Duration::from_secs(600);
const FIRST_RETRY: Duration = Duration::from_secs(2);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(upload::manifest))
        .routes(routes!(upload::piece))
        .routes(routes!(download::run_files, upload::results))
        .routes(routes!(checkpoint::save))
        .routes(routes!(download::results))
        .routes(routes!(download::manifest))
        .routes(routes!(download::contents))
        .routes(routes!(tree::list))
        .routes(routes!(tree::file))
        .routes(routes!(tree::archive))
        .routes(routes!(tree::copy))
}

#[derive(Default)]
pub struct Transfers {
    sweep: Notify,
    pub(super) claims: super::workspace::Claims,
}

impl Transfers {
    /// For when references to files have been dropped.
    pub fn sweep_soon(&self) {
        self.sweep.notify_one();
    }
}

/// Ties a new job's inputs to it, in the commit that adds the job. It is called before the engine knows the job,
/// which will have this id.
pub fn attach(core: &mut Core, caller: &Caller, job: JobId, launch: &Launch) -> Result<()> {
    let Some(inputs) = launch.staging.as_ref().and_then(|staging| staging.inputs) else { return Ok(()) };
    let (owner, hash) = (&caller.user, inputs.manifest);
    if !core.store.is_complete(owner, hash)? {
        return Err(Failure::new(
            StatusCode::GONE,
            "the server does not have all of the job's inputs; send them again",
        ));
    }
    Ok(core.store.add_inputs(job, owner, hash)?)
}

/// Frees the files that no job or workspace refers to any more, and uploads that no job came of.
pub async fn sweep(shared: Arc<Shared>) {
    let mut retry = FIRST_RETRY;
    loop {
        let pause;
        (pause, retry) = match sweep_once(&shared).await {
            Ok(()) => (SWEEP_EVERY, FIRST_RETRY),
            Err(failure) => {
                log::warn!("cannot finish deleting unused files: {}", failure.message);
                (retry, SWEEP_EVERY.min(retry * 2))
            }
        };
        let _ = timeout(pause, shared.transfers.sweep.notified()).await;
    }
}

async fn sweep_once(shared: &Arc<Shared>) -> Result<()> {
    while shared.read(|reader| Ok(reader.has_deleted_entries()?)).await? {
        shared.driver.free_room(|core| Ok(core.store.sweep_entries()?)).await?;
    }
    loop {
        let due = shared.read(|reader| Ok((reader.blob_trash(now())?, reader.has_blobs_to_review(now())?)));
        match due.await? {
            // A backup under way may still need them.
            (trash, _) if !trash.is_empty() && shared.streams.is_held() => return Ok(()),
            (trash, _) if !trash.is_empty() => {
                let gone = shared.blocking(|shared| Ok(shared.blobs.delete(&trash).map(|()| trash)?)).await?;
                shared.driver.free_room(move |core| Ok(core.store.forget_blob_trash(&gone)?)).await?;
            }
            (_, true) => shared.driver.free_room(|core| Ok(core.store.review_blobs(core.now)?)).await?,
            (_, false) => return Ok(()),
        }
    }
}

pub(super) fn hash_of_manifest(json: &[u8]) -> Hash {
    Hash(blake3::derive_key(MANIFEST_CONTEXT, json))
}

pub(super) fn run_of(caller: &Caller) -> Result<(JobId, RunId)> {
    caller
        .job
        .zip(caller.run)
        .ok_or_else(|| caller.refuse("this route is for a running job, with its own token"))
}
