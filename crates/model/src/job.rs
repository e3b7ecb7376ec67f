//! Jobs, tasks and attempts as users see them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::advice::Advised;
use crate::apps::Filled;
use crate::files::Staging;
use crate::learn::Estimate;
use crate::trade::Haste;
use crate::{Dependency, JobId, Moment, OsText, Output, Placement, Request, Size, Span, Wait};

/// An enum that is spelt the same in JSON, in the database and on the command line.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:tt,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match Self::ALL.iter().find(|known| known.as_str().eq_ignore_ascii_case(text.trim())) {
                    Some(&known) => Ok(known),
                    None => $crate::refuse!("{text:?} is not one of {}", [$($word),*].join(", ")),
                }
            }
        }
    };
}
pub(crate) use words;

words! {
    State {
        Queued = "queued",
        Held = "held",
        Running = "running",
        Suspended = "suspended",
        Succeeded = "succeeded",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl State {
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Queued | Self::Held)
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

words! {
    /// Of a failure.
    Cause {
        Exit = "exit",
        Signal = "signal",
        Timeout = "timeout",
        OutOfMemory = "out_of_memory",
        NodeLost = "node_lost",
        Evicted = "evicted",
        Dependency = "dependency",
        Start = "start",
        Collect = "collect",
    }
}

words! {
    Stream {
        Stdout = "stdout",
        Stderr = "stderr",
    }
}

/// What runs used. Over several runs it is the sum, and the largest peak.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// Wall time, less any time suspended.
    pub seconds: Span,
    pub cpu_seconds: Span,
    pub peak_memory: Size,
    /// Through `read` and its kin, whether from a disk, the page cache or a pipe.
    pub read: Size,
    pub written: Size,
}

impl Usage {
    pub fn and(self, other: Self) -> Self {
        Self {
            seconds: self.seconds + other.seconds,
            cpu_seconds: self.cpu_seconds + other.cpu_seconds,
            peak_memory: self.peak_memory.max(other.peak_memory),
            read: self.read + other.read,
            written: self.written + other.written,
        }
    }
}

/// How something ended. All is null until it has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Verdict {
    pub cause: Option<Cause>,
    /// A sentence: why it waits, or why it failed.
    pub reason: Option<String>,
    /// As a shell would give it: 128 plus the signal after a kill, 127 for a missing program.
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
}

/// Tasks by state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TaskCounts {
    pub queued: u64,
    pub held: u64,
    pub running: u64,
    pub suspended: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
}

impl std::ops::Add for TaskCounts {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        State::ALL.iter().for_each(|&state| *self.get_mut(state) += other.get(state));
        self
    }
}

impl TaskCounts {
    pub fn one(state: State) -> Self {
        let mut counts = Self::default();
        *counts.get_mut(state) = 1;
        counts
    }

    pub fn finished(&self) -> u64 {
        self.succeeded + self.failed + self.cancelled
    }

    pub fn total(&self) -> u64 {
        self.finished() + self.queued + self.held + self.running + self.suspended
    }

    pub fn get(mut self, state: State) -> u64 {
        *self.get_mut(state)
    }

    pub fn get_mut(&mut self, state: State) -> &mut u64 {
        match state {
            State::Queued => &mut self.queued,
            State::Held => &mut self.held,
            State::Running => &mut self.running,
            State::Suspended => &mut self.suspended,
            State::Succeeded => &mut self.succeeded,
            State::Failed => &mut self.failed,
            State::Cancelled => &mut self.cancelled,
        }
    }
}

/// A job, or one task of an array seen as a job of its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: JobId,
    /// Set when this describes one task of an array.
    pub task: Option<u32>,
    pub name: String,
    pub user: String,
    pub state: State,
    /// For an array, that of a task that failed.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// What `reason` says of a wait, as data.
    pub waiting: Option<Wait>,
    /// Its id in the system behind a bridge. A task of an array has one only until it ends.
    pub remote_id: Option<String>,
    /// Where it runs, or ran. Of a whole array, only the first 32.
    pub nodes: Vec<String>,
    /// For an array, the most of any task.
    pub attempts: u32,
    pub submitted: Moment,
    pub started: Option<Moment>,
    pub ended: Option<Moment>,
    pub expected_start: Option<Moment>,
    /// For a job or task that has an estimate or a time limit. It sharpens while the task runs.
    pub expected_end: Option<Moment>,
    /// For each task. It is kept up to date until the last task starts.
    pub estimate: Option<Estimate>,
    pub is_array: bool,
    pub tasks: TaskCounts,
    pub max_running: Option<u32>,
    pub request: Request,
    pub placement: Placement,
    pub priority: i32,
    pub retries: u32,
    pub begin: Option<Moment>,
    /// Of the latest attempt that has ended. For an array, of all attempts.
    pub usage: Option<Usage>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobDetail {
    #[serde(flatten)]
    pub job: Job,
    pub comment: Option<String>,
    /// Set if it was made from an application.
    pub form: Option<Filled>,
    /// Set if it was submitted with `--prefer`.
    #[serde(default)]
    pub advised: Option<Advised>,
    pub command: Vec<OsText>,
    pub folder: OsText,
    /// Set if it runs in a scratch folder, and not in `folder`.
    pub staging: Option<Staging>,
    /// Set if it can be moved.
    #[serde(default)]
    pub checkpoint: Option<crate::checkpoint::Checkpoint>,
    #[serde(default)]
    pub trace: bool,
    #[serde(default)]
    pub packages: Option<Box<crate::packages::Wish>>,
    #[serde(default)]
    pub cluster: Option<crate::cluster::Membership>,
    pub stdout: Output,
    pub stderr: Output,
    /// The indices of an array.
    pub array: Option<String>,
    /// This task's line of `--each-line`.
    pub line: Option<OsText>,
    pub after: Vec<Dependency>,
    pub no_requeue: bool,
    #[serde(default)]
    pub haste: Haste,
    /// Of a flexible job that has given way: when it takes its own place back.
    pub latest_start: Option<Moment>,
    /// How often a limit may yet be doubled.
    pub retry_with_more: u32,
    /// The attempts that have ended, oldest first. Empty for a whole array.
    pub history: Vec<Attempt>,
}

/// A task of an array, as a row in a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Task {
    pub index: u32,
    pub state: State,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub attempts: u32,
    pub node: Option<String>,
    pub started: Option<Moment>,
    pub ended: Option<Moment>,
    pub usage: Option<Usage>,
}

/// One run of one task, after it has ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    /// From 1.
    pub number: u32,
    pub node: String,
    pub state: State,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub started: Moment,
    pub ended: Moment,
    /// Null where the node was lost.
    pub usage: Option<Usage>,
}
