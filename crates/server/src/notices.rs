//! Placeholder.

use std::sync::Arc;

use crate::api::Caller;
use crate::driver::Core;
use crate::failure::Result;
use crate::shared::Shared;
use dandori_model::JobId;
use dandori_model::notices::Notify;

#[derive(Debug, Clone, serde::Deserialize)]
pub struct MailSettings {}

#[derive(Debug, Clone, Default, serde::Deserialize)]
pub struct NotifySettings {}

pub fn check(_: &Shared, _: &Caller, _: Option<&Notify>) -> Result<()> {
    Ok(())
}

/// In the commit that adds the job, before the engine knows it.
pub fn attach(_: &mut Core, _: &Caller, _: JobId, _: Option<&Notify>) -> Result<()> {
    Ok(())
}

pub async fn deliver(_: Arc<Shared>) {}
