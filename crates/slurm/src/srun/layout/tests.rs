use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const NAMES: [&str; 3] = ["a", "b", "c"];
const ALL: [Room; 3] = [Room { cores: 4, gpus: 2 }; 3];

fn shape(line: &str, defaults: Defaults) -> Result<Shape, String> {
    let words = line.split_whitespace().chain(["true"]).map(Into::into);
    Shape::of(&Options::of(words).unwrap(), &NAMES, &ALL, defaults)
}

#[track_caller]
fn check(line: &str, defaults: Defaults, free_cores: [u32; 3], expected: &str) {
    let free = free_cores.map(|cores| Room { cores, gpus: 2 });
    let shares = shape(line, defaults).unwrap().lay_out(&free, &ALL).unwrap_or_default();
    let words = shares.iter().map(|it| format!("{}{:?}x{}", NAMES[it.place], it.ranks, it.room.cores));
    assert_eq!(words.collect::<Vec<_>>().join(" ").replace(", ", ","), expected, "{line}");
}

#[test]
fn tasks_are_spread_evenly_and_numbered_as_asked() {
    let (none, idle) = (Defaults::default(), [4; 3]);
    check("", none, idle, "a[0]x1 b[1]x1 c[2]x1");
    check("-n5", none, idle, "a[0,1]x2 b[2,3]x2 c[4]x1");
    check("-n5 -m cyclic", none, idle, "a[0,3]x2 b[1,4]x2 c[2]x1");
    check("-n6 -N2 -m plane=2", none, idle, "a[0,1,4]x3 b[2,3,5]x3");
    check("-w c -c3", none, idle, "c[0]x3");
    check("-x a --ntasks-per-node 2", none, idle, "b[0,1]x2 c[2,3]x2");
    check("-N1 -r1", none, [4, 1, 4], "b[0]x1");
    check("-N1 -n6 -O", none, idle, "a[0,1,2,3,4,5]x4");
}

#[test]
fn the_jobs_own_counts_hold_as_far_as_they_fit() {
    let job = Defaults { tasks: Some(6), cores_per_task: Some(2), ..Defaults::default() };
    check("", job, [4; 3], "a[0,1]x4 b[2,3]x4 c[4,5]x4");
    check("-N1", job, [4; 3], "a[0,1]x4");
    check("-N1 -n4", job, [4; 3], "a[0,1,2,3]x4");
}

#[test]
fn a_step_takes_the_emptiest_nodes_or_waits() {
    let none = Defaults::default();
    check("-n1", none, [3, 4, 4], "b[0]x1");
    check("-n3", none, [0, 4, 0], "b[0,1,2]x3");
    check("-n3 -N2", none, [0, 4, 0], "");
    check("-n1 --whole", none, [3, 3, 3], "");
}

#[test]
fn what_can_never_fit_is_refused_with_its_cause() {
    for (line, cause) in [
        ("-n13", "More processors"),
        ("-n4000000000 -O", "at most 512"),
        ("-N4", "needs 4 nodes"),
        ("-r3", "may use 0"),
        ("-w d", "no node \"d\""),
        ("-n1 --gpus 3", "has 6 GPUs"),
    ] {
        let refusal = shape(line, Defaults::default()).unwrap_err();
        assert!(refusal.contains(cause), "{line}: {refusal}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_rank_has_one_place_and_no_node_gives_more_than_it_has(
        line in "((-[nNcrG]|--gpus-per-task=|--gres=gpu:|--cpus-per-gpu=|--ntasks-per-(node|gpu)=|-mplane=)([1-4]|9|4000000000) |-[wx][abc] |-O |--whole ){0,4}",
        free in prop::array::uniform3((0..=4u32, 0..=2u32)),
        tasks in prop::option::of(1..12u32),
    ) {
        let Ok(shape) = shape(&line, Defaults { tasks, ..Defaults::default() }) else { return Ok(()) };
        prop_assert!(shape.lay_out(&ALL, &ALL).is_some());
        let free = free.map(|(cores, gpus)| Room { cores, gpus });
        let Some(shares) = shape.lay_out(&free, &ALL) else { return Ok(()) };
        let mut ranks: Vec<_> = shares.iter().flat_map(|it| it.ranks.clone()).collect();
        ranks.sort_unstable();
        prop_assert_eq!(ranks, Vec::from_iter(0..shape.tasks));
        for Share { place, ranks, room } in shares {
            prop_assert!(!ranks.is_empty() && room.cores > 0);
            prop_assert!(room.cores <= free[place].cores && room.gpus <= free[place].gpus);
        }
    }
}
