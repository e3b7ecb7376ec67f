//! The page of a job, or of one task of an array.

use dandori_model::{JobDetail, State, Stream, Target};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::actions::{self, Verb};
use super::{diagnosis, estimate, facts, log, rerun, rows, tasks};
use crate::pages::{advice, job_files, samples};
use crate::trouble::Result;
use crate::visit::{Path, Query, Visit};
use crate::{parts, words};

/// Which tasks and which output are shown.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct View {
    pub state: Option<State>,
    pub from: Option<u32>,
    pub task: Option<u32>,
    pub attempt: Option<u32>,
    pub stream: Option<Stream>,
}

impl View {
    /// `part` is the id of the element to scroll to.
    pub fn address(self, visit: &Visit, part: &str) -> String {
        format!("{}#{part}", words::address(visit.uri.path(), &self))
    }
}

pub async fn page(visit: Visit, Path(target): Path<Target>, Query(view): Query<View>) -> Result {
    let detail: JobDetail = visit.api.get(&format!("jobs/{target}")).await?;
    let job = &detail.job;
    let is_array = job.is_array && job.task.is_none();
    let tasks = if is_array {
        tasks::card(&visit, job, view).await?
    } else {
        html! {}
    };
    let (log, ending) = log::card(&visit, &detail, view).await?;
    let samples = samples::of_job(&visit, &detail).await?;
    let files = job_files::of_job(&visit, &detail).await?;
    let diagnosis = diagnosis::card(&visit, &detail).await;
    let body = html! {
        div #reason {
            @if let Some(reason) = rows::reason(job) { p.notice.bad[job.state == State::Failed] { (reason) } }
        }
        div.split #job {
            div.column {
                div.column #ending { (ending) }
                div.column #diagnosis { (diagnosis) }
                div.column #tasks { (tasks) }
                div.column #output { (log) }
                div.column #files { (files) }
                div.column #samples { (samples) }
                div.column #attempts { (facts::attempts(&visit, &detail, view)) }
                @if let Some(form) = &detail.form { (facts::values(form)) }
                (facts::command(&detail))
            }
            div.column {
                (facts::times(&visit, job))
                (estimate::card(&visit, job))
                (facts::request(&detail))
                (advice::rating::card(&visit, &detail))
            }
        }
        @if job.task.is_none() { (actions::update_dialog(&visit, job)) }
    };
    let mut page = visit.page(&job.name).under("/jobs", "Jobs");
    if job.task.is_some() {
        page = page.under(format!("/jobs/{}", job.id), format!("Job {}", job.id));
    }
    let what = format!("{} {target}", if job.task.is_some() { "task" } else { "job" });
    let lead = html! { (parts::badge(job.state)) " " (what) " of " (job.user) };
    Ok(page.lead(lead).actions(buttons(&visit, &detail, &what)).live(!job.state.is_finished()).show(body))
}

fn buttons(visit: &Visit, detail: &JobDetail, what: &str) -> Markup {
    let job = &detail.job;
    let verbs = html! {
        input type="hidden" name="job" value=(Target { job: job.id, task: job.task });
        @for verb in Verb::ALL.into_iter().rev().filter(|verb| verb.fits(job)) { (verb.button(what)) }
    };
    html! {
        (actions::form(visit, verbs))
        @if job.task.is_none() && job.state != State::Succeeded {
            button type="button" data-opens="update" { "Change limits" }
        }
        @if job.task.is_none() && job.user == visit.visitor.user {
            a.button.primary[job.state.is_finished()] href=(rerun::address(detail)) { "Rerun with changes" }
        }
    }
}
