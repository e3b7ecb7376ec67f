//! `/network`: the latency groups, and the transfers between nodes.

use axum::routing::get;
use dandori_model::counted;
use dandori_model::net::{GroupDetail, Groups, Link};
use dandori_model::swarm::{Outcome, Transfer};
use maud::{Markup, html};

use crate::icons::Icon;
use crate::trouble::Result;
use crate::visit::Visit;
use crate::{Routes, parts, words};

/// Of groups, of the names in one, and of transfers.
const SHOWN: usize = 50;
/// The groups that each one's links are given to.
const COLUMNS: usize = 8;

pub fn routes() -> Routes {
    Routes::new().route("/network", get(groups)).route("/network/transfers", get(transfers))
}

fn tabs(visit: &Visit) -> Markup {
    let views = [("/network", "Groups"), ("/network/transfers", "Transfers")];
    parts::tabs("Network", views.map(|(address, title)| (address.into(), title, visit.uri.path() == address)))
}

fn names<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> Markup {
    let more = names.len().saturating_sub(SHOWN);
    html! {
        @for name in names.take(SHOWN) { a href={ "/nodes/" (words::escaped(name)) } { (name) } " " }
        @if more > 0 { "and " (words::count(more as u64)) " more" }
    }
}

fn link(link: Option<&Link>) -> Markup {
    html! {
        td.number {
            @if let Some(link) = link {
                (format!("{:.2} ms", link.delay_ms))
                @if let Some(rate) = link.bytes_per_second { small { (words::rate(rate.into())) } }
            } @else { span.faint { "–" } }
        }
    }
}

async fn groups(visit: Visit) -> Result {
    let Groups { groups, details, ungrouped } = visit.api.get("net/groups").await?;
    let head = html! { th { "Group" } th { "Nodes" } th.number { "Within it" } };
    let row = |(nodes, group): (&Vec<String>, &GroupDetail)| {
        html! {
            tr id={ "group-" (words::escaped(&group.id)) } {
                td { strong { (group.id) } small { (counted(nodes.len() as u64, "node")) ", led by " (group.representative) } }
                td { (names(nodes.iter())) }
                (link(group.links.get(&group.id)))
            }
        }
    };
    let first = &details[..details.len().min(COLUMNS)];
    let between = parts::table(
        html! { th { "From" } @for to in first { th.number { (to.id) } } },
        html! { @for from in first { tr { td { (from.id) } @for to in first { (link(from.links.get(&to.id))) } } } },
    );
    let purpose = html! {
        p { "Once two nodes can reach each other, they measure the way between them and form groups of near neighbours." }
        p { "To name a node's group yourself, give it the label " code { "site" } "." }
    };
    let body = html! {
        (tabs(&visit))
        @if groups.is_empty() {
            section.card { (parts::empty(Icon::NETWORK, "There is no group yet", purpose)) }
        } @else {
            section.card #groups { (parts::table(head, html! { @for it in groups.iter().zip(&details).take(SHOWN) { (row(it)) } })) }
        }
        @if details.len() > 1 { (parts::card("Between groups", between)) }
        @if !ungrouped.is_empty() && !groups.is_empty() {
            (parts::card("In no group", html! {
                p.faint { "These fetch everything through the server." }
                dl.facts { @for (name, standing) in ungrouped.iter().take(SHOWN) { (parts::fact(name, standing.to_string())) } }
            }))
        }
    };
    let lead = html! { "Jobs on several nodes stay inside a group where they can, and data is kept near the groups that read it." };
    Ok(visit.page("Network").lead(lead).live(true).show(body))
}

async fn transfers(visit: Visit) -> Result {
    let transfers: Vec<Transfer> = visit.api.get("net/transfers").await?;
    let head = html! {
        th { "What" } th { "To" } th { "State" } th.number.wide { "From the source" } th.number.wide { "From peers" }
        th.number.wide { "Cached" } th.number { "Time" }
    };
    let row = |it: &Transfer| {
        let (tally, done) = (&it.tally, it.tally.from_source + it.tally.from_peers + it.tally.from_cache);
        let peers = Vec::from_iter(tally.peers.iter().map(|share| &*share.node));
        html! {
            tr {
                td { (it.label) small { (it.size) ", for " (it.user) } @for note in &tally.notes { small { (note) } } }
                td { (names([&it.node].into_iter())) }
                td {
                    @match it.outcome {
                        None => (parts::meter(done.0 as f64, it.size.0 as f64)),
                        Some(Outcome::Complete) => span.badge.good { "complete" },
                        Some(Outcome::Failed) => (parts::badge("failed")),
                    }
                }
                td.number.wide { (tally.from_source) }
                td.number.wide { (tally.from_peers) small { (peers.join(", ")) } }
                td.number.wide { (tally.from_cache) }
                td.number { (words::span(tally.elapsed)) small { (visit.clock.relative(it.started)) } }
            }
        }
    };
    let purpose = html! { p { "Large inputs, data sets and replicas show here as nodes fetch them." } };
    let body = html! {
        (tabs(&visit))
        section.card #transfers {
            @if transfers.is_empty() { (parts::empty(Icon::NETWORK, "Nothing large has travelled lately", purpose)) }
            @else { (parts::table(head, html! { @for it in transfers.iter().take(SHOWN) { (row(it)) } })) }
        }
    };
    let lead = html! { "Nodes that need one input split the work of fetching it, and swap its pieces." };
    Ok(visit.page("Transfers").under("/network", "Network").lead(lead).live(true).show(body))
}
