//! Tasks for several nodes, on nodes that are at sites.

use std::collections::BTreeSet;

use dandori_model::NodeId;
use dandori_schedule::{Class, Fit, SiteId};
use proptest::prelude::*;

use crate::site::*;
use crate::world::*;

/// Nodes of one core.
fn at_sites(sites: &[u32]) -> Plan {
    Plan { sites: (0..).zip(sites.iter().copied()).collect(), ..plain(&vec![1; sites.len()]) }
}

fn team(plan: &Plan, nodes: u32) -> Vec<u32> {
    plan.play(&[job(0, 1, 10).on(nodes)]).nodes_of(0)
}

#[test]
fn it_takes_the_fastest_team_that_is_at_one_site() {
    let mut plan = at_sites(&[0, 1, 2, 0, 1, 2]);
    plan.nodes.iter_mut().zip([4.0, 2.0, 4.0, 1.0, 2.0, 0.5]).for_each(|(node, speed)| node.speed = speed);
    assert_eq!(team(&plan, 2), [1, 4]);
}

#[test]
fn where_no_site_is_enough_it_starts_at_once_at_few() {
    assert_eq!(team(&at_sites(&[0, 1, 2, 3, 2, 3, 3]), 5), [2, 3, 4, 5, 6]);
    let site = at_sites(&[0, 0, 1]).play(&[job(0, 1, 100), job(1, 1, 10).on(2)]);
    assert_eq!((site.first(1).start, site.nodes_of(1)), (1, vec![1, 2]));
}

#[test]
fn nodes_with_no_site_come_last_and_are_still_used() {
    let plan = Plan { sites: [(2, 7), (3, 7)].into(), ..plain(&[1; 4]) };
    assert_eq!([2, 3, 4].map(|nodes| team(&plan, nodes)), [vec![2, 3], vec![0, 2, 3], vec![0, 1, 2, 3]]);
}

#[test]
fn a_group_that_it_must_keep_to_counts_before_a_site() {
    let classes = vec![Class { is_grouped: true, ..Class::default() }];
    let fits = [((0, 1), Fit::Group(1)), ((0, 2), Fit::Group(1))].into();
    assert_eq!(team(&Plan { classes, fits, ..at_sites(&[0, 0, 1]) }, 2), [1, 2]);
}

#[test]
fn a_node_that_changes_site_is_seen_at_the_new_one() {
    let mut site = at_sites(&[0, 1, 0]).open(&[job(0, 1, 5).on(2), job(10, 1, 5).on(2)]).until(9);
    site.scheduler.set_site(NodeId(2), Some(SiteId(1)));
    let site = site.until(20);
    assert_eq!([0, 1].map(|job| site.nodes_of(job)), [[0, 2], [1, 2]]);
}

#[test]
fn the_one_site_that_is_large_enough_is_found_among_thousands_of_nodes() {
    let sites: Vec<_> = (0..3000).map(|node| node.min(2996) / 2).collect();
    assert_eq!(team(&at_sites(&sites), 4), [2996, 2997, 2998, 2999]);
}

#[test]
fn it_reserves_at_one_site_only_if_that_is_as_soon() {
    // The last job can start at once only on a node that is not reserved.
    let starts = |last_end| {
        let plan = Plan { nodes: vec![machine(2, 0); 3], ..at_sites(&[0, 1, 0]) };
        let mut jobs = vec![job(0, 2, 100), job(0, 1, 100), job(0, 2, last_end)];
        jobs.iter_mut().zip(0..).for_each(|(job, class)| *job = job.of(class));
        let only =
            |class| (0..3).filter(move |&node| node != class).map(move |node| ((class, node), Fit::Barred));
        jobs.extend([job(1, 2, 10).on(2).of(3), job(2, 1, 500).of(3)]);
        let site = Plan { fits: (0..3).flat_map(only).collect(), ..plan }.play(&jobs);
        (site.first(3).start, site.nodes_of(3), site.first(4).start)
    };
    assert_eq!(starts(100), (100, vec![0, 2], 2));
    assert_eq!(starts(101), (100, vec![0, 1], 101));
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn on_idle_nodes_it_spans_the_fewest_sites(
        nodes in prop::collection::vec((0..6_u32, 0.5..2_f32), 2..120),
        wanted in any::<prop::sample::Index>(),
    ) {
        let sites: Vec<_> = nodes.iter().map(|it| it.0).collect();
        let mut plan = at_sites(&sites);
        plan.nodes.iter_mut().zip(&nodes).for_each(|(node, it)| node.speed = it.1);
        let wanted = 1 + wanted.index(nodes.len());
        let mut sizes: Vec<_> = (0..6).map(|site| sites.iter().filter(|&&it| it == site).count()).collect();
        sizes.sort_unstable();
        let fewest = (1..=6).find(|&count| sizes.iter().rev().take(count).sum::<usize>() >= wanted);
        let spanned: BTreeSet<_> = team(&plan, wanted as u32).into_iter().map(|id| sites[id as usize]).collect();
        prop_assert_eq!(Some(spanned.len()), fewest);
    }

    #[test]
    fn sites_change_no_start_among_jobs_of_one_width(
        sites in prop::collection::vec(0..3_u32, 4..10),
        width in 2..=4_u32,
        lengths in prop::collection::vec(1..40_i64, 1..12),
    ) {
        let jobs: Vec<_> = (0..).zip(lengths).map(|(place, seconds)| {
            Job { priority: -place, ..job(0, 1, seconds).on(width) }
        }).collect();
        prop_assert_eq!(at_sites(&sites).starts(&jobs), plain(&vec![1; sites.len()]).starts(&jobs));
    }
}
