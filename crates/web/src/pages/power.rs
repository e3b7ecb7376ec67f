//! `/power`: what sleeps, what it saves, the pools, and stops of the whole cluster.

use axum::routing::{get, post};
use dandori_model::power::{
    NodePower, ON_COMMAND, Outage, PoolStatus, PowerStatus, PoweredNode, StopRequest,
};
use dandori_model::usage::{UsageAnswer, UsageReport};
use dandori_model::{Moment, NodeState, Span, counted};
use jiff::civil::DateTime;
use maud::{Markup, html};
use serde::Deserialize;

use crate::icons::Icon;
use crate::trouble::{Result, Trouble};
use crate::visit::{Form, Visit, typed};
use crate::words::money;
use crate::{Routes, parts, words};

const ROWS: usize = 200;

pub fn routes() -> Routes {
    Routes::new().route("/power", get(page)).route("/power/off", post(stop)).route("/power/on", post(start))
}

async fn page(visit: Visit) -> Result {
    let status: PowerStatus = visit.api.get("power").await?;
    let UsageAnswer { report, .. } = visit.api.get("usage").await?;
    let is_off = |node: &&PoweredNode| node.state == NodeState::Asleep;
    let (asleep, sleepers) = (
        status.nodes.iter().filter(is_off).count(),
        status.nodes.iter().filter(|it| it.power.sleep_after.is_some()).count(),
    );
    let warm = match status.warm_cores {
        0 => "that may sleep".into(),
        cores => format!("{} kept ready for new jobs", counted(cores, "core")),
    };
    let body = html! {
        @if let Some(outage) = status.outage { (notice(&visit, &status, outage)) }
        @if status.nodes.is_empty() && status.pools.is_empty() { (introduction()) } @else {
            div.figures #figures {
                (parts::figure("Asleep", html! { (asleep) span.of { " of " (sleepers.max(asleep)) } }, warm))
                @if let Some(watts) = status.watts {
                    (parts::figure("Drawn now", html! { (words::count(watts.round() as u64)) span.of { " W" } }, "by the nodes below"))
                }
                (energy(&report, " in 30 days"))
            }
        }
        @if !status.nodes.is_empty() { (nodes(&status.nodes)) }
        @if !status.pools.is_empty() { (pools(&status.pools)) }
        @if visit.visitor.admin { (dialog(&visit)) }
    };
    let buttons = html! {
        @if visit.visitor.admin && status.outage.is_some() {
            @let verb = if status.is_stopping { "Start the cluster" } else { "Call the stop off" };
            (parts::form(&visit, "/power/on", html! { button.primary { (verb) } }))
        } @else if visit.visitor.admin {
            button data-opens="stop" { (Icon::POWER) "Stop the cluster" }
        }
    };
    let lead = html! { "Idle machines sleep, and wake when work needs them." };
    Ok(visit.page("Power").lead(lead).actions(buttons).live(true).show(body))
}

fn introduction() -> Markup {
    let next = html! {
        p { "A machine's owner lets it sleep by starting its agent with " code { "--sleep-after 10m" } "." }
        p { "An admin adds cloud instances with " code { "dandori pool set" } ", under a cap on their number and cost." }
    };
    html! { section.card { (parts::empty(Icon::POWER, "Every machine stays on", next)) } }
}

fn notice(visit: &Visit, status: &PowerStatus, Outage { start, end, .. }: Outage) -> Markup {
    html! {
        p.notice.warn #outage {
            @if status.is_stopped { "The cluster is stopped" }
            @else if status.is_stopping { "The cluster is stopping, and stays off" }
            @else { "The cluster will be stopped from " (visit.clock.at(start)) }
            @if let Some(end) = end { " until " (visit.clock.at(end)) "." } @else { " until an admin starts it." }
            @if status.is_stopping { " The queue is kept." } @else { " Only jobs that should end before then are started." }
        }
    }
}

/// Figures for the whole cluster. `period` goes on from their labels.
pub fn energy(report: &UsageReport, period: &str) -> Markup {
    let (energy, currency) = (report.cluster.energy, report.currency.as_deref().unwrap_or_default());
    let figure = |label: &str, kwh: Option<f64>, cost: Option<f64>, otherwise: &str| {
        let note = cost.map_or(otherwise.into(), |cost| format!("worth {} {currency}", money(cost)));
        html! { @if let Some(kwh) = kwh { (parts::figure(&format!("{label}{period}"), html! { (money(kwh)) span.of { " kWh" } }, note)) } }
    };
    html! {
        (figure("Used", energy.kwh, energy.energy_cost, "where watts are known"))
        (figure("Saved", energy.kwh_saved, energy.energy_cost_saved, "by sleep"))
        @if let Some(cost) = energy.cloud_cost {
            (parts::figure(&format!("Cloud{period}"), money(cost), format!("{currency} for instances")))
        }
    }
}

fn sleeps(after: Span) -> String {
    if after == ON_COMMAND { "On command".into() } else { format!("After {}", words::span(after)) }
}

fn wake(kind: &str) -> &str {
    match kind {
        "lan" => "Wake-on-LAN",
        "ipmi" => "IPMI",
        "redfish" => "Redfish",
        _ => "Command",
    }
}

/// A card for the node's own page, if there is anything to say.
pub fn of_node(power: &NodePower) -> Markup {
    let facts = [
        ("Pool", power.pool.clone()),
        ("Instance", power.instance.clone()),
        ("Sleeps", power.sleep_after.map(sleeps)),
        ("Stays up", power.stays_up.as_deref().map(words::sentence)),
        ("Woken by", power.wake.as_deref().map(|kind| wake(kind).into())),
        ("Boot time", power.boot_time.map(words::span)),
        ("Draws", power.watts.map(|watts| format!("{watts:.0} W"))),
    ];
    let list = html! { dl.facts { @for (label, value) in facts { @if let Some(value) = value { (parts::fact(label, value)) } } } };
    html! { @if *power != NodePower::default() { (parts::card("Power", list)) } }
}

fn nodes(nodes: &[PoweredNode]) -> Markup {
    let head = html! {
        th { "Node" } th { "State" } th.wide { "Sleeps" } th.wide { "Woken by" } th.number.wide { "Boot time" } th.number { "Watts" }
    };
    let rows = html! {
        @for PoweredNode { name, state, reason, power, .. } in nodes.iter().take(ROWS) {
            tr id={ "node-" (name) } {
                td { a.whole href={ "/nodes/" (words::escaped(name)) } { (name) } }
                td {
                    (parts::badge(state))
                    @if let Some(reason) = reason { small { (reason) } }
                    @else if let Some(why) = &power.stays_up { small { "It stays up: " (why) "." } }
                }
                td.wide.whole { (power.sleep_after.map_or(if power.pool.is_some() { "When idle" } else { "Never" }.into(), sleeps)) }
                td.wide.whole { (power.wake.as_deref().map_or("–", wake)) }
                td.number.wide { (power.boot_time.map_or("–".into(), words::span)) }
                td.number { (power.watts.map_or("–".into(), |watts| format!("{watts:.0}"))) }
            }
        }
    };
    let more = html! { @if nodes.len() > ROWS { small { "The first " (ROWS) " of " (words::count(nodes.len() as u64)) } } };
    html! { div #nodes { (parts::card_with("Nodes", more, parts::table(head, rows))) } }
}

fn pools(pools: &[PoolStatus]) -> Markup {
    let head = html! { th { "Pool" } th { "Instances" } th { "Spent this month" } th.number.wide { "Price an hour" } th.number.wide { "Boot time" } };
    let rows = html! {
        @for PoolStatus { pool, instances, spent, expected_boot, reason, .. } in pools {
            @let (most, cap) = (pool.max_instances.unwrap_or(0), pool.max_spend.unwrap_or_default());
            tr id={ "pool-" (pool.name) } {
                td {
                    strong { (pool.name) }
                    small { (counted(pool.cpus.unwrap_or(0), "core")) " and " (pool.memory.unwrap_or_default()) " each" @if pool.spot { ", spot" } }
                    @if let Some(reason) = reason { small { (reason) } }
                }
                td { span.whole { (instances) span.faint { " of " (most) } } (parts::meter((*instances).into(), most.into())) }
                td { span.whole { (money(*spent)) span.faint { " of " (money(cap)) } } (parts::meter(*spent, cap)) }
                td.number.wide { (pool.price.unwrap_or_default()) }
                td.number.wide { (words::span(*expected_boot)) }
            }
        }
    };
    html! { div #pools { (parts::card("Cloud pools", parts::table(head, rows))) } }
}

fn dialog(visit: &Visit) -> Markup {
    let time = |name: &str, label: &str, hint: &str| {
        html! { label.field { span { (label) } input name=(name) type="datetime-local"; small { (hint) } } }
    };
    let fields = html! {
        p.faint { "Each node goes to sleep as its last task ends, if its owner allows that. The queue is kept." }
        div.fields {
            (time("at", "From", "Empty is now. What still runs at a later time is queued again."))
            (time("until", "Until", "Empty is until an admin starts it."))
        }
        (parts::tick("force", "Stop what runs now, and queue it again", false))
    };
    parts::dialog(visit, "stop", "Stop the cluster", "/power/off", "Stop", fields)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stop {
    at: String,
    until: String,
    force: bool,
}

async fn stop(visit: Visit, Form(Stop { at, until, force }): Form<Stop>) -> Result {
    let moment = |label: &str, text: &str| {
        let moment = typed::<DateTime>(label, text)?
            .map(|local| visit.clock.zone.to_timestamp(local).map(Moment::from));
        moment.transpose().map_err(|_| Trouble::refused(format!("{label}: give a date and a time")))
    };
    let request = StopRequest { at: moment("From", &at)?, until: moment("Until", &until)?, force };
    let status: PowerStatus = visit.api.post("power", &request).await?;
    Ok(visit
        .done("/power", if status.is_stopping { "The cluster is stopping." } else { "The stop is planned." }))
}

async fn start(visit: Visit) -> Result {
    visit.api.delete::<PowerStatus>("power").await?;
    Ok(visit.done("/power", "The cluster is on."))
}
