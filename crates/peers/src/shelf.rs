//! How pieces lie in a cache's folder, and how an agent reads them from one that it must not trust.
//!
//! A piece is a file named by its hash. A content has a *list* in [`LISTS`]: its pieces' hashes, one after another,
//! with zeros for those not yet known. A peer names only a list and a place in it, and so can get nothing else.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use dandori_model::files::{Hash, PIECE};
use dandori_model::swarm::{Content, Object};
use rustix::fs::{self as at, Mode, OFlags};

use crate::Refusal;

pub const LISTS: &str = "lists";
pub const HASH_BYTES: u64 = 32;

/// Without `NONBLOCK`, a pipe in a piece's place would hold the thread for ever.
const READ: OFlags = OFlags::NOFOLLOW
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC)
    .union(OFlags::RDONLY);

pub fn list_name(content: &Content) -> Hash {
    match content {
        Content::Manifest(hash) => *hash,
        Content::Object(Object { address, size, etag }) => {
            let text = format!("{} {} {address}{etag}", size.0, address.len());
            Hash(blake3::derive_key("dandori object 1", text.as_bytes()))
        }
    }
}

/// A piece that has been found sound, open at its start.
pub(crate) struct Found {
    pub hash: Hash,
    pub length: u64,
    pub file: File,
}

/// List and piece come from one folder, so whoever can write a list gains only what is theirs already.
pub(crate) fn find(folder: &Path, list: Hash, place: u32) -> Result<Found, Refusal> {
    let mut found = open(folder, list, place).map_err(|_| Refusal::Missing)?;
    let mut hasher = blake3::Hasher::new();
    let is_read =
        hasher.update_reader((&found.file).take(found.length)).is_ok() && found.file.rewind().is_ok();
    if is_read && hasher.finalize() == found.hash.0 { Ok(found) } else { Err(Refusal::Damaged) }
}

fn open(folder: &Path, list: Hash, place: u32) -> io::Result<Found> {
    let folder = File::from(at::open(folder, READ | OFlags::DIRECTORY, Mode::empty())?);
    let lists = File::from(at::openat(&folder, LISTS, READ | OFlags::DIRECTORY, Mode::empty())?);
    let owner = folder.metadata()?.uid();
    let plain = |folder: &File, name: Hash| -> io::Result<(File, u64)> {
        let file = File::from(at::openat(folder, name.to_string(), READ, Mode::empty())?);
        let found = file.metadata()?;
        // A file of another owner is a hard link to what the account may be unable to read.
        if !found.is_file() || found.uid() != owner {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok((file, found.len()))
    };
    let mut hash = Hash([0; 32]);
    plain(&lists, list)?.0.read_exact_at(&mut hash.0, u64::from(place) * HASH_BYTES)?;
    let (file, length) = plain(&folder, hash)?;
    Ok(Found { hash, length: length.min(PIECE.0), file })
}
