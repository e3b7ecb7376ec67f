//! Nodes as users see them.

mod loads;

use dandori_model::samples::{NodeDetail, NodePage, NodeSearch, NodeTask};
use dandori_model::{self as model, Moment, NodeId, NodeState, Resources, RunId, Span, Target};
use dandori_store::{JobRecord, NodeRecord};

use super::nodes::Node;
use super::{Engine, TICKS_IN_TIMEOUT};

/// A smaller difference between two clocks may be the delay of a message.
const NOTABLE_SKEW_SECONDS: f64 = 60.0;

#[derive(Debug, Clone, Copy, Default)]
pub struct Headcount {
    pub nodes: u64,
    pub up: u64,
    /// Of those that are up.
    pub cpus: u64,
    pub cpus_reserved: u64,
}

impl Node {
    pub(super) fn condition(&self) -> (NodeState, Option<String>) {
        let offline = |reason: &str| (NodeState::Offline, Some(reason.into()));
        let trouble = self.trouble.as_ref().or(self.standing.set_aside.as_ref().map(|(reason, _)| reason));
        if let Some(condition) = self.power_condition() {
            condition
        } else if self.silent_ticks > TICKS_IN_TIMEOUT && self.cluster().is_some() {
            offline(
                "It was silent past the node timeout. Jobs that had run for long stay its own for as long again.",
            )
        } else if self.silent_ticks > TICKS_IN_TIMEOUT {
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

    /// The words are in lower case.
    fn matches(&self, words: &[String]) -> bool {
        let NodeRecord { name, traits, labels, .. } = &self.record;
        let labels = || traits.labels.iter().filter(|(key, _)| !labels.contains_key(*key)).chain(labels);
        words.iter().all(|word| {
            name.to_lowercase().contains(word)
                || labels().any(|(key, value)| format!("{key}={value}").to_lowercase().contains(word))
        })
    }

    fn skew_warning(&self) -> Option<String> {
        (self.skew.abs() >= NOTABLE_SKEW_SECONDS).then(|| {
            let (skew, way) = (Span::from_seconds(self.skew.abs().round()), if self.skew > 0.0 { "ahead of" } else { "behind" });
            format!("Its clock is {skew} {way} the server's. Jobs' times are corrected, but its files' are not; set the clock.")
        })
    }
}

impl Engine {
    /// Without the vacant places of pools.
    pub(super) fn shown_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().filter(|node| !node.is_vacant())
    }

    pub fn nodes(&self) -> Vec<model::Node> {
        let mut nodes: Vec<_> = self.shown_nodes().map(|node| self.view_of(node)).collect();
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        nodes
    }

    pub fn headcount(&self) -> Headcount {
        let mut headcount = Headcount::default();
        for node in self.shown_nodes() {
            headcount.nodes += 1;
            if node.condition().0 == NodeState::Up {
                headcount.up += 1;
                headcount.cpus += u64::from(node.record.capacity.cpus);
                headcount.cpus_reserved += u64::from(self.scheduler.reserved(node.record.id).cpus);
            }
        }
        headcount
    }

    pub fn search_nodes(&self, search: &NodeSearch) -> NodePage {
        let words: Vec<_> = search.q.split_whitespace().map(str::to_lowercase).collect();
        let (mut page, mut found) = (NodePage::default(), Vec::new());
        for node in self.shown_nodes() {
            let (id, state) = (node.record.id, node.condition().0);
            *page.states.entry(state).or_default() += 1;
            if state != NodeState::Offline && node.gpu_count() > 0 {
                page.gpus += node.gpu_count();
                page.gpus_reserved += self.scheduler.gpus_reserved(id);
            }
            if search.state.is_none_or(|wanted| wanted == state) && node.matches(&words) {
                found.push(node);
            }
        }
        found.sort_by_key(|&node| &node.record.name);
        let shown = found.iter().skip(search.skip as usize).take(NodeSearch::PAGE as usize);
        NodePage {
            nodes: shown.map(|node| self.view_of(node)).collect(),
            matching: found.len() as u32,
            ..page
        }
    }

    /// With only the changes of state that have yet to be stored.
    pub fn node_detail(
        &self,
        now: Moment,
        id: NodeId,
        shows_name: impl Fn(&JobRecord) -> bool,
    ) -> Option<NodeDetail> {
        let node = self.nodes.get(&id)?;
        let task = |&run: &RunId| {
            let (slot, (task, run)) = (self.runs.get(&run)?.slot?, self.task_of(run)?);
            let job = &self.jobs.get(&task.job)?.record;
            Some(NodeTask {
                target: Target { job: job.id, task: job.is_array.then_some(task.index) },
                name: if shows_name(job) { job.name.clone() } else { String::new() },
                user: job.user.clone(),
                state: task.phase.state(),
                reserved: self.part_of(id, run)?.1,
                started: run.started?,
                expected_end: self.scheduler.expected_end(slot, now),
            })
        };
        Some(NodeDetail {
            node: self.view_of(node),
            admin_labels: node.record.labels.clone(),
            can_resume: node.record.drain.is_some() || node.standing.set_aside.is_some(),
            tasks: node.runs.iter().filter_map(task).take(NodeDetail::TASKS).collect(),
            forecast: self.prospect(now, id)?.forecast,
            changes: self.unstored_changes(id),
        })
    }

    fn view_of(&self, node: &Node) -> model::Node {
        let NodeRecord { id, name, capacity, version, traits, labels, invited_users, .. } =
            node.record.clone();
        let (Resources { cpus, memory }, (state, reason)) = (capacity, node.condition());
        let reason = reason.or_else(|| self.reservation_note(&name));
        let is_running = |run: &&_| self.runs.get(*run).is_some_and(|run| run.slot.is_some());
        let bridge = self.bridge_view(node);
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
            running: node.runs.iter().filter(is_running).count() as u64
                - bridge.as_ref().map_or(0, |it| it.waiting),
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
            bridge,
            power: self.power_of(node),
        }
    }
}
