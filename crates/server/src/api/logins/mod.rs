//! Login links, passwords and sessions.

mod hasher;
mod limiter;
mod passwords;
mod sessions;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use dandori_model::logins::Visitor;
use dandori_model::{Invalid, Span};
use dandori_store::Bearer;

use super::routing::routes;
use super::{App, Caller, Routes};
use crate::failure::{Failure, Result};

/// Holds two passwords, however JSON spells them.
const BODY: u64 = 16 << 10;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(me))
        .routes(routes!(sessions::create_link))
        .routes(routes!(sessions::create_session))
        .routes(routes!(passwords::list_passwords))
        .routes(routes!(passwords::change_password))
}

#[derive(Default)]
pub struct Logins {
    hasher: hasher::Hasher,
    at_login: limiter::Limiter,
    /// Apart, so that no stranger can keep a user from changing their password.
    at_change: limiter::Limiter,
}

/// Whom the token stands for.
#[utoipa::path(get, path = "/v1/me", responses((status = OK, body = Visitor)))]
async fn me(State(shared): App, caller: Caller) -> Result<Json<Visitor>> {
    let trouble = shared.driver.look(|core| core.trouble.clone()).await?.map(|failure| failure.message);
    let token = caller.token.as_deref();
    let session = token.filter(|it| matches!(it.bearer, Bearer::Session(_))).map(|it| it.id.clone());
    let is_from_password = token.is_some_and(|it| it.descent.is_from_password);
    Ok(Json(Visitor { user: caller.user, admin: caller.is_admin, session, is_from_password, trouble }))
}

/// Of a request that tries a password.
enum Refusal {
    Failed(Failure),
    TooSoon { seconds: u64 },
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        Self::Failed(invalid.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::Failed(failure) => failure.into_response(),
            Self::TooSoon { seconds } => {
                let wait = Span::seconds(seconds as i64);
                let why =
                    format!("too many wrong passwords were tried; try again in {wait}, or use a login link");
                let failure = Failure::new(StatusCode::TOO_MANY_REQUESTS, why);
                ([(header::RETRY_AFTER, seconds.to_string())], failure).into_response()
            }
        }
    }
}
