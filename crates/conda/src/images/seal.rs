//! Recording what an environment holds and where it names itself, and making it read-only.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use dandori_model::Size;
use memchr::memmem::Finder;
use walkdir::WalkDir;

use super::contents::{self, Copied, Entry, Kind};
use super::slot::Slot;

const BLOCK_BYTES: u64 = 1 << 20;
const WRITABLE: u32 = 0o222;

/// The extracted packages must still be there: a file that is linked to one of theirs needs no search.
pub fn seal(slot: &Slot, mut copied: Copied) -> Result<Size> {
    let (top, finder) = (slot.environment(), Finder::new(&slot.name));
    let (mut entries, mut size) = (Vec::new(), 0);
    for found in WalkDir::new(&top) {
        let found = found?;
        let (path, facts) = (found.path(), found.metadata()?);
        let inner = text_of(path.strip_prefix(&top)?)?;
        let kind = if facts.is_dir() {
            Some(Kind::Folder).filter(|_| found.depth() > 0)
        } else if facts.is_symlink() {
            Some(Kind::Link(text_of(&fs::read_link(path)?)?))
        } else if facts.is_file() {
            size += facts.len();
            let kind = classify(path, &inner, &facts, &mut copied, &finder);
            Some(kind.with_context(|| format!("cannot read {}", path.display()))?)
        } else {
            None
        };
        // Folders too, or pip would replace files and change the image for every later job.
        if !facts.is_symlink() && facts.mode() & WRITABLE != 0 {
            fs::set_permissions(path, Permissions::from_mode(facts.mode() & !WRITABLE))?;
        }
        entries.extend(kind.map(|kind| Entry(inner, kind)));
    }
    contents::write(slot, &entries)?;
    Ok(Size(size))
}

fn text_of(path: &Path) -> Result<String> {
    Ok(path.to_str().with_context(|| format!("a package has a path that is not UTF-8: {path:?}"))?.into())
}

fn classify(
    path: &Path,
    inner: &str,
    facts: &Metadata,
    copied: &mut Copied,
    name: &Finder,
) -> io::Result<Kind> {
    if let Some((_, offsets)) = copied.own.remove(inner).filter(|(old, _)| *old == contents::stamp(facts)) {
        return Ok(Kind::Own(offsets));
    }
    if facts.nlink() > 1 && facts.modified()? < copied.began {
        return Ok(Kind::Shared);
    }
    let offsets = search(File::open(path)?, name)?;
    // Python replaces compiled modules and never writes into them, so they are safe to share.
    let is_portable = inner.ends_with(".pyc") && offsets.is_empty();
    Ok(if is_portable { Kind::Shared } else { Kind::Own(offsets) })
}

fn search(file: File, name: &Finder) -> io::Result<Vec<u64>> {
    let (mut offsets, mut window, mut start) = (Vec::new(), Vec::new(), 0);
    while (&file).take(BLOCK_BYTES).read_to_end(&mut window)? > 0 {
        offsets.extend(name.find_iter(&window).map(|at| start + at as u64));
        let passed = (window.len() + 1).saturating_sub(name.needle().len());
        window.drain(..passed);
        start += passed as u64;
    }
    Ok(offsets)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn a_name_is_found_once_wherever_blocks_end() {
        for offset in BLOCK_BYTES - 5..=BLOCK_BYTES {
            let file = tempfile::tempfile().unwrap();
            file.write_all_at(b"name", offset).unwrap();
            assert_eq!(search(file, &Finder::new("name")).unwrap(), [offset]);
        }
    }
}
