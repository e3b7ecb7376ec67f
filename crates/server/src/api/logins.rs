//! Placeholder.

use axum::Json;
use axum::extract::State;
use dandori_model::logins::Visitor;
use utoipa_axum::routes;

use super::{App, Caller, Routes};
use crate::failure::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(me))
}

#[derive(Default)]
pub struct Logins {}

/// Whom the token stands for.
#[utoipa::path(get, path = "/v1/me", responses((status = OK, body = Visitor)))]
async fn me(State(shared): App, caller: Caller) -> Result<Json<Visitor>> {
    let trouble = shared.driver.look(|core| core.trouble.clone()).await?.map(|failure| failure.message);
    Ok(Json(Visitor { user: caller.user, admin: caller.is_admin, trouble }))
}
