//! Placeholder.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Whom a token stands for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Visitor {
    pub user: String,
    pub admin: bool,
    /// Set while the server cannot store anything.
    pub trouble: Option<String>,
}
