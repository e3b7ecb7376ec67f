//! Why a page cannot be shown, or a form was refused.

use std::fmt::Display;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use dandori_model::Invalid;
use maud::html;

use crate::{layout, words};

pub type Result<T = Response> = std::result::Result<T, Trouble>;

#[derive(Debug)]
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

/// The script takes `#problem` out of this page, and shows it in the form that was sent.
impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        let title = match self.status {
            StatusCode::UNAUTHORIZED => "You are not logged in",
            StatusCode::FORBIDDEN => "Not allowed",
            StatusCode::NOT_FOUND => "Not found",
            status if status.is_server_error() => "The server has a problem",
            _ => "That did not work",
        };
        let body = html! {
            p #problem { (words::sentence(&self.message)) }
            p.actions { a.button href="/" { "Go to the overview" } }
        };
        (self.status, layout::bare(title, body)).into_response()
    }
}
