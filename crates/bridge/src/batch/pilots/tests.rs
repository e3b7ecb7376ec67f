//! The policy against a model cluster.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const STEP: Duration = Duration::from_millis(250);

/// What the cluster does with a pilot.
#[derive(Debug, Clone, Copy)]
enum Luck {
    StartsAfter(u64),
    DiesAfter(u64),
    Rejected,
}

struct Model {
    policy: Pilots,
    now: Instant,
    lucks: Vec<Luck>,
    runs: BTreeMap<RunId, (Need, Duration)>,
    pilots: BTreeMap<PilotId, Flight>,
    submitted: Vec<Shape>,
    fed: BTreeSet<RunId>,
    forwarded: BTreeSet<RunId>,
}

struct Flight {
    shape: Shape,
    luck: Luck,
    submitted: Instant,
    started: Option<Instant>,
    /// With when each ends, once it has begun.
    runs: Vec<(RunId, Option<Instant>)>,
}

fn terms(most: usize, cpus: u32, longest_lease: Option<Span>) -> Terms {
    let machines = vec![Machines { count: 10, cpus, memory: Size::mib(1024 * u64::from(cpus)), gpus: 0 }];
    Terms { most, idle: Duration::from_secs(20), machines, longest_lease }
}

fn need(job: u64, expected: Option<i64>) -> Need {
    let expected = expected.map(Span::seconds);
    Need { job: JobId(job), cpus: 1, memory: None, time: None, expected, followers: 0 }
}

impl Model {
    fn new(terms: Terms, lucks: &[Luck]) -> Self {
        Self {
            policy: Pilots::new(terms, 1),
            now: Instant::now(),
            lucks: lucks.into(),
            runs: BTreeMap::new(),
            pilots: BTreeMap::new(),
            submitted: Vec::new(),
            fed: BTreeSet::new(),
            forwarded: BTreeSet::new(),
        }
    }

    fn offer(&mut self, count: u64, need: Need, seconds: u64) {
        for followers in (0..count).rev() {
            let (run, need) = (RunId(self.runs.len() as u64), Need { followers, ..need });
            self.runs.insert(run, (need, Duration::from_secs(seconds)));
            if !self.policy.offer(self.now, run, need) {
                self.forwarded.insert(run);
            }
        }
    }

    fn step(&mut self, step: Duration) {
        self.now += step;
        let (now, policy, runs) = (self.now, &mut self.policy, &self.runs);
        self.pilots.retain(|&id, flight| {
            let (age, lease) = ((now - flight.submitted).as_secs(), Duration::from(flight.shape.lease));
            let parting = match flight.luck {
                Luck::Rejected => Some(Parting::Rejected),
                Luck::DiesAfter(life) if age >= life => Some(Parting::Died),
                Luck::StartsAfter(wait) if age < wait => return true,
                _ => flight.started.filter(|at| now - *at >= lease).map(|_| Parting::Orderly),
            };
            if let Some(parting) = parting {
                policy.parted(now, id, parting);
                return false;
            }
            if flight.started.is_none() {
                flight.started = Some(now);
                policy.started(now, id, Span::ZERO);
            }
            for (run, _) in flight.runs.extract_if(.., |(_, ends)| ends.is_some_and(|at| at <= now)) {
                policy.left(now, id, run, Some(runs[&run].1));
            }
            let mut cpus = 0;
            for (run, ends) in &mut flight.runs {
                cpus += runs[run].0.cpus;
                if ends.is_none() && cpus <= flight.shape.cpus {
                    *ends = Some(now + runs[run].1);
                    policy.began(now, id, *run);
                }
            }
            true
        });
        self.policy.decide(now).into_iter().for_each(|decision| self.check(decision));
        assert!(self.pilots.len() <= 2 * self.policy.terms.most);
    }

    fn check(&mut self, decision: Decision) {
        match decision {
            Decision::Forward(run) => assert!(self.forwarded.insert(run) && !self.fed.contains(&run)),
            Decision::Submit(id, shape) => {
                let (terms, machine) = (&self.policy.terms, self.policy.terms.machines[0]);
                assert!((1..=machine.cpus).contains(&shape.cpus) && shape.memory < Some(machine.memory));
                assert!(shape.lease <= terms.longest_lease.unwrap_or(Span::MAX));
                let fits = |need: &Need| need.cpus <= shape.cpus && need.memory <= shape.memory;
                assert!(self.policy.waiting().any(|run| fits(&self.runs[&run].0)), "nothing waits for it");
                let luck = self.lucks[self.submitted.len() % self.lucks.len()];
                let flight = Flight { shape, luck, submitted: self.now, started: None, runs: Vec::new() };
                assert!(self.pilots.insert(id, flight).is_none());
                self.submitted.push(shape);
            }
            Decision::Feed(id, run) => {
                let (flight, need) = (self.pilots.get_mut(&id).unwrap(), self.runs[&run].0);
                let left = flight.shape.lease - (self.now - flight.started.unwrap()).into();
                assert!(need.cpus <= flight.shape.cpus && need.memory <= flight.shape.memory);
                assert!(need.time.is_none_or(|time| time <= left));
                assert!(self.fed.insert(run) && !self.forwarded.contains(&run));
                flight.runs.push((run, None));
            }
            Decision::Release(id) => assert!(self.pilots.remove(&id).unwrap().runs.is_empty()),
        }
    }

    /// Returns how long it took.
    fn settle(&mut self) -> Duration {
        let start = self.now;
        while self.policy.waiting().next().is_some() || !self.pilots.is_empty() {
            assert!(self.policy.deadline().is_some() && self.now - start < Duration::from_secs(500_000));
            self.step(STEP.max((self.now - start) / 50));
        }
        assert_eq!(self.fed.len() + self.forwarded.len(), self.runs.len());
        self.now - start
    }

    fn sizes(&self) -> Vec<u32> {
        self.submitted.iter().map(|shape| shape.cpus).collect()
    }
}

#[test]
fn a_sweep_gets_a_few_pilots_of_which_the_first_is_small() {
    let mut model = Model::new(terms(4, 64, None), &[Luck::StartsAfter(2)]);
    model.offer(1000, need(1, None), 3);
    assert!(model.settle() < Duration::from_secs(60));
    assert_eq!(
        (model.sizes(), model.fed.len()),
        (vec![8, 32, 32, 64, 64], 1000),
        "the last replaces the first"
    );
}

#[test]
fn few_long_or_unfitting_runs_get_no_pilot() {
    let mut model = Model::new(terms(4, 8, Some(Span::seconds(3600))), &[Luck::StartsAfter(0)]);
    model.offer(3, need(1, Some(1)), 1);
    model.offer(100, need(2, Some(1000)), 1000);
    model.offer(100, Need { cpus: 9, ..need(3, Some(1)) }, 1);
    model.offer(100, Need { memory: Some(Size::mib(9000)), ..need(4, Some(1)) }, 1);
    model.offer(100, Need { time: Some(Span::seconds(3500)), ..need(5, Some(1)) }, 1);
    model.settle();
    assert_eq!((model.sizes(), model.forwarded.len()), (vec![], 403));
}

#[test]
fn short_jobs_that_trickle_in_get_a_pilot_and_a_flood_gets_larger_ones() {
    let mut model = Model::new(terms(1, 64, None), &[Luck::StartsAfter(0)]);
    for job in 0..20 {
        model.offer(1, need(job, Some(0)), 0);
        (0..4).for_each(|_| model.step(STEP));
    }
    assert_eq!((model.forwarded.len(), model.fed.len(), model.submitted.len()), (7, 13, 1));
    model.offer(1000, need(99, Some(5)), 5);
    model.settle();
    assert_eq!(model.sizes(), [1, 64]);
}

#[test]
fn pilots_that_are_rejected_or_die_give_way_to_forwarding() {
    for luck in [Luck::Rejected, Luck::DiesAfter(0)] {
        let mut model = Model::new(terms(4, 8, None), &[luck]);
        model.offer(100, need(1, None), 1);
        model.settle();
        assert_eq!((model.submitted.len(), model.forwarded.len()), (4, 100));
    }
}

#[test]
fn queued_pilots_go_with_the_demand() {
    let mut model = Model::new(terms(4, 8, None), &[Luck::StartsAfter(u64::MAX)]);
    model.offer(100, need(1, None), 1);
    (0..400).for_each(|_| model.step(STEP));
    assert_eq!((model.pilots.len(), model.submitted.len()), (4, 4));
    assert!((0..100).all(|run| model.policy.withdraw(RunId(run))));
    (0..100).for_each(|_| model.step(STEP));
    assert!(model.pilots.is_empty());
}

#[test]
fn tasks_that_turn_out_to_be_long_get_jobs_of_their_own() {
    let mut model = Model::new(terms(2, 8, None), &[Luck::StartsAfter(0)]);
    model.offer(100, need(1, None), 3600);
    model.settle();
    assert_eq!(model.fed.len() as u32, model.sizes().iter().sum::<u32>());
}

fn any_sweep() -> impl Strategy<Value = (u64, Need, u64, u32)> {
    let amounts = (1..6_u32, prop::option::of(1..6000_u64), prop::option::of(1..4000_i64));
    (1..40_u64, 0..4_u64, amounts, prop::option::of(0..150_i64), 0..200_u64, 0..40_u32).prop_map(
        |(count, job, (cpus, memory, time), expected, seconds, pause)| {
            let (memory, time) = (memory.map(Size::mib), time.map(Span::seconds));
            (count, Need { cpus, memory, time, ..need(job, expected) }, seconds, pause)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_run_goes_once_to_a_place_that_fits_and_no_pilot_stays(
        (most, cpus, longest) in (0..5_usize, 1..20_u32, prop::option::of(20..5000_i64)),
        sweeps in prop::collection::vec(any_sweep(), 1..6),
        lucks in prop::collection::vec(prop_oneof![
            6 => (0..300_u64).prop_map(Luck::StartsAfter),
            2 => (0..100_u64).prop_map(Luck::DiesAfter),
            1 => Just(Luck::Rejected),
        ], 1..6),
    ) {
        let mut model = Model::new(terms(most, cpus, longest.map(Span::seconds)), &lucks);
        for (count, need, seconds, pause) in sweeps {
            model.offer(count, need, seconds);
            (0..pause).for_each(|_| model.step(STEP));
        }
        model.settle();
    }
}

#[test]
fn five_minutes_of_tasks_on_one_minute_pilots_are_never_cut_short() {
    let mut model = Model::new(terms(1, 1, Some(Span::seconds(60))), &[Luck::StartsAfter(0)]);
    model.offer(100, Need { time: Some(Span::seconds(5)), ..need(1, Some(3)) }, 3);
    for _ in 0..4000 {
        model.step(STEP);
        for flight in model.pilots.values() {
            let Some(started) = flight.started else { continue };
            let expiry = started + Duration::from(flight.shape.lease);
            assert!(flight.runs.iter().all(|(_, ends)| ends.is_none_or(|at| at <= expiry)));
            assert!(model.now + STEP < expiry || flight.runs.is_empty(), "a run dies with its pilot");
        }
    }
    model.settle();
    assert_eq!(model.fed.len(), 100);
    assert!(model.submitted.len() >= 5, "{:?}", model.submitted);
}
