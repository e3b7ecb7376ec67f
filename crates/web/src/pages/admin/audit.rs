//! The audit log.

use axum::routing::get;
use dandori_model::access::{AuditEntry, AuditPage, AuditQuery};
use maud::{Markup, html};
use serde::Deserialize;

use super::search_form;
use crate::icons::Icon;
use crate::trouble::Result;
use crate::visit::{Query, Visit, typed};
use crate::{Routes, parts, words};

const ENTRIES: u32 = 100;

pub fn routes() -> Routes {
    Routes::new().route("/audit", get(audit))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    user: String,
    from: Option<u64>,
}

async fn audit(visit: Visit, Query(Asked { user, from }): Query<Asked>) -> Result {
    let newest = AuditQuery { user: typed("User", &user)?, ..AuditQuery::default() };
    let query = AuditQuery { from, limit: Some(ENTRIES), ..newest.clone() };
    let AuditPage { entries, next } = visit.api.ask("audit", &query).await?;
    let address = |from| words::address("/audit", &AuditQuery { from, ..newest.clone() });
    let head = html! { th { "When" } th { "User" } th { "What" } };
    let body = html! {
        section.card {
            (search_form("user", &user, "A user's whole name"))
            @if entries.is_empty() {
                (parts::empty(Icon::CLOCK, "Nothing is noted", html! { a href="/audit" { "Show all" } }))
            } @else {
                (parts::table(head, html! { @for entry in &entries { (row(&visit, entry)) } }))
            }
        }
        div.actions {
            @if from.is_some() { a.button href=(address(None)) { "Newest" } }
            @if next.is_some() { a.button href=(address(next)) { "Older" } }
        }
    };
    let lead = html! { "Who changed what, who logged in, and who was refused." };
    Ok(visit.page("Audit log").lead(lead).live(from.is_none()).show(body))
}

fn row(visit: &Visit, entry: &AuditEntry) -> Markup {
    let action = html! {
        @if entry.refused { span.badge.bad { "refused" } } @else { span.tag.whole { (entry.action) } }
    };
    html! {
        tr {
            td { (visit.clock.at(entry.at)) }
            td {
                @match &entry.user {
                    Some(user) => { a href=(words::address("/audit", &[("user", user)])) { (user) } }
                    None => { span.faint { "–" } }
                }
                @if let Some(job) = entry.job { small { "job " (job) } }
            }
            td style="min-width:16ch;overflow-wrap:anywhere" { (action) " " (entry.detail) }
        }
    }
}
