//! What an image held when it was sealed, and copying that to another.

use std::collections::HashMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::slot::Slot;

const CONTENTS: &str = "contents.json";

/// A path within the environment. A folder comes before what is in it.
#[derive(Serialize, Deserialize)]
pub struct Entry(pub String, pub Kind);

#[derive(Serialize, Deserialize)]
pub enum Kind {
    Folder,
    /// With its target, which may hold the image's name.
    Link(String),
    /// The same in every image, which share it by hard links.
    Shared,
    /// Made by the installation, which a later one may write to. With the offsets of the image's name in it.
    Own(Vec<u64>),
}

/// Tells whether a file has been written or replaced.
pub type Stamp = (u64, u64, i64, i64);

pub fn stamp(facts: &Metadata) -> Stamp {
    (facts.ino(), facts.len(), facts.mtime(), facts.mtime_nsec())
}

/// What need not be searched again unless it changes.
pub struct Copied {
    pub began: SystemTime,
    pub own: HashMap<String, (Stamp, Vec<u64>)>,
}

impl Copied {
    pub fn nothing() -> Self {
        Self { began: SystemTime::now(), own: HashMap::new() }
    }
}

pub fn read(slot: &Slot) -> Result<Vec<Entry>> {
    let path = slot.path.join(CONTENTS);
    let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(serde_json::from_slice(&bytes)?)
}

pub fn write(slot: &Slot, entries: &[Entry]) -> Result<()> {
    Ok(fs::write(slot.path.join(CONTENTS), serde_json::to_vec(entries)?)?)
}

pub fn copy(from: &Slot, entries: Vec<Entry>, to: &Slot) -> Result<Copied> {
    let (source, target, mut copied) = (from.environment(), to.environment(), Copied::nothing());
    let since_sealing = fs::metadata(from.path.join(CONTENTS))?.modified()?..copied.began;
    fs::create_dir(&target)?;
    for Entry(path, kind) in entries {
        let (old, new) = (source.join(&path), target.join(&path));
        // Permissions do not stop root, whose Python also renews compiled modules.
        if matches!(kind, Kind::Shared | Kind::Own(_)) && was_written(&old, &since_sealing) {
            ensure!(path.ends_with(".pyc"), "{} has changed since it was installed", old.display());
            continue;
        }
        let outcome = match kind {
            Kind::Folder => fs::create_dir(new),
            Kind::Link(target) => symlink(target.replace(&from.name, &to.name), new),
            Kind::Shared => fs::hard_link(&old, &new).or_else(|_| copy_own(&old, &new, &[], "").map(drop)),
            Kind::Own(offsets) => copy_own(&old, &new, &offsets, &to.name)
                .map(|stamp| drop(copied.own.insert(path, (stamp, offsets)))),
        };
        outcome.with_context(|| format!("cannot copy {}", old.display()))?;
    }
    Ok(copied)
}

fn was_written(file: &Path, period: &Range<SystemTime>) -> bool {
    let time = fs::metadata(file).and_then(|facts| facts.modified());
    time.is_ok_and(|time| period.start < time && time < period.end)
}

/// The time is kept, since Python checks its compiled files by it.
fn copy_own(old: &Path, new: &Path, offsets: &[u64], name: &str) -> io::Result<Stamp> {
    let (mut old, mut new) = (File::open(old)?, File::create_new(new)?);
    let facts = old.metadata()?;
    io::copy(&mut old, &mut new)?;
    offsets.iter().try_for_each(|offset| new.write_all_at(name.as_bytes(), *offset))?;
    new.set_permissions(Permissions::from_mode(facts.mode() | 0o200))?;
    new.set_modified(facts.modified()?)?;
    Ok(stamp(&new.metadata()?))
}
