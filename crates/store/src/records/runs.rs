//! A task, its run, and the attempts that have ended.

use dandori_model::wire::{Course, Ended, Ending};
use dandori_model::{
    Attempt, Devices, JobId, Moment, NodeId, Request, Resources, RunId, Size, Span, State, Stream, Usage,
};
use serde::{Deserialize, Serialize};

use super::{is_never, never};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TaskRecord {
    pub job: JobId,
    pub index: u32,
    /// How many have begun.
    pub attempts: u32,
    /// Attempts that count against `retries`.
    pub failures: u32,
    /// Attempts that were lost with their node, or killed by its kernel for want of memory.
    pub losses: u32,
    pub phase: Phase,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Queued {
        held: bool,
        /// The run on a lost node. If the node returns while the task is still here, that run goes on.
        lost: Option<Run>,
    },
    Placed(Run),
    Ended(State),
}

impl Phase {
    pub const QUEUED: Self = Self::Queued { held: false, lost: None };

    pub fn state(self) -> State {
        match self {
            Self::Queued { held: true, .. } => State::Held,
            Self::Placed(run) if run.course == Course::Suspend && run.waits_behind_bridge() => State::Held,
            Self::Queued { held: false, .. } | Self::Placed(Run { started: None, .. }) => State::Queued,
            Self::Placed(Run { course: Course::Suspend, .. }) => State::Suspended,
            Self::Placed(_) => State::Running,
            Self::Ended(state) => state,
        }
    }

    /// The run that a node may have.
    pub fn run(self) -> Option<Run> {
        match self {
            Self::Queued { lost, .. } => lost,
            Self::Placed(run) => Some(run),
            Self::Ended(_) => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub node: NodeId,
    /// What is set aside for it.
    pub room: Resources,
    #[serde(default, skip_serializing_if = "Devices::is_empty")]
    pub devices: Devices,
    pub limits: Limits,
    pub course: Course,
    /// It has taken more memory than was first set aside for it.
    pub has_outgrown: bool,
    /// It is being stopped to make room, and not because its user said so.
    pub eviction: Option<Eviction>,
    /// It is suspended because a node's owner wants the machine, and not because its user said so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub yields_to_owner: bool,
    /// It was sent to a bridge and has been asked back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_withdrawn: bool,
    /// When it was sent to wait behind a bridge. Never, for any other.
    #[serde(default = "never", skip_serializing_if = "is_never")]
    pub forwarded: Moment,
    /// `None` while the node holds it ahead, or it waits behind a bridge.
    pub started: Option<Moment>,
    /// Time spent suspended, before `suspended_since`.
    pub paused: Span,
    pub suspended_since: Option<Moment>,
    /// How long its task had been free to start.
    #[serde(default)]
    pub waited: Span,
    /// When it was given up for lost. It is booked only once it is sure not to be found again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given_up: Option<Moment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saving: Option<Saving>,
}

impl Run {
    pub fn waits_behind_bridge(&self) -> bool {
        self.started.is_none() && self.forwarded != Moment::NEVER
    }

    pub fn is_cancelled(&self) -> bool {
        self.course == Course::Stop && self.eviction.is_none()
    }

    pub fn is_requeued(&self) -> bool {
        matches!(self.eviction, Some(Eviction::Requeue { .. }))
    }

    /// How long it has run, less any time suspended.
    pub fn age(&self, now: Moment) -> Span {
        self.started.map_or(Span::ZERO, |started| self.suspended_since.unwrap_or(now) - started - self.paused)
    }
}

/// Of a run that is evicted, and may first save a checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saving {
    pub within: Span,
    /// The server has the checkpoint.
    pub is_done: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Eviction {
    Memory,
    Drain,
    Preemption,
    Reservation,
    Owner,
    /// The whole cluster is stopped.
    Outage,
    /// The provider has taken its instance back.
    Reclaim,
    /// Its pool has reached its cap on spend.
    Budget,
    /// It is to go on nearer to the data that it reads.
    Data,
    /// Its user wants it run again, after a `release` if `hold`.
    Requeue {
        hold: bool,
    },
}

/// What is enforced.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub time: Option<Span>,
    pub memory: Option<Size>,
}

impl From<Request> for Limits {
    fn from(request: Request) -> Self {
        Self { time: request.time, memory: request.memory }
    }
}

/// The nodes of one run, and how far each has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GangRecord {
    /// The first is the run's own node.
    pub members: Vec<MemberRecord>,
    /// All were ready, so the program may have started.
    pub has_gathered: bool,
    /// Set by the first member to go. The others are then stopped.
    pub fate: Option<Fate>,
    /// The report of the first member, while others have yet to end.
    pub report: Option<Box<Ended>>,
    /// Of the members that have ended.
    pub usage: Usage,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct MemberRecord {
    pub node: NodeId,
    pub room: Resources,
    pub devices: Devices,
    pub stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Sent,
    Ready,
    Gone,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// The program never started, so it costs no attempt.
    Disbanded,
    Ended {
        node: NodeId,
        ending: Ending,
    },
    Lost {
        node: NodeId,
        why: String,
    },
}

/// Where a stream of an attempt is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kept {
    Nothing = 0,
    InDatabase = 1,
    InFile = 2,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AttemptRecord {
    pub job: JobId,
    pub task: u32,
    pub run: RunId,
    pub attempt: Attempt,
    pub stdout: Kept,
    pub stderr: Kept,
}

impl AttemptRecord {
    pub fn kept(&self, stream: Stream) -> Kept {
        match stream {
            Stream::Stdout => self.stdout,
            Stream::Stderr => self.stderr,
        }
    }
}
