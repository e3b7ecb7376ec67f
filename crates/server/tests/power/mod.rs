//! Machines that sleep and a provider that fails, against the engine, with crashes of the server at any step.

use std::collections::BTreeMap;

use dandori_model::policy::Definition;
use dandori_model::power::{Doze, Pool, PowerChange, Sleep, Wake};
use dandori_model::wire::{
    Begun, Captured, Ended, Ending, Exchange, Exit, Hello, Order, PROTOCOL, Report, Serial, Traits,
};
use dandori_model::{JobId, Moment, NodeChange, NodeId, Resources, RunId, Size, Span, State, Usage};
use dandori_power::{Creation, Listed};
use dandori_server::engine::{Ends, Engine, Errand, Rules, Submitter};
use dandori_store::{Cluster, Store};
use fastrand::Rng;

const STEP: Span = Span::seconds(5);
const CAP: u32 = 3;
const PRICE: f64 = 1.0;
const SIZE: Resources = Resources { cpus: 2, memory: Size::mib(64) };

#[derive(Default)]
struct Machine {
    node: Option<NodeId>,
    /// Of a cloud instance.
    tag: Option<String>,
    may_sleep: bool,
    /// `None` while it is off.
    up_at: Option<Moment>,
    serial: Serial,
    in_step: bool,
    attempt: Option<(Moment, Doze)>,
    /// With when each ends.
    runs: BTreeMap<RunId, (Begun, Moment)>,
}

#[derive(Default)]
struct Counts {
    sleeps: u32,
    instances: u32,
}

struct World {
    rng: Rng,
    now: Moment,
    engine: Engine,
    store: Store,
    machines: Vec<Machine>,
    has_faults: bool,
    rent: f64,
    counts: Counts,
}

impl World {
    fn is_unlucky(&mut self, odds: u32) -> bool {
        self.has_faults && self.rng.u32(..odds) == 0
    }

    /// Says whether the server has lived to act on it.
    fn commit(&mut self) -> bool {
        self.engine.plan(self.now);
        if !self.is_unlucky(400) {
            self.store.write(&self.engine.take_changes(self.now)).unwrap();
            self.store.commit().unwrap();
            if !self.is_unlucky(400) {
                return true;
            }
        }
        self.crash();
        false
    }

    fn crash(&mut self) {
        self.engine = Engine::load(self.now, self.store.load().unwrap(), Rules::default());
        self.machines.iter_mut().for_each(|machine| machine.in_step = false);
    }

    fn exchange(&mut self, at: usize) {
        let (now, machine) = (self.now, &mut self.machines[at]);
        let Some(node) = machine.node.filter(|_| machine.up_at.is_some_and(|at| at <= now)) else { return };
        if let Some(tag) = machine.tag.as_ref().filter(|_| machine.serial.sequence == 0)
            && self.engine.admit_instance(node, tag).is_none()
        {
            return;
        }
        machine.serial.sequence += 1;
        let ended = |(begun, end): &(Begun, Moment)| {
            let (ending, stdout, stderr) =
                (Ending::Finished(Exit::Code(0)), Captured::Nothing, Captured::Nothing);
            let (run, usage) = (begun.run, Usage { seconds: *end - begun.at, ..Usage::default() });
            Report::Ended(Ended {
                run,
                started: begun.at,
                ended: *end,
                ending,
                usage,
                curve: Default::default(),
                stdout,
                stderr,
            })
        };
        let sleep = Sleep { after: Span::seconds(60), hindrance: None, attempt: machine.attempt.clone() };
        let exchange = Exchange {
            protocol: PROTOCOL,
            serial: machine.serial,
            now,
            hello: (!std::mem::take(&mut machine.in_step)).then(|| Hello {
                version: String::new(),
                life: machine.serial.session.to_string(),
                capacity: SIZE,
                begun: machine.runs.values().map(|it| it.0).collect(),
                queued: Vec::new(),
            }),
            trouble: None,
            reports: machine.runs.values().filter(|it| it.1 <= now).map(ended).collect(),
            gauges: Vec::new(),
            is_out_of_memory: false,
            survey: None,
            traits: Some(Traits { sleep: machine.may_sleep.then(|| Box::new(sleep)), ..Traits::default() }),
            ready: Vec::new(),
            watts: None,
        };
        let serial = exchange.serial;
        let applied = self.engine.exchange(now, node, exchange);
        if self.commit() && applied.is_ok() {
            let orders = self.engine.take_orders(node, serial);
            if !self.is_unlucky(30) {
                self.obey(at, orders);
            }
        }
    }

    fn obey(&mut self, at: usize, orders: Vec<Order>) {
        let (declines, now, machine) = (self.is_unlucky(4), self.now, &mut self.machines[at]);
        machine.in_step = true;
        machine.runs.retain(|_, run| run.1 > now);
        let is_going = |machine: &Machine| machine.attempt.as_ref().is_some_and(|it| it.1.is_under_way());
        let was_going = is_going(machine);
        for order in orders {
            match order {
                Order::Start(task) => {
                    assert!(!is_going(machine), "a machine that is going to sleep got a task");
                    let begun = Begun { run: task.run, job: task.job, at: now };
                    machine.runs.insert(task.run, (begun, now + Span::seconds(self.rng.i64(10..200))));
                }
                Order::Sleep(order) => {
                    assert!(machine.may_sleep && machine.runs.is_empty(), "it may not sleep");
                    machine.attempt =
                        Some((order, if declines { Doze::Declined("in use".into()) } else { Doze::Going }));
                }
                _ => {}
            }
        }
        if was_going {
            (machine.up_at, machine.attempt, machine.in_step) = (None, None, false);
            self.counts.sleeps += 1;
            self.engine.lose_touch(now, machine.node.unwrap());
        }
    }

    /// Says whether the server is still there.
    fn run(&mut self, errand: Errand) -> bool {
        let (now, fails, is_heard) = (self.now, self.is_unlucky(5), !self.is_unlucky(10));
        let outcome = if fails { Err("no".to_owned()) } else { Ok(()) };
        let up_at = Some(now + Span::seconds(self.rng.i64(20..40)));
        match errand {
            Errand::Wake { node, .. } => {
                let machine = self.machines.iter_mut().find(|it| it.node == Some(node)).unwrap();
                if machine.up_at.is_none() && !fails {
                    (machine.up_at, machine.serial.session) = (up_at, machine.serial.session + 1);
                }
                self.engine.signalled(now, node, outcome);
            }
            Errand::Create { node, tag, .. } => {
                let why = "no".to_owned();
                let failures =
                    [Creation::Refused(why.clone()), Creation::Failed(why.clone()), Creation::Unknown(why)];
                let creation =
                    self.rng.choice(failures).filter(|_| fails).unwrap_or(Creation::Made(Some(tag.clone())));
                if !fails || (self.rng.bool() && !matches!(creation, Creation::Refused(_))) {
                    self.counts.instances += 1;
                    let (up_at, serial) = (
                        up_at.filter(|_| !self.is_unlucky(8)),
                        Serial { session: self.counts.instances.into(), sequence: 0 },
                    );
                    self.machines.push(Machine {
                        node: Some(node),
                        tag: Some(tag.clone()),
                        up_at,
                        serial,
                        ..Machine::default()
                    });
                }
                self.engine.created(now, node, &tag, creation);
            }
            Errand::Destroy { pool, node, tag, .. } => {
                self.machines.retain(|it| fails || it.tag.as_ref() != Some(&tag));
                self.engine.destroyed(now, &pool.name, node, &tag, outcome);
            }
            Errand::List { pool } => {
                let listed =
                    |tag: String| Listed { id: Some(tag.clone()), tag, fate: None, is_destroyed: false };
                let all = self.machines.iter().filter_map(|it| it.tag.clone()).map(listed).collect();
                self.engine.listed(now, &pool.name, outcome.map(|()| all));
            }
        }
        if !is_heard {
            self.crash();
        }
        is_heard && self.commit()
    }

    fn instances(&self) -> u32 {
        self.machines.iter().filter(|it| it.tag.is_some()).count() as u32
    }

    fn step(&mut self) {
        self.now = self.now + STEP;
        self.rent += f64::from(self.instances()) * PRICE * STEP.as_seconds() / 3600.0;
        (0..self.machines.len()).for_each(|at| self.exchange(at));
        if self.is_unlucky(100)
            && let Some(taken) = self.machines.pop_if(|it| it.tag.is_some())
        {
            self.engine.lose_touch(self.now, taken.node.unwrap());
        }
        self.engine.tick(self.now);
        let wanted = self.engine.power_trial(self.now).map(|trial| trial.run(self.now)).unwrap_or_default();
        let (errands, _) = self.engine.review_power(self.now, wanted);
        if self.commit() {
            errands.into_iter().all(|errand| self.run(errand));
        }
        assert!(self.instances() <= CAP, "the pool is over its cap");
    }

    fn submit(&mut self) {
        let tasks = format!("1-{}", self.rng.u32(1..15));
        let launch = serde_json::json!({"program": {"command": ["x"]}, "folder": "/"});
        let request = serde_json::json!({"cpus": self.rng.u32(1..=2), "time": 300});
        let submission = serde_json::json!({"launch": launch, "tasks": {"array": tasks}, "request": request});
        let submitter = Submitter { user: "user", account: "user", parent: None };
        self.engine.submit(self.now, submitter, &serde_json::from_value(submission).unwrap(), &Ends::new());
        self.settle();
    }

    fn settle(&mut self) {
        let had_faults = std::mem::take(&mut self.has_faults);
        self.commit();
        self.has_faults = had_faults;
    }
}

#[test]
fn all_work_is_done_within_the_caps_and_then_everything_is_off() {
    let mut counts = Counts::default();
    for seed in 0..8 {
        let (folder, cluster) =
            (tempfile::tempdir().unwrap(), Cluster { id: "test".into(), signing_key: [0; 32] });
        let (store, now) =
            (Store::open(folder.path(), &cluster).unwrap(), Moment::from_micros(0) + Span::seconds(86_400));
        let (rng, engine, machines) = (Rng::with_seed(seed), Engine::default(), Vec::new());
        let mut world = World { rng, now, engine, store, machines, has_faults: true, rent: 0.0, counts };
        for (name, may_sleep) in [("a", true), ("b", true), ("c", seed % 2 == 0)] {
            let node = world.engine.join(name, None).unwrap();
            let wake = PowerChange { wake: Some(Wake::Command("on".into())), ..PowerChange::default() };
            world.engine.change_node(now, node, NodeChange::Power(wake)).unwrap();
            world.machines.push(Machine {
                node: Some(node),
                may_sleep,
                up_at: Some(now),
                ..Machine::default()
            });
        }
        let max_spend = if seed < 4 { 100.0 } else { 0.4 };
        let pool = serde_json::json!({
            "name": "sky", "max_instances": CAP, "max_spend": max_spend, "price": PRICE, "cpus": SIZE.cpus, "memory": SIZE.memory,
            "idle": 30, "boot_time": 30, "shared_folders": true, "spot": true,
            "create_command": ":", "destroy_command": ":", "list_command": ":",
        });
        world
            .engine
            .define(now, Definition::Pool(Box::new(serde_json::from_value::<Pool>(pool).unwrap())))
            .unwrap();
        world.settle();

        let mut jobs = 0;
        for step in 0..600 {
            if step % 200 < 60 && world.rng.u32(..12) == 0 {
                world.submit();
                jobs += 1;
            }
            world.step();
        }
        world.has_faults = false;
        let is_off = |world: &World| {
            world.machines.iter().all(|it| it.tag.is_none() && (it.up_at.is_none() || !it.may_sleep))
        };
        let is_done = |world: &World| {
            (1..=jobs).all(|job| world.store.job(JobId(job)).unwrap().unwrap().state == State::Succeeded)
        };
        let ends = (0..4000).any(|_| {
            world.step();
            is_off(&world) && is_done(&world)
        });
        assert!(ends, "seed {seed}: {:#?}", world.engine.power_status(world.now));
        // A provider that refuses to destroy goes on charging.
        assert!(world.rent <= max_spend + 0.05, "seed {seed}: {} was spent", world.rent);
        counts = world.counts;
    }
    assert!(
        counts.sleeps > 20 && counts.instances > 20,
        "{} sleeps and {} instances were tried",
        counts.sleeps,
        counts.instances
    );
}
