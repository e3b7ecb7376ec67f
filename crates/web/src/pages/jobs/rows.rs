//! Jobs as the rows of a table.

use dandori_model::{Job, Moment, Span, State, Wait};
use maud::{Markup, html};

use super::actions::{self, Verb};
use super::list::View;
use crate::visit::Visit;
use crate::{parts, words};

/// Another user's job is only a line in the queue.
pub fn is_open(visit: &Visit, job: &Job) -> bool {
    visit.visitor.admin || job.user == visit.visitor.user
}

/// Why it waits or failed, without the commands that the buttons stand for.
pub fn reason(job: &Job) -> Option<&str> {
    match (job.state, &job.waiting) {
        (State::Held, Some(Wait::Held)) => Some("It is held until it is released."),
        (State::Suspended, Some(Wait::Suspended)) => Some("It is suspended until it is resumed."),
        _ => job.verdict.reason.as_deref(),
    }
}

/// So far, if it has not ended.
pub fn taken(visit: &Visit, started: Option<Moment>, ended: Option<Moment>) -> Option<Span> {
    started.map(|started| ended.unwrap_or(visit.clock.now) - started)
}

/// The first `most`, and how many more there are.
pub fn nodes(names: &[String], most: usize) -> Markup {
    html! {
        @for (place, name) in names.iter().take(most).enumerate() {
            @if place > 0 { ", " }
            a href={ "/nodes/" (words::escaped(name)) } { (name) }
        }
        @if names.len() > most { span.faint { " +" (words::count((names.len() - most) as u64)) } }
    }
}

pub fn table(visit: &Visit, view: &View, jobs: &[Job]) -> Markup {
    let shows_user = jobs.iter().any(|job| job.user != visit.visitor.user);
    let head = html! {
        th.box { input type="checkbox" data-all="job" aria-label="Tick all jobs of this page"; }
        th { "Job" }
        @if shows_user { th.wide { "User" } }
        th { "State" } th.wide { "Node" } th.wide { "Submitted" } th.number { "Time" }
    };
    let rows = html! { @for job in jobs { (row(visit, view, job, shows_user)) } };
    let body = html! {
        div.listed { (parts::table(head, rows)) }
        div.bulk data-counts="job" role="group" aria-label="For the ticked jobs" {
            strong #ticked data-own { "Ticked jobs" }
            @for verb in Verb::ALL { (verb.button("the ticked jobs")) }
        }
    };
    actions::form(visit, body)
}

fn row(visit: &Visit, view: &View, job: &Job, shows_user: bool) -> Markup {
    html! {
        tr id={ "job-" (job.id) } {
            td.box {
                @if is_open(visit, job) {
                    input type="checkbox" name="job" value=(job.id) aria-label={ "Tick job " (job.id) };
                }
            }
            td {
                (parts::job_link(visit, job))
                (tags(view, job))
                @if let Some(reason) = reason(job).filter(|_| job.state != State::Cancelled) {
                    small.why title=(reason) { (reason) }
                }
            }
            @if shows_user {
                td.wide { a href=(view.with(|it| it.user.clone_from(&job.user))) { (job.user) } }
            }
            td {
                (parts::badge(job.state))
                @if job.is_array {
                    div.beneath {
                        (parts::progress(&job.tasks))
                        small { (ended(job)) }
                    }
                }
            }
            td.wide.whole { (nodes(&job.nodes, 1)) }
            td.wide { (visit.clock.relative(job.submitted)) }
            td.number { (time(visit, job)) }
        }
    }
}

/// Each leads to the list of the jobs that share it.
fn tags(view: &View, job: &Job) -> Markup {
    html! {
        @if let Some(name) = &job.placement.queue {
            " " a.tag.wide title="Queue" href=(view.with(|it| it.queue.clone_from(name))) { (name) }
        }
        @if let Some(name) = &job.placement.project {
            " " a.tag.wide title="Project" href=(view.with(|it| it.project.clone_from(name))) { (name) }
        }
    }
}

/// `8 of 300`.
pub fn ended(job: &Job) -> String {
    format!("{} of {}", words::count(job.tasks.finished()), words::count(job.tasks.total()))
}

fn time(visit: &Visit, job: &Job) -> Markup {
    // That of an array is for each task.
    let estimate = job.estimate.and_then(|estimate| estimate.seconds).filter(|_| !job.is_array);
    let measured = job.usage.filter(|_| job.state.is_finished() && !job.is_array).map(|usage| usage.seconds);
    html! {
        @if let Some(taken) = measured.or(taken(visit, job.started, job.ended)) { (words::span(taken)) }
        @if let Some(span) = estimate { small title="The estimate" { "est. " (words::span(span)) } }
        @if let Some(start) = job.expected_start { small.wide { "starts " (visit.clock.relative(start)) } }
    }
}
