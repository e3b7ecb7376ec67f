//! Jobs that can be moved: they are signalled, save their state in a folder, and start again with that folder.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::files::Hash;
use crate::{Invalid, Span, refuse};

/// The variable that names the folder.
pub const FOLDER: &str = "DANDORI_CHECKPOINT";
/// By this status a job says that it has saved, and `data get` that the job is about to be moved. It is `EX_TEMPFAIL`.
pub const SAVED: u8 = 75;
/// Appears in a run's own folder once it has been sent its signal.
pub const SIGNALLED: &str = "moving";
pub const LONGEST_GRACE: Span = Span::seconds(6 * 3600);

/// How a job is asked to save.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Checkpoint {
    /// By Linux's numbers. It goes to the job's first process.
    pub signal: i32,
    /// How long it has to save and exit.
    pub grace: Span,
}

impl Default for Checkpoint {
    fn default() -> Self {
        Self { signal: 10, grace: Span::seconds(600) }
    }
}

impl Checkpoint {
    pub fn check(&self) -> Result<(), Invalid> {
        const UNCATCHABLE: [i32; 2] = [9, 19];
        if !(1..=64).contains(&self.signal) || UNCATCHABLE.contains(&self.signal) {
            refuse!("--checkpoint takes a signal that a program can catch, such as USR1 or TERM");
        }
        if self.grace <= Span::ZERO || self.grace > LONGEST_GRACE {
            refuse!("the time to save a checkpoint is above zero and at most {LONGEST_GRACE}");
        }
        Ok(())
    }
}

/// What a task goes on from, as manifests among its user's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Saved {
    /// Its checkpoint folder.
    pub state: Hash,
    /// What matched `--collect` by then.
    pub results: Option<Hash>,
}
