//! All nodes.

use dandori_model::samples::{LoadHistory, LoadLevel, NodePage, NodeSearch};
use dandori_model::{Node, NodeState};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{address, bytes, cores_and_memory, fullness, join, outside};
use crate::icons::Icon;
use crate::trouble::Result;
use crate::visit::{Query, Visit, typed};
use crate::{parts, words};

/// Every node has these, so the list leaves them to the node's own page.
const BUILT_IN_LABELS: [&str; 2] = ["arch", "os"];
const LABELS_SHOWN: usize = 4;

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    q: String,
    state: String,
    skip: u32,
}

pub async fn page(visit: Visit, Query(choice): Query<Choice>) -> Result {
    let search = NodeSearch { q: choice.q.clone(), state: typed("State", &choice.state)?, skip: choice.skip };
    let found: NodePage = visit.api.ask("search/nodes", &search).await?;
    let load: LoadHistory = visit.api.get("load?seconds=0").await?;
    let add = html! {
        @if visit.visitor.admin { button.primary data-opens="add-node" { (Icon::PLUS) "Add a node" } }
    };
    let body = html! {
        @if found.states.is_empty() {
            section.card { (parts::empty(Icon::NODES, "No node has joined yet", html! {
                @if visit.visitor.admin {
                    p { "Jobs wait until a machine joins. One command on that machine does it." }
                    div.actions { (add) }
                } @else {
                    p { "Jobs wait until a machine joins. Ask an admin to add one." }
                }
            })) }
        } @else {
            (figures(&found, load.present.unwrap_or_default()))
            section.card { (filters(&search, &found)) (list(&found)) (pager(&choice, &found)) }
        }
        @if visit.visitor.admin { (join::dialog(&visit)) }
    };
    Ok(visit.page("Nodes").actions(add).live(true).show(body))
}

fn figures(found: &NodePage, level: LoadLevel) -> Markup {
    let (up, all) =
        (found.states.get(&NodeState::Up).copied().unwrap_or(0), found.states.values().sum::<u32>());
    let others = found.states.iter().filter(|&(&state, _)| state != NodeState::Up);
    let others: Vec<_> = others.map(|(state, &count)| format!("{} {state}", words::count(count))).collect();
    let note = if others.is_empty() { "All take work".into() } else { others.join(", ") };
    html! {
        div.figures.paired {
            (fullness("Nodes up", (up.into(), all.into()), words::amount, &note))
            (cores_and_memory(level))
            @if found.gpus > 0 {
                (fullness("GPUs reserved", (found.gpus_reserved, found.gpus.into()), words::amount, ""))
            }
            (outside(level))
        }
    }
}

fn filters(search: &NodeSearch, found: &NodePage) -> Markup {
    html! {
        form.filters action="/nodes" role="search" {
            input type="search" name="q" value=(search.q) aria-label="Search" placeholder="Name or label";
            select name="state" aria-label="State" {
                option value="" { "Any state" }
                @for &state in NodeState::ALL {
                    option value=(state) selected[search.state == Some(state)] {
                        (state) " (" (words::count(found.states.get(&state).copied().unwrap_or(0))) ")"
                    }
                }
            }
            button { "Search" }
        }
    }
}

fn list(found: &NodePage) -> Markup {
    if found.nodes.is_empty() {
        return parts::empty(Icon::NODES, "No node matches", html! { a href="/nodes" { "Show all nodes" } });
    }
    let has_gpus = found.nodes.iter().any(|node| !node.gpus.is_empty());
    let head = html! {
        th { "Node" } th { "State" } th { "Cores" } th.wide { "Memory" }
        @if has_gpus { th.wide { "GPUs" } }
        th.number.wide { "Tasks" } th.number.wide { "Outside load" } th.number.wide { "Speed" }
        th.wide { "Labels" }
    };
    parts::table(head, html! { @for node in &found.nodes { (row(node, has_gpus)) } })
}

fn row(node: &Node, has_gpus: bool) -> Markup {
    let meter = |used: f64, all: f64, write: fn(f64) -> String| {
        html! { @if all > 0.0 { span.share { (write(used)) " of " (write(all)) (parts::meter(used, all)) } } }
    };
    let labels: Vec<_> =
        node.labels.iter().filter(|(key, _)| !BUILT_IN_LABELS.contains(&key.as_str())).collect();
    html! {
        tr id={ "node-" (node.name) } {
            td { a.job href=(address(&node.name)) { (node.name) } }
            td.condition {
                (parts::badge(node.state)) @if let Some(reason) = &node.reason { small { (reason) } }
                @if let Some(bridge) = &node.bridge { small { (bridge) } }
            }
            td.cores { (meter(node.reserved.cpus.into(), node.cpus.into(), words::amount)) }
            td.wide { (meter(node.reserved.memory.0 as f64, node.memory.0 as f64, bytes)) }
            @if has_gpus { td.wide { (meter(node.gpus_reserved, node.gpus.len() as f64, words::amount)) } }
            td.number.wide { (words::count(node.running)) }
            td.number.wide { (node.outside_load.map_or("–".into(), |cores| format!("{cores:.1}"))) }
            td.number.wide { (node.speed.map_or("–".into(), |speed| format!("{speed:.2}×"))) }
            td.wide { div.labels {
                @for (key, value) in labels.iter().take(LABELS_SHOWN) {
                    @let label = format!("{key}={value}");
                    a.tag href=(words::address("/nodes", &[("q", &label)])) { (label) }
                }
                @if labels.len() > LABELS_SHOWN { small { "+" (labels.len() - LABELS_SHOWN) } }
            } }
        }
    }
}

fn pager(choice: &Choice, found: &NodePage) -> Markup {
    let end = choice.skip.saturating_add(found.nodes.len() as u32);
    let at = |skip| words::address("/nodes", &Choice { skip, ..choice.clone() });
    html! {
        @if found.matching > NodeSearch::PAGE && !found.nodes.is_empty() {
            nav.actions aria-label="More nodes" {
                small {
                    (words::count(choice.skip + 1)) " to " (words::count(end))
                    " of " (words::count(found.matching))
                }
                @if choice.skip > 0 {
                    a.button.small href=(at(choice.skip.saturating_sub(NodeSearch::PAGE))) { "Previous" }
                }
                @if end < found.matching { a.button.small href=(at(end)) { "Next" } }
            }
        }
    }
}
