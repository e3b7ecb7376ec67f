//! From answers to a factor model.

use serde::{Deserialize, Serialize};

use crate::count::{self, Counts, most_factors};
use crate::eigen::Eigen;
use crate::extract::{FLOOR, extract};
use crate::goodness::Goodness;
use crate::matrix::dot;
use crate::rotate::{EMPTY, Rotated, rotate};
use crate::sample::{Sample, standardise};
use crate::{Error, Factors, Method, Options, Rotation, Table};

/// Gorsuch's rule of thumb.
const RESPONDENTS_PER_ITEM: usize = 5;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    pub method: Method,
    pub rotation: Rotation,
    pub factors: usize,
    pub counts: Counts,
    /// Those who answered every item.
    pub respondents: usize,
    /// Those who did not.
    pub left_out: usize,
    pub items: Vec<String>,
    pub means: Vec<f64>,
    pub spreads: Vec<f64>,
    /// Of the items' correlations, largest first.
    pub eigenvalues: Vec<f64>,
    /// A row for each item.
    pub loadings: Vec<Vec<f64>>,
    /// At least 0.005 by maximum likelihood. By the other methods a Heywood case can be negative.
    pub uniquenesses: Vec<f64>,
    pub factor_correlations: Vec<Vec<f64>>,
    /// Each factor's share of the items' variance.
    pub variance_explained: Vec<f64>,
    /// Thurstone's regression weights on standardised answers, a row for each factor.
    pub score_weights: Vec<Vec<f64>>,
    pub chi_square: f64,
    pub dof: usize,
    /// `None` with no degrees of freedom.
    pub p: Option<f64>,
    /// Items of low communality, which are not among `items`.
    pub dropped: Vec<String>,
    /// Items with no variance of their own left.
    pub heywood: Vec<String>,
    pub warnings: Vec<String>,
}

/// Fits the respondents who answered every item.
pub fn fit(table: &Table, options: &Options) -> Result<Fit, Error> {
    table.check()?;
    if let Some(threshold) = options.drop_below.filter(|threshold| !(0.0..=1.0).contains(threshold)) {
        return Err(Error::Threshold(threshold));
    }
    let whole = fit_items(table, &table.items, options)?;
    let weak = |i: usize| {
        options.drop_below.is_some_and(|threshold| (1.0 - whole.uniquenesses[i]).max(0.0) < threshold)
    };
    let named = |wanted| {
        (0..table.items.len()).filter(|&i| weak(i) == wanted).map(|i| table.items[i].clone()).collect()
    };
    let (dropped, kept): (Vec<String>, Vec<String>) = (named(true), named(false));
    if dropped.is_empty() {
        return Ok(whole);
    }
    let least = if let Factors::Fixed(count) = options.factors { count } else { 1 };
    if most_factors(kept.len()) < least {
        let needed = (0..table.items.len()).take_while(|&items| most_factors(items) < least).count();
        return Err(Error::TooManyDropped { left: kept.len(), needed });
    }
    Ok(Fit { dropped, ..fit_items(table, &kept, options)? })
}

fn fit_items(table: &Table, items: &[String], options: &Options) -> Result<Fit, Error> {
    let sample = Sample::new(items, &table.complete(items))?;
    count::check(options.factors, items.len())?;
    let eigenvalues = Eigen::of(&sample.correlations).values;
    let counts = Counts::of(&sample, &eigenvalues);
    let factors = counts.choose(options.factors);
    let extraction = extract(&sample, options.method, factors);
    let Goodness { chi_square, dof, p } = Goodness::of(&sample, &extraction);
    let Rotated { loadings, correlations } = rotate(&extraction.loadings, options.rotation);
    let (pattern, structure) = (loadings.transposed(), (&loadings * &correlations).transposed());
    let heywood = items.iter().zip(&extraction.uniquenesses).filter(|(_, left)| **left <= FLOOR * 1.01);
    let mut fit = Fit {
        method: options.method,
        rotation: options.rotation,
        factors,
        counts,
        respondents: sample.respondents,
        left_out: table.rows.len() - sample.respondents,
        items: items.to_vec(),
        eigenvalues,
        loadings: loadings.to_rows(),
        factor_correlations: correlations.to_rows(),
        variance_explained: (0..factors)
            .map(|j| dot(&pattern[j], &structure[j]) / items.len() as f64)
            .collect(),
        score_weights: (&structure * &sample.inverse).to_rows(),
        chi_square,
        dof,
        p,
        dropped: Vec::new(),
        heywood: heywood.map(|(item, _)| item.clone()).collect(),
        warnings: Vec::new(),
        uniquenesses: extraction.uniquenesses,
        means: sample.means,
        spreads: sample.spreads,
    };
    fit.warnings = warnings(&fit, options.factors, extraction.converged);
    Ok(fit)
}

fn warnings(fit: &Fit, rule: Factors, converged: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    if fit.left_out > 0 {
        let all = fit.respondents + fit.left_out;
        warnings.push(format!("Left out {} of {all} respondents for missing answers.", fit.left_out));
    }
    let advisable = RESPONDENTS_PER_ITEM * fit.items.len();
    if fit.respondents < advisable {
        warnings.push(format!(
            "With {} respondents the loadings are unsteady. Aim for {advisable} or more.",
            fit.respondents
        ));
    }
    if !fit.heywood.is_empty() {
        warnings.push(format!(
            "The fit has Heywood cases: it leaves no unique variance to {}. Ask for fewer factors, or gather more answers.",
            fit.heywood.join(", ")
        ));
    }
    if !converged {
        warnings.push("The fit did not converge. Ask for fewer factors, or try another method.".to_owned());
    }
    if fit.variance_explained.iter().any(|share| share.abs() < EMPTY) {
        warnings.push("A factor explains nothing. Ask for fewer factors.".to_owned());
    }
    if rule == Factors::ChiSquare && fit.counts.chi_square.is_none() {
        warnings.push(
            "The chi-square test rejects every count tried, so the Kaiser-Guttman count is used.".to_owned(),
        );
    }
    warnings
}

impl Fit {
    /// Regression factor scores for one respondent's answers, which are in the order of `items`.
    pub fn score(&self, answers: &[f64]) -> Vec<f64> {
        let standardised = standardise(answers, &self.means, &self.spreads);
        self.score_weights.iter().map(|weights| dot(weights, &standardised)).collect()
    }

    /// Scores for each row, or `None` where it lacks an answer. Items are matched by name.
    pub fn scores(&self, table: &Table) -> Vec<Option<Vec<f64>>> {
        let columns: Vec<_> =
            self.items.iter().map(|item| table.items.iter().position(|other| other == item)).collect();
        let answers = |row: &Vec<Option<f64>>| {
            columns.iter().map(|&column| *row.get(column?)?).collect::<Option<Vec<_>>>()
        };
        table.rows.iter().map(|row| Some(self.score(&answers(row)?))).collect()
    }
}
