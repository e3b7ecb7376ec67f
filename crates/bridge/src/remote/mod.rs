//! The outlet to another dandori, through the API that any of its users has. Each run is one job there, under a
//! key of its own, so the outlet keeps no records.
//!
//! One thread follows the runs (`follower`) with a list of all their jobs (`listing`). A few others make the
//! requests that are for one run each (`errands`).

mod control;
mod errands;
mod files;
mod follower;
mod input;
mod listing;
mod output;
mod passage;
mod survey;
mod translate;

use std::fmt;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use dandori_agent::inbox::detach;
use dandori_client::Client;
use dandori_model::api::Status;

use self::follower::Follower;
use crate::outlet::{Outlet, Reporter, Setup};

/// For a server that says nothing at all.
const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_AT_START: Duration = Duration::from_secs(5);

/// The other server. It is looked up for each request, since one on this machine may have moved.
#[derive(Clone)]
pub struct Remote(Arc<dyn Fn() -> dandori_client::Result<Client> + Send + Sync>);

/// Whom a login stands for, and on which server. Keys mean something only to these two.
pub struct Met {
    cluster: String,
    user: String,
}

impl Remote {
    pub fn new(find: impl Fn() -> dandori_client::Result<Client> + Send + Sync + 'static) -> Self {
        Self(Arc::new(find))
    }

    fn client(&self) -> dandori_client::Result<Client> {
        Ok((self.0)()?.with_patience(PATIENCE))
    }

    /// `None` if it is away.
    pub(crate) fn meet(&self) -> Result<Option<Met>> {
        match self.client().and_then(|client| client.with_patience(PATIENCE_AT_START).status()) {
            Ok(status) => Ok(Some(status.into())),
            Err(error) if error.is_passing() => {
                log::warn!("{error}");
                Ok(None)
            }
            Err(error) => Err(error).context("cannot use the login to the other server"),
        }
    }
}

impl From<Status> for Met {
    fn from(Status { cluster, user, .. }: Status) -> Self {
        Self { cluster, user }
    }
}

impl Met {
    pub fn check_is_not(&self, own_cluster: &str) -> Result<()> {
        ensure!(
            self.cluster != own_cluster,
            "a bridge cannot lead to the server that it works for; log in to the other one with `dandori login` in \
             the bridge's home, or set DANDORI_URL and DANDORI_TOKEN to it"
        );
        Ok(())
    }
}

impl fmt::Display for Met {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dandori {}, as the user {}", self.cluster, self.user)
    }
}

/// `destination` is the [`Met`] that the runs belong to. No other is sent anything.
pub fn open(
    remote: Remote,
    destination: String,
    setup: Setup,
    reporter: Reporter,
) -> Result<Box<dyn Outlet>> {
    let (sender, events) = mpsc::channel();
    let follower = Follower::new(remote, destination, setup, reporter, sender.clone());
    let follower = follower.context("cannot start the outlet to the other server")?;
    detach("follower", move || follower.work(&events)).context("cannot start a thread")?;
    Ok(Box::new(sender))
}
