//! What may have made a run fail.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Target;
use crate::calls::Recording;
use crate::job::words;

/// A suspect with at least this score is worth looking at first.
pub const STRONG: f64 = 0.5;
/// Of one diagnosis.
pub const SUSPECTS: usize = 30;

words! {
    SuspectKind {
        /// Good runs make this call here, and this one did not.
        MissingCall = "missing_call",
        /// Good runs do not make it here.
        NewCall = "new_call",
        /// The function that made, or left out, the first call that differs.
        Caller = "caller",
        /// It never returned, as it does in good runs.
        UnfinishedCall = "unfinished_call",
        /// Good runs do not print it.
        Line = "line",
        Node = "node",
        Parameter = "parameter",
        Variable = "variable",
        Package = "package",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Suspect {
    /// The function, the line, the node, or `NAME=VALUE`.
    pub name: String,
    pub kind: SuspectKind,
    /// From 0 to 1.
    pub score: f64,
    /// That a good run has it.
    pub probability: f64,
    /// Of MPI.
    pub rank: Option<u32>,
    pub node: Option<String>,
    /// For a call: its callers, the outermost first, and then itself.
    pub path: Vec<String>,
    /// A sentence.
    pub why: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    /// The job, or the task of an array that was looked at.
    pub target: Target,
    /// The likeliest first.
    pub suspects: Vec<Suspect>,
    /// The good runs that it was compared with.
    pub compared_with: Vec<Target>,
    pub is_traced: bool,
    /// What the diagnosis lacked, as sentences.
    pub notes: Vec<String>,
}

/// From one node of a traced run, when it has ended there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CallReport {
    pub recording: Recording,
    /// Of a large array, mostly such tasks' recordings are kept.
    pub has_failed: bool,
}
