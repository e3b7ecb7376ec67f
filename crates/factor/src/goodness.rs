//! The likelihood-ratio test of a fit, with Bartlett's correction.

use crate::extract::{Extraction, FLOOR};
use crate::matrix::{Matrix, dot};
use crate::sample::Sample;

pub struct Goodness {
    pub chi_square: f64,
    pub dof: usize,
    pub p: Option<f64>,
}

/// `None` where the model has more unknowns than there are correlations.
pub fn degrees_of_freedom(items: usize, factors: usize) -> Option<usize> {
    Some(items.checked_sub(factors)?.pow(2).checked_sub(items + factors)? / 2)
}

/// The inverse of the correlations that a model implies, and the logarithm of their determinant.
pub fn implied_inverse(loadings: &Matrix, uniquenesses: &[f64]) -> Option<(Matrix, f64)> {
    let mut implied = loadings.gram();
    for (i, uniqueness) in uniquenesses.iter().enumerate() {
        implied[i][i] += uniqueness.max(FLOOR);
    }
    implied.invert().ok()
}

impl Goodness {
    pub fn of(sample: &Sample, extraction: &Extraction) -> Self {
        let (items, factors) = (sample.items(), extraction.loadings.width);
        let misfit = implied_inverse(&extraction.loadings, &extraction.uniquenesses).map_or(
            0.0,
            |(inverse, log_determinant)| {
                let trace: f64 = (0..items).map(|i| dot(&inverse[i], &sample.correlations[i])).sum();
                trace + log_determinant - sample.log_determinant - items as f64
            },
        );
        let weight = (sample.respondents - 1) as f64 - (2 * items + 5 + 4 * factors) as f64 / 6.0;
        let chi_square = (weight * misfit).max(0.0);
        let dof = degrees_of_freedom(items, factors).unwrap_or(0);
        Self { chi_square, dof, p: (dof > 0).then(|| upper_tail(chi_square, dof)) }
    }
}

/// Sums the terms of the incomplete gamma function's series, which step from one `dof` to the next but one.
fn upper_tail(chi_square: f64, dof: usize) -> f64 {
    let half = chi_square / 2.0;
    if half <= 0.0 {
        return 1.0;
    }
    let (mut order, mut log_term, mut tail) = if dof.is_multiple_of(2) {
        (0.0, -half, 0.0)
    } else {
        (0.5, (4.0 * half / std::f64::consts::PI).ln() / 2.0 - half, erfc(half.sqrt()))
    };
    for _ in 0..dof / 2 {
        tail += log_term.exp();
        order += 1.0;
        log_term += (half / order).ln();
    }
    tail.min(1.0)
}

/// By its series near zero and Laplace's continued fraction beyond.
fn erfc(x: f64) -> f64 {
    let density = (-x * x).exp() / std::f64::consts::PI.sqrt();
    let terms = (1..100).rev().map(f64::from);
    if x < 2.0 {
        1.0 - 2.0 * x * density * terms.fold(1.0, |rest, n| 1.0 + rest * 2.0 * x * x / (2.0 * n + 1.0))
    } else {
        density / terms.fold(x, |rest, n| x + n / 2.0 / rest)
    }
}

#[test]
fn tails_match_the_tables() {
    for (chi_square, dof, p) in
        [(3.8415, 1, 0.05), (10.828, 1, 0.001), (5.9915, 2, 0.05), (30.578, 15, 0.01), (124.342, 100, 0.05)]
    {
        assert!((upper_tail(chi_square, dof) / p - 1.0).abs() < 1e-3, "{chi_square} on {dof}");
    }
}
