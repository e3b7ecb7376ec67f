//! One user, as an admin sees and changes them.

use axum::extract::State;
use axum::http::{Method, StatusCode};
use axum::routing::{get, post};
use dandori_model::access::{ChangedUser, RemovalQuery, User, UserChange};
use dandori_model::counted;
use dandori_model::logins::NewLink;
use dandori_model::workspace::{Quota, QuotaChange};
use maud::{Markup, html};
use serde::Deserialize;

use super::secret;
use super::users::{MAILED_LINK_LIFE, fullness};
use crate::icons::Icon;
use crate::pages::account::{PasswordForm, password_card};
use crate::trouble::{Result, Trouble};
use crate::visit::{Form, Path, Visit, typed};
use crate::{Routes, Site, parts, words};

pub fn routes() -> Routes {
    Routes::new()
        .route("/users/{name}", get(show).post(change))
        .route("/users/{name}/link", post(make_link))
        .route("/users/{name}/password", post(set_password))
        .route("/users/{name}/quota", post(set_quota))
        .route("/users/{name}/remove", post(remove))
}

/// Of the page, and after its slash, of the API's route.
fn address(name: &str) -> String {
    format!("/users/{}", words::escaped(name))
}

async fn show(visit: Visit, Path(name): Path<String>) -> Result {
    let users: Vec<User> = visit.api.get("users").await?;
    let user = users.into_iter().find(|user| user.name == name);
    let user = user.ok_or_else(|| Trouble::new(StatusCode::NOT_FOUND, "There is no such user."))?;
    let link =
        |path, key, title: &str| html! { a.button href=(words::address(path, &[(key, &name)])) { (title) } };
    let actions = html! {
        (link("/jobs", "user", "Jobs"))
        (link("/tokens", "q", "Tokens"))
        (link("/audit", "user", "Audit log"))
    };
    let body = if user.removed.is_some() { removed(&visit, &user) } else { present(&visit, &user).await? };
    let lead = html! {
        @if user.admin { "An admin, added " } @else { "Added " } (visit.clock.relative(user.added)) "."
    };
    Ok(visit.page(&name).under("/users", "Users").lead(lead).actions(actions).live(true).show(body))
}

fn removed(visit: &Visit, user: &User) -> Markup {
    let restore = html! {
        input type="hidden" name="name" value=(user.name);
        button.primary name="restore" value="true" { "Restore" }
    };
    let next = html! {
        p { "Their jobs and history are kept under the name. Restore it only for the same person." }
        div.actions { (parts::form(visit, "/users", restore)) }
    };
    html! { section.card { (parts::empty(Icon::USER, "This user was removed", next)) } }
}

async fn present(visit: &Visit, user: &User) -> Result<Markup> {
    let here = address(&user.name);
    let card = |title, end, fields| parts::card(title, parts::form(visit, &format!("{here}{end}"), fields));
    let quotas: Vec<Quota> = visit.api.get("workspace/quotas").await?;
    let role = html! {
        (parts::text_field("account", "Unix account", "What their jobs run as.", &user.account))
        (parts::tick("admin", "Admin: manages users, nodes and everyone's jobs", user.admin))
        (parts::tick("cancel_jobs", "If the account changes, cancel their unfinished jobs", false))
        div.actions { button.primary { "Save" } }
    };
    let link = html! {
        p.faint { "It logs one browser in as " (user.name) ", with no password and no shell." }
        (parts::text_field("valid_for", "Valid for", "At most 7d.", &MAILED_LINK_LIFE.to_string()))
        div.actions { button.primary { "Make link" } }
    };
    let removal = html! {
        p.faint { "Their tokens, sessions and password stop working. Their finished jobs stay." }
        (parts::tick("cancel_jobs", "Cancel their unfinished jobs", false))
        div.actions { button.danger data-confirm={ "Remove " (user.name) "?" } { "Remove user" } }
    };
    Ok(html! {
        div.split {
            div.column {
                (card("Account and role", "", role))
                @if let Some(quota) = quotas.iter().find(|quota| quota.user == user.name) {
                    (card("Workspace", "/quota", quota_fields(quota)))
                }
                (card("Remove", "/remove", removal))
            }
            div.column {
                (card("Login link", "/link", link))
                (password_card(visit, &user.name, &format!("{here}/password")).await?)
            }
        }
    })
}

fn quota_fields(quota: &Quota) -> Markup {
    let own = if quota.is_own { quota.quota.to_string() } else { String::new() };
    html! {
        div { (fullness(quota)) }
        (parts::text_field("quota", "Quota", "Such as 50G. Empty is the site's default.", &own))
        div.actions { button.primary { "Save" } }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    account: String,
    admin: bool,
    cancel_jobs: bool,
    valid_for: String,
    quota: String,
}

async fn change(visit: Visit, Path(name): Path<String>, Form(form): Form<Fields>) -> Result {
    let account = typed("Unix account", &form.account)?;
    let change = UserChange { account, admin: Some(form.admin), cancel_jobs: form.cancel_jobs };
    let here = address(&name);
    let changed: ChangedUser = visit.api.call(Method::PUT, &here[1..], &change).await?;
    let has_stepped_down = name == visit.visitor.user && !changed.user.admin;
    Ok(visit.done(if has_stepped_down { "/account" } else { &here }, &news("Changed", &changed)))
}

async fn remove(visit: Visit, Path(name): Path<String>, Form(form): Form<Fields>) -> Result {
    let route = words::address(&address(&name)[1..], &RemovalQuery { cancel_jobs: form.cancel_jobs });
    Ok(visit.done("/users", &news("Removed", &visit.api.delete(&route).await?)))
}

fn news(verb: &str, changed: &ChangedUser) -> String {
    match changed.cancelled.len() as u64 {
        0 => format!("{verb} {}.", changed.user.name),
        jobs => format!("{verb} {}, and cancelled {}.", changed.user.name, counted(jobs, "job")),
    }
}

async fn make_link(
    State(site): State<Site>,
    visit: Visit,
    Path(name): Path<String>,
    Form(form): Form<Fields>,
) -> Result {
    let new = NewLink { user: Some(name.clone()), valid_for: typed("Valid for", &form.valid_for)? };
    let card = secret::link(&visit, &site, visit.api.post("links", &new).await?);
    Ok(secret::show(&visit, &format!("A link for {name}"), &address(&name), card))
}

async fn set_password(visit: Visit, Path(name): Path<String>, Form(form): Form<PasswordForm>) -> Result {
    form.apply(&visit, &name, &address(&name)).await
}

async fn set_quota(visit: Visit, Path(name): Path<String>, Form(form): Form<Fields>) -> Result {
    let route = format!("workspace/quotas/{}", words::escaped(&name));
    let change = QuotaChange { quota: typed("Quota", &form.quota)? };
    let quota: Quota = visit.api.call(Method::PUT, &route, &change).await?;
    Ok(visit.done(&address(&name), &format!("The quota of {name} is {}.", quota.quota)))
}
