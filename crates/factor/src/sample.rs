//! What a fit needs to know of complete answers.

use crate::Error;
use crate::matrix::{Dependent, Matrix};

/// Up to this many respondents are left out one at a time.
const ONE_AT_A_TIME: usize = 50;
const FOLDS: usize = 10;

pub struct Sample {
    pub respondents: usize,
    pub means: Vec<f64>,
    pub spreads: Vec<f64>,
    pub correlations: Matrix,
    pub inverse: Matrix,
    pub log_determinant: f64,
}

/// Some respondents, and a sample of all the others.
pub struct Fold<'a> {
    pub training: Sample,
    pub left_out: Vec<&'a [f64]>,
}

impl Sample {
    pub fn new(items: &[String], rows: &[impl AsRef<[f64]>]) -> Result<Self, Error> {
        let (size, respondents) = (items.len(), rows.len());
        if size < 3 {
            return Err(Error::TooFewItems(size));
        }
        if respondents <= size {
            return Err(Error::TooFewRespondents { complete: respondents, items: size });
        }
        let answers = Matrix::new(size, respondents, |item, row| rows[row].as_ref()[item]);
        let means: Vec<f64> =
            answers.rows().map(|item| item.iter().sum::<f64>() / respondents as f64).collect();
        let products = Matrix::new(size, respondents, |item, row| answers[item][row] - means[item]).gram();
        let constant =
            |&i: &usize| !products[i][i].is_normal() || answers[i].iter().all(|&x| x == answers[i][0]);
        if let Some(item) = (0..size).find(constant) {
            return Err(Error::Constant(items[item].clone()));
        }
        let correlations =
            Matrix::new(size, size, |i, j| products[i][j] / (products[i][i].sqrt() * products[j][j].sqrt()));
        let (inverse, log_determinant) = correlations.invert().map_err(|Dependent(item)| {
            match (0..item).find(|&other| correlations[item][other].abs() > 1.0 - 1e-9) {
                Some(other) => Error::Duplicate(items[other].clone(), items[item].clone()),
                None => Error::Singular(items[item].clone()),
            }
        })?;
        let spreads = (0..size).map(|i| (products[i][i] / (respondents - 1) as f64).sqrt()).collect();
        Ok(Self { respondents, means, spreads, correlations, inverse, log_determinant })
    }

    pub fn items(&self) -> usize {
        self.means.len()
    }

    pub fn standardise(&self, answers: &[f64]) -> Vec<f64> {
        standardise(answers, &self.means, &self.spreads)
    }
}

pub fn standardise(answers: &[f64], means: &[f64], spreads: &[f64]) -> Vec<f64> {
    answers.iter().zip(means).zip(spreads).map(|((answer, mean), spread)| (answer - mean) / spread).collect()
}

/// Leaves out each respondent once, except where the others alone could not be fitted.
pub fn folds<'a>(items: &[String], rows: &'a [Vec<f64>]) -> Vec<Fold<'a>> {
    let count = if rows.len() <= ONE_AT_A_TIME { rows.len() } else { FOLDS };
    let fold = |fold: usize| {
        let others: Vec<_> = (0..rows.len()).filter(|i| i % count != fold).map(|i| &rows[i]).collect();
        let left_out = rows.iter().skip(fold).step_by(count).map(Vec::as_slice).collect();
        Some(Fold { training: Sample::new(items, &others).ok()?, left_out })
    };
    (0..count).filter_map(fold).collect()
}
