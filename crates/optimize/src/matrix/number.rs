//! The number in a cell, with a decimal point or a decimal comma.

use super::cells::Separator;
use super::{Error, Fault};

/// How programs and spreadsheets write that there is no value.
const NO_VALUE: [&str; 6] = ["na", "n/a", "#n/a", "null", "none", "-"];

/// It may be negative, infinite or NaN.
pub(super) fn parse(cell: &str) -> Option<f64> {
    cell.parse().ok().or_else(|| cell.replacen(',', ".", 1).parse().ok())
}

/// Of a cell that does not hold a finite number of 0 or more.
pub(super) fn fault(cell: &str) -> Fault {
    let is_grouping = |c: char| c.is_whitespace() || ",.;'_".contains(c);
    match parse(&cell.replace('−', "-")) {
        Some(value) if value.is_finite() => Fault::Negative,
        Some(_) => Fault::NotFinite,
        None if cell.is_empty() => Fault::Missing,
        None if NO_VALUE.iter().any(|it| cell.eq_ignore_ascii_case(it)) => Fault::NotFinite,
        None if cell.chars().all(|c| c.is_ascii_digit() || is_grouping(c)) => Fault::Grouped,
        None => Fault::NotANumber,
    }
}

/// The points and commas in a file's numbers. Reading a comma for thousands as a decimal one would make a number
/// a thousand times too small, and nothing would show it.
#[derive(Default)]
pub(super) struct Marks {
    /// Its line, column and text.
    first_comma: Option<(usize, usize, String)>,
    has_decimal_comma: bool,
    has_point: bool,
}

impl Marks {
    pub fn note(&mut self, line: usize, column: usize, cell: &str) {
        self.has_point |= cell.contains('.');
        if let Some((whole, part)) = cell.split_once(',') {
            self.first_comma.get_or_insert_with(|| (line, column, cell.to_owned()));
            self.has_decimal_comma |= part.len() != 3 || whole.len() > 3 || whole.starts_with('0');
        }
    }

    /// Where semicolons part the cells, it is because commas are decimal.
    pub fn check(self, separator: Separator) -> Result<(), Error> {
        let Some((line, column, text)) = self.first_comma else { return Ok(()) };
        if self.has_point {
            Err(Error::cell(line, column, &text, Fault::MixedMarks))
        } else if self.has_decimal_comma || separator == Separator::Semicolon {
            Ok(())
        } else {
            Err(Error::cell(line, column, &text, Fault::Ambiguous))
        }
    }
}
