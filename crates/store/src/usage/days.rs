//! An account's running totals, as they are stored: a row for each day on which it has anything.

use std::collections::BTreeMap;

use super::packing::{Packer, Unpacker};
use super::sums::{Hour, Peaks, Sums, Totals};
use crate::sql::values;
use crate::{Error, Reader, Result};

/// Counted from 1970.
pub type Day = u64;

pub fn day_of(hour: Hour) -> Day {
    hour.max(0).unsigned_abs() / 24
}

/// What one hour adds.
#[derive(Default)]
pub struct Cell {
    pub sums: Sums,
    pub peaks: Peaks,
}

impl Cell {
    pub fn raise(&mut self, peaks: Peaks) {
        self.peaks = [self.peaks[0].max(peaks[0]), self.peaks[1].max(peaks[1])];
    }
}

impl Reader {
    pub(super) fn totals_before(&self, account: &str, hour: Hour) -> Result<Totals> {
        let query = "SELECT bytes FROM usage_days WHERE account = $1 AND day <= $2 ORDER BY day DESC LIMIT 1";
        let found = self.sql.one(query, values![account, day_of(hour - 1)], |row| {
            totals_before(row.bytes()?, hour).ok_or_else(|| self.garbled_totals())
        })?;
        Ok(found.unwrap_or_default())
    }

    /// The rows that an account has from the first of these hours on, once they are added.
    pub(super) fn days_with(
        &self,
        account: &str,
        mut cells: BTreeMap<Hour, Cell>,
    ) -> Result<Vec<(Day, Vec<u8>)>> {
        let Some(first) = cells.keys().next().map(|&hour| day_of(hour)) else { return Ok(Vec::new()) };
        let query = "SELECT bytes FROM usage_days WHERE account = $1 AND day >= $2";
        self.sql.each(query, values![account, first], |row| {
            add_cells(row.bytes()?, &mut cells).ok_or_else(|| self.garbled_totals())
        })?;
        let mut totals = self.totals_before(account, 24 * first.cast_signed())?;
        let mut days: Vec<(Day, Packer)> = Vec::new();
        for (hour, cell) in cells {
            let (day, mut bytes) = days.pop_if(|(day, _)| *day == day_of(hour)).unwrap_or_else(|| {
                let mut bytes = Packer::default();
                totals.pack(&mut bytes);
                (day_of(hour), bytes)
            });
            bytes.number(hour);
            cell.peaks.into_iter().for_each(|peak| bytes.number(peak));
            cell.sums.pack(&mut bytes);
            days.push((day, bytes));
            totals.sums += &cell.sums;
            totals.note(hour, cell.peaks);
        }
        Ok(days.into_iter().map(|(day, bytes)| (day, bytes.0)).collect())
    }

    fn garbled_totals(&self) -> Error {
        self.sql.damaged("the totals of usage are garbled")
    }
}

fn totals_before(row: &[u8], end: Hour) -> Option<Totals> {
    let bytes = &mut Unpacker(row);
    let mut totals = Totals::unpack(bytes)?;
    while !bytes.0.is_empty() {
        let hour = bytes.number()?;
        if hour >= end {
            break;
        }
        totals.note(hour, [bytes.number()?, bytes.number()?]);
        totals.sums.add_packed(bytes)?;
    }
    Some(totals)
}

fn add_cells(row: &[u8], cells: &mut BTreeMap<Hour, Cell>) -> Option<()> {
    let bytes = &mut Unpacker(row);
    Totals::unpack(bytes)?;
    while !bytes.0.is_empty() {
        let cell = cells.entry(bytes.number()?).or_default();
        cell.raise([bytes.number()?, bytes.number()?]);
        cell.sums.add_packed(bytes)?;
    }
    Some(())
}
