//! Folding the ledger into the accounts. A reader works a step out, and the writer only stores it.

use std::collections::BTreeMap;

use dandori_model::JobId;
use dandori_model::usage::Rates;

use super::DERIVED;
use super::days::{Cell, Day};
use super::postings::{Posting, Postings};
use super::sums::{Hour, Sum};
use crate::sql::values;
use crate::{Reader, Result, Store};

/// The entries of one step, and the most that a report adds up by itself.
pub(super) const STEP: usize = 20_000;

const LEVELS: [Sum; 5] = [Sum::Capacity, Sum::Starved, Sum::Draw, Sum::Saving, Sum::Rent];

/// One step.
pub struct Fold {
    place: u64,
    rates: String,
    accounts: Vec<Folded>,
    jobs: Vec<(JobId, String)>,
    /// Nothing was left over.
    pub is_last: bool,
}

struct Folded {
    account: String,
    latest: Day,
    days: Vec<(Day, Vec<u8>)>,
}

impl Reader {
    /// How far the ledger is folded, and whether that was at these rates.
    pub(super) fn folded(&self, rates: &Rates) -> Result<(u64, bool)> {
        let rates = self.sql.json(rates)?;
        let query = "SELECT place, rates FROM usage_folded";
        Ok(self.sql.one(query, &[], |row| Ok((row.number()?, row.text()? == rates)))?.unwrap_or((0, true)))
    }

    /// `None` if all is folded. Each must be stored or dropped before the next is made.
    pub fn next_fold(&self, rates: &Rates) -> Result<Option<Fold>> {
        let ((after, _), end) = (self.folded(rates)?, self.ledger_end()?);
        if after >= end {
            return Ok(None);
        }
        let (rows, place) = self.ledger(after, end, STEP)?;
        let postings = Postings::new(self, rates, &rows)?;
        let mut accounts = Vec::new();
        for account in postings.accounts() {
            let (cells, account) = (cells(postings.of(account)), account.to_string());
            let has_level = cells.values().any(|cell| LEVELS.iter().any(|&level| cell.sums[level] != 0));
            let days = self.days_with(&account, cells)?;
            // A level goes on without further rows.
            let latest = days.last().filter(|_| !has_level).map_or(Day::MAX, |&(day, _)| day);
            accounts.push(Folded { account, latest, days });
        }
        let jobs = postings.jobs.iter().map(|(&job, counted)| Ok((job, self.sql.json(counted)?)));
        let (jobs, rates) = (jobs.collect::<Result<_>>()?, self.sql.json(rates)?);
        Ok(Some(Fold { place, rates, accounts, jobs, is_last: place == end }))
    }
}

fn cells<'a>(postings: impl Iterator<Item = &'a Posting>) -> BTreeMap<Hour, Cell> {
    let mut cells: BTreeMap<_, Cell> = BTreeMap::new();
    for posting in postings {
        let (first, last) = posting.hours();
        for hour in first..=last {
            let cell = cells.entry(hour).or_default();
            posting.add_between(hour, hour + 1, &mut cell.sums);
            if hour == first {
                cell.raise(posting.peaks);
            }
        }
    }
    cells
}

impl Store {
    /// Drops totals that were worked out at other rates, so that the ledger is folded anew.
    pub fn adopt_rates(&self, rates: &Rates) -> Result<()> {
        if !self.folded(rates)?.1 {
            for table in DERIVED {
                self.writing()?.execute(&format!("DELETE FROM {table}"), &[])?;
            }
        }
        Ok(())
    }

    pub fn store_fold(&self, fold: &Fold) -> Result<()> {
        let sql = self.writing()?;
        sql.send("DELETE FROM usage_folded", &[])?;
        sql.send("INSERT INTO usage_folded VALUES ($1, $2)", values![fold.place, &*fold.rates])?;

        let later = "ON CONFLICT (account) DO UPDATE SET latest = excluded.latest WHERE excluded.latest > usage_accounts.latest";
        let mut rows = sql.insert("usage_accounts", later);
        fold.accounts.iter().try_for_each(|it| rows.add(values![&*it.account, it.latest]))?;
        rows.finish()?;

        let mut rows =
            sql.insert("usage_days", "ON CONFLICT (account, day) DO UPDATE SET bytes = excluded.bytes");
        for Folded { account, days, .. } in &fold.accounts {
            days.iter().try_for_each(|(day, bytes)| rows.add(values![&**account, *day, &bytes[..]]))?;
        }
        rows.finish()?;

        let mut rows = sql.insert("usage_jobs", "ON CONFLICT (job) DO UPDATE SET record = excluded.record");
        fold.jobs.iter().try_for_each(|(job, record)| rows.add(values![*job, &**record]))?;
        rows.finish()
    }
}
