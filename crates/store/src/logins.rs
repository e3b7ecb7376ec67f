//! Passwords. Sessions and login links are kinds of token.

use dandori_model::Moment;
use dandori_model::logins::Password;

use crate::sql::values;
use crate::{Reader, Result, Store};

impl Reader {
    /// A user's password and its hash, unless it has expired.
    pub fn password(&self, user: &str, now: Moment) -> Result<Option<(Password, String)>> {
        let query = "SELECT record, hash FROM passwords WHERE name = $1";
        let found = self.sql.one(query, values![user], |row| Ok((row.json()?, row.text()?.to_owned())))?;
        Ok(found.filter(|(password, _)| is_in_force(password, now)))
    }

    /// The unexpired ones.
    pub fn passwords(&self, now: Moment) -> Result<Vec<Password>> {
        let all = self.sql.all("SELECT record FROM passwords ORDER BY name", &[], |row| row.json())?;
        Ok(all.into_iter().filter(|password| is_in_force(password, now)).collect())
    }
}

fn is_in_force(password: &Password, now: Moment) -> bool {
    password.expires.is_none_or(|expires| expires >= now)
}

impl Store {
    pub fn put_password(&self, password: &Password, hash: &str) -> Result<()> {
        let statement = "INSERT INTO passwords VALUES ($1, $2, $3)
            ON CONFLICT (name) DO UPDATE SET hash = excluded.hash, record = excluded.record";
        let record = self.sql.json(password)?;
        self.writing()?.execute(statement, values![&*password.user, hash, &*record]).map(drop)
    }

    pub fn remove_password(&self, user: &str) -> Result<()> {
        self.writing()?.execute("DELETE FROM passwords WHERE name = $1", values![user]).map(drop)
    }
}
