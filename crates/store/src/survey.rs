//! Answers to the survey, the model fitted to them, and ratings of advice.

use dandori_model::advice::{Answers, RATINGS, RatedJob, SiteModel};
use dandori_model::{JobId, Moment};
use serde::{Deserialize, Serialize};

use crate::sql::{Row, values};
use crate::{Reader, Result, Store};

const FIT: &str = "fit";
/// Begins the key of an imported row, and no user's name.
const IMPORTED: &str = "#";

/// It differs after any change to the answers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Edition {
    pub respondents: u64,
    latest: Option<Moment>,
}

/// A stored format: a new field needs a default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FitRecord {
    /// Of the answers that it was fitted to. Null before the first fit.
    pub edition: Option<Edition>,
    pub model: Option<SiteModel>,
    /// Why there is no model.
    pub problem: Option<String>,
}

impl Reader {
    pub fn answers_of(&self, user: &str) -> Result<Option<Answers>> {
        self.sql.one("SELECT record FROM answers WHERE respondent = $1", values![user], |row| row.json())
    }

    pub fn all_answers(&self) -> Result<Vec<Answers>> {
        self.sql.all("SELECT record FROM answers ORDER BY respondent", &[], |row| row.json())
    }

    pub fn survey_edition(&self) -> Result<Edition> {
        let found = self.sql.one("SELECT count(*), max(at) FROM answers", &[], |row| {
            Ok(Edition { respondents: row.number()?, latest: row.optional(Row::number)? })
        });
        Ok(found?.unwrap_or_default())
    }

    pub fn survey_fit(&self) -> Result<FitRecord> {
        let found = self.sql.one("SELECT record FROM survey WHERE name = $1", values![FIT], |row| row.json());
        Ok(found?.unwrap_or_default())
    }

    pub fn rating(&self, job: JobId) -> Result<Option<RatedJob>> {
        self.sql.one("SELECT record FROM ratings WHERE job = $1", values![job], |row| row.json())
    }

    /// The latest first.
    pub fn ratings(&self) -> Result<Vec<RatedJob>> {
        self.sql.all("SELECT record FROM ratings ORDER BY at DESC, job DESC", &[], |row| row.json())
    }

    /// Those of these keys that have been imported.
    pub fn count_imported(&self, keys: &[String]) -> Result<usize> {
        let query = "SELECT respondent FROM answers WHERE substr(respondent, 1, 1) = $1";
        let known = self.sql.all(query, values![IMPORTED], |row| row.text().map(String::from))?;
        let known: std::collections::BTreeSet<_> =
            known.iter().filter_map(|it| it.strip_prefix(IMPORTED)).collect();
        Ok(keys.iter().filter(|key| known.contains(key.as_str())).count())
    }
}

impl Store {
    pub fn put_answers(&self, now: Moment, user: &str, answers: &Answers) -> Result<()> {
        let statement = "INSERT INTO answers VALUES ($1, $2, $3) \
                         ON CONFLICT (respondent) DO UPDATE SET at = excluded.at, record = excluded.record";
        self.writing()?.send(statement, values![user, now, &*self.sql.json(answers)?])
    }

    /// A key that is known changes nothing.
    pub fn import_answers<'a>(
        &self,
        now: Moment,
        keyed: impl Iterator<Item = (&'a String, &'a Answers)>,
    ) -> Result<()> {
        let mut rows = self.writing()?.insert("answers", "ON CONFLICT DO NOTHING");
        for (key, answers) in keyed {
            rows.add(values![&*format!("{IMPORTED}{key}"), now, &*self.sql.json(answers)?])?;
        }
        rows.finish()
    }

    /// Returns how many respondents that was, as does the next.
    pub fn forget_answers(&self, user: &str) -> Result<usize> {
        self.writing()?.execute("DELETE FROM answers WHERE respondent = $1", values![user])
    }

    pub fn forget_imported_answers(&self) -> Result<usize> {
        self.writing()?.execute("DELETE FROM answers WHERE substr(respondent, 1, 1) = $1", values![IMPORTED])
    }

    pub fn put_survey_fit(&self, fit: &FitRecord) -> Result<()> {
        let statement =
            "INSERT INTO survey VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET record = excluded.record";
        self.writing()?.send(statement, values![FIT, &*self.sql.json(fit)?])
    }

    /// The oldest makes way for it.
    pub fn put_rating(&self, rated: &RatedJob) -> Result<()> {
        let sql = self.writing()?;
        let statement = "INSERT INTO ratings VALUES ($1, $2, $3) \
                         ON CONFLICT (job) DO UPDATE SET at = excluded.at, record = excluded.record";
        sql.send(statement, values![rated.job, rated.at, &*sql.json(rated)?])?;
        let oldest = "DELETE FROM ratings WHERE job NOT IN (SELECT job FROM ratings ORDER BY at DESC, job DESC LIMIT $1)";
        sql.send(oldest, values![RATINGS])
    }
}
