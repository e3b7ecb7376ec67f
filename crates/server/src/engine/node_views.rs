//! Nodes as users see them.

use dandori_model::{self as model, NodeState, Resources, Span};
use dandori_store::NodeRecord;

use super::nodes::Node;
use super::{Engine, TICKS_IN_TIMEOUT};

/// A smaller difference between two clocks may be the delay of a message.
const NOTABLE_SKEW_SECONDS: f64 = 60.0;

impl Node {
    pub(super) fn condition(&self) -> (NodeState, Option<String>) {
        let offline = |reason: &str| (NodeState::Offline, Some(reason.into()));
        let trouble = self.trouble.as_ref().or(self.standing.set_aside.as_ref().map(|(reason, _)| reason));
        if self.silent_ticks > TICKS_IN_TIMEOUT {
            offline("It was silent past the node timeout, and is lost.")
        } else if self.last_serial.is_none() {
            offline("Its agent has not called since the server started.")
        } else if !self.in_step {
            offline("Its agent is not in touch. Its jobs stay its own until the node timeout.")
        } else if let Some(drain) = &self.record.drain {
            (NodeState::Draining, Some(drain.clone()))
        } else if let Some(trouble) = trouble {
            (NodeState::Unhealthy, Some(trouble.clone()))
        } else if let Some(withheld) = &self.record.traits.withheld {
            (NodeState::Draining, Some(withheld.reason.clone()))
        } else {
            (NodeState::Up, self.skew_warning())
        }
    }

    fn skew_warning(&self) -> Option<String> {
        (self.skew.abs() >= NOTABLE_SKEW_SECONDS).then(|| {
            let (skew, way) = (Span::from_seconds(self.skew.abs().round()), if self.skew > 0.0 { "ahead of" } else { "behind" });
            format!("Its clock is {skew} {way} the server's. Jobs' times are corrected, but its files' are not; set the clock.")
        })
    }
}

impl Engine {
    pub fn nodes(&self) -> Vec<model::Node> {
        let mut nodes: Vec<_> = self.nodes.values().map(|node| self.view_of(node)).collect();
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        nodes
    }

    fn view_of(&self, node: &Node) -> model::Node {
        let NodeRecord { id, name, capacity, version, traits, labels, invited_users, .. } =
            node.record.clone();
        let (Resources { cpus, memory }, (state, reason)) = (capacity, node.condition());
        let reason = reason.or_else(|| self.reservation_note(&name));
        let is_running = |run: &&_| self.runs.get(*run).is_some_and(|run| run.slot.is_some());
        let users = invited_users
            .or(traits.users)
            .map(|users| users.into_iter().filter(|it| node.record.serves(it)).collect());
        model::Node {
            name,
            state,
            reason,
            cpus,
            memory,
            reserved: self.scheduler.reserved(id),
            running: node.runs.iter().filter(is_running).count() as u64,
            speed: node.record.measured.map(|_| node.idle_pace().cpu),
            disk_speed: node.record.measured.map(|measured| measured.speed.disk),
            outside_load: node.forecast.as_ref().filter(|_| node.in_step).map(|forecast| forecast.now),
            last_heard: node.last_heard,
            version,
            labels: traits.labels.into_iter().chain(labels).collect(),
            gpus: traits.gpus,
            gpus_reserved: self.scheduler.gpus_reserved(id),
            users,
            account: traits.account,
        }
    }
}
