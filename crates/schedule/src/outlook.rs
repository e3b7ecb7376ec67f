//! Expected starts, found by playing a copy of the front of the queue forward.

mod guesswork;
mod hiring;
mod market;
mod play;
mod timetable;
mod trial;

use std::collections::{BTreeSet, HashMap, HashSet};

use dandori_model::{JobId, Moment};

pub use self::hiring::Hire;
pub use self::market::{Deal, Market, Role};
use self::play::Play;
pub use self::timetable::{Stint, Timetable};
pub use self::trial::{Dormant, Trial, Wanted};
use crate::node::Node;
use crate::{Scheduler, Waiting};

/// When will this job start the task that has `skip` others of its own before it?
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Question {
    pub job: JobId,
    pub skip: usize,
}

/// A job that is not in the queue yet.
#[derive(Debug, Clone)]
pub struct Deferred {
    pub waiting: Waiting,
    pub not_before: Moment,
    pub after: Vec<JobId>,
}

/// Quick to take. Working it out is slower, and needs no access to the scheduler that it came from.
#[derive(Debug, Default)]
pub struct Outlook {
    copy: Scheduler,
    deferred: Vec<Deferred>,
    questions: HashSet<Question>,
    starts_left: usize,
    /// More waits than the copy has.
    is_partial: bool,
}

impl Scheduler {
    /// Looks at most `depth` jobs deep into the queue, and ten times as many tasks.
    pub fn outlook(&self, questions: &[Question], mut deferred: Vec<Deferred>, depth: usize) -> Outlook {
        let (mut front, beyond) = self.front(depth);
        self.keep_ahead_of(beyond, &mut deferred);
        let asked: HashSet<_> = questions.iter().map(|question| question.job).collect();
        if deferred.is_empty() && !front.iter().any(|job| asked.contains(job)) {
            return Outlook::default();
        }
        if deferred.is_empty() && self.are_plain(&front) {
            // Backfill never delays a job for one behind it, so those behind can be left out.
            front.truncate(front.iter().rposition(|job| asked.contains(job)).map_or(0, |last| last + 1));
        }
        let questions = questions.iter().copied().collect();
        Outlook { questions, ..self.outlook_on(self.copy_with(&front), deferred, depth) }
    }

    /// Asks when a job would start that is not known here. `enrol` is given the copy, in which it may set the
    /// job's class. It returns the job, with the deferred ones that it waits for.
    pub fn outlook_for(
        &self,
        job: JobId,
        depth: usize,
        enrol: impl FnOnce(&mut Self) -> Vec<Deferred>,
    ) -> Outlook {
        let (front, beyond) = self.front(depth);
        let mut copy = self.copy_with(&front);
        let mut deferred = enrol(&mut copy);
        copy.keep_ahead_of(beyond, &mut deferred);
        if !deferred.iter().any(|it| it.waiting.rank.job == job) {
            return Outlook::default();
        }
        Outlook { questions: [Question { job, skip: 0 }].into(), ..self.outlook_on(copy, deferred, depth) }
    }

    /// For [`Outlook::timetable`]. It leaves nothing of the queue's front out.
    pub fn whole_outlook(&self, mut deferred: Vec<Deferred>, depth: usize) -> Outlook {
        let (front, beyond) = self.front(depth);
        self.keep_ahead_of(beyond, &mut deferred);
        if front.is_empty() && deferred.is_empty() {
            return Outlook::default();
        }
        Outlook { is_partial: beyond.is_some(), ..self.outlook_on(self.copy_with(&front), deferred, depth) }
    }

    /// The first `depth` jobs, and the one after them.
    fn front(&self, depth: usize) -> (Vec<JobId>, Option<Waiting>) {
        let mut jobs = self.in_order();
        (jobs.by_ref().take(depth).collect(), jobs.next().and_then(|job| self.queue.get(job)))
    }

    fn keep_ahead_of(&self, beyond: Option<Waiting>, deferred: &mut Vec<Deferred>) {
        let order = |it: &Waiting| (self.classes.league(it.need.class, it.rank.priority), it.rank);
        deferred.retain(|job| beyond.is_none_or(|beyond| order(&job.waiting) < order(&beyond)));
    }

    fn copy_with(&self, front: &[JobId]) -> Self {
        let mut copy = Self {
            nodes: self.nodes.clone(),
            bridges: self.bridges.frozen(),
            standings: self.standings.clone(),
            sites: self.sites.clone(),
            cpus: self.cpus,
            queue: self.queue.part(front),
            claims: self.claims.clone(),
            patience: self.patience.clone(),
            overruns: self.overruns.clone(),
            next_serial: self.next_serial,
            classes: self.classes.clone(),
            pools: self.pools.clone(),
            calendar: self.calendar.clone(),
            gathered: self.gathered.clone(),
            pledges: self.pledges.clone(),
            preemptible: self.preemptible,
            companions: self.companions.clone(),
            dormant: self.dormant.clone(),
            ..Self::default()
        };
        for (_, occupant) in self.nodes.values().flat_map(Node::occupants).filter(|(_, it)| it.is_first()) {
            copy.queue.count_running(occupant.job, 1);
        }
        copy.put_off(self.expected_starts());
        copy
    }

    fn outlook_on(&self, copy: Self, mut deferred: Vec<Deferred>, depth: usize) -> Outlook {
        // The end of a job whose waiting tasks were left out cannot be seen.
        let is_whole = |&job: &JobId| self.queue.get(job) == copy.queue.get(job);
        deferred.retain(|job| job.after.iter().all(is_whole));
        Outlook { copy, deferred, starts_left: depth * 10, ..Outlook::default() }
    }

    /// Otherwise a job may be passed: by another payer's, or while it can reserve nothing.
    fn are_plain(&self, jobs: &[JobId]) -> bool {
        let needs = || jobs.iter().filter_map(|&job| Some(self.queue.get(job)?.need));
        let payers: BTreeSet<_> = needs().map(|need| self.classes.get(need.class).payer).collect();
        payers.len() <= 1
            && self.calendar.next_change(self.planned).is_none()
            && needs().all(|need| need.nodes <= 1 && !self.pools.limit(self.classes.get(need.class)))
    }
}

impl Outlook {
    /// There is no answer to be had.
    pub fn is_empty(&self) -> bool {
        self.questions.is_empty()
    }

    /// Takes every task to run as long as guessed, or else to its limit. A question has no answer where it hangs
    /// on a task with neither, or would be far sooner if that ended.
    pub fn answers(self, now: Moment) -> HashMap<Question, Moment> {
        let Self { copy, deferred, mut questions, mut starts_left, .. } = self;
        let mut play = Play::new(copy, deferred, now);
        let (mut answers, most_starts) = (HashMap::new(), starts_left);
        while answers.len() < questions.len() && starts_left > 0 {
            for (question, start) in play.start() {
                answers.extend(questions.get(&question).map(|&it| (it, play.beginning(start.slot))));
                starts_left = starts_left.saturating_sub(1);
            }
            if answers.len() == questions.len() {
                break;
            }
            let Some(stopped) = play.advance() else { break };
            if !stopped.is_empty() {
                questions.retain(|it| answers.contains_key(it) || !play.yields(it.job));
            }
        }
        let doubts = play.doubts(now, &answers, most_starts);
        answers.retain(|question, _| !doubts.contains(question));
        answers
    }
}
