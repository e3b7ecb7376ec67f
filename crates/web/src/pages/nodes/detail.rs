//! One node.

use dandori_model::bridge::Bridge;
use dandori_model::samples::{LoadHistory, LoadQuery, NodeDetail, NodeTask, StateChange};
use dandori_model::{Gpu, Node, NodeState, Span, State, counted};
use maud::{Markup, html};
use serde::Deserialize;

use super::{address, bytes, changes, cores_and_memory, fullness, load, outside};
use crate::pages::power;
use crate::trouble::{Result, Trouble};
use crate::visit::{Path, Query, Visit};
use crate::{parts, words};

const HOUR: u32 = 3600;
/// As in the address, as the tab says it, and in seconds.
const PERIODS: [(&str, &str, u32); 5] = [
    ("hours", "6 hours", 6 * HOUR),
    ("day", "Day", 24 * HOUR),
    ("week", "Week", 7 * 24 * HOUR),
    ("month", "Month", 30 * 24 * HOUR),
    ("year", "Year", 365 * 24 * HOUR),
];
/// The others are folded away.
const CHANGES_SHOWN: usize = 6;

#[derive(Deserialize)]
pub struct Choice {
    period: Option<String>,
}

pub async fn page(visit: Visit, Path(name): Path<String>, Query(choice): Query<Choice>) -> Result {
    let period = choice.period.as_deref().unwrap_or("day");
    let Some(&(.., seconds)) = PERIODS.iter().find(|known| known.0 == period) else {
        return Err(Trouble::refused("the period is one of hours, day, week, month and year"));
    };
    let here = address(&name);
    let detail: NodeDetail = visit.api.get(&here[1..]).await?;
    let history: LoadHistory =
        visit.api.ask(&format!("{}/load", &here[1..]), &LoadQuery { seconds: Some(seconds) }).await?;
    let tabs = PERIODS.map(|(word, title, _)| (format!("{here}?period={word}"), title, word == period));
    let (node, tabs) = (&detail.node, parts::tabs("Period", tabs));
    let past = load::past(&visit, &history, Span::seconds(seconds.into()));
    let gpus = (node.gpus_reserved, node.gpus.len() as f64);
    let body = html! {
        @if let Some(reason) = &node.reason { p class={ "notice " (node.state) } #reason { (reason) } }
        @if let Some(level) = history.present {
            div.figures.paired {
                (cores_and_memory(level))
                @if !node.gpus.is_empty() {
                    (fullness("GPUs reserved", gpus, words::amount, ""))
                }
                @if node.bridge.is_none() { (outside(level)) }
            }
        }
        div.split #node {
            div.column {
                (parts::card_with("History", tabs, past))
                (tasks(&visit, &detail))
                @if node.bridge.is_none() { (load::forecast(&visit, &detail)) }
            }
            div.column {
                @if let Some(bridge) = &node.bridge { (cluster(bridge)) }
                (health(&visit, &detail)) (power::of_node(&node.power))
                (labels(&visit, &detail)) (states(&visit, &detail.changes))
            }
        }
        @if visit.visitor.admin { (changes::dialogs(&visit, &name)) }
    };
    let lead = html! {
        (parts::badge(node.state)) " " (counted(node.cpus, "core")) " · " (node.memory) " of memory"
    };
    let buttons = html! { @if visit.visitor.admin { (changes::buttons(&visit, &detail)) } };
    Ok(visit.page(&name).under("/nodes", "Nodes").lead(lead).actions(buttons).live(true).show(body))
}

fn cluster(bridge: &Bridge) -> Markup {
    let delay = bridge.delay.map_or("Not known yet".into(), |delay| format!("About {}", words::span(delay)));
    let facts = html! {
        (parts::fact("System", bridge.cluster.system.title()))
        (parts::fact("Machines", bridge.machines()))
        @if let Some(most) = bridge.cluster.max_time { (parts::fact("Longest job", words::span(most))) }
        (parts::fact("Queueing delay", delay))
        (parts::fact("Waiting there", words::count(bridge.waiting)))
    };
    parts::card("Bridge", html! { dl.facts { (facts) } })
}

fn health(visit: &Visit, NodeDetail { node, changes, .. }: &NodeDetail) -> Markup {
    let Node { state, last_heard, version, speed, disk_speed, gpus, users, account, .. } = node;
    let since = changes.iter().rev().take_while(|change| change.state == *state).last();
    let since = since.map(|change| visit.clock.at(change.time));
    let heard = last_heard.map_or(html! { "Not since the server started" }, |at| visit.clock.relative(at));
    let facts = html! {
        (parts::fact("State", html! { (state) @if let Some(since) = since { " since " (since) } }))
        (parts::fact("Last heard", heard))
        @if !version.is_empty() { (parts::fact("Agent", version)) }
        @if let Some(speed) = speed { (parts::fact("Core speed", format!("{speed:.2}× the first node's"))) }
        @if let Some(speed) = disk_speed { (parts::fact("Disk speed", bytes((*speed).into()) + "/s")) }
        @for gpu in gpus { (parts::fact(&format!("GPU {}", gpu.number), gpu_words(gpu))) }
        @if let Some(users) = users { (parts::fact("Only for", Vec::from_iter(users.clone()).join(", "))) }
        @if let Some(account) = account { (parts::fact("Runs jobs of", html! { "the account " (account) })) }
    };
    parts::card("Health", html! { dl.facts { (facts) } })
}

fn gpu_words(gpu: &Gpu) -> Markup {
    html! {
        (gpu.model.as_deref().unwrap_or("Declared"))
        @if let Some(memory) = gpu.memory { ", " (memory) }
        @if gpu.is_taken { " " span.badge.warn { "used by others" } }
    }
}

fn labels(visit: &Visit, NodeDetail { node, admin_labels, .. }: &NodeDetail) -> Markup {
    let is_admin = visit.visitor.admin;
    let remover = |key: &str| {
        let button = html! {
            input type="hidden" name="key" value=(key);
            button name="remove" value="true" aria-label={ "Remove the label " (key) } { "×" }
        };
        parts::form(visit, &format!("{}/label", address(&node.name)), button)
    };
    let tags = html! {
        @if node.labels.is_empty() { p.faint { "It has none." } }
        div.labels {
            @for (key, value) in &node.labels {
                div.tag id={ "label-" (key) } {
                    (key) "=" (value) @if is_admin && admin_labels.contains_key(key) { (remover(key)) }
                }
            }
        }
    };
    parts::card_with(
        "Labels",
        html! { @if is_admin { button.small data-opens="label" { "Set a label" } } },
        tags,
    )
}

fn states(visit: &Visit, changes: &[StateChange]) -> Markup {
    let list = |changes: &[StateChange]| {
        html! {
            ol.changes {
                @for change in changes.iter().rev() {
                    li {
                        (parts::badge(change.state)) small { (visit.clock.at(change.time)) }
                        @if let Some(reason) = &change.reason { p { (reason) } }
                    }
                }
            }
        }
    };
    let (earlier, latest) = changes.split_at(changes.len().saturating_sub(CHANGES_SHOWN));
    let body = html! {
        @if changes.is_empty() { p.faint { "None has been seen yet." } } @else { (list(latest)) }
        @if !earlier.is_empty() { details { summary { (earlier.len()) " earlier" } (list(earlier)) } }
    };
    parts::card("Changes of state", body)
}

fn tasks(visit: &Visit, NodeDetail { node, tasks, .. }: &NodeDetail) -> Markup {
    let head = html! {
        th { "Job" } th.wide { "User" } th.number { "Cores" } th.number.wide { "Memory" }
        th { "Started" } th.wide { "Expected end" }
    };
    let body = match tasks.is_empty() {
        true if node.state == NodeState::Up => {
            html! { p.faint { "Nothing runs here, and it is ready. " a href="/apps" { "Start a job" } "." } }
        }
        true => html! { p.faint { "Nothing runs here." } },
        false => parts::table(head, html! { @for task in tasks { (task_row(visit, task)) } }),
    };
    let count = html! {
        @if node.running > tasks.len() as u64 {
            small { "The first " (tasks.len()) " of " (words::count(node.running)) }
        }
    };
    parts::card_with("Running here", count, body)
}

fn task_row(visit: &Visit, task: &NodeTask) -> Markup {
    let name = html! { span.id { (task.target) } " " (task.name) };
    html! {
        tr id={ "task-" (task.target) } {
            td {
                @if visit.visitor.admin || task.user == visit.visitor.user {
                    a.job href={ "/jobs/" (task.target) } { (name) }
                } @else {
                    span.job { (name) }
                }
                @if task.state != State::Running { " " (parts::badge(task.state)) }
            }
            td.wide { (task.user) }
            td.number { (task.reserved.cpus) }
            td.number.wide { (task.reserved.memory) }
            td { (visit.clock.relative(task.started)) }
            td.wide { @if let Some(end) = task.expected_end { (visit.clock.relative(end)) } @else { "–" } }
        }
    }
}
