//! What runs and nodes have used over time, and nodes' changes of state.

mod loads;

use dandori_model::samples::{RunSamples, RunSeries, StateChange};
use dandori_model::{JobId, Moment, NodeId, Resources, Size};
pub use loads::{FINEST_GRAIN, LONGEST_PAST};

use crate::sql::{Row, values};
use crate::{Reader, Result, Store};

/// One attempt, on one of its nodes.
#[derive(Debug, Clone, PartialEq)]
pub struct SeriesRecord {
    pub job: JobId,
    pub task: u32,
    pub attempt: u32,
    pub place: u32,
    pub node: String,
    pub started: Moment,
    pub room: Resources,
    pub memory_limit: Option<Size>,
    pub series: RunSeries,
}

impl From<SeriesRecord> for RunSamples {
    fn from(record: SeriesRecord) -> Self {
        let SeriesRecord { task, attempt, node, started, room, memory_limit, series, .. } = record;
        let Resources { cpus, memory } = room;
        Self { task, attempt, node, started, cpus, memory, memory_limit, points: series.points(started) }
    }
}

impl Reader {
    /// One for each node, of this attempt or else of the latest that has any.
    pub fn series(&self, job: JobId, task: u32, attempt: Option<u32>) -> Result<Vec<SeriesRecord>> {
        let query = "SELECT * FROM samples WHERE job = $1 AND task = $2 AND attempt = (
            SELECT MAX(attempt) FROM samples WHERE job = $1 AND task = $2 AND attempt >= $3 AND attempt <= $4
        ) ORDER BY place";
        let (first, last) = attempt.map_or((0, u32::MAX), |attempt| (attempt, attempt));
        self.sql.all(query, values![job, task, first, last], |row| self.read_series(row))
    }

    /// The first tasks that have any series.
    pub fn sampled_tasks(&self, job: JobId, limit: u32) -> Result<Vec<u32>> {
        let query = "SELECT DISTINCT task FROM samples WHERE job = $1 ORDER BY task LIMIT $2";
        self.sql.all(query, values![job, limit], |row| row.number())
    }

    fn read_series(&self, row: &mut Row<'_>) -> Result<SeriesRecord> {
        Ok(SeriesRecord {
            job: row.number()?,
            task: row.number()?,
            attempt: row.number()?,
            place: row.number()?,
            node: row.text()?.into(),
            started: row.number()?,
            room: Resources { cpus: row.number()?, memory: row.number()? },
            memory_limit: row.optional(Row::number)?,
            series: RunSeries::from_bytes(row.bytes()?).map_err(|error| self.sql.damaged(error))?,
        })
    }

    /// Oldest first.
    pub fn state_changes(&self, node: NodeId) -> Result<Vec<StateChange>> {
        let query = "SELECT record FROM state_changes WHERE node = $1";
        Ok(self.sql.one(query, values![node], |row| row.json())?.unwrap_or_default())
    }
}

impl Store {
    /// It replaces that of a run which had the same number, and turned out to be no attempt.
    pub fn add_series(&self, record: &SeriesRecord) -> Result<()> {
        let statement = "INSERT INTO samples VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
            ON CONFLICT (job, task, attempt, place) DO UPDATE SET node = excluded.node,
                started = excluded.started, cpus = excluded.cpus, memory = excluded.memory,
                memory_limit = excluded.memory_limit, series = excluded.series";
        let bytes = record.series.to_bytes();
        #[rustfmt::skip]
        let row = values![
            record.job, record.task, record.attempt, record.place, &*record.node, record.started,
            record.room.cpus, record.room.memory, record.memory_limit, &bytes[..],
        ];
        self.writing()?.send(statement, row)
    }

    /// It writes nothing if they only repeat the last that is stored.
    pub fn add_state_changes(&self, node: NodeId, news: &[StateChange]) -> Result<()> {
        let stored = self.state_changes(node)?;
        let mut changes = stored.clone();
        StateChange::append(&mut changes, news.iter().cloned());
        if changes == stored {
            return Ok(());
        }
        let statement = "INSERT INTO state_changes VALUES ($1, $2) ON CONFLICT (node) DO UPDATE SET record = excluded.record";
        self.writing()?.send(statement, values![node, &*self.sql.json(&changes)?])
    }
}
