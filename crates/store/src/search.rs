//! Listing jobs at a cost that does not grow with how many are stored. A list walks the one index that narrows it
//! most, tests the other conditions on the way, and stops after so many jobs.

use dandori_model::policy::DEFAULT_QUEUE;
use dandori_model::{JobId, State};

use crate::jobs::Query;
use crate::sql::{Row, values};
use crate::{JobRecord, Reader, Result, Scan};

/// The most names that are read in place of the jobs that bear them.
const NAMES: u32 = 20_000;
const COLUMNS: &str = "id, owner, is_named, name, state, ended, queue, project, record";

/// The jobs that meet every condition given.
#[derive(Debug, Clone, Default)]
pub struct Search {
    pub user: Option<String>,
    pub name: Option<Name>,
    pub state: Option<State>,
    pub only_unfinished: bool,
    pub queue: Option<String>,
    pub project: Option<String>,
    /// If set, other users' jobs are found by name only where the name was chosen.
    pub stranger: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Name {
    Whole(String),
    /// In lower case.
    Part(String),
}

#[derive(Debug, Default)]
pub struct Found {
    pub jobs: Vec<JobRecord>,
    /// Where to go on, unless there is no more.
    pub next: Option<JobId>,
}

/// One user's jobs of one name, which lie together in `jobs_by_name`.
struct Namesakes {
    owner: String,
    is_named: u32,
    name: String,
}

impl Name {
    fn fits(&self, name: &str) -> bool {
        match self {
            Self::Whole(whole) => name == whole,
            Self::Part(part) => name.to_lowercase().contains(part),
        }
    }
}

impl Search {
    fn sees_name(&self, owner: &str, is_named: u32) -> bool {
        is_named == 1 || self.stranger.as_ref().is_none_or(|stranger| stranger == owner)
    }

    fn is_for_unfinished(&self) -> bool {
        self.state.map_or(self.only_unfinished, |state| !state.is_finished())
    }

    /// Reads [`COLUMNS`] from after the id, up to the record.
    fn takes(&self, row: &mut Row<'_>) -> Result<bool> {
        let (owner, is_named, name, state) = (row.text()?, row.number()?, row.text()?, row.text()?);
        let has_ended = row.optional(Row::number::<u64>)?.is_some();
        let (queue, project) = (row.optional(Row::text)?, row.optional(Row::text)?);
        Ok(self.user.as_ref().is_none_or(|user| user == owner)
            && self.state.is_none_or(|wanted| wanted.as_str() == state)
            && !(self.only_unfinished && has_ended)
            && self.queue.as_ref().is_none_or(|wanted| wanted == queue.unwrap_or(DEFAULT_QUEUE))
            && self.project.as_deref().is_none_or(|wanted| Some(wanted) == project)
            && self.name.as_ref().is_none_or(|it| self.sees_name(owner, is_named) && it.fits(name)))
    }

    /// Has only the conditions of one index, so that neither database chooses another.
    fn walk(&self, scan: Scan) -> Query<'_> {
        let (mut query, mut owner) = (Query::of_all(COLUMNS), "AND owner =");
        match self.state {
            None | Some(State::Queued) if self.is_for_unfinished() => query.text += " AND ended IS NULL",
            None | Some(State::Queued | State::Succeeded) => {}
            Some(state) => {
                query.add("AND state <> 'queued' AND state <> 'succeeded' AND state =", Some(state.as_str()));
                if state == State::Running {
                    // Fewer jobs run than a user may have had.
                    owner = "AND owner || '' =";
                } else {
                    query.text += " AND state <> 'running'";
                }
            }
        }
        query.add(owner, self.user.as_deref());
        query.scan(scan)
    }
}

impl Reader {
    /// Up to `scan.limit` jobs, from among the first `look_at` that its index leads to.
    pub fn search(&self, search: &Search, scan: Scan, look_at: u32) -> Result<Found> {
        let names = self.namesakes(search, NAMES.min(look_at / 2))?;
        let (mut found, mut looked_at) = (Found::default(), 0);
        let mut stretch = Scan { limit: scan.limit.saturating_add(1), ..scan };
        loop {
            let (before, mut last) = (looked_at, None);
            let mut visit = |row: &mut Row<'_>| {
                let id = row.number()?;
                last = Some(id);
                looked_at += 1;
                if found.next.is_some() {
                    return Ok(());
                }
                let is_spent = looked_at > look_at;
                if is_spent || search.takes(row)? {
                    if is_spent || found.jobs.len() == scan.limit as usize {
                        found.next = Some(id);
                    } else {
                        found.jobs.push(row.json()?);
                    }
                }
                Ok(())
            };
            if let Some(names) = &names {
                let query = format!("SELECT {COLUMNS} FROM jobs WHERE id = $1");
                for id in self.ids_of(names, stretch)? {
                    self.sql.each(&query, values![id], &mut visit)?;
                }
            } else {
                let query = search.walk(stretch);
                self.sql.each(&query.text, &query.values, &mut visit)?;
            }
            let goes_on = found.next.is_none() && looked_at - before == stretch.limit;
            let Some(JobId(last)) = last.filter(|_| goes_on) else { return Ok(found) };
            stretch.from = Some(JobId(if scan.newest_first { last - 1 } else { last + 1 }));
            stretch.limit = stretch.limit.saturating_mul(3).min(look_at - looked_at + 1);
        }
    }

    /// The names that fit. `None` if names are no help, or if there are more than `most` to read.
    fn namesakes(&self, search: &Search, most: u32) -> Result<Option<Vec<Namesakes>>> {
        let Some(wanted) = search.name.as_ref().filter(|_| !search.is_for_unfinished()) else {
            return Ok(None);
        };
        let owners = match &search.user {
            Some(user) => vec![user.clone()],
            None => self.sql.all(&distinct("owner", "TRUE", "$1"), values![most + 1], text)?,
        };
        let query = distinct("name", "owner = $1 AND is_named = $2", "$3");
        let (mut found, mut left) = (Vec::new(), most);
        for owner in owners {
            for is_named in [0, 1].into_iter().filter(|&is_named| search.sees_name(&owner, is_named)) {
                let names = match wanted {
                    Name::Whole(name) => vec![name.clone()],
                    Name::Part(_) => self.sql.all(&query, values![&*owner, is_named, left + 1], text)?,
                };
                let Some(rest) = left.checked_sub(names.len().max(1) as u32) else { return Ok(None) };
                left = rest;
                let fitting = names.into_iter().filter(|name| wanted.fits(name));
                found.extend(fitting.map(|name| Namesakes { owner: owner.clone(), is_named, name }));
            }
        }
        Ok(Some(found))
    }

    /// The first ids of all these together.
    fn ids_of(&self, names: &[Namesakes], scan: Scan) -> Result<Vec<JobId>> {
        let mut ids: Vec<JobId> = Vec::new();
        for Namesakes { owner, is_named, name } in names {
            let mut query = Query::of_all("id");
            query.add("AND owner =", Some(&**owner));
            query.add("AND is_named =", Some(*is_named));
            query.add("AND name =", Some(&**name));
            let worst = ids.last().copied().filter(|_| ids.len() == scan.limit as usize);
            query.add(if scan.newest_first { "AND id >" } else { "AND id <" }, worst);
            let query = query.scan(scan);
            ids.extend(self.sql.all(&query.text, &query.values, |row| row.number::<JobId>())?);
            ids.sort_by(|a, b| if scan.newest_first { b.cmp(a) } else { a.cmp(b) });
            ids.truncate(scan.limit as usize);
        }
        Ok(ids)
    }
}

/// `SELECT DISTINCT`, by leaping through an index from each value to the next.
fn distinct(column: &str, condition: &str, limit: &str) -> String {
    let least = format!("SELECT MIN({column}) FROM jobs WHERE {condition}");
    format!(
        "WITH RECURSIVE leaps (word) AS (
            {least} UNION ALL SELECT ({least} AND {column} > word) FROM leaps WHERE word IS NOT NULL
         ) SELECT word FROM leaps WHERE word IS NOT NULL LIMIT {limit}"
    )
}

fn text(row: &mut Row<'_>) -> Result<String> {
    row.text().map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::Sql;

    #[test]
    fn every_walk_follows_its_index_and_sorts_nothing() {
        let sql = Sql::open(":memory:".as_ref()).unwrap();
        sql.prepare_to_write().unwrap();
        for (user, state, index) in [
            (None, None, "INTEGER PRIMARY KEY"),
            (Some("ann"), None, "jobs_by_owner "),
            (None, Some(State::Queued), "jobs_by_end"),
            (Some("ann"), Some(State::Queued), "jobs_unfinished"),
            (None, Some(State::Running), "jobs_by_state"),
            (Some("ann"), Some(State::Running), "jobs_by_state"),
            (None, Some(State::Failed), "jobs_by_state"),
            (Some("ann"), Some(State::Held), "jobs_by_owner_and_state"),
        ] {
            let search = Search { user: user.map(String::from), state, ..Search::default() };
            let query = search.walk(Scan { from: Some(JobId(9)), newest_first: true, limit: 5 });
            let plan = sql.all(&format!("EXPLAIN QUERY PLAN {}", query.text), &query.values, |row| {
                Ok(format!("{:?}", row.all()?))
            });
            let plan = plan.unwrap();
            assert!(matches!(&plan[..], [step] if step.contains(index)), "{search:?}: {plan:?}");
        }
    }
}
