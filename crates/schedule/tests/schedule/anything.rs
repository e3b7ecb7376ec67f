//! What holds for any classes, GPUs, pools and bookings together. The site checks each step as it goes.

use std::collections::BTreeMap;

use dandori_model::{Gpus, NodeId, Size};
use dandori_schedule::{Amount, BookingId, Class, ClassId, Fit, Need, PayerId, SiteId};
use proptest::prelude::*;

use crate::site::*;
use crate::world::*;

const CLASSES: u32 = 4;

fn any_class() -> impl Strategy<Value = Class> {
    let draws = vec![(0, Amount::Fixed(1)), (0, Amount::Fixed(2)), (1, Amount::Cpus), (2, Amount::GpuParts)];
    let booking = prop::option::weighted(0.15, Just(BookingId(0)));
    let flags = prop::array::uniform3(prop::bool::weighted(0.35));
    (0..3_u32, prop::sample::subsequence(draws, 0..3), booking, flags).prop_map(
        |(payer, draws, booking, [is_preemptible, is_grouped, wants_like_speed])| Class {
            payer: PayerId(payer),
            booking,
            // Here a booked class also runs outside its booking, where it would start first only to be stopped.
            is_preemptible: is_preemptible && booking.is_none(),
            is_grouped,
            wants_like_speed,
            ..drawing(&draws)
        },
    )
}

/// Its first three nodes could run any job, and its pools could seat any there.
fn any_plan() -> impl Strategy<Value = Plan> {
    let other =
        (1..9_u32, 0..3_u32, 0.5..2_f32).prop_map(|(cpus, gpus, speed)| Machine { cpus, gpus, speed });
    let fit = prop_oneof![Just(Fit::Barred), (0..2_u32).prop_map(Fit::Group)];
    let booked = (prop::collection::vec(0..7_u32, 1..4), 0..150_i64, 1..80_i64)
        .prop_map(|(nodes, start, length)| booking(&nodes, start, start + length));
    (
        prop::collection::vec(other, 0..5),
        prop::collection::vec(any_class(), CLASSES as usize),
        prop::collection::btree_map((0..CLASSES, 3..7_u32), fit, 0..10),
        (3..6_u64, 12..24_u64, 6000..9000_u64),
        prop::collection::vec(booked, 0..3),
    )
        .prop_map(|(others, classes, fits, (seats, cpus, parts), bookings)| {
            let nodes = [vec![machine(4, 2); 3], others].concat();
            Plan { nodes, classes, fits, pools: vec![seats, cpus, parts], bookings, ..Plan::default() }
        })
}

/// With some of its nodes at sites, and some of its classes with data to fetch.
fn any_spread_plan() -> impl Strategy<Value = Plan> {
    let times = |ids: u32| prop::collection::vec((0..ids, 0..60_i64), 0..4);
    let any_fetch =
        (0..60_i64, times(3), times(7)).prop_map(|(usual, sites, nodes)| fetch(usual, &sites, &nodes));
    let sites = prop::collection::btree_map(0..7_u32, 0..3_u32, 0..8);
    (any_plan(), sites, prop::collection::btree_map(0..CLASSES, any_fetch, 0..4))
        .prop_map(|(plan, sites, fetches)| Plan { sites, fetches, ..plan })
}

fn any_job() -> impl Strategy<Value = Job> {
    let gpus = prop::option::weighted(0.4, prop::sample::select(vec![0.25, 0.6, 1.0, 2.0]));
    let room = (1..=4_u32, prop::option::of(1..=4096_u64), prop::bool::weighted(0.1), gpus);
    let time = (1..40_i64, prop::option::of(0..30_i64), prop::option::of(1.0..40_f32));
    let nodes = prop_oneof![3 => Just(1), 1 => 2..=3_u32];
    (0..150_i64, 0..CLASSES, nodes, room, time, -1..=1, 1..4_u64).prop_map(
        |(
            submit,
            class,
            nodes,
            (cpus, memory, exclusive, gpus),
            (seconds, slack, guessed),
            priority,
            tasks,
        )| {
            let stated = job(submit, cpus, seconds + slack.unwrap_or(0)).of(class).on(nodes);
            let need = Need {
                memory: memory.map(Size::mib),
                exclusive,
                gpus: gpus.and_then(|amount| Gpus::try_from(amount).ok()),
                duration: slack.and(stated.need.duration),
                guess: guessed.map(guess),
                ..stated.need
            };
            Job { need, seconds, priority, tasks, ..stated }
        },
    )
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn every_task_runs_to_its_end_once(plan in any_plan(), jobs in prop::collection::vec(any_job(), 1..30)) {
        let site = plan.play(&jobs);
        for (id, job) in jobs.iter().enumerate() {
            prop_assert_eq!(site.runs_of(id).filter(|run| !run.was_stopped).count() as u64, job.tasks);
        }
    }

    #[test]
    fn every_task_runs_once_while_sites_and_data_move(
        plan in any_spread_plan(),
        jobs in prop::collection::vec(any_job(), 1..30),
        moves in prop::collection::btree_map(0..150_i64, (0..7_u32, prop::option::of(0..3_u32), 0..CLASSES), 0..6),
    ) {
        let mut site = plan.open(&jobs);
        for (moment, (id, new, class)) in moves {
            site = site.until(moment - 1);
            site.scheduler.set_site(NodeId(id), new.map(SiteId));
            site.scheduler.set_fetch(ClassId(class), new.map(|_| fetch(50, &[], &[(id, 0)])));
            site.step(moment);
        }
        let site = site.until(i64::MAX);
        for (id, job) in jobs.iter().enumerate() {
            prop_assert_eq!(site.runs_of(id).filter(|run| !run.was_stopped).count() as u64, job.tasks);
        }
    }

    /// In a large cluster the scheduler remembers which nodes are of use to whom, instead of looking.
    #[test]
    fn nodes_that_are_of_no_use_change_nothing(
        plan in prop_oneof![any_plan(), any_spread_plan()],
        jobs in prop::collection::vec(any_job(), 1..20),
        outages in prop::collection::btree_map(0..150_i64, (0..3_u32, any::<bool>(), any::<bool>()), 0..6),
    ) {
        let padded = Plan { nodes: [plan.nodes.clone(), vec![machine(0, 0); 70]].concat(), ..plan.clone() };
        prop_assert_eq!(play_through(&plan, &jobs, &outages), play_through(&padded, &jobs, &outages));
    }

    #[test]
    fn expected_starts_come_true_when_jobs_run_to_their_limits(
        mut plan in prop_oneof![any_plan(), any_spread_plan()],
        jobs in prop::collection::vec(any_job(), 1..12),
    ) {
        plan.classes.iter_mut().for_each(|class| class.is_preemptible = false);
        let exact = |it: Job| {
            let need = Need { duration: job(0, 1, it.seconds).need.duration, guess: None, ..it.need };
            Job { submit: 0, need, ..it }
        };
        let jobs: Vec<_> = jobs.into_iter().map(exact).collect();
        let site = plan.open(&jobs).until(0);
        let last = jobs.len() - 1;
        let (started, expected) = (site.runs_of(last).count(), site.expected_start(last as u64));
        prop_assert_eq!(site.until(i64::MAX).runs_of(last).nth(started).map(|run| run.start), expected);
    }
}

/// At each moment, a node starts or stops taking work, and is barred to the first class or no longer.
fn play_through(plan: &Plan, jobs: &[Job], outages: &BTreeMap<i64, (u32, bool, bool)>) -> Vec<Run> {
    let mut site = plan.open(jobs);
    for (&moment, &(id, takes_work, is_barred)) in outages {
        site = site.until(moment - 1);
        site.scheduler.set_node(NodeId(id), node(4), takes_work);
        site.scheduler.set_fit(ClassId(0), NodeId(id), if is_barred { Fit::Barred } else { Fit::Group(0) });
        site.step(moment);
    }
    site.until(i64::MAX).runs
}
