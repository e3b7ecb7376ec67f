//! Wakes the requests that wait for news of a job, the steward of power and the broker.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dandori_model::{JobId, Moment};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::driver::now;
use crate::failure::Result;

pub const AFTER_FAILURE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Signals {
    jobs: Mutex<HashMap<JobId, watch::Sender<()>>>,
    /// Something may call for a node to be switched on or off.
    pub power: Notify,
    /// An urgent job has begun to look for a trade.
    pub trades: Notify,
    /// Something may call for a replica to be made or dropped.
    pub replicas: Notify,
}

/// Hears of all that happens after it is made, so make it before looking.
pub struct Listener<'a> {
    signals: &'a Signals,
    job: JobId,
    receiver: watch::Receiver<()>,
}

/// Waits for news, or until the next round is due by what the last one said.
pub async fn next_round(news: &Notify, last: Result<Option<Moment>>) {
    match last {
        Ok(Some(at)) => _ = timeout((at - now()).into(), news.notified()).await,
        Ok(None) => news.notified().await,
        Err(_) => sleep(AFTER_FAILURE).await,
    }
}

impl Signals {
    pub fn listen(&self, job: JobId) -> Listener<'_> {
        Listener { signals: self, job, receiver: self.senders().entry(job).or_default().subscribe() }
    }

    pub fn send(&self, jobs: impl IntoIterator<Item = JobId>) {
        let senders = self.senders();
        jobs.into_iter().filter_map(|job| senders.get(&job)).for_each(|sender| sender.send_replace(()));
    }

    fn senders(&self) -> MutexGuard<'_, HashMap<JobId, watch::Sender<()>>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Listener<'_> {
    /// Says whether there was news before the deadline.
    pub async fn news(&mut self, deadline: Instant) -> bool {
        Instant::now() < deadline && timeout_at(deadline, self.receiver.changed()).await.is_ok()
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        let mut senders = self.signals.senders();
        if senders.get(&self.job).is_some_and(|sender| sender.receiver_count() == 1) {
            senders.remove(&self.job);
        }
    }
}
