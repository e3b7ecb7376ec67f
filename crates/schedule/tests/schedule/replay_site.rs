//! Replays on nodes of several sizes, with GPUs and licences.

use dandori_model::{Gpus, Request, Resources, Size, Span};
use dandori_schedule::Need;
use dandori_schedule::replay::site::{Batch, Machine, Rerun, Seats, Site};
use proptest::option::{of, weighted};
use proptest::prelude::*;

use crate::world::{at, guess, seeded};

fn machine(cpus: u32, gigabytes: u64, gpus: u32) -> Machine {
    Machine { capacity: Resources { cpus, memory: Size::mib(1024 * gigabytes) }, gpus }
}

fn any_seats(most: u32) -> impl Strategy<Value = Seats> {
    prop::collection::btree_map("[ab]", 1..=most, 0..3)
}

fn any_site() -> impl Strategy<Value = Site> {
    let machine = (1..9_u32, 1..9_u64, 0..3_u32).prop_map(|(cpus, memory, gpus)| machine(cpus, memory, gpus));
    (prop::collection::vec(machine, 0..5), any_seats(3))
        .prop_map(|(machines, seats)| Site { machines, seats })
}

fn any_need() -> impl Strategy<Value = Need> {
    let gpus = weighted(0.3, prop::sample::select(vec![0.5, 1.0, 2.0]));
    let size = (1..5_u32, of(1..5_u64), gpus, weighted(0.2, 2..4_u32), prop::bool::weighted(0.1));
    (size, of(1..60_i64), of(1..60_u8)).prop_map(
        |((cpus, memory, gpus, nodes, exclusive), limit, seconds)| {
            let request = Request {
                cpus: Some(cpus),
                memory: memory.map(|gigabytes| Size::mib(1024 * gigabytes)),
                gpus: gpus.and_then(|gpus| Gpus::try_from(gpus).ok()),
                time: limit.map(Span::seconds),
                nodes,
                exclusive,
                ranks_per_node: None,
            };
            Need { guess: seconds.map(|seconds| guess(seconds.into())), ..request.into() }
        },
    )
}

fn any_batches() -> impl Strategy<Value = Vec<Batch>> {
    let lengths = prop::collection::vec((0..50_i64).prop_map(Span::seconds), 1..4);
    let batch = (0..100_i64, any_need(), any_seats(2), weighted(0.2, 1..3_u32), lengths).prop_map(
        |(ready, need, seats, max_running, lengths)| Batch {
            ready: at(ready),
            need,
            seats,
            max_running,
            lengths,
        },
    );
    prop::collection::vec(batch, 0..15).prop_map(|mut batches| {
        batches.sort_by_key(|batch| batch.ready);
        batches
    })
}

/// Of all that runs at one moment.
fn check_use(site: &Site, batches: &[Batch], running: &[&Rerun]) {
    for (place, machine) in site.machines.iter().enumerate() {
        let (mut taken, mut gpus) = (Resources::default(), 0.0);
        for run in running {
            for _ in run.rooms.iter().filter(|room| room.0 == place) {
                let need = batches[run.batch].need;
                taken = taken + need.room(machine.capacity);
                gpus += need.gpus.map_or(0.0, f64::from);
            }
        }
        assert!(machine.capacity.covers(taken) && gpus <= machine.gpus.into(), "{machine:?}: {running:#?}");
    }
    for (name, &seats) in &site.seats {
        assert!(running.iter().filter_map(|run| batches[run.batch].seats.get(name)).sum::<u32>() <= seats);
    }
    for (place, batch) in batches.iter().enumerate() {
        let count = running.iter().filter(|run| run.batch == place).count() as u32;
        assert!(batch.max_running.is_none_or(|most| count <= most));
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn no_node_or_licence_is_ever_overused(site in any_site(), batches in any_batches()) {
        let reruns = site.replay(&batches, || true).unwrap();
        for run in &reruns {
            let batch = &batches[run.batch];
            prop_assert!(run.start >= batch.ready && run.rooms.len() == batch.need.nodes as usize);
            let running: Vec<_> = reruns.iter().filter(|it| (it.start..it.end).contains(&run.start)).collect();
            check_use(&site, &batches, &running);
        }
    }

    #[test]
    fn what_could_run_alone_runs_whole(site in any_site(), batches in any_batches()) {
        let reruns = site.replay(&batches, || true).unwrap();
        for (place, batch) in batches.iter().enumerate() {
            let alone = site.replay(std::slice::from_ref(batch), || true).unwrap();
            let lengths: Vec<_> = reruns.iter().filter(|it| it.batch == place).map(|it| it.end - it.start).collect();
            prop_assert_eq!(lengths, if alone.is_empty() { Vec::new() } else { batch.lengths.clone() });
        }
    }

    #[test]
    fn with_plenty_of_nodes_and_seats_nothing_waits(mut batches in any_batches()) {
        batches.iter_mut().for_each(|batch| batch.max_running = None);
        let site = Site { machines: vec![machine(4, 4, 2); 130], seats: [("a".into(), 90), ("b".into(), 90)].into() };
        let reruns = site.replay(&batches, || true).unwrap();
        prop_assert_eq!(reruns.len(), batches.iter().map(|batch| batch.lengths.len()).sum::<usize>());
        prop_assert!(reruns.iter().all(|run| run.start == batches[run.batch].ready));
    }
}

#[test]
fn a_seat_shortens_the_wait_where_a_node_does_not_and_a_replay_can_be_given_up() {
    let seats = |count| Seats::from([("cad".into(), count)]);
    let lengths = vec![Span::seconds(10); 3];
    let batches = [Batch {
        ready: at(0),
        need: Request::default().into(),
        seats: seats(1),
        max_running: None,
        lengths,
    }];
    let site = |nodes, count| Site { machines: vec![machine(2, 1, 0); nodes], seats: seats(count) };
    let starts =
        |site: Site| site.replay(&batches, || true).unwrap().iter().map(|run| run.start).collect::<Vec<_>>();
    assert_eq!(starts(site(2, 1)), [0, 10, 20].map(at));
    assert_eq!(starts(site(1, 3)), [0, 0, 10].map(at));
    assert_eq!(starts(site(2, 3)), [0, 0, 0].map(at));
    assert_eq!(starts(site(2, 0)), []);
    assert_eq!(site(1, 1).replay(&batches, || false), None);
}
