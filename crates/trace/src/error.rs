//! What can be wrong with a file, and with one of its rows.

use std::fmt;

use serde::Serialize;

use crate::limits;

/// A file that cannot be used. The message names the cause and the fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

/// Returns an [`Error`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error(format!($($message)*))) };
}
pub(crate) use refuse;

/// A malformed row, which was left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub line: u64,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Problems {
    pub count: u64,
    /// The first few.
    pub listed: Vec<Problem>,
}

impl Problems {
    pub(crate) fn note(&mut self, line: u64, error: Error) {
        self.count += 1;
        if self.listed.len() < limits::LISTED_PROBLEMS {
            self.listed.push(Problem { line, message: error.0 });
        }
    }

    /// Refuses a file that gave nothing because of its malformed rows.
    pub(crate) fn explain_emptiness(&self) -> Result<()> {
        match self.listed.first() {
            Some(first) if self.count > crate::limits::MALFORMED_AT_START => {
                let most = crate::limits::MALFORMED_AT_START;
                refuse!("no row can be used of the first {most}; the first to mend is {first}")
            }
            Some(first) => refuse!("no row can be used; the first to mend is {first}"),
            None => Ok(()),
        }
    }
}

/// A value from a file, short and with nothing in it that a terminal would act on.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
