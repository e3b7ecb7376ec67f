//! What a job's place in the queue is made from.

use std::cmp::Reverse;

use dandori_model::{JobId, Moment, Span};

use crate::Need;
use crate::guess::mean;

/// A wait is no worse for a run of a second than for one of about so many.
const BRIEF: f64 = 10.0;
/// From 0, which orders by the mean time, to 1, which orders by the harmonic mean.
const WEIGHT_OF_SHORT_RUNS: f64 = 0.3;

/// A job's claim to a place in the queue. Ids are taken to grow in the order of submission.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub(crate) priority: Reverse<i32>,
    pub(crate) job: JobId,
    pub(crate) submitted: Option<Moment>,
    pub(crate) length: Option<Span>,
}

impl Rank {
    /// By priority, and then in the order of submission.
    pub fn new(priority: i32, job: JobId) -> Self {
        Self { priority: Reverse(priority), job, submitted: None, length: None }
    }

    /// By priority. Then a job goes ahead of larger ones that were submitted not long before it.
    pub fn learned(priority: i32, job: JobId, submitted: Moment, need: &Need) -> Self {
        Self { submitted: Some(submitted), length: need.seconds().map(length), ..Self::new(priority, job) }
    }
}

/// A wait hurts a short run most, so a task that may well end at once counts as shorter than its mean.
fn length(seconds: [f64; 10]) -> Span {
    let harmonic_mean = mean(seconds.map(|time| (time + BRIEF).recip())).recip();
    Span::from_seconds(mean(seconds) * (harmonic_mean / (mean(seconds) + BRIEF)).powf(WEIGHT_OF_SHORT_RUNS))
}

/// A waiting job's place in the queue. Lower goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub priority: Reverse<i32>,
    pub turn: Ticks,
    /// Among equal turns. It is from the id of the job whose place this was at first.
    pub tie: u32,
    pub job: JobId,
}

impl Place {
    pub const LAST: Self =
        Self { priority: Reverse(i32::MIN), turn: Ticks::MAX, tie: u32::MAX, job: JobId(u64::MAX) };
}

/// Time on the queue's own clock.
pub(crate) type Ticks = u64;
