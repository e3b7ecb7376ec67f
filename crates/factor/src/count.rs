//! Rules for the number of factors.

use serde::{Deserialize, Serialize};

use crate::extract::extract;
use crate::goodness::{Goodness, degrees_of_freedom};
use crate::sample::Sample;
use crate::{Error, Factors, Method};

const SIGNIFICANCE: f64 = 0.05;
/// Each count that is tested costs a fit.
const MOST_TESTED: usize = 15;

/// What each rule would choose, from 1 to the most that the items can determine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// The eigenvalues above 1 (Guttman; Kaiser).
    pub kaiser: usize,
    /// Those before Cattell's elbow, taken as the point farthest below the line from the first to the last.
    pub scree: usize,
    /// The fewest, up to 15, whose maximum-likelihood fit is not rejected at 5%.
    pub chi_square: Option<usize>,
}

impl Counts {
    pub(crate) fn of(sample: &Sample, eigenvalues: &[f64]) -> Self {
        let (last, most) = (eigenvalues.len() - 1, most_factors(sample.items()));
        let height =
            |i: usize| eigenvalues[i] + (eigenvalues[0] - eigenvalues[last]) * i as f64 / last as f64;
        let fits = |&factors: &usize| {
            Goodness::of(sample, &extract(sample, Method::Ml, factors)).p.is_none_or(|p| p > SIGNIFICANCE)
        };
        Self {
            kaiser: eigenvalues.iter().filter(|&&value| value > 1.0).count().clamp(1, most),
            scree: (1..last).min_by(|&a, &b| height(a).total_cmp(&height(b))).unwrap_or(1).min(most),
            chi_square: (1..=most.min(MOST_TESTED)).find(fits),
        }
    }

    /// Where the test rejects every count, Kaiser's stands in.
    pub(crate) fn choose(&self, rule: Factors) -> usize {
        match rule {
            Factors::Fixed(count) => count,
            Factors::Kaiser => self.kaiser,
            Factors::Scree => self.scree,
            Factors::ChiSquare => self.chi_square.unwrap_or(self.kaiser),
        }
    }
}

/// Ledermann's bound.
pub fn most_factors(items: usize) -> usize {
    (1..items).take_while(|&factors| degrees_of_freedom(items, factors).is_some()).count()
}

pub fn check(rule: Factors, items: usize) -> Result<(), Error> {
    let most = most_factors(items);
    match rule {
        Factors::Fixed(0) => Err(Error::NoFactors),
        Factors::Fixed(factors) if factors > most => Err(Error::TooManyFactors { factors, items, most }),
        _ => Ok(()),
    }
}
