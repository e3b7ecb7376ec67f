//! Sees a step through, on all its nodes.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use dandori_model::wire::Exit;
use dandori_slurm::srun::pmi::Pairs;
use dandori_slurm::srun::{Options, endings};

use super::SRUN;
use super::line::{self, Event, Line};
use super::messages::{Order, Part, Report};
use super::signals::{self, Heard};
use super::step::Step;
use crate::commands::steps::terminal;
use crate::output::note;

/// From TERM to KILL, as Slurm's `KillWait` is by default.
const GRACE: Duration = Duration::from_secs(30);
/// For a node that has been told to kill its tasks. It may be out of reach.
const PARTING: Duration = Duration::from_secs(10);
/// Tasks that fail alike within this time share a message.
const GATHERING: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Complain,
    TimeLimit,
    Stragglers,
    Kill,
    Leave,
}

#[derive(Default)]
struct Conductor {
    name: String,
    options: Options,
    lines: Vec<Line>,
    /// On each node.
    running: Vec<usize>,
    timers: BTreeMap<Timer, Instant>,
    /// Not yet told of, by node and by how they ended.
    failures: BTreeMap<(usize, String), Vec<u32>>,
    highest: u8,
    /// It stands, whatever the tasks exit with.
    verdict: Option<Result<u8>>,
    is_ending: bool,
    was_interrupted: bool,
    has_world: bool,
    /// A task that is gone, and for which the ranks of an MPI program would wait.
    missing: Option<u32>,
    at_barrier: Vec<Pairs>,
}

/// `parts` come with the places of their nodes. Returns the exit status.
pub fn conduct(step: Step, parts: Vec<(usize, Part)>) -> Result<u8> {
    let (sender, events) = mpsc::channel();
    let heard = sender.clone();
    signals::watch(move |signal| drop(heard.send(Event::Heard(signal))))?;
    let mut conductor = Conductor { name: step.name(), options: step.options, ..Conductor::default() };
    let (outlets, job) = (Arc::new(step.streams.outlets), step.allocation);
    for (index, (place, part)) in parts.into_iter().enumerate() {
        conductor.running.push(part.tasks.len());
        let (node, is_here) = (&job.hosts[place].node, place == job.here);
        conductor.lines.push(Line::open(node, is_here, part, Arc::clone(&outlets), (index, sender.clone()))?);
    }
    let lines = conductor.lines.clone();
    let resize = move |window| lines.iter().for_each(|line| line.send(Order::Resize(window)));
    let _attached = conductor.options.has_terminal.then(|| terminal::attach_with(resize)).transpose()?;
    line::forward_input(&conductor.lines, sender)?;
    conductor.see_through(&events)
}

impl Conductor {
    fn see_through(mut self, events: &Receiver<Event>) -> Result<u8> {
        if let Some(limit) = self.options.job.time {
            self.set(Timer::TimeLimit, limit.into());
        }
        let mut open = self.lines.len();
        while open > 0 {
            let next = self.timers.iter().map(|(&timer, &at)| (at, timer)).min();
            let patience = next.map_or(Duration::MAX, |(at, _)| at.saturating_duration_since(Instant::now()));
            match (events.recv_timeout(patience), next) {
                (Ok(Event::Reported(node, report)), _) => self.note(node, report),
                (Ok(Event::Heard(heard)), _) => self.heed(heard),
                (Ok(Event::Failed(error)), _) => self.abandon(Err(error)),
                (Ok(Event::Closed(node)), _) => {
                    open -= 1;
                    if self.running[node] > 0 {
                        self.abandon(Err(anyhow!("{}: lost touch with its tasks", self.lines[node].node)));
                    }
                }
                (Err(RecvTimeoutError::Timeout), Some((_, timer))) if timer != Timer::Leave => {
                    self.ring(timer)
                }
                (Err(_), _) => {
                    self.abandon(Err(anyhow!("not every node has said that its tasks have ended")));
                    break;
                }
            }
        }
        terminal::restore();
        self.complain();
        self.verdict.unwrap_or(Ok(self.highest))
    }

    /// One that is set already stays as it is.
    fn set(&mut self, timer: Timer, after: Duration) {
        self.timers.extend(
            Instant::now()
                .checked_add(after)
                .filter(|_| !self.timers.contains_key(&timer))
                .map(|at| (timer, at)),
        );
    }

    fn ring(&mut self, timer: Timer) {
        self.timers.remove(&timer);
        match timer {
            Timer::Complain => self.complain(),
            Timer::TimeLimit => {
                SRUN.error(format_args!("*** STEP {} CANCELLED DUE TO TIME LIMIT ***", self.name));
                self.highest = self.highest.max(1);
                self.end(libc::SIGTERM);
            }
            Timer::Stragglers => {
                note!("srun: First task exited {}s ago", self.options.wait.unwrap_or_default());
                self.kill();
            }
            Timer::Kill | Timer::Leave => self.kill(),
        }
    }

    fn note(&mut self, node: usize, report: Report) {
        match report {
            Report::Ended { rank, exit, has_left } => {
                self.missing = self.missing.or((!has_left).then_some(rank));
                self.task_ended(node, rank, exit);
            }
            Report::Warning(text) => SRUN.warn(format_args!("{}: {text}", self.lines[node].node)),
            Report::Failed(why) => self.abandon(Err(anyhow!("{}: {why}", self.lines[node].node))),
            Report::Joined => self.has_world = true,
            Report::Barrier(pairs) => {
                self.at_barrier.push(pairs);
                if self.at_barrier.len() == self.lines.len() {
                    let all = std::mem::take(&mut self.at_barrier).concat();
                    self.lines.iter().for_each(|line| line.send(Order::Release(all.clone())));
                }
            }
            Report::Abort { rank, code } => {
                SRUN.error(format_args!("{}: task {rank} called MPI_Abort", self.lines[node].node));
                self.abandon(Ok(code as u8));
            }
            Report::Output(..) | Report::Fed => {}
        }
        if let Some(rank) = self.missing.filter(|_| self.has_world && !self.is_ending && self.is_running()) {
            self.complain();
            SRUN.error(format_args!("task {rank} ended without MPI_Finalize, so the others are ended"));
            self.highest = self.highest.max(1);
            self.end(libc::SIGTERM);
        }
    }

    fn is_running(&self) -> bool {
        self.running.iter().any(|&tasks| tasks > 0)
    }

    fn task_ended(&mut self, node: usize, rank: u32, exit: Exit) {
        self.running[node] = self.running[node].saturating_sub(1);
        self.highest = self.highest.max(endings::status(exit));
        if exit != Exit::Code(0) && self.verdict.is_none() {
            self.failures.entry((node, describe(exit))).or_default().push(rank);
            if !self.options.has_terminal {
                self.set(Timer::Complain, GATHERING);
            }
            if self.options.kills_on_bad_exit && !self.is_ending && self.is_running() {
                self.complain();
                note!("srun: Terminating StepId={}", self.name);
                self.end(libc::SIGTERM);
            }
        }
        if let Some(seconds) = self.options.wait {
            self.set(Timer::Stragglers, Duration::from_secs(seconds.into()));
        }
        if !self.is_running() {
            // Only their output is still on its way, and its reader may take as long as it likes.
            self.timers
                .retain(|timer, _| *timer == Timer::Complain || self.is_ending && *timer == Timer::Leave);
        }
    }

    fn heed(&mut self, heard: Heard) {
        match heard {
            Heard::ForTasks(signal) => self.signal(signal),
            Heard::Interrupt if self.was_interrupted || self.options.quits_on_interrupt => self.kill(),
            Heard::Interrupt => {
                self.was_interrupted = true;
                note!("srun: interrupt (one more to kill the tasks)");
                self.signal(libc::SIGINT);
            }
            Heard::Stop(_) if !self.is_running() => self.kill(),
            Heard::Stop(signal) => self.end(signal),
            Heard::EndOfJob => self.is_ending = true,
        }
    }

    fn signal(&self, signal: i32) {
        self.lines.iter().for_each(|line| line.send(Order::Signal(signal)));
    }

    fn end(&mut self, signal: i32) {
        self.is_ending = true;
        self.signal(signal);
        self.signal(libc::SIGCONT);
        self.set(Timer::Kill, GRACE);
    }

    fn kill(&mut self) {
        self.is_ending = true;
        self.signal(libc::SIGKILL);
        self.set(Timer::Leave, PARTING);
    }

    fn abandon(&mut self, verdict: Result<u8>) {
        self.verdict.get_or_insert(verdict);
        self.kill();
    }

    fn complain(&mut self) {
        for ((node, how), ranks) in std::mem::take(&mut self.failures) {
            SRUN.error(format_args!("{}: {}: {how}", self.lines[node].node, endings::tasks(ranks)));
        }
    }
}

fn describe(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("Exited with exit code {code}"),
        // SAFETY: it returns a string for any number, which lasts until this thread calls it again.
        Exit::Signal(signal) => unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy().into(),
    }
}
