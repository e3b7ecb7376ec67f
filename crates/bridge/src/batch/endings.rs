//! What a run's end is put down to.

use dandori_batch::End;
use dandori_model::Span;
use dandori_model::bridge::Shortage;
use dandori_model::wire::{Assignment, Course, Ending, Exit};

/// How a job ended, as far as its system says.
#[derive(Debug, Clone)]
pub struct Fate {
    /// Such as `Slurm job 12`.
    pub job: String,
    /// `None` if the system has forgotten it.
    pub end: Option<End>,
    pub reason: Option<String>,
    pub logged: Option<String>,
}

/// A run that has begun.
pub struct Case<'a> {
    pub assignment: &'a Assignment,
    pub ran: Span,
    /// What its job was asked for, if that is the run's own.
    pub own_time: Option<Span>,
    pub is_in_pilot: bool,
}

impl Fate {
    fn words(&self) -> String {
        let what = match self.end {
            None => "has gone, and there is no record of how".into(),
            Some(End::Exited(status)) => format!("ended with status {status}"),
            Some(End::Killed(signal)) => format!("was killed by signal {signal}"),
            Some(End::TimeLimit) => "reached its time limit".into(),
            Some(End::OutOfMemory) => "ran out of memory".into(),
            Some(End::Cancelled) => "was cancelled there".into(),
            Some(End::NodeFailure) => "lost its node".into(),
            Some(End::Preempted) => "was preempted".into(),
            Some(End::Failed) => "failed".into(),
        };
        let reason = self.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        format!("{} {what}{reason}", self.job)
    }

    pub fn words_and_log(&self) -> String {
        self.words() + &self.logged.as_ref().map(|log| format!("; its log says: {log}")).unwrap_or_default()
    }

    /// Of a run whose job never reached the agent.
    pub fn unstarted(&self) -> Ending {
        let problem = self.words_and_log();
        match self.end {
            Some(End::NodeFailure | End::Preempted) => Ending::Lost { problem },
            None if self.logged.is_none() => Ending::Lost { problem },
            _ => Ending::NotStarted { problem, exit_code: None },
        }
    }
}

impl Case<'_> {
    fn may_requeue(&self) -> bool {
        self.assignment.forward.as_ref().is_some_and(|forward| forward.may_requeue)
    }

    fn is_stopped(&self) -> bool {
        self.assignment.steering.course == Course::Stop
    }

    /// Its job's time was up.
    pub fn out_of_time(&self, exit: Exit) -> Ending {
        let had_its_time =
            self.assignment.steering.time.zip(self.own_time).is_some_and(|(it, had)| it <= had);
        match (self.is_stopped(), had_its_time || !self.may_requeue()) {
            (true, _) => Ending::Stopped(exit),
            (false, true) => Ending::TimedOut(exit),
            (false, false) => {
                Ending::Outgrew { short_of: Shortage::Time, exit, time: self.own_time.unwrap_or(self.ran) }
            }
        }
    }

    fn out_of_memory(&self, exit: Exit) -> Ending {
        match self.assignment.steering.memory.is_some() || !self.may_requeue() {
            true => Ending::OutOfMemory(exit),
            false => Ending::Outgrew { short_of: Shortage::Memory, exit, time: self.ran },
        }
    }

    /// The keeper knows neither which limit was a guess, nor that the kernel killed for the job's limit.
    pub fn told_by_keeper(&self, ending: Ending) -> Ending {
        match ending {
            Ending::Crowded(_) if self.is_in_pilot && self.assignment.steering.memory.is_some() => ending,
            Ending::OutOfMemory(exit) | Ending::Crowded(exit) => self.out_of_memory(exit),
            ending => ending,
        }
    }

    /// Its job ended before it did. `was_warned` says that the agent had notice, and ended by itself.
    pub fn ended_with_job(&self, fate: &Fate, exit: Exit, was_warned: bool) -> Ending {
        match fate.end {
            _ if self.is_stopped() => Ending::Stopped(exit),
            Some(End::TimeLimit) => self.out_of_time(exit),
            Some(End::OutOfMemory) if self.is_in_pilot => self.told_by_keeper(Ending::Crowded(exit)),
            Some(End::OutOfMemory) => self.out_of_memory(exit),
            _ if self.is_in_pilot => Ending::Lost { problem: fate.words_and_log() },
            Some(End::Cancelled | End::Killed(_)) => Ending::Killed { exit, problem: fate.words() },
            None | Some(End::Exited(_)) if was_warned => {
                Ending::Killed { exit, problem: format!("{} was told to end there", fate.job) }
            }
            _ => Ending::Lost { problem: fate.words_and_log() },
        }
    }
}

/// How the program took being ended.
pub fn exit_of(ending: &Ending) -> Exit {
    match *ending {
        // A status of 0 would pass for a success in whatever shows only that.
        Ending::Finished(Exit::Code(0)) | Ending::Stopped(Exit::Code(0)) => Exit::Signal(libc::SIGTERM),
        Ending::Finished(exit) | Ending::Stopped(exit) => exit,
        _ => Exit::Signal(libc::SIGKILL),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::needs::tests::run;
    use super::*;

    fn kind(steering: Value, may_requeue: bool, is_in_pilot: bool, end: Option<End>) -> String {
        let assignment = &run(steering, json!({"may_requeue": may_requeue})).assignment;
        let own_time = (!is_in_pilot).then_some(Span::seconds(100));
        let case = Case { assignment, ran: Span::seconds(99), own_time, is_in_pilot };
        let fate = Fate { job: "job".into(), end, reason: None, logged: None };
        let ending = serde_json::to_value(case.ended_with_job(&fate, Exit::Code(1), false)).unwrap();
        ending.as_object().unwrap().keys().next().unwrap().clone()
    }

    #[test]
    fn only_a_limit_that_was_not_stated_is_outgrown() {
        let (time, memory) = (Some(End::TimeLimit), Some(End::OutOfMemory));
        assert_eq!(kind(json!({}), true, false, time), "outgrew");
        assert_eq!(kind(json!({}), false, false, time), "timed_out");
        assert_eq!(kind(json!({"time": 100}), true, false, time), "timed_out");
        assert_eq!(kind(json!({"time": 500}), true, false, time), "outgrew", "it was raised meanwhile");
        assert_eq!(kind(json!({"time": 50}), true, true, time), "outgrew");
        assert_eq!(kind(json!({}), true, false, memory), "outgrew");
        assert_eq!(kind(json!({"memory": 9}), true, false, memory), "out_of_memory");
        assert_eq!(kind(json!({"memory": 9}), true, true, memory), "crowded");
    }

    #[test]
    fn a_cancelled_job_fails_its_own_run_and_other_ends_lose_it() {
        assert_eq!(kind(json!({}), true, false, Some(End::Cancelled)), "killed");
        assert_eq!(kind(json!({}), true, true, Some(End::Cancelled)), "lost");
        for end in [None, Some(End::Exited(0)), Some(End::NodeFailure), Some(End::Preempted)] {
            assert_eq!(kind(json!({}), true, false, end), "lost");
        }
    }
}
