//! Taking a node back from its tasks: by an admin's drain, for its owner, or for more urgent work.

use dandori_model::wire::{Course, Meanwhile};
use dandori_model::{Invalid, Moment, NodeChange, NodeId, RunId, check_labels, counted, limits};
use dandori_store::{Eviction, NodeRecord, Phase, Run};

use super::Engine;
use super::standing::Standing;

/// Goes on from "It was evicted" or "It is being evicted".
pub fn eviction_cause(eviction: Eviction) -> &'static str {
    match eviction {
        Eviction::Memory => "because it took more memory than expected, and its node ran short",
        Eviction::Drain => "because its node was drained",
        Eviction::Preemption => "because its queue is best effort, and another job needed the room",
        Eviction::Reservation => "because a reservation of its node began",
        Eviction::Owner => "because its node's owner wanted the machine back",
        Eviction::Outage => "because the cluster was stopped",
        Eviction::Reclaim => "because the provider took its instance back",
        Eviction::Budget => "because its pool reached its cap on spend",
        Eviction::Data => "because it will finish sooner near the data that it reads",
        Eviction::Requeue { .. } => "because it was requeued",
    }
}

impl Engine {
    /// Stops a run, whose task is then queued again. One that is already stopping is left to that.
    pub(super) fn evict(&mut self, now: Moment, id: RunId, eviction: Eviction) {
        if let Some((task, run)) = self.task_of(id)
            && matches!(task.phase, Phase::Placed(_))
            && run.course != Course::Stop
        {
            let saving = self.saving(task.job, eviction);
            self.steer(now, task, Run { course: Course::Stop, eviction: Some(eviction), saving, ..run });
        }
    }

    pub fn change_node(&mut self, now: Moment, id: NodeId, change: NodeChange) -> Result<(), Invalid> {
        let Some(node) = self.nodes.get_mut(&id) else { return Ok(()) };
        let mut record = node.record.clone();
        let drains = matches!(change, NodeChange::Drain { .. });
        let evicts = matches!(change, NodeChange::Drain { force: true, .. });
        match change {
            NodeChange::Drain { reason: Some(reason), .. } if reason.len() > limits::NAME_BYTES => {
                return Err(Invalid(format!("a reason is at most {} bytes", limits::NAME_BYTES)));
            }
            NodeChange::Drain { reason: Some(reason), .. } => {
                record.drain = Some(format!("An admin has drained it: {}.", reason.trim_end_matches('.')));
            }
            NodeChange::Drain { reason: None, .. } => {
                record.drain = record.drain.or(Some("An admin has drained it.".into()));
            }
            NodeChange::Resume => (record.drain, node.standing) = (None, Standing::default()),
            NodeChange::Label(labels) => {
                for (key, value) in labels {
                    match value {
                        Some(value) => drop(record.labels.insert(key, value)),
                        None if record.labels.remove(&key).is_none()
                            && record.traits.labels.contains_key(&key) =>
                        {
                            return Err(Invalid(format!(
                                "the label {key} comes from the agent of {}; change it there",
                                record.name
                            )));
                        }
                        None => {}
                    }
                }
                check_labels(&record.labels)?;
                self.atlas.to_brief.insert(id);
            }
            NodeChange::Remove if record.power.pool.is_some() => return self.forget_instance(now, id),
            NodeChange::Remove => return self.remove_node(now, record),
            NodeChange::Sleep => return self.sleep_now(now, id),
            NodeChange::Wake => return self.wake_now(now, id),
            NodeChange::Power(change) => return self.set_power(now, id, change),
        }
        self.changes.nodes.insert(id, record.clone());
        node.record = record;
        self.tell_scheduler(id);
        self.note_state(now, id);
        self.review_node(id);
        self.locate(id);
        for run in self.runs_on(id) {
            if evicts || (drains && self.could_move(run, id)) {
                self.evict(now, run, Eviction::Drain);
            }
        }
        for run in self.runs_on(id).into_iter().filter(|_| drains) {
            self.withdraw(now, run);
        }
        Ok(())
    }

    /// What a node that is out of touch was running is given up for lost.
    fn remove_node(&mut self, now: Moment, record: NodeRecord) -> Result<(), Invalid> {
        let (id, name) = (record.id, &record.name);
        let running = self.runs_on(id).len() as u64;
        if running > 0 && self.nodes.get(&id).is_some_and(|node| node.in_step) {
            return Err(Invalid(format!(
                "node {name} runs {}; empty it first with `dandori node drain {name} --wait`, or `--force`",
                counted(running, "task")
            )));
        }
        if let Some(booked) = self.policy.reservations.values().find(|it| it.reservation.nodes.contains(name))
        {
            return Err(Invalid(format!(
                "node {name} is in the reservation {}; change that first",
                booked.reservation.name
            )));
        }
        self.lose_touch(now, id);
        self.abandon_runs(now, id, "an admin removed it");
        self.forget_node(id);
        self.change_overlay_key();
        Ok(())
    }

    pub(super) fn forget_node(&mut self, id: NodeId) {
        self.nodes.entry(id).and_modify(|node| node.record.is_removed = true);
        self.review_node(id);
        self.forget_neighbour(id);
        self.enrol_in_power(id);
        if let Some(node) = self.nodes.remove(&id) {
            self.names.remove(&node.record.name);
            self.changes.nodes.insert(id, node.record);
        }
        // A run on several nodes holds its room on all until the last has gone.
        if self.scheduler.reserved(id).cpus == 0 {
            self.scheduler.remove_node(id);
        }
    }

    pub(super) fn is_withheld(&self, run: RunId) -> bool {
        self.node_ids_of(run)
            .iter()
            .filter_map(|node| self.nodes.get(node))
            .any(|it| it.record.traits.withheld.is_some())
    }

    /// Brings a node's runs into line with whether its owner lends it.
    pub(super) fn heed_owner(&mut self, now: Moment, node: NodeId) {
        for id in self.runs_on(node) {
            let Some((task, run)) =
                self.task_of(id).filter(|(task, _)| matches!(task.phase, Phase::Placed(_)))
            else {
                continue;
            };
            let wishes: Vec<_> = self
                .node_ids_of(id)
                .iter()
                .filter_map(|node| self.nodes.get(node)?.record.traits.withheld.as_ref())
                .map(|it| it.running)
                .collect();
            let must_pause = wishes.contains(&Meanwhile::Suspend);
            let moves = must_pause && self.could_move(id, node);
            if wishes.contains(&Meanwhile::Requeue) || moves {
                self.evict(now, id, Eviction::Owner);
            } else if must_pause && run.waits_behind_bridge() {
                self.withdraw(now, id);
            } else if must_pause && run.course == Course::Run {
                self.steer(now, task, Run { course: Course::Suspend, yields_to_owner: true, ..run });
            } else if !must_pause && run.yields_to_owner && run.course == Course::Suspend {
                self.steer(now, task, Run { course: Course::Run, yields_to_owner: false, ..run });
            }
        }
    }
}
