//! The threads that each bring one piece at a time, from the cache, a peer or the source.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::anyhow;
use dandori_model::files::Hash;
use dandori_model::swarm::{ORDERS, PEERS, Supplier};
use dandori_peers::Fault;

use super::board::{Board, Slot, State, Task, Way};
use super::run::Run;
use super::stream::Buffer;
use crate::cache::Got;
use crate::{Part, hash_of};

/// For a piece that arrives from the source with the wrong hash.
const TRIES: u32 = 3;
/// How soon an idle lane notices that the tracker has not answered.
const GLANCE: Duration = Duration::from_millis(250);

enum Setback<'a> {
    Peer(&'a Supplier, Fault),
    Fatal(anyhow::Error),
}

impl Run<'_> {
    pub fn work(&self) {
        let mut board = self.board();
        while !board.is_closed {
            let Some(task) = board.take() else {
                board = self.wait(board, GLANCE);
                continue;
            };
            let (slot, mut buffer) = (board.slots[task.place], board.spare.pop().unwrap_or_default());
            drop(board);
            let outcome = self.obtain(&task, slot, buffer.resize(slot.size));
            self.change(|board| {
                board.tasks.retain(|other| other.place != task.place);
                match outcome {
                    Ok((hash, got)) => self.receive(board, &task, hash, got, buffer),
                    Err(setback) => {
                        board.spare.push(buffer);
                        suffer(board, &task, setback);
                    }
                }
            });
            board = self.board();
        }
    }

    fn obtain<'t>(&self, task: &'t Task, slot: Slot, bytes: &mut [u8]) -> Result<(Hash, Got), Setback<'t>> {
        let fetch = |bytes: &mut [u8]| match (&task.way, self.asker.get()) {
            (Way::Peer(supplier, learned), Some(Some(asker))) => {
                let is_wanted = || !task.is_withdrawn.load(Ordering::Relaxed);
                let fetched =
                    asker.fetch(supplier, task.place as u32, slot.hash.or(*learned), bytes, &is_wanted);
                fetched.map_err(|fault| Setback::Peer(supplier, fault))
            }
            _ => self.ask_source(task.place, slot, bytes).map_err(Setback::Fatal),
        };
        match (self.route.cache, slot.hash) {
            (None, _) => Ok((fetch(bytes)?, Got::Fetched { is_kept: false })),
            (Some(cache), Some(hash)) if !self.is_object() => {
                Ok((hash, cache.get_or_fetch(hash, bytes, |bytes| fetch(bytes).map(drop))?))
            }
            (Some(cache), Some(hash)) if cache.get(hash, bytes) => Ok((hash, Got::Cached)),
            (Some(cache), _) => {
                let hash = fetch(bytes)?;
                let is_listed = self.list.as_ref().is_some_and(|list| list.set(task.place, [hash]));
                Ok((hash, Got::Fetched { is_kept: is_listed && cache.put(hash, bytes) }))
            }
        }
    }

    /// About an object's pieces the source has the last word.
    fn ask_source(&self, place: usize, slot: Slot, bytes: &mut [u8]) -> anyhow::Result<Hash> {
        for earlier in 0..TRIES {
            self.board().ledger.open_source();
            let part = Part { place: place as u32, offset: slot.offset, is_suspect: earlier > 0 };
            let fetched = self.route.source.fetch(part, bytes);
            self.board().ledger.close_source();
            let hash = fetched.map(|()| hash_of(bytes))?;
            if self.is_object() || slot.hash == Some(hash) {
                return Ok(hash);
            }
            self.board().ledger.note("A piece came damaged from the source, and was fetched again.");
        }
        Err(anyhow!(
            "it has arrived damaged {TRIES} times; something between here and the server changes what passes"
        ))
    }

    fn receive(&self, board: &mut Board, task: &Task, hash: Hash, got: Got, buffer: Buffer) {
        let (is_kept, is_due) = (got != Got::Fetched { is_kept: false }, board.front().contains(&task.place));
        let slot = &mut board.slots[task.place];
        match &task.way {
            _ if got == Got::Cached && slot.is_counted => {}
            _ if got == Got::Cached => board.ledger.count_cache(slot.size),
            Way::Peer(supplier, _) => board.ledger.count_peer(&supplier.name, slot.size),
            _ => board.ledger.count_source(slot.size),
        }
        (slot.hash, slot.is_counted) = (Some(hash), true);
        if is_kept && !is_due {
            slot.state = State::Shelved;
            board.spare.push(buffer);
        } else {
            slot.state = State::Delivered;
            board.ready.insert(task.place, buffer);
        }
        if got != Got::Cached && board.done.len() < ORDERS {
            board.done.extend(task.progress());
        }
        if is_kept {
            board.mark_kept(task.place);
        } else if self.route.cache.is_some() {
            board
                .ledger
                .note("The cache had no room for some pieces, so the fetch went on without keeping them.");
            board.keeps = false;
            let front = board.front();
            board.withdraw(|task| task.started.is_none() && !front.contains(&task.place));
        }
    }
}

fn suffer(board: &mut Board, task: &Task, setback: Setback<'_>) {
    board.slots[task.place].state = State::Wanted;
    match setback {
        Setback::Fatal(error) => {
            board.failure.get_or_insert(error);
            board.close();
        }
        Setback::Peer(Supplier { node, .. }, _) if board.is_closed || board.avoided.contains(node) => {}
        Setback::Peer(Supplier { name, .. }, Fault::Silent) if task.is_withdrawn.load(Ordering::Relaxed) => {
            board.ledger.note(&format!("Node {name} was slow, so a piece was fetched elsewhere."));
        }
        Setback::Peer(Supplier { node, name, .. }, fault) => {
            board
                .ledger
                .note(&format!("Node {name} was passed over, and its piece fetched elsewhere: {fault}."));
            board.avoided.push(*node);
            // After so many, the fault is more likely this node's own.
            let is_hopeless = board.avoided.len() >= PEERS;
            board.withdraw(|task| task.peer().is_some_and(|peer| is_hopeless || peer == *node));
        }
    }
}
