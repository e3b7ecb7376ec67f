//! One run on its way through the other server, and what each look at its job there means.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dandori_agent::protocol::Outcome;
use dandori_agent::wall_clock;
use dandori_model::bridge::Queued;
use dandori_model::wire::{Begun, Course, Ending, Signal, Steering};
use dandori_model::{Input, Job, JobId, Moment, RunId, State, Wait};

use super::errands::{Errands, Skew};
use super::input::Feeder;
use super::translate;
use crate::outlet::{News, Run};

/// Most short jobs are over before the first look at their output.
pub const FIRST_LOOK: Duration = Duration::from_millis(250);

pub struct Passage {
    pub run: Arc<Run>,
    pub stage: Stage,
    /// A worker has an errand for it.
    pub is_busy: bool,
    /// Of its next errand.
    pub due: Instant,
    /// After its last failed errand, or between two looks at its output.
    pub pause: Duration,
    pub sampled: Instant,
    /// By the bridge's clock.
    pub started: Option<Moment>,
    pub feeder: Option<Feeder>,

    pub wanted: Steering,
    /// What the other server was last told.
    pub applied: Steering,
    /// It is to be taken out of the other server's queue, unless it has begun.
    pub leave: Option<Leave>,
    pub signals: Vec<Signal>,
    pub known_signals: BTreeSet<u64>,
    /// An earlier bridge may have asked for what has happened to it.
    pub is_resumed: bool,
    /// An earlier bridge saw it start.
    pub has_run: bool,
    /// It was said to wait for `--max-jobs`.
    pub is_held_back: bool,
}

pub enum Leave {
    Withdrawn,
    /// It is reported so once it is out.
    Ending(Ending),
}

pub enum Stage {
    Unsent,
    /// It may or may not have a job.
    Doubtful,
    There(There),
    /// What its job has left is yet to be brought.
    Ended(Arc<Job>, Ending),
    Reported,
}

pub struct There {
    pub id: JobId,
    /// A server that was restored from a backup gives ids out again.
    submitted: Moment,
    pub state: State,
    /// What was last reported of its wait.
    reason: Option<Option<String>>,
}

impl Passage {
    pub fn new(run: Run, stage: Stage) -> Self {
        let (now, wanted) = (Instant::now(), run.assignment.steering);
        let is_resumed = matches!(stage, Stage::Doubtful);
        Self {
            run: Arc::new(run),
            stage,
            is_busy: false,
            due: now,
            pause: Duration::ZERO,
            sampled: now,
            started: None,
            feeder: None,
            wanted,
            applied: Steering { course: Course::Run, ..wanted },
            leave: None,
            signals: Vec::new(),
            known_signals: BTreeSet::new(),
            is_resumed,
            has_run: false,
            is_held_back: false,
        }
    }

    pub fn id(&self) -> RunId {
        self.run.assignment.run
    }

    pub fn there(&self) -> Option<&There> {
        if let Stage::There(there) = &self.stage { Some(there) } else { None }
    }

    pub fn is_staged(&self) -> bool {
        self.run.launch.launch.staging.is_some()
    }

    pub fn is_being_sent(&self) -> bool {
        self.is_busy && matches!(self.stage, Stage::Unsent)
    }

    pub fn is_unwanted(&self) -> bool {
        self.leave.is_some() || self.wanted.course == Course::Stop
    }

    pub fn arrive(&mut self, job: &Job) {
        if self.is_resumed {
            // A time that was never stated may be that of the queue there.
            let (time, memory) = (self.applied.time.and(job.request.time), job.request.memory);
            let course = if job.state == State::Suspended { Course::Suspend } else { Course::Run };
            self.applied = Steering { time, memory, course, ..self.applied };
        }
        self.stage =
            Stage::There(There { id: job.id, submitted: job.submitted, state: job.state, reason: None });
    }

    /// For a run that has no job, or one that never began.
    pub fn give_back(&mut self, errands: &Errands) {
        match self.leave.take() {
            Some(Leave::Ending(ending)) => self.end_bare(errands, ending),
            _ => {
                self.stage = Stage::Reported;
                errands.reporter.tell(News::Returned(self.id()));
            }
        }
    }

    /// With no output and no usage.
    pub fn end_bare(&mut self, errands: &Errands, ending: Ending) {
        let (at, job) = (self.started.unwrap_or_else(wall_clock), self.run.assignment.job);
        let mut outcome = Outcome::unstarted(Begun { run: self.id(), job, at }, ending);
        outcome.ended.ended = wall_clock();
        self.stage = Stage::Reported;
        errands.reporter.tell(News::Ended(outcome, errands.spool.clone()));
    }

    /// Takes in how its job stands, or that the server has none. Says whether that is news.
    pub fn see(&mut self, errands: &Arc<Errands>, job: Option<Job>, skew: Skew) -> bool {
        let (run, Stage::There(there)) = (self.id(), &mut self.stage) else { return false };
        let Some(job) = job.filter(|job| job.submitted == there.submitted) else {
            let problem = format!("the other server no longer has its job {}", there.id);
            self.end_bare(errands, Ending::Lost { problem });
            return true;
        };
        let is_news = std::mem::replace(&mut there.state, job.state) != job.state;
        let reason = job.waiting.as_ref().filter(|wait| **wait != Wait::Starting).map(ToString::to_string);
        if self.started.is_none() && there.reason.replace(reason.clone()).as_ref() != Some(&reason) {
            errands.reporter.tell(News::Queued(Queued { run, id: Some(job.id.to_string()), reason }));
        }
        match job.state {
            State::Queued | State::Held => {
                let unfit = translate::unfitness(&job, &self.run.launch.launch);
                self.leave = unfit.map(Leave::Ending).or(self.leave.take());
            }
            State::Running | State::Suspended if self.started.is_none() => {
                let at = job.started.map_or_else(wall_clock, |at| skew.corrected(at));
                self.start(errands, job.id, at);
            }
            State::Running | State::Suspended => {}
            State::Cancelled if job.attempts == 0 && (self.is_unwanted() || self.is_resumed) => {
                self.give_back(errands)
            }
            // Behind a further bridge, a job that is held may yet have started.
            State::Cancelled if self.leave.is_some() && self.wanted.course != Course::Stop => {
                self.end_bare(
                    errands,
                    Ending::Lost { problem: "it started as it was being withdrawn".into() },
                );
            }
            State::Succeeded | State::Failed | State::Cancelled => {
                let ending = translate::ending(&job, self.wanted.course == Course::Stop);
                (self.stage, self.due, self.pause) =
                    (Stage::Ended(Arc::new(job), ending), Instant::now(), Duration::ZERO);
                self.feeder = None;
            }
        }
        is_news
    }

    fn start(&mut self, errands: &Arc<Errands>, job: JobId, at: Moment) {
        let run = self.id();
        if self.run.launch.launch.stdin == Input::Forwarded {
            // Without it the job would wait for ever, so the next look tries again.
            let Ok(feeder) = Feeder::start(Arc::clone(errands), run, job) else { return };
            self.feeder = Some(feeder);
        }
        (self.started, self.pause) = (Some(at), FIRST_LOOK);
        self.due = Instant::now() + self.pause;
        self.leave = None;
        errands.reporter.tell(News::Started { run, at, spool: errands.spool.clone() });
    }
}
