//! Opening, loading and committing.

use std::fs::{DirBuilder, File};
use std::io::{self, BufReader};
use std::ops::Deref;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use dandori_model::{NodeId, counted};

use crate::mark::{Mark, MarkFile};
pub use crate::sql::{Candidate, Database, Lease, PostgresUrl};
use crate::sql::{Sql, values};
use crate::usage::Backlog;
use crate::{Changes, Counters, Error, NodeRecord, Reserve, Result, Unfinished};

pub(crate) const DATABASE: &str = "dandori.db";

/// What makes this cluster this one.
#[derive(Clone)]
pub struct Cluster {
    pub id: String,
    pub signing_key: [u8; 32],
}

pub struct Reader {
    pub(crate) sql: Sql,
}

impl Reader {
    /// The folder must be one that a [`Store`] has opened.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::connect(&Database::Sqlite(folder.into()))
    }

    pub fn connect(database: &Database) -> Result<Self> {
        let sql = database.connect()?;
        for pragma in ["PRAGMA query_only = ON", "PRAGMA cache_size = -1000"] {
            sql.pragma(pragma, |_| Ok(()))?;
        }
        Ok(Self { sql })
    }

    /// For the server that has the lease.
    pub fn under(lease: &Lease) -> Result<Self> {
        Ok(Self { sql: Sql::under(lease)? })
    }

    /// One that is not will never work again.
    pub fn is_connected(&self) -> bool {
        self.sql.is_connected()
    }

    /// Runs queries that all see the same commit.
    pub fn snapshot<T, E: From<Error>>(
        &self,
        read: impl FnOnce(&Self) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        self.sql.begin_snapshot()?;
        let outcome = read(self);
        self.sql.rollback()?;
        outcome
    }

    pub fn cluster(&self) -> Result<Cluster> {
        let found = self.sql.one("SELECT id, signing_key FROM cluster", &[], |row| {
            let id = row.text()?.into();
            Ok(row.bytes()?.try_into().ok().map(|signing_key| Cluster { id, signing_key }))
        })?;
        found.flatten().ok_or_else(|| self.sql.damaged("the cluster's own record is missing"))
    }

    /// The key and certificate that the cluster made for itself, as PEM.
    pub fn certificate(&self) -> Result<Option<String>> {
        self.sql.one("SELECT pem FROM certificate", &[], |row| row.text().map(String::from))
    }

    pub fn node_name(&self, node: NodeId) -> Result<Option<String>> {
        self.sql.one("SELECT record FROM nodes WHERE id = $1", values![node], |row| {
            Ok(row.json::<NodeRecord>()?.name)
        })
    }

    /// `None` if no cluster has been made in the database.
    fn mark_if_made(&self) -> Result<Option<Mark>> {
        if self.sql.format()? == 0 { Ok(None) } else { self.mark() }
    }

    pub(crate) fn mark(&self) -> Result<Option<Mark>> {
        self.sql.one("SELECT commits, next_job, next_run FROM cluster", &[], |row| {
            Ok(Mark {
                commits: row.number()?,
                counters: Counters { next_job: row.number()?, next_run: row.number()? },
            })
        })
    }
}

/// The one writer. Through it, queries also see what is not yet committed.
pub struct Store {
    reader: Reader,
    role: Role,
    mark: Mark,
    pub reserve: Reserve,
    pub(crate) backlog: Backlog,
}

enum Role {
    /// Of an SQLite file.
    Owner {
        epoch: u64,
        mark_file: MarkFile,
    },
    Leader {
        epoch: u64,
        lease: Lease,
    },
    /// Beside the leader.
    Guest,
}

impl Deref for Store {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

impl Store {
    fn new(reader: Reader, role: Role, mark: Mark, reserve: Reserve) -> Self {
        Self { reader, role, mark, reserve, backlog: Backlog::default() }
    }

    /// Checks the database and takes it over from any other server. If there is none, one is made for `new`.
    pub fn open(folder: &Path, new: &Cluster) -> Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .map_err(|error| Error::io(folder, &error))?;
        read_ahead(&folder.join(DATABASE));
        let store = match Self::take_over(folder, new) {
            Err(Error::Full(_) | Error::Unusable { .. }) if Reserve::new(folder).release() => {
                Self::take_over(folder, new)
            }
            outcome => outcome,
        }?;
        store.reserve.keep();
        Ok(store)
    }

    fn take_over(folder: &Path, new: &Cluster) -> Result<Self> {
        let reader = Reader { sql: Sql::open(&folder.join(DATABASE))? };
        let sql = &reader.sql;
        sql.check()?;
        let found = reader.mark_if_made()?;
        match (Mark::read(folder), found) {
            (Some(_), None) => return Err(sql.damaged("it is missing or empty, though it has been in use")),
            (Some(noted), Some(found)) if noted.commits > found.commits => {
                let lost = counted(noted.commits - found.commits, "commit");
                return Err(sql.damaged(format!("it lacks its last {lost}")));
            }
            _ => {}
        }
        let role = Role::Owner { epoch: begin_epoch(sql, found, new)?, mark_file: MarkFile::open(folder)? };
        Ok(Self::new(reader, role, found.unwrap_or_default(), Reserve::new(folder)))
    }

    /// Takes a PostgreSQL database over. If it is empty, `new` is made in it; without `new`, that is an error.
    /// When the store can go on no longer, it ends the lease.
    pub fn lead(lease: &Lease, new: Option<&Cluster>) -> Result<Self> {
        let reader = Reader { sql: Sql::leading(lease)? };
        let found = reader.mark_if_made()?;
        let cluster = match (found, new) {
            (Some(_), _) => reader.cluster()?,
            (None, Some(new)) => new.clone(),
            (None, None) => return Err(Error::Emptied(lease.url().to_string())),
        };
        let role = Role::Leader { epoch: begin_epoch(&reader.sql, found, &cluster)?, lease: lease.clone() };
        Ok(Self::new(reader, role, found.unwrap_or_default(), Reserve::none()))
    }

    /// For a standby to add its admin's token with, and for nothing that the leader holds in memory. `None` until
    /// the leader has made the cluster.
    pub fn beside(url: &PostgresUrl) -> Result<Option<Self>> {
        let reader = Reader::connect(&Database::Postgres(url.clone()))?;
        Ok(reader.mark_if_made()?.map(|mark| Self::new(reader, Role::Guest, mark, Reserve::none())))
    }

    pub fn set_certificate(&self, pem: &str) -> Result<()> {
        self.writing()?.send("DELETE FROM certificate", &[])?;
        self.sql.send("INSERT INTO certificate VALUES ($1)", values![pem])
    }

    /// Drops what is not committed, and reads what is.
    pub fn load(&mut self) -> Result<Unfinished> {
        self.read_again().inspect_err(|error| self.resign(error))
    }

    fn resign(&self, why: &Error) {
        if let Role::Leader { lease, .. } = &self.role {
            lease.end(why);
        }
    }

    fn read_again(&mut self) -> Result<Unfinished> {
        self.sql.rollback()?;
        self.mark = self.reader.mark()?.unwrap_or_default();
        let jobs = self.unfinished_jobs()?;
        let mut tasks = Vec::new();
        for job in jobs.iter().filter(|job| job.untouched.len() < job.tasks.total()) {
            tasks.extend(self.unfinished_tasks(job.id)?);
        }
        Ok(Unfinished { jobs, tasks, levels: self.levels()?, counters: self.mark.counters, ..self.setup()? })
    }

    pub fn write(&mut self, changes: &Changes) -> Result<()> {
        self.mark.counters = changes.counters;
        if !changes.jobs.is_empty() {
            crate::jobs::put_all(self.writing()?, changes.jobs.values())?;
        }
        self.put_tasks(changes.tasks.values())?;
        self.change_attempts(&changes.attempts)?;
        self.add_lessons(changes)?;
        self.book(&changes.ledger)?;
        self.write_setup(changes)
    }

    /// Returns once all that was written is on disk, and says whether there was anything.
    pub fn commit(&mut self) -> Result<bool> {
        if !self.sql.in_transaction() {
            return Ok(false);
        }
        self.mark.commits += 1;
        if let Role::Owner { epoch, .. } | Role::Leader { epoch, .. } = self.role {
            let Mark { commits, counters } = self.mark;
            let fence = "UPDATE cluster SET commits = $1, next_job = $2, next_run = $3 WHERE epoch = $4";
            if self.sql.execute(fence, values![commits, counters.next_job, counters.next_run, epoch])? == 0 {
                let deposed = Error::Deposed(self.sql.path.clone());
                self.resign(&deposed);
                return Err(deposed);
            }
        }
        self.sql.commit()?;
        if let Role::Owner { mark_file, .. } = &self.role {
            mark_file.write(self.mark);
        }
        Ok(true)
    }

    /// The connection, inside a transaction. After an error, [`Self::load`] must come before any other write.
    pub(crate) fn writing(&self) -> Result<&Sql> {
        if !self.sql.in_transaction() {
            self.sql.begin()?;
        }
        Ok(&self.sql)
    }
}

/// The check visits pages out of order, which takes five times as long from a disk as this and the check together.
/// It must come before the database is opened, since closing a file drops all of the process's locks on it.
fn read_ahead(database: &Path) {
    let _ = File::open(database)
        .and_then(|file| io::copy(&mut BufReader::with_capacity(1 << 16, file), &mut io::sink()));
}

/// From here on, no earlier server can commit.
fn begin_epoch(sql: &Sql, found: Option<Mark>, new: &Cluster) -> Result<u64> {
    sql.prepare_to_write()?;
    if found.is_none() {
        create_cluster(sql, new, Mark::default())?;
    }
    let epoch = sql.one("UPDATE cluster SET epoch = epoch + 1 RETURNING epoch", &[], |row| row.number())?;
    Ok(epoch.unwrap_or_default())
}

pub(crate) fn create_cluster(sql: &Sql, cluster: &Cluster, Mark { commits, counters }: Mark) -> Result<()> {
    let row = values![&*cluster.id, &cluster.signing_key[..], commits, counters.next_job, counters.next_run];
    sql.execute("INSERT INTO cluster VALUES ($1, $2, 0, $3, $4, $5)", row).map(drop)
}
