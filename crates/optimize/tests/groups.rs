//! Latency groups on made-up networks.

use std::collections::BTreeSet;

use dandori_optimize::groups::{Apart, Count, Delays, Method, find, mean_delay, probes};
use proptest::prelude::*;

const AS_NEEDED: Count = Count::AsNeeded(Apart::SITES);

/// From a half to one and a half, and the same both ways.
fn noise(a: usize, b: usize) -> f64 {
    0.5 + fastrand::Rng::with_seed((a.min(b) * 100_000 + a.max(b)) as u64).f64()
}

fn sites(sizes: &[usize]) -> (Vec<Vec<usize>>, impl Fn(usize, usize) -> f64 + use<>) {
    let homes: Vec<usize> = sizes.iter().enumerate().flat_map(|(site, &size)| vec![site; size]).collect();
    let groups = (0..sizes.len()).map(|site| (0..homes.len()).filter(|&it| homes[it] == site).collect());
    (groups.collect(), move |a, b| noise(a, b) * if homes[a] == homes[b] { 0.2 } else { 20.0 })
}

#[test]
fn there_are_as_many_groups_as_sites() {
    for sizes in [&[60][..], &[5], &[20, 20], &[2, 2], &[30, 1], &[40, 7, 3], &[10; 8]] {
        let (expected, delay) = sites(sizes);
        let delays = Delays::full(sizes.iter().sum(), delay);
        assert_eq!(find(&delays, AS_NEEDED, Method::SplitAndReassign), expected, "{sizes:?}");
    }
}

#[test]
fn noise_far_above_the_floor_splits_nothing() {
    for hosts in [8, 30, 200] {
        let delays = probes::survey(hosts, AS_NEEDED, 1, |a, b| 100.0 * noise(a, b));
        assert_eq!(find(&delays, AS_NEEDED, Method::SplitAndReassign).len(), 1, "{hosts} hosts");
    }
}

#[test]
fn the_split_alone_sheds_a_small_far_site() {
    let (expected, delay) = sites(&[30, 4]);
    assert_eq!(find(&Delays::full(34, delay), AS_NEEDED, Method::SplitAlone), expected);
}

#[test]
fn a_few_probes_each_find_the_sites() {
    let (expected, delay) = sites(&[200, 200, 100, 60, 40]);
    let mut probed = vec![BTreeSet::new(); 600];
    let delays = probes::survey(600, AS_NEEDED, 1, |a, b| {
        assert!(a != b && probed[a].insert(b));
        delay(a, b)
    });
    assert!(probed.iter().all(|it| it.len() == probes::BUDGET));
    assert_eq!(find(&delays, AS_NEEDED, Method::SplitAndReassign), expected);
}

#[test]
fn reassigning_beats_the_split_alone_on_a_plane() {
    let mut random = fastrand::Rng::with_seed(7);
    let hosts: Vec<_> = (0..150).map(|_| [100.0, 100.0, 5.0].map(|scale| scale * random.f64())).collect();
    let delay = |a: usize, b: usize| {
        let ([x, y, access], [u, v, other]) = (hosts[a], hosts[b]);
        (x - u).hypot(y - v) + access + other
    };
    let score =
        |method| mean_delay(&find(&Delays::full(150, delay), Count::Exactly(8), method), delay).unwrap();
    assert!(score(Method::SplitAndReassign) < 0.9 * score(Method::SplitAlone));
}

proptest! {
    #[test]
    fn any_measurements_put_each_host_in_one_group(
        hosts in 0..12usize,
        wanted in 1..14usize,
        links in prop::collection::vec((0..13usize, 0..13usize, prop_oneof![0.0..9.0, any::<f64>()]), 0..60),
    ) {
        let mut delays = Delays::new(hosts);
        links.into_iter().for_each(|(a, b, delay)| delays.add(a, b, delay));
        for method in [Method::SplitAlone, Method::SplitAndReassign] {
            let exact = find(&delays, Count::Exactly(wanted), method);
            prop_assert_eq!(exact.len(), wanted.min(hosts));
            for groups in [exact, find(&delays, AS_NEEDED, method)] {
                let mut all = groups.concat();
                all.sort();
                prop_assert_eq!(all, (0..hosts).collect::<Vec<_>>());
            }
        }
    }
}
