//! The bridge's main loop: it hands events to the [`Book`], and carries out what follows. It waits for nothing
//! but its inboxes.

mod runs;
mod start;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use dandori_agent::book::{Book, Effect};
use dandori_agent::identity::{Offer, save};
use dandori_agent::inbox::{Event, Inbox, Post};
use dandori_agent::link::Link;
use dandori_agent::sense::{Reading, Sensor};
use dandori_agent::upload::Uploads;
use dandori_agent::{FAREWELL, Stopper, now};
use dandori_client::Client;
use dandori_model::bridge::{Cluster, System};
use dandori_model::wire::Traits;
use dandori_model::{RunId, counted};
use rustix::event::{PollFd, PollFlags, Timespec};

use self::runs::Passing;
pub use self::start::Config;
use crate::offer;
use crate::outlet::{Command, News};
use crate::records::Recorder;
use crate::staging::{Failure, Stager};

/// From the bridge's own threads. Those that it has in common with any agent send an [`Event`].
pub enum Message {
    News(News),
    /// A transfer of the run's files is over.
    Staged(RunId, Result<(), Failure>),
    /// Why the records cannot be written, or `None` once they can.
    Unrecorded(Option<String>),
}

pub struct Bridge {
    name: String,
    system: System,
    book: Book,
    client: Client,
    events: Inbox,
    messages: Inbox<Message>,
    post: Post,
    link: Link,
    uploads: Uploads,
    recorder: Recorder,
    /// `None` where the outlet takes files across by itself.
    stager: Option<Stager>,
    _sensor: Sensor,
    /// Until the server has their results, or they are given back.
    runs: HashMap<RunId, Passing>,

    offer: Offer,
    /// As in `Traits::account`.
    only_account: Option<String>,
    reading: Reading,
    /// The server hears nothing before there is one.
    cluster: Option<Cluster>,
    /// Has it for the next start, at which the other system may be slow or away.
    cluster_file: PathBuf,
    outlet_problem: Option<String>,
    records_problem: Option<String>,
    leave_at: Option<Instant>,
}

impl Bridge {
    pub fn stopper(&self) -> Stopper {
        Stopper(self.post.clone())
    }

    /// Works until it is stopped, or the server will not have it. Its jobs go on either way.
    pub fn wait(mut self) -> Result<()> {
        loop {
            let (now, is_known) = (now(), self.cluster.is_some());
            self.carry_out_effects();
            if is_known && let Some(exchange) = self.book.exchange(now) {
                self.link.send(exchange);
            }
            if self.leave_at.is_some_and(|at| at <= now.steady || self.book.is_settled() || !is_known) {
                log::info!("bridge {} has stopped; its jobs go on, and it finds them again", self.name);
                return Ok(());
            }
            self.sleep(self.book.deadline().filter(|_| is_known).into_iter().chain(self.leave_at).min());
            for message in self.messages.take() {
                self.message(message);
            }
            for event in self.events.take() {
                self.event(event)?;
                // An order's effect must not wait behind news of the same run.
                self.carry_out_effects();
            }
        }
    }

    fn sleep(&self, until: Option<Instant>) {
        let patience =
            until.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        let mut watched =
            [PollFd::new(&self.events, PollFlags::IN), PollFd::new(&self.messages, PollFlags::IN)];
        rustix::event::poll(&mut watched, patience.as_ref()).ok();
    }

    fn carry_out_effects(&mut self) {
        // Turning one run away may begin the next.
        while let Some(effects) = Some(self.book.take_effects()).filter(|effects| !effects.is_empty()) {
            for effect in effects {
                match effect {
                    Effect::Start(launch, assignment) => self.begin(launch, assignment),
                    Effect::Withdraw(run) => self.withdraw(run),
                    Effect::Steer(run, steering) => self.steer(run, steering),
                    Effect::Step(run, step) => self.recorder.tell(Command::Step(run, step)),
                    Effect::Signal(run, signal) => self.recorder.tell(Command::Signal(run, signal)),
                    Effect::Forget(runs) => self.forget(runs),
                    Effect::Wake(mac) => dandori_agent::sleep::wake_neighbour(self.reading.traits.lan, mac),
                    Effect::Survey | Effect::CheckIn | Effect::Sleep(_) => {}
                }
            }
        }
    }

    fn event(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Answered(answer) => {
                if !self.link.hear(answer, &mut self.book, &self.name)? {
                    self.leave_at = self.leave_at.map(|_| Instant::now());
                }
            }
            Event::Rung(ring) => {
                self.link.rung(ring).into_iter().for_each(|pause| self.book.rung(now(), pause))
            }
            Event::Uploaded(errand) => {
                self.uploads.returned(errand).into_iter().for_each(|ended| self.book.ended(now(), ended));
            }
            Event::Fetched(run, fetched) => self.recorder.tell(Command::Input(run, fetched)),
            Event::Sensed(reading) => {
                self.reading = *reading;
                self.describe();
            }
            Event::Stop => {
                self.leave_at.get_or_insert(Instant::now() + FAREWELL);
                self.book.stop(now());
            }
            Event::Cleared(_) | Event::Surveyed(_) | Event::Drowsed(_) => {}
        }
        Ok(())
    }

    fn message(&mut self, message: Message) {
        match message {
            Message::News(News::Cluster(cluster)) => self.surveyed(cluster),
            Message::News(News::Trouble(problem)) => {
                let (system, machines) = (self.system, Vec::new());
                let unknown = Cluster { system, machines, max_time: None, max_nodes: None };
                self.cluster = self.cluster.take().or(problem.is_some().then_some(unknown));
                self.outlet_problem = problem;
                self.describe();
            }
            Message::News(News::Queued(queued)) => self.book.queued(now(), queued),
            Message::News(News::Started { run, at, spool }) => self.started(run, at, spool),
            Message::News(News::Output(run)) => self.grew(run),
            Message::News(News::Fed { run, length }) => self.fed(run, length),
            Message::News(News::Memory(gauge, urgency)) => self.book.gauged(now(), gauge, urgency),
            Message::News(News::Sampled(sampled)) => self.book.sampled(now(), sampled),
            Message::News(News::Returned(run)) => self.give_back(run),
            Message::News(News::Ended(outcome, spool)) => self.ended(outcome, spool),
            Message::Staged(run, outcome) => self.staged(run, outcome),
            Message::Unrecorded(problem) => {
                self.records_problem = problem;
                self.describe();
            }
        }
    }

    fn surveyed(&mut self, cluster: Cluster) {
        if self.cluster.as_ref() == Some(&cluster) {
            return;
        }
        let capacity = offer::capacity(self.offer, &cluster);
        if self.cluster.as_ref().is_none_or(|old| offer::capacity(self.offer, old) != capacity) {
            let (cores, memory) = (counted(capacity.cpus, "core"), capacity.memory);
            log::info!("bridge {} has up to {cores} and {memory} in {} at once", self.name, self.system);
        }
        serde_json::to_vec(&cluster).iter().for_each(|bytes| _ = save(&self.cluster_file, bytes));
        self.cluster = Some(cluster);
        self.describe();
    }

    /// Brings what the server is told of the node up to date.
    fn describe(&mut self) {
        let Some(cluster) = self.cluster.clone() else { return };
        let Reading { traits: Traits { labels, users, .. }, problem, .. } = self.reading.clone();
        self.book.set_capacity(now(), offer::capacity(self.offer, &cluster));
        let (account, cluster) = (self.only_account.clone(), Some(Box::new(cluster)));
        let mut traits = Traits { labels, users, account, cluster, ..Traits::default() };
        traits.labels.insert("bridge".into(), self.system.to_string());
        self.book.set_traits(now(), traits);

        let problem = self.records_problem.as_ref().or(self.outlet_problem.as_ref()).or(problem.as_ref());
        match (problem, self.book.has_trouble()) {
            (Some(problem), false) => log::warn!("bridge {} takes no work for now: {problem}", self.name),
            (None, true) => log::info!("bridge {} takes work again", self.name),
            _ => {}
        }
        self.book
            .set_trouble(now(), problem.map(|it| format!("It takes no work: {}.", it.trim_end_matches('.'))));
    }
}
