//! Requests and answers about history, predictions and forecasts.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Estimate, PastJob, Ranges};
use crate::{JobId, Moment, Span};

/// Past jobs to learn from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Import {
    pub jobs: Vec<PastJob>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Imported {
    pub added: u64,
    /// They were in the history already.
    pub known: u64,
}

/// History in the order in which it was stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HistoryPage {
    pub jobs: Vec<PastJob>,
    /// Where the next page starts, if there is one.
    pub next: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// The `next` of the page before.
    pub from: u64,
}

/// Which of the caller's past jobs to take out of the history. For an admin, those of all users.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Forget {
    All,
    Imported,
    /// Jobs that ran here.
    Jobs(Vec<JobId>),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Forgotten {
    pub runs: u64,
}

/// What is expected of a job that has not been submitted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Predicted {
    pub estimate: Option<Estimate>,
    pub ranges: Ranges,
    /// Jobs that the estimate rests on, the most alike first.
    pub similar: Vec<JobId>,
    /// How many runs of the program are known, apart from cancelled and crashed ones.
    pub runs: u64,
    /// Were it submitted now. Null if it is held, is far back in the queue, or hangs on a task of unknown length.
    pub expected_start: Option<Moment>,
    /// Why it would be refused.
    pub refusal: Option<String>,
}

/// A node's load for twelve steps ahead, in busy cores.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeForecast {
    pub node: String,
    pub made: Moment,
    pub step: Span,
    /// The real cores that the node's agent may use.
    pub cores: f32,
    /// The outside load when it was made.
    pub load: f32,
    /// The outside processes that were busiest then. Only an admin sees them.
    pub processes: Vec<String>,
    /// How much history it rests on.
    pub history: Span,
    pub steps: Vec<ForecastStep>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ForecastStep {
    /// When the step ends.
    pub time: Moment,
    /// Outside load, which dandori did not start.
    pub load: f32,
    /// The usual size of the error in `load`.
    pub spread: f32,
    /// What the tasks that run there now will still keep busy.
    pub jobs: f32,
}
