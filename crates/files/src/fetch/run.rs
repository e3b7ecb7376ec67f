//! One fetch and its threads. Lanes bring pieces, the liaison talks to the tracker, and the caller's own thread
//! takes the pieces in order. They share a [`Board`].

use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dandori_model::Size;
use dandori_model::files::PIECE;
use dandori_model::swarm::{Content, Held, Outcome, PEER_LANES, SOURCE_LANES};
use dandori_peers::Asker;

use super::board::{Board, Slot};
use super::stream::Stream;
use super::{Delivery, Report, Route};
use crate::cache::{List, Room};

pub struct Run<'a> {
    pub delivery: &'a Delivery,
    pub route: Route<'a>,
    /// `None` with no cache, and for small files, which are not worth remembering.
    pub list: Option<List>,
    pub room: Room,
    /// Made when the tracker is first called.
    pub asker: OnceLock<Option<Asker>>,
    board: Mutex<Board>,
    changed: Condvar,
}

impl<'a> Run<'a> {
    pub fn new(delivery: &'a Delivery, mut route: Route<'a>, kept_free: Size, is_replica: bool) -> Self {
        let is_large = delivery.manifest.size() > PIECE;
        let is_object = matches!(delivery.content, Content::Object(_));
        route.tracker = route.tracker.filter(|_| is_large);
        let mut pieces = delivery.pieces();
        let list = route.cache.filter(|_| is_large || is_object || is_replica);
        let mut list = list.and_then(|cache| cache.list(&delivery.content));
        if let Some(list) = list.as_ref().filter(|_| is_object) {
            pieces.iter_mut().enumerate().for_each(|(place, (hash, _))| *hash = list.get(place));
        } else {
            list = list.filter(|list| list.set(0, pieces.iter().filter_map(|(hash, _)| *hash)));
        }
        let room = route.cache.map_or(Room::None, |cache| cache.make_room(pieces.iter().copied(), kept_free));
        let mut board = Board::new(&pieces, list.is_some() && room != Room::None);
        if list.is_none() && route.tracker.is_none() {
            board.free_from = Instant::now();
        }
        Self {
            delivery,
            route,
            list,
            room,
            asker: OnceLock::new(),
            board: board.into(),
            changed: Condvar::new(),
        }
    }

    pub fn has_room(&self) -> bool {
        self.room == Room::All && self.list.is_some()
    }

    pub fn is_object(&self) -> bool {
        matches!(self.delivery.content, Content::Object(_))
    }

    pub fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the board, and wakes those that wait on it.
    pub fn change<T>(&self, change: impl FnOnce(&mut Board) -> T) -> T {
        let outcome = change(&mut self.board());
        self.changed.notify_all();
        outcome
    }

    pub fn wait<'b>(&self, board: MutexGuard<'b, Board>, most: Duration) -> MutexGuard<'b, Board> {
        self.changed.wait_timeout(board, most).unwrap_or_else(PoisonError::into_inner).0
    }

    pub fn carry_out(&self, consume: impl FnOnce(&mut Stream<'_>) -> Result<()>) -> Result<Report> {
        let lanes = SOURCE_LANES + if self.route.tracker.is_some() { PEER_LANES } else { 0 };
        let lanes = lanes.min(self.board().slots.len());
        let outcome = thread::scope(|scope| {
            let start =
                |work: fn(&Self)| thread::Builder::new().spawn_scoped(scope, move || work(self)).map(drop);
            let has_liaison = self.list.is_some() || self.route.tracker.is_some();
            let started = (if has_liaison { start(Self::liaise) } else { Ok(()) })
                .and_then(|()| (0..lanes).try_for_each(|_| start(Self::work)));
            let outcome =
                started.context("cannot start a thread").and_then(|()| consume(&mut Stream::new(self)));
            self.change(Board::close);
            outcome
        });
        let is_held = self.settle_cache();
        if let Err(error) = &outcome {
            self.board().ledger.note_failure(error);
        }
        self.take_leave(if outcome.is_ok() { Outcome::Complete } else { Outcome::Failed });
        outcome.map(|()| Report { tally: self.board().ledger.tally(self.route.source), is_held })
    }

    /// Returns whether the cache holds the whole content.
    fn settle_cache(&self) -> bool {
        let Some(cache) = self.route.cache else { return false };
        cache.trim();
        let is_here = |slot: &Slot| slot.is_kept && slot.hash.is_some_and(|hash| cache.has(hash, slot.size));
        self.list.as_ref().is_some_and(|list| {
            let held = Held { content: self.delivery.content.clone(), size: self.delivery.manifest.size() };
            list.mark(self.board().slots.iter().all(is_here).then_some(&held))
        })
    }
}
