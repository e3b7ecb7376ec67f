//! The flags that say who is told when a job ends.

use dandori_model::notices::{Notify, NotifyOn};

#[derive(clap::Args)]
pub struct NotifyFlags {
    /// When it ends, tell this e-mail address or webhook. Repeat it for more [default: see `dandori notify`]
    #[arg(long, value_name = "ADDRESS|URL", help_heading = "Notices")]
    notify: Vec<String>,
    /// Tell of any `end`, only of a `failure`, or `never`
    #[arg(long, value_name = "WHEN", help_heading = "Notices")]
    notify_on: Option<NotifyOn>,
}

impl NotifyFlags {
    pub fn notify(&self) -> anyhow::Result<Option<Notify>> {
        Ok(Some(Notify { to: self.notify.clone(), on: self.notify_on }).filter(|it| *it != Notify::default()))
    }
}
