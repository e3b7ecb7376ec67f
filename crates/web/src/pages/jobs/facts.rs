//! The cards of a job's page that only state things.

use dandori_model::apps::Filled;
use dandori_model::{Job, JobDetail, Moment};
use maud::{Markup, html};

use super::one::View;
use super::{rerun, rows};
use crate::parts::{self, fact};
use crate::visit::Visit;
use crate::words;

/// Of nodes, dependencies or attempts.
const LISTED: usize = 20;
const COMMAND_CHARACTERS: usize = 10_000;
const FACT_CHARACTERS: usize = 300;

fn clipped(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// Nothing, if there is no value.
fn stated(label: &str, value: Option<impl ToString>) -> Markup {
    let value = value.map(|value| value.to_string()).filter(|value| !value.is_empty());
    html! { @if let Some(value) = value { (fact(label, clipped(&value, FACT_CHARACTERS))) } }
}

fn list(items: impl Iterator<Item = String>) -> Option<String> {
    Some(items.collect::<Vec<_>>().join(", "))
}

pub fn times(visit: &Visit, job: &Job) -> Markup {
    let clock = &visit.clock;
    let past =
        |label, moment: Option<Moment>| html! { @if let Some(it) = moment { (fact(label, clock.at(it))) } };
    let coming = |label, moment: Option<Moment>| {
        html! {
            @if let Some(it) = moment { (fact(label, html! { (clock.at(it)) ", " (clock.relative(it)) })) }
        }
    };
    let body = html! {
        dl.facts {
            (past("Submitted", Some(job.submitted)))
            (past("Not before", job.begin))
            (past("Started", job.started))
            (past("Ended", job.ended))
            (coming("Should start", job.expected_start))
            (coming("Should end", job.expected_end))
            (stated("Waited", job.started.map(|started| words::span(started - job.submitted))))
            @if !job.nodes.is_empty() { (fact("Where", rows::nodes(&job.nodes, LISTED))) }
            (stated("Id there", job.remote_id.as_ref()))
            (stated("Exit code", job.verdict.exit_code))
            (stated("Read", job.usage.map(|usage| usage.read)))
            (stated("Written", job.usage.map(|usage| usage.written)))
        }
    };
    parts::card("Run", body)
}

pub fn request(detail: &JobDetail) -> Markup {
    let Job { request, placement, priority, retries, max_running, .. } = &detail.job;
    let limit = |limit: Option<String>| limit.unwrap_or_else(|| "none".into());
    let cores = if request.exclusive { "a whole node".into() } else { request.cores().to_string() };
    let licenses = placement.licenses.iter().map(|(name, seats)| format!("{name} × {seats}"));
    let after = html! {
        @for other in detail.after.iter().take(LISTED) { a href={ "/jobs/" (other.target()) } { (other.target()) } " " }
        @if detail.after.len() > LISTED { "and " (detail.after.len() - LISTED) " more" }
    };
    let body = html! {
        dl.facts {
            (fact("Cores", cores))
            (stated("GPUs", request.gpus))
            (stated("Nodes", request.nodes))
            (stated("Ranks on each", request.ranks_per_node))
            (fact("Memory limit", limit(request.memory.map(|size| size.to_string()))))
            (fact("Time limit", limit(request.time.map(words::span))))
            (stated("Array", detail.array.as_ref()))
            (stated("Tasks at once", *max_running))
            (stated("Queue", placement.queue.as_ref()))
            (stated("Project", placement.project.as_ref()))
            (stated("Reservation", placement.reservation.as_ref()))
            (stated("Licences", list(licenses)))
            (stated("Only on", list(placement.nodes.iter().cloned())))
            (stated("Labels", list(placement.labels.iter().map(|(key, value)| format!("{key}={value}")))))
            (stated("Priority", Some(priority).filter(|&&priority| priority != 0)))
            (stated("Haste", Some(detail.haste).filter(|haste| !haste.is_ordinary())))
            (stated("Retries", Some(retries).filter(|&&retries| retries > 0)))
            @if !detail.after.is_empty() { (fact("After", after)) }
        }
    };
    parts::card("Request", body)
}

pub fn command(detail: &JobDetail) -> Markup {
    let folder =
        if detail.staging.is_some() { "a scratch folder on the node".into() } else { detail.folder.lossy() };
    let body = html! {
        pre.command tabindex="0" { (clipped(&rerun::quoted(&detail.command), COMMAND_CHARACTERS)) }
        dl.facts {
            @if let Some(form) = &detail.form {
                @let address = format!("/apps/{}", words::escaped(&form.app));
                (fact("Application", html! { a href=(address) { (form.app) } }))
            }
            (fact("Runs in", folder))
            (stated("Line", detail.line.as_ref()))
            @if let Some(comment) = &detail.comment { (fact("Comment", comment)) }
        }
    };
    parts::card("Command", body)
}

/// What an application's form was filled in with. Scripts and other long texts come last.
pub fn values(form: &Filled) -> Markup {
    let texts = form.values.iter().map(|(name, value)| (name, value.texts().join(", ")));
    let (long, short): (Vec<_>, Vec<_>) = texts
        .filter(|(_, text)| !text.is_empty())
        .partition(|(name, text)| *name == "script" || text.contains('\n'));
    let body = html! {
        @if !short.is_empty() { dl.facts { @for (name, text) in &short { (stated(name, Some(text))) } } }
        @for (name, text) in &long {
            span.faint { (name) }
            pre.command tabindex="0" { (clipped(text, COMMAND_CHARACTERS)) }
        }
    };
    html! { @if !short.is_empty() || !long.is_empty() { (parts::card("From the form", body)) } }
}

/// Nothing, while the page says all that there is to say of them.
pub fn attempts(visit: &Visit, detail: &JobDetail, view: View) -> Markup {
    let history = &detail.history;
    if history.len() <= usize::from(detail.job.state.is_finished()) {
        return html! {};
    }
    let head =
        html! { th { "Attempt" } th { "End" } th.wide { "Node" } th.wide { "Started" } th.number { "Time" } };
    let rows = html! {
        @for attempt in history.iter().rev().take(LISTED) {
            @let output = View { attempt: Some(attempt.number), ..view }.address(visit, "output");
            tr id={ "attempt-" (attempt.number) } {
                td.whole { a href=(output) { "Attempt " (attempt.number) } }
                td {
                    (parts::badge(attempt.state))
                    @if let Some(reason) = &attempt.verdict.reason { small.why title=(reason) { (reason) } }
                }
                td.wide { (rows::nodes(std::slice::from_ref(&attempt.node), 1)) }
                td.wide { (visit.clock.at(attempt.started)) }
                td.number { (words::span(attempt.ended - attempt.started)) }
            }
        }
    };
    let note = html! {
        @if history.len() > LISTED { small { "The last " (LISTED) " of " (history.len()) } }
    };
    parts::card_with("Attempts", note, parts::table(head, rows))
}
