//! The cluster as its admins have set it up: nodes, queues and their kin, and what fair share remembers.

use dandori_model::policy::Definition;

use crate::sql::values;
use crate::{Changes, Reader, Result, Store, Unfinished};

impl Reader {
    pub fn definitions(&self) -> Result<Vec<Definition>> {
        self.sql.all("SELECT record FROM definitions", &[], |row| row.json())
    }

    /// Without jobs, tasks and counters.
    pub(crate) fn setup(&self) -> Result<Unfinished> {
        let (power, rhythm) = self.power()?;
        Ok(Unfinished {
            power,
            rhythm,
            books: self.books()?,
            nodes: self.sql.all("SELECT record FROM nodes", &[], |row| row.json())?,
            definitions: self.definitions()?,
            charges: self
                .sql
                .all("SELECT payer, record FROM charges", &[], |row| Ok((row.json()?, row.json()?)))?,
            ..Unfinished::default()
        })
    }
}

impl Store {
    pub(crate) fn write_setup(&self, changes: &Changes) -> Result<()> {
        for node in changes.nodes.values() {
            let statement =
                "INSERT INTO nodes VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET record = excluded.record";
            self.writing()?.execute(statement, values![node.id, &*self.sql.json(node)?])?;
        }
        for ((kind, name), definition) in &changes.definitions {
            let (sql, kind) = (self.writing()?, kind.as_str());
            sql.execute("DELETE FROM definitions WHERE kind = $1 AND name = $2", values![kind, &**name])?;
            if let Some(definition) = definition {
                sql.execute(
                    "INSERT INTO definitions VALUES ($1, $2, $3)",
                    values![kind, &**name, &*sql.json(definition)?],
                )?;
            }
        }
        for (payer, charge) in &changes.charges {
            let statement = "INSERT INTO charges VALUES ($1, $2) ON CONFLICT (payer) DO UPDATE SET record = excluded.record";
            self.writing()?.execute(statement, values![&*self.sql.json(payer)?, &*self.sql.json(charge)?])?;
        }
        self.write_trades(changes)?;
        self.write_power(changes)
    }
}
