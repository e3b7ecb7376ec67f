//! Kokubu, Sato and Matsuoka's validation: how far answers lie from those that their factor scores rebuild.

use serde::{Deserialize, Serialize};

use crate::extract::extract;
use crate::sample::{Sample, folds};
use crate::{Error, Factors, Fit, Table, count};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    pub inside: Distances,
    /// Under fits that left the respondent out. `None` where no one can be spared.
    pub outside: Option<Distances>,
    /// Between the lowest answer given to every item and the highest.
    pub worst_case: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Distances {
    pub respondents: usize,
    pub min: f64,
    pub median: f64,
    pub mean: f64,
    pub max: f64,
}

impl Distances {
    fn of(mut distances: Vec<f64>) -> Option<Self> {
        distances.sort_by(f64::total_cmp);
        let (respondents, min, max) = (distances.len(), *distances.first()?, *distances.last()?);
        let median = distances[(respondents - 1) / 2].midpoint(distances[respondents / 2]);
        Some(Self { respondents, min, median, mean: distances.iter().sum::<f64>() / respondents as f64, max })
    }
}

/// The chi-square distance between two sets of standardised answers.
pub fn distance(x: &[f64], y: &[f64]) -> f64 {
    let pairs = || x.iter().zip(y).map(|(x, y)| (x - y, x.abs() + y.abs())).filter(|&(_, size)| size > 0.0);
    let total: f64 = pairs().map(|(_, size)| size).sum();
    (total * pairs().map(|(gap, size)| gap * gap / size).sum::<f64>()).sqrt()
}

/// Validates the `fit` of `table`. Up to 50 respondents are left out one at a time, and more a tenth at a time.
pub fn validate(table: &Table, fit: &Fit) -> Result<Validation, Error> {
    let rows = answers(table, fit)?;
    let sample = Sample::new(&fit.items, &rows)?;
    let inside = distances(&sample, fit, rows.iter().map(Vec::as_slice));
    let outside =
        folds(&fit.items, &rows).into_iter().flat_map(|fold| distances(&fold.training, fit, fold.left_out));
    let extreme = |pick: fn(f64, f64) -> f64| {
        let answers: Vec<f64> =
            (0..fit.items.len()).filter_map(|i| rows.iter().map(|row| row[i]).reduce(pick)).collect();
        sample.standardise(&answers)
    };
    Ok(Validation {
        inside: Distances::of(inside).ok_or(Error::NoAnswers)?,
        outside: Distances::of(outside.collect()),
        worst_case: distance(&extreme(f64::min), &extreme(f64::max)),
    })
}

/// The complete answers to the items of `fit`.
pub(crate) fn answers(table: &Table, fit: &Fit) -> Result<Vec<Vec<f64>>, Error> {
    table.check()?;
    count::check(Factors::Fixed(fit.factors), fit.items.len())?;
    if !fit.items.iter().all(|item| table.items.contains(item)) {
        return Err(Error::TooFewRespondents { complete: 0, items: fit.items.len() });
    }
    Ok(table.complete(&fit.items))
}

/// Rebuilt answers are the same under any rotation.
fn distances<'a>(sample: &Sample, fit: &Fit, rows: impl IntoIterator<Item = &'a [f64]>) -> Vec<f64> {
    let rebuild = &extract(sample, fit.method, fit.factors).loadings.gram() * &sample.inverse;
    rows.into_iter()
        .map(|row| sample.standardise(row))
        .map(|given| distance(&given, &rebuild.apply(&given)))
        .collect()
}
