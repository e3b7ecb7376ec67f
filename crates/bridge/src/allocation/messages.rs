//! What a bridge and the agent in one of its allocations write to each other.
//!
//! The agent may be older than the bridge. Fields and messages may be added, since each side skips what it does not
//! know.

use std::sync::Arc;

use dandori_agent::protocol::{Fetched, Outcome, Site, Urgency};
use dandori_batch::Id;
use dandori_model::wire::{Assignment, Gauge, JobLaunch, Sampled, Signal, Steering};
use dandori_model::{Moment, OsText, RunId, Size, Span, StepId};
use serde::{Deserialize, Serialize};

/// What an allocation is for. It never changes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Charter {
    pub role: Role,
    /// The time that the system was asked for.
    pub time: Option<Span>,
    /// After this long the agent ends what it has. The system's own limit may come with no grace and no record.
    pub lease: Option<Span>,
    /// An agent that has had no run for this long takes its bridge for dead, and leaves.
    pub patience: Span,
    /// The time between the agent's signs of life.
    pub pulse: Span,
    pub site: Site,
    pub shared_folders: Vec<OsText>,
    /// The copy of dandori that it runs.
    pub binary: OsText,
    /// By the bridge's clock.
    pub made: Moment,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It has one run, and ends with it.
    Single { is_whole: bool, is_parallel: bool, ranks: Option<u32> },
    /// It takes runs until it is told to leave.
    Pilot { cpus: u32, memory: Option<Size> },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// For the job's runs that follow.
    Launch(Arc<JobLaunch>),
    /// No later run needs the launches so far.
    Clear,
    /// Begin it as soon as there is room.
    Start {
        assignment: Assignment,
        staged_in: Option<OsText>,
    },
    /// Give it back if it has not begun.
    Withdraw(RunId),
    Steer(RunId, Steering),
    Step(RunId, StepId),
    Signal(RunId, Signal),
    Input(RunId, Fetched),
    /// Begin nothing more, and end with the last run.
    Leave,
}

/// Moments are by the compute node's clock.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// The first. The agent has claimed the folder.
    Arrived {
        id: Id,
        at: Moment,
    },
    /// A sign of life.
    Pulse(Moment),
    Started(RunId, Moment),
    Output(RunId),
    Fed(RunId, u64),
    Memory(Gauge, Urgency),
    Sampled(Sampled),
    Returned(RunId),
    /// With a cut, the outcome's ending says only how the program took it.
    Ended(Box<Outcome>, Option<Cut>),
    /// The agent begins nothing more.
    Closing,
    /// The system has given notice that it is ending the job.
    Interrupted,
    /// The last. A run that has not been reported started never will be.
    Left,
}

/// Why an agent ends its runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cut {
    Lease,
    /// Only the system can say why.
    System,
}
