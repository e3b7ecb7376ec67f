//! Which results can be believed. A system that ends a job signals all its processes, in any order, and a program
//! may answer that by exiting with 0.

use std::time::{Duration, Instant};

use dandori_agent::protocol::Outcome;
use dandori_model::wire::{Ending, Exit};

use super::messages::{Cut, Report};

/// How long the agent's own notice may come after what a task got.
const DOUBT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Results {
    held: Vec<(Instant, Box<Outcome>)>,
    forewarned_until: Option<Instant>,
}

impl Results {
    pub fn forewarn(&mut self, now: Instant) {
        self.forewarned_until = Some(now + DOUBT);
    }

    pub fn add(&mut self, now: Instant, outcome: Box<Outcome>) {
        let looks_killed = match outcome.ended.ending {
            Ending::Finished(Exit::Signal(signal)) => matches!(signal, libc::SIGKILL | libc::SIGTERM),
            Ending::Finished(Exit::Code(code)) => matches!(code - 128, libc::SIGKILL | libc::SIGTERM),
            Ending::Lost { .. } => true,
            _ => false,
        };
        let until = if looks_killed { now + DOUBT } else { self.forewarned_until.unwrap_or(now) };
        self.held.push((until, outcome));
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.held.iter().map(|(until, _)| *until).min()
    }

    /// The reports that are due.
    pub fn take(&mut self, now: Instant, cut: Option<Cut>) -> Vec<Report> {
        let due = self.held.extract_if(.., |(until, _)| *until <= now || cut == Some(Cut::System));
        let report = |(_, outcome): (Instant, Box<Outcome>)| {
            let cut = match outcome.ended.ending {
                Ending::Stopped(_) => cut,
                Ending::Finished(_) | Ending::Lost { .. } => cut.filter(|cut| *cut == Cut::System),
                _ => None,
            };
            Report::Ended(outcome, cut)
        };
        due.map(report).collect()
    }
}

#[cfg(test)]
mod tests {
    use dandori_model::wire::Begun;
    use dandori_model::{JobId, Moment, RunId};

    use super::*;

    fn exit(code: i32) -> Box<Outcome> {
        let begun = Begun { run: RunId(1), job: JobId(1), at: Moment::default() };
        Outcome::unstarted(begun, Ending::Finished(Exit::Code(code)))
    }

    #[test]
    fn a_success_after_the_systems_signal_is_none() {
        let (mut results, now) = (Results::default(), Instant::now());
        results.add(now, exit(0));
        assert!(matches!(results.take(now, Some(Cut::Lease))[..], [Report::Ended(_, None)]));

        results.add(now, exit(143));
        assert!(results.take(now, None).is_empty());
        assert!(matches!(results.take(now + DOUBT, None)[..], [Report::Ended(_, None)]));

        results.forewarn(now);
        results.add(now, exit(0));
        assert!(results.take(now, None).is_empty());
        assert!(matches!(results.take(now, Some(Cut::System))[..], [Report::Ended(_, Some(Cut::System))]));
    }
}
