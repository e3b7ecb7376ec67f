//! What the ranks of traced jobs sent to each other.

use std::collections::BTreeMap;

use dandori_model::traffic::{Flow, RankTraffic};
use dandori_model::{JobId, RunId};

use crate::sql::values;
use crate::{Reader, Result, Store};

/// Who tells of some traffic.
pub struct TrafficReport<'a> {
    pub job: JobId,
    pub run: RunId,
    /// Of the node, among the run's.
    pub place: u32,
    pub user: &'a str,
    pub program: u64,
    /// How many the run was given.
    pub ranks: u32,
}

impl Reader {
    /// From all its nodes. Two that are one machine may tell of the same ranks.
    pub fn traffic(&self, job: JobId) -> Result<Option<RankTraffic>> {
        let parts: Vec<RankTraffic> =
            self.sql.all("SELECT record FROM traffic WHERE job = $1", values![job], |row| row.json())?;
        let flows = parts.iter().flat_map(|part| &part.flows);
        let flows: BTreeMap<_, Flow> = flows.map(|&flow| ((flow.from, flow.to), flow)).collect();
        let ranks = parts.iter().map(|part| part.ranks).max();
        Ok(ranks.map(|ranks| RankTraffic { ranks, flows: flows.into_values().collect() }))
    }

    /// The latest job of this program with as many ranks whose traffic is known.
    pub fn traced_run(&self, user: &str, program: u64, ranks: u32) -> Result<Option<JobId>> {
        let query = "SELECT job FROM traffic WHERE owner = $1 AND program = $2 AND ranks = $3 ORDER BY job DESC LIMIT 1";
        self.sql.one(query, values![user, program, ranks], |row| row.number())
    }
}

impl Store {
    /// It replaces that of the job's earlier runs, and is passed over if a later one has reported.
    pub fn add_traffic(&self, from: &TrafficReport<'_>, traffic: &RankTraffic) -> Result<()> {
        let (sql, &TrafficReport { job, run, place, user, program, ranks }) = (self.writing()?, from);
        let later = "SELECT run FROM traffic WHERE job = $1 AND run > $2 LIMIT 1";
        if sql.one(later, values![job, run], |row| row.number::<RunId>())?.is_some() {
            return Ok(());
        }
        sql.execute(
            "DELETE FROM traffic WHERE job = $1 AND (run < $2 OR place = $3)",
            values![job, run, place],
        )?;
        let record = sql.json(traffic)?;
        let row = values![job, place, run, user, program, ranks, &*record];
        sql.execute("INSERT INTO traffic VALUES ($1, $2, $3, $4, $5, $6, $7)", row).map(drop)
    }
}
