//! Results go to stdout, and hints to stderr. Nothing here panics when either is closed.

pub mod dialogue;
pub mod estimate;
pub mod progress;
mod table;
pub mod words;

use std::fmt::Display;
use std::io;
use std::os::fd::BorrowedFd;

use anyhow::{Context, Result};
use clap::Args;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use serde::Serialize;
pub use table::Table;

pub const ERROR_PREFIX: &str = "error:";

#[derive(Debug, Clone, Copy, Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// Whoever read stdout has gone, as `head` does. That is no cause for a message.
#[derive(Debug, thiserror::Error)]
#[error("stdout was closed")]
pub struct ClosedPipe;

impl ClosedPipe {
    /// As if SIGPIPE had ended the process.
    pub const STATUS: u8 = 128 + libc::SIGPIPE as u8;
}

/// A line on stdout.
macro_rules! say {
    ($($line:tt)*) => { $crate::output::print_bytes((format!($($line)*) + "\n").as_bytes()) };
}
pub(crate) use say;

/// A line on stderr.
macro_rules! note {
    ($($line:tt)*) => { $crate::output::progress::print_above(&format!($($line)*)) };
}
pub(crate) use note;

pub fn complain(message: impl Display) {
    note!("{} {message}", console::style(ERROR_PREFIX).for_stderr().red().bold());
}

pub fn warn(message: impl Display) {
    note!("{} {message}", console::style("warning:").for_stderr().yellow().bold());
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    say!("{}", serde_json::to_string_pretty(value)?)
}

pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    match write_all(rustix::stdio::stdout(), bytes) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        outcome => outcome.context("cannot write to stdout"),
    }
}

/// Unbuffered, and patient with a stream that another program has made non-blocking.
fn write_all(stream: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match retry_on_intr(|| rustix::io::write(stream, bytes)) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN) => {
                retry_on_intr(|| poll(&mut [PollFd::new(&stream, PollFlags::OUT)], None))?;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
