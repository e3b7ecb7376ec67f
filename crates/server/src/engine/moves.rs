//! Moving the jobs that can save a checkpoint.

use std::collections::BTreeSet;

use dandori_model::wire::Course;
use dandori_model::{JobId, Moment, NodeId, RunId, Size, Span};
use dandori_schedule::Need;
use dandori_store::{Baggage, Eviction, Heading, Phase, Run, Saving};

use super::Engine;
use super::admission::suits;
use super::eligibility::Terms;
use super::nodes::Node;

/// The longest that another job is kept waiting for one to save.
const BEFORE_ANOTHER_JOB: Span = Span::seconds(60);

/// A run that could follow its data.
pub struct Mover {
    pub site: String,
    /// What its checkpoint is expected to take.
    pub memory: Size,
    /// The other sites that have room for it now.
    pub open: BTreeSet<String>,
}

impl Engine {
    pub(super) fn saving(&self, job: JobId, eviction: Eviction) -> Option<Saving> {
        let grace = self.jobs.get(&job)?.record.baggage.as_ref()?.grace?;
        let within = match eviction {
            Eviction::Drain | Eviction::Owner | Eviction::Outage | Eviction::Data => grace,
            Eviction::Preemption | Eviction::Reservation => grace.min(BEFORE_ANOTHER_JOB),
            // The node is short of memory, is going or has gone, or the user wants a fresh start.
            Eviction::Memory | Eviction::Reclaim | Eviction::Budget | Eviction::Requeue { .. } => {
                return None;
            }
        };
        Some(Saving { within, is_done: false })
    }

    /// The nodes that take work, and could run the job if they were empty.
    fn hosts_for(&self, job: JobId) -> impl Iterator<Item = &Node> {
        let job = self.jobs.get(&job);
        let sieve =
            job.and_then(|job| self.classes.get(job.class)).map(|class| self.policy.sieve(&class.terms));
        self.nodes.values().filter(move |node| {
            let is_allowed = sieve.as_ref().is_some_and(|sieve| sieve.bar(node).is_none());
            node.takes_work() && is_allowed && job.is_some_and(|job| suits(node, job.record.request))
        })
    }

    /// Whether the run can save, and has somewhere else to go on. Otherwise it is better left where it is.
    pub(super) fn could_move(&self, id: RunId, from: NodeId) -> bool {
        let Some((job, ..)) = self.run(id).filter(|(job, ..)| job.is_movable()) else { return false };
        let is_paused_by_user =
            self.task_of(id).is_some_and(|(_, run)| run.course == Course::Suspend && !run.yields_to_owner);
        let (wanted, others) =
            (job.request.node_count() as usize, self.hosts_for(job.id).filter(|node| node.record.id != from));
        !is_paused_by_user && others.take(wanted).count() == wanted
    }

    pub fn is_requeued(&self, id: RunId) -> bool {
        self.task_of(id).is_some_and(|(_, run)| run.is_requeued())
    }

    /// The server has the run's checkpoint.
    pub fn has_saved(&mut self, now: Moment, id: RunId) {
        if let Some((task, run)) = self.task_of(id).filter(|(task, _)| matches!(task.phase, Phase::Placed(_)))
        {
            let saving = run.saving.map(|saving| Saving { is_done: true, ..saving });
            self.set_phase(now, task, Phase::Placed(Run { saving, ..run }));
        }
    }

    /// `None` for a run that cannot follow its data, or has just done so and has yet to read it.
    pub fn mover(&self, id: RunId) -> Option<Mover> {
        let ((job, ..), (_, run)) = self.run(id).zip(self.task_of(id))?;
        let is_free = job.baggage.as_ref().is_some_and(|it| it.grace.is_some() && it.heading.is_none());
        if !is_free || job.is_array || job.request.node_count() > 1 || run.course != Course::Run {
            return None;
        }
        let has_room = |node: &&Node| {
            let (capacity, taken) = (node.record.capacity, self.scheduler.reserved(node.record.id));
            let room = Need::from(job.request).room(capacity);
            taken.cpus + room.cpus <= capacity.cpus && taken.memory + room.memory <= capacity.memory
        };
        let site = self.place_of(run.node);
        let others = self.hosts_for(job.id).filter(has_room).map(|node| self.place_of(node.record.id));
        let open = others.filter(|other| *other != site).collect();
        Some(Mover { site, memory: self.runs.get(&id)?.watch.used, open })
    }

    /// Has a run save, and prefer this site when it starts again.
    pub fn follow_data(&mut self, now: Moment, id: RunId, heading: Heading) -> bool {
        let Some((job, ..)) = self.run(id).filter(|_| self.mover(id).is_some()) else { return false };
        self.head(job.id, Some(heading));
        self.evict(now, id, Eviction::Data);
        true
    }

    /// Where the run is going, while it has yet to stop for that.
    pub fn moves_to(&self, id: RunId) -> Option<String> {
        let heading = self.run(id)?.0.baggage.as_ref()?.heading.as_ref()?;
        (self.task_of(id)?.1.eviction == Some(Eviction::Data)).then(|| heading.site.clone())
    }

    /// The job reads a data set, so any move toward one is over.
    pub fn has_read(&mut self, id: JobId) {
        self.head(id, None);
    }

    fn head(&mut self, id: JobId, heading: Option<Heading>) {
        self.repack(id, |baggage| baggage.heading = heading);
    }

    pub(super) fn repack(&mut self, id: JobId, change: impl FnOnce(&mut Baggage)) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let before = job.record.baggage.clone();
        job.record.baggage.as_deref_mut().map(change);
        if job.record.baggage == before {
            return;
        }
        let (terms, old) = (Terms::of(&job.record), job.class);
        let class = self.enter_class(terms);
        self.classes.leave(old);
        self.jobs.entry(id).and_modify(|job| job.class = class);
        self.unsettled.insert(id);
    }
}
