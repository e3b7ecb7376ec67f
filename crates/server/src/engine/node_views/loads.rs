//! The load of nodes and of the cluster, now and in the next hour.

use dandori_model::samples::{LoadAhead, LoadLevel};
use dandori_model::{Moment, NodeId, NodeState, Span};

use crate::engine::Engine;
use crate::engine::nodes::Node;

const STEP_AHEAD: Span = Span::seconds(300);

impl Engine {
    /// `None` while it is offline.
    pub fn node_load(&self, id: NodeId) -> Option<LoadLevel> {
        self.nodes.get(&id).filter(|node| node.in_step).map(|node| self.level_of(node))
    }

    /// Of the nodes that are not offline, in order of id.
    pub fn node_loads(&self) -> Vec<(NodeId, LoadLevel)> {
        self.nodes.keys().filter_map(|&id| Some((id, self.node_load(id)?))).collect()
    }

    pub fn cluster_load(&self) -> LoadLevel {
        let offer = |node: &Node| {
            let level = self.level_of(node);
            let held = LoadLevel { cpus: level.reserved, memory: level.memory_reserved, ..level };
            (if node.condition().0 == NodeState::Up && node.cluster().is_none() { level } else { held }, 1.0)
        };
        let sum = LoadLevel::sum(self.nodes.values().filter(|node| node.in_step).map(offer));
        LoadLevel { waiting: self.summary().tasks.queued as f32, ..sum }
    }

    /// Of one node, or else of all.
    pub fn load_ahead(&self, now: Moment, node: Option<NodeId>) -> Vec<LoadAhead> {
        let step =
            |number: i32| LoadAhead { time: now + STEP_AHEAD.times(number.into()), busy: 0.0, outside: 0.0 };
        let mut ahead: Vec<_> = (1..=12).map(step).collect();
        let nodes = self.nodes.range(node.unwrap_or(NodeId(0))..=node.unwrap_or(NodeId(u32::MAX)));
        for (&id, node) in nodes.filter(|(_, node)| node.in_step) {
            for (step, busy) in ahead.iter_mut().zip(self.scheduler.busy_cores(id, now, STEP_AHEAD)) {
                step.busy += busy;
                let Some(forecast) = &node.forecast else { continue };
                let distance = (step.time - STEP_AHEAD.times(0.5)) - forecast.made;
                let place = (distance.as_seconds() / forecast.step.as_seconds()) as usize;
                step.outside += forecast.steps[place.min(forecast.steps.len() - 1)].cores;
            }
        }
        ahead
    }

    fn level_of(&self, node: &Node) -> LoadLevel {
        let (capacity, reserved) = (node.record.capacity, self.scheduler.reserved(node.record.id));
        LoadLevel {
            cpus: capacity.cpus as f32,
            reserved: reserved.cpus as f32,
            // The last survey may be from before the last task ended.
            busy: if node.runs.is_empty() { 0.0 } else { node.busy },
            outside: node.forecast.as_ref().map_or(0.0, |forecast| forecast.now),
            waiting: 0.0,
            memory: capacity.memory,
            memory_reserved: reserved.memory,
            memory_used: node.sampling.memory_used(),
        }
    }
}
