//! Numbers that messages, commands and pages write alike.

use crate::Size;

/// `1 core`, `2 cores`.
pub fn counted(count: impl Into<u64>, noun: &str) -> String {
    match count.into() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// Of bytes in a second.
pub fn rate(rate: f64) -> String {
    format!("{}/s", Size(rate as u64))
}

/// Of a part of one: `25%`, `<1%`.
pub fn percent(part: f64) -> String {
    if part > 0.0 && part < 0.005 { "<1%".into() } else { format!("{:.0}%", 100.0 * part) }
}
