//! Tells the numbers of a table from the titles, the header and the names around them.

use std::collections::BTreeMap;

use super::cells::{Line, Separator};
use super::{Error, Fault, MOST_ROWS, number};

pub(super) struct Row<'a> {
    pub line: Line<'a>,
    first: &'a str,
    /// One for each cell up to the last that is not empty. NaN where that holds no finite number.
    pub numbers: Vec<f64>,
}

pub(super) struct Layout {
    /// The rows before the numbers.
    pub headings: usize,
    /// The columns before them: one or none.
    pub names: usize,
    pub columns: usize,
}

impl<'a> Row<'a> {
    pub fn read(line: Line<'a>, separator: Separator) -> Result<Self, Error> {
        let mut numbers = Vec::new();
        for (column, cell) in separator.split(line.text).enumerate().filter(|(_, cell)| !cell.is_empty()) {
            if column > MOST_ROWS {
                return Err(Error::TooManyColumns { line: line.number });
            }
            numbers.resize(column, f64::NAN);
            numbers.push(number::parse(cell).filter(|value| value.is_finite()).unwrap_or(f64::NAN));
        }
        Ok(Self { line, first: separator.split(line.text).next().unwrap_or_default(), numbers })
    }

    fn has_numbers(&self) -> bool {
        self.numbers.iter().any(|value| !value.is_nan())
    }

    fn starts_with_number(&self) -> bool {
        self.numbers.first().is_some_and(|value| !value.is_nan())
    }

    /// An address such as 10.0.0.1 is a name too.
    fn starts_with_name(&self) -> bool {
        !self.starts_with_number() && matches!(number::fault(self.first), Fault::NotANumber | Fault::Grouped)
    }
}

impl Layout {
    pub fn of(rows: &[Row]) -> Self {
        let body = || rows.iter().filter(|row| row.has_numbers());
        let mut widths = BTreeMap::<usize, usize>::new();
        body().for_each(|row| *widths.entry(row.numbers.len()).or_default() += 1);
        let width = widths.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width);
        let is_named = width > 1 && 2 * body().filter(|row| row.starts_with_name()).count() > body().count();
        let names = usize::from(is_named || is_numbered(rows, width));
        let columns = width - names;
        // A row with numbers is only passed over if there are enough without it, so that a slip in the first
        // cell is reported.
        let is_heading = |&(at, row): &(usize, &Row)| {
            let is_spare = rows.len() - at > columns;
            let is_header = names == 1 && rows.len() - at == width && row.numbers.len() == columns;
            let is_words = !row.has_numbers() && (row.first.is_empty() || row.starts_with_name());
            let is_like_the_rest = names == 1 && row.numbers.len() == width && !heads(rows, at);
            is_words || is_spare && !is_like_the_rest && (is_header || !row.starts_with_number())
        };
        Self { headings: rows.iter().enumerate().take_while(is_heading).count(), names, columns }
    }
}

/// Whether a row that has a name and all its numbers could be a header whose columns are numbered.
fn heads(rows: &[Row], at: usize) -> bool {
    let numbers = &rows[at].numbers[1..];
    let follows_header = rows[..at].iter().any(|row| row.numbers.len() >= numbers.len().max(2));
    let counts = numbers.iter().all(|it| it.fract() == 0.0) && numbers.is_sorted_by(|a, b| a < b);
    counts && !follows_header
}

/// Whether the first column counts the rows, as pandas and R write it. Such a column could as well be data, so the
/// header must agree.
fn is_numbered(rows: &[Row], width: usize) -> bool {
    let Some([header, body @ ..]) = rows.len().checked_sub(width).map(|at| &rows[at..]) else { return false };
    let firsts = || body.iter().filter_map(|row| row.numbers.first().copied());
    let counts_from = |start: u32| firsts().eq((start..).take(body.len()).map(f64::from));
    let has_corner = header.numbers.len() == width && !header.starts_with_number();
    let repeats = header.numbers.iter().copied().skip(usize::from(has_corner)).eq(firsts());
    let leaves_corner = header.numbers.len() == body.len() || has_corner && header.first.is_empty();
    !body.is_empty()
        && (counts_from(0) || counts_from(1))
        && (repeats || leaves_corner && !header.has_numbers())
}
