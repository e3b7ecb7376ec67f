//! Asking the system about the jobs whose folders say nothing, and cancelling those that are of no more use.
//!
//! No answer, and no single "there is no such job", ends a job.

use std::time::{Duration, Instant};

use dandori_agent::crew;
use dandori_batch::{End, Error, Finding, State};
use dandori_model::Moment;
use dandori_model::wire::{Begun, Course};

use super::clerks::{Errand, Question};
use super::endings::{Fate, exit_of};
use super::job::{Job, Name, Stage};
use super::pilots::Parting;
use super::{Carried, Desk, Progress};
use crate::allocation::folder::{Claimant, refresh};

/// In times of `--poll`: the longest pause between queries, and how long the system must deny that it has a job
/// which is known to be ending, or was never known to be there. Records of ended jobs are written late.
const LONGEST_PAUSE: u32 = 12;
const BRIEF_DENIAL: u32 = 12;
/// Likewise, for a job that it once had. Its agent must be silent for as long.
const LONG_DENIAL: u32 = 60;
const DENIALS: u32 = 3;
/// An agent is late after this many pulses, and is taken to hear no orders after the second number.
const LATE: u32 = 3;
const DEAF: u32 = 10;

pub struct Inquiry {
    is_asking: bool,
    pause: Duration,
    next: Instant,
    cancel_at: Instant,
    /// Why the last query told nothing.
    failure: Option<String>,
}

impl Inquiry {
    pub fn new(now: Instant) -> Self {
        Self { is_asking: false, pause: Duration::ZERO, next: now, cancel_at: now, failure: None }
    }

    /// There will soon be something to learn.
    pub fn hasten(&mut self, now: Instant, poll: Duration) {
        self.next = if self.next <= now { now + poll } else { self.next.min(now + poll) };
        self.pause = Duration::ZERO;
    }
}

impl Carried {
    pub(super) fn is_stopped(&self) -> bool {
        self.run.assignment.steering.course == Course::Stop
    }
}

impl Job {
    fn silent_at(&self, pulses: u32) -> Instant {
        self.heard.0 + Duration::from(self.charter.pulse) * pulses
    }

    /// From when the system knows more of it than its folder does.
    fn doubted_from(&self) -> Option<Instant> {
        match self.stage {
            _ if self.is_with_clerk => None,
            Stage::Over => None,
            Stage::Running => Some(self.silent_at(LATE)),
            Stage::Waiting | Stage::Interrupted | Stage::Dismissed => Some(self.heard.0),
        }
    }

    fn can_be_cancelled(&self) -> bool {
        self.stage == Stage::Dismissed && self.id.is_some() && !self.is_with_clerk
    }
}

impl Desk {
    fn ask_at(&self) -> Option<Instant> {
        let first = self.jobs.values().filter_map(Job::doubted_from).min();
        first.filter(|_| !self.inquiry.is_asking).map(|first| first.max(self.inquiry.next))
    }

    pub(super) fn inquire_at(&self) -> Option<Instant> {
        let cancel_at = self.jobs.values().any(Job::can_be_cancelled).then_some(self.inquiry.cancel_at);
        self.ask_at().into_iter().chain(cancel_at).min()
    }

    pub(super) fn inquire(&mut self, now: Instant) {
        if self.inquiry.cancel_at <= now {
            let mut unwanted = Vec::new();
            for (&name, job) in self.jobs.iter_mut().filter(|(_, job)| job.can_be_cancelled()) {
                job.is_with_clerk = true;
                unwanted.extend(job.id.clone().map(|id| (name, id)));
            }
            if !unwanted.is_empty() {
                self.inquiry.cancel_at = now + self.poll / 10;
                self.clerks.send(Errand::Cancel(unwanted));
            }
        }
        if self.ask_at().is_some_and(|at| at <= now) {
            let doubted = self.jobs.iter().filter(|(_, job)| job.doubted_from().is_some_and(|at| at <= now));
            let since = doubted.clone().map(|(_, job)| job.charter.made).min().unwrap_or_default();
            let question = |(&name, job): (&Name, &Job)| {
                Some(Question { name, tag: self.tag(name).ok()?, id: job.id.clone() })
            };
            let questions = doubted.filter_map(question).collect();
            self.inquiry.is_asking = true;
            self.clerks.send(Errand::Ask { questions, since });
        }
    }

    pub(super) fn cancelled(&mut self, now: Instant, names: Vec<Name>, answer: Result<(), Error>) {
        if let Err(error) = &answer {
            log::warn!("{error}");
            self.inquiry.cancel_at = now + self.poll * 2;
        }
        for name in names {
            self.jobs.entry(name).and_modify(|job| {
                job.is_with_clerk = false;
                job.stage = if answer.is_ok() { Stage::Over } else { job.stage };
            });
        }
    }

    pub(super) fn found(&mut self, now: Instant, findings: Vec<(Name, Finding)>) {
        let inquiry = &mut self.inquiry;
        inquiry.pause = inquiry.pause.mul_f64(1.5).clamp(self.poll, self.poll * LONGEST_PAUSE);
        (inquiry.is_asking, inquiry.next) = (false, now + inquiry.pause);
        let failure = findings.iter().find_map(|(_, finding)| match finding {
            Finding::CannotTell(why) => Some(why.clone()),
            _ => None,
        });
        if let Some(why) = failure.as_ref().filter(|_| inquiry.failure != failure) {
            log::warn!("the state of some jobs is unknown, and they are left alone: {why}");
        }
        inquiry.failure = failure;
        findings.into_iter().for_each(|(name, finding)| self.weigh(now, name, finding));
    }

    fn weigh(&mut self, now: Instant, name: Name, finding: Finding) {
        let is_unconfirmed =
            |job: &&mut Job| job.stage == Stage::Waiting && !matches!(finding, Finding::Known(_));
        if let Some(job) = self.jobs.get_mut(&name).filter(is_unconfirmed).filter(|job| job.id.is_some()) {
            job.reason = Some("unconfirmed, since the system's last answer did not tell of it".into());
            self.tell_waiting(name);
        }
        let Some(job) = self.jobs.get_mut(&name).filter(|job| job.stage != Stage::Over) else { return };
        let found = match finding {
            Finding::CannotTell(_) => return,
            Finding::Known(found) => found,
            Finding::Forgotten => {
                let (since, count) = job.denials.map_or((now, 1), |(since, count)| (since, count + 1));
                job.denials = Some((since, count));
                let is_brief = job.id.is_none() || !matches!(job.stage, Stage::Waiting | Stage::Running);
                if count >= DENIALS
                    && now - since >= self.poll * if is_brief { BRIEF_DENIAL } else { LONG_DENIAL }
                {
                    // It is cancelled all the same, in case the answers were wrong.
                    let next = if job.is_live() && job.id.is_some() { Stage::Dismissed } else { Stage::Over };
                    self.settle(now, name, None, None, next);
                }
                return;
            }
        };
        job.denials = None;
        // The agent may meanwhile have told another id, if the system made two jobs of one submission.
        if job.id.as_ref().is_some_and(|id| id.number() != found.id.number()) {
            return;
        }
        job.learn_id(found.id);
        let is_deaf = job.stage != Stage::Waiting && job.silent_at(DEAF) <= now;
        let is_stopped =
            matches!(name, Name::Single(run) if self.runs.get(&run).is_some_and(Carried::is_stopped));
        let end = match found.state {
            State::Ended(end) => return self.settle(now, name, Some(end), found.reason, Stage::Over),
            State::Stuck | State::Impossible if job.stage == Stage::Waiting => End::Failed,
            // It has been put back in the queue, and would find its folder claimed.
            State::Waiting | State::Held | State::Stuck | State::Impossible if is_deaf => End::Preempted,
            State::Running if is_deaf && is_stopped => End::Cancelled,
            _ if job.stage == Stage::Waiting => {
                job.reason = found.reason;
                return self.tell_waiting(name);
            }
            _ => return,
        };
        self.settle(now, name, Some(end), found.reason, Stage::Dismissed);
    }

    /// The job has ended, or is about to be cancelled. What its agent has not told, it never will.
    fn settle(&mut self, now: Instant, name: Name, end: Option<End>, reason: Option<String>, next: Stage) {
        let Some(job) = self.jobs.get_mut(&name) else { return };
        if !job.is_live() {
            job.stage = if next == Stage::Over { next } else { job.stage };
            return;
        }
        let never_began = match job.folder.claim(Claimant::Bridge) {
            Ok(has_won) => has_won,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => job.stage == Stage::Waiting,
            Err(_) => return,
        };
        let heard = job.heard.0;
        let is_read = self.read_folder(now, name);
        let Some(job) = self.jobs.get_mut(&name).filter(|job| job.is_live() && is_read) else { return };
        let is_sure = end.is_some() && next == Stage::Over;
        if job.heard.0 != heard && !is_sure {
            return;
        }
        let system = self.settings.system.title();
        let title = job.id.as_ref().map_or(format!("its {system} job"), |id| format!("{system} job {id}"));
        let fate = Fate { job: title, end, reason, logged: job.folder.last_logged() };
        let (was_warned, was_submitted) = (job.stage == Stage::Interrupted, job.id.is_some());
        job.stage = next;
        match name {
            Name::Single(run) if never_began && !was_submitted => self.give_back(run),
            Name::Single(run) if never_began => self.fail_unstarted(run, fate.unstarted()),
            Name::Single(_) => self.account_for(name, &fate, was_warned),
            Name::Pilot(id) => {
                log::warn!("a pilot has been lost: {}", fate.words_and_log());
                self.pilots.parted(now, id, Parting::Died);
                self.account_for(name, &fate, was_warned);
            }
        }
    }

    /// Ends the runs of a job whose agent has gone, with what its keepers and its spool have of them.
    fn account_for(&mut self, name: Name, fate: &Fate, was_warned: bool) {
        let Some(job) = self.jobs.get(&name) else { return };
        let (spool, heard, mut outcomes) = (job.folder.spool(), job.heard.1, Vec::new());
        refresh(spool.folder());
        let mut journals = crew::last_words(&spool);
        for &run in &job.runs {
            let Some(carried) = self.runs.get(&run) else { continue };
            let mut lost = |at: Moment| match journals.remove(&run) {
                Some(mut outcome) => {
                    job.correct(&mut outcome);
                    outcome
                }
                _ => {
                    let mut outcome =
                        crew::lost(&spool, Begun { run, job: carried.run.assignment.job, at }, "");
                    let ended = &mut outcome.ended;
                    (ended.ended, ended.usage.seconds) = (heard.max(at), heard - at);
                    ended.usage.peak_memory = carried.peak_memory;
                    outcome
                }
            };
            outcomes.push(match &carried.progress {
                Progress::Told => continue,
                Progress::Cut(outcome) => Ok(outcome.clone()),
                Progress::Begun(at) => Ok(lost(*at)),
                // Its start may have died with the node. Only a pilot's runs are known to bear running twice.
                Progress::Waiting if matches!(name, Name::Single(_)) => Ok(lost(heard)),
                Progress::Waiting => Err(run),
            });
        }
        for outcome in outcomes {
            match outcome {
                Ok(it) => self
                    .tell_ended(name, it, |case, own| case.ended_with_job(fate, exit_of(&own), was_warned)),
                Err(run) => self.give_back(run),
            }
        }
    }
}
