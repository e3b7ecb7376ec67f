//! Keeps connections within the limit on open files, so that the database and the stored files can always be opened.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Seats {
    taken: AtomicU64,
    count: AtomicU64,
    has_warned: AtomicBool,
}

/// One connection's.
pub struct Seat(Arc<Seats>);

impl Seats {
    /// Waits until there is room for one more.
    pub async fn take(self: Arc<Self>) -> Seat {
        loop {
            let taken = self.taken.load(Relaxed);
            let limit = self.widen_for(taken);
            let seats = limit - (limit / 64).max(128).min(limit / 2);
            self.count.store(seats, Relaxed);
            if taken < seats {
                self.taken.fetch_add(1, Relaxed);
                return Seat(self);
            }
            if !self.has_warned.swap(true, Relaxed) {
                log::warn!(
                    "connections must wait, since the server may have only {limit} files open; raise the hard limit \
                     (`ulimit -Hn`, or LimitNOFILE) to twice the number of nodes and a thousand more"
                );
            }
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
    }

    /// The limit is raised only once it is needed, since the jobs of an agent in the same process inherit it.
    fn widen_for(&self, taken: u64) -> u64 {
        let mut files = getrlimit(Resource::Nofile);
        if files.current.is_some_and(|limit| taken >= limit / 2) && files.current != files.maximum {
            let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
            files = getrlimit(Resource::Nofile);
        }
        files.current.unwrap_or(u64::MAX)
    }
}

impl Seat {
    /// If so, a connection is not kept for another request.
    pub fn are_scarce(&self) -> bool {
        self.0.taken.load(Relaxed) > self.0.count.load(Relaxed) / 16 * 15
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(1, Relaxed);
    }
}
