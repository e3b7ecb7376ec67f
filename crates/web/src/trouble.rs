//! Why a page cannot be shown, or a form was refused.

use std::fmt::Display;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use dandori_model::Invalid;
use maud::{Markup, html};

use crate::guard::PROOF_HEADER;
use crate::visit::Visit;
use crate::{Site, layout, words};

pub type Result<T = Response> = std::result::Result<T, Trouble>;

#[derive(Debug, Clone)]
pub struct Trouble {
    pub status: StatusCode,
    pub message: String,
}

impl Trouble {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    /// For what the visitor has typed.
    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the page could not be made: {cause}"))
    }
}

impl From<Invalid> for Trouble {
    fn from(invalid: Invalid) -> Self {
        Self::refused(invalid.0)
    }
}

impl Trouble {
    fn title(&self) -> &'static str {
        match self.status {
            StatusCode::UNAUTHORIZED => "You are not logged in",
            StatusCode::FORBIDDEN => "Not allowed",
            StatusCode::NOT_FOUND => "Not found",
            status if status.is_server_error() => "The server has a problem",
            _ => "That did not work",
        }
    }

    /// The script takes `#problem` out of the page, and shows it in the form that was sent.
    fn body(&self) -> Markup {
        html! {
            p #problem { (words::sentence(&self.message)) }
            p.actions { a.button href="/" { "Go to the overview" } }
        }
    }
}

/// It carries the trouble along, for [`keep_menu`].
impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        let page = layout::bare(self.title(), self.body());
        (self.status, axum::Extension(self), page).into_response()
    }
}

/// Shows a trouble in the usual layout, if the visitor is logged in and it is not the script that asks.
pub async fn keep_menu(State(site): State<Site>, request: Request, next: Next) -> Response {
    let (uri, headers) = (request.uri().clone(), request.headers().clone());
    let mut response = next.run(request).await;
    let trouble =
        response.extensions_mut().remove::<Trouble>().filter(|_| !headers.contains_key(PROOF_HEADER));
    if let Some(trouble) = trouble.filter(|it| it.status != StatusCode::UNAUTHORIZED)
        && let Ok(visit) = Visit::new(&site, uri, headers).await
    {
        let page = visit.page(trouble.title()).show(html! { section.card { (trouble.body()) } });
        *response.body_mut() = page.into_body();
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
    response
}
