//! Keeping the replicas that the server has planned for this node: one at a time, on a thread of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;
use dandori_client::{Client, Error, Shelf};
use dandori_files::{Cache, Link, Route, ServerFiles};
use dandori_model::Size;
use dandori_model::check_in::LostPieces;
use dandori_model::files::Hash;
use dandori_model::swarm::{Call, Content};

use crate::inbox::detach;
use crate::scratch::Scratch;
use crate::stage::TRACKER_PATIENCE;

/// Each replica is read through and mended this often, which also keeps cleaners of old files away from it.
const SCRUB_EVERY: Duration = Duration::from_secs(86_400);
/// Between two tries at one replica, after a failure or a complaint.
const RETRY: Duration = Duration::from_secs(15);
/// Of a request, while the server is away. What was fetched is kept for the next try.
const TRIES: u32 = 3;

#[derive(Default)]
struct Orders {
    wanted: BTreeSet<Hash>,
    lost: Vec<LostPieces>,
    suspected: BTreeSet<Hash>,
}

pub struct Replicas {
    store: Store,
    are_wanted: bool,
    /// Set once there has been anything to do.
    worker: Option<Sender<Orders>>,
}

#[derive(Clone)]
struct Store {
    scratch: Scratch,
    room: Size,
    client: Client,
    changed: Arc<dyn Fn() + Send + Sync>,
}

impl Replicas {
    pub fn new(
        scratch: Scratch,
        room: Option<Size>,
        client: &Client,
        changed: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let room = room.unwrap_or_else(|| dandori_files::usual_limit(scratch.parent()));
        let store = Store { scratch, room, client: client.clone(), changed: Arc::new(changed) };
        Self { store, are_wanted: false, worker: None }
    }

    pub fn room(&self) -> Size {
        self.store.room
    }

    pub fn held(&self) -> BTreeSet<Hash> {
        self.store.held()
    }

    pub fn are_wanted(&self) -> bool {
        self.are_wanted
    }

    pub fn want(&mut self, wanted: BTreeSet<Hash>, lost: Vec<LostPieces>, suspected: BTreeSet<Hash>) {
        self.are_wanted = !wanted.is_empty();
        if self.worker.is_none() && (self.are_wanted || self.store.scratch.find_replicas().is_some()) {
            let ((worker, orders), store) = (mpsc::channel(), self.store.clone());
            self.worker = detach("replicas", move || store.work(&orders)).ok().map(|()| worker);
        }
        self.worker.as_ref().map(|worker| worker.send(Orders { wanted, lost, suspected }));
    }
}

/// When a replica was last worked on, and is next to be.
struct Turn {
    last: Option<Instant>,
    due: Instant,
}

impl Store {
    fn existing(&self) -> Option<Cache> {
        self.scratch.find_replicas().map(|folder| Cache::pinned(&folder, Some(self.room)))
    }

    fn held(&self) -> BTreeSet<Hash> {
        let held = self.existing().into_iter().flat_map(|cache| cache.holdings());
        held.filter_map(|it| if let Content::Manifest(version) = it.content { Some(version) } else { None })
            .collect()
    }

    fn work(&self, inbox: &Receiver<Orders>) {
        let mut turns = BTreeMap::<Hash, Turn>::new();
        loop {
            let next = turns.values().map(|turn| turn.due.saturating_duration_since(Instant::now())).min();
            match inbox.recv_timeout(next.unwrap_or(Duration::MAX)) {
                Ok(orders) => self.heed(orders, &mut turns),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    let Some((&version, turn)) = turns.iter_mut().min_by_key(|(_, turn)| turn.due) else {
                        continue;
                    };
                    let kept = self.keep(version).inspect_err(|error| {
                        log::warn!("cannot keep the replica {:.12} for now: {error:#}", version.to_string())
                    });
                    let now = Instant::now();
                    *turn =
                        Turn { last: Some(now), due: now + if kept.is_ok() { SCRUB_EVERY } else { RETRY } };
                    (self.changed)();
                }
            }
        }
    }

    fn heed(&self, Orders { wanted, lost, suspected }: Orders, turns: &mut BTreeMap<Hash, Turn>) {
        let (now, held) = (Instant::now(), self.held());
        turns.retain(|version, _| wanted.contains(version));
        if let Some(cache) = self.existing() {
            // Those that were only begun go too.
            let unwanted =
                Vec::from_iter(cache.begun().into_iter().filter(|version| !wanted.contains(version)));
            unwanted.iter().for_each(|&version| _ = cache.remove(&Content::Manifest(version)));
            if unwanted.iter().any(|version| held.contains(version)) {
                (self.changed)();
            }
            for LostPieces { version, pieces } in lost {
                let sound = pieces.into_iter().filter_map(|piece| Some((piece, cache.read(piece)?)));
                sound.for_each(|(piece, bytes)| _ = self.client.restore_piece(version, piece, &bytes));
            }
        }
        for version in wanted {
            let turn = turns
                .entry(version)
                .or_insert(Turn { last: None, due: now + SCRUB_EVERY.mul_f64(fastrand::f64()) });
            if !held.contains(&version) || suspected.contains(&version) {
                turn.due = turn.due.min(turn.last.map_or(now, |last| last + RETRY));
            }
        }
    }

    fn keep(&self, version: Hash) -> Result<()> {
        let cache = Cache::pinned(&self.scratch.provide_replicas()?, Some(self.room));
        let source = ServerFiles { link: self, shelf: Shelf::Replica, manifest: version };
        let hasty = self.client.with_patience(TRACKER_PATIENCE);
        let tracker = |call: &Call| Ok(hasty.call_tracker_for_replica(call)?);
        source
            .delivery(None)?
            .keep(Route { source: &source, cache: Some(&cache), tracker: Some(&tracker) })
            .map(drop)
    }
}

impl Link for Store {
    fn persist<T>(&self, mut request: impl FnMut(&Client) -> Result<T, Error>) -> Result<T, Error> {
        for _ in 1..TRIES {
            match request(&self.client) {
                Err(error) if error.is_passing() => std::thread::sleep(Duration::from_secs(1)),
                outcome => return outcome,
            }
        }
        request(&self.client)
    }
}
