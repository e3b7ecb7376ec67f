//! What a cache remembers of whole contents: a list of each one's pieces, and beside it a mark while all are here.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use dandori_model::files::Hash;
use dandori_model::swarm::{Content, Held};
use dandori_peers::shelf::{HASH_BYTES, LISTS, list_name};

use super::Cache;

/// Unless it is pinned, a cache forgets the contents that were used before these. Their pieces stay.
const REMEMBERED: usize = 256;
const MARK: &str = "whole";
const UNKNOWN: Hash = Hash([0; 32]);

pub struct List {
    file: File,
    path: PathBuf,
}

impl Cache {
    /// The contents of which it has every piece, the last used first. What was deleted by hand is noticed at the
    /// next fetch of that content.
    pub fn holdings(&self) -> Vec<Held> {
        let read = |list: PathBuf| serde_json::from_slice(&fs::read(list.with_extension(MARK)).ok()?).ok();
        let most = if self.is_pinned { usize::MAX } else { REMEMBERED };
        self.lists().into_iter().take(most).filter_map(read).collect()
    }

    /// The manifests of which it has any piece, in a store that takes nothing else.
    pub fn begun(&self) -> Vec<Hash> {
        self.lists().iter().filter_map(|list| list.file_name()?.to_str()?.parse().ok()).collect()
    }

    /// Deletes a content, but for the pieces that another has too. Nothing may be fetched into this cache meanwhile.
    pub fn remove(&self, content: &Content) -> io::Result<()> {
        let own = self.list_path(content);
        let others = self.lists().into_iter().filter(|list| *list != own);
        let shared: HashSet<_> = others.flat_map(|list| hashes_in(&list)).collect();
        let pieces =
            hashes_in(&own).into_iter().filter(|hash| !shared.contains(hash)).map(|hash| self.path(hash));
        // The list goes last, so that a removal that was cut short can be repeated.
        [own.with_extension(MARK)].into_iter().chain(pieces).chain([own]).try_for_each(|path| {
            fs::remove_file(path)
                .or_else(|it| if it.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(it) })
        })
    }

    pub(crate) fn list(&self, content: &Content) -> Option<List> {
        let _ = fs::DirBuilder::new().mode(0o700).create(self.folder.join(LISTS));
        let path = self.list_path(content);
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&path)
            .ok()?;
        let _ = file.set_modified(SystemTime::now());
        if !self.is_pinned {
            for old in self.lists().into_iter().skip(REMEMBERED) {
                let _ = [old.with_extension(MARK), old].map(fs::remove_file);
            }
        }
        Some(List { file, path })
    }

    /// Takes the mark from each content that had one of these pieces.
    pub(super) fn disclaim(&self, evicted: &HashSet<Hash>) {
        if evicted.is_empty() {
            return;
        }
        for list in self.lists() {
            let mark = list.with_extension(MARK);
            if mark.exists() && hashes_in(&list).iter().any(|hash| evicted.contains(hash)) {
                let _ = fs::remove_file(mark);
            }
        }
    }

    fn list_path(&self, content: &Content) -> PathBuf {
        self.folder.join(LISTS).join(list_name(content).to_string())
    }

    /// The last used first.
    fn lists(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder.join(LISTS)).into_iter().flatten().flatten();
        let lists = entries.map(|entry| entry.path()).filter(|path| path.extension().is_none());
        let mut lists: Vec<_> =
            lists.map(|path| (path.metadata().and_then(|it| it.modified()).ok(), path)).collect();
        lists.sort_unstable();
        lists.into_iter().rev().map(|(_, path)| path).collect()
    }
}

fn hashes_in(list: &Path) -> Vec<Hash> {
    fs::read(list).unwrap_or_default().as_chunks().0.iter().copied().map(Hash).collect()
}

impl List {
    pub fn get(&self, place: usize) -> Option<Hash> {
        let mut hash = UNKNOWN;
        self.file.read_exact_at(&mut hash.0, place as u64 * HASH_BYTES).ok()?;
        (hash != UNKNOWN).then_some(hash)
    }

    /// From this place on. Returns whether they were written.
    pub fn set(&self, place: usize, hashes: impl IntoIterator<Item = Hash>) -> bool {
        let bytes: Vec<_> = hashes.into_iter().flat_map(|hash| hash.0).collect();
        self.file.write_all_at(&bytes, place as u64 * HASH_BYTES).is_ok()
    }

    /// Becomes the one fetch of this content through this cache, unless another is.
    pub fn try_lead(&self) -> bool {
        !matches!(self.file.try_lock(), Err(TryLockError::WouldBlock))
    }

    /// Returns whether the content is now marked as whole.
    pub fn mark(&self, whole: Option<&Held>) -> bool {
        let (path, json) = (self.path.with_extension(MARK), whole.and_then(|it| serde_json::to_vec(it).ok()));
        let Some(json) = json else {
            let _ = fs::remove_file(path);
            return false;
        };
        // A mark that is right is left alone, since another task may be reading it.
        fs::read(&path).is_ok_and(|known| known == json) || fs::write(&path, json).is_ok()
    }
}
