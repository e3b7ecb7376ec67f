//! Finds trades. The queue is played as it stands, and again with an urgent job and a flexible one in each other's
//! places. That is a deal if the urgent job starts sooner, and no task of any other job later.

use std::collections::{BTreeSet, HashMap};

use dandori_model::{JobId, Moment, Span};

use super::Question;
use super::guesswork::Guesswork;
use super::play::Play;
use crate::{Class, Need, Scheduler, Waiting};

/// The flexible jobs that are tried for one urgent job.
const CANDIDATES: usize = 6;
/// A smaller gain is not worth a line in the ledger.
const LEAST_GAIN: Span = Span::seconds(1);
/// The jobs that are planned, from the front of the queue, and the most of their tasks.
const DEPTH: usize = 200;
const STARTS: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Urgent {
        budget: Span,
    },
    /// Its latest start is set by its first trade: `slack` after the start that was then planned.
    Flexible {
        latest: Option<Moment>,
        slack: Span,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Deal {
    pub urgent: JobId,
    pub flexible: JobId,
    /// The planned starts of each, without it and with it.
    pub urgent_starts: (Moment, Moment),
    pub flexible_starts: (Moment, Moment),
    /// Of the flexible job.
    pub latest: Moment,
    pub expected_run: Span,
}

impl Deal {
    /// The waiting that the urgent job is spared.
    pub fn price(&self) -> Span {
        self.urgent_starts.0 - self.urgent_starts.1
    }
}

/// Quick to take. Working it out is slower, and needs no access to the scheduler that it came from.
#[derive(Debug)]
pub struct Market {
    copy: Scheduler,
    /// In the order of the queue.
    front: Vec<JobId>,
    roles: HashMap<JobId, Role>,
}

/// The starts of a play.
struct Plan {
    starts: Vec<(Question, Moment)>,
    /// The start and the length of each job's first task.
    firsts: HashMap<JobId, (Moment, Span)>,
}

impl Scheduler {
    /// `role` tells that of each job that has one. `None` unless an urgent one stands behind a flexible one.
    pub fn market(&self, role: impl Fn(JobId) -> Option<Role>) -> Option<Market> {
        let front = self.front(DEPTH).0;
        let roles: HashMap<_, _> = front.iter().filter_map(|&job| Some((job, role(job)?))).collect();
        let mut line = front.iter().filter_map(|job| roles.get(job));
        let has_pair = line.any(|it| matches!(it, Role::Flexible { .. }))
            && line.any(|it| matches!(it, Role::Urgent { .. }));
        has_pair.then(|| Market { copy: self.copy_with(&front), front, roles })
    }

    /// The two exchange their turns. Where fair share counts, the caller must exchange their payers too.
    pub fn swap_places(&mut self, one: JobId, other: JobId) {
        if let Some((first, second)) = self.queue.stand(one).zip(self.queue.stand(other)) {
            self.queue.move_to(one, second);
            self.queue.move_to(other, first);
        }
    }

    /// For a job whose trades no longer count, or that has ended.
    pub fn move_back(&mut self, job: JobId) {
        self.queue.move_back(job);
    }

    /// After a restart. Each job is to stand where the second would, had nobody traded.
    pub fn restore_places(&mut self, places: &[(JobId, JobId)]) {
        let stands = Vec::from_iter(places.iter().map(|&(job, of)| (job, self.queue.likely_stand(of))));
        stands.into_iter().for_each(|(job, stand)| self.queue.move_to(job, stand));
    }

    /// A place in a reservation, in a queue of best effort or at another priority is not the job's to give.
    fn may_swap(&self, one: JobId, other: JobId) -> bool {
        let league = |job| {
            let (waiting, classes) = (self.queue.get(job)?, &self.classes);
            let class = classes.get(waiting.need.class);
            Some((class.booking, class.is_preemptible, waiting.rank.priority))
        };
        league(one).is_some() && league(one) == league(other)
    }

    fn swap_in_copy(&mut self, one: JobId, other: JobId) {
        self.swap_places(one, other);
        let Some((first, second)) = self.queue.get(one).zip(self.queue.get(other)) else { return };
        let [a, b] = [first, second].map(|it| self.classes.get(it.need.class).payer);
        for (waiting, payer) in [(first, b), (second, a)].into_iter().filter(|_| a != b) {
            let (terms, class) = (self.classes.terms(waiting.need.class).clone(), self.classes.unused_id());
            self.classes.terms_mut(class).fits = terms.fits;
            self.classes.terms_mut(class).sources = terms.sources;
            self.set_class(class, Class { payer, ..terms.class });
            self.set_waiting(
                waiting.rank.job,
                Some(Waiting { need: Need { class, ..waiting.need }, ..waiting }),
            );
        }
    }
}

impl Market {
    /// The deal furthest forward, for the first of these urgent jobs that has any. Those that have none are taken out.
    pub fn search(mut self, now: Moment, seekers: &mut BTreeSet<JobId>) -> Option<Deal> {
        Guesswork::fill_gaps(&mut self.copy, now);
        let mut plan = None;
        for (place, urgent) in self.front.iter().copied().enumerate() {
            if !seekers.contains(&urgent) {
                continue;
            }
            let is_flexible = |job: &JobId| matches!(self.roles.get(job), Some(Role::Flexible { .. }));
            let ahead = self.front[..place].iter().copied().filter(is_flexible);
            let ahead = ahead.filter(|&flexible| self.copy.may_swap(urgent, flexible));
            let deal = ahead.take(CANDIDATES).find_map(|flexible| {
                self.try_deal(now, plan.get_or_insert_with(|| self.plan(now)), urgent, flexible)
            });
            if deal.is_some() {
                return deal;
            }
            seekers.remove(&urgent);
        }
        seekers.clear();
        None
    }

    /// The deal between these two, if there still is one.
    pub fn confirm(mut self, now: Moment, urgent: JobId, flexible: JobId) -> Option<Deal> {
        Guesswork::fill_gaps(&mut self.copy, now);
        self.copy.may_swap(urgent, flexible).then(|| self.try_deal(now, &self.plan(now), urgent, flexible))?
    }

    fn plan(&self, now: Moment) -> Plan {
        let (mut play, mut plan) = (
            Play::new(self.copy.clone(), Vec::new(), now),
            Plan { starts: Vec::new(), firsts: HashMap::new() },
        );
        loop {
            for (question, start) in play.start() {
                let at = play.beginning(start.slot);
                plan.starts.push((question, at));
                plan.firsts.entry(start.job).or_insert_with(|| (at, play.end(start.slot).unwrap_or(at) - at));
            }
            if plan.starts.len() >= STARTS || play.copy.queue.jobs() == 0 || play.advance().is_none() {
                return plan;
            }
        }
    }

    /// Most are given up early, as soon as a task is overdue.
    fn try_deal(&self, now: Moment, plan: &Plan, urgent: JobId, flexible: JobId) -> Option<Deal> {
        let (Role::Urgent { budget }, Role::Flexible { latest, slack }) =
            (*self.roles.get(&urgent)?, *self.roles.get(&flexible)?)
        else {
            return None;
        };
        let (&(urgent_was, _), &(flexible_was, expected_run)) =
            (plan.firsts.get(&urgent)?, plan.firsts.get(&flexible)?);
        let latest = latest.unwrap_or(flexible_was + slack);
        if budget < LEAST_GAIN
            || urgent_was - now < LEAST_GAIN
            || latest <= flexible_was
            || flexible_was >= urgent_was
        {
            return None;
        }
        let deadline = |&(question, at): &(Question, Moment)| match question {
            Question { job, skip: 0 } if job == urgent => Some((at - LEAST_GAIN, question)),
            Question { job, .. } if job == flexible => Some((at + (latest - flexible_was), question)),
            _ => Some((at, question)),
        };
        let mut due = Vec::from_iter(plan.starts.iter().filter_map(deadline));
        due.sort_by_key(|it| it.0);

        let mut copy = self.copy.clone();
        copy.swap_in_copy(urgent, flexible);
        let (mut play, mut starts, mut due) =
            (Play::new(copy, Vec::new(), now), HashMap::new(), due.into_iter().peekable());
        loop {
            for (question, start) in play.start() {
                starts.insert(question, play.beginning(start.slot));
            }
            while due.next_if(|(by, question)| starts.get(question).is_some_and(|at| at <= by)).is_some() {}
            let Some(&(by, _)) = due.peek() else { break };
            if starts.len() > 2 * STARTS || play.advance().is_none() || play.now > by {
                return None;
            }
        }
        let start = |job| starts.get(&Question { job, skip: 0 }).copied();
        let (urgent_starts, flexible_starts) =
            ((urgent_was, start(urgent)?), (flexible_was, start(flexible)?));
        Some(Deal { urgent, flexible, urgent_starts, flexible_starts, latest, expected_run })
            .filter(|it| it.price() <= budget)
    }
}
