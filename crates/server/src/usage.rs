//! Placeholder.

use std::sync::Arc;

use crate::shared::Shared;

#[derive(Default)]
pub struct Books {}

pub async fn keep(_: Arc<Shared>) {}
