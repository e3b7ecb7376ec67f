//! What the server and a bridge say to each other, beyond what any node does.
//!
//! A bridge is one node to the server. Its capacity is how much it may have in the other system at once. A run
//! that it is told to start first *waits* there, and has not started until the bridge reports so.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::job::words;
use crate::{Request, RunId, Size, Span};

words! {
    /// The system behind a bridge.
    System {
        Slurm = "slurm",
        GridEngine = "gridengine",
        Pbs = "pbs",
        Dandori = "dandori",
    }
}

/// What a bridge offers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cluster {
    pub system: System,
    /// Each size once.
    pub machines: Vec<Machines>,
    /// The longest time that a job may ask for there.
    #[serde(default)]
    pub max_time: Option<Span>,
    /// The most machines that one job can have. Null for all of them.
    #[serde(default)]
    pub max_nodes: Option<u32>,
}

/// Machines of one size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Machines {
    pub count: u32,
    pub cpus: u32,
    pub memory: Size,
    #[serde(default)]
    pub gpus: u32,
}

/// What a bridge asks the other system for, for one run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Forward {
    /// The job's name.
    pub name: String,
    /// As the user stated it.
    pub request: Request,
    /// For what was not stated: the learned amounts, with their margin. A run that outgrows one is run again with
    /// more, so both are null unless `may_requeue`.
    pub guessed_time: Option<Span>,
    pub guessed_memory: Option<Size>,
    /// How long it most likely takes.
    pub expected: Option<Span>,
    /// It may be cut off and run again.
    pub may_requeue: bool,
    /// How many more tasks of its job are free to start.
    pub followers: u64,
}

/// A run that waits in the other system's queue.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Queued {
    pub run: RunId,
    /// Of the job there that will run it, once there is one.
    pub id: Option<String>,
    /// In that system's words.
    pub reason: Option<String>,
}

/// What a run had too little of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Shortage {
    Time,
    Memory,
}
