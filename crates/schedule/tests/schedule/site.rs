//! A cluster with classes, GPUs, pools and bookings, driven as the server drives it. It keeps books of its own, and
//! checks every start and every preemption against them.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::{Devices, Gpus, JobId, NodeId, Resources, Span, Wait};
use dandori_schedule::{
    Amount, Booking, BookingId, Class, ClassId, Draw, Fetch, Fit, Hindrance, Need, PoolId, Question,
    Scheduler, SiteId, Slot, Start,
};

use crate::world::*;

/// How long a task takes to stop.
pub const GRACE: i64 = 5;

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub nodes: Vec<Machine>,
    pub classes: Vec<Class>,
    /// By class and node.
    pub fits: BTreeMap<(u32, u32), Fit>,
    pub pools: Vec<u64>,
    pub bookings: Vec<Booking>,
    /// By node.
    pub sites: BTreeMap<u32, u32>,
    /// By class.
    pub fetches: BTreeMap<u32, Fetch>,
}

#[derive(Debug, Clone, Copy)]
pub struct Machine {
    pub cpus: u32,
    pub gpus: u32,
    pub speed: f32,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Run {
    pub job: usize,
    pub start: i64,
    pub end: i64,
    pub nodes: Vec<u32>,
    pub devices: Vec<Devices>,
    pub was_stopped: bool,
}

pub struct Site {
    pub scheduler: Scheduler,
    pub runs: Vec<Run>,
    plan: Plan,
    jobs: Vec<Job>,
    /// The tasks of each job that are in the queue.
    queued: Vec<u64>,
    arrivals: BTreeSet<(i64, usize)>,
    /// By their places in `runs`.
    running: BTreeMap<usize, Vec<Slot>>,
    now: i64,
}

pub fn machine(cpus: u32, gpus: u32) -> Machine {
    Machine { cpus, gpus, speed: 1.0 }
}

pub fn plain(cpus: &[u32]) -> Plan {
    Plan { nodes: cpus.iter().map(|&cpus| machine(cpus, 0)).collect(), ..Plan::default() }
}

/// In seconds: the usual time, and those of some sites and nodes.
pub fn fetch(usual: i64, sites: &[(u32, i64)], nodes: &[(u32, i64)]) -> Fetch {
    Fetch {
        usual: Span::seconds(usual),
        sites: sites.iter().map(|&(site, time)| (SiteId(site), Span::seconds(time))).collect(),
        nodes: nodes.iter().map(|&(node, time)| (NodeId(node), Span::seconds(time))).collect(),
    }
}

pub fn drawing(draws: &[(u32, Amount)]) -> Class {
    Class {
        draws: draws.iter().map(|&(pool, amount)| Draw { pool: PoolId(pool), amount }).collect(),
        ..Class::default()
    }
}

pub fn preemptible() -> Class {
    Class { is_preemptible: true, ..Class::default() }
}

pub fn booking(nodes: &[u32], start: i64, end: i64) -> Booking {
    Booking { nodes: nodes.iter().copied().map(NodeId).collect(), start: at(start), end: at(end) }
}

impl Job {
    pub fn of(self, class: u32) -> Self {
        Self { need: Need { class: ClassId(class), ..self.need }, ..self }
    }

    pub fn on(self, nodes: u32) -> Self {
        Self { need: Need { nodes, ..self.need }, ..self }
    }

    pub fn gpus(self, amount: f64) -> Self {
        Self { need: Need { gpus: Gpus::try_from(amount).ok(), ..self.need }, ..self }
    }

    pub fn alone(self) -> Self {
        Self { need: Need { exclusive: true, ..self.need }, ..self }
    }

    pub fn times(self, tasks: u64) -> Self {
        Self { tasks, ..self }
    }
}

impl Plan {
    pub fn class(&self, id: ClassId) -> Class {
        self.classes.get(id.0 as usize).cloned().unwrap_or_default()
    }

    pub fn fit(&self, class: ClassId, node: u32) -> Fit {
        self.fits.get(&(class.0, node)).copied().unwrap_or_default()
    }

    pub fn open(&self, jobs: &[Job]) -> Site {
        let mut scheduler = Scheduler::default();
        for (id, machine) in (0..).map(NodeId).zip(&self.nodes) {
            scheduler.set_node(id, node(machine.cpus), true);
            scheduler.set_gpus(id, (0..machine.gpus).collect(), (0..machine.gpus).collect());
            scheduler.set_pace(id, speed(machine.speed));
        }
        (0..).zip(&self.classes).for_each(|(id, class)| scheduler.set_class(ClassId(id), class.clone()));
        (0..).zip(&self.pools).for_each(|(id, &size)| scheduler.set_pool(PoolId(id), Some(size)));
        (0..).zip(&self.bookings).for_each(|(id, it)| scheduler.set_booking(BookingId(id), Some(it.clone())));
        for (&(class, node), &fit) in &self.fits {
            scheduler.set_fit(ClassId(class), NodeId(node), fit);
        }
        self.sites.iter().for_each(|(&node, &site)| scheduler.set_site(NodeId(node), Some(SiteId(site))));
        self.fetches.iter().for_each(|(&class, it)| scheduler.set_fetch(ClassId(class), Some(it.clone())));
        Site {
            scheduler,
            runs: Vec::new(),
            plan: self.clone(),
            jobs: jobs.to_vec(),
            queued: vec![0; jobs.len()],
            arrivals: jobs.iter().map(|job| job.submit).zip(0..).collect(),
            running: BTreeMap::new(),
            now: -1,
        }
    }

    pub fn play(&self, jobs: &[Job]) -> Site {
        self.open(jobs).until(i64::MAX)
    }

    /// When each job's tasks start.
    pub fn starts(&self, jobs: &[Job]) -> Vec<Vec<i64>> {
        let site = self.play(jobs);
        (0..jobs.len()).map(|job| site.runs_of(job).map(|run| run.start).collect()).collect()
    }
}

impl Site {
    pub fn until(mut self, last: i64) -> Self {
        while let Some(now) = self.next_event().filter(|&now| now <= last) {
            self.step(now);
        }
        self
    }

    pub fn runs_of(&self, job: usize) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.job == job)
    }

    pub fn first(&self, job: usize) -> &Run {
        let runs: Vec<_> = self.runs_of(job).collect();
        assert!(!runs.is_empty(), "job {job} never started");
        runs[0]
    }

    /// Of the job's first task, in order.
    pub fn nodes_of(&self, job: usize) -> Vec<u32> {
        let mut nodes = self.first(job).nodes.clone();
        nodes.sort_unstable();
        nodes
    }

    /// The jobs of the tasks that were stopped.
    pub fn stopped(&self) -> Vec<usize> {
        self.runs.iter().filter(|run| run.was_stopped).map(|run| run.job).collect()
    }

    pub fn reason(&self, job: u64) -> Option<Wait> {
        self.scheduler.reason(JobId(job))
    }

    pub fn hindrance(&self, job: u64) -> Option<Hindrance> {
        self.scheduler.hindrance(JobId(job), at(self.now))
    }

    pub fn expected_start(&self, job: u64) -> Option<i64> {
        let question = Question { job: JobId(job), skip: 0 };
        let answers = self.scheduler.outlook(&[question], Vec::new(), 100).answers(at(self.now));
        answers.get(&question).map(|&start| (start - at(0)).as_seconds() as i64)
    }

    pub fn step(&mut self, now: i64) {
        self.now = now;
        let runs = &self.runs;
        for (run, slots) in self.running.extract_if(.., |&run, _| runs[run].end <= now).collect::<Vec<_>>() {
            slots.into_iter().for_each(|slot| assert!(self.scheduler.release(slot).is_some()));
            self.enqueue(self.runs[run].job, self.runs[run].was_stopped.into());
        }
        for (_, job) in self.arrivals.extract_if(..(now + 1, 0), |_| true).collect::<Vec<_>>() {
            self.enqueue(job, self.jobs[job].tasks);
        }
        for run in self.running.keys().copied().collect::<Vec<_>>() {
            if !self.runs[run].was_stopped && self.is_trespassing(&self.runs[run]) {
                self.stop(run);
            }
        }
        for start in self.scheduler.plan(at(now)) {
            self.begin(start);
        }
        self.preempt();
        self.check_books();
        let is_retrying = self.scheduler.next_review() == Some(at(now + 1));
        let is_new = |run: &Run| run.start == now && self.class_of(run).is_preemptible;
        // A pass cannot preempt what it has just started, and leaves that to the next.
        if !(is_retrying && self.runs.iter().any(is_new)) {
            assert_eq!(self.scheduler.plan(at(now)), [], "a pass left something that could start");
            assert_eq!(self.scheduler.take_preemptions(), [], "it preempted twice for one task");
        }
    }

    fn preempt(&mut self) {
        for slot in self.scheduler.take_preemptions() {
            let named: Vec<_> = self.running.iter().filter(|(_, slots)| slots[0] == slot).collect();
            assert_eq!(named.len(), 1, "{slot:?} is not the first of a running task");
            let run = *named[0].0;
            assert!(self.class_of(&self.runs[run]).is_preemptible && !self.runs[run].was_stopped);
            self.stop(run);
        }
    }

    fn next_event(&self) -> Option<i64> {
        let review =
            self.scheduler.next_review().inspect(|&it| assert!(it > at(self.now), "it would never rest"));
        let moments = self.plan.bookings.iter().map(|booking| booking.start).chain(review);
        let moments = moments.map(|moment| (moment - at(0)).as_seconds().ceil() as i64);
        let ends = self.running.keys().map(|&run| self.runs[run].end);
        moments.filter(|&it| it > self.now).chain(ends).chain(self.arrivals.first().map(|it| it.0)).min()
    }

    fn enqueue(&mut self, job: usize, tasks: u64) {
        self.queued[job] += tasks;
        submit(&mut self.scheduler, job, self.jobs[job].times(self.queued[job]));
    }

    fn begin(&mut self, start: Start) {
        let (job, now) = (start.job.0 as usize, self.now);
        let (slots, devices): (Vec<_>, _) =
            [(start.slot, start.devices)].into_iter().chain(start.others).unzip();
        let nodes = slots.iter().map(|slot| slot.node.0).collect();
        let run =
            Run { job, start: now, end: now + self.jobs[job].seconds, nodes, devices, was_stopped: false };
        self.check_start(&run);
        self.queued[job] -= 1;
        self.running.insert(self.runs.len(), slots);
        self.runs.push(run);
        self.record(self.runs.len() - 1);
    }

    fn stop(&mut self, run: usize) {
        (self.runs[run].was_stopped, self.runs[run].end) = (true, self.now + GRACE);
        self.record(run);
    }

    fn record(&mut self, index: usize) {
        let (run, scheduler) = (&self.runs[index], &mut self.scheduler);
        self.running[&index].iter().for_each(|&slot| assert!(scheduler.release(slot).is_some()));
        let slots = run.nodes.iter().zip(&run.devices).enumerate().map(|(place, (&node, &devices))| {
            let need = Need { devices, is_leaving: run.was_stopped, ..self.jobs[run.job].need };
            let occupy = if place == 0 { Scheduler::occupy } else { Scheduler::occupy_beside };
            occupy(scheduler, NodeId(node), JobId(run.job as u64), need, at(run.start))
        });
        self.running.insert(index, slots.collect());
    }

    fn class_of(&self, run: &Run) -> Class {
        self.plan.class(self.jobs[run.job].need.class)
    }

    fn foreign_bookings(&self, run: &Run) -> Vec<&Booking> {
        let others =
            (0..).zip(&self.plan.bookings).filter(|it| Some(BookingId(it.0)) != self.class_of(run).booking);
        let is_here =
            |booking: &&Booking| run.nodes.iter().any(|&node| booking.nodes.contains(&NodeId(node)));
        others
            .map(|(_, booking)| booking)
            .filter(is_here)
            .filter(|booking| at(self.now) < booking.end)
            .collect()
    }

    fn is_trespassing(&self, run: &Run) -> bool {
        self.foreign_bookings(run).iter().any(|booking| booking.start <= at(self.now))
    }

    fn check_start(&self, run: &Run) {
        let (need, class) = (self.jobs[run.job].need, self.class_of(run));
        assert_eq!(run.nodes.iter().collect::<BTreeSet<_>>().len(), need.nodes as usize, "all or nothing");
        let machines = || run.nodes.iter().map(|&node| self.plan.nodes[node as usize]);
        let fits: Vec<_> = run.nodes.iter().map(|&node| self.plan.fit(need.class, node)).collect();
        assert!(fits.iter().all(|&fit| fit != Fit::Barred && (fit == fits[0] || !class.is_grouped)));
        assert!(!class.wants_like_speed || machines().all(|a| machines().all(|b| a.speed < b.speed * 1.2)));
        for (machine, devices) in machines().zip(&run.devices) {
            assert_eq!(
                devices.len(),
                if need.exclusive { machine.gpus } else { need.gpus.map_or(0, Gpus::devices) }
            );
            assert!(devices.iter().all(|device| device < machine.gpus));
        }
        assert!(!self.is_trespassing(run));
        let longest = need.guess.map(|guess| Span::from_seconds(guess.times.0[9].into()));
        let end = at(run.start) + need.duration.or(longest).unwrap_or(Span::seconds(24 * 3600));
        assert!(
            class.is_preemptible || self.foreign_bookings(run).iter().all(|booking| end <= booking.start)
        );
    }

    fn check_books(&self) {
        let (mut rooms, mut parts, mut seats) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for run in self.running.keys().map(|&run| &self.runs[run]) {
            let need = self.jobs[run.job].need;
            let room = |id: u32| need.room(node(self.plan.nodes[id as usize].cpus));
            let each = need.gpus.filter(|_| !need.exclusive).map_or(Gpus::PARTS, Gpus::parts_of_each);
            for (&id, devices) in run.nodes.iter().zip(&run.devices) {
                rooms.insert(id, rooms.get(&id).copied().unwrap_or(Resources::default()) + room(id));
                devices.iter().for_each(|device| *parts.entry((id, device)).or_insert(0) += each);
            }
            for Draw { pool, amount } in self.class_of(run).draws {
                *seats.entry(pool).or_insert(0) += u64::from(match amount {
                    Amount::Fixed(count) => count,
                    Amount::Cpus => room(run.nodes[0]).cpus * need.nodes,
                    Amount::GpuParts => run.devices[0].len() * each * need.nodes,
                });
            }
        }
        for (id, room) in rooms {
            assert!(node(self.plan.nodes[id as usize].cpus).covers(room));
            assert_eq!(self.scheduler.reserved(NodeId(id)), room);
        }
        assert!(parts.values().all(|&parts| parts <= Gpus::PARTS));
        for (pool, &size) in (0..).map(PoolId).zip(&self.plan.pools) {
            assert_eq!(self.scheduler.pool_used(pool), seats.get(&pool).copied().unwrap_or(0));
            assert!(self.scheduler.pool_used(pool) <= size);
        }
    }
}
