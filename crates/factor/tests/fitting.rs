#![cfg(test)]

use dandori_factor::{
    Error, Factors, Method, Model, Options, Rotation, Table, compare, distance, fit, validate,
};
use fastrand::Rng;

const METHODS: [Method; 3] = [Method::Ml, Method::Pa, Method::Minres];

/// Each item loads on one factor, in turn, and the first factor is the strongest.
fn planted(items: usize, factors: usize) -> Model {
    let row =
        |i: usize| (0..factors).map(|j| f64::from(i % factors == j) * (0.85 - 0.08 * j as f64)).collect();
    Model { items: (0..items).map(|i| format!("q{i}")).collect(), loadings: (0..items).map(row).collect() }
}

fn answers(model: &Model, respondents: usize, seed: u64) -> Table {
    let mut rng = Rng::with_seed(seed);
    let mut normal = || (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0;
    let respondent = |_| {
        let scores: Vec<f64> = (0..model.factors()).map(|_| normal()).collect();
        let answer = |row: &Vec<f64>| {
            let common: f64 = row.iter().zip(&scores).map(|(loading, score)| loading * score).sum();
            Some(3.0 + common + normal() * (1.0 - row.iter().map(|x| x * x).sum::<f64>()).sqrt())
        };
        model.loadings.iter().map(answer).collect()
    };
    Table { items: model.items.clone(), rows: (0..respondents).map(respondent).collect() }
}

fn with_factors(count: usize) -> Options {
    Options { factors: Factors::Fixed(count), ..Options::default() }
}

#[test]
fn every_method_recovers_a_planted_model() {
    let model = planted(12, 3);
    let table = answers(&model, 2000, 1);
    for method in METHODS {
        for rotation in [Rotation::Varimax, Rotation::Promax] {
            let fit = fit(&table, &Options { method, rotation, ..Options::default() }).unwrap();
            assert_eq!(
                (fit.counts.kaiser, fit.counts.scree, fit.counts.chi_square, fit.dof),
                (3, 3, Some(3), 33)
            );
            assert!(fit.warnings.is_empty(), "{:?}", fit.warnings);
            for (found, planted) in fit.loadings.concat().iter().zip(model.loadings.concat()) {
                assert!((found - planted).abs() < 0.08, "{method:?} {rotation:?}: {found} for {planted}");
            }
        }
    }
}

#[test]
fn small_samples_finish_and_name_their_heywood_cases() {
    for seed in 0..12 {
        let mut table = answers(&planted(13, 4), 25, seed);
        table.rows.iter_mut().flatten().flatten().for_each(|answer| *answer = answer.round());
        let method = METHODS[seed as usize % 3];
        let fit = fit(&table, &Options { method, rotation: Rotation::Promax, ..with_factors(6) }).unwrap();
        let printed = format!("{fit:?}");
        assert!(!printed.contains("NaN") && !printed.contains("inf"), "{printed}");
        assert!(method != Method::Ml || !fit.heywood.is_empty());
        assert_eq!(fit.warnings.iter().any(|warning| warning.contains("Heywood")), !fit.heywood.is_empty());
    }
}

#[test]
fn uncorrelated_items_give_finite_numbers() {
    let rows = (0..64).map(|row| (0..6).map(|bit| Some(f64::from(row >> bit & 1))).collect()).collect();
    let table = Table { items: planted(6, 1).items, rows };
    for method in METHODS {
        let fit = fit(&table, &Options { method, rotation: Rotation::Promax, ..with_factors(2) }).unwrap();
        let printed = format!("{fit:?} {:?}", validate(&table, &fit).unwrap());
        assert!(!printed.contains("NaN") && !printed.contains("inf"), "{printed}");
    }
}

#[test]
fn dropping_a_weak_item_brings_back_those_who_skipped_it() {
    let mut model = planted(9, 2);
    model.loadings[8] = vec![0.1, 0.0];
    let mut table = answers(&model, 300, 2);
    table.rows[0][8] = None;
    table.rows[1][0] = None;
    let fit = fit(&table, &Options { drop_below: Some(0.3), ..with_factors(2) }).unwrap();
    assert_eq!((fit.dropped.concat().as_str(), fit.items.len(), fit.left_out), ("q8", 8, 1));
    let scores = fit.scores(&table);
    assert!(scores[0].is_some() && scores[1].is_none());
}

#[test]
fn each_refusal_names_its_cause() {
    let table = answers(&planted(6, 2), 40, 3);
    let with_last = |answer: fn(&[f64]) -> f64| {
        let mut table = table.clone();
        for row in &mut table.rows {
            row[5] = Some(answer(&row.iter().flatten().copied().collect::<Vec<_>>()));
        }
        fit(&table, &with_factors(2)).unwrap_err()
    };
    assert_eq!(with_last(|_| 0.1), Error::Constant("q5".into()));
    assert_eq!(with_last(|row| 6.0 - row[1]), Error::Duplicate("q1".into(), "q5".into()));
    assert_eq!(with_last(|row| row[0] + row[1]), Error::Singular("q5".into()));
    assert!(matches!(with_last(|_| f64::NAN), Error::OutOfRange { .. }));

    let asking = |options| fit(&table, &options).unwrap_err();
    assert_eq!(asking(with_factors(0)), Error::NoFactors);
    assert_eq!(asking(with_factors(4)), Error::TooManyFactors { factors: 4, items: 6, most: 3 });
    assert_eq!(asking(Options { drop_below: Some(2.0), ..with_factors(2) }), Error::Threshold(2.0));
    assert_eq!(
        asking(Options { drop_below: Some(1.0), ..with_factors(2) }),
        Error::TooManyDropped { left: 0, needed: 5 }
    );

    let given = |table| fit(&table, &with_factors(1)).unwrap_err();
    assert_eq!(given(answers(&planted(6, 2), 6, 3)), Error::TooFewRespondents { complete: 6, items: 6 });
    assert_eq!(given(answers(&planted(2, 1), 9, 3)), Error::TooFewItems(2));
    assert!(matches!(
        given(Table { rows: vec![vec![]], ..table.clone() }),
        Error::Ragged { respondent: 1, .. }
    ));
}

#[test]
fn those_left_out_lie_farther_from_their_rebuilt_answers() {
    assert_eq!(distance(&[1.0, -2.0, 0.0], &[-1.0, 2.0, 0.0]), 6.0);
    let table = answers(&planted(9, 3), 25, 4);
    let validation = validate(&table, &fit(&table, &with_factors(3)).unwrap()).unwrap();
    let outside = validation.outside.unwrap();
    assert_eq!(outside.respondents, 25);
    assert!(validation.inside.mean < outside.mean && outside.max < validation.worst_case);
}

#[test]
fn a_site_wins_by_being_right_and_not_by_having_more_factors() {
    let truth = planted(10, 2);
    let table = answers(&truth, 150, 5);
    let wins =
        |factors, default: &Model| compare(&table, &fit(&table, &with_factors(factors)).unwrap(), default);
    assert!(wins(2, &planted(9, 3)).unwrap().site_is_better);
    assert!(!wins(5, &truth).unwrap().site_is_better);
    assert_eq!(wins(2, &planted(1, 1)), Err(Error::NothingShared));
}
