//! Loadings that come from elsewhere, to compare a fit with.

use crate::{Error, MAX_ANSWER};

#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    pub items: Vec<String>,
    /// A row for each item.
    pub loadings: Vec<Vec<f64>>,
}

impl Model {
    pub fn factors(&self) -> usize {
        self.loadings.first().map_or(0, Vec::len)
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
