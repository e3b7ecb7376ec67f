//! The planned schedule, and replays of the site's history on other nodes and licences.

mod what_if;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use what_if::{NodeKind, Replayed, Stock, Trial, Variant, Waits, WhatIf};

use crate::{JobId, Moment, NodeState, Request, State, TaskCounts, Wait};

/// What runs, and what the scheduler would do next if every task took as long as is expected.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub made: Moment,
    pub totals: Totals,
    /// The first of the nodes, by name. If there are too many, those that run something are chosen.
    pub nodes: Vec<NodePlan>,
    /// Runs that ended before this are left out.
    pub past_from: Moment,
    /// Set if more waits than was planned: from then on the plan is not whole.
    pub cut_at: Option<Moment>,
    /// The first of the jobs that have a task on a node: the caller's, and then the oldest.
    pub running: Vec<PlannedJob>,
    /// The first of the jobs that have tasks to start: in the queue's order, and then those outside it.
    pub waiting: Vec<PlannedJob>,
    /// The first of the nodes that are not up.
    pub ailing: Vec<AilingNode>,
}

impl Plan {
    pub const NODES: usize = 40;
    /// No further node is shown once so many bars of running tasks are.
    pub const RUNNING_BARS: usize = 1000;
    /// How many jobs deep into the queue it looks. It starts ten times as many tasks at most.
    pub const DEPTH: usize = 200;
    pub const PAST_RUNS: usize = 100;
    /// Of `running`, of `waiting` and of `ailing`.
    pub const LISTED: usize = 8;
}

/// Of the whole cluster.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Totals {
    /// An array can count here and in `waiting_jobs`.
    pub running_jobs: u64,
    pub waiting_jobs: u64,
    /// Of the unfinished jobs.
    pub tasks: TaskCounts,
    pub nodes: u64,
    pub nodes_up: u64,
    /// Asleep or waking, with nothing amiss.
    #[serde(default)]
    pub nodes_resting: u64,
    /// Those of the nodes that are up, and those still in use on others.
    pub cpus: u64,
    pub cpus_reserved: u64,
    /// Counted as `cpus` are.
    pub gpus: u64,
    pub gpus_reserved: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodePlan {
    pub name: String,
    pub state: NodeState,
    pub cpus: u32,
    pub gpus: u32,
    pub bars: Vec<Bar>,
    pub reservations: Vec<Reserved>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tense {
    Ended,
    Running,
    Planned,
}

/// Cores of one node that a job holds for a time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Bar {
    pub job: JobId,
    /// Null for another user's job whose name was not chosen.
    pub name: Option<String>,
    pub user: String,
    pub tense: Tense,
    /// More than one where tasks of an array are merged, side by side or one after another.
    pub tasks: u64,
    pub cpus: u32,
    pub start: Moment,
    /// Null if it has neither an estimate nor a time limit, or is suspended.
    pub end: Option<Moment>,
}

/// A reservation, on one of its nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reserved {
    pub name: String,
    pub start: Moment,
    pub end: Moment,
}

/// A line in the queue.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PlannedJob {
    pub id: JobId,
    /// Null for another user's job whose name was not chosen.
    pub name: Option<String>,
    pub user: String,
    pub state: State,
    pub is_array: bool,
    pub tasks: TaskCounts,
    pub request: Request,
    pub started: Option<Moment>,
    /// Of its next task.
    pub waiting: Option<Wait>,
    /// Of its next task.
    pub expected_start: Option<Moment>,
    /// Of a running job that is no array.
    pub expected_end: Option<Moment>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AilingNode {
    pub name: String,
    pub state: NodeState,
    pub reason: Option<String>,
}
