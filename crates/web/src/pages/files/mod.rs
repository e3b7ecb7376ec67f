//! The visitor's workspace: its folders, what can be done in them, and the control that chooses from them.

mod editor;
mod folder;
mod forms;
pub mod view;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::routing::{get, post};
use dandori_model::workspace::{ListQuery, Listing, OnePath, Place, Quota};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Routes;
use crate::icons::Icon;
use crate::layout::Page;
use crate::trouble::Result;
use crate::visit::{Query, Visit};
use crate::words;

/// The rows of one page.
pub const ROWS: u32 = 200;

pub fn routes() -> Routes {
    Routes::new()
        .route("/files", get(show))
        .route("/files/download", get(async |visit: Visit| view::pass_on(&visit, "workspace/file").await))
        .route("/files/archive", get(async |visit: Visit| view::pass_on(&visit, "workspace/archive").await))
        .route("/files/list", get(async |visit: Visit| view::pass_on(&visit, "workspace").await))
        .route("/files/room", get(room))
        .route("/files/upload", post(upload))
        .route("/files/folder", post(forms::make_folder))
        .route("/files/new", post(forms::make_file))
        .route("/files/move", post(forms::rename))
        .route("/files/chosen", post(forms::use_chosen))
        .route("/files/save", post(editor::save))
}

/// With `path` as its query, unless that is the top.
pub fn address(route: &str, path: &str) -> String {
    if path.is_empty() { route.into() } else { words::address(route, &[("path", path)]) }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shown {
    path: Place,
    after: Option<String>,
    edit: bool,
}

async fn show(visit: Visit, Query(Shown { path, after, edit }): Query<Shown>) -> Result {
    let query = ListQuery { path, after, limit: Some(ROWS), quick: false };
    let listing: Listing = visit.api.ask("workspace", &query).await?;
    if listing.item.is_folder {
        return folder::show(&visit, &query, &listing).await;
    }
    let (path, item) = (&query.path, &listing.item);
    if edit {
        return editor::show(&visit, path, item).await;
    }
    let download = address("/files/download", path.as_str());
    let preview = view::Preview::load(&visit, "workspace/file", path, item).await?;
    let actions = html! {
        a.button.primary href=(download) { (Icon::DOWNLOAD) "Download" }
        @if preview.is_text() && editor::open(&visit, path, item).await.is_ok() {
            a.button href=(editor::address(path)) { "Edit" }
        }
        button type="button" data-opens="move" data-fill=(forms::moving(path.as_str())) { "Rename" }
        (forms::chosen(&visit, &path.parent(), html! {
            input type="hidden" name="path" value=(path);
            button name="verb" value="run" { "Use in a job" }
            button.danger name="verb" value="delete" data-confirm={ "Delete " (item.name) "?" } { "Delete" }
        }))
    };
    let body = html! { (preview.show(item, &download)) (forms::move_dialog(&visit)) };
    Ok(page_at(&visit, path).lead(view::facts(&visit, item)).actions(actions).show(body))
}

/// Under the folders that lead to it.
fn page_at<'a>(visit: &'a Visit, path: &Place) -> Page<'a> {
    if path.is_top() {
        return visit.page("Files");
    }
    let above =
        std::iter::successors(Some(path.parent()), |it| Some(it.parent())).take_while(|it| !it.is_top());
    let page = visit.page(path.name()).under("/files", "Files");
    above
        .collect::<Vec<_>>()
        .iter()
        .rfold(page, |page, it| page.under(address("/files", it.as_str()), it.name()))
}

/// What the script asks before an upload, since a browser hears of a refusal only once it has sent the file.
async fn room(visit: Visit, Query(OnePath { path }): Query<OnePath>) -> Result<Json<Value>> {
    let query = ListQuery { path, limit: Some(1), ..ListQuery::default() };
    let there = match visit.api.ask::<Listing>("workspace", &query).await {
        Err(trouble) if trouble.status == StatusCode::NOT_FOUND => None,
        found => Some(found?.item).filter(|item| !item.is_folder),
    };
    let quota: Quota = visit.api.get("workspace/quota").await?;
    let room = quota.quota - quota.used + there.as_ref().map(|item| item.size).unwrap_or_default();
    let refusal = format!("Your quota has room for only {room}. Delete something, or ask an admin for more.");
    Ok(Json(json!({ "is_taken": there.is_some(), "room": room, "refusal": refusal })))
}

async fn upload(visit: Visit, body: Body) -> Result {
    let length =
        visit.headers.get(header::CONTENT_LENGTH).map(|length| (header::CONTENT_LENGTH, length.clone()));
    let route = format!("workspace/file?{}", visit.uri.query().unwrap_or_default());
    visit.api.send(Method::PUT, &route, HeaderMap::from_iter(length), body).await
}

/// A control for choosing from the workspace, or uploading to it. It posts `name` once for each chosen path,
/// and without the script may post it empty too. Its first field has the id `name`.
pub fn picker(name: &str, chosen: &[String], takes_many: bool) -> Markup {
    let blank = (takes_many || chosen.is_empty()).then_some("");
    html! {
        div.picker data-own data-name=(name) data-many[takes_many] {
            div {
                @for (place, path) in chosen.iter().map(String::as_str).chain(blank).enumerate() {
                    input name=(name) value=(path) id=[(place == 0).then_some(name)]
                        aria-label=[(place > 0).then_some("Another path")]
                        placeholder="A path in your files" autocomplete="off" spellcheck="false";
                }
            }
            button type="button" data-picks { (Icon::FOLDER) "Browse" }
        }
    }
}
