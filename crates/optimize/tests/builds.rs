use dandori_optimize::builds::{Machine, Model, Observation, Work};
use proptest::collection::vec;
use proptest::num::f64::ANY;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SMALL: Work = Work { installed: 25, installed_bytes: 45_000_000, reused: 0, reused_bytes: 0 };

fn machine(cpu: f64, disk: f64) -> Option<Machine> {
    Some(Machine { cpu: Machine::USUAL.cpu * cpu, disk: Machine::USUAL.disk * disk })
}

/// Builds on machines of all sorts, whose install takes `seconds(cpu, disk)`.
fn builds(seconds: impl Fn(f64, f64) -> f64) -> Vec<Observation> {
    let speeds = [0.25, 0.5, 1.0, 2.0, 4.0];
    let pairs = (0..100).map(|it| (speeds[it % 5], speeds[it / 5 % 5]));
    Vec::from_iter(pairs.map(|(cpu, disk)| Observation {
        machine: machine(cpu, disk),
        work: SMALL,
        seconds: [0.0, 0.0, seconds(cpu, disk), 0.0],
    }))
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual / expected - 1.0).abs() < 0.1, "{actual} is not near {expected}");
}

#[test]
fn without_builds_the_priors_hold() {
    let model = Model::fit(&[]);
    let copy = Work { reused: 25, reused_bytes: 45_000_000, ..Work::default() };
    assert_near(model.predict(None, SMALL), 10.0);
    assert_near(model.predict(None, copy) - model.predict(None, Work::default()), 0.3);
    assert_near(model.predict(machine(0.0, f64::NAN), SMALL), 10.0);
}

#[test]
fn one_build_sets_the_scale_and_quicker_nodes_stay_quicker() {
    let model = Model::fit(&[Observation { machine: None, work: SMALL, seconds: [1.0, 0.0, 2.0, 0.2] }]);
    assert_near(model.predict(None, SMALL), 3.2);
    for quicker in [machine(2.0, 1.0), machine(1.0, 2.0)] {
        assert!(model.predict(quicker, SMALL) < model.predict(None, SMALL));
    }
}

#[test]
fn it_learns_which_speed_matters() {
    let by_cpu = Model::fit(&builds(|cpu, _| 20.0 / cpu));
    let by_disk = Model::fit(&builds(|_, disk| 20.0 / disk));
    assert_near(by_cpu.predict(machine(2.0, 0.5), SMALL), 10.0);
    assert_near(by_disk.predict(machine(2.0, 0.5), SMALL), 40.0);
}

#[test]
fn a_few_wild_times_change_little() {
    let mut seen = builds(|cpu, disk| 8.0 / cpu + 4.0 / disk);
    for (build, wild) in seen.iter_mut().step_by(7).zip([3600.0, 0.0, f64::NAN, 200.0].iter().cycle()) {
        build.seconds[2] = *wild;
    }
    assert_near(Model::fit(&seen).predict(None, SMALL), 12.0);
}

fn any_build() -> impl Strategy<Value = Observation> {
    let machine = proptest::option::of((ANY, ANY).prop_map(|(cpu, disk)| Machine { cpu, disk }));
    let work = (any::<[u32; 2]>(), any::<[u64; 2]>(), 0..64_u32).prop_map(|(counts, bytes, shift)| {
        let [installed, reused] = counts.map(|it| it >> (shift / 2));
        Work { installed, installed_bytes: bytes[0] >> shift, reused, reused_bytes: bytes[1] >> shift }
    });
    let seconds = proptest::array::uniform4(prop_oneof![ANY, 0.0..100.0]);
    (machine, work, seconds).prop_map(|(machine, work, seconds)| Observation { machine, work, seconds })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_builds_give_a_finite_time(seen in vec(any_build(), 0..8), next in any_build()) {
        let seconds = Model::fit(&seen).predict(next.machine, next.work);
        prop_assert!(seconds.is_finite() && seconds >= 0.0);
    }
}
