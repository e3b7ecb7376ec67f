//! What is stored of trades. Their JSON is a stored format: a new field needs a default.

use std::collections::BTreeMap;

use dandori_model::policy::Payer;
use dandori_model::trade::{Account, Haste, Trade, TradeState};
use dandori_model::{JobId, Moment, Span};
use serde::{Deserialize, Serialize};

use crate::sql::values;
use crate::{Changes, Reader, Result, Store};

/// Of a job that is or was urgent or flexible.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trading {
    pub haste: Haste,
    /// On its own behalf, as an urgent job.
    pub spent: Span,
    /// Set when it first gives way.
    pub latest_start: Option<Moment>,
    /// Set while it stands in another's place.
    pub place: Option<Place>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Whose it was at first.
    pub job: JobId,
    /// By whose fair share it is ranked.
    pub payer: Payer,
}

#[derive(Debug, Default)]
pub struct Books {
    pub accounts: BTreeMap<String, Account>,
    pub open: Vec<Trade>,
    pub last_id: u64,
}

impl Reader {
    pub(crate) fn books(&self) -> Result<Books> {
        let accounts = self
            .sql
            .all("SELECT name, record FROM trade_accounts", &[], |row| Ok((row.json()?, row.json()?)))?;
        Ok(Books {
            accounts: accounts.into_iter().collect(),
            open: self.sql.all("SELECT record FROM trades WHERE is_open = 1", &[], |row| row.json())?,
            last_id: self.trades(None, 1)?.first().map_or(0, |trade| trade.id),
        })
    }

    /// The latest first.
    pub fn trades(&self, before: Option<u64>, limit: u32) -> Result<Vec<Trade>> {
        let before = before.unwrap_or(u64::MAX).min(i64::MAX.cast_unsigned());
        let query = "SELECT record FROM trades WHERE id < $1 ORDER BY id DESC LIMIT $2";
        self.sql.all(query, values![before, limit], |row| row.json())
    }
}

impl Store {
    pub(crate) fn write_trades(&self, changes: &Changes) -> Result<()> {
        for (&id, trade) in &changes.trades {
            let statement = "INSERT INTO trades VALUES ($1, $2, $3) \
                ON CONFLICT (id) DO UPDATE SET is_open = excluded.is_open, record = excluded.record";
            let is_open = u32::from(trade.state == TradeState::Open);
            self.writing()?.execute(statement, values![id, is_open, &*self.sql.json(trade)?])?;
        }
        for (name, account) in &changes.trade_accounts {
            let statement = "INSERT INTO trade_accounts VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET record = excluded.record";
            self.writing()?.execute(statement, values![&*self.sql.json(name)?, &*self.sql.json(account)?])?;
        }
        Ok(())
    }
}
