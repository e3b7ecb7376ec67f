//! The first page: how busy the cluster is, what is planned, and what needs a look.

mod lanes;
mod queue;
mod timeline;

use axum::routing::get;
use dandori_model::plan::{Plan, Totals};
use dandori_model::policy::LicenseStatus;
use dandori_model::{JobId, Span, counted};
use maud::{Markup, html};
use serde::Deserialize;

use self::timeline::Timeline;
use super::{account, nodes};
use crate::icons::Icon;
use crate::trouble::Result;
use crate::visit::{Query, Visit, typed};
use crate::{Routes, parts, words};

/// How far ahead the timeline may be asked to look. The first fits the work.
const REACHES: [(&str, &str); 4] = [("", "Fit"), ("1h", "Hour"), ("1d", "Day"), ("7d", "Week")];

pub fn routes() -> Routes {
    Routes::new().route("/", get(overview))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct View {
    ahead: String,
}

async fn overview(visit: Visit, Query(view): Query<View>) -> Result {
    let ahead: Option<Span> = typed("ahead", &view.ahead)?;
    let (plan, licenses, load, reminder) = tokio::try_join!(
        visit.api.get::<Plan>("plan"),
        visit.api.get::<Vec<LicenseStatus>>("licenses"),
        nodes::cluster_load(&visit),
        account::password_reminder(&visit),
    )?;
    let has_work = plan.nodes.iter().any(|node| !node.bars.is_empty() || !node.reservations.is_empty());
    let reaches = REACHES.map(|(reach, title)| {
        (if reach.is_empty() { "/".into() } else { format!("/?ahead={reach}") }, title, reach == view.ahead)
    });
    let body = html! {
        (reminder)
        (figures(&plan.totals))
        (troubles(&plan, &licenses))
        @if has_work {
            @let reaches = parts::tabs("How far ahead", reaches);
            (parts::card_with("Schedule", reaches, html! { (Timeline::new(&visit, &plan, ahead)) }))
        } @else {
            (first_steps(&visit, &plan.totals))
        }
        @if has_work || plan.totals.waiting_jobs > 0 {
            div.grid #queue { (queue::running(&visit, &plan)) (queue::waiting(&visit, &plan)) }
        }
        @if plan.totals.nodes > 0 { (load) }
    };
    let run = html! { a.button.primary href="/apps" { (Icon::RUN) "Run an application" } };
    Ok(visit.page("Overview").actions(run).live(true).show(body))
}

fn figures(totals: &Totals) -> Markup {
    let Totals { tasks, cpus, cpus_reserved, gpus, gpus_reserved, nodes, nodes_up, .. } = *totals;
    let jobs = |label, count: u64, tasks: u64| {
        let note = match tasks == count {
            true => if count == 1 { "job" } else { "jobs" }.into(),
            false => {
                format!("{}, with {} tasks", if count == 1 { "job" } else { "jobs" }, words::count(tasks))
            }
        };
        parts::figure(label, words::count(count), note)
    };
    let part = |label, used: f64, all: u64| {
        let value = html! { (words::amount(used)) span.of { " of " (words::count(all)) } };
        parts::figure(label, value, parts::meter(used, all as f64))
    };
    html! {
        div.figures.overview {
            (jobs("Running", totals.running_jobs, tasks.running + tasks.suspended))
            (jobs("Waiting", totals.waiting_jobs, tasks.queued + tasks.held))
            (part("Cores in use", cpus_reserved as f64, cpus))
            @if gpus > 0 { (part("GPUs in use", gpus_reserved, gpus)) }
            (part("Nodes up", nodes_up as f64, nodes))
        }
    }
}

fn troubles(plan: &Plan, licenses: &[LicenseStatus]) -> Markup {
    let unnamed = (plan.totals.nodes - plan.totals.nodes_up - plan.totals.nodes_resting)
        .saturating_sub(plan.ailing.len() as u64);
    let licenses: Vec<_> =
        licenses.iter().filter_map(|it| Some((&it.license.name, it.trouble.as_ref()?))).collect();
    html! {
        @if !plan.ailing.is_empty() || !licenses.is_empty() {
            ul.card #troubles aria-label="What needs a look" {
                @for node in &plan.ailing {
                    li {
                        (parts::badge(node.state))
                        a href={ "/nodes/" (words::escaped(&node.name)) } { (node.name) }
                        span.faint { (node.reason.as_deref().unwrap_or_default()) }
                    }
                }
                @if unnamed > 0 { li { a href="/nodes" { (counted(unnamed, "other node")) " not up" } } }
                @for (name, trouble) in licenses.iter().take(Plan::LISTED) {
                    li {
                        span.badge.bad { "licence" }
                        a href="/licenses" { (name) }
                        span.faint { "No job gets a seat, since the free ones are unknown: " (trouble) }
                    }
                }
            }
        }
    }
}

fn first_steps(visit: &Visit, totals: &Totals) -> Markup {
    let body = match (totals.nodes, visit.visitor.admin) {
        (0, true) => parts::empty(
            Icon::NODES,
            "Add a node",
            html! {
                p { "Jobs run on nodes, and none has joined yet. This prints the command that joins a machine:" }
                (parts::copyable("dandori node token"))
            },
        ),
        (0, false) => parts::empty(
            Icon::NODES,
            "There is no node yet",
            html! {
                p { "Jobs wait until an admin has added a machine to run them on." }
            },
        ),
        _ => parts::empty(
            Icon::OVERVIEW,
            "Nothing is running",
            html! {
                p { "Jobs show here on a timeline, with where and when each will run." }
                div.actions {
                    a.button href="/apps" { (Icon::RUN) "Choose an application" }
                    a.button href="/files" { (Icon::UPLOAD) "Upload files" }
                    @if visit.visitor.admin { a.button href="/nodes" { (Icon::PLUS) "Add a node" } }
                }
                @if visit.visitor.admin {
                    p { "Or, from a shell:" }
                    (parts::copyable("dandori submit --time 2m -- sleep 60"))
                }
            },
        ),
    };
    html! { section.card #first-steps { (body) } }
}

/// Another user's job is only a line in the queue.
fn job_address(visit: &Visit, job: JobId, user: &str) -> Option<String> {
    (visit.visitor.admin || visit.visitor.user == user).then(|| format!("/jobs/{job}"))
}
