//! Requests and answers between clients and the server.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::access::Reach;
use crate::slurm::Audience;
use crate::trade::Haste;
use crate::{Invalid, Job, JobId, Moment, Size, Span, State, Stream, Target, Task, TaskCounts};
use crate::{refuse, schema_as, serde_as_text};

/// The body of every answer that is not a success.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// Names the cause and the fix.
    pub error: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub version: String,
    /// The same for a server and its standbys, and for no other.
    #[serde(default)]
    pub cluster: String,
    /// Whom the token stands for.
    pub user: String,
    pub admin: bool,
    pub started: Moment,
    pub nodes: u64,
    pub nodes_up: u64,
    /// Of the nodes that are up.
    pub cpus: u64,
    pub cpus_reserved: u64,
    pub unfinished_jobs: u64,
    /// Of the unfinished jobs.
    pub tasks: TaskCounts,
    /// Set while the server cannot store anything.
    pub trouble: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JobQuery {
    /// Finished jobs too. A `state` implies it.
    pub all: bool,
    /// Other users' jobs too.
    pub everyone: bool,
    /// This user's jobs, and not the caller's.
    pub user: Option<String>,
    pub name: Option<String>,
    /// Part of the name, in any case.
    pub search: Option<String>,
    pub state: Option<State>,
    pub queue: Option<String>,
    pub project: Option<String>,
    /// How many jobs to look at for one page: at most, and by default, 100000. When they are used up, the page is
    /// short or empty and still has a `next`.
    pub look_at: Option<u32>,
    /// Highest id first.
    pub newest_first: bool,
    /// The `next` of the page before.
    pub from: Option<JobId>,
    /// At most, and by default, 1000.
    pub limit: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobPage {
    pub jobs: Vec<Job>,
    /// Where the next page starts, if there is one.
    pub next: Option<JobId>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TaskQuery {
    pub state: Option<State>,
    /// The `next` of the page before.
    pub from: u32,
    /// At most, and by default, 1000.
    pub limit: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskPage {
    pub tasks: Vec<Task>,
    pub next: Option<u32>,
}

/// The jobs that meet every condition given. Without `targets`, only the caller's own are looked at.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    #[serde(deserialize_with = "crate::bounded::targets")]
    pub targets: Vec<Target>,
    pub name: Option<String>,
    /// Any of these.
    pub states: Vec<State>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// A running task stays `running` until its node says that all its processes are gone.
    Cancel,
    Hold,
    Release,
    Suspend,
    Resume,
    /// Runs the failed tasks again, or the cancelled ones if none failed.
    Retry,
    /// Runs tasks again that run or have ended, at no cost in retries. Running ones are first ended, as by `cancel`.
    Requeue {
        /// They then wait for `release`.
        #[serde(default)]
        hold: bool,
    },
    /// To running tasks.
    Signal {
        /// By Linux's numbers.
        signal: i32,
        /// By default `tasks` for a job of Slurm's commands, and `all` for any other.
        audience: Option<Audience>,
    },
    Update(Update),
    /// Deletes finished jobs and their output.
    Purge {
        /// Only those that ended at least this long ago.
        older_than: Option<Span>,
    },
}

/// What is left out stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Update {
    pub name: Option<String>,
    /// For tasks that have yet to start.
    pub cpus: Option<u32>,
    pub memory: Option<Limit<Size>>,
    pub time: Option<Limit<Span>>,
    pub max_running: Option<Limit<u32>>,
    pub priority: Option<i32>,
    pub retries: Option<u32>,
    pub begin: Option<Moment>,
    /// Trades that have been made stand.
    pub haste: Option<Haste>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Limit<T> {
    None,
    To(T),
}

impl<T> From<Limit<T>> for Option<T> {
    fn from(limit: Limit<T>) -> Self {
        match limit {
            Limit::None => None,
            Limit::To(amount) => Some(amount),
        }
    }
}

impl<T: FromStr> FromStr for Limit<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        let is_none = ["none", "unlimited"].iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
        if is_none { Ok(Self::None) } else { text.parse().map(Self::To) }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ActionRequest {
    /// An empty selection is all the caller's jobs.
    pub select: Selection,
    pub action: Action,
}

/// A job that was named by id and already is as wanted counts as changed. Of those found by name or state,
/// the ones that the action does not apply to are passed over.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ActionReport {
    pub changed: Vec<Target>,
    pub refused: Vec<Refusal>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Refusal {
    pub target: Target,
    /// A sentence that names the target.
    pub error: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitRequest {
    /// An empty selection is all the caller's jobs, finished ones too. To a job, it is the jobs that it submitted.
    pub select: Selection,
    /// The answer comes when all have ended, or after this long, or after 25 seconds.
    pub timeout: Span,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    /// The jobs selected, by state.
    pub jobs: TaskCounts,
    /// Their tasks, by state.
    pub tasks: TaskCounts,
    /// Up to ten that failed or were cancelled.
    pub unsuccessful: Vec<Target>,
    /// One that has not ended. Null when all have.
    pub unfinished: Option<Target>,
}

/// The header of a piece of output that holds the cursor of the next piece. The last piece has none.
pub const NEXT_HEADER: &str = "dandori-next";
/// The header that holds how many bytes `tail` has passed over, if any.
pub const SKIPPED_HEADER: &str = "dandori-skipped";

/// Output is read in pieces. That of an array is its tasks' output in the order of their indices.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    /// By default `stdout`.
    pub stream: Option<Stream>,
    /// Only this attempt. By default the latest.
    pub attempt: Option<u32>,
    /// Wait for more until the job ends, and go on into later attempts. A piece may then be empty.
    pub follow: bool,
    /// With `follow`, begin with each task's first attempt and not its latest.
    pub from_first: bool,
    /// The `dandori-next` header of the piece before.
    pub cursor: Option<LogCursor>,
    /// Begin at most this many bytes before the present end of the attempt, even if the cursor is further back. The
    /// `dandori-skipped` header tells how many were passed over. Not for a whole array.
    pub tail: Option<u64>,
}

/// A place in a job's output. It stays good across restarts of the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LogCursor {
    pub task: u32,
    pub attempt: u32,
    pub offset: u64,
}

serde_as_text!(LogCursor);
schema_as!(LogCursor, String, "A place in a job's output.");

impl fmt::Display for LogCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.task, self.attempt, self.offset)
    }
}

impl FromStr for LogCursor {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if let [task, attempt, offset] = text.splitn(3, '.').collect::<Vec<_>>()[..]
            && let (Ok(task), Ok(attempt), Ok(offset)) = (task.parse(), attempt.parse(), offset.parse())
        {
            return Ok(Self { task, attempt, offset });
        }
        refuse!("this is not a cursor; pass the {NEXT_HEADER} header of the piece before")
    }
}

/// Where a piece of a stream belongs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PieceQuery {
    pub offset: u64,
    /// Nothing follows this piece.
    pub last: bool,
}

/// How much of a stream the server has on disk. The sender goes on from there, whatever it has just sent.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stored {
    pub length: u64,
    /// No more is wanted: the stream is complete, or its job or run is over.
    pub closed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct InvitationRequest {
    pub valid_for: Span,
    /// The nodes that join with it run only these users' jobs.
    #[serde(default)]
    pub users: Option<BTreeSet<String>>,
    /// A machine that joins with it may take the name of a node that is offline, and so its jobs and labels.
    #[serde(default)]
    pub replace: bool,
}

/// A join token, but for the address by which the server is reached.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Invitation {
    pub cluster: String,
    /// By which it is listed and revoked.
    pub id: String,
    pub secret: String,
    pub expires: Moment,
    pub server: Reach,
}
