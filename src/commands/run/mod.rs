//! `run`: a job that behaves like a local command.
//!
//! Each thing that can block has a thread, and tells the main thread when it is done. None is joined, so none
//! can delay the exit.

pub mod input;
mod pty;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::{Context, Result};
use clap::Args;
use dandori_model::api::{Action, ActionRequest, LogQuery, Selection, WaitRequest};
use dandori_model::{Cause, Input, Job, JobId, Output, State, Stream, Submission, Target, Tasks, limits};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::steps::terminal;
use super::survey::hints;
use super::{get, logs};
use crate::connection::{Connection, Patience};
use crate::output::{ClosedPipe, note, progress, warn, words};
use crate::submission::{self, JobFlags};

/// The status when dandori failed and not the job, as with `env`, `timeout` and `docker run`.
pub const OWN_FAILURE: u8 = 125;
/// What a shell gives for Ctrl-C.
const CANCELLED: u8 = 130;

#[derive(Args)]
#[command(mut_arg("words", |words| words.required(false).required_unless_present("pty")))]
pub struct Run {
    #[command(flatten)]
    job: JobFlags,
    /// Give the command a terminal, for an interactive program. With no command, run your shell
    #[arg(long, conflicts_with_all = ["array", "each_line", "stdin", "stdout", "stderr", "retries", "retry_with_more"])]
    pty: bool,
}

enum Event {
    /// A stream has been copied to its end, or as far as it could be.
    Copied(Result<()>),
    InputFailed(anyhow::Error),
    Interrupted,
}

/// A submitted job, and the way to its server.
#[derive(Clone)]
struct Running {
    connection: Arc<Connection>,
    target: Target,
    line: Arc<pty::Line>,
}

pub fn run(flags: Run) -> Result<ExitCode> {
    let mut submission = flags.job.or_command(terminal::shell().map(Into::into).into()).into_submission()?;
    let launch = &mut submission.launch;
    if flags.pty {
        if submission.tasks != Tasks::One
            || [&launch.stdout, &launch.stderr].iter().any(|it| matches!(it, Output::File(_)))
        {
            anyhow::bail!("--pty cannot go with an #SBATCH line that asks for an array or an output file");
        }
        // Another attempt would be a new shell behind the same screen.
        (launch.terminal, submission.no_requeue) = (true, true);
    } else if submission.tasks == Tasks::One && launch.stdin == Input::Empty && input::is_worth_forwarding() {
        launch.stdin = Input::Forwarded;
    }
    submission::likely_mistakes(&submission).into_iter().for_each(warn);
    let connection = Arc::new(Connection::open_or_start()?);
    submission::upload(&connection, &mut submission)?;
    let send = |submission: &mut Submission| {
        Ok(submission::send(&connection, submission).inspect(hints::tell_advice)?.job.id)
    };
    let job = attend(&connection, &mut submission, send);
    let fetched = job.as_ref().map_or(Ok(()), |job| get::after_run(&connection, &submission, job.id));
    progress::end();
    let job = job?;
    let status = report(&job);
    if submission.prefer.is_some() {
        hints::ask_for_rating(&job);
    }
    fetched.map(|()| status)
}

/// Has the job submitted by `send`, carries its streams, and returns it when it has ended.
pub fn attend(
    connection: &Arc<Connection>,
    submission: &mut Submission,
    send: impl FnOnce(&mut Submission) -> Result<JobId>,
) -> Result<Job> {
    let ((sender, events), has_terminal) = (mpsc::channel(), submission.launch.terminal);
    // Before the job exists, so that no signal can leave it behind.
    watch_signals(sender.clone(), has_terminal)?;
    let target = send(submission)?.into();
    let running = Running { connection: Arc::clone(connection), target, line: Arc::default() };

    let launch = &submission.launch;
    let kept = [(Stream::Stdout, &launch.stdout), (Stream::Stderr, &launch.stderr)];
    let kept: Vec<_> =
        kept.into_iter().filter(|(_, output)| **output == Output::Keep && !has_terminal).collect();
    for &(stream, _) in &kept {
        running.in_thread(&sender, move |running| Some(Event::Copied(running.follow(stream))))?;
    }
    if has_terminal {
        let events = sender.clone();
        running.in_thread(&sender, move |running| Some(Event::Copied(running.converse(&events))))?;
    } else if kept.is_empty() {
        running.in_thread(&sender, |running| Some(Event::Copied(running.await_end().map(drop))))?;
    }
    if launch.stdin == Input::Forwarded {
        running.in_thread(&sender, |running| {
            input::forward(&running.connection, running.target.job).err().map(Event::InputFailed)
        })?;
    }
    if progress::is_wanted() {
        running.in_thread(&sender, Running::show_progress)?;
    }
    running.see_through(&events, kept.len().max(1))
}

impl Running {
    fn in_thread(
        &self,
        events: &Sender<Event>,
        work: impl FnOnce(&Self) -> Option<Event> + Send + 'static,
    ) -> Result<()> {
        let (running, events) = (self.clone(), events.clone());
        let thread =
            std::thread::Builder::new().spawn(move || work(&running).map(|event| events.send(event)));
        thread.map(drop).with_context(|| format!("cannot start a thread to follow job {}", self.target))
    }

    /// Returns the job when it has ended and all its output has been written.
    fn see_through(&self, events: &Receiver<Event>, mut copies: usize) -> Result<Job> {
        while copies > 0 {
            match events.recv()? {
                Event::Copied(Ok(())) => copies -= 1,
                Event::Interrupted => {
                    self.line.hang_up();
                    if progress::is_wanted() {
                        note!("Cancelling job {}. Press Ctrl-C again to leave at once.", self.target);
                    }
                    self.cancel()?;
                }
                // A job whose input is cut short, or whose output has nowhere to go, is of no more use.
                Event::Copied(Err(error)) | Event::InputFailed(error) => {
                    self.line.hang_up();
                    let ended = self.cancel().and_then(|()| self.await_end());
                    return Err(match ended {
                        _ if error.is::<ClosedPipe>() => error,
                        Ok(job) => error.context(format!("gave up on job {}, now {}", job.id, job.state)),
                        Err(_) => error.context(format!("lost track of job {}", self.target)),
                    });
                }
            }
        }
        self.await_end()
    }

    fn follow(&self, stream: Stream) -> Result<()> {
        let query = LogQuery { stream: Some(stream), follow: true, from_first: true, ..LogQuery::default() };
        logs::copy(&self.connection, self.target, query, |bytes| progress::pass_on(stream, bytes))
    }

    fn selection(&self) -> Selection {
        Selection { targets: vec![self.target], ..Selection::default() }
    }

    /// A job that has just ended is refused, which is as good.
    fn cancel(&self) -> Result<()> {
        let request = ActionRequest { select: self.selection(), action: Action::Cancel };
        self.connection.persist(Patience::Endless, |client| client.act(&request))?;
        Ok(())
    }

    fn await_end(&self) -> Result<Job> {
        let request = WaitRequest { select: self.selection(), timeout: limits::LONG_POLL };
        loop {
            let job = self.connection.persist(Patience::Endless, |client| client.job(self.target))?.job;
            if job.state.is_finished() {
                return Ok(job);
            }
            self.connection.persist(Patience::Endless, |client| client.wait(&request))?;
        }
    }

    /// A single job that runs has the terminal to itself, since someone may be typing to it.
    fn show_progress(&self) -> Option<Event> {
        loop {
            std::thread::sleep(progress::INTERVAL);
            let job =
                self.connection.client().and_then(|client| client.job(self.target)).map(|found| found.job);
            let line = job.ok().and_then(|job| {
                progress::of_waiting(&job).or_else(|| job.is_array.then(|| progress::of_tasks(&job.tasks)))
            });
            match line {
                Some(line) => progress::show(&line),
                None => progress::hide(),
            }
        }
    }
}

fn watch_signals(events: Sender<Event>, has_terminal: bool) -> Result<()> {
    // Under `nohup` the job is meant to outlive the terminal.
    let wanted =
        [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| signal != SIGHUP || !is_ignored(signal));
    let mut signals =
        Signals::new(wanted.chain(has_terminal.then_some(SIGQUIT))).context("cannot watch for Ctrl-C")?;
    let watch = move || {
        for (earlier, signal) in signals.forever().enumerate() {
            if earlier == 0 {
                let _ = events.send(Event::Interrupted);
            } else if signal == SIGINT {
                terminal::restore();
                signal_hook::low_level::exit(CANCELLED.into());
            }
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop).context("cannot start a thread to watch for Ctrl-C")
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads the present one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Says what the exit status alone would not.
pub fn report(job: &Job) -> ExitCode {
    let id = job.id;
    match job.state {
        State::Succeeded => return ExitCode::SUCCESS,
        State::Cancelled => {
            note!("Job {id} was cancelled.");
            return ExitCode::from(CANCELLED);
        }
        _ if job.is_array => {
            note!("Job {id} failed: {}. See `dandori show {id}`.", words::counts(&job.tasks));
        }
        _ if job.verdict.cause == Some(Cause::Exit) => {}
        _ => note!("Job {id} failed. {}", words::safe(job.verdict.reason.as_deref().unwrap_or_default())),
    }
    let status = job.verdict.exit_code.and_then(|code| u8::try_from(code).ok());
    ExitCode::from(status.filter(|&status| status != 0).unwrap_or(1))
}
