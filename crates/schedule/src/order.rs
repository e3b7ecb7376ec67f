//! Gives each job its turn: the queue's clock at its submission, plus a handicap that grows with its size.
//! So small jobs go first (Carastan-Santos et al., 2019), but only for a while, and a turn never changes.
//!
//! The clock counts rounds. A round passes in the time of a typical job, and also as jobs arrive, so that the
//! same rule suits jobs of a second and jobs of a day, and no burst of them can bury a large one.

use std::collections::BTreeMap;

use dandori_model::{JobId, Moment};

use crate::guess::mean;
use crate::rank::{Place, Ticks};
use crate::{Rank, Waiting};

const TICKS_IN_A_ROUND: f64 = 1024.0;
/// The handicap for being twice as large.
const ROUNDS_IN_A_DOUBLING: f64 = 3.75;
/// How far the clock moves as a clusterful arrives: jobs for every core of the cluster.
const ROUNDS_IN_A_CLUSTERFUL: f64 = 0.5;
/// The typical job is the mean over about this many clusterfuls.
const CLUSTERFULS_REMEMBERED: f64 = 100.0;
/// However quick the jobs are, a person takes a moment to submit the next.
const SHORTEST_ROUND_SECONDS: f64 = 2.0;
/// Sizes within a factor of two may differ only by the estimator's noise.
const ALIKE: u8 = Grade::IN_A_DOUBLING;

/// Added to every run time before sizes are compared: starting a process varies by about as much.
const NOISE_SECONDS: f64 = 0.25;
/// Width beyond this part of the cluster adds no handicap. Such a job also has to wait for room to drain.
const WIDEST: f64 = 0.25;

/// A task's size in cores times seconds, on a logarithmic scale.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Grade(u8);

impl Grade {
    const IN_A_DOUBLING: u8 = 2;

    fn of(waiting: &Waiting, cluster_cpus: u64) -> Option<Self> {
        let width = cores(waiting).min(cluster_cpus as f64 * WIDEST).max(1.0);
        let size = width * (1.0 + waiting.rank.length?.as_seconds() / NOISE_SECONDS);
        Some(Self((size.log2() * f64::from(Self::IN_A_DOUBLING)) as u8))
    }
}

/// Where a job stands, and what the clock read when it came.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ticket {
    pub rank: Rank,
    grade: Option<Grade>,
    arrival: Ticks,
    turn: Ticks,
    tie: u32,
}

/// What two jobs exchange in a trade.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stand {
    pub turn: Ticks,
    pub tie: u32,
}

pub(crate) fn tie_of(job: JobId) -> u32 {
    job.0 as u32
}

impl Ticket {
    pub fn stand(&self) -> Stand {
        Stand { turn: self.turn, tie: self.tie }
    }

    pub fn at(self, Stand { turn, tie }: Stand) -> Self {
        Self { turn, tie, ..self }
    }

    /// In the same place.
    pub fn with_rank(self, rank: Rank) -> Self {
        Self { rank, ..self }
    }

    pub fn place(&self) -> Place {
        Place { priority: self.rank.priority, turn: self.turn, tie: self.tie, job: self.rank.job }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Order {
    rounds: f64,
    last_submitted: Option<Moment>,
    /// Fading sums over guessed jobs, of their clusterfuls and of those times their seconds.
    seen: f64,
    seen_seconds: f64,
    /// The turn of the latest job of each grade.
    latest: BTreeMap<Grade, Ticks>,
}

impl Order {
    /// For a job that was submitted after all that wait. `last` is the last turn at its priority.
    pub fn ticket(&mut self, waiting: &Waiting, cluster_cpus: u64, last: Option<Ticks>) -> Ticket {
        let (rank, clusterfuls) = (waiting.rank, clusterfuls(waiting, cluster_cpus));
        self.advance(waiting, clusterfuls.min(1.0));
        let (grade, arrival) = (Grade::of(waiting, cluster_cpus), ticks(self.rounds));
        let own = grade.map_or(arrival, |grade| self.behind_its_like(grade, arrival + handicap(grade)));
        // Nothing says that an unknown job is small, and a long array is a stream in itself.
        let may_pass = grade.is_some() && (clusterfuls <= 1.0 || waiting.tasks == 1);
        let turn = last.filter(|_| !may_pass).map_or(own, |last| own.max(last));
        Ticket { rank, grade, arrival, turn, tie: tie_of(rank.job) }
    }

    /// For a job that comes late, because it was held or waited for another. It arrives with the waiting job that
    /// was submitted `after` it.
    pub fn late_ticket(
        waiting: &Waiting,
        cluster_cpus: u64,
        before: Option<Ticket>,
        after: Ticket,
    ) -> Ticket {
        let (rank, grade, arrival) = (waiting.rank, Grade::of(waiting, cluster_cpus), after.arrival);
        let keeps_order = |other: &Ticket| {
            let grades = grade.zip(other.grade);
            other.rank.priority == rank.priority
                && (waiting.tasks > 1 || grades.is_none_or(|(a, b)| a.0.abs_diff(b.0) <= ALIKE))
        };
        let latest = Some(after).filter(keeps_order).map_or(Ticks::MAX, |after| after.turn);
        let earliest = before.filter(keeps_order).map_or(0, |before| before.turn);
        Ticket {
            rank,
            grade,
            arrival,
            turn: (arrival + grade.map_or(0, handicap)).max(earliest).min(latest),
            tie: tie_of(rank.job),
        }
    }

    fn advance(&mut self, waiting: &Waiting, clusterfuls: f64) {
        self.rounds += clusterfuls * ROUNDS_IN_A_CLUSTERFUL;
        if let Some((submitted, last)) = waiting.rank.submitted.zip(self.last_submitted) {
            let typical = self.seen_seconds / self.seen;
            self.rounds += (submitted - last).as_seconds() / SHORTEST_ROUND_SECONDS.max(typical);
        }
        self.last_submitted = self.last_submitted.max(waiting.rank.submitted);
        if let Some(seconds) = waiting.need.seconds() {
            let kept = (-clusterfuls / CLUSTERFULS_REMEMBERED).exp();
            self.seen = self.seen * kept + clusterfuls;
            self.seen_seconds = self.seen_seconds * kept + clusterfuls * mean(seconds);
        }
    }

    /// The limit keeps a chain of jobs, each like the next, from putting the smallest behind the largest.
    fn behind_its_like(&mut self, grade: Grade, own: Ticks) -> Ticks {
        let alike =
            self.latest.range(Grade(grade.0.saturating_sub(ALIKE))..=Grade(grade.0.saturating_add(ALIKE)));
        let turn = alike.fold(own, |turn, (_, &other)| turn.max(other)).min(own + handicap(Grade(ALIKE)));
        self.latest.insert(grade, turn);
        turn
    }
}

fn clusterfuls(waiting: &Waiting, cluster_cpus: u64) -> f64 {
    cores(waiting) * waiting.tasks as f64 / cluster_cpus.max(1) as f64
}

fn cores(waiting: &Waiting) -> f64 {
    f64::from(waiting.need.cpus) * f64::from(waiting.need.nodes.max(1))
}

fn handicap(grade: Grade) -> Ticks {
    Ticks::from(grade.0) * ticks(ROUNDS_IN_A_DOUBLING / f64::from(Grade::IN_A_DOUBLING))
}

fn ticks(rounds: f64) -> Ticks {
    (rounds * TICKS_IN_A_ROUND) as Ticks
}
