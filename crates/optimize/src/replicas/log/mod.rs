//! Reads a log of requests with the columns `time,client,file,size`.
//!
//! The columns may be in any order and case, among others, under a title, and parted by commas, semicolons, tabs, bars
//! or spaces. Times are in seconds and sizes in bytes. Clients and files are numbers or names.

#[cfg(test)]
mod tests;
mod text;

use std::collections::HashMap;

use text::{SEPARATORS, cells, decode, excerpt};

pub const MOST_LOG_BYTES: usize = 64 << 20;
pub const MOST_LOG_FILES: usize = 200_000;
/// A petabyte. Up to here a size is exact as a float.
const MOST_SIZE: f64 = 1e15;
const HEADER_WITHIN: usize = 20;
const COLUMNS: [&str; 4] = ["time", "client", "file", "size"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Request {
    pub time: f64,
    pub client: u64,
    /// An index into [`Log::files`].
    pub file: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Log {
    requests: Vec<Request>,
    files: Vec<(u64, u64)>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LogError {
    #[error("the log is larger than {} MiB; give a part of it", MOST_LOG_BYTES >> 20)]
    TooLarge,
    #[error(
        "line {line}: the log has more than {MOST_LOG_FILES} different files; give the part before this line"
    )]
    TooManyFiles { line: usize },
    #[error("the log is not text; unpack it, or save it as CSV")]
    NotText,
    #[error(
        "none of the first {HEADER_WITHIN} lines is a header; begin the log with `time,client,file,size`"
    )]
    NoHeader,
    #[error("line {line}: the header has no column `{column}`; it needs time, client, file and size")]
    MissingColumn { line: usize, column: &'static str },
    #[error("line {line}: the header has the column `{column}` twice; rename or remove one")]
    RepeatedColumn { line: usize, column: &'static str },
    #[error("the log has no requests; put one on each line after the header `time,client,file,size`")]
    NoRequests,
    #[error("line {line}: a quote is not closed; close it on the same line")]
    OpenQuote { line: usize },
    #[error(
        "line {line}: there are more cells than in the header; put quotes round a cell that holds `{separator}`"
    )]
    ExtraCells { line: usize, separator: char },
    #[error("line {line}: there is no {column}; fill it in or remove the line")]
    EmptyCell { line: usize, column: &'static str },
    #[error(
        "line {line}: the time `{cell}` is not a number; give seconds from any origin, such as 807249601"
    )]
    Time { line: usize, cell: String },
    #[error(
        "line {line}: the size `{cell}` is not a whole number from 0 to 1e15; give plain bytes, such as 1839"
    )]
    Size { line: usize, cell: String },
}

impl Log {
    pub fn parse(bytes: &[u8]) -> Result<Self, LogError> {
        if bytes.len() > MOST_LOG_BYTES {
            return Err(LogError::TooLarge);
        }
        let text = decode(bytes);
        if text.contains('\0') {
            return Err(LogError::NotText);
        }
        let is_blank =
            |line: &str| line.chars().all(|it| it.is_whitespace() || it == '"' || SEPARATORS.contains(&it));
        let mut lines = (1..).zip(text.lines()).filter(|it| !is_blank(it.1));
        let header = Header::find(&mut lines)?;
        let (mut clients, mut files) = (Names::default(), Names::default());
        let (mut requests, mut sizes) = (Vec::new(), Vec::new());
        // Logs that were joined end to end repeat their header.
        for (line, row) in lines.filter(|it| it.1.trim_start_matches('\u{feff}') != header.text) {
            let [time, client, file, size] = header.pick(line, row)?;
            let seconds = time.replace(',', ".").parse().ok().filter(|it: &f64| it.is_finite());
            let time = seconds.ok_or_else(|| LogError::Time { line, cell: excerpt(&time) })?;
            let bytes =
                size.parse().ok().filter(|it: &f64| (0.0..=MOST_SIZE).contains(it) && it.fract() == 0.0);
            let bytes = bytes.ok_or_else(|| LogError::Size { line, cell: excerpt(&size) })?;
            let file = files.index(file);
            if file >= MOST_LOG_FILES {
                return Err(LogError::TooManyFiles { line });
            }
            sizes.resize(sizes.len().max(file + 1), 0);
            sizes[file] = sizes[file].max(bytes as u64);
            requests.push(Request { time, client: clients.index(client) as u64, file });
        }
        if requests.is_empty() {
            return Err(LogError::NoRequests);
        }
        let clients = clients.numbers();
        requests.iter_mut().for_each(|it| it.client = clients[it.client as usize]);
        requests.sort_by(|a, b| a.time.total_cmp(&b.time));
        Ok(Self { requests, files: files.numbers().into_iter().zip(sizes).collect() })
    }

    /// In order of time.
    pub fn requests(&self) -> &[Request] {
        &self.requests
    }

    /// Each file's number, and the largest size given for it, as a request may have been cut short.
    pub fn files(&self) -> &[(u64, u64)] {
        &self.files
    }
}

struct Header<'a> {
    text: &'a str,
    separator: char,
    width: usize,
    /// Where each of [`COLUMNS`] is.
    places: [usize; 4],
}

impl<'a> Header<'a> {
    fn find(lines: &mut impl Iterator<Item = (usize, &'a str)>) -> Result<Self, LogError> {
        // Of lines that are nearly a header, the nearest is the one to complain of.
        let mut nearest = (0, LogError::NoRequests);
        for (line, text) in lines.take(HEADER_WITHIN) {
            if nearest.0 == 0 {
                nearest = (1, LogError::NoHeader);
            }
            for separator in SEPARATORS {
                let names =
                    cells(&text.trim_start_matches('#').to_lowercase(), separator).unwrap_or_default();
                let places = COLUMNS.map(|column| names.iter().position(|name| name == column));
                let found = places.iter().flatten().count();
                if let Some((column, _)) = COLUMNS.into_iter().zip(places).find(|it| it.1.is_none()) {
                    if found > nearest.0 {
                        nearest = (found, LogError::MissingColumn { line, column });
                    }
                    continue;
                }
                let is_repeated = |column: &&str| names.iter().filter(|name| name == column).count() > 1;
                if let Some(column) = COLUMNS.into_iter().find(is_repeated) {
                    return Err(LogError::RepeatedColumn { line, column });
                }
                return Ok(Self {
                    text,
                    separator,
                    width: names.len(),
                    places: places.map(|it| it.unwrap_or(0)),
                });
            }
        }
        Err(nearest.1)
    }

    fn pick(&self, line: usize, row: &str) -> Result<[String; 4], LogError> {
        let mut cells = cells(row, self.separator).ok_or(LogError::OpenQuote { line })?;
        if cells.iter().skip(self.width).any(|cell| !cell.is_empty()) {
            return Err(LogError::ExtraCells { line, separator: self.separator });
        }
        let picked = self.places.map(|place| cells.get_mut(place).map(std::mem::take).unwrap_or_default());
        match COLUMNS.into_iter().zip(&picked).find(|it| it.1.is_empty()) {
            Some((column, _)) => Err(LogError::EmptyCell { line, column }),
            None => Ok(picked),
        }
    }
}

#[derive(Default)]
struct Names {
    indices: HashMap<String, usize>,
    as_numbers: Vec<Option<u64>>,
}

impl Names {
    fn index(&mut self, name: String) -> usize {
        *self.indices.entry(name).or_insert_with_key(|name| {
            self.as_numbers.push(name.parse().ok());
            self.as_numbers.len() - 1
        })
    }

    /// By index, the names themselves if all are numbers, or else the order in which they first came.
    fn numbers(self) -> Vec<u64> {
        let count = self.as_numbers.len() as u64;
        Option::from_iter(self.as_numbers).unwrap_or_else(|| (0..count).collect())
    }
}
