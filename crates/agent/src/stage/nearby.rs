//! What a job has at hand on its node for fetching: its account's cache, and the node's peers.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use dandori_client::Client;
use dandori_files::{Cache, Delivery, Destination, Route, Source};
use dandori_model::check_in::{CacheReport, HELD};
use dandori_model::swarm::Call;

/// The tracker only makes a fetch quicker, so it is not waited for.
pub(crate) const TRACKER_PATIENCE: Duration = Duration::from_secs(5);

pub struct Nearby {
    client: Client,
    /// Unset on the login node of a bridge, and outside a job.
    node: Option<String>,
    cache: Option<Cache>,
    /// Something was fetched that is large enough to place a job by.
    has_news: AtomicBool,
}

impl Nearby {
    pub(super) fn new(client: &Client, cache: Option<&Path>) -> Result<Self> {
        let limit = std::env::var("DANDORI_CACHE_SIZE").ok().map(|size| size.parse());
        let limit = limit
            .transpose()
            .map_err(std::io::Error::other)
            .context("cannot read the agent's DANDORI_CACHE_SIZE")?;
        Ok(Self {
            client: client.with_patience(TRACKER_PATIENCE),
            node: std::env::var("DANDORI_NODE").ok(),
            cache: cache.map(|folder| Cache::new(folder, limit)),
            has_news: AtomicBool::new(false),
        })
    }

    /// For a command that may run inside a job. Only a job with a folder of its own has a cache.
    pub fn of_this_process(client: &Client) -> Result<Self> {
        let own = std::env::var_os("DANDORI_PRIVATE").map(PathBuf::from);
        let account = own.as_deref().and_then(|own| own.ancestors().nth(2)).filter(|folder| folder.is_dir());
        Self::new(client, account.map(|folder| folder.join(crate::scratch::CACHE)).as_deref())
    }

    pub fn unpack(&self, delivery: &Delivery, source: &dyn Source, destination: &Destination) -> Result<()> {
        let tracker =
            |call: &Call| Ok(self.client.call_tracker(self.node.as_deref().unwrap_or_default(), call)?);
        let route =
            Route { source, cache: self.cache.as_ref(), tracker: self.node.is_some().then_some(&tracker) };
        let is_large = delivery.manifest().size() > dandori_model::files::PIECE;
        self.has_news.fetch_or(is_large, Ordering::Relaxed);
        delivery.unpack(route, destination).map(drop)
    }

    /// Makes a request about this node on which nothing depends.
    pub(super) fn ask(&self, request: impl FnOnce(&Client, &str) -> Result<(), dandori_client::Error>) {
        self.node.as_ref().map(|node| request(&self.client, node));
    }

    pub(super) fn clear_cache(&self) {
        self.cache.iter().for_each(Cache::clear);
    }

    /// Tells the server what the cache now holds. Nothing depends on its hearing it.
    pub fn report(&self) {
        if let Some(cache) = &self.cache
            && self.has_news.load(Ordering::Relaxed)
        {
            self.ask(|client, node| {
                let held = cache.holdings().into_iter().take(HELD).collect();
                client.report_cache(node, &CacheReport { held })
            });
        }
    }
}
