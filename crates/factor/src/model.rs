//! A factor model, run backwards.

use serde::{Deserialize, Serialize};

use crate::matrix::dot;
use crate::{Error, Fit, MAX_ANSWER};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub items: Vec<String>,
    /// A row for each item.
    pub loadings: Vec<Vec<f64>>,
    pub means: Vec<f64>,
    pub spreads: Vec<f64>,
}

impl From<&Fit> for Model {
    fn from(fit: &Fit) -> Self {
        Self {
            items: fit.items.clone(),
            loadings: fit.loadings.clone(),
            means: fit.means.clone(),
            spreads: fit.spreads.clone(),
        }
    }
}

impl Model {
    /// From loadings alone, taking answers on five levels to have mean 3 and spread 1.
    pub fn published(items: Vec<String>, loadings: Vec<Vec<f64>>) -> Self {
        Self { means: vec![3.0; items.len()], spreads: vec![1.0; items.len()], items, loadings }
    }

    pub fn factors(&self) -> usize {
        self.loadings.first().map_or(0, Vec::len)
    }

    /// A·F, where F is the weights over their sum: a standardised wish for each item.
    pub fn wishes(&self, weights: &[f64]) -> Result<Vec<f64>, Error> {
        self.check()?;
        if weights.len() != self.factors() {
            return Err(Error::WeightCount { given: weights.len(), factors: self.factors() });
        }
        if let Some(&weight) = weights.iter().find(|weight| !(0.0..=MAX_ANSWER).contains(*weight)) {
            return Err(Error::Weight(weight));
        }
        let sum: f64 = weights.iter().sum();
        if sum == 0.0 {
            return Err(Error::ZeroWeights);
        }
        Ok(self.loadings.iter().map(|row| dot(row, weights) / sum).collect())
    }

    /// Wishes on the scale of the answers.
    pub fn levels(&self, wishes: &[f64]) -> Vec<f64> {
        wishes
            .iter()
            .zip(&self.means)
            .zip(&self.spreads)
            .map(|((wish, mean), spread)| mean + wish * spread)
            .collect()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let sound = |row: &Vec<f64>| row.len() == self.factors() && row.iter().all(|x| x.abs() <= MAX_ANSWER);
        if self.loadings.len() == self.items.len() && self.loadings.iter().all(sound) {
            Ok(())
        } else {
            Err(Error::Loadings)
        }
    }
}
