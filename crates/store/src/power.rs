//! What is stored of sleeping nodes and cloud instances. Their JSON is a stored format: a new field needs a default.

use std::collections::BTreeMap;

use dandori_model::power::{Outage, Rhythm, Wake, Watts};
use dandori_model::{Moment, Span};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sql::values;
use crate::{Changes, Reader, Result, Store};

const SITE: &str = "site";
const RHYTHM: &str = "rhythm";

/// Of one node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PowerRecord {
    pub wake: Option<Wake>,
    /// The latest last.
    pub boots: Vec<Span>,
    pub watts: Option<Watts>,
    /// As measured while it ran nothing.
    pub idle_watts: Option<f32>,
    /// Set from the order to sleep until its agent is back.
    pub rest: Option<Rest>,
    /// Set if the node is a place for one instance of this pool.
    pub pool: Option<String>,
    pub instance: Option<Instance>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Rest {
    /// It names the order too.
    pub since: Moment,
    /// When the present attempt to wake it began.
    pub waking: Option<Moment>,
    /// An admin wants it up, whether or not there is work.
    pub is_demanded: bool,
}

/// It is stored before the provider is asked for it, and until the provider no longer has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    /// Ours for it. No other instance ever has it.
    pub tag: String,
    /// The provider's, once that is known.
    pub id: Option<String>,
    pub since: Moment,
    /// For an hour.
    pub price: f64,
    pub age: Age,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Age {
    Starting,
    /// Its agent has called.
    Serving,
    Ending,
}

/// Of the whole cluster.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SitePower {
    pub outage: Option<Outage>,
    /// By name. A removed pool's stays, so that removing it resets no cap.
    pub pools: BTreeMap<String, PoolAccount>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolAccount {
    /// The start of the month that `spent` is for.
    pub month: Moment,
    /// On instances that are gone.
    pub spent: f64,
    pub boots: Vec<Span>,
}

impl Reader {
    pub(crate) fn power(&self) -> Result<(SitePower, Rhythm)> {
        Ok((self.power_row(SITE)?, self.power_row(RHYTHM)?))
    }

    fn power_row<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let row = self.sql.one("SELECT record FROM power WHERE name = $1", values![name], |row| row.json());
        Ok(row?.unwrap_or_default())
    }
}

impl Store {
    pub(crate) fn write_power(&self, changes: &Changes) -> Result<()> {
        let site = changes.power.iter().map(|it| (SITE, self.sql.json(it)));
        for (name, record) in site.chain(changes.rhythm.iter().map(|it| (RHYTHM, self.sql.json(it)))) {
            let statement =
                "INSERT INTO power VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET record = excluded.record";
            self.writing()?.execute(statement, values![name, &*record?])?;
        }
        Ok(())
    }
}
