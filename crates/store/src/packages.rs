//! Locked environments, the images that nodes keep, and how long builds took.

use dandori_model::JobId;
use dandori_model::files::Hash;
use dandori_model::learn::Speed;
use dandori_model::packages::{Image, Lock, PastBuild, Wish};
use serde::{Deserialize, Serialize};

use crate::sql::{digest, values};
use crate::{Reader, Result, Store};

/// Of one user, from which images are planned.
const REQUESTS: u32 = 300;
const BUILDS: u64 = 5000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BuildRecord {
    pub past: PastBuild,
    /// Of its node, at the time.
    pub speed: Option<Speed>,
}

pub struct HeldImages {
    pub user: String,
    pub node: String,
    pub images: Vec<Image>,
}

/// The order in which packages are named changes nothing, and that of channels does.
fn digest_of(wish: &Wish, platform: &str) -> Vec<u8> {
    let mut specs = wish.specs.clone();
    specs.sort();
    specs.dedup();
    digest([platform, &wish.channels.join("\n"), &specs.join("\n")].join("\0").as_bytes()).to_vec()
}

impl Reader {
    pub fn lock_by_id(&self, id: Hash) -> Result<Option<Lock>> {
        self.sql.one("SELECT record FROM locks WHERE id = $1", values![&id], |row| row.json())
    }

    /// What the user's same request was last solved to.
    pub fn solved(&self, user: &str, wish: &Wish, platform: &str) -> Result<Option<Lock>> {
        let query =
            "SELECT locks.record FROM wishes JOIN locks ON id = solved WHERE owner = $1 AND digest = $2";
        self.sql.one(query, values![user, &digest_of(wish, platform)[..]], |row| row.json())
    }

    /// Each with its lock.
    pub fn wishes(&self, user: &str) -> Result<Vec<Wish>> {
        self.sql.all("SELECT record FROM wishes WHERE owner = $1", values![user], |row| row.json())
    }

    /// The locks of the user's latest jobs, the oldest first.
    pub fn package_requests(&self, user: &str) -> Result<Vec<Hash>> {
        let query = "SELECT solved FROM package_requests WHERE owner = $1 ORDER BY job";
        self.sql.all(query, values![user], |row| self.read_hash(row))
    }

    /// Of one user, or of all.
    pub fn images(&self, user: Option<&str>) -> Result<Vec<HeldImages>> {
        let read = |row: &mut crate::sql::Row<'_>| {
            Ok(HeldImages { user: row.text()?.into(), node: row.text()?.into(), images: row.json()? })
        };
        match user {
            Some(user) => self.sql.all(
                "SELECT owner, node, record FROM images WHERE owner = $1 ORDER BY node",
                values![user],
                read,
            ),
            None => self.sql.all("SELECT owner, node, record FROM images ORDER BY owner, node", &[], read),
        }
    }

    /// The latest first, of those that installed at least so many packages.
    pub fn builds(&self, installed: u32, limit: u32) -> Result<Vec<BuildRecord>> {
        let query = "SELECT record FROM builds WHERE installed >= $1 ORDER BY id DESC LIMIT $2";
        self.sql.all(query, values![installed, limit], |row| row.json())
    }

    pub fn has_built(&self, job: JobId, node: &str) -> Result<bool> {
        let query = "SELECT id FROM builds WHERE job = $1 AND node = $2 LIMIT 1";
        Ok(self.sql.one(query, values![job, node], |row| row.number::<u64>())?.is_some())
    }
}

impl Store {
    pub fn add_lock(&self, user: &str, wish: &Wish, lock: &Lock) -> Result<()> {
        let sql = self.writing()?;
        let statement = "INSERT INTO locks VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET record = $2";
        sql.execute(statement, values![&lock.id, &*sql.json(lock)?])?;
        let record = sql.json(&Wish { lock: Some(lock.id), solve_again: false, ..wish.clone() })?;
        let statement = "INSERT INTO wishes VALUES ($1, $2, $3, $4) \
             ON CONFLICT (owner, digest) DO UPDATE SET solved = $3, record = $4";
        sql.execute(statement, values![user, &digest_of(wish, &lock.platform)[..], &lock.id, &*record])
            .map(drop)
    }

    pub fn add_package_request(&self, user: &str, job: JobId, lock: Hash) -> Result<()> {
        let sql = self.writing()?;
        sql.send("INSERT INTO package_requests VALUES ($1, $2, $3)", values![user, job, &lock])?;
        let statement = "DELETE FROM package_requests WHERE owner = $1 AND job <= \
             (SELECT job FROM package_requests WHERE owner = $1 ORDER BY job DESC LIMIT 1 OFFSET $2)";
        sql.send(statement, values![user, REQUESTS])
    }

    /// `images` are all that its user now has on its node.
    pub fn add_build(&self, build: &BuildRecord, images: &[Image]) -> Result<()> {
        let (sql, PastBuild { job, node, user, .. }) = (self.writing()?, &build.past);
        let statement =
            "INSERT INTO images VALUES ($1, $2, $3) ON CONFLICT (owner, node) DO UPDATE SET record = $3";
        sql.execute(statement, values![&**user, &**node, &*sql.json(&images)?])?;
        let statement =
            "INSERT INTO builds (job, node, installed, record) VALUES ($1, $2, $3, $4) RETURNING id";
        let record = sql.json(build)?;
        let row = values![*job, &**node, build.past.build.installed, &*record];
        let id: Option<u64> = sql.one(statement, row, |row| row.number())?;
        sql.send("DELETE FROM builds WHERE id <= $1", values![id.unwrap_or(0).saturating_sub(BUILDS)])
    }
}
