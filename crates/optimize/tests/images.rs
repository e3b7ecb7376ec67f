use dandori_optimize::images::{MOST_CARVED, MOST_IMAGES, Plan, plan};
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn sets(sets: &[&[u64]]) -> Vec<Vec<u64>> {
    sets.iter().map(|it| it.to_vec()).collect()
}

#[test]
fn a_first_request_is_kept_whole_if_it_fits() {
    let past = sets(&[&[1, 2, 3]]);
    assert_eq!(plan(&past, &past, &|_| 1, 3), Plan { keep: vec![0], carve: vec![] });
    assert_eq!(plan(&past, &past, &|_| 1, 2), Plan::default());
}

#[test]
fn what_requests_share_is_carved_and_outlasts_them() {
    let past = sets(&[&[1, 2, 3], &[1, 2, 4], &[1, 2, 5]]);
    assert_eq!(plan(&past, &past, &|_| 1, 99), Plan { keep: vec![0, 1, 2], carve: sets(&[&[1, 2]]) });
    assert_eq!(plan(&past, &past, &|_| 1, 5), Plan { keep: vec![2], carve: sets(&[&[1, 2]]) });
}

#[test]
fn a_frequent_environment_outlasts_a_recent_one() {
    let past = sets(&[&[1, 2], &[1, 2], &[3, 4]]);
    assert_eq!(plan(&past, &past[1..], &|_| 1, 2).keep, [0]);
}

#[test]
fn an_old_habit_gives_way_to_a_new_one() {
    let past = [vec![vec![1]; 350], vec![vec![2]; 250]].concat();
    assert_eq!(plan(&past, &sets(&[&[1], &[2]]), &|_| 1, 1).keep, [1]);
}

#[test]
fn the_oldest_images_go_when_there_are_too_many() {
    let past = Vec::from_iter((0..250).map(|it| vec![it]));
    assert_eq!(plan(&past, &past, &|_| 1, u64::MAX).keep, Vec::from_iter(250 - MOST_IMAGES..250));
}

fn some_sets() -> impl Strategy<Value = Vec<Vec<u64>>> {
    vec(btree_set(0..8_u64, 0..7).prop_map(Vec::from_iter), 0..16)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_plan_fits_and_drops_only_what_it_must(
        past in some_sets(),
        held in some_sets(),
        sizes in vec(0..5_u64, 8),
        budget in 0..100_u64,
    ) {
        let cost = |set: &Vec<u64>| set.iter().map(|it| sizes[*it as usize]).sum::<u64>();
        let Plan { keep, carve } = plan(&past, &held, &|it| sizes[it as usize], budget);
        let total = keep.iter().map(|it| &held[*it]).chain(&carve).map(cost).sum::<u64>();
        prop_assert!(total <= budget && carve.len() <= MOST_CARVED && keep.is_sorted_by(|a, b| a < b));
        for dropped in (0..held.len()).filter(|it| !keep.contains(it)) {
            prop_assert!(total + cost(&held[dropped]) > budget && held.iter().map(cost).sum::<u64>() > budget);
        }
        for image in &carve {
            prop_assert!(!image.is_empty() && image.is_sorted() && !held.contains(image));
            prop_assert!(image.iter().all(|it| past.last().unwrap().contains(it)));
        }
    }

    #[test]
    fn huge_sizes_and_unsorted_sets_do_no_harm(past in vec(vec(0..8_u64, 0..7), 0..9), size: u64, budget: u64) {
        prop_assert!(plan(&past, &past, &|_| size, budget).keep.iter().all(|it| *it < past.len()));
    }
}
