//! `srun` outside the job in which its tasks run.

use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use dandori_model::api::{Action, ActionRequest, Selection};
use dandori_model::slurm::{Audience, is_job_variable};
use dandori_model::steps::{Start, VenueQuery};
use dandori_model::{Input, Job, JobId, OsText, Program, Submission, Target};
use dandori_slurm::Fault;
use dandori_slurm::getopt::Given;
use dandori_slurm::srun::Options;
use signal_hook::consts::{SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use super::{ARGUMENT, OWN_BINARY, SRUN, environment, in_thread};
use crate::commands::run::{self, input};
use crate::commands::slurm::job;
use crate::commands::steps::exec::{Steps, find_venue};
use crate::commands::steps::terminal;
use crate::connection::{Connection, Patience};
use crate::output::{note, progress};

/// The words of an `srun` that has these options.
fn words(options: impl IntoIterator<Item = OsText>, command: &[OsText]) -> impl Iterator<Item = OsText> {
    let end = command.first().is_some_and(|name| name.0.starts_with(b"-")).then(|| "--".into());
    options.into_iter().chain(end).chain(command.to_vec())
}

/// `--jobid`.
pub fn join<T>(job: Target, options: &Options, given: &[Given<T>]) -> Result<ExitCode> {
    let connection = Arc::new(Connection::open()?);
    let venue = find_venue(&connection, Some(job))
        .with_context(|| format!("Unable to confirm allocation for job {job}"))?;
    let word = |long: &str, value: Option<&[u8]>| {
        OsText(
            [b"--", long.as_bytes(), &value.map(|value| [b"=", value].concat()).unwrap_or_default()].concat(),
        )
    };
    let passed = given.iter().filter(|it| it.long != "jobid");
    let passed = passed.map(|it| word(it.long, it.value.as_ref().map(|value| &value.0[..])));
    let folder = word("chdir", Some(environment::folder(&options.job)?.as_os_str().as_bytes()));
    let words = words(passed.chain([folder]), &options.command);
    let command = [OWN_BINARY.into(), ARGUMENT.into()].into_iter().chain(words).collect();

    let mut start =
        if options.has_terminal { terminal::start(command) } else { Start { command, ..Start::default() } };
    let own = crate::submission::environment::for_job(std::env::vars_os(), None, Vec::new());
    for variable in own.iter().filter(|it| !is_job_variable(&it.0) && !it.0.starts_with(b"PWD=")) {
        let mut halves = variable.0.splitn(2, |&byte| byte == b'=').map(|half| OsText(half.into()));
        start.variables.extend(halves.next().zip(halves.next()));
    }
    start.check()?;
    let has_input = options.has_terminal || input::is_worth_forwarding();
    Steps { connection, venue, places: vec![0], start, has_input, is_labelled: false }
        .run()
        .map(ExitCode::from)
}

pub fn submit(mut options: Options) -> Result<ExitCode> {
    let words = ["srun".into()].into_iter().chain(words(options.for_step.clone(), &options.command));
    let (program, wish) = (Program::Command(words.collect()), &mut options.job);
    let reads_stdin =
        wish.input.take().is_none_or(|it| it.0 == b"all" || it.0.iter().all(u8::is_ascii_digit));
    (wish.output, wish.error, wish.no_requeue) = (None, None, true);
    if !options.command.is_empty() {
        wish.name.get_or_insert_with(|| Program::Command(options.command.clone()).name());
    }
    let mut submission = job::submission(wish, program).map_err(reworded)?;
    let launch = &mut submission.launch;
    launch.slurm.get_or_insert_default().interactive = true;
    launch.terminal = options.has_terminal;
    if !launch.terminal && reads_stdin && input::is_worth_forwarding() {
        launch.stdin = Input::Forwarded;
    }
    let connection = Arc::new(Connection::open_or_start()?);
    if wish.is_test {
        return job::test(SRUN, &connection, wish, &mut submission).map(|()| ExitCode::SUCCESS);
    }

    let mut watch = None;
    let send = |submission: &mut Submission| {
        let job = job::send(SRUN, &connection, wish, submission).map_err(reworded)?.job;
        watch = Some(Watch::start(&connection, &job, options.patience, wish.is_quiet)?);
        Ok(job.id)
    };
    let job = run::attend(&connection, &mut submission, send);
    progress::end();
    let job = job?;
    match watch {
        Some(watch) if watch.has_given_up.load(Ordering::Relaxed) => {
            bail!("Unable to allocate resources: Requested nodes are busy")
        }
        Some(watch) if job.started.is_some() => watch.tell_of_start(),
        _ => {}
    }
    Ok(run::report(&job))
}

fn reworded(error: anyhow::Error) -> anyhow::Error {
    let ours = |fault: Fault| {
        let message =
            fault.message.replacen("Batch job submission failed", "Unable to allocate resources", 1);
        Fault { message, ..fault }.into()
    };
    error.downcast().map_or_else(|other| other, ours)
}

/// What `srun` does for a new job beyond what `run` does.
struct Watch {
    connection: Arc<Connection>,
    id: JobId,
    start: Once,
    has_given_up: AtomicBool,
}

impl Watch {
    fn start(
        connection: &Arc<Connection>,
        job: &Job,
        patience: Option<u32>,
        is_quiet: bool,
    ) -> Result<Arc<Self>> {
        let (connection, id) = (Arc::clone(connection), job.id);
        let watch = Arc::new(Self { connection, id, start: Once::new(), has_given_up: false.into() });
        let meanwhile = |work: Box<dyn FnOnce(&Self) + Send>| {
            let watch = Arc::clone(&watch);
            in_thread(move || work(&watch))
        };
        if job.state.is_waiting() && !is_quiet && patience.is_none() {
            note!("srun: job {id} queued and waiting for resources");
            meanwhile(Box::new(Self::await_start))?;
        } else {
            watch.start.call_once(|| {});
        }
        if let Some(seconds) = patience {
            meanwhile(Box::new(move |watch| watch.give_up_after(Duration::from_secs(seconds.into()))))?;
        }
        let mut signals = Signals::new([SIGUSR1, SIGUSR2]).context("cannot watch for signals")?;
        let pass_on = |signal| Action::Signal { signal, audience: Some(Audience::Tasks) };
        meanwhile(Box::new(move |watch| signals.forever().for_each(|signal| watch.act(pass_on(signal)))))?;
        Ok(watch)
    }

    fn await_start(&self) {
        let query = VenueQuery { job: Some(self.id.into()), wait: true };
        while let Ok(venue) = self.connection.persist(Patience::Endless, |client| client.venue(&query)) {
            if venue.is_some() {
                return self.tell_of_start();
            }
        }
    }

    fn tell_of_start(&self) {
        let end = if terminal::is_raw() { "\r" } else { "" };
        self.start.call_once(|| note!("srun: job {} has been allocated resources{end}", self.id));
    }

    fn give_up_after(&self, patience: Duration) {
        std::thread::sleep(patience);
        let found = self.connection.persist(Patience::Endless, |client| client.job(self.id.into()));
        if found.is_ok_and(|it| it.job.state.is_waiting()) {
            self.has_given_up.store(true, Ordering::Relaxed);
            self.act(Action::Cancel);
        }
    }

    fn act(&self, action: Action) {
        let select = Selection { targets: vec![self.id.into()], ..Selection::default() };
        if let Err(error) = self.connection.client().and_then(|it| it.act(&ActionRequest { select, action }))
        {
            SRUN.error(error);
        }
    }
}
