//! Purchase planning: the site's own history, replayed with more or fewer nodes or seats.

mod verdict;

use std::collections::BTreeSet;

use axum::routing::get;
use dandori_model::plan::{NodeKind, Replayed, Stock, Variant, WhatIf};
use dandori_model::{Span, counted};
use maud::{Markup, html};
use serde::Deserialize;

use crate::icons::Icon;
use crate::trouble::{Result, Trouble};
use crate::visit::{Query, Visit, typed};
use crate::{Routes, parts, words};

const PERIODS: [(&str, &str); 4] = [
    ("7d", "The last week"),
    ("30d", "The last 30 days"),
    ("90d", "The last 90 days"),
    ("365d", "The last year"),
];

pub fn routes() -> Routes {
    Routes::new().route("/usage/planning", get(planning))
}

#[derive(Deserialize)]
#[serde(default)]
struct Asked {
    /// The key of a [`Thing`]. Nothing is replayed without one.
    vary: String,
    by: String,
    last: String,
}

impl Default for Asked {
    fn default() -> Self {
        Self { vary: String::new(), by: "1".into(), last: "30d".into() }
    }
}

/// What the site could have more or fewer of.
#[derive(Clone, Copy)]
enum Thing<'a> {
    Nodes(&'a NodeKind),
    Seats(&'a str, u32),
}

impl Thing<'_> {
    fn key(self) -> String {
        match self {
            Self::Nodes(kind) => format!("node:{}", kind.like),
            Self::Seats(name, _) => format!("license:{name}"),
        }
    }

    fn title(self) -> String {
        match self {
            Self::Nodes(NodeKind { like, count, cpus, memory, gpus }) => {
                let gpus = if *gpus > 0 { format!(", {}", counted(*gpus, "GPU")) } else { String::new() };
                format!("Nodes like {like} ({}, {memory}{gpus}): {count} now", counted(*cpus, "core"))
            }
            Self::Seats(name, seats) => format!("Seats of {name}: {seats} now"),
        }
    }

    fn count(self) -> i64 {
        match self {
            Self::Nodes(kind) => kind.count.into(),
            Self::Seats(_, seats) => seats.into(),
        }
    }

    /// `2 more nodes like lab1`.
    fn change(self, by: i32) -> String {
        let way = if by < 0 { "fewer" } else { "more" };
        match self {
            Self::Nodes(kind) => {
                format!("{} like {}", counted(by.unsigned_abs(), &format!("{way} node")), kind.like)
            }
            Self::Seats(name, _) => {
                format!("{} of {name}", counted(by.unsigned_abs(), &format!("{way} seat")))
            }
        }
    }

    fn variant(self, by: i32) -> Variant {
        match self {
            Self::Nodes(kind) => Variant { nodes: [(kind.like.clone(), by)].into(), ..Variant::default() },
            Self::Seats(name, _) => Variant { licenses: [(name.into(), by)].into(), ..Variant::default() },
        }
    }

    /// The change that was asked for, and a few around it that leave some.
    fn steps(self, by: i32) -> Vec<i32> {
        let step = (by.saturating_abs() / 2).max(1);
        let around = [1, -1, 2, 3, -2, 4].map(|times| step.saturating_mul(times));
        let is_possible = |&step: &i32| step != by && step <= MOST && self.count() + i64::from(step) > 0;
        let steps: BTreeSet<_> = around.into_iter().filter(is_possible).take(4).chain([by]).collect();
        steps.into_iter().collect()
    }
}

/// The largest change that the form takes.
const MOST: i32 = 10_000;

async fn planning(visit: Visit, Query(asked): Query<Asked>) -> Result {
    let stock: Stock = visit.api.get("what-if").await?;
    let seats = stock.licenses.iter().map(|(name, &seats)| Thing::Seats(name, seats));
    let things: Vec<_> = stock.nodes.iter().map(Thing::Nodes).chain(seats).collect();
    let answer = match asked.vary.is_empty() {
        true => Ok(nothing(Icon::USAGE, "Would more have helped?", INVITATION)),
        false => replay(&visit, &asked, &things).await,
    };
    let (status, answer) = match answer {
        Ok(answer) => (None, answer),
        Err(trouble) => (
            Some(trouble.status),
            html! { p.notice.bad role="alert" { (words::sentence(&trouble.message)) } },
        ),
    };
    let body = html! {
        @if stock.nodes.is_empty() {
            (nothing(Icon::NODES, "There is no node yet", "Add a node and run some jobs. They can then be replayed here."))
        } @else {
            section.card { (form(&asked, &things)) }
            (answer)
        }
    };
    let lead = html! { "Replay this site's own jobs with more or fewer nodes or licences, and see how waiting changes." };
    let mut page = visit.page("Purchase planning").under("/usage", "Usage").lead(lead).show(body);
    *page.status_mut() = status.unwrap_or_default();
    Ok(page)
}

const INVITATION: &str = "Choose what to vary, and replay. The jobs of the period go through the real scheduler \
    again, on the site as it is and with a few steps of more and fewer. Nothing on the site is changed.";

fn nothing(icon: Icon, title: &str, next: &str) -> Markup {
    html! { section.card { (parts::empty(icon, title, html! { p { (next) } })) } }
}

fn form(asked: &Asked, things: &[Thing]) -> Markup {
    html! {
        form #planning action="/usage/planning" {
            (parts::field("vary", "What to vary", "", html! {
                select #vary name="vary" {
                    @for thing in things {
                        option value=(thing.key()) selected[thing.key() == asked.vary] { (thing.title()) }
                    }
                }
            }))
            (parts::field("by", "How many more", "Below zero for fewer", html! {
                input #by name="by" type="number" min=(-MOST) max=(MOST) required value=(asked.by);
            }))
            (parts::field("last", "Jobs of", "", html! {
                select #last name="last" {
                    @for (span, title) in PERIODS { option value=(span) selected[span == asked.last] { (title) } }
                }
            }))
            button.primary { (Icon::RUN) "Replay" }
        }
    }
}

async fn replay(visit: &Visit, asked: &Asked, things: &[Thing<'_>]) -> Result<Markup> {
    let thing = things.iter().copied().find(|thing| thing.key() == asked.vary);
    let thing =
        thing.ok_or_else(|| Trouble::refused("the site has no such node or licence; choose another"))?;
    let by = asked.by.trim().parse().ok().filter(|by| *by != 0 && (-MOST..=MOST).contains(by));
    let by =
        by.ok_or_else(|| Trouble::refused("how many more is a whole number other than 0, such as 2 or -1"))?;
    let last: Option<Span> = typed("The period", &asked.last)?;
    let from = last.map(|last| visit.clock.now - last).unwrap_or_default();
    let steps = thing.steps(by);
    let request = WhatIf { from, to: None, variants: steps.iter().map(|&by| thing.variant(by)).collect() };
    let replayed: Replayed = visit.api.post("what-if", &request).await?;
    if replayed.runs == 0 {
        return Ok(nothing(
            Icon::CLOCK,
            "No job of that period has ended",
            "Choose a longer one, or run some jobs first.",
        ));
    }
    Ok(verdict::show(visit, thing, by, &steps, &replayed))
}
