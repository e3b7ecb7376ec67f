//! What runs, and what waits and why.

use dandori_model::plan::{Plan, PlannedJob};
use dandori_model::{Moment, State, Wait, counted};
use maud::{Markup, html};

use super::job_address;
use crate::visit::Visit;
use crate::{parts, words};

pub fn running(visit: &Visit, plan: &Plan) -> Markup {
    let rows = html! {
        @for job in &plan.running {
            li id={ "running-" (job.id) } {
                div { (title(visit, job)) small { (job.user) " · " (size(job)) } }
                div.outlook { (progress(visit, job)) }
            }
        }
    };
    let more = more(plan.running.len(), plan.totals.running_jobs, "/jobs?state=running&user=*");
    parts::card_with("Running", more, list(rows, plan.running.is_empty(), "Nothing is running."))
}

pub fn waiting(visit: &Visit, plan: &Plan) -> Markup {
    let rows = html! {
        @for job in &plan.waiting {
            li id={ "waiting-" (job.id) } {
                div {
                    (title(visit, job))
                    small { (job.user) @if let Some(wait) = &job.waiting { " · " (why(visit, wait)) } }
                }
                div.outlook { (start(visit, job)) }
            }
        }
    };
    let more = more(plan.waiting.len(), plan.totals.waiting_jobs, "/jobs?state=queued&user=*");
    parts::card_with("Waiting", more, list(rows, plan.waiting.is_empty(), "Nothing waits."))
}

fn list(rows: Markup, is_empty: bool, nothing: &str) -> Markup {
    html! { @if is_empty { p.empty { (nothing) } } @else { ul.lines { (rows) } } }
}

fn more(shown: usize, all: u64, address: &str) -> Markup {
    html! { @if all > shown as u64 { a href=(address) { "The first " (shown) " of " (words::count(all)) } } }
}

fn title(visit: &Visit, job: &PlannedJob) -> Markup {
    let words = html! { span.id { (job.id) } " " (job.name.as_deref().unwrap_or_default()) };
    match job_address(visit, job.id, &job.user) {
        Some(address) => html! { a.job href=(address) { (words) } },
        None => html! { span.job { (words) } },
    }
}

fn size(job: &PlannedJob) -> String {
    let request = job.request;
    let cores = if request.exclusive { "a whole node".into() } else { counted(request.cores(), "core") };
    let gpus = request.gpus.map(|gpus| format!(" and {gpus}")).unwrap_or_default();
    match (job.is_array, request.node_count()) {
        (true, _) => format!("{} of {cores}{gpus}", counted(job.tasks.running + job.tasks.suspended, "task")),
        (false, 1) => format!("{cores}{gpus}"),
        (false, nodes) => format!("{nodes} nodes of {cores}{gpus}"),
    }
}

/// Against its estimate, or for want of one its time limit.
fn progress(visit: &Visit, job: &PlannedJob) -> Markup {
    let now = visit.clock.now;
    let (started, tasks) = (job.started.unwrap_or(now), &job.tasks);
    html! {
        @if job.state == State::Suspended {
            (parts::badge(job.state))
        } @else if job.is_array {
            (parts::progress(tasks))
            small { (words::count(tasks.finished())) " of " (words::count(tasks.total())) " ended" }
        } @else if let Some(end) = job.expected_end {
            (parts::meter((now - started).as_seconds(), (end - started).as_seconds()))
            small { "ends " (visit.clock.relative(end.max(now))) }
        } @else {
            small { "began " (visit.clock.relative(started)) }
            small { "end unknown" }
        }
    }
}

fn start(visit: &Visit, job: &PlannedJob) -> Markup {
    html! {
        @if let Some(start) = job.expected_start {
            span { (visit.clock.relative(start.max(visit.clock.now))) }
            small { @if job.started.is_some() { "next task" } @else { "starts " (visit.clock.short(start)) } }
        } @else if job.waiting == Some(Wait::Held) {
            (parts::badge(State::Held))
        } @else {
            small { "start unknown" }
        }
    }
}

/// The API's sentence, but for those that name a command or a moment, or give advice that a list has no room for.
fn why(visit: &Visit, wait: &Wait) -> String {
    let at = |moment: &Moment| visit.clock.short(*moment);
    match wait {
        Wait::Held => "It waits to be released.".into(),
        Wait::Suspended => "It waits to be resumed.".into(),
        Wait::NoNodes => "No node has joined yet.".into(),
        Wait::NodesDown => "Nodes that it needs are not up.".into(),
        Wait::TooLarge => "No node is large enough for it.".into(),
        Wait::Reserved { job } => format!("The free room is kept for job {job}."),
        Wait::NodesReserved { name } => format!("The free nodes are kept for the reservation {name}."),
        Wait::Begin { at: begin } => format!("It is not to begin before {}.", at(begin)),
        Wait::BetterNode { until } => {
            format!("It waits for a faster node, until {} at the latest.", at(until))
        }
        Wait::Reservation { name, start } => format!("Its reservation {name} begins at {}.", at(start)),
        wait => wait.to_string(),
    }
}
