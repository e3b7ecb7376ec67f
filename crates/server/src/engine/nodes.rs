//! Nodes: joining, exchanges, silence, and making the two sides agree again after a break.

mod series;
mod states;

use std::collections::{BTreeSet, HashSet};

use dandori_model::learn::Forecast;
use dandori_model::wire::{
    Begun, Course, Exchange, Hello, Order, Report, STOPPING, Sampled, Serial, Signal, Steering,
};
use dandori_model::{Invalid, Moment, NodeId, Resources, RunId, Span};
use dandori_store::{Eviction, NodeRecord, Phase, TaskRecord};

use super::Engine;
use super::bridges::Bridging;
use super::power::Powering;
use super::standing::Standing;

/// A sleeping node is taken to lack a folder or an account for this much longer, since each try costs a boot.
const RESPITE: Span = Span::seconds(3600);
/// Silence is counted in ticks and not by the clock, so that a pause of the server, however long, is one tick.
pub const TICKS_IN_TIMEOUT: u32 = 8;
/// A live agent calls every three ticks at most. After this many, work sent to it would probably be stranded.
const TICKS_UNTIL_OFFLINE: u32 = 6;

pub(super) struct Node {
    pub record: NodeRecord,
    /// Those that are placed here, or were given up for lost here.
    pub runs: BTreeSet<RunId>,
    /// The agent has said hello, and nothing has been missed since.
    pub in_step: bool,
    pub last_serial: Option<Serial>,
    /// Its last hello is stored only with its next run, so that an idle node can return to a full disk.
    owes_serial: bool,
    pub last_heard: Option<Moment>,
    pub silent_ticks: u32,
    pub trouble: Option<String>,
    /// For how many ticks in a row it has taken no work.
    idle_ticks: u32,
    pub forecast: Option<Forecast>,
    /// Runs that the agent has and that count for nothing. They take room that nobody accounts for.
    stale: BTreeSet<RunId>,
    pub outbox: Vec<Order>,
    /// Those that it is not yet known to have got.
    pub signals: Vec<(RunId, Signal)>,
    pub standing: Standing,
    /// The size by which the classes count it among their ceilings.
    pub counted_as: Option<Resources>,
    /// By how many seconds its clock is ahead of the server's.
    pub skew: f64,
    /// The cores that its tasks keep busy.
    pub busy: f32,
    pub sampling: series::Sampling,
    states: states::States,
    pub bridging: Bridging,
    pub power: Powering,
    /// It is known to see no user's folder.
    pub is_staged_only: bool,
}

/// Why an exchange changed nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NotApplied {
    WantsHello,
    /// It was overtaken by a later one, or comes from a copy of the agent's home.
    Superseded,
}

impl Node {
    pub(super) fn takes_work(&self) -> bool {
        let is_kept_back = self.record.drain.is_some() || self.record.traits.withheld.is_some();
        self.in_step
            && self.trouble.is_none()
            && self.stale.is_empty()
            && !is_kept_back
            && self.is_powered()
            && self.standing.set_aside.is_none()
    }

    pub(super) fn gpu_count(&self) -> u32 {
        self.record.traits.gpus.len() as u32
    }

    /// Until then nothing is known of it.
    pub(super) fn has_called(&self) -> bool {
        self.record.capacity.cpus > 0
    }

    /// Whether guesses are cut to its size. A bridge cuts them to its own.
    pub(super) fn bounds_guesses(&self) -> bool {
        self.is_counted_on() && self.cluster().is_none()
    }

    /// Whether a job may wait for it on the strength of a guess.
    pub(super) fn is_counted_on(&self) -> bool {
        let is_working = !self.is_off() && self.idle_ticks.max(self.silent_ticks) <= TICKS_IN_TIMEOUT;
        self.has_called() && !self.record.is_removed && (is_working || self.is_dormant())
    }

    /// For the place of an instance that has gone. What it was found to lack is kept.
    pub(super) fn forget_agent(&mut self) {
        (self.record.life, self.record.drain, self.record.version) = (None, None, String::new());
        (self.last_serial, self.record.last_hello) = (None, None);
        (self.last_heard, self.trouble, self.forecast) = (None, None, None);
        (self.silent_ticks, self.idle_ticks, self.skew, self.standing.set_aside) = (0, 0, 0.0, None);
        self.stale.clear();
        self.signals.clear();
    }
}

impl Engine {
    pub(super) fn add_node(&mut self, record: NodeRecord) {
        let id = record.id;
        self.last_node = self.last_node.max(id.0);
        if record.is_removed {
            self.atlas.removed += 1;
            return;
        }
        self.names.insert(record.name.clone(), id);
        let node = Node {
            record,
            runs: BTreeSet::new(),
            in_step: false,
            last_serial: None,
            owes_serial: false,
            last_heard: None,
            silent_ticks: 0,
            trouble: None,
            idle_ticks: 0,
            forecast: None,
            stale: BTreeSet::new(),
            outbox: Vec::new(),
            signals: Vec::new(),
            standing: Standing::default(),
            counted_as: None,
            skew: 0.0,
            busy: 0.0,
            sampling: Default::default(),
            states: Default::default(),
            bridging: Bridging::default(),
            power: Powering::new(self.is_halted()),
            is_staged_only: false,
        };
        self.nodes.insert(id, node);
        self.tell_scheduler(id);
        self.tell_pace(id);
        self.tell_gpus(id);
        self.review_node(id);
        self.locate(id);
    }

    /// A name that is known, and not in use now, is taken over with all its history. The node may run only the
    /// jobs of `users`, if they are given.
    pub fn join(&mut self, name: &str, users: Option<BTreeSet<String>>) -> Result<NodeId, Invalid> {
        if self.by_name(name).is_some_and(|node| node.record.power.pool.is_some()) {
            return Err(Invalid(format!(
                "a pool has the name {name} for an instance; choose another with --name"
            )));
        }
        let id = self.node_named(name).unwrap_or(NodeId(self.last_node + 1));
        if !self.nodes.contains_key(&id) {
            self.add_node(NodeRecord::new(id, name));
            self.book_outage();
        }
        let Some(node) = self.nodes.get_mut(&id).filter(|node| !node.in_step) else {
            return Err(Invalid(format!(
                "a node named {name} is online already; choose another name with --name"
            )));
        };
        (node.last_serial, node.record.last_hello, node.record.invited_users) = (None, None, users);
        self.changes.nodes.insert(id, node.record.clone());
        self.review_node(id);
        Ok(id)
    }

    /// It may be the vacant place of a pool.
    pub(super) fn by_name(&self, name: &str) -> Option<&Node> {
        self.nodes.get(self.names.get(name)?)
    }

    pub fn node_named(&self, name: &str) -> Option<NodeId> {
        self.by_name(name).filter(|node| !node.is_vacant()).map(|node| node.record.id)
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn heard(&mut self, now: Moment, id: NodeId) {
        if self.nodes.get(&id).is_some_and(|node| node.silent_ticks > TICKS_IN_TIMEOUT) {
            log::info!("node {} is back", self.node_name(id));
        }
        self.nodes.entry(id).and_modify(|node| (node.last_heard, node.silent_ticks) = (Some(now), 0));
    }

    pub fn wants_call(&self, id: NodeId) -> bool {
        self.nodes.get(&id).is_none_or(|node| !node.in_step || !node.outbox.is_empty())
    }

    pub fn exchange(&mut self, now: Moment, id: NodeId, exchange: Exchange) -> Result<(), NotApplied> {
        let Exchange {
            serial,
            hello,
            trouble,
            mut reports,
            gauges,
            is_out_of_memory,
            survey,
            traits,
            ready,
            watts,
            ..
        } = exchange;
        let is_reclaimed = trouble.as_deref() == Some(STOPPING) && self.is_being_reclaimed(id, &mut reports);
        let node =
            self.nodes.get_mut(&id).filter(|node| !node.is_given_up()).ok_or(NotApplied::Superseded)?;
        // A machine whose disk and clock were both set back counts anew. While the node is not lost, that cannot be
        // told from a late word of its last life.
        let is_reborn = node.silent_ticks > TICKS_IN_TIMEOUT
            && hello.as_ref().is_some_and(|hello| node.record.life.as_ref() != Some(&hello.life));
        if node.last_serial.or(node.record.last_hello).is_some_and(|last| serial <= last) && !is_reborn {
            return Err(NotApplied::Superseded);
        }
        let follows = node
            .last_serial
            .is_some_and(|last| Serial { sequence: last.sequence.saturating_add(1), ..last } == serial);
        if hello.is_none() && !(node.in_step && follows) {
            self.lose_touch(now, id);
            return Err(NotApplied::WantsHello);
        }
        if node.last_serial.is_none_or(|last| last.session != serial.session) {
            node.power.idle_since = now;
            if node.record.power.pool.is_none() {
                node.standing = Standing::default();
            }
        }
        (node.last_serial, node.trouble) = (Some(serial), trouble);
        node.skew = (exchange.now - now).as_seconds() - (now - exchange.now).as_seconds();
        let (has_news, was_withheld) =
            (hello.is_some() || traits.is_some(), node.record.traits.withheld.is_some());
        let mut is_new_bridge = false;
        if let Some(traits) = traits.filter(|traits| *traits != node.record.traits) {
            is_new_bridge = traits.cluster.is_some() && node.cluster().is_none();
            node.record.traits = traits;
            self.changes.nodes.insert(id, node.record.clone());
        }
        let is_withheld = node.record.traits.withheld.is_some();
        if is_new_bridge {
            // Waiting jobs are told what they need of a cluster only while there is a bridge.
            self.has_new_ceilings = true;
            self.book_outage();
        }
        self.heard(now, id);
        // Only the difference between two of the node's moments means anything here.
        let corrected = |moment: Moment| now - (exchange.now - moment);
        let has_said_hello = hello.is_some();
        if let Some(mut hello) = hello {
            hello.begun.iter_mut().for_each(|begun| begun.at = corrected(begun.at));
            self.hello(now, id, serial, hello);
        }
        self.review_signals(id, has_said_hello);
        self.power_heard(now, id, has_said_hello, watts);
        if let Some(mut survey) = survey {
            survey.forecast.iter_mut().for_each(|forecast| forecast.made = corrected(forecast.made));
            self.surveyed(id, survey);
        }
        for report in reports {
            match report {
                Report::Started(begun) => self.started(now, id, Begun { at: corrected(begun.at), ..begun }),
                Report::Queued(queued) => self.queued_behind(now, id, queued),
                Report::Returned(run) => self.returned(now, id, run),
                Report::Sampled(it) => self.sampled(id, Sampled { started: corrected(it.started), ..it }),
                Report::Ended(mut ended) => {
                    (ended.started, ended.ended) = (corrected(ended.started), corrected(ended.ended));
                    self.nodes.get_mut(&id).map(|node| node.stale.remove(&ended.run));
                    self.keep_series(id, &ended);
                    self.ended(now, id, ended);
                }
            }
        }
        ready.into_iter().for_each(|run| self.member_is_ready(now, id, run));
        if has_news {
            self.tell_gpus(id);
            self.review_node(id);
            self.locate(id);
            if was_withheld || is_withheld {
                self.heed_owner(now, id);
            }
        }
        gauges.into_iter().for_each(|gauge| self.gauged(now, id, gauge));
        self.relieve(now, id, is_out_of_memory);
        if is_reclaimed {
            self.end_instance(now, id, Some(Eviction::Reclaim));
        }
        self.tell_scheduler(id);
        self.note_state(now, id);
        Ok(())
    }

    /// Only for the reply to an exchange, and only once everything before it is committed. After a pause one commit
    /// may cover several of a node's exchanges, and its agent waits only for the last.
    pub fn take_orders(&mut self, id: NodeId, answered: Serial) -> Vec<Order> {
        let node = self.nodes.get_mut(&id).filter(|node| node.last_serial == Some(answered));
        node.map(|node| std::mem::take(&mut node.outbox)).unwrap_or_default()
    }

    /// The node gets no more work until it says hello. Work that never left the server goes elsewhere at once.
    pub fn lose_touch(&mut self, now: Moment, id: NodeId) {
        self.to_ring.insert(id);
        let Some(node) = self.nodes.get_mut(&id) else { return };
        node.in_step = false;
        let unsent = std::mem::take(&mut node.outbox);
        self.tell_scheduler(id);
        self.note_state(now, id);
        for order in unsent {
            if let Order::Start(assignment) | Order::Ahead(assignment) = order {
                self.returned(now, id, assignment.run);
            }
        }
    }

    /// Call it [`TICKS_IN_TIMEOUT`] times in each node timeout.
    pub fn tick(&mut self, now: Moment) {
        let (mut notable, mut changed) = (Vec::new(), Vec::new());
        for (&id, node) in &mut self.nodes {
            node.sampling.retain(&node.runs);
            let is_away = node.is_off() && !node.in_step && node.runs.is_empty();
            node.silent_ticks = if is_away { 0 } else { node.silent_ticks.saturating_add(1) };
            node.idle_ticks = if node.takes_work() { 0 } else { node.idle_ticks.saturating_add(1) };
            let respite = if node.record.power.rest.is_some() { RESPITE } else { Span::ZERO };
            if node.standing.expire(now - respite) || node.bounds_guesses() != node.counted_as.is_some() {
                changed.push(id);
            }
            notable.extend(
                (TICKS_UNTIL_OFFLINE..=TICKS_IN_TIMEOUT + 1)
                    .contains(&node.silent_ticks)
                    .then_some((id, node.silent_ticks)),
            );
        }
        self.drop_unused_classes();
        self.review_shares(now);
        self.tick_bridges(now);
        for id in changed {
            self.tell_scheduler(id);
            self.note_state(now, id);
            self.review_node(id);
        }
        for (id, silent_ticks) in notable {
            self.lose_touch(now, id);
            if silent_ticks > TICKS_IN_TIMEOUT {
                log::warn!("node {} is lost: it was silent past the node timeout", self.node_name(id));
                self.lose_silent_instance(now, id);
                self.atlas.has_news = true;
                for run in self.runs_on(id).into_iter().filter(|_| !self.is_bridge(id)).collect::<Vec<_>>() {
                    self.lose(now, id, run, "it was silent past the node timeout", true);
                }
            }
        }
    }

    /// An order for a node that is out of step is dropped: its hello brings it up to date.
    pub(super) fn order(&mut self, id: NodeId, order: Order) {
        if let Some(node) = self.nodes.get_mut(&id).filter(|node| node.in_step) {
            if matches!(order, Order::Start(_)) && std::mem::take(&mut node.owes_serial) {
                self.changes.nodes.insert(id, node.record.clone());
            }
            node.outbox.push(order);
            self.to_ring.insert(id);
        }
    }

    fn hello(&mut self, now: Moment, id: NodeId, serial: Serial, hello: Hello) {
        let Hello { version, life, capacity, begun, queued } = hello;
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let is_same_life = node.record.life.as_ref() == Some(&life);
        let mut record = NodeRecord { capacity, life: Some(life), version, ..node.record.clone() };
        let is_news = record != node.record || !node.runs.is_empty();
        (record.last_hello, node.owes_serial) = (Some(serial), !is_news);
        if is_news {
            self.changes.nodes.insert(id, record.clone());
        }
        let unsent =
            |order| if let Order::Start(it) | Order::Ahead(it) = order { Some(it.run) } else { None };
        let unsent: HashSet<_> = node.outbox.drain(..).filter_map(unsent).collect();

        (node.record, node.in_step) = (record, true);
        if node.trouble.is_none() {
            node.idle_ticks = 0;
        }
        node.stale.clear();

        self.tell_scheduler(id);

        let on_node: HashSet<_> =
            begun.iter().map(|it| it.run).chain(queued.iter().map(|it| it.run)).collect();
        for run in self.runs_on(id).into_iter().filter(|run| !on_node.contains(run)) {
            match self.task_of(run) {
                Some((task @ TaskRecord { phase: Phase::Queued { held, .. }, .. }, _)) => {
                    self.set_phase(now, task, Phase::Queued { held, lost: None });
                }
                _ if is_same_life || unsent.contains(&run) => self.returned(now, id, run),
                _ => self.lose(now, id, run, "it restarted, or lost its spool", false),
            }
        }
        for begun in begun {
            self.found(now, id, begun);
        }
        for queued in queued {
            self.found_waiting(now, id, queued);
        }
    }

    /// The node has a run. It is kept unless its task has moved on.
    fn found(&mut self, now: Moment, id: NodeId, begun: Begun) {
        if self.member_is_found(id, begun.run) {
            return;
        }
        let own = self.task_of(begun.run).filter(|(_, run)| run.node == id && self.gang(run.id).is_none());
        let Some((mut task, mut run)) = own else {
            // The other system accounts for what runs behind a bridge.
            let node = self.nodes.get_mut(&id).filter(|node| node.cluster().is_none());
            node.map(|node| node.stale.insert(begun.run));
            let steering = Steering { course: Course::Stop, ..Steering::default() };
            return self.order(id, Order::Steer { run: begun.run, steering });
        };
        if let Phase::Queued { held, .. } = task.phase {
            if run.started.is_some() {
                task = self.strike_loss(task);
            }
            let is_suspended = self.jobs.get(&task.job).is_some_and(|job| job.record.suspended);
            run.course = if is_suspended || (held && run.course == Course::Suspend) {
                Course::Suspend
            } else {
                Course::Run
            };
            run.yields_to_owner = false;
            self.begin(now, task, run, begun.at);
        }
        self.started(now, id, begun);
        if let Some((task, run)) = self.task_of(begun.run) {
            self.steer(now, task, run);
        }
    }

    pub(super) fn runs_on(&self, id: NodeId) -> Vec<RunId> {
        self.nodes.get(&id).into_iter().flat_map(|node| &node.runs).copied().collect()
    }

    /// Gives up all that a node has, for good.
    pub(super) fn abandon_runs(&mut self, now: Moment, id: NodeId, why: &str) {
        for run in self.runs_on(id) {
            match self.task_of(run) {
                Some((task @ TaskRecord { phase: Phase::Queued { held, .. }, .. }, _)) => {
                    self.set_phase(now, task, Phase::Queued { held, lost: None })
                }
                _ => self.lose(now, id, run, why, false),
            }
        }
    }

    pub(super) fn tell_gpus(&mut self, id: NodeId) {
        if let Some(node) = self.nodes.get(&id).filter(|node| node.has_called()) {
            let gpus = || node.record.traits.gpus.iter();
            let usable = gpus().filter(|gpu| !gpu.is_taken).map(|gpu| gpu.number).collect();
            self.scheduler.set_gpus(id, gpus().map(|gpu| gpu.number).collect(), usable);
        }
    }

    pub(super) fn tell_scheduler(&mut self, id: NodeId) {
        if let Some(node) = self.nodes.get(&id).filter(|node| node.has_called()) {
            self.scheduler.set_bridge(id, node.cluster(), node.in_step, &node.record.waits);
            self.scheduler.set_node(id, node.record.capacity, node.takes_work());
            self.enrol_in_power(id);
        }
    }
}
