//! Power as users see it.

use dandori_model::power::{GOING_TO_SLEEP, NodePower, PowerStatus, PoweredNode};
use dandori_model::{Moment, NodeState, Wait};
use dandori_store::power::Age;

use crate::engine::admission::suits;
use crate::engine::nodes::Node;
use crate::engine::{Engine, Explanation, Job};

impl Node {
    /// `None` where its power has no bearing on its state.
    pub(in crate::engine) fn power_condition(&self) -> Option<(NodeState, Option<String>)> {
        let (power, trouble) = (&self.record.power, self.power.trouble.why.as_ref());
        let because = |state, reason: &str| Some((state, Some(reason.into())));
        match (power.instance.as_ref().map(|it| it.age), power.rest) {
            (Some(Age::Starting), _) => because(NodeState::Waking, "Its instance is starting."),
            (Some(Age::Ending), _) if let Some(why) = trouble => {
                because(NodeState::Offline, &format!("Its instance could not be destroyed yet: {why}."))
            }
            (Some(Age::Ending), _) => because(NodeState::Offline, "Its instance is being destroyed."),
            (None, _) if self.is_vacant() => because(NodeState::Offline, "It has no instance."),
            (_, Some(_)) if self.is_falling_asleep() => because(NodeState::Draining, GOING_TO_SLEEP),
            (_, Some(rest)) if rest.waking.is_some() => Some((NodeState::Waking, self.failure_to_wake())),
            (_, Some(_)) => Some((NodeState::Asleep, self.why_unwoken().or_else(|| self.oddity()))),
            _ if !self.in_step => None,
            _ if self.power.is_halted => because(NodeState::Draining, "The cluster is stopped."),
            _ if self.power.place.is_surplus => because(NodeState::Draining, "Its pool is over its cap."),
            _ => None,
        }
    }

    pub(in crate::engine) fn failure_to_wake(&self) -> Option<String> {
        let why = self.power.trouble.why.as_ref().filter(|_| self.record.power.rest.is_some())?;
        Some(format!("It has failed to wake, and is tried again: {why}."))
    }

    fn why_unwoken(&self) -> Option<String> {
        let helpless =
            || format!("Nothing can wake it; say what does with `dandori node set {}`.", self.record.name);
        self.record
            .drain
            .clone()
            .or_else(|| self.failure_to_wake())
            .or_else(|| (!self.can_be_woken()).then(helpless))
    }

    fn oddity(&self) -> Option<String> {
        self.is_lingering().then(|| "Its sleep command succeeded, but the machine is still on.".into())
    }

    fn is_coming(&self) -> bool {
        let power = &self.record.power;
        self.is_dormant() && (power.instance.is_some() || power.rest.is_some_and(|it| it.waking.is_some()))
    }
}

impl Engine {
    pub(in crate::engine) fn power_of(&self, node: &Node) -> NodePower {
        let power = &node.record.power;
        let is_switched = node.sleep_after().is_some() || power.wake.is_some();
        NodePower {
            sleep_after: node.sleep_after(),
            stays_up: node.power.stays_up.clone().filter(|_| node.is_awake() && node.runs.is_empty()),
            wake: node.way_to_wake().filter(|_| is_switched).map(|wake| wake.kind().into()),
            boot_time: node.known_boot(),
            watts: self.draw(node),
            pool: power.pool.clone(),
            instance: power.instance.as_ref().and_then(|it| it.id.clone()),
        }
    }

    pub fn power_status(&self, now: Moment) -> PowerStatus {
        let outage = self.power.site.outage;
        let own = || self.nodes.values().filter(|node| !node.is_vacant() && node.cluster().is_none());
        let is_shown = |node: &&Node| outage.is_some() || self.power.managed.contains(&node.record.id);
        let line = |node: &Node| {
            let ((state, reason), power) = (node.condition(), self.power_of(node));
            PoweredNode {
                name: node.record.name.clone(),
                state,
                reason,
                running: node.runs.len() as u64,
                power,
            }
        };
        let mut nodes = Vec::from_iter(own().filter(is_shown).map(line));
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let is_settled = |node: &Node| {
            let will_sleep = node.is_awake() && node.sleep_after().is_some() && node.power.stays_up.is_none();
            let is_busy = node.in_step && !node.runs.is_empty();
            !is_busy && !will_sleep && !node.is_falling_asleep() && node.record.power.instance.is_none()
        };
        PowerStatus {
            outage,
            is_stopping: self.power.is_halted,
            is_stopped: self.power.is_halted && own().all(is_settled),
            watts: nodes.iter().filter_map(|node| node.power.watts).reduce(|sum, watts| sum + watts),
            warm_cores: self.power.warm_cores,
            nodes,
            pools: self.cloud_pools(now),
        }
    }

    /// Says it better, where the job waits for a node that is off.
    pub(in crate::engine) fn with_power(&self, now: Moment, job: &Job, plain: Explanation) -> Explanation {
        let waits = |wait| Explanation { waiting: Some(wait), ..plain.clone() };
        if let Some(start) = self.outage_start().filter(|_| self.power.is_halted) {
            return waits(Wait::Outage { start });
        }
        if let Some(&(id, at)) = self.power.wanted.jobs.get(&job.record.id)
            && let Some(node) = self.nodes.get(&id).filter(|node| node.is_coming())
        {
            let expected_start = plain.question.filter(|it| it.skip == 0).map(|_| at.max(now));
            let waking = waits(Wait::Waking { node: node.record.name.clone() });
            return Explanation { expected_start, question: None, ..waking };
        }
        let class = self.classes.get(job.class).filter(|_| plain.waiting == Some(Wait::NodesDown));
        let Some(sieve) = class.map(|class| self.policy.sieve(&class.terms)) else { return plain };
        let fit =
            |node: &&Node| node.is_off() && suits(node, job.record.request) && sieve.bar(node).is_none();
        let Some(node) = self.managed().filter(fit).min_by_key(|node| !node.is_dormant()) else {
            return plain;
        };
        let name = node.record.name.clone();
        let unwoken = match &node.record.power.pool {
            _ if node.is_dormant() => None,
            Some(pool) => self.pool_reason(now, pool).map(|why| (format!("the pool {pool}"), why)),
            None => node.why_unwoken().map(|why| (name.clone(), why)),
        };
        waits(unwoken.map_or(Wait::Waking { node: name }, |(name, why)| Wait::Unwoken { name, why }))
    }
}
