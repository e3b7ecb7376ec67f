//! Slurm's commands, which this binary is when it is called by their names.

mod frame;
mod install;
pub mod job;
mod negotiation;
mod reports;
mod sbatch;
mod scancel;
mod scontrol;
pub mod srun;

use std::process::ExitCode;

use dandori_model::OsText;
pub use frame::Frame;
pub use install::Command;

/// It takes the words after the command's name, and prints its own errors.
type Main = fn(Vec<OsText>) -> ExitCode;

#[rustfmt::skip]
const COMMANDS: &[(&str, Main)] = &[
    ("sacct", reports::sacct),
    ("sacctmgr", reports::sacctmgr),
    ("sbatch", sbatch::main),
    ("scancel", scancel::main),
    ("scontrol", scontrol::main),
    ("sinfo", reports::sinfo),
    ("squeue", reports::squeue),
    ("srun", srun::main),
    ("sshare", reports::sshare),
];

/// `None` if this is not one of their names.
pub fn run_as(name: &std::ffi::OsStr) -> Option<ExitCode> {
    let (_, main) = COMMANDS.iter().find(|(known, _)| name == *known)?;
    Some(main(std::env::args_os().skip(1).map(Into::into).collect()))
}
