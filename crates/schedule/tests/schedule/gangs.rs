//! Tasks that run on several nodes.

use dandori_model::{JobId, Wait};
use dandori_schedule::{Class, Fit, Hindrance};
use proptest::prelude::*;

use crate::site::*;
use crate::world::*;

fn with_speeds(speeds: &[f32], class: Class) -> Plan {
    let nodes = speeds.iter().map(|&speed| Machine { speed, ..machine(1, 0) }).collect();
    Plan { nodes, classes: vec![class], ..Plan::default() }
}

#[test]
fn it_waits_for_all_of_its_nodes_and_short_jobs_use_them_meanwhile() {
    let jobs = [job(0, 2, 100), job(0, 2, 50).on(3), job(1, 1, 500), job(1, 2, 90), job(1, 2, 40).on(4)];
    let site = plain(&[2, 2, 2]).open(&jobs).until(1);
    assert_eq!(site.reason(1), Some(Wait::Nodes { need: 3, free: 1 }));
    assert_eq!(
        [site.reason(2), site.reason(4)],
        [Some(Wait::Reserved { job: JobId(1) }), Some(Wait::TooLarge)]
    );
    assert_eq!([1, 2].map(|job| site.expected_start(job)), [Some(100), Some(150)]);
    let site = site.until(1000);
    assert_eq!([1, 2, 3].map(|job| site.first(job).start), [100, 150, 1]);
}

#[test]
fn a_short_one_backfills_from_deep_in_the_queue() {
    let long = std::iter::repeat_n(job(0, 1, 500).on(2), 50);
    let jobs: Vec<_> =
        [job(0, 1, 100), job(0, 1, 9).on(3)].into_iter().chain(long).chain([job(0, 1, 90).on(2)]).collect();
    let site = plain(&[1, 1, 1]).open(&jobs).until(0);
    assert_eq!(site.runs.iter().map(|run| run.job).collect::<Vec<_>>(), [0, 52]);
}

#[test]
fn a_capped_array_counts_tasks_and_not_nodes() {
    let capped = Job { max_running: Some(2), ..job(0, 1, 9).on(2).times(3) };
    assert_eq!(plain(&[1; 6]).starts(&[capped]), [[0, 0, 9]]);
}

#[test]
fn its_nodes_are_of_one_group() {
    let fits =
        (0..200).map(|node| ((0, node), Fit::Group(if node < 197 { node / 2 } else { 999 }))).collect();
    let plan = Plan { fits, ..with_speeds(&[1.0; 200], Class { is_grouped: true, ..Class::default() }) };
    let site = plan.play(&[job(0, 1, 9).on(3).times(2), job(0, 1, 9).on(4)]);
    assert_eq!(site.nodes_of(0), [197, 198, 199]);
    assert_eq!(site.runs.iter().map(|run| run.start).collect::<Vec<_>>(), [0, 9]);
    assert_eq!(site.hindrance(1), Some(Hindrance::Barred { with_room: vec![], has_other: false }));
}

#[test]
fn it_takes_the_fastest_nodes_or_the_fastest_that_are_alike() {
    let (speeds, jobs) = ([1.0, 4.0, 1.1, 2.0, 0.5, 0.5], [job(0, 1, 9).on(2)]);
    assert_eq!(with_speeds(&speeds, Class::default()).play(&jobs).nodes_of(0), [1, 3]);
    let alike = Class { wants_like_speed: true, ..Class::default() };
    assert_eq!(with_speeds(&speeds, alike).play(&jobs).nodes_of(0), [0, 2]);
}

#[test]
fn it_is_not_stuck_behind_a_job_that_never_ends_while_other_nodes_could_drain() {
    let feed = (0..400).map(|n| unlimited(job(1 + n, 1, 7)));
    let first = [unlimited(job(0, 1, 100_000)), urgent(unlimited(job(2, 2, 1).on(2)))];
    let site = plain(&[2, 2, 2]).open(&first.into_iter().chain(feed).collect::<Vec<_>>()).until(100);
    assert_eq!(site.nodes_of(1), [1, 2]);
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn a_stream_of_small_jobs_cannot_starve_it_whatever_is_known_of_them(
        nodes in 2..=4_u32,
        feed in prop::collection::vec((1..=2_u32, 5..=20_i64, 0..4, 1.0..20_f32), 300),
    ) {
        let small = (0..).zip(feed).map(|(n, (cpus, seconds, known, guessed))| {
            let job = if known % 2 == 0 { job(n / 4, cpus, seconds) } else { unlimited(job(n / 4, cpus, seconds)) };
            if known < 2 { job } else { guessing(guess(guessed), job) }
        });
        let jobs: Vec<_> = [urgent(job(30, 3, 5).on(nodes))].into_iter().chain(small).collect();
        // The feed would keep the nodes busy for 450 s.
        prop_assert!(plain(&[3; 4]).open(&jobs).until(30 + 6 * 20).runs_of(0).count() == 1);
    }
}
