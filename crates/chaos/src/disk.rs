//! Slow and full disks, by way of the library in `disk.c`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn build_library(folder: &Path) -> Result<PathBuf> {
    let (source, library) = (folder.join("disk.c"), folder.join("disk.so"));
    fs::write(&source, include_str!("disk.c"))?;
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o"]).args([&library, &source]).arg("-ldl");
    ensure!(compiler.status().context("cannot run cc")?.success(), "cannot compile {}", source.display());
    Ok(library)
}

/// A file whose presence the library looks for.
pub struct Switch(PathBuf);

impl Switch {
    pub fn slow(home: &Path) -> Self {
        Self(home.with_extension("slow"))
    }

    pub fn full(home: &Path) -> Self {
        Self(home.with_extension("full"))
    }

    pub fn set(&self, is_on: bool) -> io::Result<()> {
        if is_on { fs::write(&self.0, "") } else { fs::remove_file(&self.0) }
    }

    /// How many calls it has slowed or refused.
    pub fn hits(&self) -> u64 {
        fs::metadata(self.0.with_added_extension("hits")).map_or(0, |file| file.len())
    }
}
