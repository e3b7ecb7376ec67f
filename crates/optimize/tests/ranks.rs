//! Traffic between ranks, and their places on nodes.
#![cfg(test)]

use dandori_optimize::matrix::Matrix;
use dandori_optimize::ranks::{Error, Traffic, in_order, off_node, place, read_monitoring};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const PROFILE: &str = "# POINT TO POINT\nE\t0\t1\t10000 bytes\t10 msgs sent\t0,0,1\nI\t0\t1\t4 bytes\t1 msgs sent\n\
    I\t0\t2\t48 bytes\t1 msgs sent\n# OSC\n# COLLECTIVES\nC\t0\t1\t4 bytes\t1 msgs sent\n\
    D\tMPI_COMM_WORLD\tprocs: 0,1,2,3\nA2A\t0\t12 bytes\t1 msgs sent\n";

/// Each rank sends a byte to its next neighbour along each side. The ranks are shuffled.
fn stencil(sides: &[u32], seed: u64) -> Traffic {
    let count = sides.iter().product();
    let mut names: Vec<u32> = (0..count).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut names);
    let (mut flows, mut stride) = (Vec::new(), 1);
    for side in sides {
        let inner = (0..count).filter(|rank| rank / stride % side + 1 < *side);
        flows.extend(inner.map(|rank| (names[rank as usize], names[(rank + stride) as usize], 1)));
        stride *= side;
    }
    Traffic::new(count, flows).unwrap()
}

fn share(traffic: &Traffic, sizes: &[u32]) -> f64 {
    off_node(traffic, &place(traffic, sizes))
}

/// Over all the ways to put the ranks from `rank` on.
fn least_share(traffic: &Traffic, sizes: &[u32], nodes: &mut [Vec<u32>], rank: u32) -> f64 {
    if rank == traffic.ranks() {
        return off_node(traffic, nodes);
    }
    let mut least = f64::INFINITY;
    for node in 0..if rank == 0 { 1 } else { nodes.len() } {
        if nodes[node].len() < sizes[node] as usize {
            nodes[node].push(rank);
            least = least.min(least_share(traffic, sizes, nodes, rank + 1));
            nodes[node].pop();
        }
    }
    least
}

#[test]
fn a_shuffled_stencil_is_cut_into_blocks() {
    assert_eq!(share(&stencil(&[4, 4, 4], 1), &[8; 8]), 48.0 / 144.0);
    assert_eq!(share(&stencil(&[6, 6], 2), &[4; 9]), 24.0 / 60.0);
    assert_eq!(share(&stencil(&[30], 3), &[6; 5]), 4.0 / 29.0);
}

#[test]
fn nodes_are_filled_in_order_and_every_rank_gets_one() {
    assert_eq!(in_order(5, &[2, 0, 4, 4]), [vec![0, 1], vec![], vec![2, 3, 4], vec![]]);
    assert_eq!(in_order(5, &[1, 1]), [vec![0, 1, 2], vec![3, 4]]);
    let traffic = Traffic::new(5, [(0, 3, 9), (1, 4, 9), (2, 4, 9)]).unwrap();
    assert_eq!(place(&traffic, &[2, 0, 4, 4]), [vec![0, 3], vec![], vec![1, 2, 4], vec![]]);
    assert_eq!(off_node(&Traffic::default(), &place(&Traffic::default(), &[])), 0.0);
}

#[test]
fn traffic_is_summed_and_checked() {
    let from = |text: &str| Traffic::from_matrix(&Matrix::read(text.as_bytes()).unwrap());
    assert_eq!(from("7,1e3\n0,7"), Traffic::new(2, [(0, 1, 400), (1, 1, 5), (0, 1, 600)]));
    assert_eq!(from("0,0.2\n0.4,0"), Err(Error::Fractions));
    assert_eq!(from("0,1\n1e30,0"), Err(Error::TooManyBytes { from: 1, to: 0 }));
    assert_eq!(Traffic::new(2, [(0, 2, 1)]), Err(Error::UnknownRank { rank: 2, ranks: 2 }));
}

#[test]
fn monitoring_counts_each_message_once_as_far_as_the_file_goes() {
    assert_eq!(read_monitoring(PROFILE), Traffic::new(4, [(0, 1, 10_004), (0, 2, 48)]));
    for end in 0..PROFILE.len() {
        let bytes: u64 = read_monitoring(&PROFILE[..end]).unwrap().flows().iter().map(|flow| flow.2).sum();
        assert!([0, 10_000, 10_004, 10_052].contains(&bytes), "{bytes} bytes when cut at {end}");
    }
    assert_eq!(read_monitoring("0,1\n1,0\n"), Err(Error::NotMonitoring));
    assert_eq!(read_monitoring("E\t0\t4294967295\t1 bytes"), Err(Error::TooManyRanks));
}

fn any_traffic(ranks: u32, most_bytes: u64) -> impl Strategy<Value = Traffic> {
    let flows = prop::collection::vec((0..ranks, 0..ranks, 0..=most_bytes), 0..4 * ranks as usize);
    flows.prop_map(move |flows| Traffic::new(ranks, flows).unwrap())
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_rank_has_one_place_and_no_more_leaves_than_in_order(
        traffic in (1..40_u32).prop_flat_map(|ranks| any_traffic(ranks, u64::MAX)),
        sizes in prop::collection::vec(1..9_u32, 1..9),
    ) {
        let (placed, plain) = (place(&traffic, &sizes), in_order(traffic.ranks(), &sizes));
        prop_assert!(placed.iter().map(Vec::len).eq(plain.iter().map(Vec::len)));
        prop_assert_eq!(placed[0][0], 0);
        prop_assert!(off_node(&traffic, &placed) <= off_node(&traffic, &plain));
        let mut ranks = placed.concat();
        ranks.sort_unstable();
        prop_assert_eq!(ranks, plain.concat());
    }

    #[test]
    fn small_cases_come_within_two_percent_of_the_best(
        traffic in any_traffic(9, 1000),
        sizes in prop::sample::select(vec![[3, 3, 3], [4, 4, 1], [2, 4, 3]]),
    ) {
        let least = least_share(&traffic, &sizes, &mut [const { Vec::new() }; 3], 0);
        prop_assert!(share(&traffic, &sizes) <= 1.02 * least);
    }

    #[test]
    fn monitoring_reads_back_flows_among_any_other_lines(traffic in any_traffic(6, u64::MAX), noise in "[CEI0-9\t é]{0,20}") {
        let lines = traffic.flows().iter().map(|(from, to, bytes)| format!("E\t{from}\t{to}\t{bytes} bytes\n{noise}\n"));
        let read = read_monitoring(&lines.collect::<String>()).unwrap();
        prop_assert_eq!(read.flows(), traffic.flows());
    }
}
