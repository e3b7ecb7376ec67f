//! Finding a past job, and making a new one from it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{OsText, Placement, Request};

/// The jobs that are looked at for one page of a list.
pub const LOOK_AT: u32 = 100_000;

/// What is left out is as in the old job.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rerun {
    /// Repeating a request with the same key makes no second job.
    pub key: Option<String>,
    pub name: Option<String>,
    /// The program and its arguments. A script stays the same, so its path must come first.
    pub command: Option<Vec<OsText>>,
    /// Replaces the whole request.
    pub request: Option<Request>,
    /// Replaces the whole placement.
    pub placement: Option<Placement>,
    pub hold: bool,
}
