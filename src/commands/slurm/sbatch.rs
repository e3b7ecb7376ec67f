//! `sbatch`.

use std::fs::File;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use dandori_model::api::{Selection, TaskQuery, WaitRequest};
use dandori_model::slurm::CLUSTER;
use dandori_model::{Blob, Cause, JobId, OsText, Program, State, Submission, Verdict, limits};
use dandori_slurm::getopt::Rest;
use dandori_slurm::sbatch::{self, Asked};

use super::{Frame, job};
use crate::connection::{Connection, Patience};
use crate::output::{note, say};
use crate::submission::read_up_to;

const SBATCH: Frame = Frame { name: "sbatch", misuse: 255, help: include_str!("sbatch.txt") };

pub fn main(words: Vec<OsText>) -> ExitCode {
    SBATCH.exit(run(words))
}

fn run(words: Vec<OsText>) -> Result<ExitCode> {
    let line = SBATCH.read(&sbatch::options(), words, Rest::Operands)?;
    let mut operands = line.operands.into_iter();
    let (path, text) = script(sbatch::wrapped(&line.options), operands.next())?;
    let Asked { mut job, is_parsable, waits } =
        Asked::read(line.options, |name| std::env::var_os(name).map(Into::into), &text)?;
    sbatch::misplaced(&text).into_iter().for_each(|warning| SBATCH.warn(warning));
    let default_output = if job.array.is_some() { "slurm-%A_%a.out" } else { "slurm-%j.out" };
    job.output.get_or_insert(default_output.into());

    let program = Program::Script { path, text: Blob(text), arguments: operands.collect() };
    let mut submission = job::submission(&mut job, program)?;
    let connection = Connection::open_or_start()?;
    if job.is_test {
        return job::test(SBATCH, &connection, &mut job, &mut submission).map(|()| ExitCode::SUCCESS);
    }
    let taken = job::send(SBATCH, &connection, &mut job, &mut submission)?.job;
    if taken.verdict.cause == Some(Cause::Dependency) {
        SBATCH.warn("its --dependency can never be met, so the job has ended already");
    }
    if job.is_verbose {
        describe(&submission);
    }
    let id = taken.id;
    match (is_parsable, job.clusters.is_some()) {
        _ if job.is_quiet => {}
        (true, false) => say!("{id}")?,
        (true, true) => say!("{id};{CLUSTER}")?,
        (false, false) => say!("Submitted batch job {id}")?,
        (false, true) => say!("Submitted batch job {id} on cluster {CLUSTER}")?,
    }
    if waits { wait(&connection, id).map(ExitCode::from) } else { Ok(ExitCode::SUCCESS) }
}

/// Its path, which names the job, and its text.
fn script(wrapped: Option<Vec<u8>>, path: Option<OsText>) -> Result<(OsText, Vec<u8>)> {
    let (path, text) = match (wrapped, path) {
        (_, Some(path)) if path.0 == b":" => bail!(sbatch::heterogeneous()),
        (Some(_), Some(_)) => bail!("Script arguments not permitted with --wrap option"),
        (Some(text), None) => return Ok(("wrap".into(), text)),
        (None, None) => ("sbatch".into(), read_up_to(std::io::stdin(), limits::SCRIPT)),
        // A socket, or another user's pipe, cannot be opened again by this name.
        (None, Some(path)) if path.0 == b"/dev/stdin" => (path, read_up_to(std::io::stdin(), limits::SCRIPT)),
        (None, Some(path)) => {
            let search = std::env::var_os("PATH").filter(|_| !path.0.contains(&b'/')).unwrap_or_default();
            let mut places = std::env::split_paths(&search).map(|place| place.join(path.as_path()));
            let file = File::open(path.as_path())
                .or_else(|error| places.find(|it| it.is_file()).map_or(Err(error), File::open));
            (path, file.and_then(|file| read_up_to(file, limits::SCRIPT)))
        }
    };
    let text = text.with_context(|| format!("Unable to open file {path}"))?;
    sbatch::check_script(&text)?;
    Ok((path, text))
}

fn describe(Submission { request, placement, .. }: &Submission) {
    note!("sbatch: on each node: {}", serde_json::json!(request));
    note!("sbatch: where: {}", serde_json::json!(placement));
}

/// For the job's exit status, or the highest of an array's.
fn wait(connection: &Connection, id: JobId) -> Result<u8> {
    let select = Selection { targets: vec![id.into()], ..Selection::default() };
    let request = WaitRequest { select, timeout: limits::LONG_POLL };
    let tasks = loop {
        let seen = connection.persist(Patience::Endless, |client| client.wait(&request))?;
        if seen.unfinished.is_none() {
            break seen.tasks;
        }
    };
    let mut highest = u8::from(tasks.succeeded < tasks.total());
    let mut next = (tasks.failed > 0).then_some(0);
    while let Some(from) = next {
        let query = TaskQuery { state: Some(State::Failed), from, limit: None };
        let page = connection.persist(Patience::Endless, |client| client.tasks(id, &query))?;
        highest = page.tasks.iter().map(|task| status(&task.verdict)).fold(highest, u8::max);
        next = page.next;
    }
    Ok(highest)
}

/// Of a task that failed. As in Slurm, a signal gives 1.
fn status(verdict: &Verdict) -> u8 {
    let code = verdict.exit_code.filter(|_| verdict.signal.is_none());
    code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}
