//! What only the engine knows of a job: why it waits, and when it will start.

mod listing;
mod proposal;
mod sketch;

use std::collections::BTreeSet;

use dandori_model::wire::Course;
use dandori_model::{JobId, Moment, State, Target, TaskCounts, Wait};
use dandori_schedule::{Deferred, Hindrance, Outlook, Question};
use dandori_store::{Eviction, Phase, Run};

use super::admission::suits;
use super::eligibility::Bar;
use super::power::OUTAGE;
use super::{Engine, Job};

#[derive(Debug, Clone, Default)]
pub struct Explanation {
    pub waiting: Option<Wait>,
    /// What to ask the outlook for its expected start.
    pub question: Option<Question>,
    pub stopping: Option<Stopping>,
    /// Of a task that waits behind a bridge.
    pub expected_start: Option<Moment>,
    /// Of its run, in the system behind a bridge.
    pub remote_id: Option<String>,
    /// Of a task that runs.
    pub expected_end: Option<Moment>,
    /// A node that has some of it, and is not in touch.
    pub silent_node: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stopping {
    Cancelled,
    Evicted(Eviction),
}

impl std::fmt::Display for Stopping {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Cancelled => write!(f, "It is being cancelled; its node has yet to confirm that."),
            Self::Evicted(Eviction::Requeue { .. }) => write!(f, "It is being ended, to be queued again."),
            Self::Evicted(eviction) => write!(f, "It is being evicted {}.", super::eviction_cause(eviction)),
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Summary {
    pub jobs: u64,
    pub tasks: TaskCounts,
}

impl Engine {
    pub fn summary(&self) -> Summary {
        let tasks = self.jobs.values().fold(TaskCounts::default(), |sum, job| sum + job.record.tasks);
        Summary { jobs: self.jobs.len() as u64, tasks }
    }

    /// One explanation for each target. The outlook reaches `depth` jobs into the queue.
    pub fn explain(&self, now: Moment, targets: &[Target], depth: usize) -> (Vec<Explanation>, Outlook) {
        let explain = |target: &Target| {
            let job = self.jobs.get(&target.job)?;
            let silent_node = self.silent_node(job, target.task);
            Some(Explanation { silent_node, ..self.explain_one(now, job, target.task, depth) })
        };
        let explanations: Vec<_> = targets.iter().map(|target| explain(target).unwrap_or_default()).collect();
        let questions: Vec<_> = explanations.iter().filter_map(|explanation| explanation.question).collect();
        let deferred = self.deferred(now, questions.iter().map(|question| question.job).collect(), depth);
        (explanations, self.scheduler.outlook(&questions, deferred, depth))
    }

    fn explain_one(&self, now: Moment, job: &Job, task: Option<u32>, depth: usize) -> Explanation {
        let id = job.record.id;
        let waits = |wait| Explanation { waiting: Some(wait), ..Explanation::default() };
        let stopping = |run: Run| Explanation {
            stopping: Some(run.eviction.map_or(Stopping::Cancelled, Stopping::Evicted)),
            ..Explanation::default()
        };
        let index = task.or((!job.record.is_array).then_some(0));
        let skip = match index.map(|index| (index, job.task(index).map(|task| task.phase))) {
            Some((index, Some(Phase::Queued { held: false, .. }))) => {
                let untouched = job.record.untouched.iter_from(0).take_while(|&other| other < index);
                job.again.range(..index).copied().chain(untouched).take(10 * depth).count()
            }
            Some((_, Some(Phase::Queued { held: true, .. }))) => return waits(Wait::Held),
            Some((_, Some(Phase::Placed(run @ Run { course: Course::Stop, .. })))) => return stopping(run),
            Some((_, Some(Phase::Placed(run)))) if run.waits_behind_bridge() => {
                return self.explain_forwarded(now, run);
            }
            Some((_, Some(Phase::Placed(Run { yields_to_owner: true, .. })))) => return waits(Wait::Owner),
            Some((_, Some(Phase::Placed(Run { course: Course::Suspend, .. })))) => {
                return waits(Wait::Suspended);
            }
            Some((_, Some(Phase::Placed(Run { started: None, .. })))) => return waits(Wait::Starting),
            Some((_, Some(Phase::Placed(run)))) => {
                let slot = self.runs.get(&run.id).and_then(|entry| entry.slot);
                let expected_end = slot.and_then(|slot| self.scheduler.expected_end(slot, now));
                let remote_id = self.passage(run.id).and_then(|it| it.id.clone());
                return Explanation { expected_end, remote_id, ..Explanation::default() };
            }
            Some(_) => return Explanation::default(),
            None if let Some(run) = job.next_behind_bridge() => {
                let next = self.explain_forwarded(now, run);
                let expected_start = next.expected_start.filter(|_| job.record.started.is_none());
                return Explanation { expected_start, remote_id: None, ..next };
            }
            None if job.queued() > 0 => 0,
            None if job.record.state == State::Suspended => return waits(Wait::Suspended),
            None if job.record.tasks.held > 0 => return waits(Wait::Held),
            // All that is left of it is held ahead.
            None if job.record.state == State::Queued => return waits(Wait::Starting),
            None => {
                let last =
                    job.placed().into_iter().map(|(_, run)| run).min_by_key(|run| run.course == Course::Stop);
                return last.filter(|run| run.course == Course::Stop).map(stopping).unwrap_or_default();
            }
        };
        let has_started = task.is_none() && job.record.started.is_some();
        let question = (!has_started).then_some(Question { job: id, skip });
        if let Some(obstacle) = job.obstacle(now, &self.classes) {
            return Explanation { question, ..waits(obstacle) };
        }
        let waiting = self.hindrance(now, job).or_else(|| self.scheduler.reason(id));
        self.with_power(now, job, Explanation { waiting, question, ..Explanation::default() })
    }

    /// What holds the job up, if it is a rule and not the lack of room.
    fn hindrance(&self, now: Moment, job: &Job) -> Option<Wait> {
        let terms = &self.classes.get(job.class)?.terms;
        match self.scheduler.hindrance(job.record.id, now)? {
            Hindrance::Pool { pool, need, free } => self.wait_for_pool(pool, need, free),
            Hindrance::Booking(OUTAGE) => Some(Wait::Outage { start: self.outage_start()? }),
            Hindrance::Booking(id) => {
                let booked = self.policy.reservations.values().find(|booked| booked.id == id)?;
                Some(Wait::NodesReserved { name: booked.reservation.name.clone() })
            }
            Hindrance::Barred { has_other: false, .. } => {
                let request = job.record.request;
                let bar = self.closest_bar(terms, |node| suits(node, request));
                let why = match (request.node_count(), bar) {
                    (1, bar) => bar?,
                    (nodes, Some(bar)) => format!("it needs {nodes} nodes, and {bar}"),
                    (nodes, None) => {
                        format!("there are no {nodes} nodes that are large enough and alike as it asks")
                    }
                };
                Some(Wait::Barred { why })
            }
            Hindrance::Barred { with_room, .. } => {
                let sieve = self.policy.sieve(terms);
                let blind = with_room
                    .iter()
                    .filter_map(|id| self.nodes.get(id))
                    .filter(|node| sieve.bar(node) == Some(Bar::Folder));
                let nodes: Vec<_> = blind.map(|node| node.record.name.clone()).collect();
                (!nodes.is_empty()).then_some(Wait::Folder { nodes })
            }
        }
    }

    fn silent_node(&self, job: &Job, task: Option<u32>) -> Option<String> {
        let tasks = job.tasks.range(task.unwrap_or(0)..=task.unwrap_or(u32::MAX));
        let runs =
            tasks.filter_map(|(_, task)| if let Phase::Placed(run) = task.phase { Some(run) } else { None });
        let silent = runs
            .flat_map(|run| self.node_ids_of(run.id))
            .filter_map(|node| self.nodes.get(&node))
            .find(|node| !node.in_step)?;
        Some(silent.record.name.clone())
    }

    /// Those of these jobs that wait for a time or for other jobs, and such jobs that they wait for in turn.
    pub(super) fn deferred(&self, now: Moment, mut open: BTreeSet<JobId>, depth: usize) -> Vec<Deferred> {
        let mut deferred = Vec::new();
        // A job can only wait for earlier ones, so going down by id meets each once.
        while let Some(id) = open.pop_last() {
            let is_deferred = |job: &&Job| {
                matches!(
                    job.obstacle(now, &self.classes),
                    Some(Wait::Dependency { .. } | Wait::Begin { .. } | Wait::Reservation { .. })
                )
            };
            let Some(job) =
                self.jobs.get(&id).map(|job| &**job).filter(is_deferred).filter(|job| {
                    job.unmet.len() <= depth && job.unmet.iter().all(|it| it.is_on_end_of_job())
                })
            else {
                continue;
            };
            if deferred.len() == depth {
                break;
            }
            let others: BTreeSet<_> = job.unmet.iter().map(|it| it.job).collect();
            open.extend(&others);
            let gate = self.classes.get(job.class).and_then(|class| Some(class.gate.as_ref()?.1));
            let (not_before, after) =
                (job.record.begin.max(gate).unwrap_or(now), others.into_iter().collect());
            deferred.push(Deferred { waiting: job.waiting(&self.classes), not_before, after });
        }
        deferred
    }
}
