//! Other clusters, each of which starts a run after a delay that the scheduler is not told.

use std::collections::BTreeMap;

use dandori_model::bridge::{Cluster, Machines, System};
use dandori_model::{JobId, NodeId, Resources, Size, Span, Wait};
use dandori_schedule::{
    Amount, Class, ClassId, Draw, Fit, Floor, Forwarded, Need, PoolId, Question, Scheduler, Slot,
};
use proptest::prelude::*;

use crate::world::*;

const HOUR: i64 = 3600;

fn machines(count: u32, cpus: u32, gpus: u32) -> Machines {
    Machines { count, cpus, memory: node(cpus).memory, gpus }
}

fn slurm() -> Cluster {
    Cluster { system: System::Slurm, machines: vec![machines(4, 8, 0)], max_time: None, max_nodes: None }
}

#[derive(Clone, Copy)]
struct Run {
    job: usize,
    sent: i64,
    start: i64,
    is_waiting: bool,
}

/// Nodes have the first ids, and bridges the next.
struct Pool {
    scheduler: Scheduler,
    capacities: Vec<Resources>,
    /// What each node really makes a run wait.
    delays: Vec<Option<i64>>,
    now: i64,
    /// Each with the tasks that are in the queue.
    jobs: Vec<Job>,
    runs: BTreeMap<Slot, Run>,
    /// The job, node and moment of each real start.
    starts: Vec<(usize, usize, i64)>,
    sent: u64,
    withdrawn: u64,
}

impl Pool {
    /// The cores of each node, and the cores and delay of each bridge.
    fn new(nodes: &[u32], bridges: &[(u32, i64)]) -> Self {
        let capacities: Vec<_> =
            nodes.iter().chain(bridges.iter().map(|it| &it.0)).map(|&it| node(it)).collect();
        let delays: Vec<_> = nodes.iter().map(|_| None).chain(bridges.iter().map(|it| Some(it.1))).collect();
        let mut scheduler = Scheduler::default();
        for ((id, &capacity), delay) in (0..).map(NodeId).zip(&capacities).zip(&delays) {
            scheduler.set_bridge(id, delay.map(|_| slurm()).as_ref(), true, &[]);
            scheduler.set_node(id, capacity, true);
        }
        let (jobs, runs, starts) = Default::default();
        Self { scheduler, capacities, delays, now: 0, jobs, runs, starts, sent: 0, withdrawn: 0 }
    }

    /// Each bridge has just run one job, as nothing else could.
    fn taught(mut self) -> Self {
        let (count, delays) = (self.delays.len(), self.delays.clone());
        let open = |pool: &mut Self, only: Option<usize>| {
            for id in 0..count {
                pool.scheduler.set_node(
                    NodeId(id as u32),
                    pool.capacities[id],
                    only.is_none_or(|it| it == id),
                );
            }
        };
        let mut bridges: Vec<_> = (0..count).filter(|&id| delays[id].is_some()).collect();
        bridges.sort_by_key(|&id| std::cmp::Reverse(delays[id]));
        for id in bridges {
            open(&mut self, Some(id));
            self.submit(known(0, 1, 60));
            self.finish();
        }
        open(&mut self, None);
        self.sent = 0;
        self
    }

    fn submit(&mut self, job: Job) -> usize {
        self.jobs.push(Job { submit: self.now, ..job });
        self.tell(self.jobs.len() - 1);
        self.jobs.len() - 1
    }

    fn tell(&mut self, id: usize) {
        submit(&mut self.scheduler, id, self.jobs[id]);
    }

    fn held(&self, slot: Slot, job: usize) -> Need {
        let room = self.scheduler.room(slot);
        Need { cpus: room.cpus, memory: Some(room.memory), ..self.jobs[job].need }
    }

    fn step(&mut self) {
        let (now, moment) = (self.now, at(self.now));
        for (slot, run) in self.runs.clone() {
            if run.is_waiting && run.start <= now {
                let held = self.held(slot, run.job);
                self.scheduler.end_wait(slot, moment, true);
                self.scheduler.release(slot);
                self.runs.remove(&slot);
                let slot = self.scheduler.occupy(slot.node, JobId(run.job as u64), held, moment);
                self.runs.insert(slot, Run { is_waiting: false, ..run });
                self.starts.push((run.job, slot.node.0 as usize, now));
            } else if !run.is_waiting && run.start + self.jobs[run.job].seconds <= now {
                self.scheduler.release(slot);
                self.runs.remove(&slot);
            }
        }
        while self.plan() {}
        for (id, capacity) in (0..).zip(&self.capacities) {
            assert!(capacity.covers(self.scheduler.reserved(NodeId(id))), "node {id} is overrun");
        }
        for (id, job) in self.jobs.iter().enumerate() {
            let placed = self.runs.values().filter(|run| run.job == id).count();
            assert!(job.max_running.is_none_or(|cap| placed <= cap as usize));
        }
    }

    /// Says whether any run was taken back.
    fn plan(&mut self) -> bool {
        let (now, moment) = (self.now, at(self.now));
        for start in self.scheduler.plan(moment) {
            let (job, id, mut slot) = (start.job.0 as usize, start.slot.node, start.slot);
            self.jobs[job].tasks -= 1;
            let delay = self.delays[id.0 as usize];
            if delay.is_some() {
                let (held, Job { need, priority, .. }) = (self.held(slot, job), self.jobs[job]);
                self.scheduler.release(slot);
                let run = Forwarded { need, priority, since: moment, is_withdrawn: false };
                slot = self.scheduler.occupy_waiting(id, start.job, held, run, moment);
                self.sent += 1;
            } else {
                self.starts.push((job, id.0 as usize, now));
            }
            self.runs.insert(
                slot,
                Run { job, sent: now, start: now + delay.unwrap_or(0), is_waiting: delay.is_some() },
            );
        }
        let withdrawals = self.scheduler.take_withdrawals();
        for &slot in &withdrawals {
            let run = self.runs.remove(&slot).unwrap_or_else(|| unreachable!("it is no run"));
            assert!(run.is_waiting && run.sent <= now);
            self.scheduler.end_wait(slot, moment, false);
            self.scheduler.release(slot);
            self.jobs[run.job].tasks += 1;
            self.withdrawn += 1;
            self.tell(run.job);
        }
        !withdrawals.is_empty()
    }

    fn next_event(&self) -> Option<i64> {
        let review =
            self.scheduler.next_review().inspect(|&it| assert!(it > at(self.now), "it would never rest"));
        let review = review.map(|review| (review - at(0)).as_seconds().ceil() as i64);
        let change = |run: &Run| run.start + if run.is_waiting { 0 } else { self.jobs[run.job].seconds };
        self.runs.values().map(change).chain(review).min()
    }

    fn pass(&mut self, seconds: i64) {
        let until = self.now + seconds;
        self.step();
        while self.now < until {
            self.now = self.next_event().unwrap_or(until).min(until);
            self.step();
        }
    }

    /// Returns how long it took.
    fn finish(&mut self) -> i64 {
        let from = self.now;
        self.step();
        while !self.runs.is_empty() || self.jobs.iter().any(|job| job.tasks > 0) {
            self.now = self.next_event().unwrap_or_else(|| unreachable!("a job is stuck"));
            assert!(self.now - from < 1000 * HOUR, "a job is stuck");
            self.step();
        }
        self.now - from
    }

    /// How many of the job's tasks each node has run.
    fn spread(&self, job: usize) -> Vec<usize> {
        let on = |node| self.starts.iter().filter(|it| (it.0, it.1) == (job, node)).count();
        (0..self.delays.len()).map(on).collect()
    }

    fn delay(&mut self, id: u32) -> Option<i64> {
        self.pass(1);
        self.scheduler.delay_at(NodeId(id)).map(|delay| delay.as_seconds() as i64)
    }
}

fn sweep(tasks: u64, job: Job) -> Job {
    Job { tasks, ..job }
}

#[test]
fn a_task_fits_a_cluster_only_if_it_fits_its_machines_its_limits_and_the_bridge() {
    let cluster = Cluster {
        machines: vec![machines(3, 8, 0), machines(1, 4, 2)],
        max_time: Some(Span::seconds(HOUR)),
        ..slurm()
    };
    let cores = |need: Need| need.room_behind(&cluster, node(20), Floor::default()).map(|room| room.cpus);
    let need = |cpus| job(0, cpus, HOUR).need;
    assert_eq!([8, 9].map(need).map(cores), [Some(8), None]);
    assert_eq!(cores(job(0, 1, HOUR + 1).need), None);
    assert_eq!([4, 5].map(|cpus| cores(Need { gpus: 2.0.try_into().ok(), ..need(cpus) })), [Some(4), None]);
    assert_eq!([4, 5].map(|nodes| cores(Need { nodes, ..need(4) })), [Some(16), None]);
    assert_eq!(cores(Need { nodes: 3, ..need(8) }), None, "it is more than the bridge may have");
    assert_eq!(cores(Need { exclusive: true, ..need(5) }), Some(8));
    let large = Need { memory: Some(Size::mib(9000)), ..need(1) };
    assert_eq!(cores(large), None);
    let guessed = Need { cpus: 64, guesses_cpus: true, guesses_memory: true, ..large };
    assert_eq!(cores(Need { duration: None, guess: Some(guess(1e6)), ..guessed }), Some(1));
}

#[test]
fn a_free_node_wins_over_a_cluster_unless_it_is_much_slower() {
    for (cpu, spread) in [(1.0, [1, 0]), (0.9, [1, 0]), (0.3, [0, 1])] {
        let mut pool = Pool::new(&[2], &[(8, 1)]).taught();
        pool.scheduler.set_pace(NodeId(0), speed(cpu));
        let job = pool.submit(known(0, 1, 600));
        pool.finish();
        assert_eq!((pool.spread(job), pool.withdrawn), (spread.into(), 0));
    }
}

#[test]
fn a_job_goes_to_a_cluster_only_if_the_backlog_ahead_of_it_outlasts_the_delay() {
    for (backlog, sent) in [(0, 0), (100, 0), (130, 1)] {
        let mut pool = Pool::new(&[2], &[(8, HOUR)]).taught();
        pool.scheduler.set_class(ClassId(1), Class::default());
        pool.scheduler.set_fit(ClassId(1), NodeId(1), Fit::Barred);
        let minute = known(0, 1, 60);
        pool.submit(urgent(sweep(
            2 + backlog,
            Job { need: Need { class: ClassId(1), ..minute.need }, ..minute },
        )));
        pool.submit(minute);
        pool.pass(1);
        assert_eq!(pool.sent, sent, "behind {backlog}");
    }
}

#[test]
fn of_like_jobs_the_first_stay_and_the_last_go() {
    let mut pool = Pool::new(&[2], &[(100, 290)]).taught();
    let jobs: Vec<_> = (0..14).map(|_| pool.submit(known(0, 1, 60))).collect();
    assert_eq!(pool.finish(), 350);
    let gone: Vec<_> = jobs.iter().map(|&job| pool.spread(job)[1]).collect();
    assert_eq!(gone, [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1]);
}

#[test]
fn a_job_of_which_nothing_is_known_overflows_too() {
    let mut pool = Pool::new(&[1], &[(8, 100)]).taught();
    let (first, second) = (pool.submit(unlimited(job(0, 1, HOUR))), pool.submit(unlimited(job(0, 1, 60))));
    pool.pass(90);
    assert_eq!(pool.sent, 0, "the first may yet be short");
    pool.finish();
    assert_eq!([first, second].map(|job| pool.spread(job)), [[1, 0], [0, 1]]);
}

#[test]
fn of_two_clusters_the_quicker_wins() {
    for (delays, spread) in [([600, 30], [0, 3]), ([30, 600], [3, 0])] {
        let mut pool = Pool::new(&[], &delays.map(|delay| (8, delay))).taught();
        let job = pool.submit(sweep(3, known(0, 1, 60)));
        assert_eq!((pool.finish(), pool.spread(job)), (90, spread.into()));
    }
}

#[test]
fn a_sweep_spreads_over_the_nodes_and_all_clusters() {
    for task in [known(0, 1, 100), unlimited(job(0, 1, 100))] {
        let mut pool = Pool::new(&[4], &[(8, 10), (8, 50)]);
        let job = pool.submit(sweep(300, task));
        // Together they finish 4/100 + 8/110 + 8/150 tasks in a second, so 300 in 1,807.
        let seconds = pool.finish();
        assert!(seconds < 2000, "{seconds}");
        assert!(pool.spread(job).iter().all(|&tasks| tasks > 60), "{:?}", pool.spread(job));
    }
}

#[test]
fn the_tail_of_a_sweep_is_taken_back_from_a_queue_that_does_not_move() {
    let mut pool = Pool::new(&[2], &[(8, 100 * HOUR)]);
    let job = pool.submit(sweep(20, known(0, 1, 100)));
    assert_eq!((pool.finish(), pool.spread(job)), (1000, vec![20, 0]));
    assert_eq!((pool.sent, pool.withdrawn), (8, 8));

    let mut pool = Pool::new(&[], &[(8, 100 * HOUR), (8, 20)]);
    let job = pool.submit(sweep(16, known(0, 1, 100)));
    let seconds = pool.finish();
    assert!(seconds < 300, "{seconds}");
    assert_eq!((pool.spread(job), pool.withdrawn), (vec![0, 16], 8));
}

#[test]
fn a_pool_that_is_never_idle_still_takes_back_a_job_that_later_ones_pass() {
    let mut pool = Pool::new(&[1], &[(1, 100 * HOUR)]);
    let [_, stuck, _] = [1, 1, 50].map(|tasks| pool.submit(sweep(tasks, known(0, 1, 100))));
    pool.pass(1000);
    assert_eq!(pool.spread(stuck), [1, 0]);
}

#[test]
fn delays_follow_recent_waits_and_lower_bounds_and_bad_news_fades() {
    let mut pool = Pool::new(&[], &[(8, 600)]);
    assert_eq!(pool.delay(0), None);
    pool.submit(sweep(8, known(0, 1, 60)));
    pool.pass(200);
    assert!(pool.delay(0) > Some(200), "those that wait are lower bounds");
    let next = pool.submit(known(0, 1, 60));
    let question = Question { job: JobId(next as u64), skip: 0 };
    let answers = pool.scheduler.outlook(&[question], Vec::new(), 10).answers(at(pool.now));
    assert!(answers[&question] > at(pool.now + 100 + 60 + 200), "it waits for them, and then there");
    pool.finish();
    assert_eq!(pool.delay(0), Some(600));
    pool.delays[0] = Some(50);
    pool.submit(sweep(5, known(0, 1, 60)));
    pool.finish();
    assert_eq!(pool.delay(0), Some(50));

    let history = pool.scheduler.waits_at(NodeId(0));
    pool.scheduler.remove_node(NodeId(0));
    pool.scheduler.set_bridge(NodeId(0), Some(&slurm()), true, &history);
    assert_eq!(pool.delay(0), Some(50));
    pool.pass(24 * HOUR);
    assert!(pool.delay(0) < Some(10));
}

#[test]
fn a_request_is_expected_to_wait_as_those_of_about_its_size_did() {
    let mut pool = Pool::new(&[], &[(32, 0)]);
    for (delay, job) in [(2000, job(0, 8, 24 * HOUR)), (20, job(0, 1, 60))] {
        pool.delays[0] = Some(delay);
        pool.submit(sweep(3, Job { seconds: 1, ..job }));
        pool.finish();
    }
    for (job, delay) in [(job(0, 4, 12 * HOUR), 2000), (job(0, 2, 300), 20)] {
        let question = Question { job: JobId(9), skip: 0 };
        pool.scheduler.set_waiting(question.job, Some(waiting(9, job)));
        let answers = pool.scheduler.outlook(&[question], Vec::new(), 10).answers(at(pool.now));
        assert_eq!(answers.get(&question), Some(&at(pool.now + delay)));
        let timetable = pool.scheduler.whole_outlook(Vec::new(), 10).timetable(at(pool.now));
        assert_eq!(timetable.stints[0].start, at(pool.now + delay));
    }
}

#[test]
fn a_wide_job_goes_whole_to_one_bridge_and_narrow_ones_do_not_starve_it() {
    let mut pool = Pool::new(&[2], &[(16, 10), (4, 10)]);
    pool.submit(sweep(8, known(0, 1, 100)));
    pool.pass(20);
    let wide = known(0, 8, 100);
    let wide = pool.submit(urgent(Job { need: Need { nodes: 2, ..wide.need }, ..wide }));
    pool.submit(sweep(200, known(0, 1, 70)));
    pool.pass(1);
    assert_eq!(pool.scheduler.reason(JobId(wide as u64)), Some(Wait::BridgeFull));
    pool.pass(110);
    assert_eq!(pool.spread(wide), [0, 1, 0]);
    assert_eq!(pool.scheduler.reserved(NodeId(1)).cpus, 16);
}

#[test]
fn a_run_holds_its_seats_while_it_waits_and_gets_them_in_its_turn() {
    let mut pool = Pool::new(&[2], &[(16, 50)]);
    pool.scheduler.set_pool(PoolId(0), Some(1));
    let draws = vec![Draw { pool: PoolId(0), amount: Amount::Fixed(1) }];
    pool.scheduler.set_class(ClassId(1), Class { draws, ..Class::default() });
    let licensed = |job: Job| Job { need: Need { class: ClassId(1), ..job.need }, ..job };
    let from = pool.submit(licensed(sweep(5, known(0, 1, 100))));
    pool.pass(10);
    let large = pool.submit(urgent(licensed(known(0, 8, 100))));
    pool.finish();
    assert_eq!(pool.starts[..3], [(from, 0, 0), (large, 1, 150), (from, 0, 250)]);
}

proptest! {
    #![proptest_config(seeded(30))]

    /// The pool's own checks hold at every step.
    #[test]
    fn every_task_runs_once_and_none_goes_to_and_fro(
        nodes in prop::collection::vec(1..6_u32, 0..3),
        bridges in prop::collection::vec((8..20_u32, prop_oneof![1..30_i64, 100..5000_i64]), 1..4),
        jobs in prop::collection::vec((0..200_i64, 1..8_u32, 1..400_i64, 1..12_u64, 0..3, prop::option::of(1..4_u32)), 1..10),
    ) {
        let mut pool = Pool::new(&nodes, &bridges);
        for &(pause, cpus, seconds, tasks, kind, max_running) in &jobs {
            let kinds = [job(0, cpus, seconds), known(0, cpus, seconds), unlimited(job(0, cpus, seconds))];
            pool.submit(Job { tasks, max_running, ..kinds[kind as usize] });
            pool.pass(pause);
        }
        pool.finish();
        for (id, job) in jobs.iter().enumerate() {
            prop_assert_eq!(pool.spread(id).iter().sum::<usize>() as u64, job.3);
        }
        let tasks: u64 = jobs.iter().map(|job| job.3).sum();
        prop_assert!(pool.withdrawn <= 3 * tasks, "{} withdrawals for {} tasks", pool.withdrawn, tasks);
    }
}
