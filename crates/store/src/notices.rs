//! Who wants to hear of what, and the notices that have yet to be delivered.

use dandori_model::JobId;
use dandori_model::notices::{Ailment, Notice, Notify};

use crate::sql::values;
use crate::{Reader, Result, Store};

/// The notices for one receiver that one user has asked for. They leave in order.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tray {
    /// Empty for the site.
    pub owner: String,
    pub receiver: String,
}

impl Reader {
    pub fn user_notices(&self) -> Result<Vec<(String, Notify)>> {
        self.sql
            .all("SELECT owner, record FROM user_notices", &[], |row| Ok((row.text()?.into(), row.json()?)))
    }

    pub fn job_notices(&self, job: JobId) -> Result<Option<Notify>> {
        self.sql.one("SELECT record FROM job_notices WHERE job = $1", values![job], |row| row.json())
    }

    pub fn node_notices(&self) -> Result<Vec<(String, Ailment)>> {
        self.sql
            .all("SELECT node, ailment FROM node_notices", &[], |row| Ok((row.text()?.into(), row.word()?)))
    }

    /// Those that hold any notices, and how many.
    pub fn trays(&self) -> Result<Vec<(Tray, u64)>> {
        self.sql.all("SELECT owner, receiver, COUNT(*) FROM outbox GROUP BY owner, receiver", &[], |row| {
            Ok((Tray { owner: row.text()?.into(), receiver: row.text()?.into() }, row.number()?))
        })
    }

    /// The oldest, each with its place.
    pub fn notices_in(&self, tray: &Tray, limit: u32) -> Result<Vec<(u64, Notice)>> {
        let query = "SELECT id, record FROM outbox WHERE owner = $1 AND receiver = $2 ORDER BY id LIMIT $3";
        self.sql
            .all(query, values![&*tray.owner, &*tray.receiver, limit], |row| Ok((row.number()?, row.json()?)))
    }
}

impl Store {
    pub fn put_user_notices(&self, user: &str, choice: &Notify) -> Result<()> {
        let statement = "INSERT INTO user_notices VALUES ($1, $2) ON CONFLICT (owner) DO UPDATE SET record = excluded.record";
        self.writing()?.send(statement, values![user, &*self.sql.json(choice)?])
    }

    pub fn put_job_notices(&self, job: JobId, wish: &Notify) -> Result<()> {
        self.writing()?.send("INSERT INTO job_notices VALUES ($1, $2)", values![job, &*self.sql.json(wish)?])
    }

    pub fn put_node_notices(&self, node: &str, ailment: Option<Ailment>) -> Result<()> {
        let sql = self.writing()?;
        sql.send("DELETE FROM node_notices WHERE node = $1", values![node])?;
        ailment.map_or(Ok(()), |it| {
            sql.send("INSERT INTO node_notices VALUES ($1, $2)", values![node, it.as_str()])
        })
    }

    pub fn add_notice(&self, tray: &Tray, notice: &Notice) -> Result<()> {
        let statement = "INSERT INTO outbox (owner, receiver, record) VALUES ($1, $2, $3)";
        self.writing()?.send(statement, values![&*tray.owner, &*tray.receiver, &*self.sql.json(notice)?])
    }

    /// Up to and with the one at this place. Says how many they were.
    pub fn remove_notices(&self, tray: &Tray, last: u64) -> Result<u64> {
        let statement = "DELETE FROM outbox WHERE owner = $1 AND receiver = $2 AND id <= $3";
        Ok(self.writing()?.execute(statement, values![&*tray.owner, &*tray.receiver, last])? as u64)
    }
}
