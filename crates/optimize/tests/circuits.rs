//! Plans for a hybrid network.
#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};

use dandori_optimize::circuits::{Error, Hop, Options, Plan, plan};
use dandori_optimize::ranks::Traffic;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// Links that carry a byte in a second.
fn slow(nodes_per_switch: u32) -> Options {
    Options {
        nodes_per_switch: Some(nodes_per_switch),
        packet_rate: 1.0,
        circuit_rate: 1.0,
        ..Options::default()
    }
}

/// The time of the busiest link, found from the tables alone.
fn seconds_by_tables(plan: &Plan, traffic: &Traffic, options: &Options) -> f64 {
    let node = |rank| plan.nodes.iter().position(|ranks| ranks.contains(&rank)).unwrap() as u32;
    let mut loads = BTreeMap::new();
    for &(from, to, bytes) in traffic.flows() {
        for step in plan.route(node(from), node(to)).unwrap().windows(2) {
            *loads.entry((step[0], step[1])).or_insert(0) += bytes;
        }
    }
    let uplink =
        options.packet_rate * f64::from(options.nodes_per_switch.unwrap()) / options.oversubscription;
    let rate = |link| match link {
        (Hop::Node(_), Hop::Node(_)) => options.circuit_rate,
        (Hop::Core, _) | (_, Hop::Core) => uplink,
        _ => options.packet_rate,
    };
    loads.into_iter().map(|(link, bytes)| bytes as f64 / rate(link)).fold(0.0, f64::max)
}

fn is_link(plan: &Plan, a: Hop, b: Hop) -> bool {
    match (a.min(b), a.max(b)) {
        (Hop::Node(a), Hop::Node(b)) => plan.circuits.iter().any(|circuit| circuit.nodes == [a, b]),
        (Hop::Node(node), Hop::Switch(group)) => plan.groups[group as usize].contains(&node),
        link => matches!(link, (Hop::Switch(_), Hop::Core)),
    }
}

#[test]
fn circuits_between_neighbours_beat_full_bisection() {
    let square = [(0, 1, 120), (2, 3, 120), (0, 2, 100), (1, 3, 100)];
    let plan = plan(&Traffic::new(4, square).unwrap(), 1, &slow(2)).unwrap();
    assert_eq!(
        plan.circuits.iter().map(|it| (it.nodes, it.bytes)).collect::<Vec<_>>(),
        [([0, 2], 100), ([1, 3], 100)]
    );
    let seconds = plan.seconds;
    assert_eq!([seconds.hybrid, seconds.packet_full_bisection, seconds.packet_thin], [120.0, 220.0, 400.0]);
    assert_eq!(serde_json::from_str::<Plan>(&serde_json::to_string(&plan).unwrap()).unwrap(), plan);
}

#[test]
fn a_group_shares_the_circuit_of_its_heaviest_traffic() {
    let flows = [(0, 1, 500), (2, 3, 500), (4, 5, 500), (0, 2, 100), (1, 3, 90), (0, 4, 1)];
    let options = Options { most_circuits: Some(1), oversubscription: 100.0, ..slow(2) };
    let plan = plan(&Traffic::new(6, flows).unwrap(), 1, &options).unwrap();
    let [one, zero, two, three] = [1, 0, 2, 3].map(Hop::Node);
    assert_eq!(plan.route(1, 3).unwrap(), [one, Hop::Switch(0), zero, two, Hop::Switch(1), three]);
    assert_eq!(plan.route(0, 4).unwrap(), [zero, Hop::Switch(0), Hop::Core, Hop::Switch(2), Hop::Node(4)]);
    assert_eq!(plan.route(0, 6), None);
}

#[test]
fn tables_grow_in_step_with_the_nodes() {
    let all_to_all = (0..100).flat_map(|from| (0..100).map(move |to| (from, to, 1)));
    let plan = plan(&Traffic::new(100, all_to_all).unwrap(), 1, &slow(4)).unwrap();
    assert!(!plan.circuits.is_empty());
    assert!(plan.tables.iter().map(|table| table.routes.len()).sum::<usize>() <= 100 * (3 + 2 * 4));
}

#[test]
fn a_network_that_cannot_be_is_refused() {
    let traffic = Traffic::new(2, [(0, 1, 1)]).unwrap();
    let error = |options| plan(&traffic, 1, &options).unwrap_err();
    assert_eq!(error(slow(0)), Error::NodesPerSwitch);
    assert_eq!(error(Options { circuit_rate: f64::NAN, ..slow(1) }), Error::Rate);
    assert_eq!(error(Options { oversubscription: 0.5, ..slow(1) }), Error::Oversubscription);
    assert_eq!(plan(&traffic, 0, &slow(1)), Err(Error::RanksPerNode));
    assert_eq!(plan(&Traffic::default(), 1, &slow(1)), Err(Error::NoRanks));
    assert_eq!(plan(&traffic, u32::MAX, &Options::default()).unwrap().nodes, [[0, 1]]);
}

fn any_traffic() -> impl Strategy<Value = Traffic> {
    (1..24_u32).prop_flat_map(|ranks| {
        let flows = prop::collection::vec((0..ranks, 0..ranks, 0..1000_u64), 0..120);
        flows.prop_map(move |flows| Traffic::new(ranks, flows).unwrap())
    })
}

fn any_options() -> impl Strategy<Value = Options> {
    (1..6_u32, prop::option::of(0..6_u32), 1.0..8.0, 1.0..20.0).prop_map(
        |(nodes, most_circuits, circuit_rate, oversubscription)| Options {
            most_circuits,
            packet_rate: 2.0,
            circuit_rate,
            oversubscription,
            ..slow(nodes)
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_pair_has_a_route_and_the_times_are_those_of_the_tables(
        traffic in any_traffic(),
        ranks_per_node in 1..3_u32,
        options in any_options(),
    ) {
        let plan = plan(&traffic, ranks_per_node, &options).unwrap();
        let nodes = plan.nodes.len() as u32;
        for (from, to) in (0..nodes).flat_map(|from| (0..nodes).map(move |to| (from, to))) {
            let route = plan.route(from, to).unwrap();
            prop_assert_eq!((route[0], route[route.len() - 1]), (Hop::Node(from), Hop::Node(to)));
            prop_assert_eq!(route.iter().collect::<BTreeSet<_>>().len(), route.len());
            prop_assert!(route.len() <= 6 && route.windows(2).all(|step| is_link(&plan, step[0], step[1])));
        }
        let ends: BTreeSet<_> = plan.circuits.iter().flat_map(|circuit| circuit.nodes).collect();
        prop_assert_eq!(ends.len(), 2 * plan.circuits.len(), "a node has one optical link");
        prop_assert!(options.most_circuits.is_none_or(|most| plan.circuits.len() <= most as usize));
        prop_assert_eq!(plan.seconds.hybrid, seconds_by_tables(&plan, &traffic, &options));
        prop_assert!(plan.seconds.hybrid.max(plan.seconds.packet_full_bisection) <= plan.seconds.packet_thin);
        prop_assert!(plan.off_node.after <= plan.off_node.before && plan.nodes[0][0] == 0);
    }
}
