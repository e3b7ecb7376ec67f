//! The panel beside a form: what the job would run, and what to expect of it.

use std::collections::BTreeMap;
use std::time::SystemTime;

use dandori_model::apps::{Overrides, Preview, PreviewedJob};
use dandori_model::learn::Predicted;
use dandori_model::policy::DEFAULT_QUEUE;
use dandori_model::{Moment, OsText, Size, counted};
use maud::{Markup, html};

use crate::pages::advice;
use crate::visit::Visit;
use crate::{parts, words};

pub fn of_problem(problem: String) -> Preview {
    Preview { problem: Some(problem), ..Preview::default() }
}

/// The controls of the resources, and what each shows while it is empty.
pub fn usual(usual: &Overrides) -> [(&'static str, String); 5] {
    [
        ("cpus", usual.cpus.unwrap_or(1).to_string()),
        ("memory", usual.memory.map_or_else(|| "No limit".into(), Size::exactly)),
        ("time", usual.time.map_or_else(|| "No limit".into(), |time| time.to_string())),
        ("gpus", usual.gpus.unwrap_or(0.0).to_string()),
        ("queue", format!("{} (usual)", usual.queue.as_deref().unwrap_or(DEFAULT_QUEUE))),
    ]
}

pub fn panel(visit: &Visit, preview: &Preview) -> Markup {
    let usual = serde_json::json!(BTreeMap::from(usual(&preview.usual)));
    html! {
        div.expected data-usual=(usual) {
            h2 { "What to expect" }
            div.outlook aria-live="polite" {
                @if let Some(problem) = &preview.problem { p.notice { (words::sentence(problem)) } }
                @if preview.job.is_none() {
                    p.faint { "The run time, the start and the command show here once the form is complete." }
                }
                @if let Some(job) = &preview.job { (outlook(visit, job)) }
            }
            @if let Some(advice) = preview.job.as_ref().and_then(|job| job.advice.as_ref()) {
                h3 { "The options" }
                (advice::summary(visit, advice))
            }
            @if let Some(job) = &preview.job { (command(job)) }
        }
    }
}

fn outlook(visit: &Visit, job: &PreviewedJob) -> Markup {
    let Predicted { estimate, ranges, runs, expected_start, refusal, .. } = &job.predicted;
    let estimate = estimate.unwrap_or_default();
    let each = if job.array.is_some() { "Run time of each task" } else { "Run time" };
    let memory = ranges.peak_memory.map(|it| between(it.low.to_string(), it.high.to_string()));
    html! {
        @if let Some(why) = refusal { p.notice.bad { "It would be refused. " (words::sentence(why)) } }
        @if let Some(seconds) = estimate.seconds {
            (parts::figure(each, html! { "about " (words::span(seconds)) }, html! {
                @if let Some((low, high)) = estimate.low.zip(estimate.high) {
                    "Four runs in five take " (between(words::span(low), words::span(high))) ". "
                }
                "From " (counted(*runs, "past run")) "."
            }))
            @if let Some(limit) = job.request.time.filter(|&limit| limit < seconds) {
                p.notice.warn { "Its time limit of " (words::span(limit)) " would probably end it early." }
            }
        } @else {
            (parts::figure(each, "Not known yet", html! {
                "An estimate needs three past runs of this program, and "
                @match runs { 0 => "there are none.", 1 => "there is one.", _ => { "there are " (runs) "." } }
            }))
        }
        dl.facts {
            @if refusal.is_none() {
                (parts::fact("Starts", match expected_start {
                    Some(start) if *start <= Moment::from(SystemTime::now()) => html! { "now" },
                    Some(start) => visit.clock.relative(*start),
                    None => html! { "later; when is not known" },
                }))
            }
            @if let Some(memory) = memory { (parts::fact("Peak memory", memory)) }
            (parts::fact("Asks for", asks(job)))
            @if let Some(array) = &job.array { (parts::fact("Tasks", array)) }
            (parts::fact("Keeps", html! {
                "its log"
                @for pattern in &job.collect {
                    ", " (if pattern == "." { "all files that it makes or changes" } else { pattern })
                }
            }))
        }
    }
}

fn between(low: String, high: String) -> String {
    if low == high { low } else { format!("{low} to {high}") }
}

fn asks(PreviewedJob { request, placement, .. }: &PreviewedJob) -> String {
    let mut parts = vec![counted(request.cores(), "core")];
    parts.extend(request.memory.map(|memory| memory.to_string()));
    parts
        .extend(request.gpus.map(f64::from).map(|it| format!("{it} GPU{}", if it > 1.0 { "s" } else { "" })));
    parts.extend(request.nodes.map(|nodes| format!("on {}", counted(nodes, "node"))));
    parts.extend(request.time.map(|time| format!("up to {}", words::span(time))));
    parts.extend(placement.queue.iter().map(|queue| format!("queue {queue}")));
    parts.extend(placement.labels.iter().map(|(key, value)| format!("{key}={value}")));
    parts.extend(
        placement.licenses.iter().map(|(name, &seats)| format!("{} of {name}", counted(seats, "seat"))),
    );
    parts.join(", ")
}

fn command(job: &PreviewedJob) -> Markup {
    let quoted = |text: &str| shlex::try_quote(text).map_or_else(|_| text.to_owned(), String::from);
    let variable = |variable: &OsText| {
        variable.lossy().split_once('=').map(|(name, value)| format!("{name}={}", quoted(value)))
    };
    let words = job.command.iter().map(|word| quoted(&word.lossy()));
    let line: Vec<_> = job.environment.iter().filter_map(variable).chain(words).collect();
    html! {
        h3 { @if job.is_script { "The script and its arguments" } @else { "The command" } }
        pre tabindex="0" { (line.join(" ")) }
    }
}
