//! Steps on their node, and what lets MPI start them. `dandori_model::steps` has the protocol.

mod child;
mod gang;
pub mod launcher;
mod link;
mod worker;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use dandori_client::Client;
use dandori_model::StepId;
use dandori_model::api::{Action, ActionRequest, Selection};
use dandori_model::steps::TERMINAL;
use dandori_model::wire::Exit;
use worker::Outcome;

pub use crate::keeper::{SLURM_COMMANDS, signal_all};
pub use child::{hold_signals, open_terminal, release_signals, size as terminal_size};
pub use gang::{Ranks, gang_variables, places_ranks};
pub use link::{Broken, Dial, Link, Sent};

/// The first argument with which the binary must call [`main`] and nothing else.
pub const ARGUMENT: &str = "__step";

/// `__step run ID` is a step. `__step terminal PROGRAM ARGUMENT...` is the program of a job that has a terminal.
pub fn main() -> ExitCode {
    // It may have been started by a path that says nothing, such as /proc/self/exe.
    std::fs::write("/proc/self/comm", "dandori-step").ok();
    let exit = run(env::args_os().skip(2).collect()).unwrap_or_else(|error| {
        let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("error: {error:#}\n").as_bytes());
        Exit::Code(125)
    });
    match exit {
        Exit::Code(code) => ExitCode::from(code as u8),
        Exit::Signal(signal) => {
            child::die_of(signal);
            ExitCode::from(128 + signal as u8)
        }
    }
}

fn run(mut words: Vec<OsString>) -> Result<Exit> {
    let variable = |name| env::var(name).with_context(|| format!("a step needs {name}"));
    let pin = env::var("DANDORI_PIN").ok().map(|pin| pin.parse()).transpose()?;
    let client = Client::new(&variable("DANDORI_URL")?, pin, &variable("DANDORI_TOKEN")?)?;
    let copy = client.clone();
    let dial: Dial = Arc::new(move || Ok(copy.clone()));
    let rest = words.split_off(words.len().min(1));
    match (words.first().and_then(|word| word.to_str()), rest.as_slice()) {
        (Some("run"), [id]) => {
            worker::work(dial, StepId(id.to_string_lossy().parse()?), Vec::new())?;
            Ok(Exit::Code(0))
        }
        (Some("terminal"), [_, ..]) => match worker::work(dial, TERMINAL, rest)? {
            Outcome::Ended(exit) => Ok(exit),
            Outcome::HungUp => {
                // Without a server to tell, the job fails, as if its program had died of the hang-up.
                let select =
                    Selection { targets: vec![variable("DANDORI_JOB")?.parse()?], ..Selection::default() };
                let _ = client.act(&ActionRequest { select, action: Action::Cancel });
                Ok(Exit::Signal(libc::SIGHUP))
            }
        },
        _ => bail!("{ARGUMENT} is for dandori's own use; start a step with `dandori exec`"),
    }
}

fn node_name() -> String {
    env::var("DANDORI_NODE").unwrap_or_default()
}
