//! The folder of one image: its environment, its record, and who holds it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use dandori_model::Size;
use dandori_model::files::Hash;
use dandori_model::packages::{Image, Package};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::guard::make_private;
use crate::id_of;

/// An image's name is all that tells its paths from another's. It is too long to be in a file by chance.
const NAME_DIGITS: usize = 16;
const RECORD: &str = "image.json";
const PREBUILT: &str = "prebuilt";
const HOLDERS: &str = "holders";

pub struct Slot {
    pub name: String,
    pub path: PathBuf,
}

/// Written last and removed first. The time of its file is that of the image's last use.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub id: Hash,
    pub alias: PathBuf,
    pub digests: Vec<String>,
    numbers: Vec<u64>,
    /// In bytes, of the packages' files and of the environment.
    pub archives: u64,
    size: u64,
}

impl Record {
    pub fn new(packages: &[Package], alias: &Path, size: Size) -> Self {
        let mut numbers: Vec<u64> = packages.iter().map(Package::number).collect();
        numbers.sort_unstable();
        Self {
            id: id_of(packages),
            alias: alias.into(),
            digests: packages.iter().map(|package| package.sha256.clone()).collect(),
            numbers,
            archives: packages.iter().fold(0, |sum, package| package.size.0.saturating_add(sum)),
            size: size.0,
        }
    }
}

impl Slot {
    pub fn of(folder: &Path, id: Hash) -> Self {
        let name: String = id.to_string().chars().take(NAME_DIGITS).collect();
        Self { path: folder.join(&name), name }
    }

    pub fn at(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let is_ours = name.len() == NAME_DIGITS && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_ours.then(|| Self { name: name.into(), path: path.into() })
    }

    pub fn environment(&self) -> PathBuf {
        self.path.join("env")
    }

    /// What only the build needs. It is beside the environment so that files can be linked across.
    pub fn scratch(&self) -> PathBuf {
        self.path.join("scratch")
    }

    pub fn record(&self) -> Option<Record> {
        serde_json::from_slice(&fs::read(self.path.join(RECORD)).ok()?).ok()
    }

    pub fn describe(&self, record: &Record) -> Option<Image> {
        Some(Image {
            id: record.id,
            packages: record.numbers.clone(),
            size: Size(record.size),
            is_prebuilt: self.path.join(PREBUILT).exists(),
            used: fs::metadata(self.path.join(RECORD)).ok()?.modified().ok()?.into(),
        })
    }

    /// Gives `make` an empty folder, and leaves none if it fails.
    pub fn fill<T>(&self, make: impl FnOnce() -> Result<T>) -> Result<T> {
        self.reset().and_then(|()| make()).inspect_err(|_| drop(self.clear()))
    }

    pub fn reset(&self) -> Result<()> {
        self.clear().with_context(|| format!("cannot remove {}", self.path.display()))?;
        make_private(&self.scratch())
    }

    /// All is on disk before the record is, so that a power cut leaves a whole image or none.
    pub fn publish(&self, record: &Record) -> Result<()> {
        remove_tree(&self.scratch())?;
        let draft = self.path.join("draft.json");
        fs::write(&draft, serde_json::to_vec(record)?)?;
        // One sync for thousands of files.
        rustix::fs::syncfs(File::open(&draft)?).context("cannot write the image to disk")?;
        Ok(fs::rename(draft, self.path.join(RECORD))?)
    }

    pub fn clear(&self) -> io::Result<()> {
        unless(io::ErrorKind::NotFound, fs::remove_file(self.path.join(RECORD)))?;
        remove_tree(&self.path)
    }

    pub fn note_prebuilt(&self) -> io::Result<()> {
        fs::write(self.path.join(PREBUILT), "")
    }

    pub fn note_request(&self) -> io::Result<()> {
        self.note_use();
        unless(io::ErrorKind::NotFound, fs::remove_file(self.path.join(PREBUILT)))
    }

    pub fn note_use(&self) {
        let _ = File::open(self.path.join(RECORD)).and_then(|file| file.set_modified(SystemTime::now()));
    }

    pub fn pin(&self, holder: &Path) -> Result<()> {
        for pin in self.pins().filter(|pin| has_lapsed(pin)) {
            let _ = fs::remove_file(pin);
        }
        let holders = self.path.join(HOLDERS);
        make_private(&holders)?;
        let name = blake3::hash(holder.as_os_str().as_bytes()).to_hex();
        unless(io::ErrorKind::AlreadyExists, symlink(holder, holders.join(name.as_str())))
            .with_context(|| format!("cannot pin the image in {}", self.path.display()))
    }

    pub fn is_pinned(&self) -> bool {
        self.pins().any(|pin| !has_lapsed(&pin))
    }

    fn pins(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(self.path.join(HOLDERS)).into_iter().flatten().flatten().map(|entry| entry.path())
    }
}

fn has_lapsed(pin: &Path) -> bool {
    matches!(pin.try_exists(), Ok(false))
}

fn unless(harmless: io::ErrorKind, outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}

/// Only folders are made writable for it, since files may be shared with other images.
fn remove_tree(top: &Path) -> io::Result<()> {
    for entry in WalkDir::new(top).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
        let _ = fs::set_permissions(entry.path(), Permissions::from_mode(0o700));
    }
    unless(io::ErrorKind::NotFound, fs::remove_dir_all(top))
}
