//! What is asked of a batch system, and what it answers.

use std::fmt;
use std::path::PathBuf;

use dandori_model::{Moment, OsText, Size, Span};
use serde::{Deserialize, Serialize};

use crate::Error;

/// What the system calls a job: `123`, or `123.server`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Id(String);

/// What a job is found by when its id is not known. It is part of the job's name there.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Tag(String);

const TAG_CHARS: usize = 64;
const NAME_CHARS: usize = 40;
const BEFORE_TAG: &str = ".dandori.";

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

impl Id {
    /// It starts with a digit, so no command takes it for an option or a job's name.
    pub fn new(text: &str) -> Result<Self, Error> {
        let (number, server) = text.split_once('.').unwrap_or((text, ""));
        let is_number = !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
        if !is_number || text.len() > 300 || !server.chars().all(|c| is_plain(c) || c == '.') {
            return Err(Error(format!("{text:?} is not the id of a job")));
        }
        Ok(Self(text.into()))
    }

    /// Without the server's name, which PBS spells in more than one way.
    pub fn number(&self) -> &str {
        self.0.split('.').next().unwrap_or_default()
    }
}

impl Tag {
    /// From 1 to 64 letters, digits, `-` and `_`.
    pub fn new(text: &str) -> Result<Self, Error> {
        if !(1..=TAG_CHARS).contains(&text.len()) || !text.chars().all(is_plain) {
            return Err(Error(format!(
                "{text:?} is not a tag; use up to {TAG_CHARS} letters, digits, - and _"
            )));
        }
        Ok(Self(text.into()))
    }

    /// A name that every system takes, and that starts with what people call the job.
    pub(crate) fn job_name(&self, name: &str) -> String {
        let plain: String =
            name.chars().take(NAME_CHARS).map(|c| if is_plain(c) { c } else { '_' }).collect();
        let start = if plain.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "job" };
        format!("{start}{plain}{BEFORE_TAG}{self}")
    }

    /// Matches every name that has a tag.
    pub(crate) fn pattern() -> String {
        format!("*{BEFORE_TAG}*")
    }

    pub(crate) fn in_name(name: &str) -> Option<Self> {
        Self::new(name.split_once(BEFORE_TAG)?.1).ok()
    }
}

macro_rules! text {
    ($($type:ty),*) => {$(
        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $type {
            type Error = Error;

            fn try_from(text: String) -> Result<Self, Error> {
                Self::new(&text)
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}
text!(Id, Tag);

/// A job to submit. Its program runs once, on the first of its nodes, in a login environment.
#[derive(Debug, Clone, PartialEq)]
pub struct Order {
    /// For people. Any text.
    pub name: String,
    pub tag: Tag,
    /// The program and its arguments. The system's administrators can read them, and the variables.
    pub command: Vec<OsText>,
    pub variables: Vec<(String, OsText)>,
    /// Absolute, like `log`. The job starts there.
    pub directory: PathBuf,
    /// Both streams are appended to it. Its folder must exist.
    pub log: PathBuf,
    pub needs: Needs,
}

/// All but `nodes` and `time` are for each node. What is `None` is left to the system's default.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Needs {
    pub nodes: u32,
    pub cpus: u32,
    /// One for each core, if not stated.
    pub ranks: Option<u32>,
    pub memory: Option<Size>,
    pub time: Option<Span>,
    pub gpus: u32,
    pub exclusive: bool,
}

impl Default for Needs {
    fn default() -> Self {
        Self { nodes: 1, cpus: 1, ranks: None, memory: None, time: None, gpus: 0, exclusive: false }
    }
}

/// What came of a submission. The messages are the system's own, where it gave one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Submitted {
    Accepted(Id),
    /// There is no job, and the same order would be refused again.
    Rejected(String),
    /// There is no job. Try later.
    Busy(String),
    /// There may be a job. Look for its tag before trying again.
    Unknown(String),
}

/// A job that has a tag.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Job {
    pub id: Id,
    pub tag: Tag,
    pub state: State,
    /// Why it is in that state, in the system's words.
    pub reason: Option<String>,
    pub expected_start: Option<Moment>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Waiting,
    /// Until a person releases it.
    Held,
    /// It has its nodes. It may be starting, suspended or ending.
    Running,
    /// The system could not start it, and keeps it in the queue until it is cancelled.
    Stuck,
    /// It waits for what the queue can never give, until it is cancelled.
    Impossible,
    Ended(End),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// The program's exit status. On Grid Engine, 99 and 100 become 1.
    Exited(i32),
    /// By this signal, for no reason that the system records. Grid Engine records no cancellation.
    Killed(i32),
    TimeLimit,
    OutOfMemory,
    Cancelled,
    NodeFailure,
    Preempted,
    /// The system could not start or finish it. See the reason.
    Failed,
}

/// What an inquest says of one job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finding {
    /// It is still there, or it ended in a known way.
    Known(Job),
    /// The controller answers that it has no such job, so it does not wait or run, and no record says how it
    /// ended. Records may be written some seconds late.
    Forgotten,
    /// Why not.
    CannotTell(String),
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::values::tests::seeded;

    #[test]
    fn an_id_cannot_be_taken_for_anything_else() {
        assert_eq!(Id::new("12.pbs-01.example").unwrap().number(), "12");
        for text in ["", "-u", "all", "1,2", "1 2", "12[].pbs", ".pbs", "1.*"] {
            assert!(Id::new(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_name_carries_its_tag(name in "(?s).{0,60}(\\.dandori\\.x)?", tag in "[A-Za-z0-9_-]{1,64}") {
            let tag = Tag::new(&tag).unwrap();
            let name = tag.job_name(&name);
            prop_assert!(name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.len() < 128);
            prop_assert!(name.chars().all(|c| is_plain(c) || c == '.'));
            prop_assert_eq!(Tag::in_name(&name), Some(tag));
        }
    }
}
