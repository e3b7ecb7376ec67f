//! Putting idle nodes to sleep. The node's agent has the last word, since only it sees users and load.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::Ipv4Addr;

use dandori_model::power::Doze;
use dandori_model::wire::Order;
use dandori_model::{Invalid, Moment, NodeId, Span, counted};
use dandori_store::power::Rest;

use super::Retry;
use crate::engine::Engine;
use crate::engine::nodes::Node;

/// An agent that has declined is asked again after its idle time, within these bounds.
const ASKED_AGAIN: (Span, Span) = (Span::seconds(3), Span::seconds(30));

/// One that the server's broadcasts do not reach.
#[derive(Default)]
struct Subnet {
    awake: u32,
    /// A node there is asleep, and only a neighbour could wake it.
    has_dependant: bool,
}

impl Node {
    /// What has come of the present order to sleep.
    pub(super) fn doze(&self) -> Option<&Doze> {
        let (since, doze) = self.record.traits.sleep.as_ref()?.attempt.as_ref()?;
        (self.record.power.rest?.since == *since).then_some(doze)
    }

    pub(super) fn is_falling_asleep(&self) -> bool {
        self.record.power.rest.is_some() && self.in_step && matches!(self.doze(), None | Some(Doze::Checking))
    }

    pub(super) fn is_lingering(&self) -> bool {
        self.in_step && self.doze() == Some(&Doze::Lingering)
    }

    pub(super) fn sleep_after(&self) -> Option<Span> {
        let is_machine = self.record.power.pool.is_none() && self.cluster().is_none();
        self.record.traits.sleep.as_ref().filter(|_| is_machine).map(|sleep| sleep.after)
    }

    pub(super) fn is_awake(&self) -> bool {
        self.in_step && !self.is_off()
    }

    fn far_subnet(&self) -> Option<Ipv4Addr> {
        self.record.traits.lan.filter(|lan| !lan.has_server).map(|lan| lan.broadcast)
    }
}

impl Engine {
    /// Puts to sleep what is idle and not worth keeping warm, and wakes what is.
    pub(super) fn review_idle(&mut self, now: Moment) {
        let mut spare = Vec::new();
        for id in self.managed_ids(|node| node.sleep_after().is_some()) {
            let verdict = self.excuse(now, id);
            spare.extend(verdict.is_ok().then_some(id));
            self.nodes.entry(id).and_modify(|node| node.power.stays_up = verdict.err().flatten());
        }
        spare.sort_by_key(|id| Reverse(self.nodes.get(id).map(|node| node.power.idle_since)));
        let kept = self.keep_warm(now, &spare);
        let mut subnets = if kept < spare.len() { self.subnets() } else { HashMap::new() };
        for (place, id) in spare.into_iter().enumerate().rev() {
            let Some(node) = self.nodes.get_mut(&id) else { continue };
            let subnet = node.far_subnet().and_then(|subnet| subnets.get_mut(&subnet));
            match subnet {
                _ if place < kept => node.power.stays_up = Some("more jobs are likely to come soon".into()),
                Some(it) if it.awake == 1 && (it.has_dependant || node.needs_neighbour()) => {
                    node.power.stays_up = Some("Wake-on-LAN needs one node up on its subnet".into());
                }
                _ => {
                    if let Some(it) = subnet {
                        (it.awake, it.has_dependant) =
                            (it.awake - 1, it.has_dependant || node.needs_neighbour());
                    }
                    self.send_to_sleep(now, id);
                }
            }
        }
    }

    /// Fails if the node must stay up, with the reason unless that is plain to see.
    fn excuse(&mut self, now: Moment, id: NodeId) -> Result<(), Option<String>> {
        let node = self.nodes.get(&id).filter(|node| node.is_awake() && node.runs.is_empty()).ok_or(None)?;
        let (sleep, power) = (node.record.traits.sleep.as_ref().ok_or(None)?, &node.power);
        if !self.power.is_due(now, power.trouble.not_before) {
            return Err(power.trouble.why.clone());
        } else if self.power.is_halted {
            return if power.is_kept_up { Err(Some("an admin has woken it".into())) } else { Ok(()) };
        }
        match &sleep.hindrance {
            _ if !node.takes_work() => Err(None),
            Some(hindrance) => Err(Some(hindrance.clone())),
            None if !self.power.is_due(now, power.idle_since + sleep.after) => Err(None),
            None if self.power.wants(now, id, node.boot()) => {
                Err(Some("a job should start on it soon".into()))
            }
            None => Ok(()),
        }
    }

    /// Returns how many of the `spare` nodes are worth keeping up. If all are, it may wake more.
    fn keep_warm(&mut self, now: Moment, spare: &[NodeId]) -> usize {
        // One that has only just gone to sleep is left to it.
        let is_rested = |node: &Node| {
            let rest = node.record.power.rest.filter(|rest| rest.waking.is_none() && node.is_dormant());
            rest.zip(node.sleep_after()).is_some_and(|(rest, after)| rest.since + after <= now)
        };
        let mut asleep = self.managed_ids(is_rested);
        asleep.sort_by_key(|id| self.nodes.get(id).map(Node::boot));
        let cores = |id: &NodeId| self.nodes.get(id).map_or(0, |node| u64::from(node.record.capacity.cpus));
        let free = |(&id, node): (&NodeId, &Node)| {
            let is_coming = node.is_dormant() && node.record.power.rest.is_some_and(|it| it.waking.is_some());
            let is_open = node.takes_work() || (is_coming && !self.power.wanted.nodes.contains_key(&id));
            let left = node.record.capacity.cpus.saturating_sub(self.scheduler.reserved(id).cpus);
            if is_open && node.cluster().is_none() { u64::from(left) } else { 0 }
        };
        let choice = || spare.iter().chain(&asleep).map(cores);
        let count = if self.power.is_halted || choice().next().is_none() {
            0
        } else {
            let free = self.nodes.iter().map(free).sum::<u64>().saturating_sub(spare.iter().map(cores).sum());
            self.power.warmth.worth_keeping(now, self.power.usual_boot, free, choice())
        };
        self.power.warm_cores = choice().take(count).sum();
        for &id in &asleep[..count.saturating_sub(spare.len())] {
            self.start_waking(now, id);
        }
        count.min(spare.len())
    }

    fn subnets(&self) -> HashMap<Ipv4Addr, Subnet> {
        let mut subnets = HashMap::<_, Subnet>::new();
        for (node, subnet) in self.nodes.values().filter_map(|node| Some((node, node.far_subnet()?))) {
            let subnet = subnets.entry(subnet).or_default();
            subnet.awake += u32::from(node.is_awake());
            subnet.has_dependant |= node.record.power.rest.is_some() && node.needs_neighbour();
        }
        subnets
    }

    /// By an admin's command.
    pub(in crate::engine) fn sleep_now(&mut self, now: Moment, id: NodeId) -> Result<(), Invalid> {
        let Some(node) = self.nodes.get(&id) else { return Ok(()) };
        let name = &node.record.name;
        let refuse = |message: String| Err(Invalid(message));
        if !node.runs.is_empty() {
            let tasks = counted(node.runs.len() as u64, "task");
            return refuse(format!(
                "node {name} runs {tasks}; empty it first with `dandori node drain {name} --wait`"
            ));
        } else if node.record.power.pool.is_some() {
            self.end_instance(now, id, None);
        } else if node.sleep_after().is_none() {
            return refuse(format!(
                "the owner of {name} has not let it sleep; start its agent with --sleep-after"
            ));
        } else if node.is_awake() {
            self.send_to_sleep(now, id);
        } else if !node.is_off() {
            return refuse(format!("node {name} is offline, so its agent cannot put it to sleep"));
        }
        Ok(())
    }

    fn send_to_sleep(&mut self, now: Moment, id: NodeId) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let power = &mut node.record.power;
        power.rest = Some(Rest { since: now, waking: None, is_demanded: false });
        power.idle_watts = node.power.measured_watts.or(power.idle_watts);
        (node.power.stays_up, node.power.trouble.why) = (None, None);
        self.order(id, Order::Sleep(now));
        self.store_node(now, id);
    }

    pub(super) fn sleeper_heard(&mut self, now: Moment, id: NodeId, is_hello: bool) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let (mut trouble, after) = (Retry::default(), node.sleep_after().unwrap_or_default());
        match node.doze().cloned() {
            Some(Doze::Checking | Doze::Going | Doze::Lingering) => return,
            // The order is on its way.
            None if !is_hello => return,
            None | Some(Doze::Back) => node.learn_from_waking(now),
            Some(Doze::Declined(why)) => {
                trouble.reword(&why);
                trouble.not_before = now + after.clamp(ASKED_AGAIN.0, ASKED_AGAIN.1);
            }
            Some(Doze::Failed(why)) => {
                trouble.failures = node.power.trouble.failures;
                trouble.fail(now, &why);
                log::warn!("node {} cannot sleep: {why:?}", node.record.name);
            }
        }
        self.rouse(now, id, trouble);
    }

    /// The node is up, and takes work again. `trouble` is why it has not slept.
    pub(super) fn rouse(&mut self, now: Moment, id: NodeId, trouble: Retry) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let is_demanded = node.record.power.rest.take().is_some_and(|rest| rest.is_demanded);
        let power = &mut node.power;
        (power.is_kept_up, power.idle_since) = (is_demanded && power.is_halted, now);
        (power.stays_up, power.trouble, power.signals) = (trouble.why.clone(), trouble, Default::default());
        self.store_node(now, id);
    }
}
