//! Nodes' changes of state, until they are stored.

use dandori_model::samples::StateChange;
use dandori_model::{Moment, NodeId, NodeState, limits};

use super::TICKS_IN_TIMEOUT;
use crate::engine::Engine;

/// A reason may come from a node, and be of any length.
const REASON_BYTES: usize = 2 * limits::NAME_BYTES;

#[derive(Default)]
pub(super) struct States {
    last: Option<(NodeState, Option<String>)>,
    unstored: Vec<StateChange>,
}

impl Engine {
    pub(in crate::engine) fn note_state(&mut self, now: Moment, id: NodeId) {
        // That a node has yet to find a restarted server says nothing of the node.
        let known = self.nodes.get_mut(&id);
        let Some(node) =
            known.filter(|it| it.last_serial.is_some() || it.silent_ticks > TICKS_IN_TIMEOUT || it.is_off())
        else {
            return;
        };
        let (state, mut reason) = node.condition();
        reason.take_if(|_| state == NodeState::Up);
        reason.iter_mut().for_each(|reason| reason.truncate(reason.floor_char_boundary(REASON_BYTES)));
        if node.is_vacant() && node.states.last.is_none() {
            return;
        }
        if node.states.last.as_ref().is_none_or(|last| (last.0, &last.1) != (state, &reason)) {
            node.states.last = Some((state, reason.clone()));
            self.power.note_change();
            StateChange::append(&mut node.states.unstored, [StateChange { time: now, state, reason }]);
        }
    }

    pub fn unstored_changes(&self, id: NodeId) -> Vec<StateChange> {
        self.nodes.get(&id).map(|node| node.states.unstored.clone()).unwrap_or_default()
    }

    /// Those of at most `count` nodes.
    pub fn take_state_changes(&mut self, count: usize) -> Vec<(NodeId, Vec<StateChange>)> {
        let changed = self.nodes.iter_mut().filter(|(_, node)| !node.states.unstored.is_empty());
        changed.take(count).map(|(&id, node)| (id, std::mem::take(&mut node.states.unstored))).collect()
    }
}
