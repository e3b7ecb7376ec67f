//! Why a command stops, and with which status.

/// It is printed after `NAME: error: `.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub message: String,
    pub status: u8,
}

impl Fault {
    /// An option or a value that cannot be read.
    pub fn malformed(message: impl Into<String>) -> Self {
        Self { message: message.into(), status: 255 }
    }

    /// What can be read, and cannot be done.
    pub fn refused(message: impl Into<String>) -> Self {
        Self { message: message.into(), status: 1 }
    }
}
