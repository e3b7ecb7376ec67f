//! `exec`, and the other callers of steps.

pub mod call;
pub mod exec;
pub mod terminal;

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Subcommand;
use dandori_agent::step::launcher::{self, Launch};
use dandori_model::OsText;
use dandori_model::steps::Start;
use rustix::process::{Signal, getppid, kill_process};

use crate::cli::examples;
use crate::connection::Connection;

/// What a shell gives for a program that it cannot run, and for one that is missing.
const NOT_RUN: [u8; 2] = [126, 127];

#[derive(Subcommand)]
pub enum Command {
    /// Run a further command inside a running job, on any of its nodes
    ///
    /// The command has the job's account, folder and variables, counts towards its limits, and ends with it.
    /// Stdin and signals are forwarded. The exit status is the command's own, the highest with --all, and 125
    /// if dandori itself failed.
    #[command(
        override_usage = "dandori exec [OPTIONS] -- COMMAND...\n       dandori exec [OPTIONS] --pty",
        after_help = examples![
            "dandori exec --job 12 -- nvidia-smi",
            "dandori exec --job 12 --node n3 --pty      # a shell beside the job",
            "dandori exec --all --label -- hostname     # in a job's script",
        ]
    )]
    Exec(exec::Exec),
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Exec(flags) => exec::exec(flags),
        }
    }
}

/// What an MPI runs in place of ssh. Stdin is left alone, since it is `mpirun`'s too.
pub fn launch() -> Result<ExitCode> {
    let (Launch { place, start, is_unwatched }, parent) = (launcher::launch()?, getppid());
    let status = match place {
        Some(place) => launch_there(place, start),
        None => launch_here(&start),
    };
    if is_unwatched
        && status.as_ref().map_or(true, |status| NOT_RUN.contains(status))
        && let Some(mpiexec) = getppid().filter(|&now| Some(now) == parent)
    {
        let _ = kill_process(mpiexec, Signal::TERM);
    }
    status.map(ExitCode::from)
}

fn launch_there(place: u32, start: Start) -> Result<u8> {
    let connection = Arc::new(Connection::open()?);
    let venue = exec::find_venue(&connection, None)?;
    exec::Steps { connection, venue, places: vec![place], start, has_input: false, is_labelled: false }.run()
}

fn launch_here(start: &Start) -> Result<u8> {
    let mut words = start.command.iter().map(OsText::as_os_str);
    let mut shell = std::process::Command::new(words.next().unwrap_or_default());
    let status = shell.args(words).stdin(Stdio::null()).status().context("cannot start a shell")?;
    Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8)
}
