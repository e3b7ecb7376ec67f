//! `srun`.
//!
//! Only an `srun` inside a job starts tasks. One outside has another run there: as the program of a new job, or as
//! a step. Each node's tasks have a parent there, the shepherd in [`node`], which `srun` talks to on pipes. On its
//! own node that is a plain child, which needs no server. The others are reached through `dandori exec`.

mod allocation;
mod conductor;
mod environment;
mod ledger;
mod line;
mod messages;
pub mod node;
mod open_mpi;
mod outside;
mod signals;
mod step;
mod streams;

use std::io::IsTerminal;
use std::process::ExitCode;

use allocation::Allocation;
use anyhow::{Context, Result};
use dandori_model::OsText;
use dandori_slurm::getopt::Rest;
use dandori_slurm::srun::Options;

use super::Frame;
use crate::output::say;

const SRUN: Frame = Frame { name: "srun", misuse: 255, help: include_str!("help.txt") };
/// The first argument with which the binary must call [`in_job`] and nothing else.
pub const ARGUMENT: &str = "__srun";
/// This binary, on whichever node a process of dandori runs it, and even once it has been replaced.
const OWN_BINARY: &str = "/proc/self/exe";

pub fn main(words: Vec<OsText>) -> ExitCode {
    SRUN.exit(run(words))
}

/// For `--jobid`, whose job may have no `srun` in its `PATH`.
pub fn in_job() -> ExitCode {
    main(std::env::args_os().skip(2).map(Into::into).collect())
}

fn run(words: Vec<OsText>) -> Result<ExitCode> {
    let allocation = Allocation::find()?;
    let line = SRUN.read(&Options::known(), words, Rest::Operands)?;
    let given = line.options.clone();
    let mut options =
        Options::read(line, allocation.is_some(), |name| std::env::var_os(name).map(Into::into))?;
    if options.lists_mpis {
        return say!("MPI plugin types are...\n\tnone\n\tpmi2\n\tpmix").map(|()| ExitCode::SUCCESS);
    }
    if options.has_terminal && !std::io::stdin().is_terminal() {
        options.has_terminal = false;
        options.for_step.retain(|word| word.0 != b"--pty");
        options.job.skip("pty", "stdin is no terminal");
    }
    match (allocation, options.within) {
        (Some(allocation), other) if other.is_none_or(|job| allocation.is(job)) => {
            step::run(&allocation, options)
        }
        (_, Some(job)) => outside::join(job, &options, &given),
        (_, None) => outside::submit(options),
    }
}

/// None is joined, so none can delay the exit.
fn in_thread(work: impl FnOnce() + Send + 'static) -> Result<()> {
    std::thread::Builder::new().spawn(work).map(drop).context("cannot start a thread")
}
