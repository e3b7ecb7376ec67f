//! Placeholder.

use dandori_model::notices::Notify;

#[derive(clap::Args)]
pub struct NotifyFlags {}

impl NotifyFlags {
    pub fn notify(&self) -> anyhow::Result<Option<Notify>> {
        Ok(None)
    }
}
