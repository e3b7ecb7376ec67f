//! One story: a spell of work under faults, and then a calm in which everything must come to its end.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use dandori_model::{Moment, NodeId, Resources, Span};
use fastrand::Rng;

use crate::disk::Disk;
use crate::machine::Machine;
use crate::network::{Message, Network, Packet};
use crate::server::Server;
use crate::tally::{self, Tally};
use crate::weather::{Crash, Weather};
use crate::witness::Witness;

pub const NODE_TIMEOUT: Span = Span::seconds(2);
const LONGEST_STEP: Span = Span::millis(50);
/// Many times what the work of a story takes.
const CALM_STEPS: u32 = 4000;

#[derive(Debug, Clone, Copy)]
pub struct Script {
    pub seed: u64,
    pub steps: u32,
    /// At the commit of this number, beside those that chance brings.
    pub crash: Option<(u64, Crash)>,
    pub has_database: bool,
    pub tells: bool,
}

/// A wall clock.
#[derive(Clone, Copy)]
pub struct Clock {
    at_start: Moment,
}

impl Default for Clock {
    fn default() -> Self {
        Self { at_start: Moment::default() + Span::seconds(1_800_000_000) }
    }
}

impl Clock {
    pub fn read(self, elapsed: Span) -> Moment {
        self.at_start + elapsed
    }

    /// Now and then it jumps, either way and by up to a month.
    pub fn drift(&mut self, scene: &mut Scene) {
        if scene.strikes(scene.weather.clock_jump) {
            scene.tally.count(tally::CLOCK_JUMPS);
            let most = [2, 3600, 30 * 86_400][scene.rng.usize(..3)];
            let jump = scene.up_to(Span::seconds(most));
            self.at_start = if scene.rng.bool() { self.at_start + jump } else { self.at_start - jump };
        }
    }
}

/// What the server and the machines share.
pub struct Scene {
    pub rng: Rng,
    pub weather: Weather,
    pub is_calm: bool,
    /// The true time.
    pub elapsed: Span,
    pub network: Network,
    pub witness: Witness,
    pub tally: Tally,
    script: Script,
    /// Only differences from it are ever used.
    origin: Instant,
}

impl Scene {
    pub fn strikes(&mut self, chance: f32) -> bool {
        self.rng.f32() < chance
    }

    pub fn up_to(&mut self, most: Span) -> Span {
        most.times(self.rng.f64())
    }

    pub fn steady(&self) -> Instant {
        self.origin + Duration::from(self.elapsed)
    }

    pub fn tell(&self, event: impl FnOnce() -> String) {
        if self.script.tells {
            println!("{:.3} {}", self.elapsed.as_seconds(), event());
        }
    }

    /// Says whether the server crashes at it.
    pub fn next_commit(&mut self) -> Option<Crash> {
        let planned = self.script.crash.filter(|&(commit, _)| commit == self.tally.of(tally::COMMITS));
        self.tally.count(tally::COMMITS);
        let by_chance = self.strikes(self.weather.server_crash);
        let side = if self.rng.bool() { Crash::BeforeCommit } else { Crash::AfterCommit };
        planned.map(|(_, crash)| crash).or(by_chance.then_some(side)).inspect(|crash| match crash {
            Crash::BeforeCommit => self.tally.count(tally::CRASHES_BEFORE),
            Crash::AfterCommit => self.tally.count(tally::CRASHES_AFTER),
        })
    }
}

pub struct World {
    scene: Scene,
    server: Server,
    machines: Vec<Machine>,
}

impl World {
    /// Three nodes, and in some stories a bridge.
    pub fn new(script: Script) -> Result<Self> {
        let mut rng = Rng::with_seed(script.seed);
        let nodes = if rng.u32(..3) == 0 { 4 } else { 3 };
        let scene = Scene {
            weather: Weather::draw(&mut rng),
            rng,
            is_calm: false,
            elapsed: Span::ZERO,
            network: Network::default(),
            witness: Witness::default(),
            tally: Tally::default(),
            script,
            origin: Instant::now(),
        };
        let disk = if script.has_database { Disk::with_database()? } else { Disk::default() };
        let machines = (1..=nodes).map(|node| Machine::new(NodeId(node), node == 4)).collect();
        Ok(Self { scene, server: Server::new(disk, nodes)?, machines })
    }

    pub fn play(mut self) -> Result<Tally> {
        self.scene.tally.count(tally::STORIES);
        (0..self.scene.script.steps).try_for_each(|_| self.step())?;
        (self.scene.weather, self.scene.is_calm) = (Weather::default(), true);
        for _ in 0..CALM_STEPS {
            self.step()?;
            let has_ended = self.server.is_serving(&self.scene) && self.server.engine.summary().jobs == 0;
            if has_ended && self.machines.iter().all(Machine::is_at_rest) {
                self.check_end()?;
                return Ok(self.scene.tally);
            }
        }
        let left = self.server.disk.load()?;
        let targets = Vec::from_iter(left.jobs.iter().map(|job| job.id.into()));
        let (reasons, _) = self.server.engine.explain(self.server.now(&self.scene), &targets, 0);
        let waits =
            Vec::from_iter(targets.iter().zip(reasons).map(|(job, it)| (job.to_string(), it.waiting)));
        bail!("the work does not end: {waits:?}; {:?}", left.tasks)
    }

    fn step(&mut self) -> Result<()> {
        let (scene, server) = (&mut self.scene, &mut self.server);
        scene.tally.count(tally::STEPS);
        scene.elapsed = scene.elapsed + scene.up_to(LONGEST_STEP);
        while let Some(Packet { node, call, message }) = scene.next_arrival() {
            match message {
                Message::Up(request) => server.receive(scene, node, call, request),
                Message::Down(answer) => {
                    let machine =
                        self.machines.iter_mut().find(|it| it.id == node).context("no such node")?;
                    machine.receive(scene, call, answer)?;
                }
            }
        }
        server.step(scene)?;
        self.machines.iter_mut().try_for_each(|machine| machine.step(scene))?;
        if server.is_serving(scene) {
            server.check_against_disk()?;
        }
        scene.witness.check_machines(&server.disk, &self.machines)
    }

    fn check_end(&mut self) -> Result<()> {
        let engine = &self.server.engine;
        ensure!(
            engine.nodes().iter().all(|node| node.reserved == Resources::default()),
            "room is still taken"
        );
        ensure!(engine.licenses().iter().all(|license| license.used == 0), "a seat is still taken");
        self.server.disk.load()?;
        self.scene.witness.check_end(&self.server.disk)
    }
}
