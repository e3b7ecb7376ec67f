//! Queues, projects, licences, reservations and trades: what they are, how they are used, and admins' dialogs.

mod editor;
mod fields;
mod licenses;
mod projects;
mod queues;
mod reservations;
mod trades;

use std::collections::BTreeSet;

use axum::routing::{get, post};
use dandori_model::policy::Activity;
use maud::{Markup, html};

use self::editor::Editor;
use crate::{Routes, parts, words};

/// Of a table.
const ROWS: usize = 200;
/// Of a list in a cell.
const NAMES: usize = 6;

pub fn routes() -> Routes {
    let pages = Routes::new()
        .route("/queues", get(queues::page))
        .route("/projects", get(projects::page))
        .route("/licenses", get(licenses::page))
        .route("/reservations", get(reservations::page))
        .route("/trades", get(trades::page));
    let editors: [&'static Editor; 4] =
        [&queues::EDITOR, &projects::EDITOR, &licenses::EDITOR, &reservations::EDITOR];
    editors.into_iter().fold(pages, |routes, editor| {
        let address = |verb| format!("/{}s/{verb}", editor.kind);
        routes
            .route(&address("add"), post(move |visit, form| editor.add(visit, form)))
            .route(&address("change"), post(move |visit, form| editor.change(visit, form)))
            .route(&address("remove"), post(move |visit, form| editor.remove(visit, form)))
    })
}

/// The first few, or `none`.
fn names(names: &BTreeSet<String>, none: &str) -> String {
    let first = names.iter().take(NAMES).cloned().collect::<Vec<_>>().join(", ");
    match names.len() {
        0 => none.into(),
        1..=NAMES => first,
        all => format!("{first} and {} more", words::count((all - NAMES) as u64)),
    }
}

/// A table of the first [`ROWS`], which says so if there are more.
fn table<T>(all: &[T], command: &str, head: Markup, row: impl Fn(&T) -> Markup) -> Markup {
    html! {
        (parts::table(head, html! { @for one in all.iter().take(ROWS) { (row(one)) } }))
        @if all.len() > ROWS {
            p.faint {
                "These are the first " (ROWS) " of " (words::count(all.len() as u64)) ". "
                code { "dandori " (command) } " lists them all."
            }
        }
    }
}

fn activity_head() -> Markup {
    html! { th { "Cores in use" } th.number.wide { "Running" } th.number { "Waiting" } }
}

/// The cores are measured against their limit, or else against all that are up.
fn activity(activity: Activity, limit: Option<u32>, cluster: u64) -> Markup {
    let all = limit.map_or(cluster, u64::from);
    html! {
        td {
            span.whole { (words::count(activity.cpus)) span.faint { " of " (words::count(all)) } }
            (parts::meter(activity.cpus as f64, all as f64))
        }
        td.number.wide { (words::count(activity.running)) }
        td.number { (words::count(activity.waiting)) }
    }
}
