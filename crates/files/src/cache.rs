//! The pieces that one account's jobs have fetched to this node, each in a file named by its hash.
//!
//! A piece is checked whenever it is read, and a job only ever gets a copy. So the cache needs no syncs, anyone may
//! delete from it at any time, and nothing that goes wrong in it fails a job.

mod lists;

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use dandori_model::Size;
use dandori_model::files::{Hash, PIECE};
use rustix::fs::{OFlags, fcntl_setfl};

pub(crate) use self::lists::List;
use crate::hash_of;

/// Unless told otherwise it takes a tenth of its disk, up to this.
const USUAL_LIMIT: Size = Size::mib(100 * 1024);
/// How long a task waits for another that is fetching the same piece.
const PATIENCE: Duration = Duration::from_secs(60);
/// Of the memory that a direct write is made from.
pub(crate) const ALIGNMENT: usize = 4096;

pub struct Cache {
    folder: PathBuf,
    limit: Size,
    /// Nothing leaves it but by [`remove`](Self::remove).
    is_pinned: bool,
    /// What this process may yet add.
    allowance: AtomicU64,
    has_grown: AtomicBool,
}

/// How a piece came to be in a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Got {
    Cached,
    Fetched { is_kept: bool },
}

/// How much of what a content lacks can be kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Room {
    None,
    Part,
    All,
}

/// `None` where the file system does not tell.
pub fn free_space(folder: &Path) -> Option<Size> {
    disk(folder).map(|(free, _)| free)
}

/// Of a cache in this folder.
pub fn usual_limit(folder: &Path) -> Size {
    disk(folder).map_or(USUAL_LIMIT, |(_, whole)| USUAL_LIMIT.min(Size(whole.0 / 10)))
}

fn disk(folder: &Path) -> Option<(Size, Size)> {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    Some((
        Size(disk.f_bavail.saturating_mul(disk.f_frsize)),
        Size(disk.f_blocks.saturating_mul(disk.f_frsize)),
    ))
}

impl Cache {
    /// Its folder is made if it is missing.
    pub fn new(folder: &Path, limit: Option<Size>) -> Self {
        let _ = fs::DirBuilder::new().mode(0o700).create(folder);
        Self {
            folder: folder.into(),
            limit: limit.unwrap_or_else(|| usual_limit(folder)),
            is_pinned: false,
            allowance: AtomicU64::new(0),
            has_grown: AtomicBool::new(false),
        }
    }

    /// A store for replicas, which evicts nothing. With no limit it may take most of its disk.
    pub fn pinned(folder: &Path, limit: Option<Size>) -> Self {
        Self { is_pinned: true, ..Self::new(folder, limit.or(Some(Size::MAX))) }
    }

    /// Evicts what was used longest ago, so that these pieces fit and `kept_free` is left on the disk.
    pub(crate) fn make_room(
        &self,
        pieces: impl Iterator<Item = (Option<Hash>, Size)>,
        kept_free: Size,
    ) -> Room {
        let mut own = HashSet::new();
        let is_here = |hash| self.path(hash).metadata().is_ok_and(|file| file.len() > 0);
        let absent = pieces.filter(|(hash, _)| hash.is_none_or(|hash| own.insert(hash) && !is_here(hash)));
        let absent = Size(absent.map(|(_, size)| size.0).sum());
        if absent == Size::ZERO {
            return Room::All;
        }
        let (free, mut most) = (free_space(&self.folder), self.limit);
        let held = self.evict(&own, |held| {
            most = free.map_or(most, |free| most.min(held + free - kept_free));
            most - absent
        });
        self.allowance.store((most - held).0, Ordering::Relaxed);
        match most - held {
            room if room >= absent => Room::All,
            room if room >= PIECE => Room::Part,
            _ => Room::None,
        }
    }

    /// Tasks that fetch at once may each have counted on the same room.
    pub(crate) fn trim(&self) {
        if self.has_grown.load(Ordering::Relaxed) {
            self.evict(&HashSet::new(), |_| self.limit);
        }
    }

    /// `None` unless it is here and sound.
    pub fn read(&self, hash: Hash) -> Option<Vec<u8>> {
        fs::read(self.path(hash)).ok().filter(|bytes| hash_of(bytes) == hash)
    }

    pub fn clear(&self) {
        self.evict(&HashSet::new(), |_| Size::ZERO);
    }

    /// Down to what `goal` makes of the present size, or as far as it can. Returns the size after.
    fn evict(&self, spared: &HashSet<Hash>, goal: impl FnOnce(Size) -> Size) -> Size {
        let describe = |entry: fs::DirEntry| {
            let (hash, file) = (entry.file_name().to_str()?.parse::<Hash>().ok()?, entry.metadata().ok()?);
            Some((file.modified().ok()?, hash, Size(file.len())))
        };
        let mut files: Vec<_> =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(describe).collect();
        files.sort_unstable();
        let mut held = Size(files.iter().map(|(.., size)| size.0).sum());
        let (goal, mut evicted) = (goal(held), HashSet::new());
        for (_, hash, size) in files.into_iter().filter(|(_, hash, _)| !spared.contains(hash)) {
            if held > goal && !self.is_pinned && fs::remove_file(self.path(hash)).is_ok() {
                held = held - size;
                evicted.insert(hash);
            }
        }
        self.disclaim(&evicted);
        held
    }

    fn path(&self, hash: Hash) -> PathBuf {
        self.folder.join(hash.to_string())
    }

    /// Whether it seems to be here. Only reading it tells for sure.
    pub(crate) fn has(&self, hash: Hash, size: Size) -> bool {
        self.path(hash).metadata().is_ok_and(|file| file.len() == size.0)
    }

    pub(crate) fn get(&self, hash: Hash, bytes: &mut [u8]) -> bool {
        File::open(self.path(hash)).is_ok_and(|file| is_sound(&file, hash, bytes))
    }

    /// Returns whether it was kept.
    pub(crate) fn put(&self, hash: Hash, bytes: &[u8]) -> bool {
        self.open(hash, Size::of(bytes)).is_some_and(|file| self.fill(hash, &file, bytes))
    }

    /// Fills `bytes`. Of the tasks that want the same piece at once, one fetches it.
    pub(crate) fn get_or_fetch<E>(
        &self,
        hash: Hash,
        bytes: &mut [u8],
        fetch: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Got, E> {
        if self.get(hash, bytes) {
            return Ok(Got::Cached);
        }
        let Some(file) = self.open(hash, Size::of(bytes)).filter(lock) else {
            return fetch(bytes).map(|()| Got::Fetched { is_kept: false });
        };
        if is_sound(&file, hash, bytes) {
            return Ok(Got::Cached);
        }
        fetch(bytes).inspect_err(|_| self.discard(hash, Size::of(bytes)))?;
        Ok(Got::Fetched { is_kept: self.fill(hash, &file, bytes) })
    }

    /// A new file is made only if the allowance has room for it.
    fn open(&self, hash: Hash, size: Size) -> Option<File> {
        let mut options = File::options();
        options.read(true).write(true).mode(0o600);
        options.open(self.path(hash)).ok().or_else(|| {
            let spend = |left: u64| left.checked_sub(size.0);
            self.allowance.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend).ok()?;
            options.create(true).open(self.path(hash)).ok()
        })
    }

    fn fill(&self, hash: Hash, file: &File, bytes: &[u8]) -> bool {
        self.has_grown.store(true, Ordering::Relaxed);
        let written = write(file, bytes).and_then(|()| file.set_len(bytes.len() as u64));
        written.inspect_err(|_| self.discard(hash, Size::of(bytes))).is_ok()
    }

    fn discard(&self, hash: Hash, size: Size) {
        if fs::remove_file(self.path(hash)).is_ok() {
            let refund = |left: u64| left.checked_add(size.0);
            let _ = self.allowance.fetch_update(Ordering::Relaxed, Ordering::Relaxed, refund);
        }
    }
}

/// The pieces of a large file go straight to the disk where it allows that. The job's copy is in memory already,
/// and finding memory for a second one can take longer than fetching it.
fn write(file: &File, bytes: &[u8]) -> io::Result<()> {
    if Size::of(bytes) == PIECE && fcntl_setfl(file, OFlags::DIRECT).is_ok() {
        if file.write_all_at(bytes, 0).is_ok() {
            return Ok(());
        }
        fcntl_setfl(file, OFlags::empty())?;
    }
    file.write_all_at(bytes, 0)
}

/// Reads it, and notes that it was used.
fn is_sound(file: &File, hash: Hash, bytes: &mut [u8]) -> bool {
    let is_sound = file.read_exact_at(bytes, 0).is_ok() && hash_of(bytes) == hash;
    if is_sound {
        let _ = file.set_modified(SystemTime::now());
    }
    is_sound
}

/// Whoever holds it may have been suspended, so the wait has an end.
fn lock(file: &File) -> bool {
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if start.elapsed() < PATIENCE => {
                std::thread::sleep(
                    (start.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(200)),
                );
            }
            outcome => return outcome.is_ok(),
        }
    }
}
