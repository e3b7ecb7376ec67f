//! Non-negative least squares on relative errors, shrunk to a prior and reweighted against outliers.

use std::array::from_fn;

use super::terms::{TERMS, Terms, dot};

/// Seconds added to both sides of a ratio, as shorter times are mostly noise.
const JITTER: f64 = 0.02;
/// The log of the ratio to its prediction at which a sample counts half.
const TOLERANCE: f64 = 0.5;
/// Doubling a coefficient costs as much as this squared relative error in one sample.
const SHRINKAGE: f64 = 0.03;
const ROUNDS: usize = 8;
const SWEEPS: usize = 100;

pub struct Sample {
    pub terms: Terms,
    pub seconds: f64,
}

impl Sample {
    fn log_ratio(&self, predicted: f64) -> f64 {
        ((self.seconds + JITTER) / (predicted + JITTER)).ln()
    }
}

pub fn fit(samples: &[Sample], prior: &Terms) -> Terms {
    let scale = scale(samples, prior);
    let prior = prior.map(|it| it * scale);
    (0..ROUNDS).fold(prior, |current, _| refit(samples, &prior, &current))
}

/// How many times longer than the prior steps take: a median, in which the prior has one vote.
fn scale(samples: &[Sample], prior: &Terms) -> f64 {
    let mut ratios =
        Vec::from_iter(samples.iter().map(|it| it.log_ratio(dot(prior, &it.terms))).chain([0.0]));
    ratios.sort_by(f64::total_cmp);
    ratios[samples.len() / 2].midpoint(ratios[ratios.len() / 2]).exp()
}

/// Solves for each coefficient as a multiple of its prior, which makes terms of any unit comparable.
fn refit(samples: &[Sample], prior: &Terms, current: &Terms) -> Terms {
    let mut products: [Terms; TERMS] = from_fn(|row| from_fn(|it| if it == row { SHRINKAGE } else { 0.0 }));
    let mut targets = [SHRINKAGE; TERMS];
    for sample in samples {
        let predicted = dot(current, &sample.terms);
        let trust = 1.0 / (1.0 + (sample.log_ratio(predicted) / TOLERANCE).powi(2));
        // Over the larger of the two, no sample has a relative error above 1.
        let weight = trust / ((predicted + JITTER) * (predicted.max(sample.seconds) + JITTER));
        let parts: Terms = from_fn(|it| prior[it] * sample.terms[it]);
        for ((row, target), part) in products.iter_mut().zip(&mut targets).zip(parts) {
            *target += weight * part * sample.seconds;
            row.iter_mut().zip(parts).for_each(|(sum, other)| *sum += weight * part * other);
        }
    }
    let mut multiples: Terms = from_fn(|it| if prior[it] > 0.0 { current[it] / prior[it] } else { 1.0 });
    for _ in 0..SWEEPS {
        for (index, (row, target)) in products.iter().zip(targets).enumerate() {
            multiples[index] = (multiples[index] + (target - dot(row, &multiples)) / row[index]).max(0.0);
        }
    }
    from_fn(|it| prior[it] * multiples[it])
}
