//! Slurm's commands, which this binary is when it is called by their names.

use std::process::ExitCode;

use dandori_model::OsText;

/// It takes the words after the command's name, and prints its own errors.
type Main = fn(Vec<OsText>) -> ExitCode;

#[rustfmt::skip]
const COMMANDS: &[(&str, Main)] = &[
];

/// `None` if this is not one of their names.
pub fn run_as(name: &std::ffi::OsStr) -> Option<ExitCode> {
    let (_, main) = COMMANDS.iter().find(|(known, _)| name == *known)?;
    Some(main(std::env::args_os().skip(1).map(Into::into).collect()))
}
