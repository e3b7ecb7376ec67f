//! Stopping and starting the whole cluster, and what cloud instances fetch.

use std::fs::File;
use std::io::Read;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use dandori_model::power::{PowerStatus, StopRequest};

use super::auth::Invitee;
use super::extract::Body;
use super::files::feed::{CHUNK, Chunks, body_of};
use super::routing::routes;
use super::{App, Caller, Routes};
use crate::audit;
use crate::failure::{Failure, Result};
use crate::shared::Shared;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(power, stop_cluster, start_cluster)).routes(routes!(binary))
}

/// What is on and off, any stop of the cluster, and the pools.
#[utoipa::path(get, path = "/v1/power", responses((status = OK, body = PowerStatus)))]
async fn power(State(shared): App, _: Caller) -> Result<Json<PowerStatus>> {
    shared.driver.look(|core| Json(core.engine.power_status(core.now))).await
}

/// Stops the whole cluster, now or later. For admins.
#[utoipa::path(post, path = "/v1/power", request_body = StopRequest, responses((status = OK, body = PowerStatus)))]
async fn stop_cluster(
    State(shared): App,
    caller: Caller,
    Body(request): Body<StopRequest>,
) -> Result<Json<PowerStatus>> {
    caller.must_be_admin()?;
    let stopped = shared.driver.change(move |core| {
        caller.confirm(&core.store)?;
        core.engine.stop_cluster(core.now, request)?;
        let flags = [
            request.at.map(|at| format!("--at {at}")),
            request.until.map(|until| format!("--until {until}")),
            request.force.then(|| "--force".into()),
        ];
        audit::note(core, &caller, "power off", Vec::from_iter(flags.into_iter().flatten()).join(" "))?;
        Ok(Json(core.engine.power_status(core.now)))
    });
    stopped.await
}

/// Starts the cluster again, or calls a planned stop off. For admins.
#[utoipa::path(delete, path = "/v1/power", responses((status = OK, body = PowerStatus)))]
async fn start_cluster(State(shared): App, caller: Caller) -> Result<Json<PowerStatus>> {
    caller.must_be_admin()?;
    let started = shared.driver.change(move |core| {
        caller.confirm(&core.store)?;
        core.engine.start_cluster(core.now);
        audit::note(core, &caller, "power on", String::new())?;
        Ok(Json(core.engine.power_status(core.now)))
    });
    started.await
}

struct Binary(File);

fn unreadable(error: std::io::Error) -> Failure {
    Failure::new(
        StatusCode::INTERNAL_SERVER_ERROR,
        format!("the server cannot read its own program: {error}"),
    )
}

impl Chunks for Binary {
    fn next_chunk(&mut self, _: &Shared) -> Result<Vec<u8>> {
        let mut chunk = Vec::new();
        (&self.0).take(CHUNK.0).read_to_end(&mut chunk).map_err(unreadable)?;
        Ok(chunk)
    }
}

/// With the secret of a join token: the program that the server runs.
#[utoipa::path(get, path = "/v1/agent/binary", responses((status = OK, content_type = "application/octet-stream", body = Vec<u8>)))]
async fn binary(State(shared): App, _: Invitee) -> Result<Response> {
    let body = body_of(shared, Binary(File::open("/proc/self/exe").map_err(unreadable)?)).await?;
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], body).into_response())
}
