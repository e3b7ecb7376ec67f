//! What an agent finds out about its own node.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Moment, Span};

/// Only the ratio between two nodes' speeds means anything.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Speed {
    /// Rounds of a fixed mix of work in a second of one core.
    pub cpu: f32,
    /// Bytes written and synced in a second.
    pub disk: f32,
}

/// Busy cores that dandori did not start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Load {
    pub cores: f32,
    /// The usual size of the error in `cores`.
    pub spread: f32,
}

/// A node's outside load, for twelve steps ahead.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Forecast {
    pub made: Moment,
    /// Five minutes, unless the node's settings say otherwise.
    pub step: Span,
    /// How many cores the agent may use, which is what the load is measured on.
    pub cores: f32,
    /// The load when it was made.
    pub now: f32,
    /// The mean load in each step after `made`.
    pub steps: [Load; 12],
    /// The names of the outside processes that were busiest then.
    pub processes: Vec<String>,
    /// How much history it rests on.
    pub history: Span,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Survey {
    pub speed: Option<Speed>,
    pub forecast: Option<Forecast>,
    /// The cores that the agent and its tasks keep busy.
    pub busy: f32,
}
