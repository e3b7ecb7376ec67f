//! The thread between the loop and the outlet. It records commands in groups, and passes each on in order once
//! a later bridge would know of it.

mod file;

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use dandori_agent::inbox::{Post, detach};
use dandori_model::{Moment, RunId};

pub use self::file::Records;
use crate::bridge::Message;
use crate::outlet::{Command, News, Outlet};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

#[expect(clippy::large_enum_variant, reason = "nearly all notes are commands")]
enum Note {
    Command(Command),
    Started(RunId, Moment),
}

pub struct Recorder(Sender<Note>);

impl Recorder {
    pub fn start(records: Records, outlet: Box<dyn Outlet>, post: Post<Message>) -> io::Result<Self> {
        let (sender, notes) = mpsc::channel();
        let scribe = Scribe { records, outlet, post, problem: None, unforgotten: Vec::new() };
        detach("records", move || scribe.work(&notes))?;
        Ok(Self(sender))
    }

    pub fn tell(&self, command: Command) {
        self.0.send(Note::Command(command)).ok();
    }

    pub fn started(&self, run: RunId, at: Moment) {
        self.0.send(Note::Started(run, at)).ok();
    }
}

struct Scribe {
    records: Records,
    outlet: Box<dyn Outlet>,
    post: Post<Message>,
    /// Why the last write failed.
    problem: Option<String>,
    /// While the file has one of these, its traces in the outlet are all that shows it to have run.
    unforgotten: Vec<RunId>,
}

impl Scribe {
    fn work(mut self, notes: &Receiver<Note>) {
        loop {
            let patience = if self.problem.is_some() { RETRY_PAUSE } else { Duration::MAX };
            let first = match notes.recv_timeout(patience) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            let commands = first.into_iter().chain(notes.try_iter()).filter_map(|it| self.note(it)).collect();
            self.pass_on(commands);
        }
    }

    fn note(&mut self, note: Note) -> Option<Command> {
        match note {
            Note::Started(run, at) => self.records.start(run, at),
            Note::Command(Command::Forward(run)) => return Some(Command::Forward(self.records.take(run))),
            Note::Command(Command::Forget(runs)) => {
                self.unforgotten.extend(&runs);
                self.records.drop_runs(runs);
            }
            Note::Command(command) => {
                if let Command::Steer(run, steering) = command {
                    self.records.steer(run, steering);
                }
                return Some(command);
            }
        }
        None
    }

    fn pass_on(&mut self, commands: Vec<Command>) {
        let must_last =
            !self.unforgotten.is_empty() || commands.iter().any(|it| matches!(it, Command::Forward(_)));
        let problem = self.records.write(must_last).err().map(|error| self.records.complaint(&error));
        if problem != self.problem {
            self.post.send(Message::Unrecorded(problem.clone()));
            self.problem = problem;
        }
        for command in commands {
            match command {
                Command::Forward(run) if self.problem.is_some() => {
                    self.post.send(Message::News(News::Returned(run.assignment.run)));
                }
                command => self.outlet.obey(command),
            }
        }
        if self.problem.is_none() && !self.unforgotten.is_empty() {
            self.outlet.obey(Command::Forget(std::mem::take(&mut self.unforgotten)));
        }
    }
}
