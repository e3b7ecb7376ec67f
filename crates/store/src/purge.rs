//! Deleting jobs. A job vanishes at once, and its bulk goes in small steps that hold nothing else up.

use dandori_model::JobId;

use crate::sql::values;
use crate::{Reader, Result, Store};

/// The tables that hold a job's bulk, each with the column that follows the job in its key.
pub(crate) const BULK: [(&str, &str); 10] = [
    ("lines", "first"),
    ("tasks", "task"),
    ("attempts", "task"),
    ("outputs", "run"),
    ("samples", "task"),
    ("traffic", "place"),
    ("recordings", "task"),
    ("job_inputs", "job"),
    ("job_files", "task"),
    ("job_results", "task"),
];
/// Each costs a statement of its own.
const RELEASES: u32 = 500;

impl Reader {
    /// Some purged jobs whose bulk is still there.
    pub fn trash(&self) -> Result<Vec<JobId>> {
        self.sql.all("SELECT job FROM trash ORDER BY job LIMIT 500", &[], |row| row.number())
    }

    /// Whether the database holds some megabytes that it does not use.
    pub fn is_slack(&self) -> Result<bool> {
        Ok(self.sql.free_pages()? >= 1000)
    }
}

impl Store {
    /// The job must have ended.
    pub fn purge(&self, job: JobId) -> Result<()> {
        let sql = self.writing()?;
        sql.execute("DELETE FROM jobs WHERE id = $1", values![job])?;
        sql.send("DELETE FROM job_notices WHERE job = $1", values![job])?;
        let query = "DELETE FROM specs WHERE job = $1 RETURNING environment";
        let environment = sql.one(query, values![job], |row| row.bytes().map(Vec::from))?;
        let unused = "DELETE FROM environments WHERE digest = $1 AND NOT EXISTS (SELECT 1 FROM specs WHERE environment = $1)";
        sql.execute(unused, values![environment.as_deref()])?;
        sql.execute("INSERT INTO trash VALUES ($1) ON CONFLICT DO NOTHING", values![job]).map(drop)
    }

    /// Deletes a few thousand rows of these purged jobs. A job leaves the trash with its last row.
    pub fn empty_trash(&self, jobs: &[JobId]) -> Result<()> {
        let sql = self.writing()?;
        let (mut budget, mut releases) = (5000_u32, RELEASES);
        for &job in jobs {
            releases = releases.saturating_sub(self.release_files(job, releases)?);
            if releases == 0 {
                return Ok(());
            }
            for (table, column) in BULK.iter().filter(|(table, _)| !table.starts_with("job_")) {
                let statement = format!(
                    "DELETE FROM {table} WHERE job = $1 AND {column} IN (SELECT {column} FROM {table} WHERE job = $1 LIMIT $2)"
                );
                budget = budget.saturating_sub(sql.execute(&statement, values![job, budget])? as u32);
                if budget == 0 {
                    return Ok(());
                }
            }
            sql.execute("DELETE FROM trash WHERE job = $1", values![job])?;
        }
        Ok(())
    }

    /// Hands some freed room back to the file system, and says whether that was all of it.
    pub fn shrink(&self) -> Result<bool> {
        self.writing()?.shrink()
    }

    /// Only now do the files get smaller. It must follow a commit, and says whether it was done or readers
    /// were in the way.
    pub fn truncate(&self) -> Result<bool> {
        self.sql.fold_log()
    }
}
