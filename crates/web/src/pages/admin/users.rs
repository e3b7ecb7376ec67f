//! The list of users, and adding one.

use std::collections::{HashMap, HashSet};

use axum::extract::State;
use axum::routing::get;
use dandori_model::Span;
use dandori_model::access::{Issued, NewUser, User};
use dandori_model::logins::{NewLink, Password};
use dandori_model::workspace::Quota;
use maud::{Markup, html};
use serde::Deserialize;

use super::{ROWS, Search, cut_short, search_form, secret};
use crate::icons::Icon;
use crate::trouble::Result;
use crate::visit::{Form, Query, Visit, typed};
use crate::{Routes, Site, parts, words};

/// Long enough for a mail that is sent on a Friday.
pub const MAILED_LINK_LIFE: Span = Span::seconds(3 * 86_400);

pub fn routes() -> Routes {
    Routes::new().route("/users", get(list).post(add))
}

async fn list(visit: Visit, Query(search): Query<Search>) -> Result {
    let mut users: Vec<User> = visit.api.get("users").await?;
    users.retain(|user| search.finds(&user.name) || search.finds(&user.account));
    users.sort_by_key(|user| user.removed.is_some());
    let passwords: Vec<Password> = visit.api.get("passwords").await?;
    let passwords: HashSet<_> = passwords.into_iter().map(|password| password.user).collect();
    let quotas: Vec<Quota> = visit.api.get("workspace/quotas").await?;
    let quotas: HashMap<_, _> = quotas.iter().map(|quota| (&quota.user, quota)).collect();
    let head = html! {
        th { "Name" } th { "Unix account" } th.wide { "Password" } th { "Workspace" } th.wide { "Added" }
    };
    let rows = html! {
        @for user in users.iter().take(ROWS) {
            (row(&visit, user, passwords.contains(&user.name), quotas.get(&user.name).copied()))
        }
    };
    let body = html! {
        section.card {
            (search_form("q", &search.q, "Name or account"))
            @if users.is_empty() {
                (parts::empty(Icon::USER, "No user matches", html! { a href="/users" { "Show all users" } }))
            } @else {
                (parts::table(head, rows))
                (cut_short(users.len()))
            }
        }
        (dialog(&visit))
    };
    let actions = html! { button.primary type="button" data-opens="new-user" { (Icon::PLUS) "Add user" } };
    let lead = html! { "Open a user to change them, or to send them a login link." };
    Ok(visit.page("Users").lead(lead).actions(actions).live(true).show(body))
}

fn row(visit: &Visit, user: &User, has_password: bool, quota: Option<&Quota>) -> Markup {
    html! {
        tr id={ "user-" (user.name) } {
            td {
                a href={ "/users/" (words::escaped(&user.name)) } { (user.name) } " "
                @if user.admin { span.tag { "admin" } }
                @if user.removed.is_some() { span.badge { "removed" } }
            }
            td { (user.account) }
            td.wide { @if has_password { "Set" } @else { span.faint { "None" } } }
            td { @if let Some(quota) = quota { (fullness(quota)) } }
            td.wide { (visit.clock.relative(user.added)) }
        }
    }
}

pub fn fullness(quota: &Quota) -> Markup {
    html! {
        span.whole { (quota.used) span.faint { " of " (quota.quota) } }
        (parts::meter(quota.used.0 as f64, quota.quota.0 as f64))
    }
}

fn dialog(visit: &Visit) -> Markup {
    let fields = html! {
        (parts::text_field("name", "Name", "What they log in as.", ""))
        (parts::text_field("account", "Unix account", "What their jobs run as. Empty is the name.", ""))
        (parts::tick("admin", "Admin: manages users, nodes and everyone's jobs", false))
    };
    parts::dialog(visit, "new-user", "Add a user", "/users", "Add user", fields)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    name: String,
    account: String,
    admin: bool,
    restore: bool,
}

async fn add(State(site): State<Site>, visit: Visit, Form(form): Form<Fields>) -> Result {
    let (name, account) = (form.name.trim(), typed("Unix account", &form.account)?);
    let new =
        NewUser { name: name.into(), account, admin: form.admin, valid_for: None, restore: form.restore };
    let token: Issued = visit.api.post("users", &new).await?;
    let link = NewLink { user: Some(new.name), valid_for: Some(MAILED_LINK_LIFE) };
    let link = visit.api.post("links", &link).await?;
    let cards = html! { (secret::link(&visit, &site, link)) (secret::token(&visit, &site, token)) };
    Ok(secret::show(&visit, &format!("Added {name}"), "/users", cards))
}
