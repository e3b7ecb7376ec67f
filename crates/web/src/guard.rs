//! What every request for a page passes: the check against forged forms, and the headers that confine an answer.

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use dandori_model::Size;
use serde::Deserialize;

use crate::session;
use crate::trouble::{Result, Trouble};

/// A file of 1M in the editor may be three times as long in a form.
pub const FORM: Size = Size::mib(4);
/// The script sends the proof in this header, since the body of an upload is the file.
pub const PROOF_HEADER: &str = "dandori-proof";

/// Charts place their parts by `style` attributes.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

pub async fn guard(request: Request, next: Next) -> Response {
    let mut response = match vouch(request).await {
        Ok(request) => next.run(request).await,
        Err(trouble) => trouble.into_response(),
    };
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("x-frame-options", "DENY"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn vouch(request: Request) -> Result<Request> {
    #[derive(Deserialize)]
    struct Proved {
        proof: String,
    }

    if matches!(*request.method(), Method::GET | Method::HEAD) {
        return Ok(request);
    }
    let forged = || {
        let why =
            "this form did not come from a page of this session; load the page again, and send it from there";
        Trouble::new(StatusCode::FORBIDDEN, why)
    };
    if is_from_elsewhere(request.headers()) {
        return Err(forged());
    }
    // Without a session there is nothing to abuse, and logging in needs none.
    let token = session::token(request.headers()).filter(|_| request.uri().path() != "/login");
    let Some(wanted) = token.map(|token| session::form_proof(&token)) else { return Ok(request) };
    let is_right = |proof: &[u8]| blake3::Hash::from_hex(proof).is_ok_and(|proof| proof == wanted);
    if let Some(proof) = request.headers().get(PROOF_HEADER) {
        return if is_right(proof.as_bytes()) { Ok(request) } else { Err(forged()) };
    }
    let (parts, body) = request.into_parts();
    let form = read_form(body).await?;
    let is_proved = serde_html_form::from_bytes(&form).is_ok_and(|it: Proved| is_right(it.proof.as_bytes()));
    if is_proved { Ok(Request::from_parts(parts, form.into())) } else { Err(forged()) }
}

pub async fn read_form(body: Body) -> Result<axum::body::Bytes> {
    to_bytes(body, FORM.as_usize()).await.map_err(|_| {
        let why = format!("the form broke off, or is over the limit of {FORM}; upload large text as a file");
        Trouble::new(StatusCode::PAYLOAD_TOO_LARGE, why)
    })
}

/// Browsers send `Sec-Fetch-Site` only over TLS and to loopback.
fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    match (headers.get("sec-fetch-site"), headers.get(header::ORIGIN)) {
        (Some(site), _) => site != "same-origin" && site != "none",
        (None, Some(origin)) => {
            origin.to_str().ok().and_then(|origin| origin.split_once("://")).map(|(_, host)| host)
                != Some(session::host(headers))
        }
        (None, None) => false,
    }
}
