//! A file on its way into a workspace. Its pieces are written first, under names that the sweep knows. One commit
//! then makes them blobs and the file an entry, so nobody ever sees a part of it.

use std::collections::HashSet;
use std::sync::Arc;

use dandori_model::files::{Entry, EntryKind, Hash, Manifest, Piece};
use dandori_model::workspace::{FILE, Item, UploadQuery};
use dandori_model::{Invalid, Moment, Size, Span};
use dandori_store::workspace::EntryRecord;
use dandori_store::{BlobName, BlobRecord, Reader, Whereat};

use super::{conflict, destination, quota, taken};
use crate::api::files::hash_of_manifest;
use crate::api::files::upload::write_blob;
use crate::driver::Core;
use crate::failure::Result;
use crate::shared::Shared;

pub const LONGEST_UPLOAD: Span = Span::seconds(24 * 3600);
/// The pieces of an upload that a crash cut off are deleted after this long.
const DRAFT_LIFE: Span = Span::seconds(26 * 3600);
/// A piece no larger than this is kept in the database, and so needs no sync of its own.
const SMALL_PIECE: Size = Size::kib(4);

/// The files that one request has written.
#[derive(Default)]
pub struct Drafts(Vec<BlobName>);

impl Drafts {
    /// Those that no commit has taken are deleted.
    pub async fn give_up(self, shared: &Shared) {
        if !self.0.is_empty() {
            let all =
                move |core: &mut Core| Ok(self.0.iter().try_for_each(|it| core.store.give_up_blob(it))?);
            // If this fails, they go when their time is up.
            let _ = shared.driver.free_room(all).await;
            shared.transfers.sweep_soon();
        }
    }
}

#[derive(Default)]
pub struct Intake {
    pieces: Vec<Piece>,
    /// Those that are no blobs yet.
    new: Vec<BlobRecord>,
    pub size: Size,
    is_program: bool,
}

impl Intake {
    /// Adds a piece that the user has.
    pub fn reuse(&mut self, piece: Piece) {
        self.size = self.size + piece.size;
        self.pieces.push(piece);
    }

    /// Adds a piece, unless it is empty.
    pub async fn write(&mut self, shared: &Arc<Shared>, drafts: &mut Drafts, bytes: Vec<u8>) -> Result<()> {
        let size = Size::of(&bytes);
        if size == Size::ZERO {
            return Ok(());
        }
        self.is_program |=
            self.pieces.is_empty() && (bytes.starts_with(b"#!") || bytes.starts_with(b"\x7fELF"));
        let (hash, bytes) = shared.blocking(|_| Ok((Hash(blake3::hash(&bytes).into()), bytes))).await?;
        let whereat = if size <= SMALL_PIECE {
            Whereat::Database(bytes)
        } else {
            let name = write_blob(shared, hash, bytes, DRAFT_LIFE).await?;
            drafts.0.push(name.clone());
            Whereat::File(name)
        };
        self.new.push(BlobRecord { hash, size, whereat });
        self.reuse(Piece { hash, size });
        Ok(())
    }

    /// Answers with the file, and with whether the sweep has something to do.
    pub fn commit(self, core: &Core, user: &str, usual: Size, wish: &UploadQuery) -> Result<(Item, bool)> {
        let (store, size) = (&core.store, self.size);
        let Landing { old, grows_by, entries } = Landing::find(store, user, wish, size)?;
        quota::check(&store.quota(user, usual)?, grows_by, entries)?;
        let kept = old.as_ref().map_or(0o644, |old| old.item.mode);
        let mode = wish.mode.unwrap_or(if self.is_program { kept | 0o111 } else { kept });
        let (version, has_spare_files) = self.add_blobs(core, user)?;
        if let Some(old) = &old {
            store.delete_entry(user, &wish.path, old, core.now)?;
        }
        let name = wish.path.name().into();
        let file = Item {
            name,
            is_folder: false,
            size,
            entries: 0,
            mode,
            modified: core.now,
            version: Some(version),
        };
        store.add_file(user, &wish.path, &file)?;
        Ok((file, has_spare_files || old.is_some()))
    }

    /// Its manifest depends on nothing but its contents.
    fn add_blobs(self, Core { store, .. }: &Core, user: &str) -> Result<(Hash, bool)> {
        let entry = Entry { path: "file".into(), kind: EntryKind::File(self.size), mode: 0o644, modified: 0 };
        let manifest = Manifest { entries: vec![entry], pieces: self.pieces, ..Manifest::default() };
        let json = serde_json::to_vec(&manifest).map_err(|error| Invalid(error.to_string()))?;
        let blob = BlobRecord {
            hash: hash_of_manifest(&json),
            size: Size::of(&json),
            whereat: Whereat::Database(json),
        };
        store.add_manifest(user, &blob, &manifest.pieces, Moment::from_micros(0))?;
        let places = store.missing_pieces(user, blob.hash)?.into_iter();
        let mut missing: HashSet<_> =
            places.filter_map(|it| Some(manifest.pieces.get(it as usize)?.hash)).collect();
        let mut has_spare_files = false;
        for piece in &self.new {
            if missing.remove(&piece.hash) {
                store.add_piece(user, piece)?;
            } else if let Whereat::File(name) = &piece.whereat {
                store.give_up_blob(name)?;
                has_spare_files = true;
            }
        }
        if !missing.is_empty() {
            return Err(conflict("the job's files were just purged, or are damaged".into()));
        }
        Ok((blob.hash, has_spare_files))
    }
}

/// What storing a file would do to the workspace.
pub struct Landing {
    old: Option<EntryRecord>,
    pub grows_by: Size,
    pub entries: u64,
}

impl Landing {
    pub fn find(reader: &Reader, user: &str, wish: &UploadQuery, size: Size) -> Result<Self> {
        if size > FILE {
            return Err(Invalid(format!(
                "a file of a workspace is at most {FILE}; use a shared folder for so much"
            ))
            .into());
        }
        if wish.mode.is_some_and(|mode| mode > 0o777) {
            return Err(Invalid("`mode` holds only permissions, as a decimal number up to 511".into()).into());
        }
        let (old, entries) = destination(reader, user, &wish.path)?;
        let item = old.as_ref().map(|old| &old.item);
        if item.is_some_and(|item| item.is_folder || wish.is_new) {
            return Err(taken(&wish.path));
        }
        if wish.version.is_some() && wish.version != item.and_then(|item| item.version) {
            return Err(conflict(format!(
                "{:?} has been changed or deleted since you opened it, so nothing was saved; copy your changes, and \
                 open it again",
                wish.path.as_str()
            )));
        }
        Ok(Self { grows_by: size - item.map_or(Size::ZERO, |item| item.size), entries, old })
    }
}
