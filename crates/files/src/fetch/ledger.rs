//! Where a fetch's bytes came from, and what went wrong on the way.

use std::time::Instant;

use dandori_model::Size;
use dandori_model::swarm::{NOTE_BYTES, NOTES, PEERS, Share, Tally};

use crate::Source;

pub struct Ledger {
    tally: Tally,
    started: Instant,
    /// The pieces on their way from the source, and since when there has been one.
    at_source: usize,
    source_since: Instant,
    failure: Option<String>,
}

impl Ledger {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { tally: Tally::default(), started: now, at_source: 0, source_since: now, failure: None }
    }

    pub fn open_source(&mut self) {
        if self.at_source == 0 {
            self.source_since = Instant::now();
        }
        self.at_source += 1;
    }

    pub fn close_source(&mut self) {
        let since = std::mem::replace(&mut self.source_since, Instant::now());
        self.tally.source_time = self.tally.source_time + (self.source_since - since).into();
        self.at_source -= 1;
    }

    pub fn count_source(&mut self, size: Size) {
        self.tally.from_source = self.tally.from_source + size;
    }

    pub fn count_cache(&mut self, size: Size) {
        self.tally.from_cache = self.tally.from_cache + size;
    }

    pub fn count_peer(&mut self, name: &str, size: Size) {
        let Tally { from_peers, peers, .. } = &mut self.tally;
        *from_peers = *from_peers + size;
        if let Some(share) = peers.iter_mut().find(|share| share.node == name) {
            share.size = share.size + size;
        } else if peers.len() < PEERS {
            peers.push(Share { node: name.into(), size });
        }
    }

    pub fn note(&mut self, note: &str) {
        let (note, notes) = (one_line(note), &mut self.tally.notes);
        if notes.len() < NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn note_failure(&mut self, error: &anyhow::Error) {
        self.failure = Some(one_line(&format!("It failed: {error:#}.")));
    }

    pub fn tally(&self, source: &dyn Source) -> Tally {
        let notes = source.notes().into_iter().map(|note| one_line(&note)).chain(self.tally.notes.clone());
        let notes = notes.take(NOTES - 1).chain(self.failure.clone()).collect();
        Tally { notes, elapsed: self.started.elapsed().into(), ..self.tally.clone() }
    }
}

fn one_line(text: &str) -> String {
    text[..text.floor_char_boundary(NOTE_BYTES)].replace(char::is_control, " ")
}
