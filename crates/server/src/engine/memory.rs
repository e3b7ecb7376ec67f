//! Tasks that take more memory than was guessed. Their node first takes no more work, and then evicts.

use dandori_model::wire::{Course, Gauge};
use dandori_model::{JobId, Moment, NodeId, Resources, Size};
use dandori_store::{Eviction, Run, TaskRecord};

use super::Engine;

/// A task that has outgrown its room is given this much more than it has, since it is likely to go on.
const HEADROOM: f64 = 1.25;
/// Nobody knows how much more an evicted task would have taken.
const AFTER_EVICTION: f64 = 2.0;

struct Tenant {
    task: TaskRecord,
    run: Run,
    used: Size,
}

impl Engine {
    pub(super) fn gauged(&mut self, now: Moment, node: NodeId, gauge: Gauge) {
        self.note_memory(node, &gauge);
        let Some((task, mut run)) = self.placed_on(node, gauge.run) else { return };
        let (Some(entry), Some(capacity)) =
            (self.runs.get_mut(&run.id), self.nodes.get(&node).map(|it| it.record.capacity))
        else {
            return;
        };
        if gauge.curve.codes().len() > entry.watch.curve.codes().len() {
            self.to_sharpen.insert(run.id);
        }
        (entry.watch.used, entry.watch.curve) = (gauge.used, gauge.curve);
        if self.scheduler.bridges().any(|bridge| bridge == node) {
            return;
        }
        let most = run.limits.memory.unwrap_or(Size::MAX).min(capacity.memory);
        if gauge.used > run.room.memory && run.room.memory < most {
            run.room = Resources { memory: times(gauge.used, HEADROOM).min(most), ..run.room };
            run.has_outgrown = true;
            self.steer(now, task, run);
            self.recall_from(node);
        }
    }

    /// Evicts until what the node's tasks use fits into it. A task that has the node to itself stays.
    pub(super) fn relieve(&mut self, now: Moment, node: NodeId, is_out_of_memory: bool) {
        let Some(capacity) = self.nodes.get(&node).map(|node| node.record.capacity) else { return };
        if !is_out_of_memory && self.scheduler.reserved(node).memory <= capacity.memory
            || self.is_bridge(node)
        {
            return;
        }
        let tenant = |id| {
            let (task, run) = self.placed_on(node, id).filter(|(_, run)| run.started.is_some())?;
            Some(Tenant { task, run, used: self.runs.get(&id)?.watch.used })
        };
        let (leaving, mut staying): (Vec<_>, Vec<_>) =
            self.runs_on(node).into_iter().filter_map(tenant).partition(|it| it.run.course == Course::Stop);
        let mut used = staying.iter().fold(Size::ZERO, |sum, tenant| sum + tenant.used);
        let mut is_pressed = is_out_of_memory && leaving.is_empty();
        while (is_pressed || used > capacity.memory) && staying.len() > 1 {
            let would_fail = |job: JobId| self.jobs.get(&job).is_some_and(|job| job.record.no_requeue);
            let loss =
                |it: &Tenant| (would_fail(it.task.job), it.run.age(now).times(it.run.room.cpus.into()));
            let outgrown = staying
                .iter()
                .enumerate()
                .filter(|(_, it)| it.run.has_outgrown && it.run.course == Course::Run);
            let Some((place, _)) = outgrown.min_by_key(|(_, tenant)| loss(tenant)) else { break };
            let Tenant { run, used: freed, .. } = staying.swap_remove(place);
            self.evict(now, run.id, Eviction::Memory);
            (used, is_pressed) = (used - freed, false);
        }
    }

    /// Sees to it that a task that ran short of memory gets more, and says whether there is more to give.
    pub(super) fn give_more_memory(&mut self, job: JobId, run: Run, peak: Size) -> bool {
        let Some(job) = self.jobs.get_mut(&job) else { return false };
        let more = times(peak, AFTER_EVICTION).max(run.room.memory);
        job.record.least_memory = job.record.least_memory.max(Some(more));
        run.room.memory < self.classes.most_memory(job)
    }
}

fn times(size: Size, factor: f64) -> Size {
    Size((size.0 as f64 * factor) as u64)
}
