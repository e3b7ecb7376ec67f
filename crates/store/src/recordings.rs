//! The calls of traced runs.

use dandori_model::calls::Recording;
use dandori_model::diagnosis::CallReport;
use dandori_model::{JobId, RunId};

use crate::sql::values;
use crate::{Reader, Result, Store};

/// The tasks of one job whose recordings are kept however they end, and at all.
const ANY_TASKS: u64 = 50;
const MOST_TASKS: u64 = 500;
/// A diagnosis reads no more of a run's nodes.
const NODES: u32 = 128;

impl Reader {
    /// From all its nodes. It is that of this run, or an imported one.
    pub fn recording(&self, job: JobId, task: u32, run: RunId) -> Result<Option<Recording>> {
        let query = "SELECT record FROM recordings WHERE job = $1 AND task = $2 AND run IN (0, $3) ORDER BY place LIMIT $4";
        let parts: Vec<Recording> = self.sql.all(query, values![job, task, run, NODES], |row| row.json())?;
        Ok(parts.into_iter().reduce(|mut whole, part| {
            whole.processes.extend(part.processes);
            whole.notes.extend(part.notes);
            whole
        }))
    }
}

impl Store {
    /// It replaces those of the task's earlier runs.
    pub fn add_recording(
        &self,
        (job, task): (JobId, u32),
        run: RunId,
        place: u32,
        report: &CallReport,
    ) -> Result<()> {
        let sql = self.writing()?;
        let others = "SELECT COUNT(DISTINCT task) FROM recordings WHERE job = $1 AND task <> $2";
        let others: Option<u64> = sql.one(others, values![job, task], |row| row.number())?;
        if others >= Some(if report.has_failed { MOST_TASKS } else { ANY_TASKS }) {
            return Ok(());
        }
        let statement = "DELETE FROM recordings WHERE job = $1 AND task = $2 AND (run <> $3 OR place = $4)";
        sql.execute(statement, values![job, task, run, place])?;
        let record = sql.json(&report.recording)?;
        let row = values![job, task, place, run, &*record];
        sql.execute("INSERT INTO recordings VALUES ($1, $2, $3, $4, $5)", row).map(drop)
    }

    /// In place of any that the task has.
    pub fn import_recording(&self, job: JobId, task: u32, recording: &Recording) -> Result<()> {
        let sql = self.writing()?;
        sql.execute("DELETE FROM recordings WHERE job = $1 AND task = $2", values![job, task])?;
        let record = sql.json(recording)?;
        sql.execute("INSERT INTO recordings VALUES ($1, $2, 0, 0, $3)", values![job, task, &*record])
            .map(drop)
    }
}
