//! Finding the jobs and tasks of a period, at a cost that does not grow with what ended before it.

use std::collections::BTreeSet;

use dandori_model::{JobId, Moment};

use crate::jobs::Query;
use crate::sql::values;
use crate::tasks::{read_attempt, read_task};
use crate::{AttemptRecord, JobRecord, Reader, Result, Scan, TaskRecord};

/// With more pairs of a user and a name, walking the index of each is no help.
const MOST_WALKS: usize = 256;

/// The jobs that had not ended by a moment. An empty set is no condition.
#[derive(Debug, Clone, Copy)]
pub struct Recent<'a> {
    pub since: Moment,
    pub users: &'a BTreeSet<String>,
    pub names: &'a BTreeSet<String>,
}

impl Reader {
    /// The ids from `from` on among which the first such jobs are, in order. Fewer than `limit` are all there is.
    pub fn recent_candidates(&self, recent: Recent, from: JobId, limit: u32) -> Result<Vec<JobId>> {
        let is_all = |ids: &[JobId]| ids.len() < limit as usize;
        let of_period = self.ids_of_period(recent.since, from, limit, "")?;
        let narrow = self.ids_of_users(recent, from, limit)?;
        if is_all(&of_period) && of_period.len() <= narrow.len() {
            return Ok(of_period);
        }
        let is_dense = |middle| self.recent_job(Recent { names: &BTreeSet::new(), ..recent }, middle);
        if is_all(&narrow) || is_dense(narrow[narrow.len() / 2])?.is_some() {
            return Ok(narrow);
        }
        // It reads the whole period's index, and leaps over all that ended before.
        self.ids_of_period(recent.since, from, limit, "ORDER BY id + 0")
    }

    /// `None` unless it is such a job.
    pub fn recent_job(&self, recent: Recent, id: JobId) -> Result<Option<JobRecord>> {
        let query = "SELECT owner, name, record FROM jobs WHERE id = $1 AND COALESCE(ended, $2) >= $2";
        let is_among = |set: &BTreeSet<String>, name: &str| set.is_empty() || set.contains(name);
        let found = self.sql.one(query, values![id, recent.since], |row| {
            let (owner, name) = (row.text()?, row.text()?);
            (is_among(recent.users, owner) && is_among(recent.names, name)).then(|| row.json()).transpose()
        })?;
        Ok(found.flatten())
    }

    fn ids_of_period(&self, since: Moment, from: JobId, limit: u32, order: &str) -> Result<Vec<JobId>> {
        // `+ 0` keeps both databases off the primary key.
        let ended = format!("SELECT id FROM jobs WHERE ended >= $1 AND id + 0 >= $2 {order} LIMIT $3");
        let mut ids: Vec<JobId> = self.sql.all(&ended, values![since, from, limit], |row| row.number())?;
        let unfinished = "SELECT id FROM jobs WHERE ended IS NULL AND id >= $1 ORDER BY id LIMIT $2";
        ids.extend(self.sql.all(unfinished, values![from, limit], |row| row.number::<JobId>())?);
        Ok(first(ids, limit))
    }

    /// Whenever they ended.
    fn ids_of_users(&self, recent: Recent, from: JobId, limit: u32) -> Result<Vec<JobId>> {
        let mut ids = Vec::new();
        let mut walk = |owner: Option<&str>, name: Option<(u32, &str)>| -> Result<()> {
            let mut query = Query::of_all("id");
            query.add("AND owner =", owner);
            query.add("AND is_named =", name.map(|(is_named, _)| is_named));
            query.add("AND name =", name.map(|(_, name)| name));
            let query = query.scan(Scan { from: Some(from), newest_first: false, limit });
            ids.extend(self.sql.all(&query.text, &query.values, |row| row.number::<JobId>())?);
            Ok(())
        };
        if !(1..=MOST_WALKS).contains(&recent.users.len()) {
            walk(None, None)?;
            return Ok(ids);
        }
        for user in recent.users {
            if !(1..=MOST_WALKS).contains(&(recent.users.len() * recent.names.len())) {
                walk(Some(user), None)?;
                continue;
            }
            for name in recent.names {
                [0, 1].into_iter().try_for_each(|is_named| walk(Some(user), Some((is_named, name))))?;
            }
        }
        Ok(first(ids, limit))
    }

    /// Up to `limit` of the tasks from `low` to `high` that have a record, but for those that ran to their end
    /// before `since`.
    pub fn recent_tasks(
        &self,
        job: JobId,
        (low, high): (u32, u32),
        since: Moment,
        limit: u32,
    ) -> Result<Vec<TaskRecord>> {
        let query = "SELECT * FROM tasks WHERE job = $1 AND task >= $2 AND task <= $3 AND (
                phase IS NOT NULL OR NOT EXISTS (
                    SELECT 1 FROM attempts WHERE attempts.job = tasks.job AND attempts.task = tasks.task
                    AND number = tasks.attempts AND attempts.state = tasks.state AND ended < $4
                )
            ) ORDER BY task LIMIT $5";
        self.sql.all(query, values![job, low, high, since, limit], read_task)
    }

    /// Of the tasks from `low` to `high`, in order.
    pub fn recent_attempts(
        &self,
        job: JobId,
        (low, high): (u32, u32),
        since: Moment,
    ) -> Result<Vec<AttemptRecord>> {
        let query = "SELECT * FROM attempts WHERE job = $1 AND task >= $2 AND task <= $3 AND ended >= $4
            ORDER BY task, number";
        self.sql.all(query, values![job, low, high, since], read_attempt)
    }
}

fn first(mut ids: Vec<JobId>, limit: u32) -> Vec<JobId> {
    ids.sort_unstable();
    ids.truncate(limit as usize);
    ids
}
