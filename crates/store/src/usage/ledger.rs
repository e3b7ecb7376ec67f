//! Writing and reading the ledger.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use dandori_model::{JobId, Moment, Size, Span};
use tokio::sync::Notify;

use super::packing::{Packer, Unpacker};
use super::{Ledger, Level, Outcome, Place, Ran, Shift, Used};
use crate::sql::{Row, values};
use crate::{Reader, Result, Store};

/// The first number of each row.
const FORMAT: u8 = 1;
/// A report adds fewer entries up by itself in no time, so they are worth no commit.
const WORTH_FOLDING: usize = 200;
const PAGE: u32 = 100;

/// Tells when there is enough to fold.
#[derive(Default)]
pub(crate) struct Backlog {
    entries: Cell<usize>,
    bell: Arc<Notify>,
}

impl Store {
    /// Is told whenever the ledger has grown by enough to be folded.
    pub fn usage_bell(&self) -> Arc<Notify> {
        Arc::clone(&self.backlog.bell)
    }

    pub(crate) fn book(&self, ledger: &Ledger) -> Result<()> {
        if ledger.entries() == 0 {
            return Ok(());
        }
        let (sql, submitted) = (self.writing()?, ledger.runs.iter().map(|ran| ran.submitted).min());
        let statement = "INSERT INTO usage_ledger (booked, submitted, bytes) VALUES ($1, $2, $3)";
        sql.send(statement, values![ledger.at, submitted, &ledger.pack()[..]])?;
        for Shift { level, to, .. } in &ledger.shifts {
            let level = &*sql.json(level)?;
            let set = "INSERT INTO usage_levels VALUES ($1, $2) ON CONFLICT (level) DO UPDATE SET amount = excluded.amount";
            match *to {
                0 => sql.send("DELETE FROM usage_levels WHERE level = $1", values![level])?,
                to => sql.send(set, values![level, to])?,
            }
        }
        let Backlog { entries, bell } = &self.backlog;
        entries.set(entries.get() + ledger.entries());
        if entries.get() >= WORTH_FOLDING {
            entries.set(0);
            bell.notify_one();
        }
        Ok(())
    }
}

impl Reader {
    pub(crate) fn levels(&self) -> Result<BTreeMap<Level, u64>> {
        let all = self
            .sql
            .all("SELECT level, amount FROM usage_levels", &[], |row| Ok((row.json()?, row.number()?)));
        Ok(all?.into_iter().collect())
    }

    /// The place of the ledger's last row.
    pub fn ledger_end(&self) -> Result<u64> {
        let last =
            self.sql.one("SELECT MAX(place) FROM usage_ledger", &[], |row| row.optional(Row::number))?;
        Ok(last.flatten().unwrap_or(0))
    }

    pub(super) fn first_booked(&self) -> Result<Option<Moment>> {
        self.sql.one("SELECT booked FROM usage_ledger ORDER BY place LIMIT 1", &[], |row| row.number())
    }

    /// The rows after one place and up to another, or as many as make up `budget` entries. With them comes the place
    /// that was reached.
    pub(super) fn ledger(&self, mut after: u64, end: u64, budget: usize) -> Result<(Vec<Ledger>, u64)> {
        let query = "SELECT place, booked, bytes FROM usage_ledger WHERE place > $1 AND place <= $2 ORDER BY place LIMIT $3";
        let (mut rows, mut entries) = (Vec::new(), 0);
        while after < end && entries < budget {
            let before = rows.len();
            self.sql.each(query, values![after, end, PAGE], |row| {
                if entries < budget {
                    after = row.number()?;
                    let ledger = read(row)?;
                    entries += ledger.entries();
                    rows.push(ledger);
                }
                Ok(())
            })?;
            if rows.len() == before {
                after = end;
            }
        }
        Ok((rows, after))
    }

    /// The ended attempts of the jobs that were submitted in a period, in that order. Of more than `limit`, the last.
    pub fn runs_between(&self, from: Moment, to: Moment, limit: usize) -> Result<Vec<Ran>> {
        let mut found = BTreeMap::new();
        self.back_through_runs(to, |ledger| {
            let at = ledger.at;
            for ran in ledger.runs.into_iter().filter(|ran| (from..to).contains(&ran.submitted)) {
                found.insert((ran.submitted, ran.job, ran.task, ran.attempt), ran);
                if found.len() > limit {
                    found.pop_first();
                }
            }
            // Nothing is booked before it is submitted.
            let earliest = found.first_key_value().filter(|_| found.len() == limit).map(|(key, _)| key.0);
            at >= earliest.unwrap_or(from)
        })?;
        Ok(found.into_values().collect())
    }

    /// The attempts that ended last, the latest first.
    pub fn last_runs(&self, limit: usize) -> Result<Vec<Ran>> {
        let mut found = Vec::new();
        self.back_through_runs(Moment::NEVER, |ledger| {
            found.extend(ledger.runs.into_iter().rev());
            found.len() < limit
        })?;
        found.truncate(limit);
        Ok(found)
    }

    /// Visits the rows that have a run submitted before `to`, for as long as `visit` says to go on.
    fn back_through_runs(&self, to: Moment, mut visit: impl FnMut(Ledger) -> bool) -> Result<()> {
        let query = "SELECT place, booked, bytes FROM usage_ledger WHERE place < $1 AND submitted < $2 ORDER BY place DESC LIMIT $3";
        let (mut before, mut goes_on) = (u64::MAX, true);
        while goes_on {
            let page = before;
            self.sql.each(query, values![page, to, PAGE], |row| {
                before = row.number()?;
                goes_on = goes_on && visit(read(row)?);
                Ok(())
            })?;
            goes_on &= before != page;
        }
        Ok(())
    }
}

/// One garbled row must not put an end to all accounting.
fn read(row: &mut Row<'_>) -> Result<Ledger> {
    let at = row.number()?;
    Ok(Ledger::unpack(at, row.bytes()?).unwrap_or_else(|| {
        log::warn!("the usage that was booked at {at} is garbled, and is left out");
        Ledger { at, ..Ledger::default() }
    }))
}

impl Ledger {
    fn entries(&self) -> usize {
        self.runs.len() + self.shifts.len()
    }

    pub(super) fn pack(&self) -> Vec<u8> {
        let mut bytes = Packer::default();
        bytes.number(FORMAT);
        bytes.count(self.runs.len());
        for (place, ran) in self.runs.iter().enumerate() {
            let terms = |ran: &Ran| (ran.job, ran.max_running);
            let is_alike = place > 0 && terms(&self.runs[place - 1]) == terms(ran);
            bytes.number(is_alike);
            if !is_alike {
                ran.pack_job(&mut bytes);
            }
            ran.pack_attempt(&mut bytes);
        }
        bytes.count(self.shifts.len());
        for Shift { level, from, to } in &self.shifts {
            let (kind, name, user) = match level {
                Level::Cores(node) => (0, node, ""),
                Level::Seats(license) => (1, license, ""),
                Level::Taken(license) => (2, license, ""),
                Level::Full(license) => (3, license, ""),
                Level::Starved { license, user } => (4, license, &**user),
                Level::Draw(node) => (5, node, ""),
                Level::Saving(node) => (6, node, ""),
                Level::Rent(node) => (7, node, ""),
            };
            [kind, *from, *to].into_iter().for_each(|number| bytes.number(number));
            bytes.text(name);
            bytes.text(user);
        }
        bytes.0
    }

    pub(super) fn unpack(at: Moment, bytes: &[u8]) -> Option<Self> {
        let (bytes, mut job) = (&mut Unpacker(bytes), Ran::default());
        bytes.number().filter(|&format: &u8| format == FORMAT)?;
        let runs = bytes.list(|bytes| {
            if !bytes.flag()? {
                job = Ran::unpack_job(bytes)?;
            }
            job.clone().unpack_attempt(bytes)
        })?;
        let shifts = bytes.list(|bytes| {
            let (kind, from, to): (u8, _, _) = (bytes.number()?, bytes.number()?, bytes.number()?);
            let level = match (kind, bytes.text()?, bytes.text()?) {
                (0, node, _) => Level::Cores(node),
                (1, license, _) => Level::Seats(license),
                (2, license, _) => Level::Taken(license),
                (3, license, _) => Level::Full(license),
                (4, license, user) => Level::Starved { license, user },
                (5, node, _) => Level::Draw(node),
                (6, node, _) => Level::Saving(node),
                (7, node, _) => Level::Rent(node),
                _ => return None,
            };
            Some(Shift { level, from, to })
        })?;
        Some(Self { at, runs, shifts })
    }
}

impl Ran {
    fn pack_job(&self, bytes: &mut Packer) {
        bytes.number(self.job.0);
        bytes.text(&self.user);
        bytes.text(self.project.as_deref().unwrap_or_default());
        bytes.text(&self.app);
        bytes.number(self.is_array);
        bytes.optional(self.max_running);
        bytes.number(self.exclusive);
        bytes.count(self.licenses.len());
        for (name, &seats) in &self.licenses {
            bytes.text(name);
            bytes.number(seats);
        }
        bytes.number(self.submitted.as_micros());
    }

    fn unpack_job(bytes: &mut Unpacker) -> Option<Self> {
        Some(Self {
            job: JobId(bytes.number()?),
            user: bytes.text()?,
            project: Some(bytes.text()?).filter(|name| !name.is_empty()),
            app: bytes.text()?,
            is_array: bytes.flag()?,
            max_running: bytes.optional()?,
            exclusive: bytes.flag()?,
            licenses: bytes.list(|bytes| Some((bytes.text()?, bytes.number()?)))?,
            submitted: Moment::from_micros(bytes.number()?),
            ..Self::default()
        })
    }

    fn pack_attempt(&self, bytes: &mut Packer) {
        for step in [self.ready - self.submitted, self.started - self.ready, self.ended - self.started] {
            bytes.number(step.as_micros());
        }
        [self.task, self.attempt, self.outcome as u32].into_iter().for_each(|number| bytes.number(number));
        bytes.count(self.places.len());
        for place in &self.places {
            bytes.text(&place.node);
            [place.cpus.into(), place.memory.0, place.gpu_parts.into()]
                .into_iter()
                .for_each(|it| bytes.number(it));
        }
        bytes.optional(self.time_limit.map(Span::as_micros));
        bytes.optional(self.used.map(|used| used.seconds.as_micros()));
        if let Some(used) = self.used {
            bytes.number(used.cpu.as_micros());
            bytes.number(used.peak_memory.0);
        }
    }

    fn unpack_attempt(self, bytes: &mut Unpacker) -> Option<Self> {
        let ready = self.submitted + Span::micros(bytes.number()?);
        let started = ready + Span::micros(bytes.number()?);
        Some(Self {
            ready,
            started,
            ended: started + Span::micros(bytes.number()?),
            task: bytes.number()?,
            attempt: bytes.number()?,
            outcome: *[Outcome::Neither, Outcome::Succeeded, Outcome::Failed]
                .get(bytes.number::<usize>()?)?,
            places: bytes.list(|bytes| {
                let (node, cpus) = (bytes.text()?, bytes.number()?);
                Some(Place { node, cpus, memory: Size(bytes.number()?), gpu_parts: bytes.number()? })
            })?,
            time_limit: bytes.optional()?.map(Span::micros),
            used: match bytes.optional()?.map(Span::micros) {
                Some(seconds) => Some(Used {
                    seconds,
                    cpu: Span::micros(bytes.number()?),
                    peak_memory: Size(bytes.number()?),
                }),
                None => None,
            },
            ..self
        })
    }
}
