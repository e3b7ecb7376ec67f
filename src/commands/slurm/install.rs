//! `slurm install`.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Subcommand, ValueHint};

use super::COMMANDS;
use crate::cli::examples;
use crate::host::program_in_path;
use crate::output::{self, Format, note, say, words};

#[derive(Subcommand)]
pub enum Command {
    /// Link sbatch, srun, squeue and Slurm's other commands into a folder
    ///
    /// Each is a link to this binary. With the folder first on PATH, scripts and tools that were written for
    /// Slurm run their jobs on dandori.
    #[command(after_help = examples![
        "dandori slurm install ~/.local/bin",
        "dandori slurm install ~/dandori-slurm && export PATH=~/dandori-slurm:$PATH",
    ])]
    Install {
        /// It is made if it is missing
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        folder: PathBuf,
        /// Replace files of the same names that are not dandori's links
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        format: Format,
    },
}

impl Command {
    pub fn execute(self) -> Result<()> {
        let Self::Install { folder, force, format } = self;
        let binary = std::env::current_exe().context("cannot tell where this program lies")?;
        let folder = std::path::absolute(&folder)?;
        fs::create_dir_all(&folder)
            .with_context(|| format!("cannot make the folder {}", folder.display()))?;
        let names: Vec<_> = COMMANDS.iter().map(|(name, _)| *name).collect();
        let foreign: Vec<_> =
            names.iter().copied().filter(|name| !is_free(&folder.join(name), &binary)).collect();
        if !force && !foreign.is_empty() {
            bail!(
                "{} already holds {}, which dandori did not put there; choose another folder, or replace them with --force",
                folder.display(),
                foreign.join(", ")
            );
        }
        for name in &names {
            link(&binary, &folder, name)
                .with_context(|| format!("cannot make {}", folder.join(name).display()))?;
        }
        if format.json {
            output::print_json(&serde_json::json!({"folder": folder.to_string_lossy(), "commands": names}))?;
        } else {
            say!("Linked {} into {}.", names.join(", "), folder.display())?;
        }
        advise(&folder, &binary);
        Ok(())
    }
}

/// There is nothing, or a link to this or another copy of dandori.
fn is_free(path: &Path, binary: &Path) -> bool {
    match fs::read_link(path) {
        Ok(target) => target.ends_with("dandori") || path.canonicalize().is_ok_and(|found| found == binary),
        Err(error) => error.kind() == ErrorKind::NotFound,
    }
}

/// In one step, since jobs may be using the old link.
fn link(binary: &Path, folder: &Path, name: &str) -> std::io::Result<()> {
    tempfile::Builder::new().make_in(folder, |draft| symlink(binary, draft))?.persist(folder.join(name))?;
    Ok(())
}

fn advise(folder: &Path, binary: &Path) {
    match program_in_path("sbatch") {
        Some(first) if first.canonicalize().is_ok_and(|found| found == binary) => return,
        Some(first) => output::warn(format!("another sbatch comes first on PATH: {}", first.display())),
        None => {}
    }
    let folder = folder.to_path_buf().into();
    note!(
        "To use them, run this, and add it to your shell's profile:\n  export PATH={}:\"$PATH\"",
        words::quoted(&folder)
    );
}
