//! Which blobs each user has, and which jobs refer to them.

use dandori_model::files::{Hash, Piece};
use dandori_model::{JobId, Moment, RunId, Size};

use super::BlobName;
use crate::sql::{Row, Value, values};
use crate::{Reader, Result, Store};

#[derive(Debug, Clone)]
pub struct BlobRecord {
    pub hash: Hash,
    pub size: Size,
    pub whereat: Whereat,
}

#[derive(Debug, Clone)]
pub enum Whereat {
    File(BlobName),
    Database(Vec<u8>),
}

pub struct StoredResult {
    pub task: u32,
    pub manifest: BlobRecord,
}

const COLUMNS: &str = "b.hash, b.size, b.name, b.bytes";

impl<'a> From<&'a Hash> for Value<'a> {
    fn from(hash: &'a Hash) -> Self {
        Self::Bytes(&hash.0)
    }
}

impl Reader {
    pub fn manifest(&self, owner: &str, hash: Hash) -> Result<Option<BlobRecord>> {
        let query =
            format!("SELECT {COLUMNS} FROM blobs b WHERE owner = $1 AND hash = $2 AND is_manifest = 1");
        self.sql.one(&query, values![owner, &hash], |row| self.read_blob(row))
    }

    /// The places of those that are yet to come, or to come again.
    pub fn missing_pieces(&self, owner: &str, manifest: Hash) -> Result<Vec<u32>> {
        let query = "SELECT place FROM manifest_pieces p WHERE owner = $1 AND manifest = $2 AND NOT EXISTS (
            SELECT 1 FROM blobs b WHERE b.owner = p.owner AND b.hash = p.piece AND b.is_damaged = 0
        ) ORDER BY place";
        self.sql.all(query, values![owner, &manifest], |row| row.number())
    }

    pub fn blob(&self, owner: &str, hash: Hash) -> Result<Option<BlobRecord>> {
        let query = format!("SELECT {COLUMNS} FROM blobs b WHERE owner = $1 AND hash = $2");
        self.sql.one(&query, values![owner, &hash], |row| self.read_blob(row))
    }

    pub fn pieces(&self, owner: &str, manifest: Hash, from: u32, count: u32) -> Result<Vec<Piece>> {
        let query = "SELECT b.hash, b.size FROM manifest_pieces p JOIN blobs b ON b.owner = p.owner AND b.hash = p.piece
            WHERE p.owner = $1 AND manifest = $2 AND place >= $3 AND place < $4 ORDER BY place";
        let end = u64::from(from) + u64::from(count);
        self.sql.all(query, values![owner, &manifest, from, end], |row| {
            Ok(Piece { hash: self.read_hash(row)?, size: row.number()? })
        })
    }

    /// The manifest of a job's inputs.
    pub fn inputs(&self, job: JobId) -> Result<Option<BlobRecord>> {
        let query = format!(
            "SELECT {COLUMNS} FROM job_inputs i JOIN blobs b ON b.owner = i.owner AND b.hash = i.manifest WHERE job = $1"
        );
        self.sql.one(&query, values![job], |row| self.read_blob(row))
    }

    /// Among whose blobs it is, if this job of this user has such a manifest.
    pub fn manifest_owner(&self, job: JobId, user: &str, manifest: Hash) -> Result<Option<String>> {
        let query = "SELECT owner FROM job_inputs WHERE job = $1 AND owner = $2 AND manifest = $3
            UNION ALL SELECT owner FROM (
                SELECT owner FROM job_results WHERE job = $1 AND owner = $2 AND manifest = $3 LIMIT 1
            ) AS found
            UNION ALL SELECT owner FROM (
                SELECT owner FROM job_files WHERE job = $1 AND manifest = $3 LIMIT 1
            ) AS held";
        self.sql.one(query, values![job, user, &manifest], |row| row.text().map(String::from))
    }

    /// Whether the owner has this manifest, and all its pieces.
    pub fn is_complete(&self, owner: &str, manifest: Hash) -> Result<bool> {
        Ok(self.manifest(owner, manifest)?.is_some() && self.missing_pieces(owner, manifest)?.is_empty())
    }

    /// The manifests of which a piece was found missing or changed, with their owners.
    pub fn damaged_manifests(&self) -> Result<Vec<(String, Hash)>> {
        let query = "SELECT DISTINCT p.owner, p.manifest FROM blobs b
            JOIN manifest_pieces p ON p.owner = b.owner AND p.piece = b.hash WHERE b.is_damaged = 1";
        self.sql.all(query, &[], |row| Ok((row.text()?.into(), self.read_hash(row)?)))
    }

    /// Of the tasks from `from` on that have ended, and only where the last attempt sent them.
    pub fn results(&self, job: JobId, from: u32, limit: u32) -> Result<Vec<StoredResult>> {
        let query = format!(
            "SELECT r.task, {COLUMNS} FROM job_results r
            JOIN tasks t ON t.job = r.job AND t.task = r.task
            JOIN attempts a ON a.job = r.job AND a.task = r.task AND a.number = t.attempts AND a.run = r.run
            JOIN blobs b ON b.owner = r.owner AND b.hash = r.manifest
            WHERE r.job = $1 AND r.task >= $2 AND t.phase IS NULL ORDER BY r.task LIMIT $3"
        );
        self.sql.all(&query, values![job, from, limit], |row| {
            Ok(StoredResult { task: row.number()?, manifest: self.read_blob(row)? })
        })
    }

    /// Every sound file that the database refers to: its key in the bucket, which is also its path from the folder.
    pub fn blob_keys(&self) -> Result<Vec<String>> {
        let query = "SELECT name FROM blobs WHERE name IS NOT NULL AND is_damaged = 0";
        self.sql.all(query, &[], |row| Ok(BlobName(row.text()?.into()).key()))
    }

    pub(crate) fn read_hash(&self, row: &mut Row<'_>) -> Result<Hash> {
        row.bytes()?.try_into().map(Hash).map_err(|_| self.sql.damaged("a file's hash is cut short"))
    }

    fn read_blob(&self, row: &mut Row<'_>) -> Result<BlobRecord> {
        let (hash, size) = (self.read_hash(row)?, row.number()?);
        let whereat = match row.optional(Row::text)? {
            Some(name) => Whereat::File(BlobName(name.into())),
            None => Whereat::Database(row.bytes()?.into()),
        };
        Ok(BlobRecord { hash, size, whereat })
    }
}

impl Store {
    /// Comes before the file is written. Unless its blob has been added by `due`, the file is deleted.
    pub fn expect_blob(&self, name: &BlobName, due: Moment) -> Result<()> {
        self.writing()?.execute("INSERT INTO blob_trash VALUES ($1, $2)", values![&*name.0, due]).map(drop)
    }

    /// For a file that was expected. If its blob has been added, this does nothing.
    pub fn give_up_blob(&self, name: &BlobName) -> Result<()> {
        self.writing()?.execute("UPDATE blob_trash SET due = 0 WHERE name = $1", values![&*name.0]).map(drop)
    }

    /// It is kept for as long as a manifest lists it. Says whether one does.
    pub fn add_piece(&self, owner: &str, piece: &BlobRecord) -> Result<bool> {
        self.put_blob(owner, piece, false, Moment::from_micros(0))?;
        let query = "SELECT place FROM manifest_pieces WHERE owner = $1 AND piece = $2 LIMIT 1";
        Ok(self.sql.one(query, values![owner, &piece.hash], |row| row.number::<u32>())?.is_some())
    }

    /// It is kept until `until`, and then for as long as a job or a workspace refers to it.
    pub fn add_manifest(
        &self,
        owner: &str,
        manifest: &BlobRecord,
        pieces: &[Piece],
        until: Moment,
    ) -> Result<()> {
        if !self.put_blob(owner, manifest, true, until)? {
            return Ok(());
        }
        let mut rows = self.writing()?.insert("manifest_pieces", "ON CONFLICT DO NOTHING");
        for (place, piece) in (0_u32..).zip(pieces) {
            rows.add(values![owner, &manifest.hash, place, &piece.hash])?;
        }
        rows.finish()
    }

    /// Keeps a blob until `until` at least. Says whether there is one.
    pub fn renew_blob(&self, owner: &str, hash: Hash, until: Moment) -> Result<bool> {
        let statement = "UPDATE blobs SET review = $1 WHERE owner = $2 AND hash = $3";
        Ok(self.writing()?.execute(statement, values![until, owner, &hash])? > 0)
    }

    /// Says whether it is new. A file that may be being read stays, unless it is damaged.
    fn put_blob(&self, owner: &str, blob: &BlobRecord, is_manifest: bool, until: Moment) -> Result<bool> {
        let sql = self.writing()?;
        let (name, bytes) = match &blob.whereat {
            Whereat::File(name) => (Some(&*name.0), None),
            Whereat::Database(bytes) => (None, Some(&bytes[..])),
        };
        let renew = "UPDATE blobs SET review = $1 WHERE owner = $2 AND hash = $3 AND is_damaged = 0";
        if let Some(name) = name
            && sql.execute(renew, values![until, owner, &blob.hash])? > 0
        {
            return sql
                .execute("UPDATE blob_trash SET due = 0 WHERE name = $1", values![name])
                .map(|_| false);
        }
        let is_new = !self.delete_blob(owner, blob.hash)?;
        let row = values![owner, &blob.hash, blob.size, u32::from(is_manifest), name, bytes, until];
        sql.execute("INSERT INTO blobs VALUES ($1, $2, $3, $4, $5, $6, 0, $7)", row)?;
        if let Some(name) = name {
            sql.execute("DELETE FROM blob_trash WHERE name = $1", values![name])?;
        }
        Ok(is_new)
    }

    /// Its file is left to the sweep. Says whether there was such a blob.
    pub(super) fn delete_blob(&self, owner: &str, hash: Hash) -> Result<bool> {
        let (sql, statement) =
            (self.writing()?, "DELETE FROM blobs WHERE owner = $1 AND hash = $2 RETURNING name");
        let found =
            sql.one(statement, values![owner, &hash], |row| Ok(row.optional(Row::text)?.map(String::from)))?;
        if let Some(Some(name)) = &found {
            sql.execute("INSERT INTO blob_trash VALUES ($1, 0) ON CONFLICT DO NOTHING", values![&**name])?;
        }
        Ok(found.is_some())
    }

    pub fn mark_damaged(&self, owner: &str, hash: Hash, name: &BlobName) -> Result<()> {
        let statement = "UPDATE blobs SET is_damaged = 1 WHERE owner = $1 AND hash = $2 AND name = $3";
        self.writing()?.execute(statement, values![owner, &hash, &*name.0]).map(drop)
    }

    pub fn add_inputs(&self, job: JobId, owner: &str, manifest: Hash) -> Result<()> {
        let statement = "INSERT INTO job_inputs VALUES ($1, $2, $3)";
        self.writing()?.execute(statement, values![job, owner, &manifest]).map(drop)
    }

    /// In place of those of any earlier run of the task.
    pub fn set_results(&self, job: JobId, task: u32, run: RunId, owner: &str, manifest: Hash) -> Result<()> {
        let sql = self.writing()?;
        let release = "UPDATE blobs SET review = 0
            WHERE owner = $1 AND hash IN (SELECT manifest FROM job_results WHERE job = $2 AND task = $3)";
        sql.execute(release, values![owner, job, task])?;
        let statement = "INSERT INTO job_results VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT (job, task) DO UPDATE SET run = excluded.run, manifest = excluded.manifest";
        sql.execute(statement, values![job, task, run, owner, &manifest]).map(drop)
    }
}
