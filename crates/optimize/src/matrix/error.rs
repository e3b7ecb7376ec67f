//! Why a file is not a matrix, and what to do about it.

use super::{MOST_BYTES, MOST_ROWS};

/// A message quotes no more of a cell.
const MOST_QUOTED: usize = 24;

/// Lines and columns count from 1, as in an editor or a spreadsheet.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it has no numbers; write one row of the matrix on each line, with commas between the numbers")]
    Empty,
    #[error("it is UTF-16 text; save it as CSV in UTF-8")]
    Utf16,
    #[error("it is a workbook, an archive or other binary data, not text; save the matrix as CSV")]
    NotText,
    #[error("it is larger than {} MiB; write fewer digits or fewer rows", MOST_BYTES >> 20)]
    TooLarge,
    #[error("it has more than {MOST_ROWS} rows, which is the most that a matrix may have")]
    TooManyRows,
    #[error("line {line} has more than {MOST_ROWS} columns, which is the most that a matrix may have")]
    TooManyColumns { line: usize },
    #[error("line {line} has {} where others have {columns}; give every row as many", count(*.found, "number"))]
    Ragged { line: usize, found: usize, columns: usize },
    #[error("it has {} of {}, and must be square; {}", count(*.rows, "row"), count(*.columns, "number"), squaring(*.rows, *.columns))]
    NotSquare { rows: usize, columns: usize },
    #[error("line {line}, column {column}: {text:?} {fault}")]
    Cell { line: usize, column: usize, text: String, fault: Fault },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("is empty; write a number in every cell, and 0 for none")]
    Missing,
    #[error("is negative; write 0 or more")]
    Negative,
    #[error("is not a finite number; write the value, or leave out its row and its column")]
    NotFinite,
    #[error("has separators inside it; write 1234567.5, and put one kind of separator between all cells")]
    Grouped,
    #[error("could have a decimal comma or one for thousands; write 1.234 or 1234")]
    Ambiguous,
    #[error("has a comma where other numbers have a point; use one decimal mark, and none for thousands")]
    MixedMarks,
    #[error("is not a number; write it like 12, 0.5 or 1e6, with no unit")]
    NotANumber,
}

impl Error {
    pub(super) fn cell(line: usize, column: usize, text: &str, fault: Fault) -> Self {
        Self::Cell { line, column, text: text.chars().take(MOST_QUOTED).collect(), fault }
    }
}

fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn squaring(rows: usize, columns: usize) -> &'static str {
    if rows == columns + 1 {
        "if one row is a header of numbers or holds totals, remove it"
    } else if rows + 1 == columns {
        "add the missing row, or remove a column that numbers the rows or holds totals"
    } else {
        "give it one row and one column for each host or rank"
    }
}
