//! Which runs go into pilots, which pilots to have, and when to let them go. It does no I/O and reads no clock.
//!
//! A run waits here, and not in a pilot that is still queued, so it goes to whichever pilot has room first.

mod sizing;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use dandori_model::bridge::Machines;
use dandori_model::{JobId, RunId, Size, Span};

use crate::allocation::HOLD;

/// A longer task gains little from sharing a job.
const SHORT: Duration = Duration::from_secs(120);
/// Fewer are as quick one by one.
const MANY: u64 = 8;
/// Runs that come within this time are judged together.
const GATHER: Duration = Duration::from_millis(50);
const REVIEW: Duration = Duration::from_secs(1);
/// How long a job, and the forwarding of a short run, are remembered.
const MEMORY: Duration = Duration::from_secs(60);
/// So much work is queued in a pilot, so that its cores do not wait for the bridge.
const AHEAD: Duration = Duration::from_millis(500);
/// No task counts as shorter.
const SHORTEST: Duration = Duration::from_millis(10);
/// Bounds a pilot's files.
const RUNS_OF_A_PILOT: u64 = 250_000;
/// After a rejection, or this many deaths in a row, no pilot is submitted for [`BAN`].
const DEATHS: u32 = 2;
const BAN: Duration = Duration::from_secs(600);

pub type PilotId = u64;

#[derive(Debug, Clone, Default)]
pub struct Terms {
    /// Besides these, those that near their end may finish what they have.
    pub most: usize,
    pub idle: Duration,
    pub machines: Vec<Machines>,
    pub longest_lease: Option<Span>,
}

/// Of a run that may be cut off, and that needs only a part of one machine.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Need {
    pub job: JobId,
    pub cpus: u32,
    pub memory: Option<Size>,
    /// The most that it may take.
    pub time: Option<Span>,
    pub expected: Option<Span>,
    pub followers: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shape {
    pub cpus: u32,
    /// `None` where the system does not count it.
    pub memory: Option<Size>,
    pub lease: Span,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Decision {
    /// The run gets a job of its own.
    Forward(RunId),
    Submit(PilotId, Shape),
    Feed(PilotId, RunId),
    /// It has no run, and is forgotten here.
    Release(PilotId),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Parting {
    /// Its time was up, or it had nothing to do.
    Orderly,
    Died,
    Rejected,
}

pub struct Pilots {
    pub terms: Terms,
    next_id: PilotId,
    pilots: BTreeMap<PilotId, Pilot>,
    waiting: VecDeque<(RunId, Need)>,
    sweeps: BTreeMap<JobId, Sweep>,
    /// When the last few short runs were forwarded for being too few.
    stragglers: VecDeque<Instant>,
    deaths: u32,
    banned_until: Option<Instant>,
    review_at: Option<Instant>,
}

struct Pilot {
    shape: Shape,
    started: Option<Instant>,
    /// With when each began.
    runs: BTreeMap<RunId, (Need, Option<Instant>)>,
    fed: u64,
    /// The time of the run that it was made for. With less left, it makes way for a successor.
    made_for: Span,
    is_draining: bool,
    /// When it last began or ended a run, or was waited for.
    useful_at: Instant,
}

/// What is known of a job's runs.
struct Sweep {
    followers: u64,
    took: Option<Duration>,
    seen: Instant,
}

impl Pilot {
    fn time_left(&self, now: Instant) -> Span {
        self.shape.lease - self.started.map_or(Span::ZERO, |started| (now - started + HOLD).into())
    }

    /// How many such runs it holds at once.
    fn slots(&self, need: &Need) -> u64 {
        let by_memory = self.shape.memory.zip(need.memory).and_then(|(all, each)| all.0.checked_div(each.0));
        u64::from(self.shape.cpus / need.cpus.max(1)).min(by_memory.unwrap_or(u64::MAX))
    }

    fn has_room(&self, need: &Need) -> bool {
        let needs = || self.runs.values().map(|(need, _)| need).chain([need]);
        let memory = || needs().flat_map(|need| need.memory).fold(Size::ZERO, |sum, each| sum + each);
        self.runs.len() < self.shape.cpus as usize
            && needs().map(|need| u64::from(need.cpus)).sum::<u64>() <= self.shape.cpus.into()
            && self.shape.memory.is_none_or(|all| memory() <= all)
    }

    /// Its runs turned out to be long.
    fn is_clogged(&self, now: Instant) -> bool {
        !self.runs.is_empty() && now - self.useful_at > SHORT
    }

    fn is_spent(&self, now: Instant) -> bool {
        self.is_draining || self.time_left(now) < self.made_for
    }
}

impl Pilots {
    /// Ids go up from `first_id`.
    pub fn new(terms: Terms, first_id: PilotId) -> Self {
        Self {
            terms,
            next_id: first_id,
            pilots: BTreeMap::new(),
            waiting: VecDeque::new(),
            sweeps: BTreeMap::new(),
            stragglers: VecDeque::new(),
            deaths: 0,
            banned_until: None,
            review_at: None,
        }
    }

    /// Returns whether the run is taken. A [`Decision`] then names it, unless it is withdrawn.
    pub fn offer(&mut self, now: Instant, run: RunId, need: Need) -> bool {
        let is_known = need.expected.is_some() || self.sweeps.contains_key(&need.job);
        let is_short = self.duration(&need).is_none_or(|duration| duration <= SHORT);
        let is_worthwhile = is_short && (is_known || need.followers.saturating_add(1) >= MANY);
        if self.terms.most == 0 || !is_worthwhile || self.terms.largest(&need).is_none() {
            return false;
        }
        let sweep = self.sweeps.entry(need.job).or_insert(Sweep { followers: 0, took: None, seen: now });
        (sweep.followers, sweep.seen) = (need.followers, now);
        self.waiting.push_back((run, need));
        self.review_by(now + GATHER);
        true
    }

    /// Returns whether it waited here.
    pub fn withdraw(&mut self, run: RunId) -> bool {
        let place = self.waiting.iter().position(|(waiting, _)| *waiting == run);
        place.and_then(|place| self.waiting.remove(place)).is_some()
    }

    pub fn waiting(&self) -> impl Iterator<Item = RunId> {
        self.waiting.iter().map(|(run, _)| *run)
    }

    /// Takes over a pilot of an earlier bridge, with the runs that it was given.
    pub fn adopt(&mut self, now: Instant, id: PilotId, shape: Shape, runs: Vec<(RunId, Need)>) {
        let (runs, made_for) =
            (runs.into_iter().map(|(run, need)| (run, (need, None))).collect(), Span::ZERO);
        let pilot =
            Pilot { shape, started: None, runs, fed: 0, made_for, is_draining: false, useful_at: now };
        self.pilots.insert(id, pilot);
        self.next_id = self.next_id.max(id.saturating_add(1));
        self.review_by(now + GATHER);
    }

    /// It has been running for `age`.
    pub fn started(&mut self, now: Instant, id: PilotId, age: Span) {
        if let Some(pilot) = self.pilots.get_mut(&id) {
            (pilot.started, pilot.useful_at) = (Some(now), now);
            pilot.shape.lease = pilot.shape.lease - age;
            self.review_by(now + GATHER);
        }
    }

    pub fn began(&mut self, now: Instant, id: PilotId, run: RunId) {
        if let Some(pilot) = self.pilots.get_mut(&id) {
            pilot.runs.entry(run).and_modify(|(_, began)| *began = Some(now));
            pilot.useful_at = now;
        }
    }

    /// The run has ended after `took`, or has been given back.
    pub fn left(&mut self, now: Instant, id: PilotId, run: RunId, took: Option<Duration>) {
        let Some(pilot) = self.pilots.get_mut(&id) else { return };
        let (Some((need, _)), Some(took)) = (pilot.runs.remove(&run), took) else { return };
        pilot.useful_at = now;
        if let Some(sweep) = self.sweeps.get_mut(&need.job) {
            (sweep.took, sweep.seen) = (Some(sweep.took.map_or(took, |mean| (mean * 7 + took) / 8)), now);
        }
    }

    /// It takes no more runs. What becomes of those that it has is not decided here.
    pub fn parted(&mut self, now: Instant, id: PilotId, parting: Parting) {
        if self.pilots.remove(&id).is_none() {
            return;
        }
        self.deaths = if parting == Parting::Died { self.deaths + 1 } else { 0 };
        if parting == Parting::Rejected || self.deaths >= DEATHS {
            self.banned_until = Some(now + BAN);
        }
        self.review_by(now);
    }

    /// When [`Self::decide`] should next be called, if nothing else happens.
    pub fn deadline(&self) -> Option<Instant> {
        self.review_at
    }

    pub fn decide(&mut self, now: Instant) -> Vec<Decision> {
        let mut decisions = self.feed(now);
        if self.review_at.take_if(|at| *at <= now).is_some() {
            self.review(now, &mut decisions);
            if !self.pilots.is_empty() || !self.sweeps.is_empty() {
                self.review_by(now + REVIEW);
            }
        }
        decisions
    }

    fn review_by(&mut self, at: Instant) {
        self.review_at = Some(self.review_at.map_or(at, |earlier| earlier.min(at)));
    }

    /// What was measured here counts for more than what was expected.
    fn duration(&self, need: &Need) -> Option<Duration> {
        let took = self.sweeps.get(&need.job).and_then(|sweep| sweep.took);
        took.or(need.expected.map(Duration::from)).map(|duration| duration.max(SHORTEST))
    }

    fn suits(&self, now: Instant, pilot: &Pilot, need: &Need) -> bool {
        !pilot.is_draining && pilot.slots(need) > 0 && self.terms.time_for(need) <= pilot.time_left(now)
    }

    /// A run that finds no place keeps later ones out of the pilots that suit it, so that wide runs do not starve.
    fn feed(&mut self, now: Instant) -> Vec<Decision> {
        let mut open = Vec::from_iter(self.pilots.iter().filter(|it| it.1.started.is_some()).map(|it| *it.0));
        let (mut decisions, mut place) = (Vec::new(), 0);
        while !open.is_empty()
            && let Some(&(run, need)) = self.waiting.get(place)
        {
            let pilots = open.iter().filter_map(|id| Some((*id, self.pilots.get(id)?)));
            let suited = Vec::from_iter(pilots.filter(|(_, pilot)| self.suits(now, pilot, &need)));
            let depth = self.duration(&need).map_or(0.0, |it| AHEAD.div_duration_f64(it));
            let load = |pilot: &Pilot| (pilot.runs.len() + 1) as f64 / pilot.slots(&need) as f64;
            let is_brisk = |pilot: &Pilot| now - pilot.useful_at <= 2 * AHEAD && load(pilot) <= 1.0 + depth;
            let brisk = suited.iter().filter(|(_, pilot)| depth > 0.0 && is_brisk(pilot));
            let roomy = suited.iter().find(|(_, pilot)| pilot.has_room(&need));
            let chosen =
                roomy.or_else(|| brisk.min_by(|a, b| load(a.1).total_cmp(&load(b.1)))).map(|it| it.0);
            let Some(id) = chosen else {
                open.retain(|id| suited.iter().all(|(other, _)| other != id));
                place += 1;
                continue;
            };
            self.waiting.remove(place);
            self.pilots.entry(id).and_modify(|pilot| {
                if pilot.runs.is_empty() {
                    pilot.useful_at = now;
                }
                pilot.runs.insert(run, (need, None));
                pilot.fed += 1;
                pilot.is_draining |= pilot.fed >= RUNS_OF_A_PILOT;
            });
            decisions.push(Decision::Feed(id, run));
        }
        decisions
    }
}
