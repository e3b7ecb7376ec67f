//! The words that every other part of dandori uses: ids, units, jobs, nodes and messages.
//! This crate does no I/O.

pub mod access;
pub mod advice;
pub mod api;
pub mod apps;
mod array;
mod bounded;
pub mod bridge;
pub mod calls;
pub mod check_in;
pub mod checkpoint;
pub mod cluster;
pub mod data;
mod dependency;
pub mod diagnosis;
pub mod files;
mod gpu;
mod id;
mod job;
pub mod learn;
pub mod limits;
pub mod logins;
pub mod net;
mod node;
pub mod notices;
mod origin;
pub mod packages;
mod phrases;
mod pin;
mod placement;
pub mod plan;
pub mod policy;
pub mod power;
pub mod samples;
pub mod search;
mod size;
pub mod slurm;
pub mod steps;
mod submission;
pub mod swarm;
mod text;
mod time;
pub mod trade;
pub mod traffic;
pub mod usage;
mod wait;
pub mod whereabouts;
pub mod wire;
pub mod workspace;

pub use array::{ArraySpec, IndexSet};
pub use dependency::{Dependency, Until};
pub use gpu::{Devices, Gpu, Gpus};
pub use id::{JobId, NodeId, RunId, StepId, Target};
pub use job::{Attempt, Cause, Job, JobDetail, State, Stream, Task, TaskCounts, Usage, Verdict};
pub use node::{JoinToken, Node, NodeChange, NodeState, Resources};
pub use origin::Origin;
pub use phrases::{counted, percent, rate};
pub use pin::Pin;
pub use placement::{Labels, NodeFilter, Placement, check_labels, check_word};
pub use size::Size;
pub use submission::{Input, Launch, Output, Program, Request, Submission, Tasks, Warning};
pub use text::{Blob, OsText};
pub use time::{Moment, Span};
pub use wait::Wait;

/// The version of this build.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Input that cannot be used. The message names the cause and the fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Returns an [`Invalid`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Invalid(format!($($message)*))) };
}
pub(crate) use refuse;

/// Stores a type as the text that its `Display` writes and its `FromStr` reads.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;

/// Describes a type in the OpenAPI document by the form that it takes in JSON.
macro_rules! schema_as {
    ($type:ty, $form:ty, $description:literal) => {
        const _: () = {
            #[doc = $description]
            #[derive(utoipa::ToSchema)]
            #[expect(dead_code, reason = "only its schema is used")]
            struct Form($form);

            impl utoipa::PartialSchema for $type {
                fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                    Form::schema()
                }
            }
            impl utoipa::ToSchema for $type {}
        };
    };
}
pub(crate) use schema_as;
