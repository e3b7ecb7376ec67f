//! The agent that runs inside a job of another batch system, and the files through which its bridge talks to it.
//!
//! It needs no network. It claims its [`folder`], reads orders there and appends its reports, and runs tasks with
//! the ordinary keepers. It needs no living bridge either.

mod agent;
pub(crate) mod folder;
pub(crate) mod lines;
pub(crate) mod messages;
mod results;
mod setting;
mod signals;
pub(crate) mod watch;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use dandori_batch::Allocation;

use self::agent::Agent;
pub(crate) use self::agent::HOLD;
use self::folder::{Claimant, Folder};
use self::signals::Signals;

/// The first argument with which the binary must call [`main`] and nothing else.
pub const ARGUMENT: &str = "__allocation";

/// `__allocation FOLDER`. What it prints goes to the job's log.
pub fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            say(&format!("{error:#}"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<()> {
    let path = std::env::args_os().nth(2).with_context(|| format!("{ARGUMENT} is for dandori's own use"))?;
    let (folder, allocation) = (Folder::at(path.into()), Allocation::current()?);
    let signals = Signals::watch(&allocation).context("cannot watch for signals")?;
    let unseen = || {
        let path = folder.path().display();
        format!("cannot use {path}; the bridge's --bridge-folder must be one that the compute nodes share")
    };
    let charter = folder.charter().with_context(unseen)?.with_context(unseen)?;
    if !folder.claim(Claimant::Agent).with_context(unseen)? {
        say("this job has nothing to do: it was withdrawn, or has been started before");
        return Ok(());
    }
    Agent::new(allocation, charter, folder, signals)?.work()
}

fn say(words: &str) {
    writeln!(io::stderr(), "dandori: {words}").ok();
}
