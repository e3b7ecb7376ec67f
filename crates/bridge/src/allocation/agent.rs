//! The main loop of the agent in an allocation.

use std::collections::{HashMap, VecDeque};
use std::fs::OpenOptions;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use dandori_agent::crew::{self, Crew};
use dandori_agent::protocol::{Command, Notice, Outcome, STREAMS};
use dandori_agent::wall_clock;
use dandori_batch::Allocation;
use dandori_model::wire::{Assignment, Begun, Course, Ending, JobLaunch, Steering};
use dandori_model::{JobId, RunId, Size, Span};

use super::folder::{Folder, refresh};
use super::lines::{Reader, Writer};
use super::messages::{Charter, Cut, Order, Report, Role};
use super::results::Results;
use super::say;
use super::setting::Setting;
use super::signals::Signals;
use super::watch::{Pace, Watch};

/// A run that has found no room for this long was misjudged, and is given back.
pub const HOLD: Duration = Duration::from_secs(3);
/// Between looks at the orders.
const PILOT_PAUSE: Duration = Duration::from_millis(250);
const SINGLE_PAUSE: Duration = Duration::from_secs(2);
/// A lease ends at least this long before the job's time, however long its login scripts took.
const LAST_WORDS: Span = Span::seconds(5);

pub struct Agent {
    charter: Charter,
    folder: Folder,
    setting: Setting,
    crew: Crew,
    signals: Signals,
    watch: Watch,
    pace: Pace,
    orders: Reader,
    reports: Writer,
    /// Reported as ended, and still in their keepers' journals.
    unforgotten: Vec<RunId>,
    launches: HashMap<JobId, Launch>,
    queue: VecDeque<Waiting>,
    running: HashMap<RunId, Running>,
    results: Results,
    cut: Option<Cut>,
    is_closing: bool,
    lease_ends: Option<Instant>,
    busy_at: Instant,
    pulse_at: Instant,
}

struct Launch {
    given: Arc<JobLaunch>,
    adapted: Option<Arc<JobLaunch>>,
}

struct Waiting {
    launch: Arc<JobLaunch>,
    is_staged: bool,
    assignment: Assignment,
    until: Instant,
}

struct Running {
    begun: Begun,
    cpus: u32,
    steering: Steering,
}

impl Agent {
    pub fn new(allocation: Allocation, charter: Charter, folder: Folder, signals: Signals) -> Result<Self> {
        let (now, watch, mut reports) = (Instant::now(), Watch::new(), Writer::new(folder.reports()));
        watch.add(&folder.orders());
        reports.push(&Report::Arrived { id: allocation.id.clone(), at: wall_clock() });
        let left = allocation.ends.map_or(Span::MAX, |ends| ends - wall_clock() - LAST_WORDS);
        let shared_folders = charter.shared_folders.iter().map(|it| it.as_path().into()).collect();
        let setting = Setting::new(allocation, &charter, &folder).context("cannot write the host file")?;
        Ok(Self {
            crew: Crew::new(folder.spool(), charter.site.clone(), shared_folders, setting.defers_to_slurm())?,
            setting,
            pace: Pace::new(now),
            orders: Reader::new(folder.orders()),
            unforgotten: Vec::new(),
            launches: HashMap::new(),
            queue: VecDeque::new(),
            running: HashMap::new(),
            results: Results::default(),
            cut: None,
            is_closing: false,
            lease_ends: charter.lease.map(|lease| now + Duration::from(lease.min(left))),
            busy_at: now,
            pulse_at: now + Duration::from(charter.pulse),
            charter,
            folder,
            signals,
            watch,
            reports,
        })
    }

    pub fn work(mut self) -> Result<()> {
        let (mut notices, mut has_left, mut has_complained) = (Vec::new(), false, false);
        loop {
            let now = Instant::now();
            self.heed_signals(now);
            notices.into_iter().for_each(|notice| self.notice(now, notice));
            self.read_orders(now)?;
            self.keep_time(now);
            self.begin_what_fits(now);
            for report in self.results.take(now, self.cut) {
                if let Report::Ended(outcome, _) = &report {
                    self.unforgotten.push(outcome.ended.run);
                }
                self.reports.push(&report);
            }
            if !has_left && self.is_closing && self.running.is_empty() && self.results.deadline().is_none() {
                self.reports.push(&Report::Left);
                has_left = true;
            }
            match self.reports.flush() {
                Ok(()) if has_left => return Ok(()),
                Ok(()) => self.crew.forget(std::mem::take(&mut self.unforgotten)),
                Err(error) if !std::mem::replace(&mut has_complained, true) => {
                    say(&format!("cannot write to {}: {error}", self.folder.reports().display()));
                }
                Err(_) => {}
            }
            let timers = [self.lease_ends, self.results.deadline(), self.queue.front().map(|it| it.until)];
            let deadline = timers.into_iter().flatten().fold(self.pace.next.min(self.pulse_at), Instant::min);
            let bells = Vec::from_iter(self.watch.signal().into_iter().chain([self.signals.as_fd()]));
            notices = self.crew.wait(&bells, deadline);
        }
    }

    fn is_single(&self) -> bool {
        matches!(self.charter.role, Role::Single { .. })
    }

    fn heed_signals(&mut self, now: Instant) {
        let heard = self.signals.take();
        if heard.forewarning {
            self.results.forewarn(now);
        }
        if heard.notice && self.cut.is_none() {
            self.reports.push(&Report::Interrupted);
            self.cut_short(Cut::System);
        }
    }

    fn keep_time(&mut self, now: Instant) {
        if self.lease_ends.take_if(|at| *at <= now).is_some() && self.cut.is_none() {
            self.cut_short(Cut::Lease);
        }
        if self.pulse_at <= now {
            self.pulse_at = now + Duration::from(self.charter.pulse);
            self.reports.push(&Report::Pulse(wall_clock()));
        }
        if !self.running.is_empty() || !self.queue.is_empty() {
            self.busy_at = now;
        }
        if now - self.busy_at > Duration::from(self.charter.patience) {
            self.close();
        }
    }

    fn cut_short(&mut self, cut: Cut) {
        self.cut = Some(cut);
        self.close();
        for (&run, running) in &self.running {
            let steering = Steering { course: Course::Stop, ..running.steering };
            self.crew.tell(run, &Command::Steer { run, steering });
        }
    }

    fn close(&mut self) {
        if !std::mem::replace(&mut self.is_closing, true) {
            self.reports.push(&Report::Closing);
        }
        self.give_back(|_| true);
    }

    fn give_back(&mut self, is_unwanted: impl Fn(&Waiting) -> bool) {
        let before = self.queue.len();
        for waiting in self.queue.iter().filter(|it| is_unwanted(it)) {
            self.reports.push(&Report::Returned(waiting.assignment.run));
        }
        self.queue.retain(|waiting| !is_unwanted(waiting));
        self.is_closing |= self.is_single() && self.queue.len() < before;
    }

    fn read_orders(&mut self, now: Instant) -> Result<()> {
        if self.watch.take().is_empty() && now < self.pace.next {
            return Ok(());
        }
        let mut has_found = false;
        loop {
            match self.orders.read() {
                Ok(orders) if orders.is_empty() => break,
                Ok(orders) => orders.into_iter().for_each(|order| self.obey(now, order)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    bail!("{} has been removed, so no result could be told", self.folder.path().display())
                }
                Err(_) => break,
            }
            has_found = true;
        }
        self.pace.looked(now, has_found, if self.is_single() { SINGLE_PAUSE } else { PILOT_PAUSE });
        Ok(())
    }

    fn obey(&mut self, now: Instant, order: Order) {
        match order {
            Order::Launch(given) => _ = self.launches.insert(given.job, Launch { given, adapted: None }),
            Order::Clear => self.launches.clear(),
            Order::Start { mut assignment, staged_in } => {
                let Some(launch) = self.launches.get_mut(&assignment.job).filter(|_| !self.is_closing) else {
                    return self.reports.push(&Report::Returned(assignment.run));
                };
                if self.setting.is_whole {
                    assignment.cpus = assignment.cpus.max(crew::cpus());
                }
                let threads = match self.charter.role {
                    Role::Single { ranks: Some(ranks), .. } => Some((assignment.cpus / ranks.max(1)).max(1)),
                    _ => None,
                };
                let adapt = |folder| self.setting.adapt(&launch.given, folder, threads);
                let launch = match &staged_in {
                    Some(folder) => adapt(Some(folder.as_path())),
                    None => Arc::clone(launch.adapted.get_or_insert_with(|| adapt(None))),
                };
                let is_staged = staged_in.is_some();
                self.queue.push_back(Waiting { launch, is_staged, assignment, until: now + HOLD });
            }
            Order::Withdraw(run) => self.give_back(|it| it.assignment.run == run),
            Order::Steer(run, steering) => match self.running.get_mut(&run) {
                Some(running) => {
                    running.steering = steering;
                    self.crew.tell(run, &Command::Steer { run, steering });
                }
                None if steering.course == Course::Stop => self.give_back(|it| it.assignment.run == run),
                None => {
                    let waiting = self.queue.iter_mut().find(|it| it.assignment.run == run);
                    waiting.into_iter().for_each(|it| it.assignment.steering = steering);
                }
            },
            Order::Step(run, step) => self.crew.tell(run, &Command::Step { run, step }),
            Order::Signal(run, signal) => self.crew.tell(run, &Command::Signal { run, signal }),
            Order::Input(run, fetched) => {
                let spool = self.folder.spool();
                [spool.folder(), &spool.input(run)].into_iter().for_each(refresh);
                self.crew.tell(run, &Command::Input { run, fetched });
            }
            Order::Leave => self.close(),
        }
    }

    fn has_room_for(&self, assignment: &Assignment) -> bool {
        let Role::Pilot { cpus, memory, .. } = self.charter.role else { return true };
        let taken = self.running.values().map(|it| (it.cpus, it.steering.memory));
        let add = |sum: (u32, Size), (cpus, memory): (u32, Option<Size>)| {
            (sum.0 + cpus, sum.1 + memory.unwrap_or_default())
        };
        let wanted = taken.chain([(assignment.cpus, assignment.steering.memory)]).fold((0, Size::ZERO), add);
        wanted.0 <= cpus && memory.is_none_or(|memory| wanted.1 <= memory)
    }

    fn begin_what_fits(&mut self, now: Instant) {
        while self.queue.front().is_some_and(|it| self.has_room_for(&it.assignment))
            && let Some(Waiting { launch, is_staged, assignment, .. }) = self.queue.pop_front()
        {
            let begun = Begun { run: assignment.run, job: assignment.job, at: wall_clock() };
            let running = Running { begun, cpus: assignment.cpus, steering: assignment.steering };
            self.running.insert(begun.run, running);
            self.reports.push(&Report::Started(begun.run, begun.at));
            self.is_closing |= self.is_single();
            if is_staged {
                self.crew.unprepare(begun.job);
            }
            self.crew.start(&launch, assignment).into_iter().for_each(|notice| self.notice(now, notice));
        }
        if self.queue.front().is_some_and(|it| it.until <= now) {
            self.give_back(|it| it.until <= now);
        }
    }

    fn notice(&mut self, now: Instant, notice: Notice) {
        match notice {
            Notice::Greeting | Notice::Ready(_) => {}
            Notice::Refused { run, problem } => {
                let Some(running) = self.running.get(&run) else { return };
                let problem = problem.unwrap_or_else(|| "its keeper process was killed".into());
                self.notice(now, Notice::Ended(Outcome::unstarted(running.begun, Ending::Lost { problem })));
                self.close();
            }
            Notice::Trouble(problem) => say(&problem),
            Notice::Output(run) => {
                // The keeper holds its files open, and NFS sends their pages when any writer closes one.
                for stream in STREAMS {
                    OpenOptions::new().append(true).open(self.folder.spool().output(run, stream)).ok();
                }
                self.reports.push(&Report::Output(run));
            }
            Notice::Fed { run, length } => self.reports.push(&Report::Fed(run, length)),
            Notice::Memory(gauge, urgency) => self.reports.push(&Report::Memory(gauge, urgency)),
            Notice::Sampled(sampled) => self.reports.push(&Report::Sampled(sampled)),
            Notice::Ended(outcome) => {
                if self.running.remove(&outcome.ended.run).is_some() {
                    self.results.add(now, outcome);
                    self.busy_at = now;
                    self.pace.quicken(now);
                }
            }
        }
    }
}
