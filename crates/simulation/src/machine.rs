//! A node: an agent with the real book, and the processes that outlive that agent.

mod process;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use dandori_agent::book::{Book, Effect, Now, Profile, Urgency};
use dandori_model::bridge::{Cluster, Machines, System};
use dandori_model::wire::{Ending, Gauge, Traits};
use dandori_model::{Gpu, NodeId, Resources, RunId, Size, Span};

pub use self::process::Process;
use crate::network::{Answer, Call, Request};
use crate::tally;
use crate::world::{Clock, NODE_TIMEOUT, Scene};

pub const CAPACITY: Resources = Resources { cpus: 2, memory: Size::mib(64) };
/// How long an exchange waits for its answer.
pub const PATIENCE: Span = Span::millis(500);
const BACK_OFF: Span = Span::millis(200);

pub struct Machine {
    pub id: NodeId,
    pub is_bridge: bool,
    /// As the spool has them: from their start until the agent is told to forget them.
    pub processes: BTreeMap<RunId, Process>,
    clock: Clock,
    agent: Option<Agent>,
    /// When an agent is started, if there is none.
    back_at: Span,
    session: u64,
    boots: u64,
}

struct Agent {
    book: Book,
    /// The open requests, and when they are given up.
    exchange: Option<(Call, Span)>,
    bell: Option<(Call, Span)>,
}

impl Machine {
    pub fn new(id: NodeId, is_bridge: bool) -> Self {
        let (processes, clock) = (BTreeMap::new(), Clock::default());
        Self { id, is_bridge, processes, clock, agent: None, back_at: Span::ZERO, session: 0, boots: 0 }
    }

    fn now(&self, scene: &Scene) -> Now {
        Now { wall: self.clock.read(scene.elapsed), steady: scene.steady() }
    }

    pub fn is_at_rest(&self) -> bool {
        self.processes.is_empty() && self.agent.as_ref().is_some_and(|agent| agent.book.is_empty())
    }

    pub fn step(&mut self, scene: &mut Scene) -> Result<()> {
        self.clock.drift(scene);
        self.suffer(scene);
        let now = self.now(scene);
        for process in self.processes.values_mut() {
            process.advance(scene, now.wall)?;
        }
        if self.agent.is_none() && self.back_at <= scene.elapsed {
            self.start_agent(now);
        }
        let Some(agent) = &mut self.agent else { return Ok(()) };
        for process in self.processes.values_mut() {
            process.tell(scene, &mut agent.book, now);
        }
        self.sense(scene, now);
        self.carry_out_effects(scene, now)?;
        self.call(scene, now);
        Ok(())
    }

    /// An agent may die with effects that it has not carried out.
    fn suffer(&mut self, scene: &mut Scene) {
        let weather = scene.weather;
        if scene.strikes(weather.partition) {
            scene.cut_off(self.id);
        }
        if scene.strikes(weather.keeper_crash)
            && let Some(process) = scene.rng.choice(self.processes.values_mut())
        {
            let now = self.clock.read(scene.elapsed);
            process.end(scene, now, Ending::Lost { problem: "its keeper was killed".into() });
        }
        // What a bridge has passed on is not on its own machine.
        let reboots = scene.strikes(weather.reboot) && !self.is_bridge;
        if reboots {
            scene.tally.count(tally::REBOOTS);
            self.processes.clear();
            self.boots += 1;
        }
        if reboots || scene.strikes(weather.agent_crash) {
            scene.tell(|| format!("the agent of {:?} dies; rebooted: {reboots}", self.id));
            scene.tally.count(tally::AGENT_CRASHES);
            if self.agent.take().is_some_and(|agent| agent.bell.is_some()) {
                scene.ask(self.id, Request::HangUp);
            }
            let downtime = if scene.strikes(0.2) { NODE_TIMEOUT.times(1.5) } else { Span::millis(200) };
            self.back_at = scene.elapsed + scene.up_to(downtime);
        }
        if reboots {
            scene.witness.rebooted(self.id);
        }
    }

    fn start_agent(&mut self, now: Now) {
        self.session += 1;
        let profile = Profile { session: self.session, life: self.boots.to_string(), capacity: CAPACITY };
        let mut book = Book::new(now, profile, self.processes.values().filter_map(Process::begun));
        self.processes.values_mut().for_each(|process| process.meet(&mut book, now));
        book.set_traits(now, self.traits());
        self.agent = Some(Agent { book, exchange: None, bell: None });
    }

    fn traits(&self) -> Traits {
        if self.is_bridge {
            let machines = vec![Machines { count: 3, cpus: 2, memory: CAPACITY.memory, gpus: 0 }];
            let cluster = Cluster { system: System::Slurm, machines, max_time: None, max_nodes: None };
            return Traits { cluster: Some(Box::new(cluster)), ..Traits::default() };
        }
        Traits {
            gpus: vec![Gpu { number: 0, model: None, memory: None, is_taken: false }],
            ..Traits::default()
        }
    }

    fn sense(&mut self, scene: &mut Scene, now: Now) {
        let Some(Agent { book, .. }) = self.agent.as_mut().filter(|_| !self.is_bridge) else { return };
        if scene.strikes(if book.has_trouble() { 0.05 } else { scene.weather.trouble }) {
            book.set_trouble(now, (!book.has_trouble()).then(|| "Its disk is full.".into()));
        }
        let grows = scene.strikes(scene.weather.growth);
        if grows && let Some(&run) = scene.rng.choice(self.processes.keys()) {
            let gauge = Gauge { run, used: Size::mib(scene.rng.u64(1..70)), curve: Default::default() };
            book.gauged(now, gauge, Urgency::Now);
        }
        book.set_out_of_memory(now, grows && scene.strikes(0.2));
    }

    fn carry_out_effects(&mut self, scene: &mut Scene, now: Now) -> Result<()> {
        let Some(Agent { book, .. }) = &mut self.agent else { return Ok(()) };
        for effect in book.take_effects() {
            match effect {
                Effect::Start(_, assignment) => {
                    let process = Process::start(scene, self.id, assignment, now.wall)?;
                    if let Some(twin) = self.processes.insert(process.assignment.run, process) {
                        bail!("{:?} was begun twice on one node", twin.assignment);
                    }
                }
                Effect::Steer(run, steering) => {
                    self.processes.entry(run).and_modify(|process| process.steer(steering));
                }
                Effect::Withdraw(run) if self.processes.get(&run).is_some_and(Process::is_queued) => {
                    self.processes.remove(&run);
                    book.refused(now, run);
                }
                Effect::Forget(runs) => runs.iter().for_each(|run| _ = self.processes.remove(run)),
                Effect::Sleep(_) => bail!("{:?} is put to sleep, which its owner has not allowed", self.id),
                _ => {}
            }
        }
        Ok(())
    }

    fn call(&mut self, scene: &mut Scene, now: Now) {
        let Some(agent) = &mut self.agent else { return };
        let is_overdue =
            |request: Option<(Call, Span)>| request.is_some_and(|(_, until)| until <= scene.elapsed);
        match [agent.exchange, agent.bell].map(is_overdue) {
            [true, _] => agent.exchange_failed(scene, now),
            [_, true] => agent.bell_ended(now, scene.up_to(BACK_OFF)),
            _ => {}
        }
        if let Some(exchange) = agent.book.exchange(now) {
            let call = scene.ask(self.id, Request::Exchange(Box::new(exchange)));
            agent.exchange = Some((call, scene.elapsed + PATIENCE));
        }
    }

    pub fn receive(&mut self, scene: &mut Scene, call: Call, answer: Answer) -> Result<()> {
        let now = self.now(scene);
        let Some(agent) = &mut self.agent else { return Ok(()) };
        let [is_exchange, is_bell] = [agent.exchange, agent.bell].map(|it| it.is_some_and(|it| it.0 == call));
        match answer {
            _ if !is_exchange && !is_bell => {}
            Answer::Superseded => bail!("the only agent of {:?} is turned away as a copy", self.id),
            Answer::Reply(reply) => {
                scene.tell(|| format!("{:?} gets its reply", self.id));
                agent.exchange = None;
                if !reply.wants_hello && agent.bell.is_none() {
                    agent.listen(scene, self.id);
                }
                agent.book.replied(now, reply);
            }
            Answer::Bell { ring: true } => agent.bell_ended(now, Span::ZERO),
            Answer::Bell { ring: false } => agent.listen(scene, self.id),
            Answer::Failed if is_bell => agent.bell_ended(now, scene.up_to(BACK_OFF)),
            Answer::Failed => agent.exchange_failed(scene, now),
        }
        Ok(())
    }
}

impl Agent {
    fn listen(&mut self, scene: &mut Scene, node: NodeId) {
        self.bell =
            Some((scene.ask(node, Request::Bell), scene.elapsed + NODE_TIMEOUT.times(1.0 / 3.0) + PATIENCE));
    }

    fn bell_ended(&mut self, now: Now, pause: Span) {
        self.bell = None;
        self.book.rung(now, Duration::from(pause));
    }

    fn exchange_failed(&mut self, scene: &mut Scene, now: Now) {
        (self.exchange, self.bell) = (None, None);
        self.book.failed(now, scene.up_to(BACK_OFF).into());
    }
}
