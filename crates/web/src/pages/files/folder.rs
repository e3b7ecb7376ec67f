//! The page of a folder.

use dandori_model::workspace::{Item, ListQuery, Listing, Place, Quota};
use maud::{Markup, html};

use super::{address, forms, page_at, view};
use crate::icons::Icon;
use crate::trouble::Result;
use crate::visit::Visit;
use crate::{parts, words};

pub async fn show(visit: &Visit, query: &ListQuery, Listing { item, page }: &Listing) -> Result {
    let (path, quota) = (&query.path, visit.api.get("workspace/quota").await?);
    let actions = html! {
        button.primary type="button" data-browses="upload" { (Icon::UPLOAD) "Upload files" }
        button type="button" data-browses="upload-folder" { "Upload a folder" }
        button type="button" data-opens="new-folder" { "New folder" }
        button type="button" data-opens="new-file" { "New file" }
    };
    let body = html! {
        div #uploads data-own data-folder=(path) {
            input #upload.unseen type="file" multiple tabindex="-1" aria-label="Files to upload";
            input #upload-folder.unseen type="file" webkitdirectory tabindex="-1"
                aria-label="A folder to upload";
        }
        section #folder.card {
            @if page.items.is_empty() { (empty(path)) } @else { (list(visit, path, item, &page.items)) }
        }
        (view::pager("/files", path, query.after.is_none(), page.next.as_deref()))
        (forms::new_dialogs(visit, path))
        (forms::move_dialog(visit))
    };
    Ok(page_at(visit, path).lead(fullness(&quota)).actions(actions).live(true).show(body))
}

fn fullness(quota: &Quota) -> Markup {
    let is_tight = quota.used.0 >= quota.quota.0 / 10 * 9;
    html! {
        div.quota.warn[is_tight] {
            (parts::meter(quota.used.0 as f64, quota.quota.0 as f64))
            span { (quota.used) " of " (quota.quota) " used" }
        }
    }
}

fn empty(path: &Place) -> Markup {
    let title = if path.is_top() { "You have no files yet" } else { "This folder is empty" };
    let next = html! {
        p {
            "Drop files or folders here, or upload them. Only you can see them, and your jobs can use them."
        }
        p { "From a shell: " code { "dandori workspace put FILE" } }
    };
    parts::empty(Icon::FOLDER, title, next)
}

fn list(visit: &Visit, path: &Place, folder: &Item, items: &[Item]) -> Markup {
    let head = html! {
        th.box { input type="checkbox" data-all="path" aria-label="Select all on this page"; }
        th { "Name" }
        th.number { "Size" }
        th.wide { "Modified" }
        th { span.unseen { "Actions" } }
    };
    let question = "Delete the ticked items? A folder goes with all that is in it. This cannot be undone.";
    let has_more_inside = items.iter().any(|item| item.is_folder && item.entries > 0);
    let form = html! {
        div.toolbar {
            div.actions.when-chosen data-counts="item" {
                button.small name="verb" value="run" { (Icon::RUN) "Use in a job" }
                button.small name="verb" value="zip" { (Icon::DOWNLOAD) "Zip" }
                button.small.danger name="verb" value="delete" data-confirm=(question) { "Delete" }
            }
            span.faint.until-chosen {
                (amount(folder)) @if has_more_inside { ", counting those in folders" } " · " (folder.size)
            }
            a.button.small.until-chosen href=(address("/files/archive", path.as_str())) {
                (Icon::DOWNLOAD) "All as zip"
            }
        }
        (parts::table(head, html! { @for item in items { (row(visit, path, item)) } }))
    };
    forms::chosen(visit, path, form)
}

fn amount(folder: &Item) -> String {
    format!("{} item{}", words::count(folder.entries), if folder.entries == 1 { "" } else { "s" })
}

fn row(visit: &Visit, folder: &Place, item: &Item) -> Markup {
    let path = if folder.is_top() { item.name.clone() } else { format!("{folder}/{}", item.name) };
    let download = address(if item.is_folder { "/files/archive" } else { "/files/download" }, &path);
    html! {
        tr id={ "entry-" (words::escaped(&item.name)) } {
            td.box { input type="checkbox" name="path" value=(path) aria-label={ "Select " (item.name) }; }
            td {
                (view::name_link(&address("/files", &path), &item.name, item.is_folder))
                @if item.is_folder { span.faint.wide.inside { (amount(item)) } }
            }
            td.number { (item.size) }
            td.wide.faint { (visit.clock.at(item.modified)) }
            td {
                div.actions {
                    button.small.quiet type="button" data-opens="move" data-fill=(forms::moving(&path))
                        aria-label={ "Rename " (item.name) } { "Rename" }
                    (view::download_button(&download, &item.name))
                }
            }
        }
    }
}
