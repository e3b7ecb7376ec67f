//! Named data sets, and the log of their reads.

use std::collections::BTreeMap;

use dandori_model::data::DataSet;
use dandori_model::files::Hash;
use dandori_model::{JobId, Moment, NodeId};

use crate::sql::{Row, values};
use crate::{Reader, Result, Store};

/// The rows of the access log that are kept.
const READS: u64 = 200_000;

/// A job's read of a data set.
#[derive(Debug, Clone, PartialEq)]
pub struct DataRead {
    pub at: Moment,
    pub name: String,
    pub node: NodeId,
    pub user: String,
    pub program: u64,
    pub job: JobId,
    pub task: u32,
}

impl DataRead {
    const COLUMNS: &str = "at, name, node, reader, program, job, task";

    fn read(row: &mut Row<'_>) -> Result<Self> {
        Ok(Self {
            at: row.number()?,
            name: row.text()?.into(),
            node: row.number()?,
            user: row.text()?.into(),
            program: row.number()?,
            job: row.number()?,
            task: row.number()?,
        })
    }
}

impl Reader {
    pub fn data_set(&self, name: &str) -> Result<Option<DataSet>> {
        self.sql.one("SELECT record FROM data_sets WHERE name = $1", values![name], |row| row.json())
    }

    /// In the order of their names.
    pub fn data_sets(&self) -> Result<Vec<DataSet>> {
        self.sql.all("SELECT record FROM data_sets ORDER BY name", &[], |row| row.json())
    }

    pub fn data_sets_with(&self, version: Hash) -> Result<Vec<DataSet>> {
        self.sql.all("SELECT record FROM data_sets WHERE manifest = $1", values![&version], |row| row.json())
    }

    pub fn count_data_sets(&self) -> Result<u64> {
        Ok(self.sql.one("SELECT count(*) FROM data_sets", &[], |row| row.number())?.unwrap_or(0))
    }

    /// Oldest first.
    pub fn data_reads(&self) -> Result<Vec<DataRead>> {
        self.sql.all(
            &format!("SELECT {} FROM data_reads ORDER BY id", DataRead::COLUMNS),
            &[],
            DataRead::read,
        )
    }

    /// The latest of one user's program, oldest first.
    pub fn reads_of_program(&self, user: &str, program: u64, limit: u32) -> Result<Vec<DataRead>> {
        let columns = DataRead::COLUMNS;
        let query = format!(
            "SELECT {columns} FROM data_reads WHERE reader = $1 AND program = $2 ORDER BY id DESC LIMIT $3"
        );
        let mut reads = self.sql.all(&query, values![user, program, limit], DataRead::read)?;
        reads.reverse();
        Ok(reads)
    }

    /// How often each data set was read, and when last.
    pub fn read_counts(&self) -> Result<BTreeMap<String, (u64, Moment)>> {
        let query = "SELECT name, count(*), max(at) FROM data_reads GROUP BY name";
        let counts =
            self.sql.all(query, &[], |row| Ok((row.text()?.into(), (row.number()?, row.number()?))))?;
        Ok(counts.into_iter().collect())
    }
}

impl Store {
    /// In place of any of that name.
    pub fn put_data_set(&self, set: &DataSet) -> Result<()> {
        self.release("data_sets WHERE name = $1", values![&*set.name])?;
        let record = self.sql.json(set)?;
        let row = values![&*set.name, &*set.owner, &set.version, &*record];
        self.writing()?.execute("INSERT INTO data_sets VALUES ($1, $2, $3, $4)", row).map(drop)
    }

    pub fn remove_data_set(&self, name: &str) -> Result<()> {
        self.release("data_sets WHERE name = $1", values![name])?;
        self.writing()?.execute("DELETE FROM data_reads WHERE name = $1", values![name]).map(drop)
    }

    /// The oldest makes way for it.
    pub fn add_data_read(&self, read: &DataRead) -> Result<()> {
        let DataRead { at, name, node, user, program, job, task } = read;
        let statement = format!(
            "INSERT INTO data_reads ({}) VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id",
            DataRead::COLUMNS
        );
        let row = values![*at, &**name, *node, &**user, *program, *job, *task];
        let id: Option<u64> = self.writing()?.one(&statement, row, |row| row.number())?;
        self.writing()?
            .send("DELETE FROM data_reads WHERE id <= $1", values![id.unwrap_or(0).saturating_sub(READS)])
    }
}
