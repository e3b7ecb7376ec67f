//! What an agent and its keepers say to each other.
//!
//! A keeper may be older than its agent. Fields and messages may be added, since each side skips what it does
//! not know. Any other change raises [`crate::journal::VERSION`].

use std::sync::Arc;

use dandori_model::wire::{
    Assignment, Begun, Captured, Ended, Ending, Gauge, JobLaunch, Sampled, Signal, Steering,
};
use dandori_model::{Blob, Launch, OsText, Pin, RunId, StepId, Stream, Usage};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// The job that the following runs belong to.
    Prepare {
        job: Arc<JobLaunch>,
        site: Site,
        provision: Provision,
    },
    /// Sent only to a keeper that runs nothing.
    Start {
        assignment: Assignment,
        /// For the journal of a keeper that runs as another account than the agent.
        seal: Option<String>,
    },
    /// It may be repeated, and starts the step once.
    Step {
        run: RunId,
        step: StepId,
    },
    /// It may be repeated, and sends the signal once.
    Signal {
        run: RunId,
        signal: Signal,
    },
    Steer {
        run: RunId,
        steering: Steering,
    },
    Input {
        run: RunId,
        fetched: Fetched,
    },
    /// The server has these results.
    Forget(Vec<RunId>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// The first word on a connection. No earlier connection can start a run after it.
    Greeting,
    /// The run was not begun. The problem, if there is one, would stop any other too.
    Refused { run: RunId, problem: Option<String> },
    /// The run is set up, for its other nodes. Repeated on each new connection.
    Ready(RunId),
    /// The spool cannot be written, and the run's output is being held back.
    Trouble(String),
    /// The run's output files have grown.
    Output(RunId),
    /// The run has been given this many bytes of its forwarded input.
    Fed { run: RunId, length: u64 },
    /// The run's memory has changed much, or its curve has grown.
    Memory(Gauge, Urgency),
    /// What the run has used so far.
    Sampled(Sampled),
    /// Repeated on each new connection until it is forgotten.
    Ended(Box<Outcome>),
}

impl Notice {
    pub fn run(&self) -> Option<RunId> {
        match self {
            Self::Greeting | Self::Trouble(_) => None,
            Self::Refused { run, .. } | Self::Ready(run) | Self::Output(run) | Self::Fed { run, .. } => {
                Some(*run)
            }
            Self::Memory(gauge, _) => Some(gauge.run),
            Self::Sampled(sampled) => Some(sampled.run),
            Self::Ended(outcome) => Some(outcome.ended.run),
        }
    }
}

/// When the server should have a piece of news.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Urgency {
    /// With whatever is sent next.
    None,
    Soon,
    Now,
}

/// Where a job runs, as its variables tell it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Site {
    pub node: String,
    pub url: String,
    pub pin: Option<Pin>,
    /// Through which the agent reaches the server.
    pub proxy: Option<String>,
}

/// What the node has for one job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Provision {
    /// A path by which the job's account can execute dandori.
    pub binary: Option<OsText>,
    /// The account's folder in the scratch space, if the job needs it.
    pub scratch: Option<OsText>,
    /// The job's folder is declared to be the submitter's, and is not checked.
    pub is_folder_shared: bool,
    /// `NAME=VALUE`, for where the job states none.
    pub variables: Vec<OsText>,
    /// The node is in a job of a real Slurm, whose variables and commands a job of Slurm's commands is to have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub defers_to_slurm: bool,
}

/// Whether the run gets a folder of its own in the scratch space.
pub fn needs_own_folder(launch: &Launch, assignment: &Assignment) -> bool {
    let keeps_state =
        launch.checkpoint.is_some() || launch.trace || launch.packages.is_some() || launch.cluster.is_some();
    launch.staging.is_some() || launch.slurm.is_some() || assignment.gang.is_some() || keeps_state
}

/// How much of a run's forwarded input is in the spool.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Fetched {
    pub length: u64,
    pub complete: bool,
}

impl Fetched {
    pub fn extend(&mut self, news: Self) {
        self.length = self.length.max(news.length);
        self.complete |= news.complete;
    }
}

/// The result of a run whose processes are all gone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// Until the upload, `Captured::Uploaded` counts the bytes in the stream's spool file.
    pub ended: Ended,
    /// For each of [`STREAMS`], the bytes after those in its file, for which the spool had no room.
    #[serde(default, skip_serializing_if = "all_empty")]
    pub unspooled: [Blob; 2],
    /// Some of its output is in files of the spool, which are to be removed with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_files: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled: Option<Sampled>,
}

pub const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

fn all_empty(blobs: &[Blob; 2]) -> bool {
    blobs.iter().all(|blob| blob.0.is_empty())
}

impl Outcome {
    /// Of a run that never had a task.
    pub fn unstarted(begun: Begun, ending: Ending) -> Box<Self> {
        Box::new(Self::from(Ended {
            run: begun.run,
            started: begun.at,
            ended: begun.at,
            ending,
            usage: Usage::default(),
            curve: Default::default(),
            stdout: Captured::Nothing,
            stderr: Captured::Nothing,
        }))
    }

    pub fn needs_upload(&self) -> bool {
        [&self.ended.stdout, &self.ended.stderr].iter().any(|stream| matches!(stream, Captured::Uploaded(_)))
    }
}

impl From<Ended> for Outcome {
    fn from(ended: Ended) -> Self {
        let mut outcome = Self { ended, unspooled: Default::default(), has_files: false, sampled: None };
        outcome.has_files = outcome.needs_upload();
        outcome
    }
}
