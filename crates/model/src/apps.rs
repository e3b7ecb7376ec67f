//! Placeholder.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The form that a job was made from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Filled {
    pub app: String,
}

impl Filled {
    pub fn check(&self) -> Result<(), crate::Invalid> {
        crate::check_word(&self.app)
    }
}
