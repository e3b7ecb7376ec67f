//! `scancel`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use dandori_client::Client;
use dandori_model::api::{Action, ActionRequest, Refusal, Selection};
use dandori_model::{OsText, Target};
use dandori_slurm::getopt::Rest;
use dandori_slurm::scancel::{Asked, OPTIONS};

use super::Frame;
use crate::connection::Connection;
use crate::output::{self, note, words};

const SCANCEL: Frame = Frame { name: "scancel", misuse: 1, help: HELP };
const HELP: &str = "\
Usage: scancel [OPTION]... [ID]...

Cancels or signals jobs. An ID is like 7, 7_3 or 7_[1-3].

Only the jobs that match all of these; without an ID or --user, only your own:
  -u, --user=NAME     --me
  -n, --name=NAME
  -t, --state=PENDING|RUNNING|SUSPENDED
  -p, --partition=NAME
  -A, --account=NAME
  -w, --nodelist=NODES
  -q, --qos=NAME
  -R, --reservation=NAME

  -s, --signal=SIGNAL   send this to the tasks of srun, and let the job go on
  -b, --batch           send it to the script's shell alone
  -f, --full            send it to all the job's processes
  -i, --interactive     ask about each job
  -Q, --quiet    -v, --verbose    -V, --version    -h, --help";

/// So that the server is not kept from other work for long.
const TARGETS_AT_ONCE: usize = 10_000;
/// What the server says of a job that is not there, or does not run.
const GONE: [&str; 3] = ["there is no ", "has already ended", "is not running"];

pub fn main(words: Vec<OsText>) -> ExitCode {
    SCANCEL.exit(run(words))
}

fn run(words: Vec<OsText>) -> Result<ExitCode> {
    let line = SCANCEL.read(OPTIONS, words, Rest::Mixed)?;
    let asked = Asked::read(line, |name| std::env::var_os(name).map(Into::into))?;
    SCANCEL.check_clusters(&asked.clusters);
    let client = Connection::open()?.client()?;
    let (action, mut targets) = (asked.action(), targets(&client, &asked)?);
    if asked.is_interactive {
        targets = confirmed(targets, &action)?;
    }
    let mut has_failed = false;
    // No chunk is empty, which to the server would be every job.
    for some in targets.chunks(TARGETS_AT_ONCE) {
        let select = Selection { targets: some.into(), ..Selection::default() };
        let report = client.act(&ActionRequest { select, action: action.clone() })?;
        for target in report.changed.iter().filter(|_| asked.is_verbose) {
            note!(
                "scancel: {} job {target}",
                if action == Action::Cancel { "Terminating" } else { "Signalling" }
            );
        }
        for Refusal { target, error } in report.refused {
            let is_gone = GONE.iter().any(|words| error.contains(words));
            let fails =
                !is_gone || (!asked.is_filtered() && (asked.signal.is_some() || action != Action::Cancel));
            has_failed |= fails;
            if asked.is_verbose || (fails && !(is_gone && asked.is_quiet)) {
                let headline = if is_gone { "Invalid job id specified: " } else { "" };
                SCANCEL
                    .error(format!("Kill job error on job id {target}: {headline}{}", words::safe(&error)));
            }
        }
    }
    Ok(u8::from(has_failed).into())
}

fn targets(client: &Client, asked: &Asked) -> Result<Vec<Target>> {
    if !asked.is_filtered() {
        return Ok(asked.ids.clone());
    }
    let (mut query, mut jobs) = (asked.query(), Vec::new());
    loop {
        let page = client.listing(&query)?;
        match page.unknown_users.first() {
            // `-u $USER`, from someone whom the server knows by another name.
            Some(name) if *name == crate::host::user() => {
                (query.users, query.mine) = (Default::default(), true);
                continue;
            }
            Some(name) => bail!("Invalid user name: {}", words::safe(name)),
            None => jobs.extend(page.jobs),
        }
        query.from = page.next;
        if query.from.is_none() {
            return Ok(asked.choose(&jobs)?);
        }
    }
}

fn confirmed(targets: Vec<Target>, action: &Action) -> Result<Vec<Target>> {
    let (verb, mut confirmed) = (if *action == Action::Cancel { "Cancel" } else { "Signal" }, Vec::new());
    for target in targets {
        output::print_bytes(format!("{verb} job_id={target} [y/n]? ").as_bytes())?;
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        confirmed.extend(answer.trim_start().starts_with(['y', 'Y']).then_some(target));
    }
    Ok(confirmed)
}
