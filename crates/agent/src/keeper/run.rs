//! One run on this node: setting it up, waiting for its other nodes, its task, and bringing its files back.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use dandori_model::files::Staging;
use dandori_model::slurm::Audience;
use dandori_model::wire::{Assignment, Begun, Course, Ending, Exit, Lack, Signal, Steering};
use dandori_model::{RunId, StepId};
use rustix::event::PollFd;

use super::Tools;
use super::helper::{Failure, Helper};
use super::program::Job;
use super::setting::Setting;
use super::task::Task;
use crate::protocol::{Fetched, Notice, Outcome, needs_own_folder};
use crate::stage::Chores;

pub struct Run {
    begun: Begun,
    /// With the latest steering.
    assignment: Assignment,
    setting: Setting,
    phase: Phase,
    /// The other nodes may count on this one.
    is_ready: bool,
    steps: BTreeSet<StepId>,
    unstarted_steps: Vec<StepId>,
    /// The ids of those that were sent.
    signals: BTreeSet<u64>,
    /// The input that came before the task.
    fetched: Fetched,
}

enum Phase {
    New,
    Fetching(Helper),
    /// For the other nodes, or to be resumed.
    Waiting,
    Going(Box<Task>),
    Collecting {
        helper: Helper,
        outcome: Box<Outcome>,
        cut: Cut,
    },
    Over(Box<Outcome>),
}

/// What a stop does to a collection. Only a stop that comes after the task's end is meant for it.
#[derive(Clone, Copy, PartialEq)]
enum Cut {
    No,
    At(Instant),
    Done,
}

impl Run {
    /// [`Self::advance`] must follow this, and every order.
    pub fn new(job: Rc<Job>, assignment: Assignment, begun: Begun) -> Self {
        let assignment = job.launch().origin.iter().fold(assignment, |own, origin| origin.applied_to(own));
        Self {
            begun,
            setting: Setting::new(job, &assignment),
            assignment,
            phase: Phase::New,
            is_ready: false,
            steps: BTreeSet::new(),
            unstarted_steps: Vec::new(),
            signals: BTreeSet::new(),
            fetched: Fetched::default(),
        }
    }

    pub fn id(&self) -> RunId {
        self.begun.run
    }

    fn is_stopped(&self) -> bool {
        self.assignment.steering.course == Course::Stop
    }

    /// It is stopped, and not in order to go on elsewhere.
    fn is_hurried(&self) -> bool {
        self.is_stopped() && self.assignment.steering.saves_within.is_none()
    }

    fn has_program(&self) -> bool {
        self.assignment.gang.as_ref().is_none_or(|gang| gang.place == 0)
    }

    pub fn steer(&mut self, tools: &mut Tools, steering: Steering) {
        let (was_stopped, was_hurried) = (self.is_stopped(), self.is_hurried());
        self.assignment.steering =
            if was_stopped { Steering { course: Course::Stop, ..steering } } else { steering };
        let (stops, is_hurried) = (self.is_stopped() && !was_stopped, self.is_hurried() && !was_hurried);
        match &mut self.phase {
            Phase::Fetching(helper) if stops => helper.kill(),
            Phase::Going(task) => {
                task.steer(tools, steering);
                if stops && steering.saves_within.is_some() {
                    self.setting.note_signal();
                }
            }
            Phase::Collecting { cut, .. } if is_hurried => {
                *cut = Cut::At(Instant::now() + Duration::from(self.setting.job.given.kill_grace));
            }
            _ => {}
        }
    }

    pub fn order_step(&mut self, step: StepId) {
        self.unstarted_steps.extend(self.steps.insert(step).then_some(step));
    }

    /// Before its task and after it, a run has no process that a signal is meant for.
    pub fn signal(&mut self, Signal { id, number, audience }: Signal) {
        let usual = if self.setting.job.launch().slurm.is_some() { Audience::Tasks } else { Audience::All };
        if let (true, Phase::Going(task)) = (self.signals.insert(id), &self.phase) {
            task.signal(audience.unwrap_or(usual), number);
        }
    }

    pub fn offer_input(&mut self, fetched: Fetched) {
        self.fetched.extend(fetched);
        if let Phase::Going(task) = &mut self.phase {
            task.offer_input(fetched);
        }
    }

    /// For a new agent.
    pub fn repeat_news(&mut self, tools: &mut Tools) {
        if self.is_ready {
            tools.tell(&Notice::Ready(self.id()));
        }
        if let Phase::Going(task) = &mut self.phase {
            task.repeat_news();
        }
    }

    pub fn pipes(&self) -> impl Iterator<Item = PollFd<'_>> {
        let task = if let Phase::Going(task) = &self.phase { Some(task) } else { None };
        task.into_iter().flat_map(|task| task.pipes())
    }

    pub fn deadline(&self) -> Option<Instant> {
        match &self.phase {
            Phase::Going(task) => task.deadline(),
            &Phase::Collecting { cut: Cut::At(at), .. } => Some(at),
            _ => None,
        }
    }

    /// Does all that is due, and returns the result when nothing is left of the run.
    pub fn advance(
        &mut self,
        tools: &mut Tools,
        child_changed: bool,
        pipes_ready: bool,
    ) -> Option<Box<Outcome>> {
        loop {
            let phase = std::mem::replace(&mut self.phase, Phase::New);
            let before = std::mem::discriminant(&phase);
            let next = match phase {
                Phase::New => self.set_up(tools),
                Phase::Fetching(helper) => self.fetch(tools, helper),
                Phase::Waiting => self.start(tools),
                Phase::Going(mut task) => Ok(if task.advance(tools, child_changed, pipes_ready) {
                    let has_saved = task.has_saved();
                    let outcome = Box::new(task.finish(tools));
                    self.start_collecting(tools, outcome, has_saved)
                } else {
                    self.unstarted_steps.retain(|&step| !task.start_step(tools, &self.setting, step));
                    Phase::Going(task)
                }),
                Phase::Collecting { helper, outcome, cut } => Ok(self.collect(tools, helper, outcome, cut)),
                Phase::Over(outcome) => {
                    if needs_own_folder(self.setting.job.launch(), &self.assignment) {
                        self.setting.clear();
                    }
                    return Some(outcome);
                }
            };
            self.phase = next.unwrap_or_else(|ending| Phase::Over(Outcome::unstarted(self.begun, ending)));
            if std::mem::discriminant(&self.phase) == before {
                return None;
            }
        }
    }

    fn set_up(&mut self, tools: &mut Tools) -> Result<Phase, Ending> {
        let job = Rc::clone(&self.setting.job);
        self.check_wanted()?;
        job.check_folder()?;
        if needs_own_folder(job.launch(), &self.assignment) {
            self.setting.make_private(&self.assignment)?;
        }
        let chores = Chores {
            // A job that is retried or requeued counts its attempts on.
            checkpoint: self.setting.checkpoint().filter(|_| self.assignment.attempt > 1),
            ranks: self.setting.rank_order(&self.assignment),
            environment: self.setting.conda_variables(),
            ..Chores::default()
        };
        let has_inputs = job.launch().staging.as_ref().is_some_and(Staging::has_inputs);
        if !has_inputs
            && chores.checkpoint.is_none()
            && chores.ranks.is_none()
            && chores.environment.is_none()
        {
            return self.get_ready(tools);
        }
        let helper = Helper::start(tools, &self.setting, &["in".as_ref(), job.cache().as_os_str()], &chores);
        helper.map(Phase::Fetching).map_err(|problem| Ending::Unfit { lack: Lack::Health, problem })
    }

    fn fetch(&mut self, tools: &mut Tools, mut helper: Helper) -> Result<Phase, Ending> {
        let Some(fetched) = helper.reap(tools) else { return Ok(Phase::Fetching(helper)) };
        self.check_wanted()?;
        fetched.map_err(|Failure { is_the_nodes, problem }| match is_the_nodes {
            true => Ending::Unfit { lack: Lack::Health, problem },
            false => Ending::NotStarted { problem, exit_code: None },
        })?;
        self.setting.activate()?;
        self.get_ready(tools)
    }

    fn get_ready(&mut self, tools: &mut Tools) -> Result<Phase, Ending> {
        if let Some(gang) = &self.assignment.gang {
            let entered = self.setting.inside(|| ());
            entered.map_err(|error| Ending::NotStarted { problem: error.to_string(), exit_code: None })?;
            self.setting.join(gang, &self.assignment)?;
            self.is_ready = true;
            tools.tell(&Notice::Ready(self.id()));
        }
        Ok(Phase::Waiting)
    }

    fn check_wanted(&self) -> Result<(), Ending> {
        if self.is_stopped() { Err(Ending::Stopped(Exit::Signal(libc::SIGTERM))) } else { Ok(()) }
    }

    fn start(&mut self, tools: &mut Tools) -> Result<Phase, Ending> {
        self.check_wanted()?;
        let steering = self.assignment.steering;
        let mut task = if !self.has_program() {
            Task::without_program(tools, &self.setting, &self.assignment)
        } else if steering.is_gathering || steering.course == Course::Suspend {
            return Ok(Phase::Waiting);
        } else {
            self.setting.job.write_script()?;
            Task::start(tools, &self.setting, &self.assignment)?
        };
        task.offer_input(self.fetched);
        Ok(Phase::Going(Box::new(task)))
    }

    fn start_collecting(&self, tools: &mut Tools, outcome: Box<Outcome>, has_saved: bool) -> Phase {
        let chores = Chores {
            checkpoint: self.setting.checkpoint().filter(|_| has_saved),
            trace: self.setting.trace(),
            has_failed: outcome.ended.ending != Ending::Finished(Exit::Code(0)),
            skips_results: !self.collects(),
            ..Chores::default()
        };
        if !self.collects() && chores.checkpoint.is_none() && chores.trace.is_none() {
            return Phase::Over(outcome);
        }
        match Helper::start(tools, &self.setting, &["out".as_ref()], &chores) {
            Ok(helper) => Phase::Collecting { helper, outcome, cut: Cut::No },
            Err(problem) => self.spoil(outcome, |exit| Ending::NotCollected { exit, problem }),
        }
    }

    fn collects(&self) -> bool {
        self.has_program() && self.setting.job.launch().staging.as_ref().is_some_and(Staging::collects)
    }

    fn collect(&self, tools: &mut Tools, mut helper: Helper, outcome: Box<Outcome>, mut cut: Cut) -> Phase {
        if matches!(cut, Cut::At(at) if at <= Instant::now()) {
            helper.kill();
            cut = Cut::Done;
        }
        match helper.reap(tools) {
            None => Phase::Collecting { helper, outcome, cut },
            Some(Ok(())) => Phase::Over(outcome),
            Some(Err(_)) if cut == Cut::Done => self.spoil(outcome, Ending::Stopped),
            Some(Err(Failure { problem, .. })) => {
                self.spoil(outcome, |exit| Ending::NotCollected { exit, problem })
            }
        }
    }

    /// A success without its files is none. Any other ending is the more telling one, and stands.
    fn spoil(&self, mut outcome: Box<Outcome>, ending: impl FnOnce(Exit) -> Ending) -> Phase {
        if let Ending::Finished(exit @ Exit::Code(0)) = outcome.ended.ending
            && self.collects()
        {
            outcome.ended.ending = ending(exit);
        }
        Phase::Over(outcome)
    }
}
