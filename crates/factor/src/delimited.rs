//! Rows of a CSV file.

use std::collections::BTreeMap;

use crate::Error;
use crate::read::{Row, Sheet};

/// Enough rows to outweigh any titles.
const SAMPLED_ROWS: usize = 50;

pub fn read(bytes: &[u8]) -> Result<Sheet, Error> {
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    if text.contains('\0') {
        return Err(Error::unreadable("it is neither text nor an xlsx workbook"));
    }
    let delimiter = [b',', b';', b'\t'].into_iter().max_by_key(|&delimiter| regularity(&text, delimiter));
    let mut sheet = Sheet::default();
    for record in records(&text, delimiter.unwrap_or(b',')) {
        let record = record.map_err(Error::unreadable)?;
        // A record's position is before the empty lines that precede it.
        let line = record.position().map_or(0, |at| {
            at.line() as usize
                + text.bytes().skip(at.byte() as usize).take_while(|&byte| byte == b'\n').count()
        });
        let mut row = Row::new(line);
        for (column, cell) in record.iter().enumerate() {
            sheet.put(&mut row, column, cell)?;
        }
        sheet.push(row)?;
    }
    Ok(sheet)
}

fn records(text: &str, delimiter: u8) -> csv::StringRecordsIntoIter<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes()).into_records()
}

/// How many of the first rows split alike, and into how many cells.
fn regularity(text: &str, delimiter: u8) -> Option<(usize, usize)> {
    let mut rows_by_width = BTreeMap::new();
    for record in records(text, delimiter).take(SAMPLED_ROWS).flatten().filter(|record| record.len() > 1) {
        *rows_by_width.entry(record.len()).or_insert(0) += 1;
    }
    rows_by_width.into_iter().map(|(width, rows)| (rows, width)).max()
}
