//! One request of a browser: who makes it, what it sends, and the API as that person sees it.

use std::time::SystemTime;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use dandori_model::Moment;
use dandori_model::api::Problem;
use dandori_model::logins::Visitor;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower::ServiceExt;

use crate::guard::{self, PROOF_HEADER};
use crate::trouble::{Result, Trouble};
use crate::words::{self, Clock};
use crate::{Site, session};

/// The API, asked with one token or with none. Paths are written from after `/v1/`.
#[derive(Clone)]
pub struct Api {
    router: Router,
    token: Option<String>,
}

impl Api {
    pub fn new(site: &Site, token: Option<String>) -> Self {
        Self { router: site.api.clone(), token }
    }

    /// For streams, in either direction. An answer that is no success becomes its [`Trouble`].
    pub async fn send(&self, method: Method, path: &str, headers: HeaderMap, body: Body) -> Result {
        let mut request = Request::builder().method(method).uri(format!("/v1/{path}"));
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let mut request = request.body(body).map_err(|error| Trouble::refused(error.to_string()))?;
        request.headers_mut().extend(headers);
        let Ok(response) = self.router.clone().oneshot(request).await;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(Trouble::new(status, json::<Problem>(response).await?.error)),
        }
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        let body = serde_json::to_vec(body).map_err(Trouble::internal)?;
        json(self.send(method, path, HeaderMap::new(), body.into()).await?).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        json(self.send(Method::GET, path, HeaderMap::new(), Body::empty()).await?).await
    }

    pub async fn ask<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.get(&words::address(path, query)).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.call(Method::POST, path, body).await
    }

    pub async fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        json(self.send(Method::DELETE, path, HeaderMap::new(), Body::empty()).await?).await
    }
}

pub async fn json<T: DeserializeOwned>(answer: Response) -> Result<T> {
    let bytes = to_bytes(answer.into_body(), usize::MAX).await.map_err(Trouble::internal)?;
    serde_json::from_slice(&bytes).map_err(Trouble::internal)
}

/// Every page but the login takes one, so none is open.
pub struct Visit {
    pub api: Api,
    pub visitor: Visitor,
    pub clock: Clock,
    pub uri: Uri,
    pub headers: HeaderMap,
    /// For [`crate::parts::form`].
    pub proof: String,
}

impl Visit {
    pub async fn new(site: &Site, uri: Uri, headers: HeaderMap) -> Result<Self> {
        let token =
            session::token(&headers).ok_or_else(|| Trouble::new(StatusCode::UNAUTHORIZED, "log in first"))?;
        let proof = session::form_proof(&token).to_string();
        let api = Api::new(site, Some(token));
        let visitor = api.get("me").await?;
        let zone = session::cookie(&headers, "dandori-zone").and_then(|name| TimeZone::get(&name).ok());
        let clock =
            Clock { now: Moment::from(SystemTime::now()), zone: zone.unwrap_or_else(TimeZone::system) };
        Ok(Self { api, visitor, clock, uri, headers, proof })
    }

    /// Answers a form that has worked: goes to the page at `address`, which tells the news.
    pub fn done(&self, address: &str, news: &str) -> Response {
        let cookie = session::keep_news(news);
        if self.headers.contains_key(PROOF_HEADER) {
            // The script would follow a redirect unseen, and use the news up.
            (StatusCode::NO_CONTENT, cookie, [(header::LOCATION, address)]).into_response()
        } else {
            (cookie, Redirect::to(address)).into_response()
        }
    }
}

impl FromRequestParts<Site> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, site: &Site) -> std::result::Result<Self, Response> {
        Self::new(site, parts.uri.clone(), parts.headers.clone()).await.map_err(|trouble| {
            match trouble.status {
                StatusCode::UNAUTHORIZED => turn_away(parts),
                _ => trouble.into_response(),
            }
        })
    }
}

fn turn_away(parts: &Parts) -> Response {
    if parts.method == Method::GET && !parts.headers.contains_key(PROOF_HEADER) {
        return Redirect::to(&words::address("/login", &[("next", parts.uri.to_string())])).into_response();
    }
    let why = "your session has ended; log in again in another tab, and then load this page again";
    Trouble::new(StatusCode::UNAUTHORIZED, why).into_response()
}

/// The fields of a form that was posted. A name that is repeated makes a `Vec`.
pub struct Form<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Site> for Form<T> {
    type Rejection = Trouble;

    async fn from_request(request: Request, _: &Site) -> Result<Self> {
        serde_html_form::from_bytes(&guard::read_form(request.into_body()).await?)
            .map(Self)
            .map_err(malformed)
    }
}

/// The fields after the `?`, read as those of a [`Form`] are.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Site> for Query<T> {
    type Rejection = Trouble;

    async fn from_request_parts(parts: &mut Parts, _: &Site) -> Result<Self> {
        serde_html_form::from_str(parts.uri.query().unwrap_or_default()).map(Self).map_err(malformed)
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<Site> for Path<T> {
    type Rejection = Trouble;

    async fn from_request_parts(parts: &mut Parts, site: &Site) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, site).await;
        path.map(|path| Self(path.0))
            .map_err(|_| Trouble::new(StatusCode::NOT_FOUND, "There is no such page."))
    }
}

fn malformed(cause: impl ToString) -> Trouble {
    Trouble::new(StatusCode::BAD_REQUEST, cause.to_string())
}

/// Reads what was typed into the field with this label. Nothing, if it was left empty.
pub fn typed<T: std::str::FromStr<Err: std::fmt::Display>>(label: &str, text: &str) -> Result<Option<T>> {
    let text = Some(text.trim()).filter(|text| !text.is_empty());
    text.map(str::parse).transpose().map_err(|error| Trouble::refused(format!("{label}: {error}")))
}
