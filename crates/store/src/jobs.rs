//! The `jobs` table.

use dandori_model::{JobId, Moment, State, TaskCounts};

use crate::sql::{Sql, Value, values};
use crate::{JobRecord, Reader, Result};

/// The jobs that meet every condition given.
#[derive(Debug, Clone, Default)]
pub struct JobFilter {
    pub user: Option<String>,
    pub parent: Option<JobId>,
    pub name: Option<String>,
    /// Any of these, or any at all if there are none.
    pub states: Vec<State>,
    pub only_unfinished: bool,
    pub ended_by: Option<Moment>,
}

/// Which of them, in order of id.
#[derive(Debug, Clone, Copy)]
pub struct Scan {
    pub from: Option<JobId>,
    pub newest_first: bool,
    pub limit: u32,
}

impl Scan {
    pub const ALL: Self = Self { from: None, newest_first: false, limit: u32::MAX };
}

pub(crate) struct Query<'a> {
    pub text: String,
    pub values: Vec<Value<'a>>,
}

impl<'a> Query<'a> {
    pub fn of_all(columns: &str) -> Self {
        Self { text: format!("SELECT {columns} FROM jobs WHERE TRUE"), values: Vec::new() }
    }

    fn new(columns: &str, filter: &'a JobFilter) -> Self {
        let mut query = Self::of_all(columns);
        query.add("AND parent =", filter.parent);
        // A job's children are its user's, and naming the user too would lead to the wrong index.
        query.add("AND owner =", filter.user.as_deref().filter(|_| filter.parent.is_none()));
        query.add("AND name =", filter.name.as_deref());
        query.add("AND ended <=", filter.ended_by);
        let wanted: Vec<_> = State::ALL.iter().filter(|state| filter.states.contains(state)).collect();
        if !wanted.is_empty() {
            let words: Vec<_> = wanted.iter().map(|state| format!("'{state}'")).collect();
            query.text += &format!(" AND state IN ({})", words.join(", "));
        }
        if filter.only_unfinished || !(wanted.is_empty() || wanted.iter().any(|state| state.is_finished())) {
            query.text += " AND ended IS NULL";
        }
        query
    }

    pub fn add(&mut self, words: &str, value: Option<impl Into<Value<'a>>>) {
        if let Some(value) = value {
            self.values.push(value.into());
            self.text += &format!(" {words} ${}", self.values.len());
        }
    }

    pub fn scan(mut self, scan: Scan) -> Self {
        let (bound, order) = if scan.newest_first { ("AND id <=", "DESC") } else { ("AND id >=", "ASC") };
        self.add(bound, scan.from);
        self.add(&format!("ORDER BY id {order} LIMIT"), Some(scan.limit));
        self
    }
}

impl Reader {
    pub fn job(&self, id: JobId) -> Result<Option<JobRecord>> {
        self.sql.one("SELECT record FROM jobs WHERE id = $1", values![id], |row| row.json())
    }

    /// The highest id of a job that is no higher than this.
    pub fn last_job_up_to(&self, id: JobId) -> Result<Option<JobId>> {
        self.sql.one("SELECT id FROM jobs WHERE id <= $1 ORDER BY id DESC LIMIT 1", values![id], |row| {
            row.number()
        })
    }

    /// Its name, and whether that was stated. It is much quicker than reading the job.
    pub fn job_name(&self, id: JobId) -> Result<Option<(String, bool)>> {
        self.sql.one("SELECT name, is_named FROM jobs WHERE id = $1", values![id], |row| {
            Ok((row.text()?.into(), row.number::<u32>()? == 1))
        })
    }

    pub fn jobs(&self, filter: &JobFilter, scan: Scan) -> Result<Vec<JobRecord>> {
        let query = Query::new("record", filter).scan(scan);
        self.sql.all(&query.text, &query.values, |row| row.json())
    }

    pub fn job_ids(&self, filter: &JobFilter, scan: Scan) -> Result<Vec<JobId>> {
        let query = Query::new("id", filter).scan(scan);
        self.sql.all(&query.text, &query.values, |row| row.number())
    }

    /// The jobs by state, and their tasks by state.
    pub fn count_jobs(&self, filter: &JobFilter) -> Result<(TaskCounts, TaskCounts)> {
        let query =
            Query::new("state, queued, held, running, suspended, succeeded, failed, cancelled", filter);
        let (mut jobs, mut tasks) = (TaskCounts::default(), TaskCounts::default());
        self.sql.each(&query.text, &query.values, |row| {
            *jobs.get_mut(row.word()?) += 1;
            State::ALL
                .iter()
                .try_for_each(|&state| row.number().map(|count: u64| *tasks.get_mut(state) += count))
        })?;
        Ok((jobs, tasks))
    }

    /// Up to `limit` of the jobs that ended by then, longest ago first.
    pub fn jobs_ended_by(&self, moment: Moment, limit: u32) -> Result<Vec<JobId>> {
        let query = "SELECT id FROM jobs WHERE ended <= $1 ORDER BY ended LIMIT $2";
        self.sql.all(query, values![moment, limit], |row| row.number())
    }

    pub(crate) fn unfinished_jobs(&self) -> Result<Vec<JobRecord>> {
        self.jobs(&JobFilter { only_unfinished: true, ..JobFilter::default() }, Scan::ALL)
    }
}

pub(crate) fn put(sql: &Sql, job: &JobRecord) -> Result<()> {
    put_all(sql, [job])
}

pub(crate) fn put_all<'a>(sql: &Sql, jobs: impl IntoIterator<Item = &'a JobRecord>) -> Result<()> {
    let mut rows = sql.insert(
        "jobs",
        "ON CONFLICT (id) DO UPDATE SET name = excluded.name, is_named = excluded.is_named,
            state = excluded.state, ended = excluded.ended,
            queued = excluded.queued, held = excluded.held, running = excluded.running,
            suspended = excluded.suspended, succeeded = excluded.succeeded, failed = excluded.failed,
            cancelled = excluded.cancelled, record = excluded.record",
    );
    for job in jobs {
        let TaskCounts { queued, held, running, suspended, succeeded, failed, cancelled } = job.tasks;
        let record = sql.json(job)?;
        #[rustfmt::skip]
        rows.add(values![
            job.id, &*job.user, job.parent, &*job.name, u32::from(job.is_named),
            job.placement.queue.as_deref(), job.placement.project.as_deref(), job.state.as_str(), job.ended,
            queued, held, running, suspended, succeeded, failed, cancelled, &*record,
        ])?;
    }
    rows.finish()
}
