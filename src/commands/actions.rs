//! The commands that change jobs: `cancel`, `hold`, `release`, `suspend`, `resume`, `retry`, `requeue`, `signal`,
//! `update`, `purge`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{ArgGroup, Args, ValueEnum};
use dandori_client::{Client, Error};
use dandori_model::api::{
    Action, ActionReport, ActionRequest, Limit, Progress, Refusal, Selection, Update, WaitRequest,
};
use dandori_model::slurm::{Audience, signal_number};
use dandori_model::{Moment, Node, NodeState, Request, Size, Span, State, Submission, Target, limits};

use crate::connection::Connection;
use crate::output::{self, Format, note, say, words};
use crate::submission::haste::HasteFlags;
use crate::{BadUsage, parse};

/// Longer than the usual grace between TERM and KILL.
const CANCEL_WAIT: Span = Span::seconds(15);
const CHANGES: &str = "Changes";

/// The jobs that meet every condition given.
#[derive(Args)]
pub struct Chosen {
    /// Jobs, like 12, or tasks, like 12_3
    #[arg(value_name = "ID", value_delimiter = ',')]
    targets: Vec<Target>,
    /// Your jobs of this name
    #[arg(long)]
    name: Option<String>,
    /// Your jobs in these states: queued, held, running, suspended, succeeded, failed, cancelled
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    states: Vec<State>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct Cancel {
    #[command(flatten)]
    chosen: Chosen,
    /// Return at once, while their processes may still be ending
    #[arg(long)]
    no_wait: bool,
}

#[derive(Args)]
pub struct Requeue {
    #[command(flatten)]
    chosen: Chosen,
    /// They then wait for `release`
    #[arg(long)]
    hold: bool,
}

#[derive(Args)]
pub struct Signal {
    /// A name, like USR1, or a number
    #[arg(value_name = "SIGNAL", value_parser = signal_number)]
    signal: i32,
    #[command(flatten)]
    chosen: Chosen,
    /// Who gets it [default: all, or in a Slurm job its tasks]
    #[arg(long, value_name = "WHOM")]
    to: Option<Whom>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Whom {
    /// Every process, on every node
    All,
    /// The job's command or script, and none of its children
    Program,
    /// What `srun` has started
    Tasks,
}

#[derive(Args)]
#[command(group = ArgGroup::new("changes").required(true).multiple(true).args(["urgent", "flexible"]))]
pub struct Change {
    #[command(flatten)]
    chosen: Chosen,
    /// A new name
    #[arg(long, value_name = "NAME", value_parser = parse::job_name, group = "changes", help_heading = CHANGES)]
    rename: Option<String>,
    /// The time limit, counted from each task's start, or `none`
    #[arg(long, value_name = "SPAN", group = "changes", help_heading = CHANGES)]
    time: Option<Limit<Span>>,
    /// The memory limit, or `none`
    #[arg(long, value_name = "SIZE", group = "changes", help_heading = CHANGES)]
    memory: Option<Limit<Size>>,
    /// The cores of each task that has yet to start
    #[arg(long, value_name = "N", value_parser = parse::cpus, group = "changes", help_heading = CHANGES)]
    cpus: Option<u32>,
    /// Higher runs first
    #[arg(long, value_name = "N", allow_negative_numbers = true, group = "changes", help_heading = CHANGES)]
    priority: Option<i32>,
    /// How many more times a task that fails is tried
    #[arg(long, value_name = "N", group = "changes", help_heading = CHANGES)]
    retries: Option<u32>,
    /// How many tasks may run at a time, or `none`
    #[arg(long, value_name = "N", group = "changes", help_heading = CHANGES)]
    max_running: Option<Limit<u32>>,
    /// Start no sooner than this, like now, 2h or 22:00
    #[arg(long, value_name = "WHEN", value_parser = parse::begin, group = "changes", help_heading = CHANGES)]
    begin: Option<Moment>,
    /// Be neither urgent nor flexible from now on
    #[arg(long, group = "changes", conflicts_with_all = ["urgent", "flexible"], help_heading = CHANGES)]
    ordinary: bool,
    #[command(flatten, next_help_heading = CHANGES)]
    haste: HasteFlags,
}

#[derive(Args)]
pub struct Purge {
    #[command(flatten)]
    chosen: Chosen,
    /// Your jobs that ended at least this long ago
    #[arg(long, value_name = "SPAN")]
    older_than: Option<Span>,
    /// All your finished jobs
    #[arg(long, conflicts_with_all = ["targets", "name", "states"])]
    all: bool,
}

impl Chosen {
    fn selection(&self) -> Selection {
        Selection { targets: self.targets.clone(), name: self.name.clone(), states: self.states.clone() }
    }

    /// To the server an empty selection is every job, which a script's empty variable must never come to mean.
    fn require(&self, ways: &str) -> Result<()> {
        if self.selection() == Selection::default() {
            bail!(BadUsage(format!("say which jobs, with {ways}")));
        }
        Ok(())
    }
}

const WAYS: &str = "ids, --name or --state";

pub fn act(chosen: Chosen, action: Action) -> Result<ExitCode> {
    chosen.require(WAYS)?;
    let needs_node =
        matches!(action, Action::Suspend | Action::Resume | Action::Requeue { .. } | Action::Signal { .. });
    apply(&chosen, action, |connection, report| {
        if needs_node {
            warn_of_silent_nodes(connection, &report.changed);
        }
    })
}

/// Looks at the first few jobs. The change is on disk whatever happens here.
fn warn_of_silent_nodes(connection: &Connection, changed: &[Target]) -> Option<()> {
    let client = connection.client().ok()?;
    let mut nodes = client.nodes().ok()?;
    nodes.retain(|node| node.state == NodeState::Offline);
    for &target in changed.iter().take(if nodes.is_empty() { 0 } else { 10 }) {
        let job = client.job(target).ok()?.job;
        if let Some(Node { name, .. }) = nodes.iter().find(|node| job.nodes.contains(&node.name)) {
            output::warn(format!(
                "node {name} is offline, so what job {target} runs there goes on until it returns"
            ));
        }
    }
    Some(())
}

pub fn cancel(flags: Cancel) -> Result<ExitCode> {
    flags.chosen.require(WAYS)?;
    apply(&flags.chosen, Action::Cancel, |connection, report| {
        if flags.no_wait || report.changed.is_empty() {
            return;
        }
        // The cancellation is on disk whatever happens here, so an error is no failure.
        let escaped = await_end(connection, &report.changed).unwrap_or_else(|error| {
            output::warn(format!("cannot tell whether they have ended yet: {error}"));
            BTreeMap::new()
        });
        report.changed.retain(|target| !escaped.contains_key(target));
        // As if they had ended a moment sooner: only one that was named by its id is refused.
        for (target, state) in escaped {
            let error = format!("{} {state} before it could be cancelled", words::targets(&[target]));
            match flags.chosen.targets.is_empty() {
                true => output::warn(error),
                false => report.refused.push(Refusal { target, error }),
            }
        }
    })
}

/// Returns those that came to an end of their own first.
fn await_end(connection: &Connection, cancelled: &[Target]) -> Result<BTreeMap<Target, State>, Error> {
    let (client, cancelled) = (connection.client()?, &cancelled[..cancelled.len().min(limits::TARGETS)]);
    let seen = wait(&client, cancelled, CANCEL_WAIT)?;
    match seen.unfinished {
        None => _ = warn_of_silent_nodes(connection, cancelled),
        Some(target) => note!(
            "{} has not ended yet, and will when its node reports back; see `dandori nodes`.",
            words::title(target)
        ),
    }
    // The answer only counts them, so they are found by halving.
    let (mut escaped, mut parts) = (BTreeMap::new(), vec![(cancelled, seen)]);
    while let Some((part, Progress { jobs, tasks, .. })) = parts.pop() {
        match part {
            _ if jobs.succeeded + jobs.failed == 0 => {}
            // An array in which a task had failed counts as failed, though the rest were cancelled.
            [_] if tasks.cancelled > 0 => {}
            &[target] => {
                _ = escaped.insert(target, if jobs.failed > 0 { State::Failed } else { State::Succeeded })
            }
            _ => {
                for half in part.chunks(part.len().div_ceil(2)) {
                    parts.push((half, wait(&client, half, Span::ZERO)?));
                }
            }
        }
    }
    Ok(escaped)
}

fn wait(client: &Client, targets: &[Target], timeout: Span) -> Result<Progress, Error> {
    client
        .wait(&WaitRequest { select: Selection { targets: targets.into(), ..Selection::default() }, timeout })
}

pub fn requeue(Requeue { chosen, hold }: Requeue) -> Result<ExitCode> {
    act(chosen, Action::Requeue { hold })
}

pub fn signal(Signal { signal, chosen, to }: Signal) -> Result<ExitCode> {
    let audience = to.map(|whom| match whom {
        Whom::All => Audience::All,
        Whom::Program => Audience::Shell,
        Whom::Tasks => Audience::Tasks,
    });
    act(chosen, Action::Signal { signal, audience })
}

pub fn update(flags: Change) -> Result<ExitCode> {
    let Change { chosen, rename, time, memory, cpus, priority, retries, max_running, begin, ordinary, haste } =
        flags;
    let haste = haste.given().or(ordinary.then(Default::default));
    let request = Request {
        cpus,
        memory: memory.and_then(Option::from),
        time: time.and_then(Option::from),
        ..Request::default()
    };
    let checked = request.check().and_then(|()| Submission::check_retries(retries.unwrap_or(0)));
    checked.map_err(|invalid| BadUsage(invalid.0.replace("leave it out", "write `none`")))?;
    if max_running == Some(Limit::To(0)) {
        bail!(BadUsage("--max-running is 1 or more; `dandori hold` keeps all tasks from starting".into()));
    }
    act(
        chosen,
        Action::Update(Update {
            name: rename,
            cpus,
            memory,
            time,
            max_running,
            priority,
            retries,
            begin,
            haste,
        }),
    )
}

pub fn purge(flags: Purge) -> Result<ExitCode> {
    let Purge { chosen, older_than, all } = flags;
    if !all && older_than.is_none() {
        chosen.require("ids, --name, --state, --older-than or --all")?;
    }
    apply(&chosen, Action::Purge { older_than }, |_, _| {})
}

/// `settle` may correct the report, before it is shown.
fn apply(
    chosen: &Chosen,
    action: Action,
    settle: impl FnOnce(&Connection, &mut ActionReport),
) -> Result<ExitCode> {
    let (verb, done) = match action {
        Action::Cancel => ("cancel", "Cancelled"),
        Action::Hold => ("hold", "Held"),
        Action::Release => ("release", "Released"),
        Action::Suspend => ("suspend", "Suspended"),
        Action::Resume => ("resume", "Resumed"),
        Action::Retry => ("retry", "Retrying"),
        Action::Requeue { .. } => ("requeue", "Requeued"),
        Action::Signal { .. } => ("signal", "Signalled"),
        Action::Update(_) => ("update", "Updated"),
        Action::Purge { .. } => ("purge", "Purged"),
    };
    let connection = Connection::open()?;
    let mut report = connection.client()?.act(&ActionRequest { select: chosen.selection(), action })?;
    settle(&connection, &mut report);

    let ActionReport { changed, refused } = &report;
    if chosen.format.json {
        output::print_json(&report)?;
    } else if !changed.is_empty() {
        say!("{done} {}", words::targets(changed))?;
    }
    for refusal in refused {
        output::complain(words::safe(&refusal.error));
    }
    if changed.is_empty() && refused.is_empty() {
        bail!("found no job to {verb}; see `dandori jobs --all`");
    }
    Ok(if refused.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
