//! Waiting for a condition.

use std::thread;
use std::time::{Duration, Instant};

pub const TICK: Duration = Duration::from_millis(20);

/// The first look that is good, or the last one before the time is up.
pub fn until<T, E>(
    limit: Duration,
    mut look: impl FnMut() -> Result<T, E>,
    is_good: impl Fn(&T) -> bool,
) -> Result<T, E> {
    let started = Instant::now();
    loop {
        let seen = look();
        if seen.as_ref().is_ok_and(&is_good) || started.elapsed() > limit {
            return seen;
        }
        thread::sleep(5 * TICK);
    }
}

/// For what fails while a server is starting or taking over.
pub fn for_success<T, E>(attempt: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    until(Duration::from_secs(60), attempt, |_| true)
}
