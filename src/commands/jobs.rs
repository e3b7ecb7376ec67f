//! `jobs`.

use anyhow::Result;
use clap::Args;
use dandori_model::api::JobQuery;
use dandori_model::{Cause, Job, State, Wait, counted, limits};

use crate::connection::Connection;
use crate::output::{self, Format, Table, note, words};
use crate::parse;

/// A screenful or two. Scripts that want every job take JSON.
const TABLE_ROWS: u32 = 100;
const NAME_COLUMNS: usize = 32;

#[derive(Args)]
pub struct Jobs {
    /// Finished jobs too
    #[arg(long, short)]
    all: bool,
    /// Other users' jobs too
    #[arg(long)]
    everyone: bool,
    /// Only the jobs of this name
    #[arg(long)]
    name: Option<String>,
    /// Only the jobs in this state: queued, held, running, suspended, succeeded, failed or cancelled
    #[arg(long)]
    state: Option<State>,
    /// At most this many: the first, or of finished jobs the newest [default: 100, and with --json all]
    #[arg(long, value_name = "N", value_parser = parse::count)]
    limit: Option<u32>,
    #[command(flatten)]
    format: Format,
}

pub fn jobs(flags: Jobs) -> Result<()> {
    let Jobs { all, everyone, name, state, limit, format } = flags;
    let connection = Connection::open()?;
    let mut query = JobQuery { all, everyone, name, state, ..JobQuery::default() };
    if format.json && limit.is_none() {
        return stream_json(&connection, query);
    }

    query.newest_first = all || state.is_some_and(State::is_finished);
    let (mut jobs, more) = fetch(&connection, query.clone(), limit.unwrap_or(TABLE_ROWS))?;
    jobs.sort_by_key(|job| job.id);
    if format.json {
        let mut list = JsonList::default();
        list.extend(&jobs)?;
        return list.close();
    }
    if jobs.is_empty() {
        match query {
            JobQuery { all: false, state: None, .. } => {
                note!("No unfinished jobs. `dandori jobs --all` shows finished ones too.");
            }
            _ => note!("No jobs."),
        }
        return Ok(());
    }
    table(&jobs, everyone).print()?;
    if more && limit.is_none() {
        let which = if query.newest_first { "newest" } else { "first" };
        note!("These are the {which} {TABLE_ROWS}. For more, use --limit N, --name, --state or --json.");
    }
    Ok(())
}

/// Also says whether there are more.
fn fetch(connection: &Connection, mut query: JobQuery, limit: u32) -> Result<(Vec<Job>, bool)> {
    let mut jobs = Vec::new();
    loop {
        query.limit = Some((limit - jobs.len() as u32).min(limits::PAGE_ROWS));
        let page = connection.client()?.jobs(&query)?;
        jobs.extend(page.jobs);
        query.from = page.next;
        if page.next.is_none() || jobs.len() >= limit as usize {
            return Ok((jobs, page.next.is_some()));
        }
    }
}

fn stream_json(connection: &Connection, mut query: JobQuery) -> Result<()> {
    let mut list = JsonList::default();
    loop {
        let page = connection.client()?.jobs(&query)?;
        list.extend(&page.jobs)?;
        query.from = page.next;
        if page.next.is_none() {
            return list.close();
        }
    }
}

/// A JSON list on stdout, with a job on each line.
#[derive(Default)]
struct JsonList {
    is_open: bool,
}

impl JsonList {
    fn extend(&mut self, jobs: &[Job]) -> Result<()> {
        let mut text = Vec::new();
        for job in jobs {
            text.extend(if std::mem::replace(&mut self.is_open, true) { b",\n" } else { b"[\n" });
            serde_json::to_writer(&mut text, job)?;
        }
        output::print_bytes(&text)
    }

    fn close(self) -> Result<()> {
        output::print_bytes(if self.is_open { b"\n]\n" } else { b"[]\n" })
    }
}

fn table(jobs: &[Job], with_users: bool) -> Table {
    let mut titles = vec!["ID", "NAME", "STATE", "CPUS", "TIME", "NOTE"];
    if with_users {
        titles.insert(1, "USER");
    }
    let mut table = Table::with_header(&titles);
    for job in jobs {
        let mut cells = vec![
            job.id.to_string(),
            console::truncate_str(
                &words::safe(if job.name.is_empty() { "-" } else { &job.name }),
                NAME_COLUMNS,
                "…",
            )
            .into(),
            words::state(job.state),
            cores(job),
            time(job),
            remark(job),
        ];
        if with_users {
            cells.insert(1, words::safe(&job.user));
        }
        table.row(cells);
    }
    table
}

/// `8`, or for four nodes `4x8`.
fn cores(job: &Job) -> String {
    let each = if job.request.exclusive { "all".into() } else { job.request.cores().to_string() };
    match job.request.node_count() {
        1 => each,
        nodes => format!("{nodes}x{each}"),
    }
}

/// How long it has run, and its limit: `12m/2h`.
fn time(job: &Job) -> String {
    let so_far = match (job.started, job.ended) {
        (Some(started), Some(ended)) => (ended - started).rounded().to_string(),
        (Some(started), None) if job.state != State::Queued => {
            words::whole(words::now() - started).to_string()
        }
        _ => "-".into(),
    };
    // An array's limit is for each task, and says nothing of the whole.
    match job.request.time.filter(|_| !job.is_array) {
        Some(limit) => format!("{so_far}/{limit}"),
        None => so_far,
    }
}

/// The one thing most worth knowing. `why` has the whole sentence.
fn remark(job: &Job) -> String {
    if job.is_array && job.started.is_some() {
        return words::counts(&job.tasks);
    }
    let parts = match job.state {
        State::Queued | State::Held => vec![
            job.is_array.then(|| counted(job.tasks.total(), "task")),
            job.waiting.as_ref().and_then(waiting),
            job.expected_start.map(|start| format!("should start {}", words::relative(start))),
        ],
        _ => vec![
            job.verdict.cause.map(|cause| failure(job, cause)),
            (!job.nodes.is_empty()).then(|| format!("on {}", words::safe(&job.nodes.join(", ")))),
            (job.attempts > 1).then(|| format!("attempt {}", job.attempts)),
        ],
    };
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn waiting(wait: &Wait) -> Option<String> {
    Some(match wait {
        Wait::Begin { .. } => "waits for its --begin".into(),
        Wait::Dependency { job, .. } => format!("waits for job {job}"),
        Wait::Reserved { job } => format!("behind job {job}"),
        Wait::NoNodes | Wait::NodesDown => "waits for a node".into(),
        Wait::TooLarge => "too large for any node".into(),
        Wait::Cpus { need, .. } => format!("waits for {}", counted(*need, "core")),
        Wait::Memory { need, .. } => format!("waits for {need} of memory"),
        Wait::BetterNode { .. } => "waits for a better node".into(),
        Wait::Gpus { need } => format!("waits for {need}"),
        Wait::Nodes { need, .. } => format!("waits for {need} nodes"),
        Wait::License { name, .. } => format!("waits for the licence {name}"),
        Wait::Limit { .. } => "at a limit".into(),
        Wait::Reservation { name, .. } => format!("waits for the reservation {name}"),
        Wait::NodesReserved { name } => format!("behind the reservation {name}"),
        Wait::Preempting => "best-effort work is making room".into(),
        Wait::Folder { .. } => "free nodes lack its folder".into(),
        Wait::Barred { .. } => "no node may run it; see `dandori why`".into(),
        Wait::Owner => "its node's owner is back".into(),
        Wait::Forwarded { node, .. } => format!("waits in the queue of {node}"),
        Wait::BridgeFull => "waits for room on a bridge".into(),
        Wait::Waking { node } => format!("waits for {node} to come up"),
        Wait::Unwoken { name, .. } => format!("waits for {name}; see `dandori why`"),
        Wait::Outage { .. } => "waits out a stop of the cluster".into(),
        Wait::WholeNode => "waits for a whole node".into(),
        _ => return None,
    })
}

fn failure(job: &Job, cause: Cause) -> String {
    match (cause, job.verdict.exit_code, job.verdict.signal) {
        (Cause::Exit, Some(code), _) => format!("exit {code}"),
        (Cause::Signal, _, Some(signal)) => format!("signal {signal}"),
        (Cause::Timeout, ..) => "out of time".into(),
        (Cause::Dependency, ..) => "a dependency did not succeed".into(),
        (Cause::Start, ..) => "could not start".into(),
        _ => cause.as_str().replace('_', " "),
    }
}
