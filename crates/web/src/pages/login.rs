//! Logging in, by link or by password, and out.

use std::time::SystemTime;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use dandori_model::api::Problem;
use dandori_model::logins::{NewSession, Session, Visitor};
use dandori_model::{Moment, Span};
use maud::{Markup, html};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tower::ServiceExt;

use crate::guard::PROOF_HEADER;
use crate::trouble::{Result, Trouble};
use crate::visit::{self, Api, Form, Path, Query, Visit};
use crate::{Routes, Site, layout, parts, session, words};

pub fn routes() -> Routes {
    Routes::new()
        .route("/login", get(async |Query(login): Query<Login>| page(&login, None)).post(by_password))
        // What only looks at a link must not use it up.
        .route("/login/{link}", get(by_link).head(async || StatusCode::OK))
        .route("/logout", get(ask_to_log_out).post(log_out))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Login {
    user: String,
    password: String,
    next: String,
}

fn page(login: &Login, problem: Option<&str>) -> Markup {
    let body = html! {
        @if let Some(problem) = problem { p.notice.bad #problem role="alert" { (words::sentence(problem)) } }
        form method="post" action="/login" {
            input type="hidden" name="next" value=(own_path(&login.next));
            label.field {
                span { "User name" }
                input name="user" value=(login.user) autocomplete="username" autocapitalize="none"
                    spellcheck="false" required autofocus[login.user.is_empty()];
            }
            label.field {
                span { "Password" }
                input type="password" name="password" autocomplete="current-password" required
                    autofocus[!login.user.is_empty()];
            }
            button.primary { "Log in" }
        }
        p.faint {
            "No password, or forgotten it? Run " code.whole { "dandori web" }
            " for a login link, or ask an admin to send you one."
        }
    };
    layout::bare("Log in", body)
}

async fn by_password(State(site): State<Site>, headers: HeaderMap, Form(login): Form<Login>) -> Result {
    let (user, password) = (Some(login.user.trim().into()), Some(login.password.clone()));
    enter(&site, &headers, NewSession { user, password, ..NewSession::default() }, &login).await
}

async fn by_link(State(site): State<Site>, headers: HeaderMap, Path(link): Path<String>) -> Result {
    enter(&site, &headers, NewSession { link: Some(link), ..NewSession::default() }, &Login::default()).await
}

/// Asks the API without [`Api`], so as to pass on its `Retry-After`.
async fn enter(site: &Site, headers: &HeaderMap, new: NewSession, login: &Login) -> Result {
    let body =
        serde_json::to_vec(&NewSession { name: browser(headers), ..new }).map_err(Trouble::internal)?;
    let request = Request::post("/v1/sessions").body(Body::from(body)).map_err(Trouble::internal)?;
    let Ok(answer) = site.api.clone().oneshot(request).await;
    let (status, wait) = (answer.status(), answer.headers().get(header::RETRY_AFTER).cloned());
    if !status.is_success() {
        let Problem { error } = visit::json(answer).await?;
        let wait = wait.map(|wait| [(header::RETRY_AFTER, wait)]);
        return Ok((status, wait, page(login, Some(&error))).into_response());
    }
    let Session { secret, expires, .. } = visit::json(answer).await?;
    let life = expires - Moment::from(SystemTime::now());
    let cookie = session::keep_token(headers, site.has_tls, &secret, life);
    Ok((cookie, Redirect::to(own_path(&login.next))).into_response())
}

/// By which a user tells their sessions apart. Each of these claims to be the later ones too.
fn browser(headers: &HeaderMap) -> Option<String> {
    let agent = headers.get(header::USER_AGENT)?.to_str().ok()?;
    let known = [("Edg", "Edge"), ("Firefox", "Firefox"), ("Chrome", "Chrome"), ("Safari", "Safari")];
    known.into_iter().find(|(mark, _)| agent.contains(mark)).map(|(_, name)| name.into())
}

/// Browsers read `\` as `/`, and skip tabs and line breaks. A path with `/login/` may be somebody else's link.
fn own_path(next: &str) -> &str {
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let is_link = next.split('?').next().is_some_and(|path| path.contains("/login/"));
    if is_plain && next.starts_with('/') && !next.starts_with("//") && !is_link { next } else { "/" }
}

async fn ask_to_log_out(visit: Visit) -> Markup {
    let button = html! { button.primary { "Log out" } };
    let body = html! {
        p { "You are logged in as " (visit.visitor.user) ". Your jobs go on when you log out." }
        (parts::form(&visit, "/logout", button))
    };
    layout::bare("Log out", body)
}

/// Takes no [`Visit`], since it must work for a session that has ended too.
async fn log_out(State(site): State<Site>, headers: HeaderMap) -> Result<Response> {
    let api = Api::new(&site, session::token(&headers));
    match api.get("me").await {
        Ok(Visitor { session: Some(id), .. }) => {
            _ = api.delete::<IgnoredAny>(&format!("tokens/{id}")).await?
        }
        Err(trouble) if trouble.status.is_server_error() => return Err(trouble),
        _ => {}
    }
    let status =
        if headers.contains_key(PROOF_HEADER) { StatusCode::NO_CONTENT } else { StatusCode::SEE_OTHER };
    let cookie = session::keep_token(&headers, site.has_tls, "", Span::ZERO);
    Ok((status, cookie, [(header::LOCATION, "/login")]).into_response())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_page_after_a_login_is_on_this_server(next in "(https?:)?[/\\\\\t\n ]{0,3}[a-z.@:/?]{0,8}\\PC?") {
            let as_read = own_path(&next).replace('\\', "/").replace(['\t', '\n'], "");
            prop_assert!(as_read.starts_with('/') && !as_read.starts_with("//"));
            prop_assert!(header::HeaderValue::from_str(own_path(&next)).is_ok());
        }
    }
}
