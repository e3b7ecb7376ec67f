//! Conda environments and virtual clusters.

mod clusters;
mod images;
mod runs;

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::packages::{Lock, Wish};
use dandori_model::{JobId, Submission};
use dandori_store::Reader;

use super::extract::{Body, Path};
use super::routing::routes;
use super::{App, Caller, Routes, long_poll_deadline};
use crate::failure::{Failure, Result};
use crate::packages::{builds, solve};
use crate::shared::Shared;
use crate::views;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(lock))
        .routes(routes!(lock_of_job))
        .routes(routes!(images::list))
        .routes(routes!(clusters::list))
        .routes(routes!(clusters::open))
        .routes(routes!(runs::environment))
        .routes(routes!(runs::past))
        .routes(routes!(runs::package))
        .routes(routes!(runs::built))
}

/// Ties a submission to the cluster that it names, and locks its packages.
pub async fn resolve(shared: &Arc<Shared>, caller: &Caller, submission: &mut Submission) -> Result<()> {
    clusters::join(shared, caller, submission).await?;
    let Some(wish) = &mut submission.launch.packages else { return Ok(()) };
    let lock = solve(shared, &caller.user, wish).await?;
    (wish.lock, wish.solve_again) = (Some(lock.id), false);
    builds::tell_scheduler(shared, &caller.user, lock).await
}

/// Solves for some packages, unless the caller has asked for the same before. Null while the solver is still at work:
/// ask again.
#[utoipa::path(post, path = "/v1/locks", operation_id = "solve_packages", request_body = Wish, responses((status = OK, body = Option<Lock>)))]
async fn lock(State(shared): App, caller: Caller, Body(wish): Body<Wish>) -> Result<Json<Option<Lock>>> {
    wish.check()?;
    let solved = tokio::time::timeout_at(long_poll_deadline(), solve(&shared, &caller.user, &wish));
    solved.await.ok().transpose().map(Json)
}

/// The exact packages of a job's environment.
#[utoipa::path(get, path = "/v1/jobs/{id}/lock", params(("id" = JobId, Path)), responses((status = OK, body = Lock)))]
async fn lock_of_job(State(shared): App, caller: Caller, Path(id): Path<JobId>) -> Result<Json<Lock>> {
    let lock = shared.read(move |reader| {
        caller.may_use(&views::whole_job(reader, id)?)?;
        find_lock(reader, id)
    });
    lock.await.map(Json)
}

fn find_lock(reader: &Reader, job: JobId) -> Result<Lock> {
    let id = reader.spec(job)?.launch.packages.and_then(|wish| wish.lock);
    let lock = id.map(|id| reader.lock_by_id(id)).transpose()?.flatten();
    lock.ok_or_else(|| {
        Failure::new(StatusCode::NOT_FOUND, format!("job {job} was submitted without --packages"))
    })
}
