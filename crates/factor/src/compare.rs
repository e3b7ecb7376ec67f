//! Whether a site's own model predicts its users' answers better than the default.
//!
//! Each answer of a left-out respondent is predicted from their other answers. Rebuilding it from scores that have
//! seen it would favour whichever model has more factors.

use serde::{Deserialize, Serialize};

use crate::extract::extract;
use crate::goodness::implied_inverse;
use crate::matrix::{Matrix, dot};
use crate::sample::folds;
use crate::table::positions;
use crate::validate::answers;
use crate::{Error, Fit, Model, Table};

/// Errors are mean squares of standardised answers, so guessing the mean scores about 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// Those that both models have.
    pub items: Vec<String>,
    pub respondents: usize,
    pub site_error: f64,
    pub default_error: f64,
    /// Of the difference between the two errors.
    pub standard_error: f64,
    /// By more than one standard error, so that luck seldom changes the model in use.
    pub site_is_better: bool,
}

/// Cross-validates the method, items and factor count of `site`, a fit of `table`, against `default`, whose factors
/// are taken to be uncorrelated. Both use the means and spreads of the respondents who were not left out.
pub fn compare(table: &Table, site: &Fit, default: &Model) -> Result<Comparison, Error> {
    default.check()?;
    let rows = answers(table, site)?;
    let items: Vec<String> = site.items.iter().filter(|item| default.items.contains(item)).cloned().collect();
    if items.len() < 2 {
        return Err(Error::NothingShared);
    }
    let (in_site, in_default) = (positions(&items, &site.items), positions(&items, &default.items));
    let standing = Predictor::new(&Matrix::new(items.len(), default.factors(), |i, j| {
        default.loadings[in_default[i]][j]
    }))?;
    let mut errors = Vec::new();
    for fold in folds(&site.items, &rows) {
        let loadings = extract(&fold.training, site.method, site.factors).loadings;
        let refitted =
            Predictor::new(&Matrix::new(items.len(), site.factors, |i, j| loadings[in_site[i]][j]))?;
        for row in fold.left_out {
            let all = fold.training.standardise(row);
            let shared: Vec<f64> = in_site.iter().map(|&i| all[i]).collect();
            errors.push((refitted.error(&shared), standing.error(&shared)));
        }
    }
    if errors.len() < 2 {
        return Err(Error::TooFewToCompare(rows.len()));
    }
    let count = errors.len() as f64;
    let site_error = errors.iter().map(|(site, _)| site).sum::<f64>() / count;
    let default_error = errors.iter().map(|(_, default)| default).sum::<f64>() / count;
    let gain = default_error - site_error;
    let squares: f64 = errors.iter().map(|(site, default)| (default - site - gain).powi(2)).sum();
    let standard_error = (squares / (count - 1.0) / count).sqrt();
    Ok(Comparison {
        items,
        respondents: errors.len(),
        site_error,
        default_error,
        standard_error,
        site_is_better: gain > standard_error,
    })
}

/// The inverse of a model's correlations, whose rows hold the regression of each item on the rest.
struct Predictor(Matrix);

impl Predictor {
    fn new(loadings: &Matrix) -> Result<Self, Error> {
        let uniquenesses: Vec<f64> = loadings.row_squares().iter().map(|common| 1.0 - common).collect();
        implied_inverse(loadings, &uniquenesses).map(|(inverse, _)| Self(inverse)).ok_or(Error::Loadings)
    }

    fn error(&self, answers: &[f64]) -> f64 {
        let squares = self.0.rows().enumerate().map(|(i, row)| (dot(row, answers) / row[i]).powi(2));
        squares.sum::<f64>() / answers.len() as f64
    }
}
