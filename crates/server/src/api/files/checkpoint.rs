//! What a task that is being moved has saved.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::Invalid;
use dandori_model::checkpoint::Saved;

use super::run_of;
use crate::api::extract::Body;
use crate::api::{App, Caller};
use crate::failure::{Failure, Result};

/// For a job's token: makes manifests that have been sent what the next attempt of its task goes on from.
#[utoipa::path(put, path = "/v1/run/checkpoint", operation_id = "save_checkpoint", request_body = Saved, responses((status = OK, body = Saved)))]
pub async fn save(State(shared): App, caller: Caller, Body(saved): Body<Saved>) -> Result<Json<Saved>> {
    let (_, run) = run_of(&caller)?;
    let kept = shared.driver.change(move |core| {
        let Some((job, task, _)) = core.engine.run(run) else {
            return Err(Failure::new(StatusCode::UNAUTHORIZED, "this token was a job's, and ended with it"));
        };
        if !job.is_movable() {
            return Err(Invalid(format!("job {} was not submitted with --checkpoint", job.id)).into());
        }
        for manifest in [saved.state].into_iter().chain(saved.results) {
            if !core.store.is_complete(&caller.user, manifest)? {
                let message = "the server does not have all of the checkpoint; send it again";
                return Err(Failure::new(StatusCode::GONE, message));
            }
        }
        // Its user wants it run from the start.
        if !core.engine.is_requeued(run) {
            core.store.set_checkpoint(job.id, task, &caller.user, saved)?;
            core.engine.has_saved(core.now, run);
        }
        Ok(())
    });
    kept.await?;
    shared.transfers.sweep_soon();
    Ok(Json(saved))
}
