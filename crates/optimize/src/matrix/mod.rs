//! Reads a square table of numbers, as a program writes it, a spreadsheet saves it or a person types it.

mod cells;
mod error;
mod layout;
mod number;

use self::cells::{Line, Separator};
pub use self::error::{Error, Fault};
use self::layout::{Layout, Row};
use self::number::Marks;

/// Its numbers then take 128 MiB.
pub const MOST_ROWS: usize = 4096;
/// The largest matrix fits, with every number written in full.
pub const MOST_BYTES: usize = 512 << 20;
/// Room for titles and a header.
const MOST_HEADINGS: usize = 16;

/// It has at least one row, and its numbers are finite and not negative.
#[derive(Debug, Clone, PartialEq)]
pub struct Matrix {
    rows: Vec<Vec<f64>>,
}

impl Matrix {
    /// Titles, a header and a first column of names are passed over.
    pub fn read(bytes: &[u8]) -> Result<Self, Error> {
        let text = cells::decode(bytes)?;
        let lines: Vec<_> = cells::lines(&text).take(MOST_ROWS + MOST_HEADINGS + 1).collect();
        if lines.len() > MOST_ROWS + MOST_HEADINGS {
            return Err(Error::TooManyRows);
        }
        let separator = Separator::of(&lines);
        let mut rows = lines.iter().map(|&line| Row::read(line, separator)).collect::<Result<Vec<_>, _>>()?;
        rows.retain(|row| !row.numbers.is_empty());
        let Layout { headings, names, columns } = Layout::of(&rows);
        rows.drain(..headings);
        if rows.is_empty() {
            return Err(Error::Empty);
        }
        let mut marks = Marks::default();
        for row in &mut rows {
            row.numbers.drain(..names);
            check(row, names, separator, &mut marks)?;
            if row.numbers.len() != columns {
                return Err(Error::Ragged { line: row.line.number, found: row.numbers.len(), columns });
            }
        }
        marks.check(separator)?;
        match rows.len() {
            count if count != columns => Err(Error::NotSquare { rows: count, columns }),
            count if count > MOST_ROWS => Err(Error::TooManyRows),
            _ => Ok(Self { rows: rows.into_iter().map(|row| row.numbers).collect() }),
        }
    }

    /// The number of rows, which is that of columns.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Both count from 0. Outside the matrix it is 0.
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.rows.get(row).and_then(|row| row.get(column)).copied().unwrap_or(0.0)
    }
}

/// For a row whose `names` have been taken off.
fn check(row: &Row, names: usize, separator: Separator, marks: &mut Marks) -> Result<(), Error> {
    let Line { number: line, text } = row.line;
    for ((column, cell), &value) in (1..).zip(separator.split(text)).skip(names).zip(&row.numbers) {
        if value.is_nan() || value < 0.0 {
            return Err(Error::cell(line, column, cell, number::fault(cell)));
        }
        marks.note(line, column, cell);
    }
    Ok(())
}
