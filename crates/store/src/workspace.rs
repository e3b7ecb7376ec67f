//! The tree of each user's files, whose contents are blobs. A folder counts all that is beneath it, so neither its
//! size, nor moving or deleting it, takes longer for a large one.

use dandori_model::files::Hash;
use dandori_model::workspace::{Item, Place, Quota};
use dandori_model::{Moment, Size};

use crate::sql::{Row, Value, values};
use crate::{Reader, Result, Store};

const COLUMNS: &str = "id, name, size, entries, mode, modified, manifest";
const TOPS: Value<'_> = Value::Integer(-1);
const FOLDER_MODE: u32 = 0o755;
/// Deleted entries in one step of the sweep, which holds up everything else.
const STEP: u32 = 200;

#[derive(Debug, Clone)]
pub struct EntryRecord {
    id: u64,
    pub item: Item,
}

fn folder(name: &str, modified: Moment) -> Item {
    Item {
        name: name.into(),
        is_folder: true,
        size: Size::ZERO,
        entries: 0,
        mode: FOLDER_MODE,
        modified,
        version: None,
    }
}

impl Reader {
    /// The top, and then the entry of each name in the path, for as long as there is one.
    fn trail(&self, owner: &str, path: &Place) -> Result<Vec<EntryRecord>> {
        let query = format!(
            "SELECT {COLUMNS} FROM workspace_entries WHERE parent = $1 AND is_file IN (0, 1) AND name = $2"
        );
        let (mut trail, mut parent) = (Vec::new(), TOPS);
        for name in std::iter::once(owner).chain(path.names()) {
            let Some(entry) = self.sql.one(&query, values![parent, name], |row| self.read_entry(row))? else {
                break;
            };
            parent = entry.id.into();
            trail.push(entry);
        }
        Ok(trail)
    }

    /// The last entry on the way to `path` that exists, and how many of the names do not.
    pub fn nearest_entry(&self, owner: &str, path: &Place) -> Result<(EntryRecord, usize)> {
        let mut trail = self.trail(owner, path)?;
        let missing = path.names().count() + 1 - trail.len().max(1);
        // No entry has this id, or this parent.
        let unused_top = || EntryRecord { id: 0, item: folder(owner, Moment::from_micros(0)) };
        Ok((trail.pop().unwrap_or_else(unused_top), missing))
    }

    pub fn entry(&self, owner: &str, path: &Place) -> Result<Option<EntryRecord>> {
        self.nearest_entry(owner, path).map(|(entry, missing)| (missing == 0).then_some(entry))
    }

    /// Folders first, and then by name. `after` says whether the last one before was a file, and its name.
    pub fn entries_in(
        &self,
        folder: &EntryRecord,
        after: (bool, &str),
        limit: u32,
    ) -> Result<Vec<EntryRecord>> {
        let query = format!(
            "SELECT {COLUMNS} FROM workspace_entries WHERE parent = $1 AND (is_file, name) > ($2, $3)
            ORDER BY is_file, name LIMIT $4"
        );
        self.sql
            .all(&query, values![folder.id, u32::from(after.0), after.1, limit], |row| self.read_entry(row))
    }

    pub fn quota(&self, owner: &str, usual: Size) -> Result<Quota> {
        let query = "SELECT quota FROM workspace_quotas WHERE owner = $1";
        let own = self.sql.one(query, values![owner], |row| row.number())?;
        let Item { size: used, entries, .. } = self.nearest_entry(owner, &Place::default())?.0.item;
        Ok(Quota { user: owner.into(), used, entries, quota: own.unwrap_or(usual), is_own: own.is_some() })
    }

    pub fn has_deleted_entries(&self) -> Result<bool> {
        let query = "SELECT id FROM workspace_entries WHERE parent IS NULL LIMIT 1";
        Ok(self.sql.one(query, &[], |row| row.number::<u64>())?.is_some())
    }

    fn read_entry(&self, row: &mut Row<'_>) -> Result<EntryRecord> {
        let (id, name, size, entries) = (row.number()?, row.text()?.into(), row.number()?, row.number()?);
        let (mode, modified) = (row.number()?, row.number()?);
        let version = row.optional(|row| self.read_hash(row))?;
        Ok(EntryRecord {
            id,
            item: Item { name, is_folder: version.is_none(), size, entries, mode, modified, version },
        })
    }
}

impl Store {
    /// Makes those that are missing. No file may be on the way.
    pub fn make_folders(&self, owner: &str, path: &Place, now: Moment) -> Result<()> {
        self.folders(owner, path, now).map(drop)
    }

    /// Makes its folders too. Nothing may be at the path.
    pub fn add_file(&self, owner: &str, path: &Place, file: &Item) -> Result<()> {
        let folders = self.folders(owner, &path.parent(), file.modified)?;
        self.insert_entry(owner, &folders, file, file.modified).map(drop)
    }

    /// It is out of the tree at once, with all beneath it.
    pub fn delete_entry(&self, owner: &str, path: &Place, entry: &EntryRecord, now: Moment) -> Result<()> {
        self.writing()?
            .execute("UPDATE workspace_entries SET parent = NULL WHERE id = $1", values![entry.id])?;
        self.count_in(&self.folders(owner, &path.parent(), now)?, &entry.item, -1, now)
    }

    /// Nothing may be at `to`, which must not lie beneath `from`.
    pub fn move_entry(
        &self,
        owner: &str,
        entry: &EntryRecord,
        [from, to]: [&Place; 2],
        now: Moment,
    ) -> Result<()> {
        self.delete_entry(owner, from, entry, now)?;
        let folders = self.folders(owner, &to.parent(), now)?;
        let statement = "UPDATE workspace_entries SET parent = $1, name = $2 WHERE id = $3";
        self.writing()?.execute(statement, values![folders.last().copied(), to.name(), entry.id])?;
        self.count_in(&folders, &entry.item, 1, now)
    }

    pub fn set_quota(&self, owner: &str, quota: Option<Size>) -> Result<()> {
        let sql = self.writing()?;
        sql.execute("DELETE FROM workspace_quotas WHERE owner = $1", values![owner])?;
        let insert =
            |quota| sql.execute("INSERT INTO workspace_quotas VALUES ($1, $2)", values![owner, quota]);
        quota.map(insert).transpose().map(drop)
    }

    /// Drops some of what was deleted, and has its blobs reviewed. A folder goes after what was in it.
    pub fn sweep_entries(&self) -> Result<()> {
        let sql = self.writing()?;
        let query = "SELECT id, owner, manifest FROM workspace_entries WHERE parent IS NULL
            ORDER BY is_file DESC LIMIT $1";
        let deleted: Vec<(u64, String, Option<Hash>)> = sql.all(query, values![STEP], |row| {
            Ok((row.number()?, row.text()?.into(), row.optional(|row| self.read_hash(row))?))
        })?;
        let release = "UPDATE workspace_entries SET parent = NULL
            WHERE id IN (SELECT id FROM workspace_entries WHERE parent = $1 LIMIT $2)";
        let mut budget = STEP;
        for (id, owner, manifest) in deleted {
            match manifest {
                Some(manifest) => _ = self.renew_blob(&owner, manifest, Moment::from_micros(0))?,
                None => budget -= sql.execute(release, values![id, budget])? as u32,
            }
            if budget == 0 {
                break;
            }
            sql.execute("DELETE FROM workspace_entries WHERE id = $1", values![id])?;
        }
        Ok(())
    }

    /// The ids from the top to the path, each made if it is missing.
    fn folders(&self, owner: &str, path: &Place, now: Moment) -> Result<Vec<u64>> {
        let mut ids: Vec<_> = self.trail(owner, path)?.iter().map(|entry| entry.id).collect();
        for name in std::iter::once(owner).chain(path.names()).skip(ids.len()) {
            ids.push(self.insert_entry(owner, &ids, &folder(name, now), now)?);
        }
        Ok(ids)
    }

    fn insert_entry(&self, owner: &str, folders: &[u64], item: &Item, now: Moment) -> Result<u64> {
        let statement = "INSERT INTO workspace_entries (owner, parent, is_file, name, size, entries, mode, modified, manifest)
            VALUES ($1, $2, $3, $4, $5, 0, $6, $7, $8) RETURNING id";
        let (parent, is_file) = (folders.last().map_or(TOPS, |&id| id.into()), u32::from(!item.is_folder));
        let row =
            values![owner, parent, is_file, &*item.name, item.size, item.mode, now, item.version.as_ref()];
        let id = self.writing()?.one(statement, row, |row| row.number())?;
        self.count_in(folders, item, 1, now)?;
        id.ok_or_else(|| self.sql.damaged("a new row has no id"))
    }

    /// Adds an item to the totals of these folders, or with a `sign` of -1 takes it away.
    fn count_in(&self, folders: &[u64], item: &Item, sign: i64, now: Moment) -> Result<()> {
        let [size, entries] = [item.size.0, item.entries + 1].map(|it| Value::Integer(sign * it as i64));
        let statement = "UPDATE workspace_entries SET size = size + $1, entries = entries + $2, modified = $3 WHERE id = $4";
        folders.iter().try_for_each(|&id| self.writing()?.send(statement, values![size, entries, now, id]))
    }
}
