//! The accounts against a plain sum over the runs.

use std::collections::BTreeSet;

use dandori_model::usage::{Grouping, HOUR, NO_PROJECT, Period, Rates, UsageLine, UsageReport};
use fastrand::Rng;

use super::*;
use crate::{Cluster, Store};

const HOURS: i64 = 24 * 12;

fn hour(hour: i64) -> Moment {
    Moment::from_micros((500_000 + hour) * HOUR.as_micros())
}

fn pick(rng: &mut Rng, names: &[&str]) -> String {
    names[rng.usize(..names.len())].into()
}

/// Of every scale, and often whole hours.
fn span(rng: &mut Rng) -> Span {
    let micros = rng.i64(0..40 * HOUR.as_micros());
    Span::micros([0, micros / 5000, micros, micros - micros % HOUR.as_micros()][rng.usize(..4)])
}

fn job(rng: &mut Rng, id: u64) -> Vec<Ran> {
    let job = Ran {
        job: JobId(id),
        user: pick(rng, &["ann", "bo", "ann.b"]),
        project: rng.bool().then(|| pick(rng, &["p", "q"])),
        app: pick(rng, &["a", "b", "c", "d", "e", "f", "g", "=h", "段"]),
        is_array: rng.bool(),
        licenses: rng.bool().then(|| ("cad".into(), rng.u32(1..3))).into_iter().collect(),
        submitted: hour(rng.i64(0..HOURS / 2)),
        time_limit: rng.bool().then(|| span(rng)),
        ..Ran::default()
    };
    let count = rng.u32(1..4);
    let run = |number| {
        let ready = job.submitted + span(rng);
        let started = ready + span(rng);
        let place = |node: &str| Place { node: node.into(), cpus: 2, memory: Size::mib(512), gpu_parts: 250 };
        Ran {
            task: if job.is_array { number } else { 0 },
            attempt: if job.is_array { 1 } else { number },
            ready,
            started,
            ended: started + span(rng),
            outcome: if number == count { Outcome::Succeeded } else { Outcome::Failed },
            places: ["x", "y", "z"][rng.usize(..3)..].iter().copied().map(place).collect(),
            used: rng.bool().then(|| Used {
                seconds: span(rng),
                cpu: span(rng),
                peak_memory: Size::mib(100),
            }),
            ..job.clone()
        }
    };
    (1..=count).map(run).collect()
}

/// The share of a run's nodes that counts for a line.
fn share(ran: &Ran, by: Grouping, name: &str) -> Option<f64> {
    let is_in = match by {
        Grouping::User => ran.user == name,
        Grouping::Project => ran.project.as_deref().unwrap_or(NO_PROJECT) == name,
        Grouping::Node => ran.places.iter().any(|place| place.node == name),
        Grouping::App => ran.app == name,
        Grouping::License => ran.licenses.contains_key(name),
    };
    is_in.then(|| if by == Grouping::Node { 1.0 / ran.places.len() as f64 } else { 1.0 })
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-3, "{found} is not {expected}");
}

fn check_line(line: &UsageLine, by: Grouping, Period { from, to }: Period, runs: &[&Ran]) {
    let own: Vec<_> = runs.iter().filter_map(|&ran| Some((ran, share(ran, by, &line.name)?))).collect();
    let is_over = |ran: &Ran, by: Moment| ran.ended <= by && ran.started < by;
    let within: Vec<_> = own.iter().filter(|(ran, _)| ran.started < to && !is_over(ran, from)).collect();
    let jobs = |test: &dyn Fn(&Ran) -> bool| own.iter().filter(|it| test(it.0)).map(|it| it.0.job).collect();
    let [begun, not_over]: [BTreeSet<_>; 2] =
        [jobs(&|ran| ran.started < to), jobs(&|ran| !is_over(ran, from))];
    assert_eq!(line.runs, within.len() as u64);
    assert_eq!(line.jobs, begun.intersection(&not_over).count().min(within.len()) as u64);
    let failed = within.iter().filter(|(ran, _)| ran.outcome == Outcome::Failed && is_over(ran, to));
    assert_eq!(line.failures, failed.count() as u64);
    let waits = within.iter().filter(|(ran, _)| ran.started >= from).map(|(ran, _)| ran.started - ran.ready);
    assert_eq!(line.longest_wait, waits.max());

    let (mut cores, mut cpu, mut seats) = (0.0, 0.0, 0.0);
    for &&(ran, share) in &within {
        let (seconds, all) =
            ((ran.ended.min(to) - ran.started.max(from)).as_seconds(), ran.ended - ran.started);
        let part = if all == Span::ZERO { 1.0 } else { seconds / all.as_seconds() };
        cores += share * seconds * 2.0 * ran.places.len() as f64;
        cpu += share * part * ran.used.map_or(0.0, |used| used.cpu.as_seconds());
        seats += seconds * f64::from(ran.licenses.values().sum::<u32>());
    }
    assert_near(line.core_seconds, cores);
    assert_near(line.cpu_seconds, cpu);
    assert_near(line.gpu_seconds, cores / 8.0);
    let (for_cores, for_seats) = (cores / 3600.0 * 0.5, seats / 3600.0 * 3.0);
    let cost = match by {
        Grouping::Node => for_cores,
        Grouping::License => for_seats,
        _ => for_cores + for_seats,
    };
    assert_near(line.cost.unwrap(), cost);
}

/// `taken` has the seats that are taken in each hour, from its middle on.
fn check_seats(line: &UsageLine, hours: std::ops::Range<i64>, taken: &[u64]) {
    let halves = (2 * hours.start..2 * hours.end)
        .map(|half| if half == 0 { 0 } else { taken[(half as usize - 1) / 2] });
    let seats = line.seats.unwrap();
    assert_eq!(seats.peak_seats, halves.clone().max().unwrap());
    assert_near(seats.seat_wait_seconds, 1800.0 * halves.sum::<u64>() as f64);
}

fn report(
    store: &Store,
    rates: &Rates,
    by: Grouping,
    period: Period,
    user: Option<&str>,
    going_on: &[Ran],
) -> UsageReport {
    let going_on = Ledger { at: hour(HOURS), runs: going_on.into(), shifts: Vec::new() };
    let question =
        Question { by, period, user, rates, limit: 99, going_on, ledger_end: store.ledger_end().unwrap() };
    let halves = |it: Period| {
        (dandori_model::usage::Grain::Hour, vec![it.from, hour(HOURS / 3).clamp(it.from, it.to)])
    };
    store.usage(question, Some(&halves)).unwrap().unwrap()
}

fn fold(store: &Store, rates: &Rates) {
    store.adopt_rates(rates).unwrap();
    while let Some(fold) = store.next_fold(rates).unwrap() {
        store.store_fold(&fold).unwrap();
    }
}

#[test]
fn any_period_is_the_plain_sum_of_its_runs() {
    let rates: Rates = serde_json::from_str(r#"{"core_hour": 0.5, "licenses": {"cad": 3}}"#).unwrap();
    for seed in 0..6 {
        let (rng, folder) = (&mut Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let store = Store::open(folder.path(), &Cluster { id: "test".into(), signing_key: [0; 32] }).unwrap();
        let mut runs: Vec<_> = (1..60).flat_map(|id| job(rng, id)).collect();
        // A job's runs stay in order, and lie far apart in the ledger.
        runs.sort_by_key(|ran| ran.attempt + ran.task);
        let (ended, going_on) = runs.split_at(runs.len() - 10);
        let taken: Vec<_> = (0..HOURS).map(|_| rng.u64(0..50)).collect();
        let mut ended_in = ended.chunks(2);
        for (at, &to) in taken.iter().enumerate() {
            let from = at.checked_sub(1).map_or(0, |before| taken[before]);
            let levels =
                [Level::Taken("cad".into()), Level::Starved { license: "cad".into(), user: "bo".into() }];
            let shifts = levels.map(|level| Shift { level, from, to }).into();
            let runs =
                if at as i64 > HOURS / 2 { ended_in.next().unwrap_or_default().into() } else { Vec::new() };
            let ledger = Ledger { at: hour(at as i64) + Span::seconds(1800), runs, shifts };
            assert_eq!(Ledger::unpack(ledger.at, &ledger.pack()).as_ref(), Some(&ledger));
            store.book(&ledger).unwrap();
            if rng.u32(..20) == 0 && at < 170 + 30 * seed as usize {
                fold(&store, &if at < 160 { Rates::default() } else { rates.clone() });
            }
        }
        store.adopt_rates(&rates).unwrap();
        for _ in 0..40 {
            let first = rng.i64(0..HOURS);
            let hours = first..rng.i64(first + 1..=HOURS);
            let (period, by) =
                (Period { from: hour(hours.start), to: hour(hours.end) }, Grouping::ALL[rng.usize(..5)]);
            let user = rng.bool().then_some("ann");
            let report = report(&store, &rates, by, period, user, going_on);
            let own: Vec<_> = runs.iter().filter(|ran| user.is_none_or(|user| user == ran.user)).collect();
            report.lines.iter().for_each(|line| check_line(line, by, period, &own));
            let chart = report.chart.unwrap();
            if by != Grouping::License {
                assert_near(
                    report.lines.iter().map(|line| line.core_seconds).sum(),
                    report.total.core_seconds,
                );
                let charted = chart.series.iter().flat_map(|series| &series.seconds).chain(&chart.others);
                assert_near(charted.sum(), report.total.core_seconds);
            } else if user.is_none() {
                check_seats(&report.lines[0], hours, &taken);
            }
            let within = |ran: &&&Ran| {
                ran.started < period.to && (ran.ended > period.from || ran.started >= period.from)
            };
            assert_eq!(report.total.runs, own.iter().filter(within).count() as u64);
        }
        let mut expected: Vec<_> =
            ended.iter().filter(|ran| (hour(9)..hour(99)).contains(&ran.submitted)).cloned().collect();
        expected.sort_by_key(|ran| (ran.submitted, ran.job, ran.task, ran.attempt));
        assert_eq!(store.runs_between(hour(9), hour(99), 999).unwrap(), expected);
        assert_eq!(store.runs_between(hour(9), hour(99), 5).unwrap(), expected[expected.len() - 5..]);
        assert_eq!(store.last_runs(1).unwrap(), ended[ended.len() - 1..]);
    }
}

#[test]
fn garbled_rows_are_refused_without_a_panic() {
    let rng = &mut Rng::with_seed(1);
    let bytes = Ledger { runs: job(rng, 1), ..Ledger::default() }.pack();
    for length in 0..bytes.len() {
        assert_eq!(Ledger::unpack(Moment::default(), &bytes[..length]), None);
        let mut changed = bytes.clone();
        changed[length] = rng.u8(..);
        Ledger::unpack(Moment::default(), &changed);
    }
}
