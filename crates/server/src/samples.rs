//! Placeholder.

use std::sync::Arc;

use crate::shared::Shared;

#[derive(Default)]
pub struct Samples {}

pub async fn keep(_: Arc<Shared>) {}
