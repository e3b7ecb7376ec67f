//! The list of a set of files. One that passes [`Manifest::check`] names nothing outside its folder.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CONTENTS, DEPTH, ENTRIES, FILE_NAME_BYTES, Hash, INLINE, NOTES, PIECE};
use crate::{Blob, Invalid, OsText, Size, limits, refuse};

/// The files' contents, one after another, are the pieces one after another, or else `inline`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Manifest {
    /// In the order of their paths' bytes. Every folder that a path leads through has an entry.
    pub entries: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pieces: Vec<Piece>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inline: Option<Blob>,
    /// What was asked for and is not here, as sentences.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    /// Relative, with no `.` or `..` in it.
    pub path: OsText,
    pub kind: EntryKind,
    /// Permissions: at most 0777.
    pub mode: u32,
    /// Nanoseconds since 1970.
    pub modified: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    Folder,
    File(Size),
    /// A symbolic link, with its target.
    Link(OsText),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Piece {
    pub hash: Hash,
    pub size: Size,
}

impl EntryKind {
    pub fn size(&self) -> Size {
        if let Self::File(size) = *self { size } else { Size::ZERO }
    }
}

impl Entry {
    pub fn size(&self) -> Size {
        self.kind.size()
    }
}

impl Manifest {
    pub fn size(&self) -> Size {
        self.entries.iter().fold(Size::ZERO, |sum, entry| sum + entry.size())
    }

    /// Links count too.
    pub fn files(&self) -> u64 {
        self.entries.iter().filter(|entry| entry.kind != EntryKind::Folder).count() as u64
    }

    pub fn entry(&self, path: &[u8]) -> Option<&Entry> {
        self.entries.get(self.entries.binary_search_by(|entry| entry.path.0[..].cmp(path)).ok()?)
    }

    pub fn check(&self) -> Result<(), Invalid> {
        if self.entries.len() > ENTRIES {
            refuse!("a manifest lists at most {ENTRIES} files and folders; pack them with tar");
        }
        if !self.entries.is_sorted_by(|a, b| a.path < b.path) {
            refuse!("a manifest lists each path once, in the order of their bytes");
        }
        if self.notes.len() > NOTES || self.notes.iter().any(|note| note.len() > 8 * limits::PATH_BYTES) {
            refuse!("a manifest has at most {NOTES} short notes");
        }
        self.entries.iter().try_for_each(|entry| self.check_entry(entry))?;
        self.check_contents()
    }

    fn check_entry(&self, Entry { path, kind, mode, .. }: &Entry) -> Result<(), Invalid> {
        check_path(path)?;
        let is_folder = |path| self.entry(path).is_some_and(|entry| entry.kind == EntryKind::Folder);
        if !parent_of(&path.0).is_none_or(is_folder) {
            refuse!("{path:?} is not in a folder that the manifest lists");
        }
        if *mode > 0o777 {
            refuse!("{path:?} has the mode {mode:o}; only the permissions travel, up to 777");
        }
        if matches!(kind, EntryKind::Link(target) if !is_harmless_link(&path.0, &target.0)) {
            refuse!("{path:?} is a link that leads out of its folder");
        }
        Ok(())
    }

    fn check_contents(&self) -> Result<(), Invalid> {
        let size = self.size();
        if size > CONTENTS {
            refuse!("the files take {size}, and the limit is {CONTENTS}; use a shared folder for so much");
        }
        if self.pieces.iter().any(|piece| !(Size(1)..=PIECE).contains(&piece.size)) {
            refuse!("a piece holds from one byte to {PIECE}");
        }
        if self.pieces.len() as u64 > self.entries.len() as u64 + size.0 / PIECE.0 {
            refuse!("a manifest has at most a piece for each file and one for each {PIECE}");
        }
        let inline = self.inline.as_ref().map_or(Size::ZERO, |inline| Size::of(&inline.0));
        if inline > INLINE || (self.inline.is_some() && !self.pieces.is_empty()) {
            refuse!("a manifest holds either pieces, or up to {INLINE} inline");
        }
        if self.pieces.iter().fold(inline, |sum, piece| sum + piece.size) != size {
            refuse!("the sizes of a manifest's pieces must add up to those of its files");
        }
        Ok(())
    }
}

/// `None` for a path at the top.
pub fn parent_of(path: &[u8]) -> Option<&[u8]> {
    path.iter().rposition(|&byte| byte == b'/').map(|slash| &path[..slash])
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}

pub fn check_path(path: &OsText) -> Result<(), Invalid> {
    if path.0.len() >= limits::PATH_BYTES || names(&path.0).count() > DEPTH {
        let start = OsText(path.0.iter().copied().take(100).collect());
        refuse!(
            "the path that starts {start:?} is over the limit of {DEPTH} names or {} bytes; pack it with tar",
            limits::PATH_BYTES - 1
        );
    }
    if names(&path.0).any(|name| matches!(name, b"" | b"." | b"..") || name.contains(&0)) {
        refuse!("{path:?} is not a path inside a folder");
    }
    if names(&path.0).any(|name| name.len() > FILE_NAME_BYTES) {
        refuse!("{path:?} has a name of more than {FILE_NAME_BYTES} bytes");
    }
    Ok(())
}

/// Whether a link at `path` stays inside the top folder. It may climb only at its start, through the real
/// folders that it is in: after a name, which may be another link, `..` could lead anywhere.
pub fn is_harmless_link(path: &[u8], target: &[u8]) -> bool {
    let steps = || names(target).filter(|name| !matches!(*name, b"" | b"."));
    let climbs = steps().take_while(|name| *name == b"..").count();
    (1..limits::PATH_BYTES).contains(&target.len())
        && !target.starts_with(b"/")
        && !target.contains(&0)
        && climbs < names(path).count()
        && steps().skip(climbs).all(|name| name != b"..")
}
