//! Accounting. Each commit appends what it settles to a ledger. That is folded into running totals for each account,
//! so that any period is the difference of two look-ups.

mod days;
mod fold;
mod ledger;
mod packing;
mod postings;
mod report;
mod sums;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use dandori_model::{JobId, Moment, Size, Span, Usage};
pub use fold::Fold;
pub(crate) use ledger::Backlog;
pub use report::Question;
use serde::{Deserialize, Serialize};

/// The tables that are worked out from the ledger.
pub(crate) const DERIVED: [&str; 4] = ["usage_folded", "usage_accounts", "usage_days", "usage_jobs"];

/// What one commit adds to the ledger.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ledger {
    pub at: Moment,
    pub runs: Vec<Ran>,
    pub shifts: Vec<Shift>,
}

/// One attempt at a task.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ran {
    pub job: JobId,
    pub task: u32,
    /// From 1.
    pub attempt: u32,
    pub user: String,
    pub project: Option<String>,
    pub app: String,
    pub is_array: bool,
    pub max_running: Option<u32>,
    pub exclusive: bool,
    pub licenses: BTreeMap<String, u32>,
    pub submitted: Moment,
    /// When nothing but the cluster kept it from starting any more.
    pub ready: Moment,
    pub started: Moment,
    /// Now, for one that is going on.
    pub ended: Moment,
    pub outcome: Outcome,
    /// One for each node. The program runs on the first.
    pub places: Vec<Place>,
    pub time_limit: Option<Span>,
    /// `None` if it is going on, or its node was lost.
    pub used: Option<Used>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Outcome {
    /// It is going on, or was cancelled.
    #[default]
    Neither = 0,
    Succeeded = 1,
    Failed = 2,
}

/// What was set aside on one node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Place {
    pub node: String,
    pub cpus: u32,
    pub memory: Size,
    /// Thousandths of a GPU.
    pub gpu_parts: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Used {
    /// Without time suspended.
    pub seconds: Span,
    /// Over all its nodes.
    pub cpu: Span,
    /// On any one node.
    pub peak_memory: Size,
}

impl From<Usage> for Used {
    fn from(usage: Usage) -> Self {
        Self { seconds: usage.seconds, cpu: usage.cpu_seconds, peak_memory: usage.peak_memory }
    }
}

/// A number that holds until it is changed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Of a node that is there.
    Cores(String),
    /// Of a licence.
    Seats(String),
    /// Outside the queue too.
    Taken(String),
    /// 1 while all seats are taken.
    Full(String),
    /// The tasks that lack only a seat.
    Starved { license: String, user: String },
    /// What a node draws, in thousandths of a watt.
    Draw(String),
    /// What it would draw beyond that if it were idle and not asleep.
    Saving(String),
    /// The price of an instance for an hour, in millionths.
    Rent(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Shift {
    pub level: Level,
    pub from: u64,
    pub to: u64,
}

impl Shift {
    /// Those that lead from the one set of levels to the other. A level that is missing is zero.
    pub fn between(before: &BTreeMap<Level, u64>, after: &BTreeMap<Level, u64>) -> Vec<Self> {
        let gone = before.keys().filter(|level| !after.contains_key(*level));
        let shift = |level: &Level| {
            let [from, to] = [before, after].map(|all| all.get(level).copied().unwrap_or(0));
            (from != to).then(|| Self { level: level.clone(), from, to })
        };
        after.keys().chain(gone).filter_map(shift).collect()
    }
}
