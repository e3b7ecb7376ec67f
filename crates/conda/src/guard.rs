//! Locks between threads and processes, which end with their holder however it dies.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result};

pub struct Guard(File);

impl Guard {
    pub fn alone(folder: &Path, name: &str) -> Result<Self> {
        Self::take(folder, name, File::lock)
    }

    pub fn shared(folder: &Path, name: &str) -> Result<Self> {
        Self::take(folder, name, File::lock_shared)
    }

    pub fn if_free(folder: &Path, name: &str) -> Option<Self> {
        Self::take(folder, name, |file| Ok(file.try_lock()?)).ok()
    }

    /// A child that has this open keeps the lock if its parent is killed.
    pub fn for_child(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    fn take(folder: &Path, name: &str, lock: fn(&File) -> io::Result<()>) -> Result<Self> {
        let locks = folder.join("locks");
        make_private(&locks)?;
        let path = locks.join(name);
        let failure = || format!("cannot lock {}", path.display());
        let file = File::options().read(true).append(true).create(true).open(&path).with_context(failure)?;
        loop {
            match lock(&file) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome.map(|()| Self(file)).with_context(failure),
            }
        }
    }
}

impl Drop for Guard {
    /// Closing is not enough while a child of another thread has a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

pub fn make_private(folder: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.with_context(|| format!("cannot create {}", folder.display()))
}
