//! The manifests that a job holds on to beside its inputs and results.

use dandori_model::JobId;
use dandori_model::checkpoint::Saved;
use dandori_model::files::Hash;

use crate::sql::values;
use crate::{Reader, Result, Store};

const DATA: &str = "data";
/// Its state is in place 0, and its results so far in place 1.
const CHECKPOINT: &str = "checkpoint";

impl Reader {
    pub fn checkpoint(&self, job: JobId, task: u32) -> Result<Option<Saved>> {
        let query =
            "SELECT manifest FROM job_files WHERE job = $1 AND task = $2 AND role = $3 ORDER BY place";
        let found = self.sql.all(query, values![job, task, CHECKPOINT], |row| self.read_hash(row))?;
        Ok(found.first().map(|&state| Saved { state, results: found.get(1).copied() }))
    }
}

impl Store {
    /// The job keeps this version of a data set, whatever becomes of its name.
    pub fn hold_data(&self, job: JobId, place: u32, owner: &str, manifest: Hash) -> Result<()> {
        self.hold(job, 0, (DATA, place), owner, manifest)
    }

    /// In place of any earlier one.
    pub fn set_checkpoint(&self, job: JobId, task: u32, owner: &str, saved: Saved) -> Result<()> {
        self.drop_checkpoints(job, Some(task))?;
        let mut manifests = (0..).zip([saved.state].into_iter().chain(saved.results));
        manifests.try_for_each(|(place, manifest)| self.hold(job, task, (CHECKPOINT, place), owner, manifest))
    }

    /// Of one task, or of all.
    pub fn drop_checkpoints(&self, job: JobId, task: Option<u32>) -> Result<()> {
        let (first, last) = (task.unwrap_or(0), task.unwrap_or(u32::MAX));
        let rows = "job_files WHERE job = $1 AND task >= $2 AND task <= $3 AND role = $4";
        self.release(rows, values![job, first, last, CHECKPOINT]).map(drop)
    }

    fn hold(
        &self,
        job: JobId,
        task: u32,
        (role, place): (&str, u32),
        owner: &str,
        manifest: Hash,
    ) -> Result<()> {
        let statement = "INSERT INTO job_files VALUES ($1, $2, $3, $4, $5, $6)";
        self.writing()?.execute(statement, values![job, task, role, place, owner, &manifest]).map(drop)
    }
}
