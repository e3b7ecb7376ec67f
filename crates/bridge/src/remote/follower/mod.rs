//! The thread that follows all runs: it polls, and hands out the errands that are due.

mod dispatch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use dandori_agent::spool::Spool;
use dandori_client::Client;
use dandori_model::RunId;

use self::dispatch::Done;
use super::errands::{Errands, Skew};
use super::passage::{Leave, Passage, Stage};
use super::translate::{self, Translator};
use super::{Remote, control, listing, survey};
use crate::outlet::{Command, News, Reporter, Resumed, Settings, Setup};
use crate::workers::Workers;

/// Requests that are under way at once, and as many again for files, which may take hours.
const WORKERS: usize = 6;
/// Polls are this close just after a change, and grow apart while nothing happens.
const SHORTEST_POLL: Duration = Duration::from_millis(20);
const LONGEST_POLL: Duration = Duration::from_secs(2);
/// The pause after a poll is at least this many times as long as it took.
const REST: u32 = 4;
const SURVEY_EVERY: Duration = Duration::from_secs(30);

pub enum Event {
    Command(Command),
    Done(RunId, Done),
}

impl From<Command> for Event {
    fn from(command: Command) -> Self {
        Self::Command(command)
    }
}

pub struct Follower {
    errands: Arc<Errands>,
    destination: String,
    settings: Settings,
    sender: Sender<Event>,
    quick: Workers,
    slow: Workers,
    passages: BTreeMap<RunId, Passage>,
    skew: Skew,
    /// The server has answered as the one that is meant, and no poll has failed since.
    is_in_touch: bool,
    trouble: Option<String>,
    changed: Instant,
    /// The pause before the next poll counts from here.
    rested: Instant,
    survey_at: Instant,
    look_at: Instant,
}

impl Follower {
    pub fn new(
        remote: Remote,
        destination: String,
        setup: Setup,
        reporter: Reporter,
        sender: Sender<Event>,
    ) -> anyhow::Result<Self> {
        let (translator, spool) = (Translator::new(&setup), Spool::at(setup.folder));
        let own = Client::new(&setup.site.url, setup.site.pin, "")?;
        let resume = |Resumed { run, started }| {
            let passage =
                Passage { has_run: Option::is_some(&started), ..Passage::new(run, Stage::Doubtful) };
            (passage.id(), passage)
        };
        let passages: BTreeMap<_, _> = setup.resumed.into_iter().map(resume).collect();
        let left_over = spool.contents()?.runs.into_iter().filter(|run| !passages.contains_key(run));
        left_over.for_each(|run| spool.remove_run(run));
        let now = Instant::now();
        Ok(Self {
            errands: Arc::new(Errands {
                remote,
                own,
                translator,
                spool,
                reporter,
                turns: Default::default(),
            }),
            destination,
            settings: setup.settings,
            sender,
            quick: Workers::start("remote", WORKERS)?,
            slow: Workers::start("remote files", WORKERS)?,
            passages,
            skew: Skew::default(),
            is_in_touch: false,
            trouble: None,
            changed: now,
            rested: now,
            survey_at: now,
            look_at: now,
        })
    }

    pub fn work(mut self, events: &Receiver<Event>) {
        loop {
            if self.survey_at <= Instant::now() {
                self.survey();
            }
            if self.poll_at().is_some_and(|at| at <= Instant::now()) {
                self.poll();
            }
            let next = self.hand_out().into_iter().chain(self.poll_at()).fold(self.survey_at, Instant::min);
            let first = events.recv_timeout(next.saturating_duration_since(Instant::now())).ok();
            for event in first.into_iter().chain(events.try_iter()) {
                match event {
                    Event::Command(command) => self.obey(command),
                    Event::Done(run, done) => self.take_back(run, done),
                }
            }
        }
    }

    fn obey(&mut self, command: Command) {
        let passages = &mut self.passages;
        match command {
            Command::Forward(run) => {
                let mut passage = Passage::new(run, Stage::Unsent);
                let objection = translate::objection(&passage.run.launch.launch);
                objection.into_iter().for_each(|ending| passage.end_bare(&self.errands, ending));
                passages.insert(passage.id(), passage);
            }
            Command::Withdraw(run) => {
                let waiting = passages.get_mut(&run).filter(|it| it.started.is_none());
                waiting.into_iter().for_each(|it| it.leave = Some(Leave::Withdrawn));
            }
            Command::Steer(run, steering) => {
                passages.get_mut(&run).into_iter().for_each(|it| it.wanted = steering)
            }
            Command::Signal(run, signal) => {
                if let Some(passage) = passages.get_mut(&run) {
                    passage.signals.extend(passage.known_signals.insert(signal.id).then_some(signal));
                }
            }
            Command::Step(run, _) => {
                return log::warn!(
                    "a step does not reach run {run} in another dandori; start it from that server"
                );
            }
            Command::Input(run, fetched) => {
                passages
                    .get(&run)
                    .and_then(|it| it.feeder.as_ref())
                    .into_iter()
                    .for_each(|it| it.offer(fetched));
            }
            Command::Forget(runs) => {
                return runs.into_iter().for_each(|run| {
                    passages.remove(&run);
                    self.errands.spool.remove_run(run);
                });
            }
        }
        self.changed = Instant::now();
    }

    fn set_trouble(&mut self, trouble: Option<String>) {
        if trouble != self.trouble {
            self.errands.reporter.tell(News::Trouble(trouble.clone()));
            self.trouble = trouble;
        }
    }

    fn survey(&mut self) {
        let (begun, client) =
            (Instant::now(), self.errands.remote.client().map_err(|error| error.to_string()));
        let found =
            client.and_then(|it| survey::survey(&it, &self.destination, self.settings.partition.as_deref()));
        self.is_in_touch = found.is_ok();
        let trouble = match found {
            Ok(survey) => {
                if !survey.cluster.machines.is_empty() {
                    self.errands.reporter.tell(News::Cluster(survey.cluster));
                }
                (!survey.takes_work).then(|| "no node of the other server takes its jobs now".into())
            }
            Err(problem) => Some(problem),
        };
        let pause = if trouble.is_some() { LONGEST_POLL } else { SURVEY_EVERY };
        self.survey_at = Instant::now() + pause.max(begun.elapsed().min(LONGEST_POLL) * REST);
        self.set_trouble(trouble);
    }

    fn poll_at(&self) -> Option<Instant> {
        let usual =
            (self.rested.saturating_duration_since(self.changed) / 4).clamp(SHORTEST_POLL, LONGEST_POLL);
        let pause = self.settings.poll.map_or(usual, Duration::from);
        (self.is_in_touch && self.passages.values().any(|it| it.there().is_some()))
            .then(|| self.rested + pause)
    }

    fn poll(&mut self) {
        let begun = Instant::now();
        let found = self.errands.remote.client().and_then(|client| {
            control::steer(&client, &mut self.passages)?;
            listing::list(&client, self.passages.values().filter_map(|it| Some(it.there()?.id)).collect())
        });
        self.rested =
            Instant::now() + (begun.elapsed() * REST).min(LONGEST_POLL).saturating_sub(SHORTEST_POLL);
        let mut found = match found {
            Ok(found) => found,
            Err(error) => {
                (self.is_in_touch, self.survey_at) = (false, Instant::now() + LONGEST_POLL);
                return self.set_trouble(Some(error.to_string()));
            }
        };
        for passage in self.passages.values_mut() {
            if let Some(job) = passage.there().and_then(|there| found.remove(&there.id))
                && passage.see(&self.errands, job, self.skew)
            {
                self.changed = Instant::now();
            }
        }
    }
}
