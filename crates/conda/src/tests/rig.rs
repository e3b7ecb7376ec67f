//! A local channel, a solver and nodes, all in one temporary folder.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use dandori_model::Size;
use dandori_model::packages::{Lock, Package};
use tempfile::TempDir;

use super::strings;
use crate::{Images, Mirror, Provided, Solver, Unsolved, own_platform};

pub struct Rig {
    root: TempDir,
    fetched: Mutex<Vec<String>>,
}

impl Rig {
    pub fn new() -> Self {
        Self { root: tempfile::tempdir().unwrap(), fetched: Mutex::default() }
    }

    pub fn with(packages: &[&str]) -> Self {
        let rig = Self::new();
        rig.publish(packages);
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn publish(&self, packages: &[&str]) {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/support/channel.py");
        let status = Command::new("python3").arg(script).arg(self.path("channel")).args(packages).status();
        assert!(status.unwrap().success());
    }

    pub fn channel(&self) -> String {
        format!("file://{}", self.path("channel").display())
    }

    pub fn solver(&self) -> Solver {
        Solver {
            program: "micromamba".into(),
            folder: self.path("solver"),
            patience: Duration::from_secs(120),
        }
    }

    pub fn solve(&self, specs: &[&str]) -> Result<Lock, Unsolved> {
        self.solver().solve(&strings(specs), &[self.channel()], own_platform())
    }

    pub fn mirror(&self, limit: Size) -> Mirror {
        Mirror { folder: self.path("mirror"), limit }
    }

    pub fn node(&self, name: &str) -> Images {
        Images { folder: self.path(name), alias: self.path("alias"), program: "micromamba".into() }
    }

    pub fn fetch(&self, package: &Package, folder: &Path) -> anyhow::Result<()> {
        self.fetched.lock().unwrap().push(package.name.clone());
        let mut copy = File::create(folder.join(package.file_name()))?;
        Ok(std::io::copy(&mut self.mirror(Size::MAX).open(package)?, &mut copy).map(drop)?)
    }

    /// The holder is `job`, which exists only if a test makes it.
    pub fn provide(&self, node: &Images, lock: &Lock) -> Provided {
        node.provide(lock, &self.path("job"), &|package, folder| self.fetch(package, folder)).unwrap()
    }

    /// Since this was last asked.
    pub fn fetched(&self) -> Vec<String> {
        let mut names = std::mem::take(&mut *self.fetched.lock().unwrap());
        names.sort();
        names
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = Command::new("chmod").args(["-R", "u+w"]).arg(self.root.path()).status();
    }
}
