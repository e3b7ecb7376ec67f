//! Freeing what nothing refers to. Whatever drops a reference marks the blob for review, so no sweep reads them all.
//! The review and a submit are both transactions of the one writer, so each sees all of the other or none.

use dandori_model::{JobId, Moment};

use super::BlobName;
use crate::sql::{Value, values};
use crate::{Reader, Result, Store};

/// Blobs in one step, which holds up everything else.
const STEP: u32 = 200;

impl Reader {
    pub fn has_blobs_to_review(&self, now: Moment) -> Result<bool> {
        let query = "SELECT review FROM blobs WHERE review <= $1 LIMIT 1";
        Ok(self.sql.one(query, values![now], |row| row.number::<Moment>())?.is_some())
    }

    /// Some files that are to be deleted.
    pub fn blob_trash(&self, now: Moment) -> Result<Vec<BlobName>> {
        let query = "SELECT name FROM blob_trash WHERE due <= $1 LIMIT $2";
        self.sql.all(query, values![now, STEP], |row| Ok(BlobName(row.text()?.into())))
    }
}

impl Store {
    /// Looks at some of the blobs that are due, and moves those that nothing refers to into the trash.
    pub fn review_blobs(&self, now: Moment) -> Result<()> {
        let sql = self.writing()?;
        let query = "SELECT CASE WHEN
                EXISTS (SELECT 1 FROM manifest_pieces p WHERE p.owner = b.owner AND p.piece = b.hash AND b.is_manifest = 0)
                OR EXISTS (SELECT 1 FROM job_inputs i WHERE i.owner = b.owner AND i.manifest = b.hash)
                OR EXISTS (SELECT 1 FROM job_results r WHERE r.owner = b.owner AND r.manifest = b.hash)
                OR EXISTS (SELECT 1 FROM job_files f WHERE f.manifest = b.hash AND f.owner = b.owner)
                OR EXISTS (SELECT 1 FROM data_sets d WHERE d.manifest = b.hash AND d.owner = b.owner)
                OR EXISTS (SELECT 1 FROM workspace_entries w WHERE w.owner = b.owner AND w.manifest = b.hash)
            THEN 'needed' ELSE 'unneeded' END, is_manifest, owner, hash FROM blobs b WHERE review <= $1 LIMIT $2";
        let due = sql.all(query, values![now, STEP], |row| {
            let (is_needed, is_manifest) = (row.text()? == "needed", row.number::<u32>()? != 0);
            Ok((is_needed, is_manifest, row.text()?.to_owned(), self.read_hash(row)?))
        })?;
        // These come first, since deleting a manifest marks its pieces again.
        for (.., owner, hash) in due.iter().filter(|(is_needed, ..)| *is_needed) {
            sql.execute(
                "UPDATE blobs SET review = NULL WHERE owner = $1 AND hash = $2",
                values![&**owner, hash],
            )?;
        }
        for (_, is_manifest, owner, hash) in due.iter().filter(|(is_needed, ..)| !is_needed) {
            self.delete_blob(owner, *hash)?;
            if *is_manifest {
                let release = "UPDATE blobs SET review = 0
                    WHERE owner = $1 AND hash IN (SELECT piece FROM manifest_pieces WHERE owner = $1 AND manifest = $2)";
                sql.execute(release, values![&**owner, hash])?;
                sql.execute(
                    "DELETE FROM manifest_pieces WHERE owner = $1 AND manifest = $2",
                    values![&**owner, hash],
                )?;
            }
        }
        Ok(())
    }

    /// Once the files are gone.
    pub fn forget_blob_trash(&self, names: &[BlobName]) -> Result<()> {
        let sql = self.writing()?;
        names.iter().try_for_each(|name| {
            sql.execute("DELETE FROM blob_trash WHERE name = $1", values![&*name.0]).map(drop)
        })
    }

    /// What this user has sent and no job has yet is kept no longer.
    pub fn abandon_uploads(&self, owner: &str) -> Result<()> {
        let statement = "UPDATE blobs SET review = 0 WHERE review > 0 AND owner = $1";
        self.writing()?.execute(statement, values![owner]).map(drop)
    }

    /// Drops some of a purged job's references, up to `most` of its tasks'. Says how many.
    pub(crate) fn release_files(&self, job: JobId, most: u32) -> Result<u32> {
        let mut released = self.release("job_inputs WHERE job = $1", values![job])?;
        for table in ["job_results", "job_files"] {
            let some = format!(
                "{table} WHERE job = $1 AND task IN (SELECT task FROM {table} WHERE job = $1 ORDER BY task LIMIT $2)"
            );
            released += self.release(&some, values![job, most])?;
        }
        Ok(released)
    }

    /// Deletes the rows that follow `DELETE FROM`, and has their manifests reviewed. Says how many there were.
    pub(crate) fn release(&self, rows: &str, values: &[Value<'_>]) -> Result<u32> {
        let delete = format!("DELETE FROM {rows} RETURNING owner, manifest");
        let found =
            self.writing()?.all(&delete, values, |row| Ok((row.text()?.to_owned(), self.read_hash(row)?)))?;
        for (owner, manifest) in &found {
            self.renew_blob(owner, *manifest, Moment::from_micros(0))?;
        }
        Ok(found.len() as u32)
    }
}

#[cfg(test)]
mod tests {
    use dandori_model::files::{Hash, Piece};
    use dandori_model::{RunId, Size};

    use super::*;
    use crate::{BlobRecord, Cluster, Whereat};

    const DAY: i64 = 86_400_000_000;

    fn store() -> (Store, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        (Store::open(folder.path(), &Cluster { id: "test".into(), signing_key: [0; 32] }).unwrap(), folder)
    }

    fn file(store: &Store, number: u8, unique: u64) -> BlobRecord {
        let (hash, name) = (Hash([number; 32]), BlobName::new(Hash([number; 32]), unique));
        store.expect_blob(&name, Moment::from_micros(DAY)).unwrap();
        BlobRecord { hash, size: Size(1), whereat: Whereat::File(name) }
    }

    /// To be kept until the end of the first day.
    fn upload(store: &Store, manifest: u8, pieces: &[u8]) -> Hash {
        let listed: Vec<_> = pieces.iter().map(|&it| Piece { hash: Hash([it; 32]), size: Size(1) }).collect();
        let (manifest, until) = (file(store, manifest, 0), Moment::from_micros(DAY));
        store.add_manifest("ann", &manifest, &listed, until).unwrap();
        for place in store.missing_pieces("ann", manifest.hash).unwrap() {
            store.add_piece("ann", &file(store, pieces[place as usize], 0)).unwrap();
        }
        manifest.hash
    }

    /// The numbers of the files that are deleted at this time.
    fn sweep(store: &Store, micros: i64) -> Vec<u8> {
        let now = Moment::from_micros(micros);
        while store.has_blobs_to_review(now).unwrap() {
            store.review_blobs(now).unwrap();
        }
        let trash = store.blob_trash(now).unwrap();
        store.forget_blob_trash(&trash).unwrap();
        let mut numbers: Vec<_> =
            trash.iter().map(|name| u8::from_str_radix(&name.0[..2], 16).unwrap()).collect();
        numbers.sort_unstable();
        numbers
    }

    #[test]
    fn an_upload_that_no_job_came_of_goes_when_its_time_is_up() {
        let (store, _folder) = store();
        store.add_inputs(JobId(1), "ann", upload(&store, 10, &[1, 2])).unwrap();
        upload(&store, 20, &[2, 3]);
        // A crash came between its file and its commit.
        file(&store, 4, 0);
        // Its manifest was given up while it was on its way.
        assert!(!store.add_piece("ann", &file(&store, 5, 0)).unwrap());
        assert_eq!(sweep(&store, DAY - 1), [5]);
        assert_eq!(sweep(&store, DAY), [3, 4, 20]);
        assert_eq!(sweep(&store, 100 * DAY), [0; 0]);
        store.empty_trash(&[JobId(1)]).unwrap();
        assert_eq!(sweep(&store, 100 * DAY), [1, 2, 10]);
        assert_eq!(store.blob_keys().unwrap(), [""; 0]);
    }

    #[test]
    fn the_results_of_a_later_run_free_those_of_an_earlier_one() {
        let (store, _folder) = store();
        store.set_results(JobId(1), 0, RunId(1), "ann", upload(&store, 10, &[1, 2])).unwrap();
        store.set_results(JobId(1), 0, RunId(2), "ann", upload(&store, 20, &[2, 3])).unwrap();
        assert_eq!(sweep(&store, 1), [1, 10]);
    }

    #[test]
    fn a_piece_that_comes_twice_keeps_the_file_that_may_be_being_read() {
        let (store, _folder) = store();
        upload(&store, 10, &[1]);
        let before = store.blob_keys().unwrap();
        store.add_piece("ann", &file(&store, 1, 7)).unwrap();
        assert_eq!((sweep(&store, 1), store.blob_keys().unwrap()), (vec![1], before));
    }

    #[test]
    fn a_purged_array_of_any_size_lets_go_of_all_its_results() {
        let (store, _folder) = store();
        let manifests = [upload(&store, 10, &[]), upload(&store, 20, &[])];
        for task in 0..1200 {
            store.set_results(JobId(1), task, RunId(1), "ann", manifests[usize::from(task > 1100)]).unwrap();
        }
        store.purge(JobId(1)).unwrap();
        while !store.trash().unwrap().is_empty() {
            store.empty_trash(&[JobId(1)]).unwrap();
        }
        assert_eq!(sweep(&store, 1), [10, 20]);
    }
}
