//! The network between nodes: their groups, what they fetch from each other, and the traffic between ranks.

mod nodes;
mod swarms;
mod traffic;

use axum::Json;
use axum::extract::State;
use dandori_model::net::{Found, Groups, Query};
use dandori_model::{Invalid, NodeId, RunId};
use serde::Serialize;
use utoipa::ToSchema;

pub use self::swarms::Swarms;
use super::extract::Body;
use super::routing::routes;
use super::{App, Caller, Routes};
use crate::driver::Core;
use crate::failure::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(groups))
        .routes(routes!(find))
        .routes(routes!(swarms::transfers))
        .routes(routes!(swarms::call))
        .routes(routes!(swarms::call_for_replica))
        .routes(routes!(swarms::cache))
        .routes(routes!(nodes::check_in))
        .routes(routes!(nodes::manifest))
        .routes(routes!(nodes::contents))
        .routes(routes!(nodes::restore))
        .routes(routes!(traffic::report))
        .routes(routes!(traffic::show))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Done {}

/// The groups of near neighbours that the nodes have formed.
#[utoipa::path(get, path = "/v1/net/groups", responses((status = OK, body = Groups)))]
async fn groups(State(shared): App, _: Caller) -> Result<Json<Groups>> {
    shared.driver.look(|core| core.engine.groups()).await.map(Json)
}

/// The nodes that are in touch and match, the nearest first.
#[utoipa::path(post, path = "/v1/net/find", operation_id = "find_nodes", request_body = Query, responses((status = OK, body = Found)))]
async fn find(State(shared): App, _: Caller, Body(query): Body<Query>) -> Result<Json<Found>> {
    query.check()?;
    Ok(Json(shared.driver.look(move |core| core.engine.find_nodes(&query)).await??))
}

/// The place and the id of one of a run's nodes.
pub(super) fn member(core: &Core, run: RunId, name: &str) -> Result<(u32, NodeId)> {
    let found = (0..).zip(core.engine.nodes_of(run)).find(|(_, (_, known))| known == name);
    Ok(found
        .map(|(place, (id, _))| (place, id))
        .ok_or_else(|| Invalid(format!("the job does not run on {name:?}")))?)
}
