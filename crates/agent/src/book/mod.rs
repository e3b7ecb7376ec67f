//! What an agent has, and what it owes the server. Events come in as calls, and [`Effect`]s and exchanges go out.
//! It does no I/O and reads no clock.

mod orders;
mod samples;
mod waiting;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dandori_model::bridge::Queued;
use dandori_model::learn::Survey;
use dandori_model::power::Mac;
use dandori_model::wire::{
    Assignment, Begun, Captured, Ended, Exchange, Gauge, Hello, JobLaunch, PROTOCOL, Reply, Report, STOPPING,
    Sampled, Serial, Signal, Steering, Traits,
};
use dandori_model::{JobId, Moment, Resources, RunId, StepId, VERSION};

pub use crate::protocol::Urgency;

/// While no core stands idle for it, a report waits this long for others to share its commit.
const GATHER: Duration = Duration::from_millis(100);
/// How long news that is wanted soon waits for other news.
const SOON: Duration = Duration::from_millis(250);
/// Keeps an exchange well inside the server's limit on bodies.
const EXCHANGE_BYTES: usize = 4 << 20;
const REPORT_BYTES: usize = 512;

#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub wall: Moment,
    /// For timers, which a change of the date must not move.
    pub steady: Instant,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Behind a bridge the run then waits, until [`Book::started`].
    Start(Arc<JobLaunch>, Assignment),
    /// Give it back, unless it turns out to have begun.
    Withdraw(RunId),
    Steer(RunId, Steering),
    Step(RunId, StepId),
    Signal(RunId, Signal),
    /// The server has these results, so the spool need not keep them.
    Forget(Vec<RunId>),
    Survey,
    CheckIn,
    /// The outcome belongs in the traits before the next exchange.
    Sleep(Moment),
    Wake(Mac),
}

/// What a hello says of the node.
#[derive(Debug, Clone)]
pub struct Profile {
    pub session: u64,
    pub life: String,
    pub capacity: Resources,
}

pub struct Book {
    profile: Profile,
    sequence: u64,
    /// Begun, and not yet known to the server as ended.
    runs: BTreeMap<RunId, Run>,
    /// Those of `runs` that wait behind a bridge.
    waiting: BTreeMap<RunId, News<Queued>>,
    lanes: HashMap<JobId, Lane>,
    reports: VecDeque<Report>,
    /// The reports of the exchange that is on its way.
    in_flight: Option<Vec<Report>>,
    owes_hello: bool,
    /// The capacity has changed since the last hello.
    is_resized: bool,
    due: Option<Instant>,
    trouble: Option<String>,
    is_out_of_memory: bool,
    watts: Option<f32>,
    survey: Option<News<Survey>>,
    traits: News<Traits>,
    /// The runs that go on, and that their other nodes can count on.
    ready: BTreeMap<RunId, News<RunId>>,
    /// Of the runs that go on.
    gauges: BTreeMap<RunId, News<Gauge>>,
    /// Of the runs that are not yet known to the server as ended.
    samples: BTreeMap<RunId, News<Sampled>>,
    is_stopping: bool,
    effects: Vec<Effect>,
}

/// Sent once, and again with each hello.
struct News<T> {
    latest: T,
    is_sent: bool,
}

impl<T: Clone> News<T> {
    fn new(latest: T) -> Self {
        Self { latest, is_sent: false }
    }

    fn take(&mut self, again: bool) -> Option<T> {
        (!std::mem::replace(&mut self.is_sent, true) || again).then(|| self.latest.clone())
    }
}

struct Run {
    begun: Begun,
    is_running: bool,
}

/// The work of one job on this node.
#[derive(Default)]
struct Lane {
    running: usize,
    /// Runs that have ended with no successor, and whose room the server still counts as taken.
    vacant: usize,
    held: VecDeque<Held>,
    /// More is asked for when no more than this is held.
    low_water: usize,
}

struct Held {
    launch: Arc<JobLaunch>,
    assignment: Assignment,
    until: Instant,
}

impl Book {
    /// `running` is what an earlier agent left in the spool, whether or not it has ended since.
    pub fn new(now: Now, profile: Profile, running: impl IntoIterator<Item = Begun>) -> Self {
        let mut book = Self {
            profile,
            sequence: 0,
            runs: BTreeMap::new(),
            waiting: BTreeMap::new(),
            lanes: HashMap::new(),
            reports: VecDeque::new(),
            in_flight: None,
            owes_hello: true,
            is_resized: false,
            due: Some(now.steady),
            trouble: None,
            is_out_of_memory: false,
            watts: None,
            survey: None,
            traits: News::new(Traits::default()),
            ready: BTreeMap::new(),
            gauges: BTreeMap::new(),
            samples: BTreeMap::new(),
            is_stopping: false,
            effects: Vec::new(),
        };
        running.into_iter().for_each(|begun| book.enter(begun));
        book
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// When [`Self::exchange`] should next be called, if nothing else happens.
    pub fn deadline(&self) -> Option<Instant> {
        let expiries = self.lanes.values().filter_map(|lane| Some(lane.held.front()?.until));
        expiries.chain(self.due.filter(|_| self.in_flight.is_none())).min()
    }

    /// Whether the server knows all that there is to say for now.
    pub fn is_settled(&self) -> bool {
        self.in_flight.is_none() && self.due.is_none()
    }

    pub fn has_trouble(&self) -> bool {
        self.trouble.is_some()
    }

    /// Whether it has no run, not even one whose result is still to be handed in.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn runs_anything(&self) -> bool {
        self.runs.values().any(|run| run.is_running)
    }

    pub fn is_running(&self, run: RunId) -> bool {
        self.runs.get(&run).is_some_and(|run| run.is_running)
    }

    /// Whether the run was freed, and is not forgotten yet.
    pub fn has_ended(&self, run: RunId) -> bool {
        self.runs.get(&run).is_some_and(|run| !run.is_running)
    }

    /// The exchange to make now, if one is due. [`Self::replied`] or [`Self::failed`] must follow it.
    pub fn exchange(&mut self, now: Now) -> Option<Exchange> {
        self.give_back(now, |held| held.until <= now.steady);
        if self.in_flight.is_some() || self.due.is_none_or(|due| due > now.steady) {
            return None;
        }
        if std::mem::take(&mut self.is_resized) {
            self.owe_hello();
        }
        let reports = self.take_reports();
        self.due = (!self.reports.is_empty()).then_some(now.steady);
        self.lanes.values_mut().for_each(|lane| lane.vacant = 0);
        self.lanes.retain(|_, lane| lane.running > 0);
        self.sequence += 1;
        self.in_flight = Some(reports.clone());
        let mut queued: Vec<_> =
            self.waiting.values_mut().filter_map(|it| it.take(self.owes_hello)).collect();
        let has_begun = |begun: &Begun| !self.waiting.contains_key(&begun.run);
        let hello = self.owes_hello.then(|| Hello {
            version: VERSION.into(),
            life: self.profile.life.clone(),
            capacity: self.profile.capacity,
            begun: self.runs.values().map(|run| run.begun).filter(has_begun).collect(),
            queued: std::mem::take(&mut queued),
        });
        let queued = queued.into_iter().map(Report::Queued);
        Some(Exchange {
            protocol: PROTOCOL,
            serial: Serial { session: self.profile.session, sequence: self.sequence },
            now: now.wall,
            hello,
            trouble: self.trouble.clone().or_else(|| self.is_stopping.then(|| STOPPING.into())),
            reports: queued.chain(self.take_samples()).chain(reports).collect(),
            gauges: self.gauges.values_mut().filter_map(|gauge| gauge.take(self.owes_hello)).collect(),
            is_out_of_memory: self.is_out_of_memory,
            watts: self.watts,
            traits: self.traits.take(self.owes_hello),
            ready: self.ready.values_mut().filter_map(|run| run.take(self.owes_hello)).collect(),
            survey: self.survey.as_mut().and_then(|survey| survey.take(self.owes_hello)),
        })
    }

    fn take_reports(&mut self) -> Vec<Report> {
        let mut bytes = 0;
        let fits = |report: &&Report| {
            bytes += weight(report);
            bytes <= EXCHANGE_BYTES
        };
        let count = self.reports.iter().take_while(fits).count();
        let mut reports: Vec<_> = self.reports.drain(..count).collect();
        let ended: HashSet<_> = reports.iter().filter_map(ended_run).collect();
        reports.retain(|report| !matches!(report, Report::Started(begun) if ended.contains(&begun.run)));
        reports
    }

    pub fn replied(&mut self, now: Now, reply: Reply) {
        if reply.wants_hello {
            return self.failed(now, Duration::ZERO);
        }
        self.owes_hello = false;
        let ended: Vec<_> = self.in_flight.take().iter().flatten().filter_map(ended_run).collect();
        for run in &ended {
            self.runs.remove(run);
            self.samples.remove(run);
        }
        let launches: HashMap<_, _> = reply.launches.into_iter().map(|it| (it.job, it)).collect();
        for order in reply.orders {
            self.obey(now, order, &launches);
        }
        self.effects.extend((!ended.is_empty()).then_some(Effect::Forget(ended)));
    }

    /// The exchange may or may not have been applied. The next is made after `pause`.
    pub fn failed(&mut self, now: Now, pause: Duration) {
        for report in self.in_flight.take().into_iter().flatten().rev() {
            self.reports.push_front(report);
        }
        self.owe_hello();
        self.due = Some(now.steady + pause);
    }

    fn owe_hello(&mut self) {
        self.lanes.values_mut().for_each(|lane| lane.held.clear());
        self.owes_hello = true;
    }

    /// The server wants an exchange, or may have restarted. It is made within `pause`.
    pub fn rung(&mut self, now: Now, pause: Duration) {
        self.due_by(now.steady + pause);
    }

    /// The run's processes are gone, so its room can be used again. [`Self::ended`] follows, perhaps much later.
    pub fn freed(&mut self, now: Now, id: RunId) {
        let Some(job) = self.leave(id) else { return };
        let lane = self.lanes.entry(job).or_default();
        match lane.held.pop_front() {
            Some(Held { launch, assignment, .. }) => self.succeed(now, launch, assignment),
            None => lane.vacant += 1,
        }
    }

    /// In place of [`Self::freed`], when the node is unfit for the run. The rest of its job would fare no better.
    pub fn found_unfit(&mut self, now: Now, id: RunId) {
        if let Some(job) = self.leave(id) {
            self.give_back(now, |held| held.assignment.job == job);
        }
    }

    /// The run's output is stored, or is in the report.
    pub fn ended(&mut self, now: Now, ended: Ended) {
        let Some(run) = self.runs.get(&ended.run) else {
            return self.effects.push(Effect::Forget(vec![ended.run]));
        };
        let is_fed = self.lanes.get(&run.begun.job).is_some_and(|lane| lane.held.len() > lane.low_water);
        self.reports.push_back(Report::Ended(ended));
        self.due_by(now.steady + if is_fed { GATHER } else { Duration::ZERO });
    }

    /// A run that was to start has not begun, and never will.
    pub fn refused(&mut self, now: Now, id: RunId) {
        if let Some(job) = self.leave(id) {
            // Nothing may be left for them to follow.
            self.give_back(now, |held| held.assignment.job == job);
            self.runs.remove(&id);
            self.samples.remove(&id);
            self.reports.retain(|report| !matches!(report, Report::Started(begun) if begun.run == id));
            self.send_back(now, id);
        }
    }

    pub fn set_trouble(&mut self, now: Now, trouble: Option<String>) {
        if trouble != self.trouble {
            self.trouble = trouble;
            self.give_back(now, |_| true);
            self.due_by(now.steady);
        }
    }

    pub fn set_capacity(&mut self, now: Now, capacity: Resources) {
        if std::mem::replace(&mut self.profile.capacity, capacity) != capacity {
            self.is_resized = true;
            self.due_by(now.steady);
        }
    }

    pub fn set_traits(&mut self, now: Now, traits: Traits) {
        if traits != self.traits.latest {
            let is_withheld = traits.withheld.is_some();
            self.traits = News::new(traits);
            self.give_back(now, |_| is_withheld);
            self.due_by(now.steady);
        }
    }

    pub fn set_watts(&mut self, now: Now, watts: Option<f32>) {
        if std::mem::replace(&mut self.watts, watts) != watts {
            self.due_by(now.steady + SOON);
        }
    }

    pub fn readied(&mut self, now: Now, run: RunId) {
        if self.is_running(run) && !self.ready.contains_key(&run) {
            self.ready.insert(run, News::new(run));
            self.due_by(now.steady);
        }
    }

    pub fn surveyed(&mut self, now: Now, survey: Survey) {
        self.survey = Some(News::new(survey));
        self.due_by(now.steady);
    }

    pub fn gauged(&mut self, now: Now, gauge: Gauge, urgency: Urgency) {
        if !self.is_running(gauge.run) {
            return;
        }
        self.gauges.insert(gauge.run, News::new(gauge));
        let used = self.gauges.values().fold(0_u64, |sum, gauge| sum.saturating_add(gauge.latest.used.0));
        if urgency == Urgency::Now || (used > self.profile.capacity.memory.0 && self.gauges.len() > 1) {
            self.due_by(now.steady);
        } else if urgency == Urgency::Soon {
            self.due_by(now.steady + SOON);
        }
    }

    /// The server is told for as long as it lasts, since each telling may evict only one task.
    pub fn set_out_of_memory(&mut self, now: Now, is_out_of_memory: bool) {
        self.is_out_of_memory = is_out_of_memory;
        if is_out_of_memory {
            self.due_by(now.steady);
        }
    }

    /// No more work is begun. What runs goes on.
    pub fn stop(&mut self, now: Now) {
        self.is_stopping = true;
        self.give_back(now, |_| true);
        self.due = Some(now.steady);
    }

    /// The pause after a failure is never cut short.
    fn due_by(&mut self, at: Instant) {
        let is_backing_off = self.owes_hello && self.in_flight.is_none();
        self.due = Some(self.due.map_or(at, |due| if is_backing_off { due } else { due.min(at) }));
    }
}

fn ended_run(report: &Report) -> Option<RunId> {
    if let Report::Ended(ended) = report { Some(ended.run) } else { None }
}

fn weight(report: &Report) -> usize {
    let length = |stream: &Captured| if let Captured::Small(bytes) = stream { bytes.0.len() } else { 0 };
    match report {
        Report::Ended(ended) => REPORT_BYTES + length(&ended.stdout) + length(&ended.stderr),
        _ => REPORT_BYTES,
    }
}
