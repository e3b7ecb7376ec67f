//! Marks a log's jobs as urgent or flexible at random, and trades for them as the server does.

use std::collections::{BTreeSet, HashMap};

use dandori_model::learn::PastJob;
use dandori_model::trade::USUAL_SLACK;
use dandori_model::{JobId, Moment, Span};

use crate::{Ledger, Role, Scheduler, Seeking};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Trading {
    /// The parts of all jobs.
    pub urgent: f64,
    pub flexible: f64,
    pub debt_limit: Span,
    pub seed: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Urgent,
    Flexible,
    Unmarked,
}

impl Trading {
    /// Of the job at this place in an outcome.
    pub fn mark(self, place: usize) -> Mark {
        match fastrand::Rng::with_seed(fastrand::Rng::with_seed(self.seed).u64(..) ^ place as u64)
            .fork()
            .f64()
        {
            chance if chance < self.urgent => Mark::Urgent,
            chance if chance < self.urgent + self.flexible => Mark::Flexible,
            _ => Mark::Unmarked,
        }
    }
}

pub(super) struct Broker<'a> {
    terms: Trading,
    jobs: &'a [&'a PastJob],
    marks: Vec<Mark>,
    ledger: Ledger,
    seeking: Seeking,
    latest: HashMap<JobId, Moment>,
    /// The same, of those that have yet to reach it.
    deadlines: BTreeSet<(Moment, JobId)>,
    pub trades: u64,
}

impl<'a> Broker<'a> {
    pub fn new(terms: Trading, jobs: &'a [&'a PastJob]) -> Self {
        Self {
            terms,
            jobs,
            marks: (0..jobs.len()).map(|place| terms.mark(place)).collect(),
            ledger: Ledger::default(),
            seeking: Seeking::default(),
            latest: HashMap::new(),
            deadlines: BTreeSet::new(),
            trades: 0,
        }
    }

    pub fn admitted(&mut self, now: Moment, job: JobId) {
        if self.marks[job.0 as usize] == Mark::Urgent {
            self.seeking.begin(now, job);
        }
    }

    pub fn started(&mut self, job: JobId, scheduler: &mut Scheduler) {
        self.seeking.end(job);
        self.latest.remove(&job).map(|latest| self.deadlines.remove(&(latest, job)));
        scheduler.move_back(job);
    }

    pub fn ended(&mut self, job: JobId) {
        self.ledger.settle(job, super::pool::run_time(self.jobs[job.0 as usize]));
    }

    /// Says whether the order of the queue has changed.
    pub fn review(&mut self, now: Moment, scheduler: &mut Scheduler) -> bool {
        let overdue = Vec::from_iter(self.deadlines.extract_if(..=(now, JobId(u64::MAX)), |_| true));
        overdue.iter().for_each(|&(_, job)| scheduler.move_back(job));
        let (mut seekers, before) = (self.seeking.take_due(now), self.trades);
        while !seekers.is_empty()
            && let Some(market) = scheduler.market(|job| self.role(job))
            && let Some(deal) = market.search(now, &mut seekers)
        {
            scheduler.swap_places(deal.urgent, deal.flexible);
            self.ledger.enter(
                now,
                &deal,
                [deal.urgent, deal.flexible].map(|job| &*self.jobs[job.0 as usize].description.user),
            );
            self.latest.insert(deal.flexible, deal.latest);
            self.deadlines.insert((deal.latest, deal.flexible));
            self.trades += 1;
        }
        !overdue.is_empty() || self.trades > before
    }

    fn role(&self, job: JobId) -> Option<Role> {
        let user = &self.jobs[job.0 as usize].description.user;
        match self.marks[job.0 as usize] {
            Mark::Urgent => Some(Role::Urgent { budget: self.ledger.spendable(user, self.terms.debt_limit) }),
            Mark::Flexible => {
                Some(Role::Flexible { latest: self.latest.get(&job).copied(), slack: USUAL_SLACK })
            }
            Mark::Unmarked => None,
        }
    }
}
