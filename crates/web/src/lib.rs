//! The web interface. A page is made from answers of the HTTP API, asked in this process with the visitor's own
//! token, so it can show and do no more than the API would. This crate knows no SQL and holds no state.

mod assets;
mod charts;
mod guard;
mod icons;
mod layout;
mod pages;
mod parts;
mod session;
mod trouble;
mod visit;
mod words;

use axum::extract::Request;
use axum::http::{StatusCode, Uri};
use axum::{Router, middleware};
use tower::ServiceExt;

use crate::trouble::Trouble;

#[derive(Clone)]
struct Site {
    api: Router,
    /// The server itself speaks TLS.
    has_tls: bool,
}

type Routes = Router<Site>;

/// What is under `/v1`, or any other version, goes to the API, which never reads a cookie. All else is a page.
pub fn with_pages(api: Router, has_tls: bool) -> Router {
    let missing = async || Trouble::new(StatusCode::NOT_FOUND, "There is no such page.");
    let site = Site { api: api.clone(), has_tls };
    let pages = pages::routes()
        .merge(assets::routes())
        .fallback(missing)
        .method_not_allowed_fallback(missing)
        .layer(middleware::from_fn_with_state(site.clone(), trouble::keep_menu))
        .layer(middleware::from_fn(guard::guard))
        .with_state(site);
    Router::new().fallback_service(tower::service_fn(move |mut request: Request| {
        // Where Prometheus looks unless it is told otherwise.
        if request.uri() == "/metrics" {
            *request.uri_mut() = Uri::from_static("/v1/metrics");
        }
        let version = request.uri().path().strip_prefix("/v");
        let is_api = version.is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()));
        if is_api { api.clone() } else { pages.clone() }.oneshot(request)
    }))
}
