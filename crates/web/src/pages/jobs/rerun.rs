//! `/jobs/ID/rerun`: a new job from an old one, with changes.

use std::collections::HashMap;
use std::fmt::Display;
use std::str::FromStr;

use axum::http::StatusCode;
use dandori_model::search::Rerun;
use dandori_model::{JobDetail, JobId, OsText, Placement, Request};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use crate::parts::{self, text_field};
use crate::trouble::{Result, Trouble};
use crate::visit::{Form, Path, Visit, typed};
use crate::words;

/// A job that was made from an application goes back to its form.
pub fn address(detail: &JobDetail) -> String {
    match &detail.form {
        Some(form) => format!("/apps/{}?from={}", words::escaped(&form.app), detail.job.id),
        None => format!("/jobs/{}/rerun", detail.job.id),
    }
}

fn shown(word: &OsText) -> String {
    words::plain_lines(&word.lossy())
}

/// As it would be typed at a shell.
pub fn quoted(command: &[OsText]) -> String {
    let words: Vec<_> = command.iter().map(shown).collect();
    // Only a NUL byte cannot be quoted, and no job's command has one.
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}

/// A word that still looks like one of `old` is that word, though it could not be shown byte for byte.
fn unquoted(text: &str, old: &[OsText]) -> Result<Vec<OsText>> {
    let words = shlex::split(&words::plain_lines(text))
        .ok_or_else(|| Trouble::refused("Command: a quote is not closed, or it ends in a backslash"))?;
    let mut spare = HashMap::<_, Vec<_>>::new();
    for word in old.iter().rev() {
        spare.entry(shown(word)).or_default().push(word);
    }
    let restore =
        |word: String| spare.get_mut(&word).and_then(Vec::pop).cloned().unwrap_or(OsText(word.into()));
    Ok(words.into_iter().map(restore).collect())
}

fn text(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A size is shown rounded, so a field that was left alone keeps the old value.
fn edited<T: FromStr<Err: Display> + Display>(label: &str, new: &str, old: Option<T>) -> Result<Option<T>> {
    if new == text(old.as_ref()) { Ok(old) } else { typed(label, new) }
}

async fn own_job(visit: &Visit, id: JobId) -> Result<JobDetail> {
    let detail: JobDetail = visit.api.get(&format!("jobs/{id}")).await?;
    if detail.job.user != visit.visitor.user {
        let why = format!("job {id} belongs to {}, and only they can rerun it", detail.job.user);
        return Err(Trouble::new(StatusCode::FORBIDDEN, why));
    }
    Ok(detail)
}

pub async fn page(visit: Visit, Path(id): Path<JobId>) -> Result {
    let old = own_job(&visit, id).await?;
    let form = parts::form(&visit, &format!("/jobs/{id}/rerun"), fields(&visit, &old));
    let lead = html! {
        "This makes a new job with the same script, folder, environment and inputs"
        @if old.job.is_array { ", and all " (words::count(old.job.tasks.total())) " tasks" } "."
    };
    let page = visit.page("Rerun with changes").under("/jobs", "Jobs");
    Ok(page
        .under(format!("/jobs/{id}"), format!("Job {id}"))
        .lead(lead)
        .show(html! { div.card.rerun { (form) } }))
}

fn fields(visit: &Visit, old: &JobDetail) -> Markup {
    let (job, request, placement) = (&old.job, old.job.request, &old.job.placement);
    let command = html! {
        textarea #command name="command" rows="4" required spellcheck="false" { (quoted(&old.command)) }
    };
    let hint = "Quote words as in a shell. No shell runs it, so $, * and | are passed on as they are.";
    let usage = job.usage.filter(|_| !job.is_array);
    let (time, memory) =
        (usage.map(|it| words::span(it.seconds)), usage.map(|it| it.peak_memory.to_string()));
    let last =
        |it: Option<String>| format!("Empty for none.{}", text(it.map(|it| format!(" It took {it}."))));
    html! {
        input type="hidden" name="opened" value=(visit.clock.now.as_micros());
        (text_field("name", "Name", "", &job.name))
        (parts::field("command", "Command", hint, command))
        div.fields {
            (text_field("cpus", "Cores", "On each node. Empty for one.", &text(request.cpus)))
            (text_field("memory", "Memory limit", &last(memory), &text(request.memory)))
            (text_field("time", "Time limit", &last(time), &text(request.time)))
            (text_field("gpus", "GPUs", "", &text(request.gpus)))
            (text_field("nodes", "Nodes", "", &text(request.nodes)))
            (text_field("queue", "Queue", "", &text(placement.queue.as_ref())))
            (text_field("project", "Project", "", &text(placement.project.as_ref())))
            @if let Some(name) = &placement.reservation {
                (text_field("reservation", "Reservation", "", name))
            }
        }
        (parts::tick("hold", "Hold it until I release it", false))
        div.actions { button.primary { "Submit" } a.button href={ "/jobs/" (job.id) } { "Back" } }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fields {
    /// Tells this opening of the form from others.
    opened: String,
    name: String,
    command: String,
    cpus: String,
    memory: String,
    time: String,
    gpus: String,
    nodes: String,
    queue: String,
    project: String,
    reservation: String,
    hold: bool,
}

pub async fn submit(visit: Visit, Path(id): Path<JobId>, Form(fields): Form<Fields>) -> Result {
    let JobDetail { job: old, command, .. } = own_job(&visit, id).await?;
    let request = Request {
        cpus: typed("Cores", &fields.cpus)?,
        memory: edited("Memory limit", &fields.memory, old.request.memory)?,
        time: edited("Time limit", &fields.time, old.request.time)?,
        gpus: edited("GPUs", &fields.gpus, old.request.gpus)?,
        nodes: typed("Nodes", &fields.nodes)?,
        ..old.request
    };
    let placement = Placement {
        queue: typed("Queue", &fields.queue)?,
        project: typed("Project", &fields.project)?,
        reservation: typed("Reservation", &fields.reservation)?,
        ..old.placement
    };
    // The same form, sent twice, makes one job.
    let sent = blake3::hash(&serde_json::to_vec(&fields).map_err(Trouble::internal)?);
    let rerun = Rerun {
        key: Some(format!("rerun-{id}-{sent}")),
        // A name that was not chosen must not become one that all may see.
        name: typed("Name", &fields.name)?.filter(|_| fields.name != old.name),
        command: Some(unquoted(&fields.command, &command)?),
        request: Some(request),
        placement: Some(placement),
        hold: fields.hold,
    };
    let new = visit.api.post::<JobDetail>(&format!("jobs/{id}/rerun"), &rerun).await?.job.id;
    Ok(visit.done(&format!("/jobs/{new}"), &format!("Submitted job {new}.")))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn words_that_are_left_alone_come_back_byte_for_byte(words in vec(vec(1..=255_u8, 0..8), 1..6)) {
            let old: Vec<_> = words.into_iter().map(OsText).collect();
            let sent = format!("{} 'one more'", quoted(&old)).replace('\n', "\r\n");
            prop_assert_eq!(unquoted(&sent, &old).unwrap(), [old, vec!["one more".into()]].concat());
        }
    }
}
