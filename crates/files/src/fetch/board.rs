//! How each piece of a fetch stands, and which a lane should take next.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use dandori_model::files::Hash;
use dandori_model::swarm::{PEER_LANES, Progress, SOURCE_LANES, Supplier};
use dandori_model::{NodeId, Size};

use super::ledger::Ledger;
use super::stream::Buffer;
use crate::LANES;

/// With nothing to do for this long, a fetch stops waiting for others.
pub const LONGEST_IDLE: Duration = Duration::from_secs(300);

pub struct Board {
    pub slots: Vec<Slot>,
    /// The piece that is being unpacked.
    pub cursor: usize,
    /// Pieces in memory. Those further from the cursor wait in the cache.
    pub ready: HashMap<usize, Buffer>,
    pub spare: Vec<Buffer>,
    pub tasks: Vec<Task>,
    /// From this moment on, lanes take pieces from the source without orders.
    pub free_from: Instant,
    pub source_lanes: usize,
    /// Whether the cache still takes pieces, and so whether any can be fetched ahead of their turn.
    pub keeps: bool,
    pub avoided: Vec<NodeId>,
    /// For the tracker to hear of.
    pub done: Vec<Progress>,
    pub unannounced: Vec<usize>,
    pub ledger: Ledger,
    pub failure: Option<anyhow::Error>,
    pub is_closed: bool,
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub offset: u64,
    pub size: Size,
    pub hash: Option<Hash>,
    pub state: State,
    pub is_kept: bool,
    /// Whether the ledger has it.
    pub is_counted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Wanted,
    /// It has a [`Task`].
    Ordered,
    /// It is in the cache.
    Shelved,
    /// It is in memory, or has been unpacked.
    Delivered,
}

#[derive(Clone)]
pub struct Task {
    pub place: usize,
    pub way: Way,
    pub started: Option<Instant>,
    pub is_withdrawn: Arc<AtomicBool>,
}

#[derive(Clone)]
pub enum Way {
    /// And from the source, if the cache turns out not to have it.
    Cache,
    Source,
    /// With the hash that the tracker gives.
    Peer(Arc<Supplier>, Option<Hash>),
}

impl Task {
    pub fn peer(&self) -> Option<NodeId> {
        if let Way::Peer(supplier, _) = &self.way { Some(supplier.node) } else { None }
    }

    pub fn progress(&self) -> Option<Progress> {
        let spent = self.started.map(|started| started.elapsed()).unwrap_or_default().into();
        (!matches!(self.way, Way::Cache)).then(|| Progress {
            place: self.place as u32,
            peer: self.peer(),
            spent,
        })
    }
}

impl Board {
    pub fn new(pieces: &[(Option<Hash>, Size)], keeps: bool) -> Self {
        let mut end = 0;
        let slot = |&(hash, size): &(_, Size)| {
            end += size.0;
            Slot { offset: end - size.0, size, hash, state: State::Wanted, is_kept: false, is_counted: false }
        };
        Self {
            slots: pieces.iter().map(slot).collect(),
            cursor: 0,
            ready: HashMap::new(),
            spare: Vec::new(),
            tasks: Vec::new(),
            free_from: Instant::now() + LONGEST_IDLE,
            source_lanes: SOURCE_LANES,
            keeps,
            avoided: Vec::new(),
            done: Vec::new(),
            unannounced: Vec::new(),
            ledger: Ledger::new(),
            failure: None,
            is_closed: false,
        }
    }

    /// The pieces whose turn is so near that they are held in memory.
    pub fn front(&self) -> Range<usize> {
        self.cursor..self.slots.len().min(self.cursor + LANES)
    }

    /// Those that there would be room for, in order.
    pub fn wanted(&self) -> impl Iterator<Item = usize> {
        let reach = if self.keeps { self.cursor..self.slots.len() } else { self.front() };
        reach.filter(|&place| self.slots[place].state == State::Wanted)
    }

    pub fn order(&mut self, place: usize, way: Way) {
        self.slots[place].state = State::Ordered;
        self.tasks.push(Task { place, way, started: None, is_withdrawn: Arc::default() });
    }

    /// Those that have begun end as soon as their lanes notice, unless they are from the source.
    pub fn withdraw(&mut self, is_meant: impl Fn(&Task) -> bool) {
        for task in self.tasks.extract_if(.., |task| task.started.is_none() && is_meant(task)) {
            self.slots[task.place].state = State::Wanted;
        }
        self.tasks
            .iter()
            .filter(|task| is_meant(task))
            .for_each(|task| task.is_withdrawn.store(true, Ordering::Relaxed));
    }

    pub fn mark_kept(&mut self, place: usize) {
        if !std::mem::replace(&mut self.slots[place].is_kept, true) {
            self.unannounced.push(place);
        }
    }

    pub fn close(&mut self) {
        self.is_closed = true;
        self.withdraw(|_| true);
    }

    /// Starts the most pressing task for which a lane of its kind is free.
    pub fn take(&mut self) -> Option<Task> {
        let now = Instant::now();
        for place in self.front() {
            match self.slots[place].state {
                State::Shelved => self.order(place, Way::Cache),
                State::Wanted if self.free_from <= now => self.order(place, Way::Source),
                _ => {}
            }
        }
        let started = || self.tasks.iter().filter(|task| task.started.is_some());
        let from_source = started().filter(|task| matches!(task.way, Way::Source)).count();
        let from_peers = started().filter(|task| task.peer().is_some()).count();
        let may_start = |task: &&mut Task| match task.way {
            _ if task.started.is_some() => false,
            Way::Cache => true,
            Way::Source => from_source < self.source_lanes,
            Way::Peer(..) => from_peers < PEER_LANES,
        };
        let task =
            self.tasks.iter_mut().filter(may_start).min_by_key(|task| !matches!(task.way, Way::Cache))?;
        task.started = Some(now);
        Some(task.clone())
    }
}
