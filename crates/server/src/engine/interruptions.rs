//! Signalling running tasks, and ending them so that they run again.

use dandori_model::slurm::Audience;
use dandori_model::wire::{Course, Order, Signal};
use dandori_model::{Moment, NodeId, RunId, Target};
use dandori_store::{Eviction, Phase, Run, TaskRecord};

use super::{Declined, Engine};

impl Engine {
    fn running(&self, target: Target) -> Vec<(TaskRecord, Run)> {
        let indices = target.task.unwrap_or(0)..=target.task.unwrap_or(u32::MAX);
        let tasks = self.jobs.get(&target.job).into_iter().flat_map(|job| job.tasks.range(indices.clone()));
        let running = |(_, task): (_, &TaskRecord)| match task.phase {
            Phase::Placed(run) if run.started.is_some() => Some((*task, run)),
            _ => None,
        };
        tasks.filter_map(running).collect()
    }

    /// Ends the running tasks, which are then queued again however they end.
    pub fn requeue(&mut self, now: Moment, target: Target, hold: bool) -> Result<(), Declined> {
        let (running, eviction) = (self.running(target), Some(Eviction::Requeue { hold }));
        let why = if running.is_empty() { "has not started" } else { "is being cancelled" };
        let mut verdict = Err(Declined::Inapplicable(why.into()));
        for (task, run) in running.into_iter().filter(|(_, run)| !run.is_cancelled()) {
            self.steer(now, task, Run { course: Course::Stop, eviction, ..run });
            verdict = Ok(());
        }
        verdict
    }

    pub fn signal(
        &mut self,
        now: Moment,
        target: Target,
        number: i32,
        audience: Option<Audience>,
    ) -> Result<(), Declined> {
        let running = self.running(target);
        if running.is_empty() {
            return Err(Declined::Inapplicable("is not running".into()));
        }
        // By the clock, so that a restarted server does not use an id again.
        self.last_signal = now.as_micros().unsigned_abs().max(self.last_signal + 1);
        let signal = Signal { id: self.last_signal, number, audience };
        for (_, run) in running {
            for node in self.node_ids_of(run.id) {
                self.send_signal(node, run.id, signal);
            }
        }
        Ok(())
    }

    fn send_signal(&mut self, id: NodeId, run: RunId, signal: Signal) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        if !node.in_step {
            // As in a kernel, like signals that wait become one.
            node.signals.retain(|&(of, old)| (of, Signal { id: signal.id, ..old }) != (run, signal));
        }
        node.signals.push((run, signal));
        self.order(id, Order::Signal { run, signal });
    }

    /// An exchange with no hello shows that all that has left for the node has arrived. After a hello, it is sent again.
    pub(super) fn review_signals(&mut self, id: NodeId, has_said_hello: bool) {
        let Some(node) = self.nodes.get_mut(&id).filter(|node| !node.signals.is_empty()) else { return };
        for (run, signal) in std::mem::take(&mut node.signals) {
            let order = Order::Signal { run, signal };
            if has_said_hello && node.runs.contains(&run) {
                node.outbox.push(order);
            } else if !node.outbox.contains(&order) {
                continue;
            }
            node.signals.push((run, signal));
        }
    }
}
