//! Reading a file while a tracer appends to it.

use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::fs::{FallocateFlags, OFlags, fallocate};

use crate::folder;

const CHUNK: u64 = 1 << 20;
/// Of one call, so that a tracer that writes faster than this reads cannot hold the wrapper.
const TURN: u64 = 32 << 20;

#[derive(Default)]
pub struct Tail {
    offset: u64,
}

impl Tail {
    /// Hands new bytes to `take`, which says how many it has used. Returns whether any were.
    pub fn read(&mut self, path: &Path, mut take: impl FnMut(&[u8]) -> usize) -> bool {
        let Some(file) = folder::open(path, OFlags::RDONLY) else { return false };
        let start = self.offset;
        let end = file.metadata().map_or(0, |file| file.size()).min(start + TURN);
        let mut chunk = vec![0; end.saturating_sub(start).min(CHUNK) as usize];
        while self.offset < end {
            match file.read_at(&mut chunk, self.offset).map(|count| take(&chunk[..count])) {
                Ok(used @ 1..) => self.offset += used as u64,
                _ => break,
            }
        }
        self.offset > start
    }

    /// Gives back the disk space of what was read, where the file system can.
    pub fn discard(&self, path: &Path) {
        if let Some(file) = folder::open(path, OFlags::WRONLY) {
            let _ = fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, self.offset);
        }
    }
}

/// The bytes of disk that a file takes.
pub fn space(path: &Path) -> u64 {
    path.symlink_metadata().map_or(0, |file| file.blocks() * 512)
}
