//! Adding a node.

use std::collections::BTreeSet;

use axum::extract::State;
use axum::http::header;
use dandori_model::access::Reach;
use dandori_model::api::{Invitation, InvitationRequest};
use dandori_model::{JoinToken, Span};
use maud::{Markup, html};
use serde::Deserialize;

use crate::trouble::{Result, Trouble};
use crate::visit::{Form, Visit, typed};
use crate::{Site, parts, session};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Terms {
    valid_for: String,
    users: String,
    url: String,
    replace: bool,
}

pub fn dialog(visit: &Visit) -> Markup {
    let fields = html! {
        p.faint { "You get one command to run on each machine that is to join." }
        (parts::text_field("valid_for", "Good for", "How long machines can join, such as 1h or 7d.", "1d"))
        (parts::text_field("users", "Only for these users", "Such as ann,bo. Empty for everyone.", ""))
        (parts::text_field("url", "Server address", "Only if machines reach it by another than yours.", ""))
        (parts::tick("replace", "A machine may take the place of an offline node of its name", false))
    };
    parts::dialog(visit, "add-node", "Add a node", "/nodes", "Show the command", fields)
}

pub async fn invite(State(site): State<Site>, visit: Visit, Form(terms): Form<Terms>) -> Result {
    let stated = Some(terms.url.trim().trim_end_matches('/')).filter(|url| !url.is_empty());
    if stated.is_some_and(|url| !url.starts_with("https://") && !url.starts_with("http://")) {
        return Err(Trouble::refused("Server address: write it as https://HOST:PORT, or leave it empty"));
    }
    let users = terms.users.split(',').map(str::trim).filter(|user| !user.is_empty()).map(String::from);
    let request = InvitationRequest {
        valid_for: typed("Good for", &terms.valid_for)?.unwrap_or(Span::seconds(86_400)),
        users: Some(users.collect()).filter(|users: &BTreeSet<_>| !users.is_empty()),
        replace: terms.replace,
    };
    let Invitation { cluster, secret, expires, server, .. } = visit.api.post("invitations", &request).await?;
    let url =
        stated.map_or_else(|| server.url_for_others(&own_url(&site, &visit), &host_name()), String::from);
    let loopback = Reach::loopback_port(&url).filter(|_| stated.is_none());
    let token = JoinToken { cluster, url: url.clone(), pin: server.pin, secret };
    let steps = html! {
        (parts::copyable(&format!("dandori agent --join {token}")))
        p.faint {
            "It joins any number of machines to " code { (url) } " until " (visit.clock.at(expires)) ". "
            "It holds a secret, and is shown only now."
        }
        @if let Some(port) = loopback {
            p.notice.warn {
                "No other machine can reach that address. Run " code { "dandori down" }
                ", start the server with " code { "--listen 0.0.0.0:" (port) } ", and make a new command."
            }
        }
        div.actions { a.button href="/nodes" { "Back to the nodes" } }
    };
    Ok(visit.page("Add a node").under("/nodes", "Nodes").show(parts::card("Run this on the machine", steps)))
}

/// Behind a proxy, only the browser knows whether it uses TLS.
fn own_url(site: &Site, visit: &Visit) -> String {
    let origin = visit.headers.get(header::ORIGIN).and_then(|origin| origin.to_str().ok());
    let has_tls = site.has_tls || origin.is_some_and(|origin| origin.starts_with("https://"));
    format!("{}://{}", if has_tls { "https" } else { "http" }, session::host(&visit.headers))
}

fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").map_or("localhost".into(), |name| name.trim().into())
}
