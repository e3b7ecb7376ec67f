//! The pieces, as one stream of bytes.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use dandori_model::Size;

use super::run::Run;
use crate::cache::ALIGNMENT;

/// Holds a piece at an address from which the cache can write it straight to the disk.
#[derive(Default)]
pub struct Buffer {
    memory: Vec<u8>,
    used: Range<usize>,
}

pub struct Stream<'a> {
    run: &'a Run<'a>,
    taken: usize,
    /// Its `used` part is what has yet to be read.
    buffer: Buffer,
}

impl Buffer {
    pub fn resize(&mut self, size: Size) -> &mut [u8] {
        if self.memory.len() < size.as_usize() + ALIGNMENT {
            self.memory = vec![0; size.as_usize() + ALIGNMENT];
        }
        let start = self.memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        self.used = start..start + size.as_usize();
        &mut self.memory[self.used.clone()]
    }
}

impl<'a> Stream<'a> {
    pub fn new(run: &'a Run<'a>) -> Self {
        let memory = run.delivery.manifest.inline.clone().unwrap_or_default().0;
        Self { run, taken: 0, buffer: Buffer { used: 0..memory.len(), memory } }
    }

    pub fn next(&mut self, most: Size) -> Result<&[u8]> {
        if self.buffer.used.is_empty() {
            self.buffer = self.next_piece()?;
            self.taken += 1;
        }
        let Buffer { memory, used } = &mut self.buffer;
        let start = used.start;
        used.start += most.min(Size(used.len() as u64)).as_usize();
        Ok(&memory[start..used.start])
    }

    fn next_piece(&mut self) -> Result<Buffer> {
        self.run.change(|board| {
            board.spare.push(std::mem::take(&mut self.buffer));
            board.cursor = self.taken;
        });
        let mut board = self.run.board();
        ensure!(self.taken < board.slots.len(), "the pieces end before the files do");
        loop {
            if let Some(error) = board.failure.take() {
                return Err(error);
            }
            if let Some(buffer) = board.ready.remove(&self.taken) {
                return Ok(buffer);
            }
            board = self.run.wait(board, Duration::MAX);
        }
    }
}
