//! The engine and the real store, against model agents, under seeded faults and user actions.
#![allow(clippy::unwrap_used, reason = "all of this file is a test")]

mod bridges;
mod power;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use dandori_model::learn::{Estimate, Profile, RunTimes};
use dandori_model::policy::{Definition, License, Queue};
use dandori_model::wire::{
    Assignment, Begun, Captured, Course, Ended, Ending, Exchange, Exit, Gauge, Hello, Order, PROTOCOL,
    Report, Serial, Traits,
};
use dandori_model::{
    Cause, Gpu, JobId, Moment, NodeChange, NodeId, Resources, RunId, Size, Span, State, Submission, Target,
    Usage,
};
use dandori_model::{Dependency, Until};
use dandori_server::engine::{Control, Ends, Engine, Rules, Submitter, TICKS_IN_TIMEOUT};
use dandori_store::{AttemptRecord, Cluster, Store};
use fastrand::Rng;

const CPUS: usize = 2;
const SEATS: u32 = 2;

#[derive(Default)]
struct Agent {
    serial: Serial,
    life: u32,
    in_step: bool,
    /// Steps for which it cannot reach the server.
    cut_off: u32,
    running: BTreeMap<RunId, (Assignment, Course)>,
    /// Those whose program has yet to start, or runs on another node.
    idle: BTreeSet<RunId>,
    held: VecDeque<Assignment>,
    reports: Vec<Report>,
    unacknowledged: BTreeMap<RunId, JobId>,
}

struct World {
    rng: Rng,
    now: Moment,
    engine: Engine,
    store: Store,
    agents: Vec<Agent>,
    /// How often each task really began, and how often it really succeeded.
    runs: BTreeMap<(JobId, u32), (u32, u32)>,
    nodes_fail: bool,
    cancelled: BTreeSet<JobId>,
    requeued: BTreeSet<JobId>,
    licensed: BTreeSet<JobId>,
    /// How many runs on several nodes came as far as their program.
    gathered: u32,
}

fn is_first(task: &Assignment) -> bool {
    task.gang.as_ref().is_none_or(|gang| gang.place == 0)
}

impl Agent {
    fn begin(&mut self, task: Assignment, runs: &mut BTreeMap<(JobId, u32), (u32, u32)>) {
        if !task.steering.is_gathering {
            runs.entry((task.job, task.task.unwrap_or(0))).or_default().0 += 1;
        }
        self.idle.extend(task.steering.is_gathering.then_some(task.run));
        assert_eq!(self.unacknowledged.insert(task.run, task.job), None);
        self.running.insert(task.run, (task, Course::Run));
        assert!(self.running.len() <= CPUS, "the node is overrun");
    }

    fn give_back(&mut self, unwanted: impl Fn(&Self, &Assignment) -> bool) {
        let (back, kept) = self.held.iter().cloned().partition::<VecDeque<_>, _>(|task| unwanted(self, task));
        self.held = kept;
        self.reports.extend(back.iter().map(|task| Report::Returned(task.run)));
    }

    fn give_back_stranded(&mut self) {
        self.give_back(|agent, task| agent.running.values().all(|(other, _)| other.job != task.job));
    }
}

impl World {
    fn commit(&mut self) {
        self.engine.plan(self.now);
        self.store.write(&self.engine.take_changes(self.now)).unwrap();
        self.store.commit().unwrap();
    }

    fn crash_server(&mut self) {
        self.engine = Engine::load(self.now, self.store.load().unwrap(), Rules::default());
        self.agents.iter_mut().for_each(|agent| agent.in_step = false);
    }

    fn end_a_run(&mut self, at: usize) {
        let (agent, now) = (&mut self.agents[at], self.now);
        let can_end = agent.running.iter().filter(|(run, (_, course))| match course {
            Course::Run => !agent.idle.contains(run),
            Course::Suspend => false,
            Course::Stop => true,
        });
        let Some(run) = self.rng.choice(can_end.map(|(&run, _)| run).collect::<Vec<_>>()) else { return };
        let (task, course) = agent.running.remove(&run).unwrap();
        agent.idle.remove(&run);
        let ending = match course {
            Course::Stop => Ending::Stopped(Exit::Signal(15)),
            _ => Ending::Finished(Exit::Code(i32::from(self.rng.u32(..8) == 0))),
        };
        self.runs.entry((task.job, task.task.unwrap_or(0))).or_default().1 +=
            u32::from(ending == Ending::Finished(Exit::Code(0)));
        if let Some(next) =
            agent.held.iter().position(|held| held.job == task.job).and_then(|at| agent.held.remove(at))
        {
            agent.reports.push(Report::Started(Begun { run: next.run, job: next.job, at: now }));
            agent.begin(next, &mut self.runs);
        }
        let usage = Usage { seconds: Span::millis(20), ..Usage::default() };
        let (stdout, stderr) = (Captured::Nothing, Captured::Nothing);
        agent.reports.push(Report::Ended(Ended {
            run,
            started: now,
            ended: now,
            ending,
            usage,
            curve: Default::default(),
            stdout,
            stderr,
        }));
        agent.give_back_stranded();
    }

    fn exchange(&mut self, at: usize, faults: bool) {
        let (agent, node, now) = (&mut self.agents[at], NodeId(at as u32 + 1), self.now);
        if agent.cut_off > 0 {
            agent.in_step = false;
            return;
        }
        let hello = (!agent.in_step).then(|| {
            agent.held.clear();
            let begun = agent.unacknowledged.iter().map(|(&run, &job)| Begun { run, job, at: now }).collect();
            let capacity = Resources { cpus: CPUS as u32, memory: Size::mib(64) };
            Hello {
                version: String::new(),
                life: agent.life.to_string(),
                capacity,
                begun,
                queued: Vec::new(),
            }
        });
        let growing = self.rng.choice(agent.running.keys()).filter(|_| faults && self.rng.u32(..4) == 0);
        let gauge = |&run| Gauge { run, used: Size::mib(self.rng.u64(1..70)), curve: Default::default() };
        let gauges = Vec::from_iter(growing.map(gauge));
        agent.serial.sequence += 1;
        agent.in_step = false;
        let exchange = Exchange {
            watts: None,
            protocol: PROTOCOL,
            serial: agent.serial,
            now,
            hello,
            trouble: None,
            reports: agent.reports.clone(),
            gauges,
            is_out_of_memory: faults && self.rng.u32(..20) == 0,
            survey: None,
            traits: Some(Traits {
                gpus: vec![Gpu { number: 0, model: None, memory: None, is_taken: false }],
                ..Traits::default()
            }),
            ready: agent.idle.iter().copied().collect(),
        };
        let applied = self.engine.exchange(now, node, exchange.clone());
        let fault = if faults { self.rng.u32(..40) } else { u32::MAX };
        if fault == 0 {
            return self.crash_server();
        }
        self.commit();
        let Ok(orders) = applied.map(|()| self.engine.take_orders(node)) else { return };
        match fault {
            1 => return self.crash_server(),
            2 => return,
            3 => {
                assert!(self.engine.exchange(now, node, exchange).is_err(), "a repeated message was applied")
            }
            _ => {}
        }
        self.obey(at, orders);
    }

    fn obey(&mut self, at: usize, orders: Vec<Order>) {
        let agent = &mut self.agents[at];
        agent.in_step = true;
        for report in agent.reports.drain(..) {
            if let Report::Ended(ended) = report {
                agent.unacknowledged.remove(&ended.run);
            }
        }
        for order in orders {
            match order {
                Order::Start(task) => agent.begin(task, &mut self.runs),
                Order::Ahead(task) => agent.held.push_back(task),
                Order::Survey
                | Order::CheckIn
                | Order::Step { .. }
                | Order::Signal { .. }
                | Order::Withdraw(_) => {}
                Order::Sleep(_) | Order::Wake(_) => unreachable!("no node may sleep"),
                Order::Recall(job) => agent.give_back(|_, task| task.job == job),
                Order::Steer { run, steering } => {
                    agent.give_back(|_, task| task.run == run);
                    let going_on = agent.running.get_mut(&run).filter(|(_, course)| *course != Course::Stop);
                    if let Some((task, course)) = going_on {
                        *course = steering.course;
                        if is_first(task)
                            && !steering.is_gathering
                            && *course != Course::Stop
                            && agent.idle.remove(&run)
                        {
                            self.gathered += 1;
                            self.runs.entry((task.job, task.task.unwrap_or(0))).or_default().0 += 1;
                        }
                    }
                }
            }
        }
        agent.give_back_stranded();
        let running = || self.agents.iter().flat_map(|agent| agent.running.values()).map(|(task, _)| task);
        let seats = running().filter(|task| is_first(task) && self.licensed.contains(&task.job)).count();
        assert!(self.nodes_fail || seats <= SEATS as usize, "{seats} seats are in use");
        let on_gpu = self.agents[at]
            .running
            .values()
            .filter(|(task, _)| task.gpus.as_ref().is_some_and(|it| !it.is_empty()));
        assert!(on_gpu.count() <= 1, "two tasks have the same GPU");
    }

    fn submit(&mut self, jobs: u64) {
        let mut submission = serde_json::json!({
            "launch": {"program": {"command": ["x"]}, "folder": "/"},
            "retries": self.rng.u32(..2), "priority": self.rng.i32(0..2), "no_requeue": self.rng.u32(..8) == 0,
        });
        if self.rng.bool() {
            submission["tasks"] =
                serde_json::json!({"array": self.rng.choice(["1-40", "0-60:3%3", "1,5,9"])});
        }
        match self.rng.u32(..10) {
            0 | 1 => submission["request"] = serde_json::json!({"nodes": self.rng.u32(2..=3)}),
            2 => submission["request"] = serde_json::json!({"gpus": 1}),
            3 | 4 => submission["placement"] = serde_json::json!({"queue": "spare"}),
            _ => {}
        }
        if self.rng.u32(..4) == 0 {
            submission["placement"]["licenses"] = serde_json::json!({"solver": 1});
            self.licensed.insert(JobId(jobs + 1));
        }
        let mut ends = Ends::new();
        let (mut after, or) = (Vec::new(), self.rng.bool());
        while jobs > 0 && self.rng.u32(..4) == 0 {
            let other = self.store.job(JobId(self.rng.u64(1..=jobs))).unwrap().unwrap();
            let task = self.rng.choice(self.store.tasks(&other, None, 0, 100).unwrap());
            let task = task.filter(|_| other.is_array && self.rng.bool());
            let target = Target { job: other.id, task: task.map(|task| task.index) };
            let state = task.map_or(other.state, |task| task.phase.state());
            ends.extend(state.is_finished().then_some((target, state)));
            let until = self.rng.choice([None, None, Some(Until::Started), Some(Until::Failed)]).flatten();
            after.push(Dependency { any: self.rng.bool(), until, or, ..Dependency::on(target) });
        }
        submission["after"] = serde_json::json!(after);
        let submission: Submission = serde_json::from_value(submission).unwrap();
        self.engine.submit(
            self.now,
            Submitter { user: "user", account: "user", parent: None },
            &submission,
            &ends,
        );
    }

    /// Guesses are wild, and often more than any node has.
    fn guess(&mut self, job: JobId) {
        let seconds = self.rng.f32() * 2.0 + 0.01;
        let estimate = Estimate {
            seconds: Some(Span::from_seconds(seconds.into())),
            memory: Some(Size::mib(self.rng.u64(1..90))).filter(|_| self.rng.bool()),
            cpus: Some(self.rng.f32() * 3.0),
            ..Estimate::default()
        };
        self.engine.expect(job, Some(Profile { estimate, times: Some(RunTimes([seconds; 10])) }));
    }

    fn meddle(&mut self, jobs: u64) {
        let job = self.store.job(JobId(self.rng.u64(1..=jobs))).unwrap().unwrap();
        let task = self
            .rng
            .choice(self.store.tasks(&job, None, 0, 100).unwrap())
            .filter(|_| job.is_array && self.rng.bool());
        let controls = [Control::Cancel, Control::Hold, Control::Release, Control::Suspend, Control::Resume];
        let control = controls.get(self.rng.usize(..8));
        self.cancelled.extend((control == Some(&Control::Cancel)).then_some(job.id));
        let _ = match control {
            Some(&control) => self.engine.control(
                self.now,
                Target { job: job.id, task: task.map(|task| task.index) },
                control,
            ),
            None if self.rng.u32(..3) == 0 => {
                self.requeued.insert(job.id);
                let target = Target { job: job.id, task: task.map(|task| task.index) };
                self.engine.requeue(self.now, target, self.rng.bool())
            }
            None => match self.store.touched_tasks(job.id, Some(State::Failed), 0, 100).unwrap() {
                failed if failed.is_empty() => Ok(()),
                failed => self.engine.retry(self.now, job, failed, false, &Ends::new()),
            },
        };
    }

    fn step(&mut self, jobs: &mut u64) {
        self.now = self.now + Span::millis(10);
        let at = self.rng.usize(..self.agents.len());
        self.agents[at].cut_off = self.agents[at].cut_off.saturating_sub(1);
        match self.rng.u32(..200) {
            0..4 => {
                self.submit(*jobs);
                *jobs += 1;
            }
            4..12 if *jobs > 0 => self.meddle(*jobs),
            12..14 => {
                let agent = &mut self.agents[at];
                (agent.serial, agent.in_step) =
                    (Serial { session: agent.serial.session + 1, sequence: 0 }, false);
                agent.held.clear();
                agent.reports.retain(|report| matches!(report, Report::Ended(_)));
                self.engine.lose_touch(self.now, NodeId(at as u32 + 1));
            }
            14 if self.nodes_fail => {
                let (life, session) = (self.agents[at].life + 1, self.agents[at].serial.session + 1);
                self.agents[at] = Agent { life, serial: Serial { session, sequence: 0 }, ..Agent::default() };
            }
            15..17 if self.nodes_fail => {
                self.agents[at].cut_off = self.rng.u32(1..30);
                for _ in 0..=TICKS_IN_TIMEOUT {
                    self.engine.tick(self.now);
                    (1..=3)
                        .filter(|&node| node != at as u32 + 1)
                        .for_each(|node| self.engine.heard(self.now, NodeId(node)));
                }
            }
            17..30 if *jobs > 0 => {
                let job = JobId(self.rng.u64(1..=*jobs));
                self.guess(job);
            }
            30 => self.change_node(at, NodeChange::Drain { reason: None, force: true }),
            31..36 => self.change_node(at, NodeChange::Resume),
            36..120 => self.end_a_run(at),
            _ => self.exchange(at, true),
        }
        self.commit();
    }

    fn change_node(&mut self, at: usize, change: NodeChange) {
        self.engine.change_node(self.now, NodeId(at as u32 + 1), change).unwrap();
    }

    fn drain(&mut self, jobs: u64) {
        (0..self.agents.len()).for_each(|at| self.change_node(at, NodeChange::Resume));
        self.agents.iter_mut().for_each(|agent| agent.cut_off = 0);
        for _ in 0..2000 {
            for (job, control) in (1..=jobs).flat_map(|job| [(job, Control::Release), (job, Control::Resume)])
            {
                let _ = self.engine.control(self.now, JobId(job).into(), control);
            }
            for at in 0..self.agents.len() {
                self.end_a_run(at);
                self.exchange(at, false);
            }
            if self.engine.summary().jobs == 0 {
                return;
            }
        }
    }

    /// Each attempt is in the ledger once, whatever was lost, found or forgotten on the way.
    fn check_ledger(&self, jobs: u64) {
        let mut attempts = Vec::new();
        for job in (1..=jobs).map(|id| self.store.job(JobId(id)).unwrap().unwrap()) {
            for task in self.store.tasks(&job, None, 0, 1000).unwrap() {
                attempts.extend((1..=task.attempts).map(|number| (job.id, task.index, number)));
            }
        }
        let booked = self.store.last_runs(usize::MAX).unwrap();
        let mut booked: Vec<_> = booked.iter().map(|ran| (ran.job, ran.task, ran.attempt)).collect();
        booked.sort_unstable();
        assert_eq!(booked, attempts);
    }

    /// Returns how often its tasks were evicted.
    fn check(&self, id: JobId) -> usize {
        let mut evictions = 0;
        let job = self.store.job(id).unwrap().unwrap();
        assert!(job.state.is_finished(), "{job:?}");
        let tasks = self.store.tasks(&job, None, 0, 1000).unwrap();
        for &state in State::ALL {
            assert_eq!(
                tasks.iter().filter(|task| task.phase.state() == state).count() as u64,
                job.tasks.get(state),
                "{job:?}"
            );
        }
        for task in tasks {
            let attempts = self.store.attempts(id, task.index).unwrap();
            let (began, succeeded) = self.runs.get(&(id, task.index)).copied().unwrap_or_default();
            assert!(
                attempts.iter().map(|record| record.attempt.number).eq(1..=task.attempts),
                "{task:?} {attempts:?}"
            );
            let successes =
                attempts.iter().filter(|record| record.attempt.state == State::Succeeded).count() as u32;
            assert_eq!(successes, u32::from(task.phase.state() == State::Succeeded));
            assert!(successes <= succeeded, "a success was made up");
            let was_evicted = |record: &&AttemptRecord| record.attempt.verdict.cause == Some(Cause::Evicted);
            evictions += attempts.iter().filter(was_evicted).count();
            match task.phase.state() {
                State::Cancelled => assert!(self.cancelled.contains(&id), "nobody cancelled {task:?}"),
                State::Failed if !job.no_requeue => {
                    assert_eq!(attempts.last().filter(was_evicted), None, "a guess failed {task:?}");
                }
                _ => {}
            }
            let is_known = began <= task.attempts || self.cancelled.contains(&id);
            assert!(is_known, "{task:?} began {began} times, with no record of some");
            if !self.nodes_fail {
                assert!(attempts.iter().all(|record| record.attempt.verdict.cause != Some(Cause::NodeLost)));
                // A run on several nodes may be stopped before its first node hears that all have gathered.
                let began = if job.request.nodes.is_some() { began.max(task.attempts) } else { began };
                // A requeue takes back a success that has yet to be reported.
                let succeeded = if self.requeued.contains(&id) { successes } else { succeeded };
                assert_eq!(
                    (began, succeeded),
                    (task.attempts, successes),
                    "{task:?} ran with no record of it"
                );
            }
        }
        evictions
    }
}

#[test]
fn every_task_gets_one_result_and_is_repeated_only_for_a_recorded_cause() {
    let (mut evictions, mut gathered) = (0, 0);
    for seed in 0..24 {
        println!("seed {seed}");
        // Thousands of commits, whose syncs would take most of the time on a disk.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let store = Store::open(folder.path(), &Cluster { id: "test".into(), signing_key: [0; 32] }).unwrap();
        let mut world = World {
            rng: Rng::with_seed(seed),
            now: Moment::default(),
            engine: Engine::default(),
            store,
            agents: (0..3).map(|_| Agent::default()).collect(),
            runs: BTreeMap::new(),
            nodes_fail: seed % 2 == 1,
            cancelled: BTreeSet::new(),
            requeued: BTreeSet::new(),
            licensed: BTreeSet::new(),
            gathered: 0,
        };
        ["a", "b", "c"].into_iter().for_each(|name| drop(world.engine.join(name, None)));
        let spare = Queue { name: "spare".into(), preemptible: true, ..Queue::default() };
        for definition in [
            Definition::Queue(spare),
            Definition::License(License { name: "solver".into(), seats: SEATS, probe: None }),
        ] {
            world.engine.define(world.now, definition).unwrap();
        }
        world.commit();
        let mut jobs = 0;
        (0..1500).for_each(|_| world.step(&mut jobs));
        world.drain(jobs);
        world.check_ledger(jobs);
        evictions += (1..=jobs).map(|job| world.check(JobId(job))).sum::<usize>();
        assert!(world.engine.nodes().iter().all(|node| node.reserved == Resources::default()));
        assert_eq!(world.engine.licenses()[0].used, 0);
        gathered += world.gathered;
    }
    assert!(evictions > 20, "only {evictions} evictions were tried");
    assert!(gathered > 100, "only {gathered} runs on several nodes were tried");
}

#[test]
fn a_deposed_server_commits_nothing() {
    let (folder, cluster) =
        (tempfile::tempdir().unwrap(), Cluster { id: "test".into(), signing_key: [0; 32] });
    let mut old = Store::open(folder.path(), &cluster).unwrap();
    let mut new = Store::open(folder.path(), &cluster).unwrap();
    let mut engine = Engine::default();
    engine.join("a", None).unwrap();
    old.write(&engine.take_changes(Moment::default())).unwrap();
    assert!(old.commit().unwrap_err().to_string().contains("another server has taken over"));
    drop(old);
    assert_eq!(new.load().unwrap().nodes, []);
}
