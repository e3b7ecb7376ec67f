//! Stored application files. Those with no owner are for everyone.

use crate::sql::values;
use crate::{Reader, Result, Store};

impl Reader {
    pub fn app_names(&self, owner: Option<&str>) -> Result<Vec<String>> {
        let query = "SELECT name FROM apps WHERE owner = $1 ORDER BY name";
        self.sql.all(query, values![owner.unwrap_or_default()], |row| row.text().map(String::from))
    }

    pub fn app(&self, owner: Option<&str>, name: &str) -> Result<Option<String>> {
        let query = "SELECT file FROM apps WHERE owner = $1 AND name = $2";
        self.sql.one(query, values![owner.unwrap_or_default(), name], |row| row.text().map(String::from))
    }
}

impl Store {
    pub fn put_app(&self, owner: Option<&str>, name: &str, text: &str) -> Result<()> {
        let statement = "INSERT INTO apps VALUES ($1, $2, $3) ON CONFLICT (owner, name) DO UPDATE SET file = excluded.file";
        self.writing()?.send(statement, values![owner.unwrap_or_default(), name, text])
    }

    /// Whether there was one.
    pub fn remove_app(&self, owner: Option<&str>, name: &str) -> Result<bool> {
        let statement = "DELETE FROM apps WHERE owner = $1 AND name = $2";
        Ok(self.writing()?.execute(statement, values![owner.unwrap_or_default(), name])? > 0)
    }
}
