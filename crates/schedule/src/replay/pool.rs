//! Stands in for the server and its one node: it tells the scheduler of ends and arrivals, and keeps the clock.

use std::collections::BTreeSet;

use dandori_learn::Estimator;
use dandori_model::learn::{Finish, PastJob};
use dandori_model::{JobId, Moment, NodeId, Request, Resources, Size, Span};

use super::power::Processors;
use super::trading::Broker;
use super::{Outcome, Policy, Simulated, Way};
use crate::{Guess, Need, Rank, Scheduler, Slot, Waiting};

/// A job's id in the scheduler is its place in `jobs`.
struct Pool<'a> {
    jobs: &'a [&'a PastJob],
    policy: Policy,
    scheduler: Scheduler,
    estimator: Estimator,
    /// How many jobs the scheduler has been told of.
    admitted: usize,
    started: usize,
    /// When each job was allocated, and when it began.
    starts: Vec<Option<(Moment, Moment)>>,
    processors: Processors,
    broker: Option<Broker<'a>>,
    running: BTreeSet<(Moment, usize, Slot)>,
}

pub(super) fn run_time(job: &PastJob) -> Span {
    job.seconds.min(job.description.time_limit.unwrap_or(Span::MAX))
}

/// The jobs are in the order of submission, and each fits the pool.
pub(super) fn play(jobs: &[&PastJob], processors: u32, Way { policy, power, trading }: Way) -> Outcome {
    let mut next = jobs.first().map(|job| job.submitted);
    let mut pool = Pool {
        jobs,
        policy,
        scheduler: Scheduler::default(),
        estimator: Estimator::default(),
        admitted: 0,
        started: 0,
        starts: vec![None; jobs.len()],
        processors: Processors::new(power, processors, next.unwrap_or_default()),
        broker: trading.map(|terms| Broker::new(terms, jobs)),
        running: BTreeSet::new(),
    };
    pool.scheduler.set_node(NodeId(0), Resources { cpus: processors, memory: Size(0) }, true);
    while let Some(now) = next {
        pool.processors.advance(now);
        pool.finish(now);
        pool.admit(now);
        pool.start(now);
        while pool.admit(now) {
            pool.start(now);
        }
        if pool.broker.as_mut().is_some_and(|broker| broker.review(now, &mut pool.scheduler)) {
            pool.start(now);
        }
        next = pool.next_event(now);
        let mut review = pool.processors.review(now, &pool.scheduler);
        while let Some(at) = review.filter(|&at| next.is_some_and(|next| at < next)) {
            pool.processors.advance(at);
            review = pool.processors.review(at, &pool.scheduler);
        }
    }
    let simulated = |(job, times): (&&PastJob, Option<(Moment, Moment)>)| {
        let ((allocated, start), run) = (times?, run_time(job));
        Some(Simulated { id: job.id, submitted: job.submitted, start, boot_wait: start - allocated, run })
    };
    Outcome {
        jobs: jobs.iter().zip(pool.starts).filter_map(simulated).collect(),
        energy: pool.processors.energy(),
        trades: pool.broker.map_or(0, |broker| broker.trades),
        ..Outcome::default()
    }
}

impl Pool<'_> {
    fn finish(&mut self, now: Moment) {
        while self.running.first().is_some_and(|&(end, ..)| end <= now)
            && let Some((ended, index, slot)) = self.running.pop_first()
        {
            self.scheduler.release(slot);
            self.broker.iter_mut().for_each(|broker| broker.ended(JobId(index as u64)));
            self.processors.release(ended, self.jobs[index].description.cpus);
            if self.policy == Policy::Learned {
                self.estimator.learn(&as_simulated(self.jobs[index], ended));
                self.estimator.refit();
            }
        }
    }

    /// Says whether it queued any job. A scheduler that is shown one waiting job at a time has none to backfill.
    fn admit(&mut self, now: Moment) -> bool {
        let before = self.admitted;
        while let Some(job) = self.jobs.get(self.admitted).filter(|job| job.submitted <= now)
            && (self.policy != Policy::Fcfs || self.started == self.admitted)
        {
            let id = JobId(self.admitted as u64);
            self.scheduler.set_waiting(id, Some(self.waiting(id, job)));
            self.broker.iter_mut().for_each(|broker| broker.admitted(now, id));
            self.admitted += 1;
        }
        self.admitted > before
    }

    fn waiting(&self, id: JobId, job: &PastJob) -> Waiting {
        let (cpus, duration) = (job.description.cpus, job.description.time_limit);
        let mut need = Need { cpus, duration, ..Request::default().into() };
        let mut rank = Rank::new(0, id);
        if self.policy == Policy::Learned {
            let prediction = self.estimator.predict(&job.description, job.submitted);
            need.guess = prediction.and_then(|prediction| Guess::of(&prediction.profile));
            rank = Rank::learned(0, id, job.submitted, &need);
        }
        Waiting { rank, need, tasks: 1, max_running: None }
    }

    fn start(&mut self, now: Moment) {
        for start in self.scheduler.plan(now) {
            let index = start.job.0 as usize;
            let run = run_time(self.jobs[index]);
            let begins = self.processors.allocate(now, self.jobs[index].description.cpus, run);
            self.starts[index] = Some((now, begins));
            self.started += 1;
            self.broker.iter_mut().for_each(|broker| broker.started(start.job, &mut self.scheduler));
            self.running.insert((begins + run, index, start.slot));
        }
    }

    fn next_event(&self, now: Moment) -> Option<Moment> {
        let end = self.running.first().map(|&(end, ..)| end);
        let arrival = self.jobs.get(self.admitted).map(|job| job.submitted);
        let review = self.scheduler.next_review().map(whole_second);
        let later = arrival.into_iter().chain(review).filter(|&moment| moment > now);
        later.chain(end).min()
    }
}

/// Rounds up, so that a log in whole seconds gets starts in whole seconds.
fn whole_second(moment: Moment) -> Moment {
    let second = Span::seconds(1).as_micros();
    moment + Span::micros((second - moment.as_micros().rem_euclid(second)) % second)
}

/// What history would say of the job, had it ended then.
fn as_simulated(job: &PastJob, ended: Moment) -> PastJob {
    let seconds = run_time(job);
    let simulated = PastJob { started: ended - seconds, ended, seconds, ..job.clone() };
    if seconds == job.seconds {
        return simulated;
    }
    let part = |whole: Span| whole.times(seconds.as_seconds() / job.seconds.as_seconds());
    PastJob {
        finish: Finish::Timeout,
        cpu_seconds: job.cpu_seconds.map(part),
        reference_seconds: job.reference_seconds.map(part),
        ..simulated
    }
}
