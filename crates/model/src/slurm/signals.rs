//! The names of signals, by Linux's numbers.

use crate::{Invalid, refuse};

/// From 1.
const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE",
    "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ",
    "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];

/// Takes a number, or a name in any case, with or without `SIG`.
pub fn signal_number(text: &str) -> Result<i32, Invalid> {
    let upper = text.trim().to_ascii_uppercase();
    let bare = upper.strip_prefix("SIG").unwrap_or(&upper);
    let named = (1..).zip(NAMES).find_map(|(number, name)| (name == bare).then_some(number));
    match named.or(bare.parse().ok()).filter(|&number| check_signal(number).is_ok()) {
        Some(number) => Ok(number),
        None => {
            refuse!("{text:?} is not a signal; give a number from 1 to 64, or a name such as USR1 or TERM")
        }
    }
}

pub fn check_signal(number: i32) -> Result<(), Invalid> {
    if !(1..=64).contains(&number) {
        refuse!("a signal is a number from 1 to 64");
    }
    Ok(())
}
