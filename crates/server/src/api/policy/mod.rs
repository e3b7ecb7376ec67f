//! Queues, projects, licences, reservations, pools and changes to nodes.

mod define;
mod reservation;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::policy::{LicenseStatus, ProjectStatus, QueueStatus, Reservation, ShareStatus};
use dandori_model::power::{PoolStatus, PowerChange};
use dandori_model::{Invalid, NodeChange};
use dandori_store::Bearer;

use super::extract::{Body, Path};
use super::routing::routes;
use super::{App, Caller, Routes, users};
use crate::audit;
use crate::failure::{Failure, Result};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(queues))
        .routes(routes!(define::set_queue, define::remove_queue))
        .routes(routes!(projects))
        .routes(routes!(define::set_project, define::remove_project))
        .routes(routes!(licenses))
        .routes(routes!(define::set_license, define::remove_license))
        .routes(routes!(reservations))
        .routes(routes!(reservation::set_reservation, define::remove_reservation))
        .routes(routes!(pools))
        .routes(routes!(define::set_pool, define::remove_pool))
        .routes(routes!(shares))
        .routes(routes!(change_node))
}

/// Every queue, with what its tasks are doing.
#[utoipa::path(get, path = "/v1/queues", responses((status = OK, body = Vec<QueueStatus>)))]
async fn queues(State(shared): App, _: Caller) -> Result<Json<Vec<QueueStatus>>> {
    shared.driver.look(|core| Json(core.engine.queues())).await
}

/// Every project, with what its tasks are doing.
#[utoipa::path(get, path = "/v1/projects", responses((status = OK, body = Vec<ProjectStatus>)))]
async fn projects(State(shared): App, _: Caller) -> Result<Json<Vec<ProjectStatus>>> {
    shared.driver.look(|core| Json(core.engine.projects())).await
}

/// Every licence, with its seats in use. `probe` is null for all but admins, since it may hold a password.
#[utoipa::path(get, path = "/v1/licenses", responses((status = OK, body = Vec<LicenseStatus>)))]
async fn licenses(State(shared): App, caller: Caller) -> Result<Json<Vec<LicenseStatus>>> {
    let mut licenses = shared.driver.look(|core| core.engine.licenses()).await?;
    if !caller.is_admin {
        licenses.iter_mut().for_each(|status| status.license.probe = None);
    }
    Ok(Json(licenses))
}

/// Every reservation.
#[utoipa::path(get, path = "/v1/reservations", responses((status = OK, body = Vec<Reservation>)))]
async fn reservations(State(shared): App, _: Caller) -> Result<Json<Vec<Reservation>>> {
    shared.driver.look(|core| Json(core.engine.reservations())).await
}

/// Every pool of cloud instances. Its commands are never shown, since they may hold a password.
#[utoipa::path(get, path = "/v1/pools", responses((status = OK, body = Vec<PoolStatus>)))]
async fn pools(State(shared): App, _: Caller) -> Result<Json<Vec<PoolStatus>>> {
    shared.driver.look(|core| Json(core.engine.cloud_pools(core.now))).await
}

/// How users and projects stand in fair share.
#[utoipa::path(get, path = "/v1/shares", responses((status = OK, body = Vec<ShareStatus>)))]
async fn shares(State(shared): App, _: Caller) -> Result<Json<Vec<ShareStatus>>> {
    shared.driver.look(|core| Json(core.engine.shares(core.now))).await
}

/// Drains, resumes, labels or removes a node, puts it to sleep or wakes it, or sets its power. For admins.
#[utoipa::path(post, path = "/v1/nodes/{name}", params(("name" = String, Path)), request_body = NodeChange, responses((status = OK, description = "Done. The body is `null`.")))]
async fn change_node(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(change): Body<NodeChange>,
) -> Result<Json<()>> {
    caller.must_be_admin()?;
    if let NodeChange::Power(PowerChange { wake: Some(wake), .. }) = change.clone() {
        let refusal = |why| Invalid(format!("{why}; put that file on the server first")).into();
        shared.blocking(move |_| dandori_power::check_password(&wake).map_err(refusal)).await?;
    }
    let changed = users::change(&shared, move |core| {
        caller.confirm(&core.store)?;
        let node = core.engine.node_named(&name).ok_or_else(|| {
            Failure::new(
                StatusCode::NOT_FOUND,
                format!("there is no node {name:?}; `dandori nodes` lists them"),
            )
        })?;
        let (action, detail) = describe(&change);
        let is_removal = change == NodeChange::Remove;
        core.engine.change_node(core.now, node, change)?;
        if is_removal {
            core.store.revoke_tokens_of(&Bearer::Node(node))?;
        }
        audit::note(core, &caller, action, format!("{name}{detail}"))
    });
    changed.await.map(Json)
}

/// For the audit log: the command, and its flags.
fn describe(change: &NodeChange) -> (&'static str, String) {
    match change {
        NodeChange::Drain { reason, force } => {
            let reason = reason.as_ref().map(|reason| format!(" --reason {reason:?}")).unwrap_or_default();
            ("node drain", format!("{}{reason}", if *force { " --force" } else { "" }))
        }
        NodeChange::Resume => ("node resume", String::new()),
        NodeChange::Label(labels) => {
            let flag = |(key, value): (_, &Option<String>)| match value {
                Some(value) => format!(" --label {key}={value}"),
                None => format!(" --unlabel {key}"),
            };
            ("node set", labels.iter().map(flag).collect())
        }
        NodeChange::Remove => ("node remove", String::new()),
        NodeChange::Sleep => ("node sleep", String::new()),
        NodeChange::Wake => ("node wake", String::new()),
        NodeChange::Power(PowerChange { wake, boot_time, watts }) => {
            let flags = [
                wake.as_ref().map(|wake| format!(" wake={}", wake.kind())),
                boot_time.map(|span| format!(" --boot-time {span}")),
                watts.map(|it| format!(" --watts {},{},{}", it.idle, it.busy, it.asleep)),
            ];
            ("node set", flags.into_iter().flatten().collect())
        }
    }
}
