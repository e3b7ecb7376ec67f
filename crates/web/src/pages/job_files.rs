//! What a job was given, and what has come back from it.

use axum::http::StatusCode;
use axum::routing::{get, post};
use dandori_model::files::Staging;
use dandori_model::workspace::{FromTo, Item, ItemPage, ListQuery, Place};
use dandori_model::{JobDetail, Target};
use maud::{Markup, html};
use serde_json::json;

use super::files::{ROWS, address, view};
use crate::icons::Icon;
use crate::trouble::{Result, Trouble};
use crate::visit::{Form, Path, Query, Visit};
use crate::{Routes, parts, words};

/// Of each list on the job's own page.
const FIRST_ROWS: u32 = 10;

pub fn routes() -> Routes {
    let download = |route: &'static str| {
        get(async move |visit: Visit, Path(job): Path<Target>| {
            view::pass_on(&visit, &format!("jobs/{job}/tree/{route}")).await
        })
    };
    Routes::new()
        .route("/jobs/{id}/files", get(show))
        .route("/jobs/{id}/files/download", download("file"))
        .route("/jobs/{id}/files/archive", download("archive"))
        .route("/jobs/{id}/files/save", post(save))
}

/// The card of a job's page that lists its inputs and results.
pub async fn of_job(visit: &Visit, detail: &JobDetail) -> Result<Markup> {
    let Some(staging) = &detail.staging else {
        let text = html! {
            p.faint {
                "This job works in a folder that its node shares, so its files are there, not on the server."
            }
            (parts::copyable(&detail.folder.lossy()))
        };
        return Ok(parts::card("Files", text));
    };
    let job = Target { job: detail.job.id, task: detail.job.task };
    let results = section(visit, job, "results", "Results", &no_results(detail, staging)).await?;
    let inputs = section(visit, job, "inputs", "Inputs", "It was given no files.").await?;
    Ok(html! { section #job-files.card { (results) (inputs) (save_dialog(visit, job)) } })
}

fn no_results(detail: &JobDetail, staging: &Staging) -> String {
    let patterns = staging.collect.join(", ");
    match detail.job.ended {
        _ if !staging.collects() => "It collects no files, so only its output is kept.".into(),
        None if patterns == "." => "The files that it makes or changes come back when it ends.".into(),
        Some(_) if patterns == "." => "No new or changed file has come back.".into(),
        None => format!("What matches {patterns} comes back when it ends."),
        Some(_) => format!("Nothing that matches {patterns} has come back."),
    }
}

async fn section(visit: &Visit, job: Target, folder: &str, title: &str, if_none: &str) -> Result<Markup> {
    let query = ListQuery { path: folder.parse()?, after: None, limit: Some(FIRST_ROWS), quick: true };
    let page = match visit.api.ask::<ItemPage>(&format!("jobs/{job}/tree"), &query).await {
        Ok(page) => page,
        // The rest of the job's page is of use without it.
        Err(trouble) => {
            return Ok(html! { h2 { (title) } p.notice.bad { (words::sentence(&trouble.message)) } });
        }
    };
    let has_any = !page.items.is_empty() || page.next.is_some();
    Ok(html! {
        header id={ "job-" (folder) } {
            h2 { (title) }
            @if has_any { div.actions.compact { (for_all(job, &query.path)) } }
        }
        @if !has_any { p.faint { (if_none) } }
        @if !page.items.is_empty() { (table(job, &query.path, &page.items)) }
        @if page.next.is_some() {
            a href=(address(&format!("/jobs/{job}/files"), folder)) { "See all " (folder) }
        }
    })
}

fn for_all(job: Target, path: &Place) -> Markup {
    html! {
        a.button href=(address(&format!("/jobs/{job}/files/archive"), path.as_str())) {
            (Icon::DOWNLOAD) "All as zip"
        }
        button type="button" data-opens="save-files" data-fill=(saving(job, path.as_str())) {
            "Save to my files"
        }
    }
}

fn table(job: Target, folder: &Place, files: &[Item]) -> Markup {
    let row = |file: &Item| {
        let (route, name) = (format!("/jobs/{job}/files"), folder.rest_of(&file.name).unwrap_or_default());
        html! {
            tr id={ "file-" (words::escaped(&file.name)) } {
                td { (view::name_link(&address(&route, &file.name), name, false)) }
                td.number { (file.size) }
                td {
                    div.actions {
                        (view::download_button(&address(&(route + "/download"), &file.name), name))
                    }
                }
            }
        }
    };
    let head = html! { th { "Name" } th.number { "Size" } th { span.unseen { "Actions" } } };
    parts::table(head, html! { @for file in files { (row(file)) } })
}

/// A file, or all the files beneath a folder.
async fn show(visit: Visit, Path(job): Path<Target>, Query(query): Query<ListQuery>) -> Result {
    let (query, route) = (ListQuery { limit: Some(ROWS), ..query }, format!("/jobs/{job}/files"));
    let ItemPage { items, next } = visit.api.ask(&format!("jobs/{job}/tree"), &query).await?;
    let path = &query.path;
    if items.is_empty() && next.is_none() && query.after.is_none() {
        return Err(Trouble::new(
            StatusCode::NOT_FOUND,
            format!("the server has no such files of job {job}"),
        ));
    }
    let page = visit.page(if path.is_top() { "Files" } else { path.name() });
    let mut page = page.under("/jobs", "Jobs").under(format!("/jobs/{job}"), format!("Job {job}"));
    for (end, _) in path.as_str().match_indices('/') {
        let above = &path.as_str()[..end];
        page = page.under(address(&route, above), above.rsplit('/').next().unwrap_or_default());
    }
    let Some(file) = items.first().filter(|file| file.name == path.as_str()) else {
        let body = html! {
            section #job-files.card { (table(job, path, &items)) }
            (view::pager(&route, path, query.after.is_none(), next.as_deref()))
            (save_dialog(&visit, job))
        };
        return Ok(page.actions(for_all(job, path)).show(body));
    };
    let preview = view::Preview::load(&visit, &format!("jobs/{job}/tree/file"), path, file).await?;
    let download = address(&(route + "/download"), path.as_str());
    let actions = html! {
        a.button.primary href=(download) { (Icon::DOWNLOAD) "Download" }
        button type="button" data-opens="save-files" data-fill=(saving(job, path.as_str())) {
            "Save to my files"
        }
    };
    let body = html! { (preview.show(file, &download)) (save_dialog(&visit, job)) };
    Ok(page.lead(view::facts(&visit, file)).actions(actions).show(body))
}

fn save_dialog(visit: &Visit, job: Target) -> Markup {
    let hint = "A new path in your files. From there it can be the input of another job.";
    let fields = html! { input type="hidden" name="from"; (parts::text_field("to", "Save as", hint, "")) };
    parts::dialog(visit, "save-files", "Save to my files", &format!("/jobs/{job}/files/save"), "Save", fields)
}

/// What that dialog is filled with.
fn saving(job: Target, path: &str) -> String {
    let to = format!("job-{job}/{}", path.rsplit('/').next().unwrap_or_default());
    json!({ "from": path, "to": to }).to_string()
}

async fn save(visit: Visit, Path(job): Path<Target>, Form(wish): Form<FromTo>) -> Result {
    let saved: Item = visit.api.post(&format!("jobs/{job}/tree/copies"), &wish).await?;
    let folder = if saved.is_folder { wish.to.clone() } else { wish.to.parent() };
    Ok(visit.done(&address("/files", folder.as_str()), &format!("Saved as {}.", wish.to)))
}
