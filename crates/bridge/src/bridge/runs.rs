//! A run's way through the bridge: its inputs, the outlet, its results and its output.

use std::sync::Arc;
use std::time::Duration;

use dandori_agent::input::Fetcher;
use dandori_agent::protocol::Outcome;
use dandori_agent::spool::Spool;
use dandori_agent::{now, wall_clock};
use dandori_model::files::Staging;
use dandori_model::wire::{Assignment, Begun, Course, Ending, Exit, JobLaunch, Lack, Steering};
use dandori_model::{Input, Moment, RunId};

use super::Bridge;
use crate::outlet::{Command, Run};
use crate::staging::{Failure, Leash};

pub struct Passing {
    run: Run,
    phase: Phase,
}

enum Phase {
    /// Its inputs are on their way. Neither the records nor the outlet know of it.
    Fetching(Leash),
    /// With the outlet.
    Waiting,
    Going(Spool, Option<Fetcher>),
    Collecting(Leash, Box<Outcome>, Spool),
    Over,
}

impl Passing {
    /// Of an earlier bridge. The outlet says again that it has started.
    pub fn resumed(run: Run) -> Self {
        Self { run, phase: Phase::Waiting }
    }
}

impl Bridge {
    pub(super) fn begin(&mut self, launch: Arc<JobLaunch>, assignment: Assignment) {
        let (id, is_staged) = (assignment.run, launch.launch.staging.is_some());
        let mut run = Run { launch, assignment, staged_in: None };
        if let Some(own) = self.only_account.as_ref().filter(|&own| *own != run.launch.account) {
            let problem = format!("its bridge runs as {own:?} and not as {:?}", run.launch.account);
            return self.turn_away(&run, Ending::Unfit { lack: Lack::Account, problem });
        }
        if run.assignment.forward.is_none() {
            let problem = "the server does not know it for a bridge; upgrade the server".into();
            return self.turn_away(&run, Ending::Unfit { lack: Lack::Health, problem });
        }
        let phase = match self.stager.as_ref().filter(|_| is_staged) {
            Some(stager) => {
                run.staged_in = Some(stager.work_folder(id));
                Phase::Fetching(stager.fetch(&run))
            }
            None => {
                self.recorder.tell(Command::Forward(run.clone()));
                Phase::Waiting
            }
        };
        self.runs.insert(id, Passing { run, phase });
    }

    /// For a run that the outlet never had.
    fn turn_away(&mut self, run: &Run, ending: Ending) {
        let begun = Begun { run: run.assignment.run, job: run.assignment.job, at: wall_clock() };
        let outcome = Outcome::unstarted(begun, ending);
        self.free(&outcome);
        self.book.ended(now(), outcome.ended);
    }

    pub(super) fn withdraw(&mut self, run: RunId) {
        match self.runs.get(&run).map(|it| &it.phase) {
            Some(Phase::Fetching(leash)) => leash.pull_after(Duration::ZERO),
            _ => self.recorder.tell(Command::Withdraw(run)),
        }
    }

    pub(super) fn steer(&mut self, id: RunId, steering: Steering) {
        let Some(Passing { run, phase }) = self.runs.get_mut(&id) else { return };
        let was_stopped = run.assignment.steering.course == Course::Stop;
        let stops = steering.course == Course::Stop && !was_stopped;
        run.assignment.steering =
            if was_stopped { Steering { course: Course::Stop, ..steering } } else { steering };
        match phase {
            Phase::Fetching(leash) if stops => leash.pull_after(Duration::ZERO),
            Phase::Collecting(leash, ..) if stops => leash.pull_after(run.launch.kill_grace.into()),
            Phase::Waiting | Phase::Going(..) => {
                self.recorder.tell(Command::Steer(id, run.assignment.steering))
            }
            _ => {}
        }
    }

    pub(super) fn started(&mut self, id: RunId, at: Moment, spool: Spool) {
        let Some(passing) = self.runs.get_mut(&id).filter(|it| matches!(it.phase, Phase::Waiting)) else {
            return;
        };
        if self.book.started(now(), id, at) {
            self.recorder.started(id, at);
        }
        let fetcher = (passing.run.launch.launch.stdin == Input::Forwarded).then(|| {
            let fetcher = Fetcher::start(self.client.clone(), self.post.clone(), id, spool.clone());
            fetcher
                .inspect_err(|error| log::error!("cannot start a thread for the input of run {id}: {error}"))
                .ok()
        });
        passing.phase = Phase::Going(spool, fetcher.flatten());
    }

    pub(super) fn grew(&mut self, run: RunId) {
        if let Some(Passing { phase: Phase::Going(spool, _), .. }) = self.runs.get(&run) {
            self.uploads.grew(run, spool.clone());
        }
    }

    pub(super) fn fed(&self, run: RunId, length: u64) {
        if let Some(Passing { phase: Phase::Going(_, Some(fetcher)), .. }) = self.runs.get(&run) {
            fetcher.fed(length);
        }
    }

    pub(super) fn give_back(&mut self, run: RunId) {
        if self.runs.get(&run).is_some_and(|it| !matches!(it.phase, Phase::Collecting(..) | Phase::Over)) {
            self.book.refused(now(), run);
            self.forget(vec![run]);
        }
    }

    pub(super) fn ended(&mut self, outcome: Box<Outcome>, spool: Spool) {
        let id = outcome.ended.run;
        let is_out = |it: &&mut Passing| matches!(it.phase, Phase::Waiting | Phase::Going(..));
        let Some(Passing { run, phase }) = self.runs.get_mut(&id).filter(is_out) else { return };
        let has_run = !matches!(
            outcome.ended.ending,
            Ending::NotStarted { .. } | Ending::Unfit { .. } | Ending::Lost { .. }
        );
        if has_run {
            self.book.started(now(), id, outcome.ended.started);
        }
        let collects = has_run && run.launch.launch.staging.as_ref().is_some_and(Staging::collects);
        match self.stager.as_ref().filter(|_| collects) {
            Some(stager) => *phase = Phase::Collecting(stager.collect(run), outcome, spool),
            None => {
                *phase = Phase::Over;
                self.conclude(outcome, spool);
            }
        }
    }

    pub(super) fn staged(&mut self, id: RunId, transfer: Result<(), Failure>) {
        let Some(passing) = self.runs.get_mut(&id) else { return };
        let run = passing.run.clone();
        match (std::mem::replace(&mut passing.phase, Phase::Over), transfer) {
            (Phase::Fetching(leash), Ok(())) if !leash.is_pulled() => {
                passing.phase = Phase::Waiting;
                self.recorder.tell(Command::Forward(run));
            }
            (Phase::Fetching(leash), Err(Failure::OfTheNode(problem))) if !leash.is_pulled() => {
                self.turn_away(&run, Ending::Unfit { lack: Lack::Health, problem });
            }
            (Phase::Fetching(leash), Err(Failure::OfTheJob(problem))) if !leash.is_pulled() => {
                self.turn_away(&run, Ending::NotStarted { problem, exit_code: None });
            }
            (Phase::Fetching(_), _) => {
                passing.phase = Phase::Waiting;
                self.give_back(id);
            }
            (Phase::Collecting(_, mut outcome, spool), transfer) => {
                // A success without its files is none. Any other ending is the more telling one, and stands.
                if let (Err(failure), &Ending::Finished(exit @ Exit::Code(0))) =
                    (transfer, &outcome.ended.ending)
                {
                    outcome.ended.ending = match failure {
                        Failure::Cut => Ending::Stopped(exit),
                        Failure::OfTheNode(problem) | Failure::OfTheJob(problem) => {
                            Ending::NotCollected { exit, problem }
                        }
                    };
                }
                self.conclude(outcome, spool);
            }
            (phase, _) => passing.phase = phase,
        }
    }

    fn conclude(&mut self, mut outcome: Box<Outcome>, spool: Spool) {
        outcome.sampled.take().into_iter().for_each(|sampled| self.book.sampled(now(), sampled));
        self.free(&outcome);
        if let Some(ended) = self.uploads.finish(outcome, spool) {
            self.book.ended(now(), ended);
        }
    }

    fn free(&mut self, outcome: &Outcome) {
        match outcome.ended.ending {
            Ending::Unfit { .. } => self.book.found_unfit(now(), outcome.ended.run),
            _ => self.book.freed(now(), outcome.ended.run),
        }
    }

    pub(super) fn forget(&mut self, runs: Vec<RunId>) {
        for id in &runs {
            let was_staged = self.runs.remove(id).is_some_and(|it| it.run.staged_in.is_some());
            self.stager.iter().filter(|_| was_staged).for_each(|stager| stager.remove(*id));
        }
        self.recorder.tell(Command::Forget(runs));
    }
}
