//! What every request handler has at hand.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use dandori_model::Moment;
use dandori_model::usage::Rates;
use dandori_store::{Blobs, Cluster, Database, InputBucket, Lease, Reader, Streams};
use tokio::sync::Notify;

use crate::certificate::Certificate;
use crate::driver::Driver;
use crate::failure::{Failure, Result};
use crate::learning::Learning;
use crate::signals::Signals;
use crate::{MailSettings, NotifySettings, Settings};

pub struct Shared {
    pub driver: Driver,
    pub signals: Arc<Signals>,
    pub learning: Arc<Learning>,
    pub streams: Streams,
    pub cluster: Cluster,
    pub settings: Settings,
    pub address: SocketAddr,
    /// By which other machines reach the cluster's servers, if the settings say.
    pub urls: Vec<String>,
    pub certificate: Option<Certificate>,
    pub started: Moment,
    /// Told when jobs have been purged.
    pub trash: Notify,
    pub inputs: crate::api::InputReaders,
    pub blobs: Blobs,
    pub transfers: crate::api::files::Transfers,
    pub swarms: crate::api::net::Swarms,
    pub packages: crate::packages::Packages,
    pub replicas: crate::replicas::Latest,
    /// That jobs may read.
    pub input_buckets: Arc<[InputBucket]>,
    pub relay: crate::api::steps::Relay,
    pub agents: crate::api::agent::Agents,
    pub access: crate::api::users::Access,
    pub logins: crate::api::logins::Logins,

    pub samples: crate::samples::Samples,
    /// Holds the site's application files.
    pub apps: PathBuf,
    pub rates: Rates,
    /// Held while the survey's model is fitted or changed.
    pub refitting: tokio::sync::Mutex<()>,
    pub mail: Option<MailSettings>,
    pub notify: NotifySettings,
    pub dispatch: Arc<crate::notices::Dispatch>,
    /// Of output and staged files. Standbys share it, unless there is a bucket.
    pub files: PathBuf,
    pub database: Database,
    /// On PostgreSQL. All that is here is dropped when it is over.
    pub lease: Option<Lease>,
    pub idle_readers: Mutex<Vec<Reader>>,
}

impl Shared {
    /// Reads one commit of the database, on this thread. Only for a look-up by key.
    pub fn read_now<T>(&self, read: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        let read = || {
            let idle = || self.idle_readers.lock().unwrap_or_else(PoisonError::into_inner);
            let reader = std::iter::from_fn(|| idle().pop()).find(Reader::is_connected);
            let open = || self.lease.as_ref().map_or_else(|| Reader::connect(&self.database), Reader::under);
            let reader = reader.map_or_else(open, Ok)?;
            let outcome = reader.snapshot(read);
            idle().push(reader);
            outcome
        };
        // PostgreSQL may be slow to answer, so this thread's other requests move to another.
        if self.lease.is_some() { tokio::task::block_in_place(read) } else { read() }
    }

    /// Reads one commit of the database, where it holds no other request up.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.blocking(|shared| shared.read_now(read)).await
    }

    /// For work that waits for the disk, or takes long.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = Arc::clone(self);
        tokio::task::spawn_blocking(move || work(&shared)).await.unwrap_or_else(|_| Err(Failure::stopping()))
    }
}
