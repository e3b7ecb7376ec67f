//! The engine, driven as the server drives it: apply all that waits, plan, commit, and only then answer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use dandori_model::wire::{JobLaunch, Order, Reply, Serial};
use dandori_model::{JobId, Launch, Moment, NodeId, Size, Span};
use dandori_server::engine::{Engine, NotApplied, Rules, TICKS_IN_TIMEOUT};

use crate::disk::Disk;
use crate::network::{Answer, Call, Request};
use crate::weather::Crash;
use crate::world::{Clock, NODE_TIMEOUT, Scene};
use crate::{tally, users};

const RULES: Rules = Rules { share_half_life: Span::seconds(3600), debt_limit: Span::ZERO };

pub struct Server {
    pub engine: Engine,
    pub disk: Disk,
    pub clock: Clock,
    inbox: Vec<(NodeId, Call, Request)>,
    /// The open request of each node's bell, and when it is answered at the latest.
    bells: BTreeMap<NodeId, (Call, Span)>,
    /// Counted apart from the engine, so that it cannot excuse a loss of its own making.
    silent_ticks: BTreeMap<NodeId, u32>,
    next_tick: Span,
    /// Until then it is down, or else paused.
    back_at: Span,
    is_down: bool,
    launch: Launch,
}

impl Server {
    pub fn new(mut disk: Disk, nodes: u32) -> Result<Self> {
        let clock = Clock::default();
        let now = clock.read(Span::ZERO);
        let mut engine = Engine::load(now, disk.load()?, RULES);
        for node in 1..=nodes {
            engine.join(&format!("n{node}"), None)?;
        }
        users::define_policy(&mut engine, now)?;
        disk.commit(&engine.take_changes(now))?;
        Ok(Self {
            engine,
            disk,
            clock,
            inbox: Vec::new(),
            bells: BTreeMap::new(),
            silent_ticks: (1..=nodes).map(|node| (NodeId(node), 0)).collect(),
            next_tick: Span::ZERO,
            back_at: Span::ZERO,
            is_down: false,
            launch: users::launch()?,
        })
    }

    pub fn now(&self, scene: &Scene) -> Moment {
        self.clock.read(scene.elapsed)
    }

    pub fn is_serving(&self, scene: &Scene) -> bool {
        !self.is_down && self.back_at <= scene.elapsed
    }

    pub fn receive(&mut self, scene: &mut Scene, node: NodeId, call: Call, request: Request) {
        if self.is_down {
            scene.answer(node, call, Answer::Failed);
        } else {
            self.inbox.push((node, call, request));
        }
    }

    pub fn step(&mut self, scene: &mut Scene) -> Result<()> {
        self.clock.drift(scene);
        if self.back_at > scene.elapsed {
            return Ok(());
        }
        if scene.strikes(scene.weather.server_pause) {
            self.back_at = scene.elapsed + scene.up_to(NODE_TIMEOUT.times(1.5));
            return Ok(());
        }
        let now = self.now(scene);
        if std::mem::take(&mut self.is_down) {
            self.engine = Engine::load(now, self.disk.load()?, RULES);
            self.silent_ticks.values_mut().for_each(|ticks| *ticks = 0);
        }
        let submitted = users::act(scene, self)?;
        self.tick(scene, now);
        let mut applied = Vec::new();
        for (node, call, request) in std::mem::take(&mut self.inbox) {
            scene.tell(|| format!("the server gets from {node:?} {request:?}"));
            let outcome = match request {
                Request::Exchange(exchange) => {
                    let serial = exchange.serial;
                    Some(self.engine.exchange(now, node, *exchange).map(|()| serial))
                }
                Request::Bell => None,
                Request::HangUp => {
                    self.engine.lose_touch(now, node);
                    continue;
                }
            };
            if outcome.is_none_or(|outcome| outcome.is_ok()) {
                self.silent_ticks.insert(node, 0);
            }
            applied.push((node, call, outcome));
        }
        if let Some(crash) = self.commit(scene, now)? {
            scene.tell(|| format!("the server crashes: {crash:?}"));
            self.crash(scene, applied.into_iter().map(|(node, call, _)| (node, call)));
            return Ok(());
        }
        submitted.into_iter().try_for_each(|job| scene.witness.acknowledged(job))?;
        for (node, call, outcome) in applied {
            match outcome {
                Some(outcome) => {
                    let answer = self.reply(scene, node, outcome);
                    scene.answer(node, call, answer);
                }
                None => self.hold_bell(scene, now, node, call),
            }
        }
        self.ring(scene);
        Ok(())
    }

    fn tick(&mut self, scene: &mut Scene, now: Moment) {
        if self.next_tick > scene.elapsed {
            return;
        }
        self.next_tick = scene.elapsed + (Duration::from(NODE_TIMEOUT) / TICKS_IN_TIMEOUT).into();
        self.engine.tick(now);
        for (&node, ticks) in &mut self.silent_ticks {
            *ticks += 1;
            if *ticks > TICKS_IN_TIMEOUT {
                scene.tell(|| format!("{node:?} is silent past the timeout"));
                scene.witness.forsake(node);
            }
        }
    }

    fn commit(&mut self, scene: &mut Scene, now: Moment) -> Result<Option<Crash>> {
        self.engine.plan(now);
        let changes = self.engine.take_changes(now);
        let is_empty = changes.jobs.is_empty() && changes.tasks.is_empty() && changes.nodes.is_empty();
        let crash = if is_empty { None } else { scene.next_commit() };
        if crash != Some(Crash::BeforeCommit) {
            changes.tasks.values().for_each(|task| scene.tell(|| format!("committed: {task:?}")));
            scene.witness.before_commit(&self.disk, &changes, &mut scene.tally)?;
            self.disk.commit(&changes)?;
            scene.witness.after_commit(&self.disk, &changes)?;
        }
        Ok(crash)
    }

    /// It is also what a failed commit comes to, but for the time that it takes.
    fn crash(&mut self, scene: &mut Scene, waiting: impl Iterator<Item = (NodeId, Call)>) {
        let bells = std::mem::take(&mut self.bells).into_iter().map(|(node, (call, _))| (node, call));
        waiting.chain(bells).for_each(|(node, call)| scene.answer(node, call, Answer::Failed));
        let downtime = if scene.strikes(0.1) { NODE_TIMEOUT.times(1.5) } else { Span::millis(100) };
        (self.is_down, self.back_at) = (true, scene.elapsed + scene.up_to(downtime));
    }

    fn reply(&mut self, scene: &mut Scene, node: NodeId, outcome: Result<Serial, NotApplied>) -> Answer {
        let orders = match outcome {
            Ok(serial) => self.engine.take_orders(node, serial),
            Err(NotApplied::WantsHello) => {
                return Answer::Reply(Reply { wants_hello: true, ..Reply::default() });
            }
            Err(NotApplied::Superseded) => return Answer::Superseded,
        };
        let mut launches = Vec::<Arc<JobLaunch>>::new();
        for order in &orders {
            scene.tell(|| format!("{node:?} is sent {order:?}"));
            let (Order::Start(task) | Order::Ahead(task)) = order else { continue };
            if matches!(order, Order::Ahead(_)) {
                scene.tally.count(tally::HELD_AHEAD);
            }
            if launches.iter().all(|launch| launch.job != task.job) {
                launches.push(Arc::new(self.launch_of(task.job)));
            }
        }
        Answer::Reply(Reply { launches, orders, ..Reply::default() })
    }

    fn launch_of(&self, job: JobId) -> JobLaunch {
        JobLaunch {
            job,
            launch: self.launch.clone(),
            account: String::new(),
            output_limit: Size::ZERO,
            kill_grace: Span::ZERO,
            slurm: None,
            ranks_as: None,
        }
    }

    fn hold_bell(&mut self, scene: &mut Scene, now: Moment, node: NodeId, call: Call) {
        self.engine.heard(now, node);
        let replaced = match self.engine.wants_call(node) {
            true => Some(call),
            false => {
                self.bells.insert(node, (call, scene.elapsed + NODE_TIMEOUT.times(1.0 / 3.0))).map(|it| it.0)
            }
        };
        replaced.into_iter().for_each(|call| scene.answer(node, call, Answer::Bell { ring: true }));
    }

    fn ring(&mut self, scene: &mut Scene) {
        let (rings, elapsed) = (self.engine.take_rings(), scene.elapsed);
        for (node, (call, _)) in
            self.bells.extract_if(.., |node, bell| rings.contains(node) || bell.1 <= elapsed)
        {
            scene.answer(node, call, Answer::Bell { ring: rings.contains(&node) });
        }
    }

    /// What a crash at this moment would leave is what the engine has.
    pub fn check_against_disk(&self) -> Result<()> {
        let unfinished = self.disk.jobs.values().filter(|job| !job.state.is_finished());
        let (mut jobs, mut tasks) = (0, Default::default());
        for job in unfinished {
            ensure!(self.engine.is_unfinished(job.id), "the engine has lost {job:?}");
            (jobs, tasks) = (jobs + 1, job.tasks + tasks);
        }
        let summary = self.engine.summary();
        ensure!(
            (summary.jobs, summary.tasks) == (jobs, tasks),
            "the engine has {summary:?}, and the disk {tasks:?}"
        );
        Ok(())
    }
}
