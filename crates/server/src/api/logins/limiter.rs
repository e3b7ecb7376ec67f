//! How fast passwords may be tried. A try counts from its start, so that many at once gain nothing, and is given
//! back if it was right.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// So many tries at once, and then one in each interval.
struct Rate {
    burst: u32,
    interval: Duration,
}

const OF_A_NAME: Rate = Rate { burst: 10, interval: Duration::from_secs(60) };
/// This bounds the names that are remembered too, since each is forgotten within ten minutes.
const OF_ALL: Rate = Rate { burst: 100, interval: Duration::from_millis(500) };

impl Rate {
    /// The debt after one more try, or else how long that must wait.
    fn charge(&self, paid_at: Option<Instant>, now: Instant) -> Result<Instant, Duration> {
        let paid_at = paid_at.unwrap_or(now).max(now) + self.interval;
        let wait = (paid_at - now).saturating_sub(self.interval * self.burst);
        if wait.is_zero() { Ok(paid_at) } else { Err(wait) }
    }
}

#[derive(Default)]
pub struct Limiter(Mutex<Debts>);

/// When the tries so far will have been paid for.
#[derive(Default)]
struct Debts {
    of_all: Option<Instant>,
    of_names: HashMap<String, Instant>,
}

impl Limiter {
    /// Takes a try, or says in how many seconds there will be one.
    pub fn take(&self, name: &str, now: Instant) -> Result<(), u64> {
        let seconds = |wait: Duration| wait.as_secs_f64().ceil() as u64;
        let mut debts = self.debts();
        let of_name = OF_A_NAME.charge(debts.of_names.get(name).copied(), now).map_err(seconds)?;
        debts.of_all = Some(OF_ALL.charge(debts.of_all, now).map_err(seconds)?);
        debts.of_names.retain(|_, paid_at| *paid_at > now);
        debts.of_names.insert(name.into(), of_name);
        Ok(())
    }

    /// Only that one try, or each login of a user would give whoever guesses at their password a fresh start.
    pub fn give_back(&self, name: &str) {
        let mut debts = self.debts();
        debts.of_all = debts.of_all.and_then(|paid_at| paid_at.checked_sub(OF_ALL.interval));
        if let Some(paid_at) = debts.of_names.get_mut(name) {
            *paid_at = paid_at.checked_sub(OF_A_NAME.interval).unwrap_or(*paid_at);
        }
    }

    /// For a user who has a new password.
    pub fn forget(&self, name: &str) {
        self.debts().of_names.remove(name);
    }

    fn debts(&self) -> MutexGuard<'_, Debts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gets_ten_wrong_tries_and_then_one_a_minute() {
        let (limiter, start) = (Limiter::default(), Instant::now());
        for _ in 0..1000 {
            limiter.take("ann", start).unwrap();
            limiter.give_back("ann");
        }
        assert_eq!((0..1000).filter(|_| limiter.take("ann", start).is_ok()).count(), 10);
        assert_eq!([limiter.take("ann", start), limiter.take("bob", start)], [Err(60), Ok(())]);
        let later = start + Duration::from_secs(75);
        assert_eq!([limiter.take("ann", later), limiter.take("ann", later)], [Ok(()), Err(45)]);
    }

    #[test]
    fn a_flood_of_names_is_slowed_and_forgotten() {
        let (limiter, start) = (Limiter::default(), Instant::now());
        let tries = (0..60_000).map(|tick| (tick.to_string(), start + Duration::from_millis(10 * tick)));
        let taken = tries.filter(|(name, now)| limiter.take(name, *now).is_ok()).count();
        assert_eq!(taken, 100 + 2 * 600 - 1);
        assert!(limiter.debts().of_names.len() <= 121);
    }
}
