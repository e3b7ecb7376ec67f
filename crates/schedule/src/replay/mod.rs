//! Plays a log of past jobs through the scheduler again, on one pool of equal processors that starts empty.
//! The log's own waits, and memory, play no part. [`site`] replays on real nodes and licences.

mod outcome;
mod policy;
mod pool;
mod power;
pub mod site;
mod trading;

use dandori_model::Span;
use dandori_model::learn::PastJob;

pub use outcome::{Dropped, Outcome, Simulated};
pub use policy::Policy;
pub use power::{Power, Sleeping};
pub use trading::{Mark, Trading};

/// How the machine is run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Way {
    pub policy: Policy,
    pub power: Power,
    pub trading: Option<Trading>,
}

impl From<Policy> for Way {
    fn from(policy: Policy) -> Self {
        let power =
            Power { sleeping: Sleeping::Never, sleep_after: Span::ZERO, boot: Span::ZERO, idle_draw: 1.0 };
        Self { policy, power, trading: None }
    }
}

/// What becomes of jobs that state no time limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unlimited {
    /// As studies of the Standard Workload Format do, since EASY is not defined for them.
    Drop,
    Keep,
}

/// Leaves out jobs with no time limit. A run that is longer than its limit is cut off there.
pub fn replay(jobs: &[PastJob], processors: u32, policy: Policy) -> Outcome {
    replay_with(jobs, processors, policy, Unlimited::Drop)
}

pub fn replay_with(jobs: &[PastJob], processors: u32, way: impl Into<Way>, unlimited: Unlimited) -> Outcome {
    let (mut kept, mut dropped) = (Vec::new(), Dropped::default());
    for job in jobs {
        if job.description.cpus == 0 || pool::run_time(job).as_micros() == 0 {
            dropped.empty += 1;
        } else if job.description.time_limit.is_none() && unlimited == Unlimited::Drop {
            dropped.no_limit += 1;
        } else if job.description.cpus > processors {
            dropped.too_wide += 1;
        } else {
            kept.push(job);
        }
    }
    kept.sort_by_key(|job| job.submitted);
    Outcome { dropped, ..pool::play(&kept, processors, way.into()) }
}
