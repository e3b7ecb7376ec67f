//! How often messages may leave. What is held back joins the next message, which makes a digest of it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use dandori_store::notices::Tray;

use super::outbox::SITE;

/// So many at once, and then one after each pause.
#[derive(Clone, Copy)]
struct Rate(u32, Duration);

const MAIL: Rate = Rate(5, Duration::from_secs(300));
const MAIL_OF_A_USER: Rate = Rate(50, Duration::from_secs(30));
const WEBHOOK: Rate = Rate(10, Duration::from_secs(2));
const WEBHOOKS_OF_A_USER: Rate = Rate(100, Duration::from_millis(200));
const TESTS: Rate = Rate(5, Duration::from_secs(60));

#[derive(PartialEq, Eq, Hash)]
pub enum Allowance {
    Tray(Tray),
    Mail(String),
    Webhooks(String),
    Tests(String),
}

pub fn is_webhook(tray: &Tray) -> bool {
    tray.receiver.contains("://")
}

impl Allowance {
    /// Those that a message draws on. A user may name another receiver for each job, so they have one too.
    pub fn of(tray: &Tray) -> Vec<Self> {
        let of_user = if is_webhook(tray) { Self::Webhooks } else { Self::Mail };
        let of_user = (tray.owner != SITE).then(|| of_user(tray.owner.clone()));
        of_user.into_iter().chain([Self::Tray(tray.clone())]).collect()
    }

    fn rate(&self) -> Rate {
        match self {
            Self::Tray(tray) if is_webhook(tray) => WEBHOOK,
            Self::Tray(_) => MAIL,
            Self::Mail(_) => MAIL_OF_A_USER,
            Self::Webhooks(_) => WEBHOOKS_OF_A_USER,
            Self::Tests(_) => TESTS,
        }
    }
}

/// When each allowance will be whole again.
#[derive(Default)]
pub struct Pace(HashMap<Allowance, Instant>);

impl Pace {
    /// How long it is until all of them have a message left.
    pub fn wait(&self, now: Instant, allowances: &[Allowance]) -> Duration {
        let wait = |allowance: &Allowance| {
            let Rate(burst, pause) = allowance.rate();
            Some(self.0.get(allowance)?.saturating_duration_since(now).saturating_sub(pause * (burst - 1)))
        };
        allowances.iter().filter_map(wait).max().unwrap_or_default()
    }

    pub fn spend(&mut self, now: Instant, allowances: Vec<Allowance>) {
        self.0.retain(|_, whole| *whole > now);
        for allowance in allowances {
            let Rate(_, pause) = allowance.rate();
            *self.0.entry(allowance).or_insert(now) += pause;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 10,000 jobs that end in ten minutes.
    fn mails(receiver: impl Fn(u32) -> String) -> usize {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let leaves = |&job: &u32| {
            let now = start + Duration::from_millis(60) * job;
            let allowances = Allowance::of(&Tray { owner: "ann".into(), receiver: receiver(job) });
            pace.wait(now, &allowances).is_zero().then(|| pace.spend(now, allowances)).is_some()
        };
        (0..10_000).filter(leaves).count()
    }

    #[test]
    fn many_jobs_make_few_mails_however_they_are_addressed() {
        assert_eq!(mails(|_| "ann@example.org".into()), 5 + 1);
        assert_eq!(mails(|job| format!("ann+{job}@example.org")), 50 + 19);
    }
}
