//! Answers, as form tools and spreadsheets export them.

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::cell::Cell;
use crate::{Error, MAX_BYTES, MAX_COLUMNS, MAX_ROWS, Table, delimited, xlsx};

/// Headers of columns that may hold numbers but no answers, in lower case and without punctuation.
const BOOKKEEPING: &[&str] = &[
    "completiontime",
    "date",
    "email",
    "emailaddress",
    "id",
    "index",
    "lastmodifiedtime",
    "name",
    "no",
    "respondent",
    "respondentid",
    "responseid",
    "row",
    "starttime",
    "submittedat",
    "timestamp",
    "totalpoints",
    "uid",
    "user",
    "userid",
    "username",
];
/// The years 2000 to 2099, as spreadsheets count days.
const SERIAL_DATES: Range<f64> = 36_526.0..73_051.0;
const QUOTED_CHARACTERS: usize = 60;

/// A table, and what else there is to say of the file that it came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub table: Table,
    pub skipped: Vec<Skipped>,
    /// The line of each row.
    pub lines: Vec<usize>,
}

/// A column that holds no answers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    pub column: String,
    pub reason: Skip,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Skip {
    /// Who answered, or when.
    Bookkeeping,
    /// Most of its cells are not numbers.
    Text,
    Empty,
    Unnamed,
}

impl Reading {
    /// Names the first answer outside `range` by line and item.
    pub fn check_range(&self, range: RangeInclusive<f64>) -> Result<(), Error> {
        self.table.check_range_at(range, |row| format!("Line {}", self.lines.get(row).unwrap_or(&0)))
    }
}

impl Table {
    /// Reads CSV, with commas, semicolons or tabs, or the first sheet of an xlsx workbook.
    pub fn read(bytes: &[u8]) -> Result<Reading, Error> {
        Error::check_size(bytes.len(), MAX_BYTES, "bytes")?;
        let sheet =
            if bytes.starts_with(b"PK\x03\x04") { xlsx::read(bytes) } else { delimited::read(bytes) }?;
        let (header, body) = split_header(&sheet.rows)?;
        let width = body.iter().chain([&header]).map(|row| row.cells.len()).max().unwrap_or(0);
        let (mut items, mut columns, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
        for column in 0..width {
            let name = header.cell(column).split_whitespace().collect::<Vec<_>>().join(" ");
            let cells: Vec<Cell> = body.iter().map(|row| Cell::read(row.cell(column))).collect();
            match reason_to_skip(&name, &cells) {
                Some(Skip::Empty) if name.is_empty() => {}
                Some(Skip::Unnamed) if column >= header.cells.len() => return Err(stray(&body, column)),
                Some(reason) if name.is_empty() => {
                    skipped.push(Skipped { column: (column + 1).to_string(), reason })
                }
                Some(reason) => skipped.push(Skipped { column: name, reason }),
                None => {
                    items.push(name);
                    columns.push(column);
                }
            }
        }
        if items.is_empty() {
            return Err(Error::NoAnswers);
        }
        let answers =
            |row: &&Row| items.iter().zip(&columns).map(|(item, &column)| row.answer(column, item)).collect();
        let table = Self { rows: body.iter().map(answers).collect::<Result<_, _>>()?, items };
        table.check()?;
        Ok(Reading { table, skipped, lines: body.iter().map(|row| row.line).collect() })
    }
}

/// The rows of a file that are not empty.
#[derive(Default)]
pub struct Sheet {
    rows: Vec<Row>,
    bytes: usize,
}

pub struct Row {
    line: usize,
    cells: Vec<Box<str>>,
}

impl Sheet {
    pub fn put(&mut self, row: &mut Row, column: usize, text: &str) -> Result<(), Error> {
        // A workbook can repeat one long string in every cell.
        self.bytes += text.len();
        Error::check_size(self.bytes, MAX_BYTES, "bytes once unpacked")?;
        if !text.trim().is_empty() {
            Error::check_size(column.saturating_add(1), MAX_COLUMNS, "columns")?;
            row.cells.resize(row.cells.len().max(column + 1), Box::default());
            row.cells[column] = text.trim().into();
        }
        Ok(())
    }

    pub fn push(&mut self, row: Row) -> Result<(), Error> {
        if !row.cells.is_empty() {
            self.rows.push(row);
        }
        Error::check_size(self.rows.len().saturating_sub(1), MAX_ROWS, "rows")
    }
}

impl Row {
    pub fn new(line: usize) -> Self {
        Self { line, cells: Vec::new() }
    }

    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell)
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn has_answers(&self) -> bool {
        self.cells.iter().any(|cell| matches!(Cell::read(cell), Cell::Answer(_)))
    }

    fn answer(&self, column: usize, item: &str) -> Result<Option<f64>, Error> {
        match Cell::read(self.cell(column)) {
            Cell::Missing => Ok(None),
            Cell::Answer(value) => Ok(Some(value)),
            Cell::Ambiguous => {
                Err(self.error(column, item, "Write decimals with a point, and thousands with no comma"))
            }
            Cell::Text => Err(self.error(column, item, "Write a number, or leave the cell empty")),
        }
    }

    fn error(&self, column: usize, item: &str, fix: &'static str) -> Error {
        let value = self.cell(column).chars().take(QUOTED_CHARACTERS).collect();
        Error::Cell { line: self.line, item: item.to_owned(), value, fix }
    }
}

/// The header is the first wide row, unless a wider row of names follows it. It may recur where files were joined.
fn split_header(rows: &[Row]) -> Result<(&Row, Vec<&Row>), Error> {
    let widest = rows.iter().map(Row::filled).max().unwrap_or(0);
    let is_title = |at: usize| {
        rows.get(at + 1).is_some_and(|next| next.filled() > rows[at].filled() && !next.has_answers())
    };
    let at =
        (0..rows.len()).find(|&at| rows[at].filled() * 2 > widest && !is_title(at)).ok_or(Error::NoHeader)?;
    let header = &rows[at];
    if header.cells.iter().filter(|cell| cell.parse::<f64>().is_ok()).count() * 2 > header.filled() {
        return Err(Error::NoHeader);
    }
    Ok((header, rows[at + 1..].iter().filter(|row| row.cells != header.cells).collect()))
}

fn reason_to_skip(name: &str, cells: &[Cell]) -> Option<Skip> {
    let key: String = name.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect();
    let given = || cells.iter().filter(|&&cell| cell != Cell::Missing);
    let is_date = |cell: &Cell| matches!(cell, Cell::Answer(value) if SERIAL_DATES.contains(value));
    if given().count() == 0 {
        Some(Skip::Empty)
    } else if name == "#" || BOOKKEEPING.contains(&key.as_str()) || given().all(is_date) {
        Some(Skip::Bookkeeping)
    } else if given().filter(|&&cell| cell == Cell::Text).count() * 2 > given().count() {
        Some(Skip::Text)
    } else {
        name.is_empty().then_some(Skip::Unnamed)
    }
}

/// A number beyond the header's end means that a row's cells may have shifted.
fn stray(body: &[&Row], column: usize) -> Error {
    let fix = "Give the column a header, or remove the extra cell";
    let row = body.iter().find(|row| !row.cell(column).is_empty());
    row.map_or(Error::NoHeader, |row| row.error(column, &(column + 1).to_string(), fix))
}
