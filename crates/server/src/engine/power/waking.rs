//! Waking nodes. One that fails is tried again and again, but no work counts on it until it is back.

use std::net::{Ipv4Addr, SocketAddrV4};

use dandori_model::power::{Lan, Wake};
use dandori_model::wire::Order;
use dandori_model::{Invalid, Moment, NodeId, Span};
use dandori_store::power::Rest;

use super::{Errand, Retry, learn_boot};
use crate::engine::Engine;
use crate::engine::nodes::Node;

/// A packet may be lost, and a machine that is still shutting down ignores any signal. So a signal is repeated, at
/// pauses that double from this.
const FIRST_REPEAT: Span = Span::seconds(10);
const FIRST_REPEAT_OF_A_COMMAND: Span = Span::seconds(30);
/// A node has failed to wake after twice its boot time, and this.
const GRACE: Span = Span::seconds(10);
/// A node that comes up after no more failures than this was only slow.
const SLOW_FAILURES: u32 = 2;
const SIGNALS_AT_ONCE: usize = 32;
const NEIGHBOURS: usize = 8;

#[derive(Default)]
pub(super) struct Signals {
    /// From which its boot is timed.
    first: Option<Moment>,
    /// In this attempt.
    sent: u32,
    next: Moment,
}

impl Node {
    /// What an admin has set, or else Wake-on-LAN as its agent has told it.
    pub(super) fn way_to_wake(&self) -> Option<Wake> {
        let lan = self.record.traits.lan;
        match self.record.power.wake.clone().unwrap_or(Wake::Lan { mac: None, broadcast: None }) {
            Wake::Lan { mac, broadcast } => {
                let everyone = SocketAddrV4::new(Ipv4Addr::BROADCAST, Lan::PORT);
                let broadcast = broadcast.or(lan.map(Lan::target)).or(Some(everyone));
                Some(Wake::Lan { mac: Some(mac.or(lan.map(|lan| lan.mac))?), broadcast })
            }
            other => Some(other),
        }
    }

    pub(super) fn can_be_woken(&self) -> bool {
        self.is_lingering() || self.way_to_wake().is_some()
    }

    /// Its magic packet must come from its own subnet, where the server is not.
    pub(super) fn needs_neighbour(&self) -> bool {
        matches!(self.record.power.wake, None | Some(Wake::Lan { broadcast: None, .. }))
            && self.record.traits.lan.is_some_and(|lan| !lan.has_server)
    }

    pub(super) fn learn_from_waking(&mut self, now: Moment) {
        if let Some(first) = self.power.signals.first.filter(|_| self.power.trouble.failures <= SLOW_FAILURES)
        {
            learn_boot(&mut self.record.power.boots, now - first);
        }
    }
}

impl Engine {
    /// Begins to wake those that work wants, and those whose turn to be tried again has come.
    pub(super) fn review_wanted(&mut self, now: Moment) {
        for id in self.managed_ids(|node| node.record.power.rest.is_some_and(|rest| rest.waking.is_none())) {
            let Some(node) = self.nodes.get(&id).filter(|node| node.can_be_woken()) else { continue };
            let is_wanted = if node.power.trouble.why.is_some() {
                let is_demanded = node.record.power.rest.is_some_and(|rest| rest.is_demanded);
                (is_demanded || (node.record.drain.is_none() && !node.power.is_halted))
                    && self.power.is_due(now, node.power.trouble.not_before)
            } else {
                node.is_dormant() && self.power.wants(now, id, node.boot())
            };
            if is_wanted {
                self.start_waking(now, id);
            }
        }
    }

    /// By an admin's command. It may be a node that was switched off by hand.
    pub(in crate::engine) fn wake_now(&mut self, now: Moment, id: NodeId) -> Result<(), Invalid> {
        let Some(node) = self.nodes.get_mut(&id).filter(|node| !node.is_awake()) else { return Ok(()) };
        let name = &node.record.name;
        if node.record.power.pool.is_some() || node.cluster().is_some() {
            return Err(Invalid(format!("{name} is a bridge or an instance, and cannot be woken")));
        } else if !node.can_be_woken() {
            return Err(Invalid(format!(
                "nothing could wake {name}; say what does with `dandori node set {name}`"
            )));
        }
        let since = node.record.power.rest.map_or(now, |rest| rest.since);
        node.record.power.rest = Some(Rest { since, waking: None, is_demanded: true });
        (node.power.trouble, node.power.signals) = Default::default();
        self.start_waking(now, id);
        Ok(())
    }

    pub(super) fn start_waking(&mut self, now: Moment, id: NodeId) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        node.record.power.rest.iter_mut().for_each(|rest| rest.waking = Some(now));
        if node.power.trouble.why.is_none() {
            // Any that it has were those of its sleep command.
            node.power.trouble.failures = 0;
        }
        (node.power.signals.sent, node.power.signals.next) = (0, now);
        self.store_node(now, id);
    }

    /// Sends the signals that are due, and gives up on those that are late.
    pub(super) fn review_waking(&mut self, now: Moment) {
        let mut busy =
            self.managed().filter(|node| node.power.is_busy && node.record.power.pool.is_none()).count();
        for id in self.managed_ids(|node| node.record.power.rest.is_some()) {
            let Some(node) = self.nodes.get(&id) else { continue };
            let Some(since) = node.record.power.rest.and_then(|rest| rest.waking) else { continue };
            let (patience, wake) = (node.boot().times(2.0) + GRACE, node.way_to_wake());
            let is_signalled = wake.is_none() || (node.power.signals.sent > 0 && !node.power.is_busy);
            let awaits_turn = wake.is_some()
                && node.power.signals.sent == 0
                && !node.power.is_busy
                && !node.is_falling_asleep();
            if node.is_lingering() && is_signalled {
                self.rouse(now, id, Retry::default());
            } else if !awaits_turn && self.power.is_due(now, since + patience) {
                let why = node.power.trouble.why.clone().filter(|_| node.power.is_busy);
                let late = || format!("it did not come up within {}", patience.rounded());
                self.fail_to_wake(now, id, &why.unwrap_or_else(late));
            } else if !node.power.is_busy
                && !node.is_falling_asleep()
                && busy < SIGNALS_AT_ONCE
                && self.power.is_due(now, node.power.signals.next)
                && let Some(wake) = wake
            {
                self.signal_node(now, id, wake);
                busy += self.nodes.get(&id).map_or(0, |node| usize::from(node.power.is_busy));
            }
        }
    }

    fn signal_node(&mut self, now: Moment, id: NodeId, wake: Wake) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let first = if matches!(wake, Wake::Command(_)) { FIRST_REPEAT_OF_A_COMMAND } else { FIRST_REPEAT };
        let signals = &mut node.power.signals;
        if signals.sent == 0 {
            // It may have waited for its turn.
            node.record.power.rest.iter_mut().for_each(|rest| rest.waking = Some(now));
        }
        signals.first.get_or_insert(now);
        (signals.next, signals.sent) = (now + first.times(f64::from(signals.sent).exp2()), signals.sent + 1);
        self.power.is_due(now, signals.next);
        let (name, needs_neighbour) = (node.record.name.clone(), node.needs_neighbour());
        if let Wake::Lan { mac: Some(mac), broadcast: Some(target) } = wake
            && needs_neighbour
        {
            let is_near =
                |node: &&Node| node.record.traits.lan.is_some_and(|it| it.broadcast == *target.ip());
            let near = self.nodes.values().filter(|node| node.is_awake()).filter(is_near);
            let near = Vec::from_iter(near.map(|node| node.record.id).take(NEIGHBOURS));
            near.iter().for_each(|&neighbour| self.order(neighbour, Order::Wake(mac)));
            // With none, the router may yet pass on the server's own.
            if !near.is_empty() {
                return;
            }
        }
        self.nodes.entry(id).and_modify(|node| node.power.is_busy = true);
        self.power.errands.push(Errand::Wake { node: id, name, wake });
    }

    pub fn signalled(&mut self, now: Moment, id: NodeId, outcome: Result<(), String>) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        (node.power.is_busy, self.power.has_news) = (false, true);
        let (Err(why), Some(rest)) = (outcome, node.record.power.rest) else { return };
        node.power.signals.first = None;
        if rest.waking.is_some() {
            self.fail_to_wake(now, id, &why);
        } else if node.power.trouble.why.is_some() {
            node.power.trouble.reword(&why);
            self.note_state(now, id);
        }
    }

    fn fail_to_wake(&mut self, now: Moment, id: NodeId, why: &str) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        node.record.power.rest.iter_mut().for_each(|rest| rest.waking = None);
        if node.power.trouble.fail(now, why) {
            log::warn!("node {} has failed to wake: {why}", node.record.name);
        }
        self.store_node(now, id);
    }
}
