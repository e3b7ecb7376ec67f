//! `/licenses`.

use dandori_model::policy::{Kind, LicenseStatus};
use maud::{Markup, html};
use serde_json::Value;

use super::editor::{Changes, Editor};
use super::fields::{Field, Shape};
use super::table;
use crate::icons::Icon;
use crate::trouble::{Result, Trouble};
use crate::visit::Visit;
use crate::{parts, words};

#[rustfmt::skip]
pub static EDITOR: Editor = Editor {
    kind: Kind::License,
    noun: "licence",
    groups: &[
        ("", &[Field("seats", Shape::Count, "Seats", "How many there are in all.")]),
        ("", &[Field("probe", Shape::Command, "Probe",
            "Optional: a command for the server that prints how many are taken outside the queue.")]),
    ],
    review,
};

fn review(changes: &mut Changes, is_new: bool) -> Result<()> {
    if changes.get("seats").map_or(is_new, Value::is_null) {
        return Err(Trouble::refused("say how many seats it has"));
    }
    Ok(())
}

pub async fn page(visit: Visit) -> Result {
    let licenses: Vec<LicenseStatus> = visit.api.get("licenses").await?;
    let head = html! {
        th { "Licence" } th { "Seats taken" } th.number.wide { "By jobs" }
        th.number.wide { "Outside the queue" } th.number { "Free" } (Editor::edit_head(&visit))
    };
    let purpose = html! {
        "Say how many seats of a program the site has, and no job will start only to find them all taken. "
        "A job asks for one with " code { "--license NAME" } "."
    };
    let body = html! {
        @if licenses.is_empty() {
            (EDITOR.introduction(&visit, Icon::LICENSE, "No licences yet", purpose))
        } @else {
            section.card { (table(&licenses, "license list", head, |status| row(&visit, status))) }
        }
        (EDITOR.dialogs(&visit))
    };
    let lead = html! { "A job that needs a licence waits until a seat is free." };
    Ok(visit.page("Licences").lead(lead).actions(EDITOR.new_button(&visit)).live(true).show(body))
}

fn row(visit: &Visit, LicenseStatus { license, used, outside, trouble }: &LicenseStatus) -> Markup {
    let taken = used.saturating_add(*outside);
    let free = if trouble.is_some() { 0 } else { license.seats.saturating_sub(taken) };
    html! {
        tr id={ "license-" (license.name) } {
            td {
                strong { (license.name) }
                @if let Some(trouble) = trouble {
                    " " span.badge.bad { "no answer" }
                    small { (words::sentence(trouble)) " No job gets a seat meanwhile." }
                }
            }
            td.warn[free == 0] {
                span.whole { (words::count(taken)) span.faint { " of " (words::count(license.seats)) } }
                (parts::meter(taken.into(), license.seats.into()))
            }
            td.number.wide { (words::count(*used)) }
            td.number.wide { @if trouble.is_some() { "?" } @else { (words::count(*outside)) } }
            td.number { (words::count(free)) }
            (EDITOR.edit_cell(visit, &license.name, license))
        }
    }
}
