//! `/reservations`.

use std::collections::HashMap;
use std::time::SystemTime;

use dandori_model::policy::{Kind, Reservation};
use dandori_model::{Moment, Node, counted};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::editor::{Changes, Editor};
use super::fields::{Field, Shape};
use super::{names, table};
use crate::icons::Icon;
use crate::trouble::{Result, Trouble};
use crate::visit::Visit;
use crate::{parts, words};

#[rustfmt::skip]
pub static EDITOR: Editor = Editor {
    kind: Kind::Reservation,
    noun: "reservation",
    groups: &[
        ("", &[Field("users", Shape::Names, "Kept for",
            "Users, with commas. Empty is nobody, as for maintenance.")]),
        ("When, in your time zone", &[
            Field("start", Shape::Time, "Start", "Empty is now."),
            Field("end", Shape::Time, "End", ""),
            Field("duration", Shape::Span, "Or how long it lasts", "Such as 3h or 2d."),
            Field("evicts", Shape::Tick, "Clear its nodes at the start",
                "Other work is queued again. Otherwise it may finish."),
        ]),
        ("Where", &[Field("nodes", Shape::Names, "Nodes", "Their names, with commas.")]),
        ("", &[
            Field("count", Shape::Count, "Or a number of nodes", "The server chooses them."),
            Field("labels", Shape::Labels, "Among those with", "One KEY=VALUE label on each line."),
        ]),
    ],
    review,
};

fn review(changes: &mut Changes, is_new: bool) -> Result<()> {
    if changes.get("start").is_some_and(Value::is_null) {
        changes.insert("start".into(), json!(Moment::from(SystemTime::now())));
    }
    let is_emptied = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    for (key, other, advice) in [
        ("end", "duration", "give either an end or how long it lasts"),
        ("nodes", "count", "give either the names of nodes or how many"),
    ] {
        let is_needed = is_new || changes.get(key).is_some_and(is_emptied);
        changes.retain(|name, value| (name != key && name != other) || !is_emptied(value));
        match (changes.contains_key(key), changes.contains_key(other)) {
            (true, true) => return Err(Trouble::refused(format!("{advice}, and not both"))),
            (false, false) if is_needed => return Err(Trouble::refused(advice)),
            _ => {}
        }
    }
    if changes.contains_key("labels") && !changes.contains_key("count") {
        return Err(Trouble::refused("labels say among which nodes the server chooses; give how many too"));
    }
    Ok(())
}

pub async fn page(visit: Visit) -> Result {
    let reservations: Vec<Reservation> = visit.api.get("reservations").await?;
    let has_begun = reservations.iter().any(|it| it.start <= visit.clock.now);
    let nodes: Vec<Node> = if has_begun { visit.api.get("nodes").await? } else { Vec::new() };
    let nodes = nodes.iter().map(|node| (&*node.name, node)).collect();
    let head = html! {
        th { "Reservation" } th { "When" } th.wide { "Nodes" } th.wide { "Cores in use" }
        (Editor::edit_head(&visit))
    };
    let purpose = html! {
        "Keep some nodes for a class, a deadline or a repair. Other jobs are placed so that they do not get "
        "in the way. A job enters one with " code { "--reservation NAME" } "."
    };
    let body = html! {
        @if reservations.is_empty() {
            (EDITOR.introduction(&visit, Icon::CALENDAR, "Nothing is reserved", purpose))
        } @else {
            section.card { (table(&reservations, "reservation list", head, |it| row(&visit, it, &nodes))) }
        }
        (EDITOR.dialogs(&visit))
    };
    let zone = visit.clock.zone.iana_name().map(|zone| format!(" Times are in {zone}."));
    let lead = html! { "Whole nodes that are kept for some users for a time." (zone.unwrap_or_default()) };
    Ok(visit.page("Reservations").lead(lead).actions(EDITOR.new_button(&visit)).live(true).show(body))
}

fn row(visit: &Visit, reservation: &Reservation, all: &HashMap<&str, &Node>) -> Markup {
    let (Reservation { name, nodes, users, start, end, evicts }, clock) = (reservation, &visit.clock);
    let has_begun = *start <= clock.now;
    let cores = |of: fn(&Node) -> u32| -> u64 {
        nodes.iter().filter_map(|name| all.get(name.as_str())).map(|node| u64::from(of(node))).sum()
    };
    let (used, offered) = (cores(|node| node.reserved.cpus), cores(|node| node.cpus));
    html! {
        tr id={ "reservation-" (name) } {
            td {
                strong { (name) } " "
                @if has_begun { span.badge.running { "now" } }
                small { "For " (names(users, "maintenance")) @if *evicts { " · Clears its nodes" } }
            }
            td {
                (clock.at(*start)) " to " (clock.at(*end))
                small {
                    @if has_begun { "Ends " (clock.relative(*end)) }
                    @else { "Lasts " (words::span(*end - *start)) }
                }
            }
            td.wide { (counted(nodes.len() as u64, "node")) small { (names(nodes, "")) } }
            td.wide {
                @if has_begun {
                    span.whole { (words::count(used)) span.faint { " of " (words::count(offered)) } }
                    (parts::meter(used as f64, offered as f64))
                } @else {
                    span.faint { "Not yet" }
                }
            }
            (EDITOR.edit_cell(visit, name, reservation))
        }
    }
}
