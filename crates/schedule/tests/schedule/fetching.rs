//! Tasks whose inputs take time to fetch.

use dandori_model::NodeId;
use dandori_schedule::{ClassId, Fetch};
use proptest::prelude::*;

use crate::site::*;
use crate::world::*;

/// Nodes of one core, at two sites in turn. Class 0 has the inputs.
fn fetching(nodes: u32, fetch: Fetch) -> Plan {
    let sites = (0..nodes).map(|node| (node, node % 2)).collect();
    Plan { sites, fetches: [(0, fetch)].into(), ..plain(&vec![1; nodes as usize]) }
}

fn chosen(plan: &Plan, job: Job) -> Vec<u32> {
    plan.play(&[job]).nodes_of(0)
}

#[test]
fn a_job_goes_to_its_data_whatever_is_known_of_it() {
    let plan = fetching(4, fetch(20, &[], &[(2, 0)]));
    for job in [known(0, 1, 3600), job(0, 1, 60), unlimited(job(0, 1, 60))] {
        assert_eq!(chosen(&plan, job), [2]);
        assert_eq!(chosen(&plan, job.of(1)), [0], "another class has other inputs");
    }
}

#[test]
fn the_time_of_a_node_counts_before_that_of_its_site() {
    assert_eq!(chosen(&fetching(4, fetch(60, &[(1, 5)], &[])), job(0, 1, 60)), [1]);
    assert_eq!(chosen(&fetching(4, fetch(60, &[(1, 5)], &[(1, 90)])), job(0, 1, 60)), [3]);
}

#[test]
fn a_faster_node_wins_when_it_makes_up_for_the_fetch() {
    let mut plan = fetching(2, fetch(100, &[], &[(0, 0)]));
    plan.nodes[1].speed = 2.0;
    assert_eq!([100, 1000].map(|seconds| chosen(&plan, known(0, 1, seconds))), [[0], [1]]);
}

#[test]
fn data_is_found_among_ten_thousand_nodes() {
    let mut site = fetching(10_000, fetch(600, &[], &[(7001, 0), (9001, 0)]));
    site.sites.extend([(8000, 2), (8002, 2)]);
    site.fetches.insert(1, fetch(600, &[(2, 1)], &[]));
    site.fetches.insert(2, fetch(1, &[(0, 600), (1, 600)], &[]));
    let site =
        site.play(&[job(0, 1, 5), job(10, 1, 5).on(2), job(20, 1, 5).of(1), job(30, 1, 5).on(2).of(2)]);
    let nodes = [0, 1, 2, 3].map(|job| site.nodes_of(job));
    assert_eq!(nodes, [vec![7001], vec![7001, 9001], vec![8000], vec![8000, 8002]]);
}

#[test]
fn a_job_waits_briefly_for_the_node_that_has_its_data() {
    let second = |first_seconds| {
        let plan = fetching(200, fetch(300, &[], &[(150, 0)]));
        let site = plan.play(&[known(0, 1, first_seconds), known(1, 1, 60)]);
        (site.first(1).start, site.nodes_of(1))
    };
    assert_eq!(second(30), (30, vec![150]));
    assert_eq!(second(1000), (1, vec![0]));
}

#[test]
fn a_fetch_counts_towards_an_end_and_against_backfill() {
    let jobs = [job(0, 1, 100).of(1), job(0, 2, 10).of(1), known(1, 1, 60)];
    let start =
        |seconds| Plan { fetches: [(0, fetch(seconds, &[], &[]))].into(), ..plain(&[2]) }.starts(&jobs)[2][0];
    assert_eq!([start(10), start(50)], [1, 110]);

    let mut scheduler = fetching(1, fetch(40, &[], &[])).open(&[]).scheduler;
    submit(&mut scheduler, 0, known(0, 1, 60));
    let slot = scheduler.plan(at(0))[0].slot;
    assert_eq!(scheduler.expected_end(slot, at(0)), Some(at(100)));
}

#[test]
fn times_can_change_and_go_with_their_node() {
    let jobs = [0, 10, 20, 30].map(|submit| job(submit, 1, 5));
    let mut site = fetching(3, fetch(60, &[], &[(1, 0)])).open(&jobs).until(9);
    site.scheduler.set_fetch(ClassId(0), Some(fetch(60, &[], &[(2, 0), (1, 30)])));
    let mut site = site.until(19);
    site.scheduler.remove_node(NodeId(2));
    site.scheduler.set_node(NodeId(2), node(1), true);
    let mut site = site.until(29);
    site.scheduler.set_fetch(ClassId(0), None);
    let site = site.until(40);
    assert_eq!([0, 1, 2, 3].map(|job| site.nodes_of(job)), [[1], [2], [1], [0]]);
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn of_like_nodes_a_job_gets_one_that_fetches_soonest(
        usual in 0..100_i64,
        sites in prop::collection::vec((0..2_u32, 0..100_i64), 0..3),
        nodes in prop::collection::vec((0..150_u32, 0..100_i64), 0..40),
    ) {
        let times = fetch(usual, &sites, &nodes);
        let time = |id: u32| {
            let of_site = times.sites.iter().find(|it| it.0.0 == id % 2).map(|it| it.1);
            *times.nodes.get(&NodeId(id)).or(of_site).unwrap_or(&times.usual)
        };
        let node = chosen(&fetching(150, times.clone()), known(0, 1, 60))[0];
        prop_assert_eq!(Some(time(node)), (0..150).map(time).min());
    }
}
