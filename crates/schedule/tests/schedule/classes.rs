//! Which nodes a class may use, and whose jobs go first.

use dandori_model::{JobId, NodeId, Wait};
use dandori_schedule::{Amount, BookingId, Class, ClassId, Fit, Hindrance, PayerId};

use crate::site::*;
use crate::world::*;

fn paid_by(payer: u32) -> Class {
    Class { payer: PayerId(payer), ..Class::default() }
}

#[test]
fn a_job_waits_for_its_own_node_and_keeps_nobody_from_a_barred_one() {
    let plan = Plan { fits: [((1, 1), Fit::Barred)].into(), ..plain(&[2, 2]) };
    let site = plan.open(&[job(0, 2, 100).of(1), job(0, 2, 100).of(1), job(5, 1, 500)]).until(0);
    assert_eq!(site.hindrance(1), Some(Hindrance::Barred { with_room: vec![NodeId(1)], has_other: true }));
    assert_eq!(site.reason(1), Some(Wait::Cpus { need: 2, free: 0 }));
    assert_eq!(site.expected_start(1), Some(100));
    let site = site.until(1000);
    assert_eq!((site.first(1).start, site.first(2).start), (100, 5));
}

#[test]
fn a_job_that_is_barred_from_every_node_starts_once_a_bar_is_lifted() {
    let mut site =
        Plan { fits: [((0, 0), Fit::Barred)].into(), ..plain(&[1]) }.play(&[job(0, 1, 9), job(0, 2, 9)]);
    assert_eq!(site.hindrance(0), Some(Hindrance::Barred { with_room: vec![NodeId(0)], has_other: false }));
    assert_eq!((site.hindrance(1), site.reason(1)), (None, Some(Wait::TooLarge)));
    site.scheduler.set_fit(ClassId(0), NodeId(0), Fit::Group(0));
    assert_eq!(site.scheduler.plan(at(1)).len(), 1);
}

#[test]
fn a_removed_node_leaves_nothing_behind() {
    let mut scheduler = Plan { fits: [((0, 0), Fit::Barred)].into(), ..plain(&[1]) }.open(&[]).scheduler;
    let slot = scheduler.occupy(NodeId(0), JobId(9), job(0, 1, 9).need, at(0));
    scheduler.release(slot);
    scheduler.remove_node(NodeId(0));
    assert_eq!(scheduler.release(slot), None);
    submit(&mut scheduler, 0, job(0, 1, 9));
    assert_eq!(scheduler.reason(JobId(0)), Some(Wait::NoNodes));
    scheduler.set_node(NodeId(0), node(1), true);
    assert_eq!(scheduler.plan(at(0)).len(), 1);
}

#[test]
fn the_order_is_booked_then_firm_then_priority_then_tier_then_turn() {
    let booked = Class { booking: Some(BookingId(0)), ..paid_by(1) };
    let classes = vec![preemptible(), paid_by(1), paid_by(2), booked];
    let any = job(0, 1, 9);
    let jobs = [urgent(any), any.of(1), any.of(2), any.of(2), urgent(any.of(1)), any.of(3)];
    let mut scheduler = Plan { classes, ..plain(&[]) }.play(&jobs).scheduler;
    for (tier, order) in [(0, [5, 4, 1, 2, 3, 0]), (1, [5, 4, 2, 3, 1, 0])] {
        scheduler.set_tier(PayerId(1), tier);
        assert_eq!(scheduler.in_order().collect::<Vec<_>>(), order.map(JobId));
    }
    scheduler.set_node(NodeId(0), node(6), true);
    let started: Vec<_> = scheduler.plan(at(0)).iter().map(|start| start.job.0).collect();
    assert_eq!(started, [5, 4, 2, 3, 1, 0]);
}

#[test]
fn payers_of_one_tier_share_what_is_free() {
    let plan = Plan { classes: vec![paid_by(0), paid_by(1), paid_by(2)], ..plain(&[8]) };
    let mut site = plan.open(&[job(0, 1, 9).times(99), job(0, 2, 9).of(1).times(99), job(0, 1, 9).of(2)]);
    site.scheduler.set_tier(PayerId(2), 1);
    let site = site.until(0);
    assert_eq!([0, 1, 2].map(|job| site.runs_of(job).count()), [4, 2, 0]);
}

#[test]
fn a_backlog_for_other_nodes_does_not_use_up_the_reservations() {
    let fits = (0..10).map(|node| ((u32::from(node < 9), node), Fit::Barred)).collect();
    let feed = (0..100).map(|n| job(n * 5, 1, 9).of(1));
    let first = [urgent(job(0, 2, 1000).times(30)), job(1, 2, 9).of(1)];
    let starts = Plan { fits, ..plain(&[2; 10]) }.starts(&first.into_iter().chain(feed).collect::<Vec<_>>());
    assert_eq!(starts[1], [9]);
}

#[test]
fn only_plain_tasks_are_held_ahead() {
    let plan = Plan {
        nodes: vec![machine(1, 1); 3],
        classes: vec![Class::default(), drawing(&[(0, Amount::Fixed(1))])],
        fits: [((2, 0), Fit::Barred)].into(),
        pools: vec![9],
        bookings: vec![booking(&[2], 3600, 7200)],
        ..Plan::default()
    };
    let many = job(0, 1, 9).times(99);
    let is_next = |jobs: &[Job], node| plan.open(jobs).until(0).scheduler.is_next_on(JobId(0), NodeId(node));
    assert!(is_next(&[many], 0) && !is_next(&[many], 2));
    assert!(
        [many.gpus(1.0), many.on(2), many.alone(), many.of(1), many.of(2)]
            .iter()
            .all(|&it| !is_next(&[it], 0))
    );
    let behind = [many, urgent(many.of(2))];
    assert!(is_next(&behind, 0) && !is_next(&behind, 1));
}
