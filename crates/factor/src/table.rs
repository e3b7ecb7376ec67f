//! Answers, before any analysis.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{Error, MAX_ANSWER, MAX_ITEMS, MAX_ROWS};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub items: Vec<String>,
    /// A row for each respondent, with a place for each item.
    pub rows: Vec<Vec<Option<f64>>>,
}

impl Table {
    /// Names the first answer outside `range` by respondent and item.
    pub fn check_range(&self, range: RangeInclusive<f64>) -> Result<(), Error> {
        self.check_range_at(range, |row| format!("Respondent {}", row + 1))
    }

    pub(crate) fn check_range_at(
        &self,
        range: RangeInclusive<f64>,
        place: impl Fn(usize) -> String,
    ) -> Result<(), Error> {
        for (row, answers) in self.rows.iter().enumerate() {
            for (item, answer) in self.items.iter().zip(answers) {
                if let Some(value) = answer.filter(|value| !range.contains(value)) {
                    let (low, high) = range.into_inner();
                    return Err(Error::OutOfRange {
                        place: place(row),
                        item: item.clone(),
                        value,
                        low,
                        high,
                    });
                }
            }
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let items = self.items.len();
        Error::check_size(items, MAX_ITEMS, "items")?;
        Error::check_size(self.rows.len(), MAX_ROWS, "rows")?;
        if let Some(i) = (0..items).find(|&i| self.items[..i].contains(&self.items[i])) {
            return Err(Error::DuplicateName(self.items[i].clone()));
        }
        if let Some(row) = self.rows.iter().position(|row| row.len() != items) {
            return Err(Error::Ragged { respondent: row + 1, answers: self.rows[row].len(), items });
        }
        self.check_range(-MAX_ANSWER..=MAX_ANSWER)
    }

    /// The answers to `items` of those who gave them all.
    pub(crate) fn complete(&self, items: &[String]) -> Vec<Vec<f64>> {
        let columns = positions(items, &self.items);
        self.rows.iter().filter_map(|row| columns.iter().map(|&column| row[column]).collect()).collect()
    }
}

/// Where in `all` each of `items` is.
pub fn positions(items: &[String], all: &[String]) -> Vec<usize> {
    items.iter().filter_map(|item| all.iter().position(|other| other == item)).collect()
}
