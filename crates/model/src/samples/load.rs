//! The load of a node, or of the whole cluster, over time.

use std::array;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Moment, Size, Span};

/// At one moment, or as the mean over some time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LoadLevel {
    /// The cores on offer. In the cluster's, a node that takes no work counts only with what its tasks hold.
    pub cpus: f32,
    /// The cores that are set aside for tasks.
    pub reserved: f32,
    /// The cores that tasks really keep busy.
    pub busy: f32,
    /// The cores that are busy with what dandori did not start.
    pub outside: f32,
    /// Queued tasks. Always 0 for a node.
    pub waiting: f32,
    pub memory: Size,
    pub memory_reserved: Size,
    /// By tasks.
    pub memory_used: Size,
}

impl LoadLevel {
    /// In the order of the fields.
    pub fn amounts(self) -> [f64; 8] {
        let [cpus, reserved, busy, outside, waiting] =
            [self.cpus, self.reserved, self.busy, self.outside, self.waiting].map(f64::from);
        let [memory, memory_reserved, memory_used] =
            [self.memory, self.memory_reserved, self.memory_used].map(|size| size.0 as f64);
        [cpus, reserved, busy, outside, waiting, memory, memory_reserved, memory_used]
    }

    pub fn from_amounts(amounts: [f64; 8]) -> Self {
        let [cpus, reserved, busy, outside, waiting, ..] = amounts.map(|amount| amount as f32);
        let [.., memory, memory_reserved, memory_used] = amounts.map(|amount| Size(amount.round() as u64));
        Self { cpus, reserved, busy, outside, waiting, memory, memory_reserved, memory_used }
    }

    /// Each counts as many times as the number beside it.
    pub fn sum(levels: impl IntoIterator<Item = (Self, f64)>) -> Self {
        Self::from_amounts(levels.into_iter().fold([0.0; 8], |sum, (level, weight)| {
            let amounts = level.amounts();
            array::from_fn(|place| sum[place] + weight * amounts[place])
        }))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LoadPoint {
    /// It stands for `span` from this moment on.
    pub from: Moment,
    pub span: Span,
    #[serde(flatten)]
    pub level: LoadLevel,
}

/// What is expected in one step of the next hour.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LoadAhead {
    /// When the step ends.
    pub time: Moment,
    /// What the tasks that run now will still keep busy.
    pub busy: f32,
    pub outside: f32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LoadQuery {
    /// How many seconds back. By default a day, and at most 400 days.
    pub seconds: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LoadHistory {
    /// Oldest first, and finer towards the present. There are none while a node is offline or the server is down.
    pub points: Vec<LoadPoint>,
    /// Null for a node that is offline.
    pub present: Option<LoadLevel>,
    pub ahead: Vec<LoadAhead>,
}
