//! Files that are to travel, and where each is now.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use dandori_model::files::{ENTRIES, Entry, EntryKind, NOTES, is_harmless_link, parent_of};
use dandori_model::{OsText, Size};

#[derive(Debug, Default)]
pub struct Selection {
    /// By the path at which each arrives.
    pub(crate) items: BTreeMap<Vec<u8>, Item>,
    notes: Vec<String>,
    unnoted: u64,
}

#[derive(Debug)]
pub(crate) struct Item {
    pub entry: Entry,
    pub source: PathBuf,
}

/// The error says why it cannot travel.
pub(crate) fn describe(path: &[u8], source: &Path, metadata: &Metadata) -> Result<Entry, String> {
    let kind = if metadata.is_dir() {
        EntryKind::Folder
    } else if metadata.is_file() {
        EntryKind::File(Size(metadata.len()))
    } else if metadata.is_symlink() {
        let target = OsText::from(fs::read_link(source).map_err(|error| error.to_string())?);
        if !is_harmless_link(path, &target.0) {
            return Err(format!("it is a link to {target:?}, which may lead out of the folder"));
        }
        EntryKind::Link(target)
    } else {
        return Err("it is not a file, a folder or a link".into());
    };
    let modified = metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
    Ok(Entry { path: OsText(path.into()), kind, mode: metadata.mode() & 0o777, modified })
}

pub(crate) fn joined(folder: &[u8], rest: &Path) -> Vec<u8> {
    let parts = [folder, rest.as_os_str().as_bytes()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&b'/')
}

impl Selection {
    pub fn size(&self) -> Size {
        self.items.values().fold(Size::ZERO, |sum, item| sum + item.entry.size())
    }

    /// What was asked for and will not travel.
    pub fn notes(&self) -> Vec<String> {
        let more = (self.unnoted > 0).then(|| format!("and {} more like these", self.unnoted));
        self.notes.iter().cloned().chain(more).collect()
    }

    pub(crate) fn note(&mut self, note: String) {
        if self.notes.len() + 1 < NOTES {
            self.notes.push(note);
        } else {
            self.unnoted += 1;
        }
    }

    pub(crate) fn insert(&mut self, entry: Entry, source: &Path) -> Result<()> {
        self.items.insert(entry.path.0.clone(), Item { entry, source: source.into() });
        if self.items.len() > ENTRIES {
            bail!(
                "there are more than the limit of {ENTRIES} files and folders; name fewer, or pack them with tar"
            );
        }
        Ok(())
    }

    /// Adds the folders that `path` leads through, which are those that `source` leads through.
    pub(crate) fn insert_parents(&mut self, path: &[u8], source: &Path) -> Result<()> {
        let parents = std::iter::successors(parent_of(path), |path| parent_of(path));
        for (path, source) in parents.zip(source.ancestors().skip(1)) {
            if self.items.contains_key(path) {
                break;
            }
            let metadata = source.metadata().with_context(|| format!("cannot read {source:?}"))?;
            self.insert(describe(path, source, &metadata).map_err(anyhow::Error::msg)?, source)?;
        }
        Ok(())
    }
}
