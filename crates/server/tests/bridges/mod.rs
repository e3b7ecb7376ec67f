//! The engine and the real store, against model bridges: scenarios, and seeded faults.

mod faults;
mod scenarios;

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::api::Update;
use dandori_model::bridge::{Cluster, Machines, Queued, Shortage, System};
use dandori_model::learn::{Estimate, Profile, RunTimes};
use dandori_model::wire::{
    Assignment, Begun, Captured, Course, Ended, Ending, Exchange, Exit, Hello, Order, PROTOCOL, Report,
    Serial, Traits,
};
use dandori_model::{
    Cause, JobId, Moment, NodeChange, NodeId, NodeState, Resources, RunId, Size, Span, State, Submission,
    Target, Usage,
};
use dandori_server::engine::{Control, Ends, Engine, Explanation, Rules, Submitter, TICKS_IN_TIMEOUT};
use dandori_store::{JobRecord, Store};
use fastrand::Rng;
use serde_json::{Value, json};

const CPUS: u32 = 8;
const MACHINE: Machines = Machines { count: 3, cpus: 4, memory: Size::mib(4096), gpus: 0 };
const MAX_TIME: Span = Span::seconds(10 * 3600);
const SUCCESS: Ending = Ending::Finished(Exit::Code(0));
const USER: Submitter = Submitter { user: "user", account: "user", parent: None };

#[derive(Default)]
struct Bridge {
    serial: Serial,
    in_step: bool,
    is_cut_off: bool,
    held: Vec<Assignment>,
    waiting: BTreeMap<RunId, Assignment>,
    /// It may start one before it gets round to giving it back.
    withdrawn: BTreeSet<RunId>,
    running: BTreeMap<RunId, Assignment>,
    stopped: BTreeSet<RunId>,
    unacknowledged: BTreeMap<RunId, Begun>,
    reports: Vec<Report>,
}

fn queued(run: RunId) -> Queued {
    Queued { run, id: Some((100 + run.0).to_string()), reason: Some("Priority".into()) }
}

impl Bridge {
    fn enqueue(&mut self, task: Assignment) {
        self.reports.push(Report::Queued(queued(task.run)));
        self.waiting.insert(task.run, task);
    }

    fn give_back(&mut self) {
        let waiting =
            std::mem::take(&mut self.withdrawn).into_iter().filter(|run| self.waiting.remove(run).is_some());
        self.reports.extend(waiting.map(Report::Returned).collect::<Vec<_>>());
        let stranded = self.held.extract_if(.., |held| self.running.values().all(|it| it.job != held.job));
        self.reports.extend(stranded.map(|it| Report::Returned(it.run)));
    }
}

struct World {
    now: Moment,
    engine: Engine,
    store: Store,
    bridges: Vec<Bridge>,
    /// How often each task really began.
    begun: BTreeMap<(JobId, u32), u32>,
    _folder: tempfile::TempDir,
}

impl World {
    fn new(bridges: usize) -> Self {
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let cluster = dandori_store::Cluster { id: "test".into(), signing_key: [0; 32] };
        let mut world = Self {
            now: Moment::default() + Span::seconds(1000),
            engine: Engine::default(),
            store: Store::open(folder.path(), &cluster).unwrap(),
            bridges: (0..bridges).map(|_| Bridge::default()).collect(),
            begun: BTreeMap::new(),
            _folder: folder,
        };
        ["hpc", "grid"][..bridges].iter().for_each(|name| drop(world.engine.join(name, None)));
        world.settle();
        world
    }

    fn commit(&mut self) {
        self.engine.plan(self.now);
        self.store.write(&self.engine.take_changes(self.now)).unwrap();
        self.store.commit().unwrap();
    }

    fn restart_server(&mut self) {
        self.engine = Engine::load(self.now, self.store.load().unwrap(), Rules::default());
        self.bridges.iter_mut().for_each(|bridge| bridge.in_step = false);
    }

    fn exchange(&mut self, at: usize, is_answered: bool) {
        let (bridge, node, now) = (&mut self.bridges[at], NodeId(at as u32 + 1), self.now);
        let was_in_step = std::mem::take(&mut bridge.in_step);
        if bridge.is_cut_off {
            return;
        }
        let hello = (!was_in_step).then(|| {
            bridge.held.clear();
            Hello {
                version: String::new(),
                life: "1".into(),
                capacity: Resources { cpus: CPUS, memory: Size::mib(65_536) },
                begun: bridge.unacknowledged.values().copied().collect(),
                queued: bridge.waiting.keys().copied().map(queued).collect(),
            }
        });
        let cluster = Cluster {
            system: System::Slurm,
            machines: vec![MACHINE],
            max_time: Some(MAX_TIME),
            max_nodes: None,
        };
        bridge.serial.sequence += 1;
        let exchange = Exchange {
            watts: None,
            protocol: PROTOCOL,
            serial: bridge.serial,
            now,
            hello,
            trouble: None,
            reports: bridge.reports.clone(),
            gauges: Vec::new(),
            is_out_of_memory: false,
            survey: None,
            traits: Some(Traits { cluster: Some(Box::new(cluster)), ..Traits::default() }),
            ready: Vec::new(),
        };
        let applied = self.engine.exchange(now, node, exchange);
        self.commit();
        if let Ok(orders) = applied.map(|()| self.engine.take_orders(node, self.bridges[at].serial))
            && is_answered
        {
            self.obey(at, orders);
        }
    }

    fn obey(&mut self, at: usize, orders: Vec<Order>) {
        let bridge = &mut self.bridges[at];
        bridge.in_step = true;
        for report in bridge.reports.drain(..) {
            if let Report::Ended(ended) = report {
                bridge.unacknowledged.remove(&ended.run);
            }
        }
        for order in orders {
            match order {
                Order::Start(task) => {
                    assert!(task.forward.is_some() && task.gang.is_none() && task.gpus.is_none());
                    bridge.enqueue(task);
                }
                Order::Ahead(task) => bridge.held.push(task),
                Order::Recall(_) => unreachable!("it would lose the places of those that wait"),
                Order::Withdraw(run) => {
                    bridge.reports.extend(
                        bridge.held.extract_if(.., |it| it.run == run).map(|_| Report::Returned(run)),
                    );
                    bridge.withdrawn.insert(run);
                }
                Order::Steer { run, steering } => {
                    bridge.reports.extend(
                        bridge.held.extract_if(.., |it| it.run == run).map(|_| Report::Returned(run)),
                    );
                    bridge.stopped.extend((steering.course == Course::Stop).then_some(run));
                }
                _ => {}
            }
        }
    }

    /// Until all sides agree.
    fn settle(&mut self) {
        for at in (0..self.bridges.len()).cycle().take(4 * self.bridges.len()) {
            self.exchange(at, true);
            self.bridges[at].give_back();
        }
    }

    fn begin(&mut self, at: usize, run: RunId) {
        let bridge = &mut self.bridges[at];
        let task = bridge.waiting.remove(&run).unwrap();
        *self.begun.entry((task.job, task.task.unwrap_or(0))).or_default() += 1;
        let begun = Begun { run, job: task.job, at: self.now };
        bridge.reports.push(Report::Started(begun));
        bridge.unacknowledged.insert(run, begun);
        bridge.running.insert(run, task);
    }

    fn end(&mut self, at: usize, run: RunId, ending: Ending) {
        let bridge = &mut self.bridges[at];
        let task = bridge.running.remove(&run).unwrap();
        let ending = if bridge.stopped.remove(&run) { Ending::Stopped(Exit::Signal(15)) } else { ending };
        let usage = Usage { seconds: Span::millis(20), ..Usage::default() };
        bridge.reports.push(ended(run, bridge.unacknowledged[&run].at, self.now, ending, usage));
        if let Some(next) = bridge.held.iter().position(|held| held.job == task.job) {
            let next = bridge.held.remove(next);
            bridge.enqueue(next);
        }
    }

    fn submission(fields: Value) -> Submission {
        let mut submission = json!({"launch": {"program": {"command": ["x"]}, "folder": "/"}});
        submission.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        serde_json::from_value(submission).unwrap()
    }

    fn submit(&mut self, fields: Value) -> JobId {
        let submission = Self::submission(fields);
        self.engine.admit(USER, &submission, &Ends::new()).unwrap();
        self.engine.submit(self.now, USER, &submission, &Ends::new()).0
    }

    fn job(&self, id: JobId) -> JobRecord {
        self.store.job(id).unwrap().unwrap()
    }

    fn explain(&self, id: JobId) -> Explanation {
        self.engine.explain(self.now, &[id.into()], 10).0.remove(0)
    }

    /// The one run that waits on the first bridge.
    fn waiting(&mut self) -> Assignment {
        self.settle();
        assert_eq!(self.bridges[0].waiting.len(), 1);
        self.bridges[0].waiting.values().next().unwrap().clone()
    }

    fn run_to(&mut self, ending: Ending) {
        let run = self.waiting().run;
        self.begin(0, run);
        self.end(0, run, ending);
        self.settle();
    }

    fn pass(&mut self, seconds: i64) {
        self.now = self.now + Span::seconds(seconds);
    }

    /// A node timeout, in which only the bridges that are not cut off call.
    fn time_out(&mut self, seconds: i64) {
        for _ in 0..=TICKS_IN_TIMEOUT {
            self.now = self.now + Span::seconds(seconds).times(f64::from(TICKS_IN_TIMEOUT).recip());
            self.engine.tick(self.now);
            (0..self.bridges.len()).for_each(|at| self.exchange(at, true));
        }
        self.commit();
    }
}

fn ended(run: RunId, started: Moment, ended: Moment, ending: Ending, usage: Usage) -> Report {
    let (stdout, stderr) = (Captured::Nothing, Captured::Nothing);
    Report::Ended(Ended { run, started, ended, ending, usage, curve: Default::default(), stdout, stderr })
}
