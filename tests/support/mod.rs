//! Drives the real binary. A test makes a [`Cluster`], types command lines at it, and waits on conditions.

mod browser;
mod cluster;
mod database;
mod past;
mod process;
mod relay;
mod surfer;

use std::fmt::Debug;
use std::time::{Duration, Instant};

pub use browser::Browser;
pub use cluster::Cluster;
pub use database::{Database, psql};
pub use past::past_jobs;
pub use process::{Finished, Process, is_alive, signal};
pub use relay::{Line, Relay};
pub use rustix::process::Signal;
pub use surfer::{Shown, Surfer};

/// Long enough for a loaded machine. Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(60);

/// Looks until `wanted` holds, and returns what it saw. At the deadline it panics with the last state.
#[track_caller]
pub fn eventually<T: Debug>(what: &str, mut look: impl FnMut() -> T, wanted: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let state = look();
        if wanted(&state) {
            return state;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}; last state: {state:#?}");
        std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// The flags with which `unshare` makes a mount namespace.
pub fn mount_namespace() -> &'static str {
    if rustix::process::geteuid().is_root() { "--mount" } else { "--mount --map-root-user" }
}

/// The Unix account that the tests run as.
pub fn own_account() -> String {
    uzers::get_effective_username().unwrap().into_string().unwrap()
}
