//! Stands in for the server and the nodes, while a copy of the scheduler is played forward.

use std::collections::{BTreeSet, HashMap, HashSet};

use dandori_model::{JobId, Moment, Span};

use super::{Deferred, Question};
use crate::node::Node;
use crate::{Scheduler, Slot, Start, Waiting};

/// What is assumed of the tasks that have neither a limit nor a guess.
#[derive(Clone)]
enum Unknowns {
    /// They never end. The twin is the play as it was when that first mattered, with the other assumption.
    Endless { running: Vec<Slot>, twin: Option<Box<Play>> },
    /// They are half done, as a pass takes them to be.
    HalfDone,
}

#[derive(Clone)]
pub(super) struct Play {
    pub copy: Scheduler,
    pub now: Moment,
    /// [`Self::advance`] stops there too.
    pub alarm: Option<Moment>,
    gates: Gates,
    /// Of the running tasks whose end is known.
    ends: BTreeSet<(Moment, Slot)>,
    unknowns: Unknowns,
    /// How many tasks of each job have started.
    started: HashMap<JobId, usize>,
}

impl Play {
    pub fn new(copy: Scheduler, deferred: Vec<Deferred>, now: Moment) -> Self {
        let unknowns = Unknowns::Endless { running: Vec::new(), twin: None };
        let mut play = Self {
            copy,
            now,
            alarm: None,
            gates: Gates::new(deferred),
            ends: BTreeSet::new(),
            unknowns,
            started: HashMap::new(),
        };
        let occupants = play.copy.nodes.values().flat_map(Node::occupants);
        let firsts = occupants.map(|(slot, _)| slot).filter(|&slot| play.copy.first_slot(slot) == slot);
        firsts.collect::<Vec<_>>().into_iter().for_each(|slot| play.await_end(slot));
        play
    }

    /// Starts all that can start now. Each comes with the question that it answers.
    pub fn start(&mut self) -> Vec<(Question, Start)> {
        while let Some(waiting) = self.gates.pop_due(self.now) {
            self.copy.set_waiting(waiting.rank.job, Some(waiting));
        }
        let starts = self.copy.plan(self.now);
        let note = |start: Start| {
            self.await_end(start.slot);
            let count = self.started.entry(start.job).or_insert(0);
            *count += 1;
            (Question { job: start.job, skip: *count - 1 }, start)
        };
        starts.into_iter().map(note).collect()
    }

    fn await_end(&mut self, first: Slot) {
        let end = match (self.end(first), &mut self.unknowns) {
            (Some(end), _) => Some(end),
            (None, Unknowns::HalfDone) => {
                self.copy.occupant(first).map(|it| it.end.expected(self.now) + Span::micros(1))
            }
            (None, Unknowns::Endless { running, .. }) => return running.push(first),
        };
        self.ends.extend(end.map(|end| (end, first)));
    }

    /// Makes the twin, if there is none yet and a task of unknown length runs.
    fn fork(&mut self) {
        let Unknowns::Endless { running, twin: None } = &self.unknowns else { return };
        if !running.is_empty() {
            let mut twin = Box::new(Self { unknowns: Unknowns::HalfDone, ..self.clone() });
            running.iter().for_each(|&slot| twin.await_end(slot));
            self.unknowns = Unknowns::Endless { running: Vec::new(), twin: Some(twin) };
        }
    }

    /// Those of the `starts` that hold only because tasks of unknown length never end here: if they did, the wait
    /// from `now` would be less than half as long.
    pub fn doubts(
        self,
        now: Moment,
        starts: &HashMap<Question, Moment>,
        mut starts_left: usize,
    ) -> HashSet<Question> {
        let mut doubts = HashSet::new();
        let halfway = |&start: &Moment| now + (start - now).times(0.5);
        let (Unknowns::Endless { twin: Some(mut twin), .. }, Some(last)) =
            (self.unknowns, starts.values().max().map(halfway))
        else {
            return doubts;
        };
        while starts_left > 0 && twin.advance().is_some() && twin.now < last {
            for (question, _) in twin.start() {
                starts_left = starts_left.saturating_sub(1);
                doubts.extend(
                    starts.get(&question).filter(|start| twin.now < halfway(start)).map(|_| question),
                );
            }
        }
        doubts
    }

    /// Goes on to the next event, if there is one. Returns the first slots of the tasks that are stopped then.
    /// Such a task will run again, and nothing here says what it needs. So its job is never seen to end, and there
    /// is no telling when the jobs that [`Self::yields`] names will start.
    pub fn advance(&mut self) -> Option<Vec<Slot>> {
        let mut stopped = self.copy.take_preemptions();
        if stopped.is_empty() {
            let change = self.copy.calendar.next_change(self.now);
            let next =
                [self.first_end(), self.gates.next_due(), change, self.alarm].into_iter().flatten().min()?;
            self.fork();
            self.now = self.now.max(next);
            while self.first_end().is_some_and(|end| end <= self.now) {
                if let Some(job) = self.ends.pop_first().and_then(|(_, slot)| self.finish(slot))
                    && self.copy.queue.running(job) == 0
                    && self.copy.queue.get(job).is_none()
                {
                    self.gates.ended(job);
                }
            }
            stopped = self.trespassers();
        }
        stopped.retain(|&slot| self.finish(slot).map(|job| self.gates.dependents.remove(&job)).is_some());
        Some(stopped)
    }

    /// Whether it waits, and is preemptible.
    pub fn yields(&self, job: JobId) -> bool {
        self.copy.queue.get(job).is_some_and(|it| self.copy.classes.get(it.need.class).is_preemptible)
    }

    /// Of a task that has just been given its slot. Behind a bridge that is later than now.
    pub fn beginning(&self, slot: Slot) -> Moment {
        self.copy.occupant(slot).map_or(self.now, |occupant| occupant.since)
    }

    /// A task is as slow as its slowest node.
    pub fn end(&self, first: Slot) -> Option<Moment> {
        self.copy
            .slots_with(first)
            .into_iter()
            .filter_map(|slot| self.copy.expected_end(slot, self.now))
            .max()
    }

    fn first_end(&self) -> Option<Moment> {
        self.ends.first().map(|&(end, _)| end)
    }

    fn finish(&mut self, first: Slot) -> Option<JobId> {
        self.copy.slots_with(first).into_iter().filter_map(|slot| self.copy.release(slot)).last()
    }

    /// The tasks that are evicted, as a booking of their node starts now.
    fn trespassers(&self) -> Vec<Slot> {
        let copy = &self.copy;
        let slots = copy.calendar.starting(self.now).flat_map(|(id, booking)| {
            let occupants =
                booking.nodes.iter().filter_map(|node| copy.nodes.get(node)).flat_map(Node::occupants);
            occupants.filter(move |(_, occupant)| copy.classes.get(occupant.class).booking != Some(id))
        });
        slots.map(|(slot, _)| copy.first_slot(slot)).collect()
    }
}

/// Lets deferred jobs into the queue as their dependencies end and their times come.
#[derive(Clone)]
struct Gates {
    jobs: Vec<Deferred>,
    unmet: Vec<usize>,
    dependents: HashMap<JobId, Vec<usize>>,
    due: BTreeSet<(Moment, usize)>,
}

impl Gates {
    fn new(jobs: Vec<Deferred>) -> Self {
        let (mut dependents, mut due) = (HashMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (at, job) in jobs.iter().enumerate() {
            job.after.iter().for_each(|&other| dependents.entry(other).or_default().push(at));
            due.extend(job.after.is_empty().then_some((job.not_before, at)));
        }
        Self { unmet: jobs.iter().map(|job| job.after.len()).collect(), jobs, dependents, due }
    }

    fn ended(&mut self, job: JobId) {
        for at in self.dependents.remove(&job).unwrap_or_default() {
            self.unmet[at] -= 1;
            self.due.extend((self.unmet[at] == 0).then_some((self.jobs[at].not_before, at)));
        }
    }

    fn next_due(&self) -> Option<Moment> {
        self.due.first().map(|&(moment, _)| moment)
    }

    fn pop_due(&mut self, now: Moment) -> Option<Waiting> {
        self.next_due().filter(|&moment| moment <= now)?;
        self.due.pop_first().map(|(_, at)| self.jobs[at].waiting)
    }
}
