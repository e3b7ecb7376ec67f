//! The commands that report on the queue: what their lines ask for, and the text that they print.

pub mod accounts;
mod entry;
mod figures;
mod grid;
mod layout;
mod options;
pub mod sacct;
pub mod scontrol;
pub mod sinfo;
pub mod squeue;
mod state;

use dandori_model::{Moment, Span};
use jiff::tz::TimeZone;

pub use self::options::Stop;
pub use self::state::JobState;

/// How long `squeue` and `scontrol` go on showing a job that has ended.
pub const MIN_JOB_AGE: Span = Span::seconds(300);

/// What a command knows of where and when it runs.
#[derive(Debug, Clone)]
pub struct Setting {
    pub now: Moment,
    /// Finding it reads files, and most listings print no moment.
    pub zone: fn() -> TimeZone,
    /// `None` if it is unset or empty.
    pub variable: fn(&str) -> Option<String>,
    /// By its name or its number.
    pub account: fn(&str) -> Option<UnixAccount>,
}

#[derive(Debug, Clone)]
pub struct UnixAccount {
    pub name: String,
    pub uid: u32,
    pub group: String,
    pub gid: u32,
    /// The command runs as it.
    pub is_own: bool,
}
