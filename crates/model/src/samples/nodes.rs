//! Finding nodes, and all that is known of one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::learn::NodeForecast;
use crate::{Labels, Moment, Node, NodeState, Resources, State, Target};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NodeSearch {
    /// Words, each of which is part of the name or of a label as `KEY=VALUE`, in any case.
    pub q: String,
    pub state: Option<NodeState>,
    /// How many to pass over.
    pub skip: u32,
}

impl NodeSearch {
    pub const PAGE: u32 = 50;
    pub const MOST_WORDS: usize = 16;
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodePage {
    /// At most 50, in order of name.
    pub nodes: Vec<Node>,
    pub matching: u32,
    /// Of all nodes, whether they match or not.
    pub states: BTreeMap<NodeState, u32>,
    /// On all nodes that are not offline.
    pub gpus: u32,
    pub gpus_reserved: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeDetail {
    #[serde(flatten)]
    pub node: Node,
    /// Those of its labels that an admin has set.
    pub admin_labels: Labels,
    /// An admin has drained it, or the server has set it aside.
    pub can_resume: bool,
    /// The oldest 100 that run there.
    pub tasks: Vec<NodeTask>,
    /// The last that it has sent.
    pub forecast: Option<NodeForecast>,
    /// The last 100, oldest first.
    pub changes: Vec<StateChange>,
}

impl NodeDetail {
    pub const TASKS: usize = 100;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeTask {
    pub target: Target,
    /// Empty if the job is another user's, who chose no name.
    pub name: String,
    pub user: String,
    pub state: State,
    /// On this node.
    pub reserved: Resources,
    pub started: Moment,
    pub expected_end: Option<Moment>,
}

/// A node has come into a state, or is in it for another reason.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StateChange {
    pub time: Moment,
    pub state: NodeState,
    pub reason: Option<String>,
}

impl StateChange {
    pub const KEPT: usize = 100;

    /// Adds those that differ from the one before. The oldest make room.
    pub fn append(known: &mut Vec<Self>, news: impl IntoIterator<Item = Self>) {
        for change in news {
            let is_news = |last: &Self| (last.state, &last.reason) != (change.state, &change.reason);
            if known.last().is_none_or(is_news) {
                known.push(change);
            }
        }
        known.drain(..known.len().saturating_sub(Self::KEPT));
    }
}
