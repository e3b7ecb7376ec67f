//! `exec`: a command inside a running job, on one of its nodes or on all.
//!
//! As in `run`, each thing that can block has a thread, and none is joined.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, ValueHint};
use dandori_agent::step::Link;
use dandori_model::steps::{Destination, Frame, Start, Venue, VenueQuery};
use dandori_model::wire::Exit;
use dandori_model::{OsText, State, StepId, Stream, Target};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use super::call::{self, Call, InputEnd};
use super::terminal;
use crate::BadUsage;
use crate::commands::run::{input, is_ignored};
use crate::connection::{Connection, Patience};
use crate::output::{note, progress, words};

/// A longer line is passed on in parts, between which another node's may come.
const LONGEST_LINE: usize = 64 << 10;
/// A message lists no more of a job's nodes.
const NODES_LISTED: usize = 10;

#[derive(Args)]
pub struct Exec {
    /// The job, or a task of an array [default: the one that this runs in]
    #[arg(long, value_name = "ID")]
    pub job: Option<Target>,
    #[command(flatten)]
    pub step: StepFlags,
}

#[derive(Args)]
pub struct StepFlags {
    /// A command and its arguments, after -- [default with --pty: your shell]
    #[arg(required_unless_present = "pty", trailing_var_arg = true, value_name = "COMMAND", value_hint = ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
    /// Which of its nodes [default: the first]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// On all its nodes at once. Each gets a copy of stdin
    #[arg(long, conflicts_with_all = ["node", "pty"])]
    all: bool,
    /// Begin each line of output with the name of its node
    #[arg(long, conflicts_with = "pty")]
    label: bool,
    /// Give the command a terminal
    #[arg(long)]
    pty: bool,
}

pub fn exec(Exec { job, step: flags }: Exec) -> Result<ExitCode> {
    let command = match flags.words.is_empty() {
        true => terminal::shell().map(OsText::from).into(),
        false => flags.words.into_iter().map(OsText::from).collect(),
    };
    let mut start = if flags.pty { terminal::start(command) } else { Start { command, ..Start::default() } };
    if flags.pty || !is_in_job() {
        // A look from outside is no part of what the job does.
        start.variables.push((dandori_agent::within::TRACE.into(), "".into()));
    }
    start.check().map_err(|invalid| BadUsage(invalid.0))?;
    if job.is_none() && !is_in_job() {
        bail!(BadUsage("this is not inside a job; name a running one with --job".into()));
    }
    let connection = Arc::new(Connection::open()?);
    let venue = find_venue(&connection, job)?;
    let places = match &flags.node {
        Some(name) => vec![place_of(&venue, name)?],
        None if flags.all => (0..).take(venue.nodes.len()).collect(),
        None => vec![0],
    };
    if let Some(target) = job
        && connection
            .client()
            .and_then(|client| client.job(target))
            .is_ok_and(|it| it.job.state == State::Suspended)
    {
        note!("{} is suspended, so this waits for `dandori resume {target}`.", words::title(target));
    }
    let has_input = flags.pty || input::is_worth_forwarding();
    Steps { connection, venue, places, start, has_input, is_labelled: flags.label }.run().map(ExitCode::from)
}

fn is_in_job() -> bool {
    std::env::var_os("DANDORI_JOB").is_some()
}

/// A job's script has nobody to try again for it, so it waits for the server.
pub fn find_venue(connection: &Connection, job: Option<Target>) -> Result<Venue> {
    let patience = if is_in_job() { Patience::Endless } else { Patience::BRIEF };
    let venue = connection.persist(patience, |client| client.venue(&VenueQuery { job, wait: false }))?;
    venue.context("the job is not running")
}

fn place_of(venue: &Venue, name: &str) -> Result<u32> {
    (0..).zip(&venue.nodes).find_map(|(place, node)| (node == name).then_some(place)).ok_or_else(|| {
        let more = if venue.nodes.len() > NODES_LISTED { ", ..." } else { "" };
        let nodes = words::safe(&venue.nodes[..venue.nodes.len().min(NODES_LISTED)].join(", "));
        anyhow!("job {} does not run on {name:?}, but on {nodes}{more}", venue.job)
    })
}

/// One command, on some nodes of a job.
pub struct Steps {
    pub connection: Arc<Connection>,
    pub venue: Venue,
    pub places: Vec<u32>,
    pub start: Start,
    pub has_input: bool,
    pub is_labelled: bool,
}

enum Event {
    Ended(Exit),
    Failed(anyhow::Error),
    /// Leave the steps, as if killed by this signal.
    Leave(i32),
}

impl Steps {
    /// Returns the highest exit status.
    pub fn run(self) -> Result<u8> {
        // Before any step exists, so that no signal can leave one behind.
        let hang_up = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        let signals = Signals::new([SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2].into_iter().chain(hang_up));
        let signals = signals.context("cannot watch for signals")?;
        let mut links = Vec::new();
        let outcome = self.see_through(signals, &mut links);
        call::tell(&links, &Frame::HangUp);
        outcome.map(|status| status as u8)
    }

    fn see_through(&self, signals: Signals, links: &mut Vec<Link>) -> Result<i32> {
        let (sender, events) = mpsc::channel();
        let has_terminal = self.start.window.is_some();
        let mut calls = Vec::new();
        for &place in &self.places {
            let to = Destination { run: self.venue.run, place };
            let call = Call::open(&self.connection, to, random_id()?, self.start.clone())?;
            links.push(call.link.clone());
            calls.push((
                call,
                self.venue.nodes.get(place as usize).map(|node| words::safe(node)).unwrap_or_default(),
            ));
        }
        let _attached = links.first().filter(|_| has_terminal).map(terminal::attach).transpose()?;
        for (call, node) in calls {
            let label = if self.is_labelled { format!("{node}: ") } else { String::new() };
            let lines =
                (self.is_labelled || self.places.len() > 1).then(|| Lines { label, ..Lines::default() });
            in_thread(&sender, move || {
                let exit = match lines {
                    Some(lines) => lines.follow(&call),
                    None => call.follow(progress::pass_on),
                };
                Some(
                    exit.with_context(|| format!("the step on {node} broke off"))
                        .map_or_else(Event::Failed, Event::Ended),
                )
            })?;
        }
        let (for_signals, for_input) = (links.clone(), links.clone());
        in_thread(&sender, move || forward_signals(signals, &for_signals, has_terminal).map(Event::Leave))?;
        if self.has_input {
            in_thread(&sender, move || match call::forward_input(&for_input) {
                Ok(end) => (end == InputEnd::Left).then_some(Event::Leave(SIGINT)),
                Err(error) => Some(Event::Failed(error)),
            })?;
        } else {
            for link in for_input {
                link.send(Frame::EndOfInput);
            }
        }
        self.places.iter().try_fold(0, |highest, _| match events.recv()? {
            Event::Ended(Exit::Code(code)) => Ok(code.max(highest)),
            Event::Ended(Exit::Signal(signal)) => Ok((128 + signal).max(highest)),
            Event::Failed(error) => Err(error),
            Event::Leave(signal) => Ok(128 + signal),
        })
    }
}

fn in_thread(events: &Sender<Event>, work: impl FnOnce() -> Option<Event> + Send + 'static) -> Result<()> {
    let events = events.clone();
    let thread = std::thread::Builder::new().spawn(move || work().map(|event| events.send(event)));
    thread.map(drop).context("cannot start a thread to follow a step")
}

/// Never that of the terminal, and whole in JSON that is read into a double.
fn random_id() -> Result<StepId> {
    let bits = getrandom::u64().map_err(|error| anyhow!("the system gives no random numbers: {error}"))?;
    Ok(StepId((bits >> 11).max(1)))
}

/// Returns the signal that ends the caller: a hang-up, or one to stop that cannot be passed on. A terminal's own
/// keys make no signal here, so any that comes then is meant for us.
fn forward_signals(mut signals: Signals, links: &[Link], has_terminal: bool) -> Option<i32> {
    signals.forever().find(|&signal| {
        let is_to_stop = ![SIGUSR1, SIGUSR2].contains(&signal);
        signal == SIGHUP
            || is_to_stop && has_terminal
            || !call::tell(links, &Frame::Signal(signal)) && is_to_stop
    })
}

/// Passes on whole lines, so that those of several nodes do not run into each other.
#[derive(Default)]
struct Lines {
    label: String,
    /// Of stdout and of stderr.
    unfinished: [Vec<u8>; 2],
}

impl Lines {
    fn follow(mut self, call: &Call) -> Result<Exit> {
        let exit = call.follow(|stream, bytes| self.add(stream, bytes, false));
        [Stream::Stdout, Stream::Stderr].into_iter().try_for_each(|stream| self.add(stream, &[], true))?;
        exit
    }

    fn add(&mut self, stream: Stream, bytes: &[u8], is_last: bool) -> Result<()> {
        static TURN: Mutex<()> = Mutex::new(());
        let held = &mut self.unfinished[usize::from(stream == Stream::Stderr)];
        held.extend(bytes);
        let whole = held.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let due = if is_last || held.len() - whole > LONGEST_LINE { held.len() } else { whole };
        let mut text = Vec::new();
        for line in held.drain(..due).as_slice().split_inclusive(|&byte| byte == b'\n') {
            text.extend(self.label.as_bytes().iter().chain(line));
            text.extend((!self.label.is_empty() && !line.ends_with(b"\n")).then_some(b'\n'));
        }
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        progress::pass_on(stream, &text)
    }
}
