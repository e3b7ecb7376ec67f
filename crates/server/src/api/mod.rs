//! The HTTP API. Its OpenAPI document is made from these routes.

mod advice;
pub mod agent;
mod apps;
mod auth;
mod backup;
mod cluster;
mod data;
mod diagnosis;
mod drain;
mod extract;
pub mod files;
mod input;
mod jobs;
mod learn;
mod listing;
pub mod logins;
mod metrics;
pub mod net;
mod notices;
mod output;
mod packages;
mod plan;
mod policy;
mod power;
mod rerun;
mod routing;
mod samples;

pub mod steps;
mod trades;
mod usage;
pub mod users;
mod wait;
mod workspace;

use std::ops::Range;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, middleware};
use dandori_model::api::{LogCursor, NEXT_HEADER, Problem};
use dandori_model::data::RangeQuery;
use dandori_model::files::PIECE;
use dandori_model::{Size, Stream, limits};
use tokio::time::Instant;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};

pub use auth::Caller;
pub use input::InputReaders;

use self::routing::{Routes, routes};
use crate::failure::Failure;
use crate::shared::Shared;

type App = State<Arc<Shared>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "dandori", description = "Spans are seconds, sizes are bytes, and objects and lists of states may grow."),
    components(schemas(Problem, Stream, LogCursor)),
    security(("token" = [])),
)]
struct Document;

fn all_routes() -> Routes {
    Routes::new()
        .routes(routes!(openapi))
        .routes(routes!(serving))
        .routes(routes!(cluster::status))
        .routes(routes!(cluster::nodes))
        .routes(routes!(cluster::invite))
        .routes(routes!(jobs::submit, jobs::list))
        .routes(routes!(jobs::show))
        .routes(routes!(jobs::tasks))
        .routes(routes!(jobs::act))
        .routes(routes!(listing::list))
        .routes(routes!(wait::wait))
        .routes(routes!(learn::predict))
        .routes(routes!(learn::forecast))
        .routes(routes!(learn::history, learn::import))
        .routes(routes!(learn::forget))
        .routes(routes!(output::logs))
        .routes(routes!(output::upload))
        .routes(routes!(input::forward))
        .routes(routes!(input::fetch))
        .routes(routes!(agent::join))
        .routes(routes!(agent::exchange))
        .routes(routes!(agent::bell))
        .merge(users::routes())
        .merge(policy::routes())
        .merge(power::routes())
        .merge(files::routes())
        .merge(data::routes())
        .merge(net::routes())
        .merge(steps::routes())
        .merge(backup::routes())
        .merge(advice::routes())
        .merge(apps::routes())
        .merge(logins::routes())
        .merge(metrics::routes())
        .merge(notices::routes())
        .merge(packages::routes())
        .merge(diagnosis::routes())
        .merge(plan::routes())
        .merge(rerun::routes())
        .merge(samples::routes())
        .routes(routes!(trades::trades))
        .merge(usage::routes())
        .merge(workspace::routes())
}

fn document() -> utoipa::openapi::OpenApi {
    let mut document = all_routes().describe(Document::openapi());
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let problem =
        ResponseBuilder::new().description("Not done, and why.").content("application/json", problem).build();
    for item in document.paths.paths.values_mut() {
        for operation in
            [&mut item.get, &mut item.post, &mut item.put, &mut item.delete].into_iter().flatten()
        {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    document
}

pub fn router(shared: Arc<Shared>) -> Router {
    let unknown = |status| {
        async move |uri: Uri| {
            Failure::new(
                status,
                format!("{} is no route for this method; /v1/openapi.json lists the routes", uri.path()),
            )
        }
    };
    let router = all_routes().router().fallback(unknown(StatusCode::NOT_FOUND));
    let router = router.method_not_allowed_fallback(unknown(StatusCode::METHOD_NOT_ALLOWED));
    router.layer(middleware::from_fn(drain::drain)).with_state(shared)
}

/// This document.
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = OK, body = Object)))]
async fn openapi(_: Caller) -> Json<utoipa::openapi::OpenApi> {
    Json(document())
}

/// A health check. It tells no more than a refused token would, so it asks for none.
#[utoipa::path(get, path = "/v1/serving", security(()), responses(
    (status = NO_CONTENT, description = "This server leads. Any other answers 503."),
))]
async fn serving() -> StatusCode {
    StatusCode::NO_CONTENT
}

fn long_poll_deadline() -> Instant {
    Instant::now() + limits::LONG_POLL.into()
}

/// The bytes that are asked for, if they are no more than a piece and lie inside something of this size.
fn range_within(RangeQuery { offset, length }: RangeQuery, size: Size) -> Option<Range<u64>> {
    let end = offset.saturating_add(length);
    ((1..=PIECE.0).contains(&length) && end <= size.0).then_some(offset..end)
}

/// Part of a stream, with where the next part starts unless this is the last.
fn piece(bytes: Vec<u8>, next: Option<impl ToString>) -> Response {
    let headers =
        [(header::CONTENT_TYPE, "application/octet-stream"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (headers, next.map(|next| [(NEXT_HEADER, next.to_string())]), bytes).into_response()
}
