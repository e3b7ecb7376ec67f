mod world;

use dandori_model::files::Hash;
use dandori_model::swarm::{Call, Content, Kept, Object, Outcome, Progress, WINDOW};
use dandori_model::{Moment, Size, Span};

use self::world::{World, call, station, topic, tracker};
use super::{HISTORY, SILENCE, SWARMS, Topic};

const START: Moment = Moment::from_micros(0);

#[test]
fn eight_nodes_are_four_times_faster_together_and_a_slow_one_holds_up_nobody() {
    for seed in 0..8 {
        let [mut even, mut uneven] = [(); 2].map(|()| World::new(seed, 8, &["a"], 32));
        uneven.nodes[7].rate = 0.1;
        let (time, slowed) = (even.run(8), uneven.run(7));
        assert!(time <= 8.0 * 32.0 / 4.0 && slowed <= time * 1.2, "seed {seed}: {time} and {slowed}");
        uneven.run(8);
        assert!(even.from_source.max(uneven.from_source) <= 48, "seed {seed}");
    }
}

#[test]
fn a_slow_asker_gives_no_supplier_a_bad_name() {
    let (mut tracker, holders) = (tracker(), [station(9, "a")]);
    let order =
        |place, seconds| Progress { place, peer: Some(holders[0].node), spent: Span::seconds(seconds) };
    let mut report = |number, usual, waited| {
        let call = Call { done: vec![order(0, usual)], pending: vec![order(1, waited)], ..call(2, []) };
        tracker.call(START, &station(number, "a"), topic(&holders), &call).unwrap().withdrawn
    };
    assert!(report(1, 1, 1).is_empty() && report(2, 10, 40).is_empty());
    assert_eq!(report(1, 1, 40), [1]);
}

#[test]
fn a_piece_crosses_to_a_site_about_once() {
    for seed in 0..4 {
        let mut world = World::new(seed, 8, &["a", "b"], 32);
        world.run(8);
        let crossings = world.from_source + world.from_other_sites;
        assert!((64..=72).contains(&crossings), "seed {seed}: {crossings}");
    }
}

#[test]
fn a_replica_at_the_site_is_used_and_the_source_is_not() {
    for seed in 0..4 {
        let mut world = World::new(seed, 6, &["a"], 32);
        world.holders = vec![station(100, "b"), station(101, "a")];
        world.run(6);
        assert_eq!((world.from_source, world.from_other_sites), (0, 0), "seed {seed}");
    }
}

#[test]
fn the_callers_own_node_comes_before_its_site() {
    let caller = super::Station { account: Some("ann".into()), ..station(1, "a") };
    let holders = [station(2, "a"), station(1, "a")];
    let answer = tracker().call(START, &caller, topic(&holders), &call(8, 0..8)).unwrap();
    assert_eq!(answer.suppliers.iter().map(|it| it.node).collect::<Vec<_>>(), [caller.node]);
    assert_eq!(answer.orders.iter().filter(|order| order.supplier.is_some()).count(), 8);
}

/// The world itself checks each order.
#[test]
fn every_living_node_ends_whatever_befalls_the_others_and_the_tracker() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (nodes, pieces) = (random.u32(1..7), random.u32(2..20));
        let mut world = World::new(seed, nodes, &["a", "b"][..random.usize(1..=2)], pieces);
        for node in &mut world.nodes {
            match random.u8(..8) {
                0 => node.rate = 0.1,
                1 => node.dies = START + Span::millis(random.i64(1000..20_000)),
                2 => node.station.endpoint = None,
                3 => node.next_call = START + Span::seconds(random.i64(0..30)),
                _ => {}
            }
        }
        (0..random.u32(..1000)).for_each(|_| world.tick());
        world.tracker = tracker();
        world.run(nodes as usize);
        assert!(world.nodes.iter().all(|node| node.ended.is_some() || node.dies <= world.now), "seed {seed}");
        assert!(world.from_source <= nodes * pieces, "seed {seed}");
    }
}

#[test]
fn the_first_hash_of_an_objects_piece_stands_and_scopes_never_meet() {
    let content = Content::Object(Object { address: "s3://b/k".into(), size: Size(9), etag: "1".into() });
    let mut tracker = tracker();
    for number in [1, 2] {
        let kept = vec![Kept { place: 0, hash: Some(Hash([number; 32])) }];
        let call = Call { content: content.clone(), kept, ..call(1, []) };
        tracker.call(START, &station(number.into(), "a"), topic(&[]), &call).unwrap();
    }
    let wish = Call { content, ..call(1, [0]) };
    let answer = tracker.call(START, &station(3, "a"), topic(&[]), &wish).unwrap();
    assert_eq!((answer.orders[0].hash, &answer.suppliers[0].name[..]), (Some(Hash([1; 32])), "n1"));
    let answer = tracker.call(START, &station(4, "a"), Topic { scope: "bob", ..topic(&[]) }, &wish).unwrap();
    assert!(answer.is_alone && answer.suppliers.is_empty() && answer.orders[0].hash.is_none());
}

#[test]
fn a_thousand_members_and_two_terabytes_make_few_and_small_calls() {
    let (mut tracker, pieces) = (tracker(), 1 << 18);
    for number in 0..1000 {
        tracker.call(START, &station(number, "a"), topic(&[]), &call(pieces, [number])).unwrap();
    }
    let done = vec![Progress { place: 0, peer: None, spent: Span::millis(10) }];
    let call = Call { done, ..call(pieces, pieces - WINDOW as u32..pieces) };
    let answer = tracker.call(START, &station(0, "a"), topic(&[]), &call).unwrap();
    assert!(answer.pause >= Span::seconds(4) && answer.orders.len() >= 32, "{answer:?}");
    assert!(serde_json::to_vec(&(call, answer)).unwrap().len() < 16 << 10);
}

#[test]
fn state_is_bounded_and_silence_is_forgotten() {
    let (mut tracker, node) = (tracker(), station(1, "a"));
    for number in 0..=SWARMS {
        let scope = number.to_string();
        let answer =
            tracker.call(START, &node, Topic { scope: &scope, ..topic(&[]) }, &call(2, [0])).unwrap();
        assert!(answer.is_alone && answer.is_new == (number < SWARMS));
    }
    assert!(tracker.transfers(START).iter().all(|transfer| transfer.outcome.is_none()));
    let later = START + SILENCE + Span::seconds(1);
    let transfers = tracker.transfers(later);
    assert_eq!((tracker.swarms.len(), transfers.len()), (0, HISTORY));
    assert!(transfers[0].outcome == Some(Outcome::Failed) && transfers[0].tally.notes[0].contains("stopped"));
    for bad in [call(2, [2]), call(2, [1, 0]), call(u32::MAX, []), call(1000, 0..1000)] {
        assert!(tracker.call(later, &node, topic(&[]), &bad).is_err());
    }
}

#[test]
fn a_repeated_last_call_makes_one_transfer() {
    let (mut tracker, last) = (tracker(), Call { outcome: Some(Outcome::Complete), ..call(2, []) });
    for _ in 0..2 {
        tracker.call(START, &station(1, "a"), topic(&[]), &last).unwrap();
    }
    assert_eq!(tracker.transfers(START).len(), 1);
}
