//! `queue`.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::{Args, Subcommand};
use dandori_model::api::Limit;
use dandori_model::policy::{DEFAULT_QUEUE, Kind, Queue, QueueStatus};
use dandori_model::{Span, counted};

use super::change::{self, Change};
use super::{Remove, names, out_of};
use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{self, Format, Table, say, words};
use crate::parse;

#[derive(Subcommand)]
pub enum Command {
    /// List the queues
    #[command(after_help = examples!["dandori queue list", "dandori queue list --json"])]
    List(Format),

    /// Make a queue, or change what is given. `none` lifts a limit, and empties a list
    #[command(after_help = examples![
        "dandori queue set default --max-time 2d --max-user-cpus 64",
        "dandori queue set gpu --on gpu=h100 --users ann,bo",
        "dandori queue set spare --preemptible",
        "dandori queue set default --max-time none",
    ])]
    Set(Box<Set>),

    /// Remove a queue
    #[command(after_help = examples!["dandori queue remove short"])]
    Remove(Remove),
}

#[derive(Args)]
pub struct Set {
    #[arg(value_parser = parse::word)]
    name: String,
    /// Who may submit to it. With no users and no projects, everyone may
    #[arg(long, value_name = "A,B", value_parser = change::names)]
    users: Option<BTreeSet<String>>,
    /// Jobs of these projects may enter too
    #[arg(long, value_name = "A,B", value_parser = change::names)]
    projects: Option<BTreeSet<String>>,
    /// Its jobs run only on nodes with this label. Repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = change::label)]
    on: Vec<Limit<(String, String)>>,
    /// Added to the priority of its jobs
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// The longest time limit. A job that states none gets this one
    #[arg(long, value_name = "SPAN")]
    max_time: Option<Limit<Span>>,
    /// The cores of one task, over all its nodes
    #[arg(long, value_name = "N", value_parser = change::count)]
    max_job_cpus: Option<Limit<u32>>,
    /// The cores of all its running tasks
    #[arg(long, value_name = "N", value_parser = change::count)]
    max_cpus: Option<Limit<u32>>,
    /// The cores of one user's running tasks
    #[arg(long, value_name = "N", value_parser = change::count)]
    max_user_cpus: Option<Limit<u32>>,
    /// The GPUs of one user's running tasks
    #[arg(long, value_name = "N", value_parser = change::count)]
    max_user_gpus: Option<Limit<u32>>,
    /// One user's running tasks
    #[arg(long, value_name = "N", value_parser = change::count)]
    max_user_tasks: Option<Limit<u32>>,
    /// Its tasks take only spare room, and are queued again when another job wants it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    preemptible: Option<bool>,
    /// Jobs that state their memory are packed by their estimate too
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pack_by_estimate: Option<bool>,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::List(format) => list(format),
            Self::Set(flags) => set(*flags),
            Self::Remove(Remove { name }) if name == DEFAULT_QUEUE => {
                Connection::open()?.client()?.undefine(Kind::Queue, &name)?;
                say!("The queue {name} stays, with no limits.")
            }
            Self::Remove(remove) => remove.execute(Kind::Queue),
        }
    }
}

fn set(flags: Set) -> Result<()> {
    let queue: Queue = Change::default()
        .field("users", flags.users)
        .field("projects", flags.projects)
        .labels(flags.on)
        .field("priority", flags.priority)
        .limit("max_time", flags.max_time)
        .limit("max_job_cpus", flags.max_job_cpus)
        .limit("max_cpus", flags.max_cpus)
        .limit("max_user_cpus", flags.max_user_cpus)
        .limit("max_user_gpus", flags.max_user_gpus)
        .limit("max_user_tasks", flags.max_user_tasks)
        .field("preemptible", flags.preemptible)
        .field("pack_by_estimate", flags.pack_by_estimate)
        .send(Kind::Queue, &flags.name)?;
    if flags.format.json {
        return output::print_json(&queue);
    }
    let rules = Some(rules(&queue)).filter(|rules| !rules.is_empty()).unwrap_or("no limits".into());
    say!("The queue {} is for {}: {rules}.", flags.name, admitted(&queue))
}

fn list(format: Format) -> Result<()> {
    let queues = Connection::open()?.client()?.queues()?;
    if format.json {
        return output::print_json(&queues);
    }
    let mut table = Table::with_header(&["NAME", "RUNNING", "WAITING", "CPUS", "FOR", "RULES"]);
    for QueueStatus { queue, activity } in queues {
        table.row([
            words::safe(&queue.name),
            activity.running.to_string(),
            activity.waiting.to_string(),
            out_of(activity.cpus, queue.max_cpus),
            admitted(&queue),
            rules(&queue),
        ]);
    }
    table.print()
}

fn admitted(queue: &Queue) -> String {
    match (queue.users.is_empty(), names(&queue.projects, "")) {
        (_, projects) if projects.is_empty() => names(&queue.users, "everyone"),
        (true, projects) => format!("project {projects}"),
        (false, projects) => format!("{} and project {projects}", names(&queue.users, "")),
    }
}

fn rules(queue: &Queue) -> String {
    let most =
        |limit: Option<u32>, noun, whose| limit.map(|limit| format!("{} {whose}", counted(limit, noun)));
    let rules = [
        queue.preemptible.then(|| "preemptible".into()),
        (queue.priority != 0).then(|| format!("priority {:+}", queue.priority)),
        queue.max_time.map(|time| format!("{time} a task")),
        most(queue.max_job_cpus, "core", "a task"),
        most(queue.max_cpus, "core", "in all"),
        most(queue.max_user_cpus, "core", "a user"),
        most(queue.max_user_gpus, "GPU", "a user"),
        most(queue.max_user_tasks, "task", "a user"),
        queue.pack_by_estimate.then(|| "packed by estimate".into()),
    ];
    let labels = queue.labels.iter().map(|(key, value)| words::safe(&format!("on {key}={value}")));
    rules.into_iter().flatten().chain(labels).collect::<Vec<_>>().join(", ")
}
