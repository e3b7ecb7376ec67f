//! Placeholder.

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
pub struct Rates {}
