//! Placeholder.

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        match self {}
    }
}
