//! An array's progress, and a page of its tasks.

use dandori_model::api::{TaskPage, TaskQuery};
use dandori_model::{Job, State, Task};
use maud::{Markup, html};

use super::one::View;
use super::rows;
use crate::trouble::Result;
use crate::visit::Visit;
use crate::{parts, words};

/// Few, since the output is beneath them.
const ROWS: u32 = 10;

pub async fn ask(visit: &Visit, job: &Job, state: Option<State>, from: u32, limit: u32) -> Result<TaskPage> {
    visit.api.ask(&format!("jobs/{}/tasks", job.id), &TaskQuery { state, from, limit: Some(limit) }).await
}

pub async fn card(visit: &Visit, job: &Job, view: View) -> Result<Markup> {
    let limit = if view.from.is_some() || view.state.is_some() { super::ROWS } else { ROWS };
    let page = ask(visit, job, view.state, view.from.unwrap_or(0), limit).await?;
    let address = |state, from| View { state, from, ..view }.address(visit, "tasks");
    let states = State::ALL.iter().filter(|&&state| job.tasks.get(state) > 0 || view.state == Some(state));
    let mut tabs = vec![(None, format!("All {}", words::count(job.tasks.total())))];
    tabs.extend(
        states.map(|&state| (Some(state), format!("{} {state}", words::count(job.tasks.get(state))))),
    );
    let tabs = tabs.iter().map(|(state, title)| (address(*state, None), &**title, *state == view.state));
    let head = html! {
        th { "Task" } th { "State" } th.wide { "Node" } th.wide { "Started" }
        th.wide.number { "Memory" } th.number { "Time" }
    };
    let body = html! {
        div.broad { (parts::progress(&job.tasks)) }
        (parts::tabs("Tasks by state", tabs))
        @if page.tasks.is_empty() {
            p.faint { "There is no such task now." }
        } @else {
            (parts::table(head, html! { @for task in &page.tasks { (row(visit, job, task)) } }))
        }
        @if view.from.or(page.next).is_some() {
            nav.turns aria-label="More tasks" {
                form.filters action="#tasks" {
                    @if let Some(state) = view.state { input type="hidden" name="state" value=(state); }
                    input.index type="number" name="from" min="0" required placeholder="From task"
                        aria-label="List from this task on";
                    button { "Go" }
                }
                @if view.from.is_some() { a.button href=(address(view.state, None)) { "First" } }
                @if page.next.is_some() {
                    a.button rel="next" href=(address(view.state, page.next)) { "Next" }
                }
            }
        }
    };
    let ended = html! { span.faint { (rows::ended(job)) " have ended" } };
    Ok(parts::card_with("Tasks", ended, body))
}

fn row(visit: &Visit, job: &Job, task: &Task) -> Markup {
    let usage = task.usage.filter(|_| task.state.is_finished());
    let taken = usage.map(|usage| usage.seconds).or(rows::taken(visit, task.started, task.ended));
    html! {
        tr id={ "task-" (task.index) } {
            td.whole { a href={ "/jobs/" (job.id) "_" (task.index) } { (job.id) "_" (task.index) } }
            td {
                (parts::badge(task.state))
                @if task.attempts > 1 { " " span.faint.whole { "attempt " (task.attempts) } }
                @if let Some(reason) = task.verdict.reason.as_ref().filter(|_| task.state == State::Failed) {
                    small.why title=(reason) { (reason) }
                }
            }
            td.wide { (rows::nodes(task.node.as_slice(), 1)) }
            td.wide { @if let Some(started) = task.started { (visit.clock.at(started)) } }
            td.wide.number { @if let Some(usage) = usage { (usage.peak_memory) } }
            td.number { @if let Some(taken) = taken { (words::span(taken)) } }
        }
    }
}
