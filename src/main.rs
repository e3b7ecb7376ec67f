//! The `dandori` binary: the server, the agent and the command line.

mod cli;
mod commands;
mod connection;
mod host;
mod output;
mod parse;
mod submission;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

use crate::output::{ClosedPipe, complain};

/// Flags that parse, and still cannot be used as they were given.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadUsage(String);

fn main() -> ExitCode {
    match std::env::args_os().nth(1).as_ref().and_then(|word| word.to_str()) {
        Some(dandori_agent::KEEPER_ARGUMENT) => return dandori_agent::keeper_main(),
        Some(dandori_agent::stage::ARGUMENT) => return dandori_agent::stage::main(),
        Some(dandori_agent::step::ARGUMENT) => return dandori_agent::step::main(),
        Some(dandori_agent::within::ARGUMENT) => return dandori_agent::within::main(),
        Some(dandori_agent::hold::ARGUMENT) => return dandori_agent::hold::main(),
        Some(commands::slurm::srun::ARGUMENT) => return commands::slurm::srun::in_job(),
        Some(commands::slurm::srun::node::ARGUMENT) => return commands::slurm::srun::node::main(),
        Some(dandori_bridge::allocation::ARGUMENT) => return dandori_bridge::allocation::main(),
        _ => {}
    }
    let name = std::env::args_os().next().unwrap_or_default();
    if let Some(status) = Path::new(&name).file_name().and_then(commands::slurm::run_as) {
        return status;
    }
    let (failure, outcome) = if Path::new(&name).ends_with(dandori_agent::step::launcher::NAME) {
        (commands::run::OWN_FAILURE.into(), commands::steps::launch())
    } else {
        let command = cli::Cli::parse().command;
        (command.failure_status(), command.execute())
    };
    outcome.unwrap_or_else(|error| {
        if error.is::<ClosedPipe>() {
            return ExitCode::from(ClosedPipe::STATUS);
        }
        complain(format_args!("{error:#}"));
        if error.is::<BadUsage>() { ExitCode::from(2) } else { failure }
    })
}
