//! The agent's main loop: it hands events to the [`Book`], and carries out what follows.

mod start;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use dandori_client::Client;
use dandori_model::wire::{Assignment, Begun, Ending, JobLaunch, Traits};
use dandori_model::{Input, RunId};
use rustix::event::{PollFd, PollFlags, Timespec};

pub use self::start::Config;
use crate::book::{Book, Effect, Now};
use crate::hardware::MemoryLeft;
use crate::inbox::{Event, Inbox, Post};
use crate::input::Fetcher;
use crate::link::Link;
use crate::neighbourhood::Neighbourhood;
use crate::pool::{Pool, Unbegun};
use crate::protocol::{Command, Notice, Outcome};
use crate::sense::{Reading, Sensor};
use crate::sleep::{self, Sleeper};
use crate::spool::{KeeperId, Spool};
use crate::survey::Surveyor;
use crate::upload::Uploads;
use crate::{hardware, wall_clock};

/// How long a stopping agent tries to hand in what it has. The next one hands in the rest.
pub const FAREWELL: Duration = Duration::from_secs(2);
const PROBE_PAUSE: Duration = Duration::from_secs(2);

pub struct Agent {
    name: String,
    book: Book,
    client: Client,
    spool: Spool,
    inbox: Inbox,
    post: Post,
    link: Link,
    pool: Pool,
    uploads: Uploads,
    surveyor: Surveyor,
    neighbourhood: Neighbourhood,
    /// The exchange that is under way has a hello, so the server may have forgotten the node.
    is_greeting: bool,
    _sensor: Sensor,
    sleeper: Option<Sleeper>,
    /// As the sensor last found them.
    traits: Traits,
    /// As in [`Config`].
    give_up_after: Option<Duration>,
    last_busy: Instant,
    /// What the sensor last found wrong.
    ailment: Option<String>,
    /// As in `Traits::account`.
    only_account: Option<String>,
    fetchers: HashMap<RunId, Fetcher>,
    /// The runs that may have files of their own in the spool, and in which part of it.
    with_files: HashMap<RunId, Spool>,
    /// When to see whether the node's trouble has passed.
    probe_at: Option<Instant>,
    leave_at: Option<Instant>,
}

#[derive(Clone)]
pub struct Stopper(pub Post);

impl Stopper {
    /// Running jobs go on.
    pub fn stop(&self) {
        self.0.send(Event::Stop);
    }
}

pub fn now() -> Now {
    Now { wall: wall_clock(), steady: Instant::now() }
}

impl Agent {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn stopper(&self) -> Stopper {
        Stopper(self.post.clone())
    }

    /// Works until it is stopped, or the server will not have it.
    pub fn wait(mut self) -> Result<()> {
        loop {
            let now = now();
            self.probe(now);
            self.carry_out_effects();
            if let Some(exchange) = self.book.exchange(now) {
                self.is_greeting = exchange.hello.is_some();
                self.link.send(exchange);
            }
            self.neighbourhood.set_busy(self.book.runs_anything());
            self.pool.retire_idle(now.steady);
            if self.leave_at.is_some_and(|at| at <= now.steady || self.book.is_settled()) {
                log::info!("node {} has stopped", self.name);
                return Ok(());
            }
            self.check_is_wanted(now.steady)?;
            let (has_post, keepers) = self.sleep();
            for id in keepers {
                self.pool.hear(id).into_iter().for_each(|notice| self.notice(notice));
            }
            if has_post {
                self.inbox.take().into_iter().try_for_each(|event| self.event(event))?;
            }
        }
    }

    /// While the server is silent the loop comes round with each try, so this needs no timer.
    fn check_is_wanted(&mut self, now: Instant) -> Result<()> {
        let Some((patience, lost_at)) = self.give_up_after.zip(self.link.lost_at) else { return Ok(()) };
        if self.book.runs_anything() {
            self.last_busy = now;
        } else if now.saturating_duration_since(lost_at.max(self.last_busy)) > patience {
            bail!("the agent gives up, since the server has not answered within its --give-up-after");
        }
        Ok(())
    }

    /// Returns whether there is post, and which keepers have something to say.
    fn sleep(&self) -> (bool, Vec<KeeperId>) {
        let deadlines = [self.book.deadline(), self.pool.deadline(), self.probe_at, self.leave_at];
        let patience =
            deadlines.into_iter().flatten().min().map(|at| at.saturating_duration_since(Instant::now()));
        let (ids, mut watched): (Vec<_>, Vec<_>) = self.pool.watched().unzip();
        watched.push(PollFd::new(&self.inbox, PollFlags::IN));
        // After an interruption nothing is marked, and the loop comes round again.
        rustix::event::poll(&mut watched, patience.and_then(|it| Timespec::try_from(it).ok()).as_ref()).ok();
        let is_ready = |watched: &PollFd| !watched.revents().is_empty();
        let keepers =
            ids.into_iter().zip(&watched).filter(|(_, it)| is_ready(it)).map(|(id, _)| id).collect();
        (watched.last().is_some_and(is_ready), keepers)
    }

    fn carry_out_effects(&mut self) {
        for effect in self.book.take_effects() {
            match effect {
                Effect::Start(launch, assignment) => self.begin(&launch, assignment),
                Effect::Steer(run, steering) => self.pool.steer(run, steering),
                Effect::Step(run, step) => self.pool.tell(run, &Command::Step { run, step }),
                Effect::Signal(run, signal) => self.pool.tell(run, &Command::Signal { run, signal }),
                Effect::Withdraw(_) => {}
                Effect::Survey => self.surveyor.refresh(),
                Effect::CheckIn => self.neighbourhood.check_in(),
                Effect::Sleep(order) => {
                    self.sleeper.iter_mut().for_each(|sleeper| sleeper.obey(order, self.book.is_empty()));
                    self.describe();
                }
                Effect::Wake(mac) => sleep::wake_neighbour(self.traits.lan, mac),
                Effect::Forget(runs) => {
                    let with_files: Vec<_> =
                        runs.iter().filter_map(|run| self.with_files.remove_entry(run)).collect();
                    self.pool.forget(runs);
                    with_files.into_iter().for_each(|(run, spool)| spool.remove_run(run));
                }
            }
        }
    }

    fn begin(&mut self, launch: &Arc<JobLaunch>, assignment: Assignment) {
        let run = assignment.run;
        let prepared = self.pool.prepare(launch, &assignment).and_then(|(keeper, spool)| {
            if launch.launch.stdin == Input::Forwarded {
                let no_thread = |error| Unbegun::Trouble(format!("cannot start a thread: {error}"));
                self.fetch_input(run, spool).map_err(no_thread)?;
            }
            Ok(keeper)
        });
        match prepared {
            Ok(keeper) => self.pool.start(keeper, assignment),
            Err(Unbegun::Trouble(problem)) => self.notice(Notice::Refused { run, problem: Some(problem) }),
            Err(Unbegun::Unfit(lack, problem)) => {
                let begun = Begun { run, job: assignment.job, at: wall_clock() };
                self.conclude(Outcome::unstarted(begun, Ending::Unfit { lack, problem }));
            }
        }
    }

    fn fetch_input(&mut self, run: RunId, spool: Spool) -> std::io::Result<()> {
        self.fetchers
            .insert(run, Fetcher::start(self.client.clone(), self.post.clone(), run, spool.clone())?);
        self.with_files.insert(run, spool);
        Ok(())
    }

    fn notice(&mut self, notice: Notice) {
        match notice {
            Notice::Greeting => {}
            Notice::Refused { run, problem } => {
                self.fetchers.remove(&run);
                self.book.refused(now(), run);
                problem.into_iter().for_each(|problem| self.notice(Notice::Trouble(problem)));
            }
            Notice::Ready(run) => self.book.readied(now(), run),
            Notice::Trouble(problem) => {
                let reason = self.fall_ill(&problem);
                self.book.set_trouble(now(), Some(reason));
            }
            Notice::Output(run) if self.book.is_running(run) => {
                let spool = self.pool.spool_of_run(run);
                self.with_files.insert(run, spool.clone());
                self.uploads.grew(run, spool);
            }
            Notice::Output(_) => {}
            Notice::Fed { run, length } => self.fetchers.get(&run).into_iter().for_each(|it| it.fed(length)),
            Notice::Memory(gauge, urgency) => {
                self.book.gauged(now(), gauge, urgency);
                self.check_memory();
            }
            Notice::Sampled(sampled) => self.book.sampled(now(), sampled),
            Notice::Ended(outcome) => self.conclude(outcome),
        }
    }

    fn conclude(&mut self, mut outcome: Box<Outcome>) {
        let (now, run) = (now(), outcome.ended.run);
        if self.book.has_ended(run) {
            return;
        }
        self.fetchers.remove(&run);
        outcome.sampled.take().into_iter().for_each(|sampled| self.book.sampled(now, sampled));
        let spool = self.pool.spool_of_run(run);
        self.with_files.extend(outcome.has_files.then(|| (run, spool.clone())));
        match outcome.ended.ending {
            Ending::Unfit { .. } => self.book.found_unfit(now, run),
            _ => self.book.freed(now, run),
        }
        if let Some(ended) = self.uploads.finish(outcome, spool) {
            self.book.ended(now, ended);
        }
    }

    fn describe(&mut self) {
        let sleep = self.sleeper.as_ref().map(|sleeper| Box::new(sleeper.state.clone()));
        self.book
            .set_traits(now(), Traits { account: self.only_account.clone(), sleep, ..self.traits.clone() });
    }

    fn sensed(&mut self, Reading { traits, problem, watts }: Reading) {
        self.neighbourhood.describe(&traits);
        self.traits = traits;
        self.describe();
        self.book.set_watts(now(), watts);
        if problem != self.ailment {
            (self.ailment, self.probe_at) = (problem, Some(Instant::now()));
        }
    }

    /// Returns the reason to give the server.
    fn fall_ill(&mut self, problem: &str) -> String {
        self.probe_at = Some(Instant::now() + PROBE_PAUSE);
        if !self.book.has_trouble() {
            log::warn!("node {} takes no work for now: {problem}", self.name);
        }
        format!("It takes no work: {problem}.")
    }

    /// Has the node's health looked into at once if memory is short.
    fn check_memory(&mut self) {
        if hardware::memory_left() != MemoryLeft::Enough {
            self.probe_at = Some(Instant::now());
        }
    }

    fn probe(&mut self, now: Now) {
        if self.probe_at.is_none_or(|at| at > now.steady) {
            return;
        }
        let memory = hardware::memory_left();
        self.book.set_out_of_memory(now, memory == MemoryLeft::None);
        let problem = match memory {
            MemoryLeft::Enough if self.ailment.is_some() => self.ailment.clone(),
            MemoryLeft::Enough => self.spool.probe().err().map(|error| self.spool.complaint(&error)),
            MemoryLeft::Little | MemoryLeft::None => Some("the machine is short of memory".into()),
        };
        let trouble = problem.map(|problem| self.fall_ill(&problem));
        self.probe_at = self.probe_at.filter(|_| trouble.is_some());
        self.book.set_trouble(now, trouble);
    }

    fn event(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Answered(answer) => {
                if self.is_greeting && answer.is_ok() {
                    self.neighbourhood.check_in();
                }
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
            Event::Fetched(run, fetched) => self.pool.tell(run, &Command::Input { run, fetched }),
            Event::Cleared(outcome) => self.conclude(outcome),
            Event::Surveyed(survey) => {
                self.book.surveyed(now(), *survey);
                self.check_memory();
            }
            Event::Sensed(reading) => self.sensed(*reading),
            Event::Drowsed(news) => {
                if let Some(sleeper) = &mut self.sleeper {
                    sleeper.hear(news);
                }
                self.describe();
            }
            Event::Stop => {
                self.leave_at.get_or_insert(Instant::now() + FAREWELL);
                self.book.stop(now());
            }
        }
        Ok(())
    }
}
