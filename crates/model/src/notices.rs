//! Placeholder.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Who is told when a job ends.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Notify {}
