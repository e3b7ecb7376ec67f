//! Applications: their cards, their forms and the editor of their files.

mod choice;
mod editor;
mod form;
mod preview;
mod sent;

use axum::http::StatusCode;
use axum::routing::{get, post};
use dandori_model::apps::{AppDetail, AppOrigin, Application, Mistake};
use maud::{Markup, html};
use serde::Deserialize;

use crate::icons::Icon;
use crate::trouble::{Result, Trouble};
use crate::visit::{Query, Visit};
use crate::{Routes, parts, words};

pub fn routes() -> Routes {
    Routes::new()
        .route("/apps", get(list))
        .route("/apps/new", get(editor::new).post(editor::save))
        .route("/apps/{name}", get(form::show).post(form::submit))
        .route("/apps/{name}/preview", post(form::foresee))
        .route("/apps/{name}/edit", get(editor::edit))
        .route("/apps/{name}/remove", post(editor::remove))
}

/// Of its page, and in the API.
fn address(name: &str) -> String {
    format!("apps/{}", words::escaped(name))
}

async fn fetch(visit: &Visit, name: &str) -> Result<AppDetail> {
    visit.api.get(&address(name)).await.map_err(|trouble| match trouble.status {
        StatusCode::NOT_FOUND => {
            let why =
                format!("there is no application {name:?}; the page Applications has all that you can run");
            Trouble::new(trouble.status, why)
        }
        _ => trouble,
    })
}

fn may_edit(visit: &Visit, app: &Application) -> bool {
    app.origin == AppOrigin::Own || (app.origin == AppOrigin::Everyone && visit.visitor.admin)
}

fn origin(app: &Application) -> &'static str {
    match app.origin {
        AppOrigin::Own => "Yours",
        AppOrigin::Everyone => "Shared",
        AppOrigin::Site => "This site's",
        AppOrigin::BuiltIn => "Built in",
    }
}

#[derive(Deserialize)]
struct Files {
    #[serde(default)]
    path: Vec<String>,
}

async fn list(visit: Visit, Query(Files { path: paths }): Query<Files>) -> Result {
    let apps: Vec<Application> = visit.api.get("apps").await?;
    if !paths.is_empty() {
        return choice::show(&visit, &apps, &paths).await;
    }
    let broken: Vec<_> = apps.iter().filter_map(|app| Some((app, app.mistake.as_ref()?))).collect();
    let body = html! {
        div.apps { @for app in apps.iter().filter(|app| app.mistake.is_none()) { (card(app, &[])) } }
        @if !broken.is_empty() { (parts::card("Files with a mistake", mistakes(&visit, &broken))) }
    };
    let page = visit.page("Applications").lead(html! { "Choose one, and fill in its form to start a job." });
    Ok(page
        .actions(html! { a.button href="/apps/new" { (Icon::PLUS) "New application" } })
        .live(true)
        .show(body))
}

/// It leads to the form, with these values in it.
fn card(app: &Application, values: &[(&str, &str)]) -> Markup {
    let form = format!("/{}", address(&app.name));
    let form = if values.is_empty() { form } else { words::address(&form, &values) };
    html! {
        a.card.app id={ "app-" (app.name) } href=(form) {
            h2 { (Icon::RUN) span { (app.title) } }
            p { (app.description) }
            footer { code { (app.name) } span.tag { (origin(app)) } }
        }
    }
}

fn mistakes(visit: &Visit, broken: &[(&Application, &Mistake)]) -> Markup {
    html! {
        @for (app, mistake) in broken {
            div.notice.bad {
                (words::sentence(&mistake.to_string()))
                @if may_edit(visit, app) {
                    " " a href={ "/" (address(&app.name)) "/edit" } { "Edit it" }
                } @else if app.origin == AppOrigin::Site {
                    " It is in the site's folder on the server, where an admin can correct it."
                }
            }
        }
    }
}
