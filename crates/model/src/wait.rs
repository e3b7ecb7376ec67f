use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::bridge::System;
use crate::{Gpus, JobId, Moment, Size, counted};

/// Why a task has not started.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Wait {
    Held,
    Suspended,
    /// It is suspended while its node's owner wants the machine.
    Owner,
    Begin {
        at: Moment,
    },
    /// `job` is the first of `count` that have yet to end.
    Dependency {
        job: JobId,
        count: u64,
        /// Of `job`, the start is enough.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        to_start: bool,
    },
    ArrayCap {
        max_running: u32,
    },
    NoNodes,
    /// Too few of the nodes that are large enough take work now.
    NodesDown,
    /// No known node is large enough.
    TooLarge,
    /// `free` is the most on any one node that is large enough.
    Cpus {
        need: u32,
        free: u32,
    },
    /// `free` is the most on any one node that has the cores.
    Memory {
        need: Size,
        free: Size,
    },
    WholeNode,
    /// It would fit, but might delay `job`, which is ahead of it.
    Reserved {
        job: JobId,
    },
    /// It could start, but should finish sooner on a node that is not free yet.
    BetterNode {
        until: Moment,
    },
    Gpus {
        need: Gpus,
    },
    /// Not enough nodes have room at once.
    Nodes {
        need: u32,
        free: u32,
    },
    /// `trouble` is why the licence's probe gave no answer.
    License {
        name: String,
        need: u32,
        free: u32,
        trouble: Option<String>,
    },
    /// A limit of a queue or a project is reached.
    Limit {
        limit: String,
    },
    /// Its reservation has not begun.
    Reservation {
        name: String,
        start: Moment,
    },
    /// It might still run when a reservation of the free nodes begins, or one has begun.
    NodesReserved {
        name: String,
    },
    /// Best-effort tasks are being stopped to make room for it.
    Preempting,
    /// Nodes have room, and cannot see its folder.
    Folder {
        nodes: Vec<String>,
    },
    /// No node that is large enough may run it.
    Barred {
        why: String,
    },
    /// It has been handed to the cluster behind the bridge `node`. `id` and `reason` are that system's.
    Forwarded {
        node: String,
        system: System,
        id: Option<String>,
        reason: Option<String>,
    },
    /// Only a bridge can run it, and has as much in its cluster as it may.
    BridgeFull,
    /// `node` is asleep or waking, or is a cloud instance that is being made.
    Waking {
        node: String,
    },
    /// Only a node that has failed to wake, or a pool that does not grow, could run it. `why` is a sentence.
    Unwoken {
        name: String,
        why: String,
    },
    /// The whole cluster is stopped from `start`, and the job could not end before.
    Outage {
        start: Moment,
    },
    /// Nothing is in its way.
    Starting,
    /// A reason that a later version added.
    #[serde(other)]
    Other,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Held => write!(f, "It is held until `dandori release` lets it go."),
            Self::Suspended => write!(f, "It is suspended until `dandori resume` lets it go on."),
            Self::Owner => write!(f, "It is suspended while its node's owner wants the machine."),
            Self::Begin { at } => {
                write!(f, "It was asked not to begin before {:.0}.", jiff::Timestamp::from(at))
            }
            Self::Dependency { job, to_start: true, .. } => write!(f, "It waits for job {job} to start."),
            Self::Dependency { job, count: ..=1, .. } => write!(f, "It waits for job {job} to end."),
            Self::Dependency { job, count, .. } => {
                write!(f, "It waits for job {job} and {} to end.", counted(count - 1, "other"))
            }
            Self::ArrayCap { max_running } => {
                write!(f, "The array may run only {} at once.", counted(max_running, "task"))
            }
            Self::NoNodes => write!(f, "No node has joined yet; `dandori node token` tells how to add one."),
            Self::NodesDown => {
                write!(f, "Nodes that it needs are offline, draining or unhealthy; see `dandori nodes`.")
            }
            Self::TooLarge => {
                write!(f, "No node is large enough for it; add one, or ask for less with `dandori update`.")
            }
            Self::Cpus { need, free: 0 } => {
                write!(f, "It waits for {}, and none is free.", counted(need, "core"))
            }
            Self::Cpus { need, free } => {
                write!(f, "It waits for {need} cores, and the most free on a node is {free}.")
            }
            Self::Memory { need, free } => {
                write!(
                    f,
                    "It waits for {need} of memory, and the most free on a node with the cores is {free}."
                )
            }
            Self::WholeNode => write!(f, "It waits for a node with nothing else on it."),
            Self::Reserved { job } => write!(
                f,
                "The free room is kept for job {job}, which is ahead of it; it may run first if it is known to be short, or has a short --time."
            ),
            Self::BetterNode { until } => write!(
                f,
                "It should finish sooner on a faster or quieter node, and waits for that until {:.0} at the latest.",
                jiff::Timestamp::from(until)
            ),
            Self::Gpus { need } => write!(f, "It waits for {need}."),
            Self::Nodes { need, free } => {
                write!(f, "It waits for {need} nodes at once, and has room on {free}.")
            }
            Self::License { ref name, trouble: Some(ref trouble), .. } => {
                write!(f, "It waits for the licence {name}, whose free seats are unknown: {trouble}.")
            }
            Self::License { ref name, need, free, .. } => write!(
                f,
                "It waits for {} of the licence {name}, which has {free} free.",
                counted(need, "seat")
            ),
            Self::Limit { ref limit } => write!(f, "It would pass the limit of {limit}."),
            Self::Reservation { ref name, start } => write!(
                f,
                "It waits for the reservation {name}, which begins at {:.0}.",
                jiff::Timestamp::from(start)
            ),
            Self::NodesReserved { ref name } => write!(
                f,
                "The free nodes are kept for the reservation {name}; a job may run before that if its --time ends first."
            ),
            Self::Preempting => write!(f, "Best-effort tasks are being stopped to make room for it."),
            Self::Folder { ref nodes } => write!(
                f,
                "There is room on {}, where its folder cannot be seen; with --stage it can run on any node.",
                nodes.join(", ")
            ),
            Self::Barred { ref why } => write!(f, "It cannot start as things stand: {why}."),
            Self::Forwarded { ref node, system, ref id, ref reason } => {
                write!(f, "It waits in the queue of {node}")?;
                id.iter().try_for_each(|id| write!(f, " as {} job {id}", system.title()))?;
                reason.iter().try_for_each(|reason| write!(f, " ({})", reason.trim_end_matches('.')))?;
                f.write_str(".")
            }
            Self::BridgeFull => {
                write!(f, "It waits for room on a bridge, which has as much in its cluster as it may.")
            }
            Self::Waking { ref node } => write!(f, "It waits for {node} to come up."),
            Self::Unwoken { ref name, ref why } => write!(f, "It waits for {name}. {why}"),
            Self::Outage { .. } => write!(
                f,
                "The cluster is stopped, or will be before the job could end; `dandori power` tells when."
            ),
            Self::Starting => write!(f, "It is about to start."),
            Self::Other => write!(f, "It waits."),
        }
    }
}
