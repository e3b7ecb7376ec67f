//! One user's environments on one node.
//!
//! An image is built where it will stay, under an exclusive lock, and counts only once it has a record. Whoever
//! reads one holds its lock shared. A builder waits only for images with fewer packages, so nothing deadlocks.

mod alias;
mod carve;
mod contents;
mod install;
mod seal;
mod slot;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use dandori_model::files::Hash;
use dandori_model::packages::{Build, Image, Lock, PACKAGES, Package, Steps};
use dandori_model::{Size, Span};

use crate::guard::Guard;
use crate::{id_of, own_platform, package};
use alias::Alias;
use contents::Copied;
use slot::{Record, Slot};

/// Writes a package's file, under its own name, into a folder.
pub type Fetch<'a> = dyn Fn(&Package, &Path) -> Result<()> + Sync + 'a;

#[derive(Debug, Clone)]
pub struct Images {
    /// Private to one user on this node. It need not exist.
    pub folder: PathBuf,
    /// The same on every node. Environments know themselves by a link in it.
    pub alias: PathBuf,
    pub program: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Provided {
    /// In the alias folder.
    pub prefix: PathBuf,
    pub real: PathBuf,
    pub build: Build,
}

impl Images {
    /// The image cannot be removed for as long as `holder` exists.
    pub fn provide(&self, lock: &Lock, holder: &Path, fetch: &Fetch<'_>) -> Result<Provided> {
        check(lock)?;
        let (slot, holder) = (self.slot(lock.id)?, std::path::absolute(holder)?);
        let alias = Alias::of(&self.alias, &slot)?;
        let mut guard = Guard::shared(&self.folder, &slot.name)?;
        if !self.holds(&slot, lock.id) {
            drop(guard);
            guard = Guard::alone(&self.folder, &slot.name)?;
        }
        let build = if self.holds(&slot, lock.id) {
            let reused = lock.packages.len() as u32;
            Build { base: Some(lock.id), reused, reused_size: lock.size(), ..Build::default() }
        } else {
            self.sweep();
            // Post-link scripts run programs that look for their files by the link.
            let _claim = alias.lead_to(&slot, &holder)?;
            slot.fill(|| self.build(lock, &slot, &guard, fetch))?
        };
        alias.lead_to(&slot, &holder)?;
        slot.pin(&holder)?;
        slot.note_request()?;
        Ok(Provided { prefix: alias.link, real: slot.environment(), build })
    }

    /// The latest used first.
    pub fn list(&self) -> Vec<Image> {
        let mut images: Vec<_> = self.held().filter_map(|(slot, record)| slot.describe(&record)).collect();
        images.sort_by_key(|image| std::cmp::Reverse(image.used));
        images
    }

    /// Whether the image is gone. One stays that is pinned, or that is being built or copied.
    pub fn remove(&self, id: Hash) -> bool {
        self.sweep();
        let Ok(slot) = self.slot(id) else { return false };
        if !slot.path.exists() {
            return true;
        }
        let Some(_guard) = Guard::if_free(&self.folder, &slot.name) else { return false };
        let alias = Alias::of(&self.alias, &slot).ok();
        let claim = alias.as_ref().map(Alias::claim_if_free);
        if matches!(claim, Some(None)) || slot.is_pinned() || slot.clear().is_err() {
            return false;
        }
        alias.inspect(|alias| alias.forget(&slot));
        true
    }

    /// Makes a prebuilt image of some packages of a built one, leaving out those that cannot stand apart.
    ///
    /// Gives the image's id, also if it was there already. Gives none if no package is left, if `from` is not
    /// built, or if the same image is being built just now.
    pub fn carve(&self, from: &Lock, numbers: &[u64]) -> Result<Option<Hash>> {
        check(from)?;
        let source = self.slot(from.id)?;
        let _reading = Guard::shared(&self.folder, &source.name)?;
        if !self.holds(&source, from.id) {
            return Ok(None);
        }
        let (packages, entries) = carve::choose(&source, from, numbers)?;
        if packages.is_empty() {
            return Ok(None);
        }
        let id = id_of(&packages);
        let slot = self.slot(id)?;
        let guard = Guard::if_free(&self.folder, &slot.name);
        if self.holds(&slot, id) {
            return Ok(Some(id));
        }
        let Some(_guard) = guard else { return Ok(None) };
        slot.fill(|| {
            let size = seal::seal(&slot, contents::copy(&source, entries, &slot)?)?;
            slot.note_prebuilt()?;
            slot.publish(&Record::new(&packages, &self.alias, size))
        })?;
        Ok(Some(id))
    }

    fn build(&self, lock: &Lock, slot: &Slot, guard: &Guard, fetch: &Fetch<'_>) -> Result<Build> {
        let mut clock = Instant::now();
        let mut lap = || Span::from(std::mem::replace(&mut clock, Instant::now()).elapsed());
        let (base, copied) = self.copy_best(lock, slot)?;
        let copy = lap();
        let (reused, lacking): (Vec<&Package>, Vec<&Package>) = (lock.packages.iter())
            .partition(|package| base.as_ref().is_some_and(|base| base.digests.contains(&package.sha256)));
        install::check_tool(&self.program)?;
        install::gather(&lacking, slot, fetch)?;
        let fetch = lap();
        install::install(self, &lacking, slot, guard)?;
        let install = lap();
        let size = seal::seal(slot, copied)?;
        slot.publish(&Record::new(&lock.packages, &self.alias, size))?;
        let size_of = |packages: &[&Package]| packages.iter().fold(Size::ZERO, |sum, one| sum + one.size);
        Ok(Build {
            base: base.map(|base| base.id),
            installed: lacking.len() as u32,
            installed_size: size_of(&lacking),
            reused: reused.len() as u32,
            reused_size: size_of(&reused),
            steps: Steps { fetch, copy, install, seal: lap() },
        })
    }

    /// An image that turns out to be gone or damaged gives way to the next best.
    fn copy_best(&self, lock: &Lock, slot: &Slot) -> Result<(Option<Record>, Copied)> {
        let wanted: HashSet<&String> = lock.packages.iter().map(|package| &package.sha256).collect();
        let is_part = |record: &Record| {
            record.digests.len() < wanted.len() && record.digests.iter().all(|one| wanted.contains(one))
        };
        let mut bases: Vec<_> = self.held().filter(|(_, record)| is_part(record)).collect();
        bases.sort_by_key(|(_, record)| std::cmp::Reverse((record.archives, record.id)));
        for (base, record) in bases {
            let _reading = Guard::shared(&self.folder, &base.name)?;
            if !self.holds(&base, record.id) {
                continue;
            }
            match contents::read(&base).and_then(|entries| contents::copy(&base, entries, slot)) {
                Ok(copied) => {
                    base.note_use();
                    return Ok((Some(record), copied));
                }
                Err(_) => slot.reset()?,
            }
        }
        Ok((None, Copied::nothing()))
    }

    /// Removes what killed builds have left.
    fn sweep(&self) {
        for slot in self.slots().filter(|slot| slot.record().is_none()) {
            if let Some(_guard) = Guard::if_free(&self.folder, &slot.name)
                && slot.record().is_none()
            {
                let _ = slot.clear();
            }
        }
    }

    fn slot(&self, id: Hash) -> Result<Slot> {
        let folder = std::path::absolute(&self.folder).context("cannot find the folder of images")?;
        Ok(Slot::of(&folder, id))
    }

    fn slots(&self) -> impl Iterator<Item = Slot> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(|entry| Slot::at(&entry.path()))
    }

    fn held(&self) -> impl Iterator<Item = (Slot, Record)> {
        let held = self.slots().filter_map(|slot| slot.record().map(|record| (slot, record)));
        held.filter(|(_, record)| record.alias == self.alias)
    }

    fn holds(&self, slot: &Slot, id: Hash) -> bool {
        let is_recorded = slot.record().is_some_and(|record| record.id == id && record.alias == self.alias);
        is_recorded && slot.environment().is_dir()
    }
}

fn check(lock: &Lock) -> Result<()> {
    ensure!(
        lock.platform == own_platform(),
        "the packages were locked for {:.40}, and this node is {}; run the job on a node of that platform",
        lock.platform,
        own_platform()
    );
    ensure!((1..=PACKAGES).contains(&lock.packages.len()), "a lock has 1 to {PACKAGES} packages");
    lock.packages.iter().try_for_each(package::check)?;
    ensure!(lock.id == id_of(&lock.packages), "the lock's id is not that of its packages");
    Ok(())
}
