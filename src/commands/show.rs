//! `show` and `why`.

use anyhow::Result;
use clap::Args;
use dandori_model::api::TaskQuery;
use dandori_model::files::Staging;
use dandori_model::{Attempt, Job, JobDetail, Output, State, Target, Until, Verdict, counted};
use serde_json::json;

use crate::connection::Connection;
use crate::output::{self, Format, Table, estimate, say, words};

/// How many failed tasks are listed.
const FAILURES: u32 = 10;

#[derive(Args)]
pub struct Subject {
    /// A job, like 12, or a task, like 12_3
    #[arg(value_name = "ID")]
    target: Target,
    #[command(flatten)]
    format: Format,
}

pub fn show(subject: Subject) -> Result<()> {
    let connection = Connection::open()?;
    let detail = connection.client()?.job(subject.target)?;
    if subject.format.json {
        return output::print_json(&detail);
    }
    fields(&detail).print()?;
    // A single attempt that has ended is what the fields describe.
    if detail.history.len() > usize::from(detail.job.state.is_finished()) {
        say!("")?;
        attempts(&detail.history).print()?;
    }
    for advice in estimate::advice(&detail.job) {
        say!("\n{advice}")?;
    }
    print_failures(&connection, &detail.job)
}

pub fn why(subject: Subject) -> Result<()> {
    let connection = Connection::open()?;
    let job = connection.client()?.job(subject.target)?.job;
    if subject.format.json {
        let Job {
            id,
            task,
            state,
            verdict: Verdict { cause, reason, .. },
            waiting,
            expected_start,
            expected_end,
            ..
        } = job;
        return output::print_json(&json!({
            "id": id,
            "task": task,
            "state": state,
            "cause": cause,
            "reason": reason,
            "waiting": waiting,
            "expected_start": expected_start,
            "expected_end": expected_end,
        }));
    }
    let detail = match job.state {
        _ if words::is_whole_array(&job) && job.started.is_some() => {
            format!(": {}", words::counts(&job.tasks))
        }
        State::Running if let Some(id) = &job.remote_id => {
            words::safe(&format!(" on {}, as job {id} there", job.nodes.join(", ")))
        }
        State::Running => format!(" on {}", words::safe(&job.nodes.join(", "))),
        _ => String::new(),
    };
    say!("{} {}{detail}.", words::title(subject.target), words::is(job.state))?;
    if let Some(reason) = &job.verdict.reason {
        say!("{}", words::safe(reason))?;
    }
    if let Some(start) = job.expected_start {
        say!("Expected start: {}.", words::moment(start))?;
    }
    if let Some(end) = job.expected_end {
        say!("Expected end: {}.", words::moment(end))?;
    }
    print_failures(&connection, &job)
}

fn reason(verdict: &Verdict) -> Option<String> {
    verdict.reason.as_deref().map(words::safe)
}

fn fields(detail: &JobDetail) -> Table {
    let job = &detail.job;
    let list = |items: Vec<String>, between| (!items.is_empty()).then(|| items.join(between));
    let stream = |output: &Output| match output {
        Output::Keep => None,
        Output::Discard => Some("discarded".into()),
        Output::File(path) => Some(words::quoted(path)),
    };
    let after = detail.after.iter().map(|after| {
        let until = match after.until {
            None if after.any => " (any end)",
            None => "",
            Some(Until::Started) => " (start)",
            Some(Until::Failed) => " (failure)",
            Some(Until::Alone) => " (same name)",
        };
        format!("{}{until}{}", after.target(), if after.or { " (or another)" } else { "" })
    });

    let mut table = Table::default();
    table.field(if job.task.is_some() { "Task" } else { "Job" }, words::target_of(job));
    table.field("Name", words::safe(&job.name));
    table.field_if("Comment", detail.comment.as_deref().map(words::safe));
    table.field("State", words::state(job.state));
    table.field_if("Reason", reason(&job.verdict));
    table.field_if("Exit code", job.verdict.exit_code);
    if words::is_whole_array(job) {
        table.field_if("Array", detail.array.as_ref().map(|indices| console::truncate_str(indices, 80, "…")));
        table.field("Tasks", words::counts(&job.tasks));
        table.field_if("Max running", job.max_running);
    }
    let advised = detail.advised.as_ref().map(|it| format!("{}, for {}. {}", it.aim, it.weights, it.why));
    table.field_if("Advice", advised.as_deref().map(words::safe));
    table.field("User", words::safe(&job.user));
    table.field_if("Command", list(detail.command.iter().map(words::quoted).collect(), " "));
    table.field_if("Line", detail.line.as_ref().map(words::quoted));
    match &detail.staging {
        Some(staging) => staging_fields(&mut table, detail, staging),
        None => table.field("Folder", words::quoted(&detail.folder)),
    }
    table.field_if("Stdout", stream(&detail.stdout));
    table.field_if("Stderr", stream(&detail.stderr));
    table.field("Asks for", words::request(&job.request));
    let placement = &job.placement;
    let licenses = placement.licenses.iter().map(|(name, seats)| format!("{name}:{seats}"));
    let labels = placement.labels.iter().map(|(key, value)| words::safe(&format!("{key}={value}")));
    let same = placement.same.iter().map(|key| format!("the same {key}"));
    table.field_if("Licences", list(licenses.collect(), ", "));
    table
        .field_if("Only on", list(placement.nodes.iter().cloned().chain(labels).chain(same).collect(), ", "));
    table.field_if("Queue", placement.queue.as_ref());
    table.field_if("Project", placement.project.as_ref());
    table.field_if("Reservation", placement.reservation.as_ref());
    table.field_if("After", list(after.collect(), ", "));
    table.field_if("Not before", job.begin.map(words::moment));
    table.field_if("Priority", Some(job.priority).filter(|&priority| priority != 0));
    table.field_if("Retries", Some(job.retries).filter(|&retries| retries != 0));
    table.field_if("Doublings left", Some(detail.retry_with_more).filter(|&left| left != 0));
    table.field_if("Haste", Some(detail.haste).filter(|haste| !haste.is_ordinary()));
    table.field_if("Latest start", detail.latest_start.filter(|_| job.started.is_none()).map(words::moment));
    table.field_if("Requeue", detail.no_requeue.then_some("no"));
    let checkpoint = detail.checkpoint.map(|it| format!("on signal {}, within {}", it.signal, it.grace));
    table.field_if("Checkpoint", checkpoint);
    table.field_if("Packages", detail.packages.as_ref().map(|wish| words::safe(&wish.specs.join(" "))));
    if let Some(dandori_model::cluster::Membership::Joins(name)) = &detail.cluster {
        table.field("Cluster", name);
    }
    table.field_if("Traced", detail.trace.then_some("yes"));
    table.field("Submitted", words::moment(job.submitted));
    table.field_if("Expected start", job.expected_start.map(words::moment));
    table.field_if("Started", job.started.map(words::moment));
    table.field_if("Expected end", job.expected_end.map(words::moment));
    table.field_if("Ended", job.ended.map(words::moment));
    table.field_if("Node", list(job.nodes.iter().map(|name| words::safe(name)).collect(), ", "));
    table.field_if("Id there", job.remote_id.as_deref().map(words::safe));
    let expected = if words::is_whole_array(job) { "Expected of a task" } else { "Expected" };
    table.field_if(expected, job.estimate.as_ref().map(estimate::summary));
    table.field_if("Used", job.usage.as_ref().map(words::usage));
    table
}

fn staging_fields(table: &mut Table, detail: &JobDetail, staging: &Staging) {
    table.field(
        "Folder",
        format!("a scratch folder on its node, submitted from {}", words::quoted(&detail.folder)),
    );
    if let Some(inputs) = staging.inputs {
        let paths = staging.paths.iter().map(words::quoted).collect::<Vec<_>>().join(" ");
        let paths = console::truncate_str(&paths, 200, "…");
        table.field("Inputs", format!("{paths} ({}, {})", counted(inputs.files, "file"), inputs.size));
    }
    if !staging.sources.is_empty() {
        let size = staging.attached.iter().fold(dandori_model::Size::ZERO, |sum, it| sum + it.size);
        let sources = words::safe(&staging.sources.join(" "));
        table.field("Data", format!("{} ({size})", console::truncate_str(&sources, 200, "…")));
    }
    if !staging.collect.is_empty() {
        let patterns: Vec<_> = staging.collect.iter().map(|it| words::quoted(&it.as_str().into())).collect();
        let hint = format!("; `dandori get {}` fetches them", words::target_of(&detail.job));
        table.field("Collects", patterns.join(" ") + if detail.job.state.is_finished() { &hint } else { "" });
    }
}

fn attempts(history: &[Attempt]) -> Table {
    let mut table = Table::with_header(&["ATTEMPT", "STATE", "NODE", "TIME", "REASON"]);
    for attempt in history {
        table.row([
            attempt.number.to_string(),
            words::state(attempt.state),
            words::safe(&attempt.node),
            (attempt.ended - attempt.started).rounded().to_string(),
            reason(&attempt.verdict).unwrap_or_default(),
        ]);
    }
    table
}

/// Lists the first failed tasks of an array, unless none of them ever ran.
fn print_failures(connection: &Connection, job: &Job) -> Result<()> {
    if !words::is_whole_array(job) || job.tasks.failed == 0 || job.attempts == 0 {
        return Ok(());
    }
    let query = TaskQuery { state: Some(State::Failed), from: 0, limit: Some(FAILURES) };
    let tasks = connection.client()?.tasks(job.id, &query)?.tasks;
    let mut table = Table::with_header(&["FAILED", "NODE", "REASON"]);
    for task in &tasks {
        table.row([
            Target { job: job.id, task: Some(task.index) }.to_string(),
            task.node.as_deref().map_or("-".into(), words::safe),
            reason(&task.verdict).unwrap_or_default(),
        ]);
    }
    say!("")?;
    table.print()?;
    if let more @ 1.. = job.tasks.failed.saturating_sub(tasks.len() as u64) {
        say!("and {more} more")?;
    }
    output::note!("`dandori retry {}` runs the failed tasks again.", job.id);
    Ok(())
}
