//! The files of staged jobs, by the hash of their contents: `blobs/XX/HASH.UNIQUE`, in the folder or in the bucket.
//! The database says whose they are (`catalogue`), and which are needed no longer (`sweep`).

mod catalogue;
mod held;
mod sweep;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

pub use catalogue::{BlobRecord, StoredResult, Whereat};
use dandori_model::Size;
use dandori_model::files::Hash;

use crate::{Bucket, Error, Result};

/// Uploads leave this much of the disk to the database.
const MARGIN: Size = Size::mib(8);

#[derive(Debug, Clone)]
pub struct Blobs {
    folder: PathBuf,
    bucket: Option<Bucket>,
}

/// Of a blob's file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BlobName(String);

impl BlobName {
    /// `unique` is drawn at random.
    pub fn new(hash: Hash, unique: u64) -> Self {
        Self(format!("{hash}.{unique:016x}"))
    }

    /// In the bucket, and from the folder.
    fn key(&self) -> String {
        format!("blobs/{}/{}", self.0.get(..2).unwrap_or_default(), self.0)
    }
}

/// A blob on its way in. Unless it is kept, its file is removed.
pub struct BlobDraft {
    file: File,
    path: PathBuf,
    key: String,
    bucket: Option<Bucket>,
    hasher: blake3::Hasher,
    stays: bool,
}

impl Blobs {
    pub fn new(folder: &Path, bucket: Option<Bucket>) -> Self {
        Self { folder: folder.into(), bucket }
    }

    /// Fails unless uploads of this much are likely to fit.
    pub fn check_room(&self, size: Size) -> Result<()> {
        let needed = if self.bucket.is_some() { size.min(dandori_model::files::PIECE) } else { size };
        // Some file systems have no size to tell.
        let disk = rustix::fs::statvfs(&self.folder).ok().filter(|disk| disk.f_blocks > 0);
        match disk.map(|disk| Size(disk.f_bavail.saturating_mul(disk.f_frsize))) {
            Some(free) if free < needed + MARGIN => Err(Error::Full(self.folder.join("blobs"))),
            _ => Ok(()),
        }
    }

    /// The name must have been committed by [`Store::expect_blob`](crate::Store::expect_blob).
    pub fn draft(&self, name: &BlobName) -> Result<BlobDraft> {
        let (key, path) = (name.key(), self.folder.join(name.key()));
        let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create_new(&path));
        let file = file.map_err(|error| Error::io(&self.folder.join("blobs"), &error))?;
        Ok(BlobDraft {
            file,
            path,
            key,
            bucket: self.bucket.clone(),
            hasher: blake3::Hasher::new(),
            stays: false,
        })
    }

    /// `None` if there is no file of that name and size. One from before the bucket was set is still in the folder.
    pub fn open(&self, name: &BlobName, size: Size) -> Result<Option<Box<dyn Read + Send>>> {
        let path = self.folder.join(name.key());
        match (File::open(&path).and_then(|file| Ok((file.metadata()?.len(), file))), &self.bucket) {
            (Ok((length, file)), _) if length == size.0 => Ok(Some(Box::new(file))),
            (Err(error), _) if error.kind() != ErrorKind::NotFound => Err(Error::io(&path, &error)),
            (_, Some(bucket)) => Ok(bucket.read(&name.key(), 0)?.map(|object| Box::new(object) as _)),
            (_, None) => Ok(None),
        }
    }

    /// They need not exist.
    pub fn delete(&self, names: &[BlobName]) -> Result<()> {
        let keys: Vec<_> = names.iter().map(BlobName::key).collect();
        for path in keys.iter().map(|key| self.folder.join(key)) {
            match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(Error::io(&path, &error)),
                _ => {}
            }
        }
        self.bucket.as_ref().map_or(Ok(()), |bucket| bucket.delete_all(&keys))
    }
}

impl BlobDraft {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.file.write_all(bytes).map_err(|error| self.error(&error))
    }

    /// Of what has been written.
    pub fn hash(&self) -> Hash {
        Hash(self.hasher.finalize().into())
    }

    pub fn size(&self) -> Size {
        Size(self.hasher.count())
    }

    /// Returns once it would outlive a power cut.
    pub fn keep(mut self) -> Result<()> {
        if let Some(bucket) = &self.bucket {
            return bucket.put_file(&self.key, &self.path);
        }
        let mut folders = self.path.ancestors().skip(1).take(3);
        let synced =
            self.file.sync_data().and_then(|()| folders.try_for_each(|it| File::open(it)?.sync_all()));
        self.stays = synced.is_ok();
        synced.map_err(|error| self.error(&error))
    }

    fn error(&self, error: &io::Error) -> Error {
        Error::io(self.path.ancestors().nth(2).unwrap_or(&self.path), error)
    }
}

impl Drop for BlobDraft {
    fn drop(&mut self) {
        if !self.stays {
            let _ = fs::remove_file(&self.path);
        }
    }
}
