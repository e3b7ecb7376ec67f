//! What passes between the engine and the store: the changes of a commit, and what is loaded at a start.

use std::collections::BTreeMap;

use dandori_model::learn::{Finish, MemoryCurve};
use dandori_model::policy::{Definition, Kind, Payer};
use dandori_model::power::Rhythm;
use dandori_model::trade::{Account, Trade};
use dandori_model::{JobId, Moment, NodeId, RunId, Span, Stream, Usage};
use serde::{Deserialize, Serialize};

use super::{AttemptRecord, JobRecord, Limits, NodeRecord, TaskRecord};
use crate::power::SitePower;
use crate::trades::Books;
use crate::usage::{Ledger, Level};

/// What the engine wants written. Of one job, task or node only the last word counts.
#[derive(Debug, Default)]
pub struct Changes {
    pub jobs: BTreeMap<JobId, JobRecord>,
    /// Those of `jobs` that have just ended.
    pub ended: Vec<JobId>,
    pub tasks: BTreeMap<(JobId, u32), TaskRecord>,
    pub attempts: Vec<AttemptChange>,
    pub lessons: Vec<Lesson>,
    pub ledger: Ledger,
    pub nodes: BTreeMap<NodeId, NodeRecord>,
    /// `None` removes one.
    pub definitions: BTreeMap<(Kind, String), Option<Definition>>,
    pub charges: BTreeMap<Payer, Charge>,
    pub power: Option<SitePower>,
    pub rhythm: Option<Rhythm>,
    pub trades: BTreeMap<u64, Trade>,
    pub trade_accounts: BTreeMap<String, Account>,
    pub counters: Counters,
}

/// All that the engine starts from.
#[derive(Debug, Default)]
pub struct Unfinished {
    pub jobs: Vec<JobRecord>,
    pub tasks: Vec<TaskRecord>,
    pub nodes: Vec<NodeRecord>,
    pub definitions: Vec<Definition>,
    pub charges: Vec<(Payer, Charge)>,
    pub power: SitePower,
    pub rhythm: Rhythm,
    pub books: Books,
    pub levels: BTreeMap<Level, u64>,
    pub counters: Counters,
}

#[derive(Debug, Clone, PartialEq)]
pub enum AttemptChange {
    Ended {
        record: Box<AttemptRecord>,
        /// The streams that are to be kept in the database.
        small: Vec<(Stream, Vec<u8>)>,
    },
    /// An attempt that was given up for lost is running after all.
    Found { job: JobId, task: u32, number: u32 },
}

/// A run that has ended, on its way into the history.
#[derive(Debug, Clone, PartialEq)]
pub struct Lesson {
    pub job: JobId,
    /// `None` outside an array.
    pub task: Option<u32>,
    pub limits: Limits,
    pub started: Moment,
    pub ended: Moment,
    pub finish: Finish,
    pub usage: Usage,
    pub curve: MemoryCurve,
    pub reference_seconds: Span,
    /// It is like enough to others of its array that the estimator can do without it.
    pub is_redundant: bool,
}

/// What fair share holds against a payer.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    pub cpu_seconds: f64,
    /// It fades from then on.
    pub at: Moment,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Counters {
    pub next_job: JobId,
    pub next_run: RunId,
}

impl Default for Counters {
    fn default() -> Self {
        Self { next_job: JobId(1), next_run: RunId(1) }
    }
}
