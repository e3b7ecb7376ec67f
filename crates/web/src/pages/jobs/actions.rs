//! Cancelling, holding and otherwise changing jobs.

use axum::http::uri::PathAndQuery;
use dandori_model::api::{Action, ActionReport, ActionRequest, Selection, Update};
use dandori_model::trade::Haste;
use dandori_model::{Job, JobId, State, Target, counted};
use maud::{Markup, html};
use serde::Deserialize;

use crate::trouble::{Result, Trouble};
use crate::visit::{Form, Path, Visit, typed};
use crate::{parts, words};

/// More would not fit into the cookie that carries the news.
const REFUSALS_TOLD: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
pub enum Verb {
    Cancel,
    Hold,
    Release,
    Suspend,
    Resume,
    Retry,
    Purge,
}

impl Verb {
    /// The Enter key presses a form's first button, so that is one that asks first.
    pub const ALL: [Self; 7] =
        [Self::Cancel, Self::Hold, Self::Release, Self::Suspend, Self::Resume, Self::Retry, Self::Purge];

    fn action_and_past(self) -> (Action, &'static str) {
        match self {
            Self::Cancel => (Action::Cancel, "Cancelled"),
            Self::Hold => (Action::Hold, "Held"),
            Self::Release => (Action::Release, "Released"),
            Self::Suspend => (Action::Suspend, "Suspended"),
            Self::Resume => (Action::Resume, "Resumed"),
            Self::Retry => (Action::Retry, "Queued again:"),
            Self::Purge => (Action::Purge { older_than: None }, "Purged"),
        }
    }

    pub fn fits(self, job: &Job) -> bool {
        let tasks = job.tasks;
        match self {
            Self::Cancel => !job.state.is_finished(),
            Self::Hold => tasks.queued > 0,
            Self::Release => tasks.held > 0,
            Self::Suspend => job.state == State::Running,
            Self::Resume => job.state == State::Suspended || tasks.suspended > 0,
            Self::Retry => tasks.failed + tasks.cancelled > 0,
            Self::Purge => job.state.is_finished() && job.task.is_none(),
        }
    }

    /// `what` names the jobs, for the question before a loss.
    pub fn button(self, what: &str) -> Markup {
        let question = match self {
            Self::Cancel => Some(format!("Cancel {what}? Work that is under way is lost.")),
            Self::Purge => Some(format!("Delete {what} for good, with all output and results?")),
            _ => None,
        };
        let word = format!("{self:?}");
        // With an id, a button that has the focus never turns into another.
        html! {
            button.danger[question.is_some()] id={ "verb-" (word) } name="verb" value=(word)
                data-confirm=[&question] { (word) }
        }
    }
}

/// A form for [`act`], which comes back to this page. `body` has the buttons, and inputs named `job`.
pub fn form(visit: &Visit, body: Markup) -> Markup {
    let here = visit.uri.path_and_query().map_or("/jobs", PathAndQuery::as_str);
    parts::form(visit, "/jobs", html! { input type="hidden" name="back" value=(here); (body) })
}

#[derive(Deserialize)]
pub struct Order {
    verb: Verb,
    #[serde(default)]
    job: Vec<Target>,
    #[serde(default)]
    back: String,
}

pub async fn act(visit: Visit, Form(order): Form<Order>) -> Result {
    let (action, past) = order.verb.action_and_past();
    let news = carry_out(&visit, order.job, action, past).await?;
    let is_gone = order.verb == Verb::Purge && order.back.starts_with("/jobs/");
    let back =
        order.back.parse::<PathAndQuery>().ok().filter(|back| back.path().starts_with("/jobs") && !is_gone);
    Ok(visit.done(back.as_ref().map_or("/jobs", PathAndQuery::as_str), &news))
}

/// Returns the news, unless nothing could be done.
async fn carry_out(visit: &Visit, targets: Vec<Target>, action: Action, past: &str) -> Result<String> {
    // To the API, no job means every job.
    if targets.is_empty() {
        return Err(Trouble::refused("no job is ticked, so nothing was done; tick some first"));
    }
    let request = ActionRequest { select: Selection { targets, ..Selection::default() }, action };
    let ActionReport { changed, refused } = visit.api.post("actions", &request).await?;
    let mut news = match changed[..] {
        [] => Vec::new(),
        [one] => vec![format!("{past} {} {one}.", if one.task.is_some() { "task" } else { "job" })],
        _ => vec![format!("{past} {}.", counted(changed.len() as u64, "job"))],
    };
    news.extend(refused.iter().take(REFUSALS_TOLD).map(|refusal| words::sentence(&refusal.error)));
    if refused.len() > REFUSALS_TOLD {
        news.push(format!("It was refused for {} more.", refused.len() - REFUSALS_TOLD));
    }
    if changed.is_empty() { Err(Trouble::refused(news.join(" "))) } else { Ok(news.join(" ")) }
}

pub fn update_dialog(visit: &Visit, job: &Job) -> Markup {
    let field = |name, label, now: String| parts::text_field(name, label, &format!("Now {now}"), "");
    let limit = |limit: Option<String>| limit.unwrap_or_else(|| "none".into());
    let fields = html! {
        p.faint {
            "What is left empty stays as it is. Write amounts like " code { "1h30m" } " and " code { "4G" }
            ", or " code { "none" } " for no limit."
        }
        div.fields {
            (field("time", "Time limit", limit(job.request.time.map(|time| time.to_string()))))
            (field("memory", "Memory limit", limit(job.request.memory.map(|size| size.to_string()))))
            (field("cpus", "Cores", job.request.cores().to_string()))
            (field("priority", "Priority", job.priority.to_string()))
            (field("retries", "Retries", job.retries.to_string()))
            @if job.is_array {
                (field("max_running", "Tasks at once", limit(job.max_running.map(|most| most.to_string()))))
            }
            (parts::text_field("name", "Name", "", ""))
            label.field {
                span { "Haste" }
                select name="haste" {
                    option value="" { "As it is" } option value="urgent" { "Urgent" }
                    option value="flexible" { "Flexible" } option value="ordinary" { "Ordinary" }
                }
                small { "Urgent jobs trade places with flexible ones." }
            }
        }
    };
    let (title, address) = (format!("Change job {}", job.id), format!("/jobs/{}/update", job.id));
    parts::dialog(visit, "update", &title, &address, "Change", fields)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Changes {
    name: String,
    cpus: String,
    memory: String,
    time: String,
    max_running: String,
    priority: String,
    retries: String,
    haste: String,
}

pub async fn update(visit: Visit, Path(id): Path<JobId>, Form(changes): Form<Changes>) -> Result {
    let update = Update {
        name: typed("Name", &changes.name)?,
        cpus: typed("Cores", &changes.cpus)?,
        memory: typed("Memory limit", &changes.memory)?,
        time: typed("Time limit", &changes.time)?,
        max_running: typed("Tasks at once", &changes.max_running)?,
        priority: typed("Priority", &changes.priority)?,
        retries: typed("Retries", &changes.retries)?,
        begin: None,
        haste: match &*changes.haste {
            "urgent" => Some(Haste::Urgent { max_price: None }),
            "flexible" => Some(Haste::Flexible { slack: None }),
            "ordinary" => Some(Haste::Ordinary),
            _ => None,
        },
    };
    if update == Update::default() {
        return Err(Trouble::refused("every field is empty; fill in what is to change"));
    }
    let news = carry_out(&visit, vec![id.into()], Action::Update(update), "Changed").await?;
    Ok(visit.done(&format!("/jobs/{id}"), &news))
}
