//! One run as a keeper has it, or as the system behind a bridge does.

use anyhow::Result;
use dandori_agent::book::{Book, Now};
use dandori_model::wire::{Assignment, Begun, Captured, Course, Ended, Ending, Exit, Steering};
use dandori_model::{Moment, NodeId, Span, Usage};

use crate::tally;
use crate::world::Scene;

pub struct Process {
    pub assignment: Assignment,
    stage: Stage,
    since: Moment,
    /// How much of that the present agent knows.
    told: Told,
}

enum Stage {
    /// Behind a bridge, until then.
    Queued(Span),
    /// It waits for its other nodes, or its program runs on another.
    Ready,
    /// Until then.
    Running(Span),
    Ended(Box<Ended>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Told {
    Alive,
    /// Its output is on its way.
    Freed,
    Ended,
}

impl Process {
    pub fn start(scene: &mut Scene, node: NodeId, assignment: Assignment, now: Moment) -> Result<Self> {
        scene.witness.arrived(node, &assignment)?;
        let stage = match assignment.forward {
            Some(_) => Stage::Queued(scene.elapsed + scene.up_to(Span::millis(600))),
            None => Stage::Ready,
        };
        let mut process = Self { assignment, stage, since: now, told: Told::Alive };
        process.advance(scene, now)?;
        Ok(process)
    }

    pub fn is_queued(&self) -> bool {
        matches!(self.stage, Stage::Queued(_))
    }

    pub fn is_alive(&self) -> bool {
        !matches!(self.stage, Stage::Ended(_))
    }

    pub fn runs_program(&self) -> bool {
        matches!(self.stage, Stage::Running(_))
    }

    pub fn begun(&self) -> Option<Begun> {
        (!self.is_queued()).then_some(Begun {
            run: self.assignment.run,
            job: self.assignment.job,
            at: self.since,
        })
    }

    pub fn steer(&mut self, steering: Steering) {
        if self.assignment.steering.course != Course::Stop {
            self.assignment.steering = steering;
        }
    }

    pub fn advance(&mut self, scene: &mut Scene, now: Moment) -> Result<()> {
        let Steering { course, is_gathering, .. } = self.assignment.steering;
        let is_first = self.assignment.gang.as_ref().is_none_or(|gang| gang.place == 0);
        match (&self.stage, course) {
            (Stage::Ended(_), _) => {}
            (_, Course::Stop) if scene.strikes(0.4) => {
                self.end(scene, now, Ending::Stopped(Exit::Signal(15)))
            }
            (&Stage::Queued(until), _) if until <= scene.elapsed => {
                scene.tally.count(tally::BRIDGED);
                self.run_program(scene, now)?;
            }
            (Stage::Ready, Course::Run) if is_first && !is_gathering => self.run_program(scene, now)?,
            (&Stage::Running(until), Course::Run | Course::Stop) if until <= scene.elapsed => {
                let exit = Exit::Code(scene.strikes(0.1).into());
                self.end(scene, now, Ending::Finished(exit));
            }
            _ => {}
        }
        Ok(())
    }

    fn run_program(&mut self, scene: &mut Scene, now: Moment) -> Result<()> {
        scene.tell(|| format!("the program starts of {:?}", self.assignment));
        scene.witness.program_started(&self.assignment)?;
        scene.tally.count(tally::PROGRAMS);
        if self.assignment.gang.is_some() {
            scene.tally.count(tally::GANGS);
        }
        // Most arrays are short enough to be held ahead.
        let is_short = self.assignment.task.is_some() && !self.assignment.job.0.is_multiple_of(4);
        let length = scene.up_to(Span::millis(if is_short { 60 } else { 900 }));
        (self.stage, self.since) = (Stage::Running(scene.elapsed + length), now);
        Ok(())
    }

    pub fn end(&mut self, scene: &mut Scene, now: Moment, ending: Ending) {
        if !self.is_alive() {
            return;
        }
        scene.tell(|| format!("{:?} ends as {ending:?}", self.assignment.run));
        scene.witness.ended(self.assignment.run, &ending);
        let seconds = (now - self.since).clamp(Span::millis(1), Span::seconds(1));
        let usage =
            if self.runs_program() { Usage { seconds, ..Usage::default() } } else { Usage::default() };
        self.stage = Stage::Ended(Box::new(Ended {
            run: self.assignment.run,
            started: self.since,
            ended: now,
            ending,
            usage,
            curve: Default::default(),
            stdout: Captured::Nothing,
            stderr: Captured::Nothing,
        }));
    }

    /// A new agent takes it over.
    pub fn meet(&mut self, book: &mut Book, now: Now) {
        self.told = Told::Alive;
        if self.is_queued() {
            book.enter_waiting(now, self.assignment.run, self.assignment.job);
        }
    }

    pub fn tell(&mut self, scene: &mut Scene, book: &mut Book, now: Now) {
        let run = self.assignment.run;
        match &self.stage {
            Stage::Queued(_) => {}
            Stage::Ready => book.readied(now, run),
            Stage::Running(_) if self.assignment.gang.is_some() => book.readied(now, run),
            Stage::Running(_) => _ = book.started(now, run, self.since),
            Stage::Ended(ended) => {
                if self.told == Told::Alive {
                    book.freed(now, run);
                    self.told = Told::Freed;
                }
                if self.told == Told::Freed && scene.strikes(0.8) {
                    book.ended(now, (**ended).clone());
                    self.told = Told::Ended;
                }
            }
        }
    }
}
