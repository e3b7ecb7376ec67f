//! Nodes that are set aside for a time.

use dandori_model::learn::RunTimes;
use dandori_schedule::{BookingId, Class, Fit, Guess, Hindrance};

use crate::site::*;
use crate::world::*;

const DAY: i64 = 24 * 3600;

/// Class 1 has the booking, which is of the first node, and class 2 is preemptible.
fn booked(cpus: &[u32], start: i64, end: i64) -> Plan {
    let classes =
        vec![Class::default(), Class { booking: Some(BookingId(0)), ..Class::default() }, preemptible()];
    Plan { classes, bookings: vec![booking(&[0], start, end)], ..plain(cpus) }
}

#[test]
fn before_a_booking_only_what_should_end_in_time_or_may_be_stopped_starts() {
    let times = RunTimes([9.0, 9.0, 9.0, 9.0, 9.0, 9.0, 9.0, 9.0, 9.0, 150.0]);
    let shaky = guessing(Guess { times, ..guess(0.0) }, known(0, 1, 9));
    let jobs = [
        job(0, 1, 100),
        job(0, 1, 101),
        known(0, 1, 90),
        shaky,
        unlimited(job(0, 1, 9)),
        job(0, 1, 500).of(2),
    ];
    let starts = booked(&[8], 100, 200).starts(&jobs);
    assert_eq!(starts, [vec![0], vec![200], vec![0], vec![200], vec![200], vec![0, 200]]);
}

#[test]
fn a_job_of_unknown_length_starts_until_a_day_before() {
    let jobs = [unlimited(job(0, 1, 9)), unlimited(job(DAY, 1, 9))];
    assert_eq!(booked(&[8], DAY + 60, 2 * DAY).starts(&jobs), [[0], [2 * DAY]]);
}

#[test]
fn during_a_booking_only_its_own_jobs_start() {
    let site = booked(&[8], 100, 200)
        .open(&[job(110, 1, 9), job(110, 1, 9).of(2), job(110, 8, 500).of(1)])
        .until(110);
    assert_eq!(site.runs.iter().map(|run| run.job).collect::<Vec<_>>(), [2]);
    assert_eq!(
        (site.hindrance(0), site.expected_start(0)),
        (Some(Hindrance::Booking(BookingId(0))), Some(610))
    );
}

#[test]
fn a_job_is_expected_when_the_booking_ends_and_starts_when_it_is_cancelled() {
    let mut site = booked(&[1], 100, 200).open(&[job(0, 1, 500)]).until(0);
    assert_eq!((site.expected_start(0), site.scheduler.next_review()), (Some(200), Some(at(100))));
    site.scheduler.set_booking(BookingId(0), None);
    assert_eq!((site.scheduler.plan(at(1)).len(), site.scheduler.next_review()), (1, None));
}

#[test]
fn a_job_reserves_no_node_that_it_could_not_have_in_time() {
    let jobs = [job(0, 1, 80), job(0, 2, 50), job(1, 1, 95)];
    assert_eq!(booked(&[2], 100, 200).starts(&jobs), [[0], [200], [1]]);
}

#[test]
fn a_task_on_several_nodes_minds_the_bookings_of_each() {
    let plan = Plan { fits: [((3, 0), Fit::Barred)].into(), ..booked(&[1, 1], 100, 200) };
    assert_eq!(plan.starts(&[job(0, 1, 80).of(3), job(0, 1, 50).on(2), job(1, 1, 95)]), [[0], [200], [1]]);
}

#[test]
fn a_start_is_not_told_if_it_is_late_only_for_a_task_of_unknown_length() {
    let told = |running: Job, now: i64| {
        let jobs = [running, unlimited(job(now, 1, 5))];
        let site = booked(&[1, 1], DAY - 60, DAY).open(&jobs).until(now);
        let planned = site.scheduler.whole_outlook(Vec::new(), 100).timetable(at(now)).stints;
        assert_eq!(planned.first().map(|stint| stint.start), site.expected_start(1).map(at));
        site.expected_start(1)
    };
    assert_eq!(told(unlimited(job(0, 1, 5)), 1), None);
    assert_eq!(told(job(0, 1, 2 * DAY), 1), Some(DAY));
    // What has run for so long is not about to end.
    assert_eq!(told(unlimited(job(0, 1, 2 * DAY)), DAY / 2), Some(DAY));
}
