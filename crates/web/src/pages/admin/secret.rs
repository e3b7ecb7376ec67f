//! New tokens and links, which are shown once.

use axum::http::header;
use axum::response::Response;
use dandori_model::access::{Address, Issued, LoginToken, Reach};
use dandori_model::api::Invitation;
use dandori_model::logins::link_address;
use dandori_model::{JoinToken, Moment};
use maud::{Markup, html};

use crate::visit::Visit;
use crate::{Site, parts, session};

/// `back` is the page whose form was sent.
pub fn show(visit: &Visit, title: &str, back: &str, cards: Markup) -> Response {
    let body = html! { (cards) div.actions { a.button.primary href=(back) { "Done" } } };
    visit.page(title).lead(html! { "Copy what you need now. It is not shown again." }).show(body)
}

pub fn link(visit: &Visit, site: &Site, issued: Issued) -> Markup {
    let user = issued.token.user.unwrap_or_default();
    let body = html! {
        p {
            "Send it to " (user) ". It logs one browser in, where they can set a password. "
            (until(visit, issued.token.expires))
        }
        (parts::copyable(&link_address(&origin(visit, site), &issued.secret)))
    };
    parts::card("Login link", body)
}

pub fn token(visit: &Visit, site: &Site, issued: Issued) -> Markup {
    let word = LoginToken { secret: issued.secret, server: Some(address(visit, site, &issued.server)) };
    let body = html! {
        p {
            "Give it to " code { "dandori login" } ", or set " code { "DANDORI_TOKEN" } " to it. "
            (until(visit, issued.token.expires))
        }
        (parts::copyable(&word.to_string()))
    };
    parts::card("Token for the command line", body)
}

pub fn join_token(visit: &Visit, site: &Site, invitation: Invitation) -> Markup {
    let Address { url, pin } = address(visit, site, &invitation.server);
    let token = JoinToken { cluster: invitation.cluster, url, pin, secret: invitation.secret };
    let body = html! {
        p { "Run this on each machine that is to take jobs. " (until(visit, Some(invitation.expires))) }
        (parts::copyable(&format!("dandori agent --join {token}")))
    };
    parts::card("Join token", body)
}

fn until(visit: &Visit, expires: Option<Moment>) -> Markup {
    html! { @if let Some(expires) = expires { "It works until " (visit.clock.at(expires)) "." } }
}

/// By which this browser reaches the server. A proxy may speak TLS where the server does not.
fn origin(visit: &Visit, site: &Site) -> String {
    let stated = visit.headers.get(header::ORIGIN).and_then(|origin| origin.to_str().ok());
    let scheme = if site.has_tls { "https" } else { "http" };
    stated.map_or_else(|| format!("{scheme}://{}", session::host(&visit.headers)), Into::into)
}

fn address(visit: &Visit, site: &Site, server: &Reach) -> Address {
    let url = if server.urls.is_empty() { origin(visit, site) } else { server.urls.join(",") };
    Address { url, pin: server.pin }
}
