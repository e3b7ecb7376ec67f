//! Virtual clusters. Each is a job that takes whole nodes, and lends them to the jobs that name it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::files::Hash;
use crate::job::words;
use crate::{JobId, Moment, Span};

/// What a job is to a virtual cluster.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Membership {
    /// It is the cluster, which has the job's name.
    Holds,
    /// It runs in the submitter's cluster of this name.
    Joins(String),
}

words! {
    ClusterState {
        Queued = "queued",
        Building = "building",
        Ready = "ready",
        Ending = "ending",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VirtualCluster {
    pub name: String,
    pub user: String,
    /// That holds its nodes.
    pub job: JobId,
    pub state: ClusterState,
    /// The first is where commands start.
    pub nodes: Vec<String>,
    /// A line for each node, as `$DANDORI_HOSTFILE` has them.
    pub hostfile: String,
    pub packages: Vec<String>,
    pub lock: Option<Hash>,
    pub lifetime: Option<Span>,
    /// Null until it is ready, as is `is_isolated`.
    pub ends: Option<Moment>,
    pub is_isolated: Option<bool>,
}

/// From the program of a cluster's job, which starts when every node has its environment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Opening {
    pub is_isolated: bool,
}
