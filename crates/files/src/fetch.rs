//! Fetching a content's pieces. Nothing is written before its hash has been checked.

mod board;
mod lanes;
mod ledger;
mod liaison;
mod run;
mod stream;

use std::io::Write;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use dandori_model::files::{
    CONTENTS, Entry, EntryKind, Hash, MANIFEST_CONTEXT, Manifest, PIECE, check_path, parent_of,
};
use dandori_model::swarm::{Answer, Call, Content, Object, Tally};
use dandori_model::{Moment, OsText, Size};

use self::run::Run;
use crate::{Cache, Destination, Source};

/// Larger writes take whole huge pages, which a virtual machine may first have to get back from its host.
const WRITE: Size = Size::kib(16);
/// What a replica leaves free on its disk, unless it is smaller itself.
const HEADROOM: Size = Size::mib(1024);

/// Files that can be fetched, by a manifest that has passed its checks.
pub struct Delivery {
    content: Content,
    manifest: Manifest,
}

/// Makes one call to the tracker. It must not try again, and must give up within seconds.
pub type Tracking<'a> = &'a (dyn Fn(&Call) -> Result<Answer> + Sync);

/// The ways by which pieces may come.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub source: &'a dyn Source,
    /// Without one, a node can take pieces from peers but gives none.
    pub cache: Option<&'a Cache>,
    pub tracker: Option<Tracking<'a>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Report {
    pub tally: Tally,
    /// Whether the content is among the cache's [`holdings`](Cache::holdings).
    pub is_held: bool,
}

impl<'a> Route<'a> {
    pub fn direct(source: &'a dyn Source) -> Self {
        Self { source, cache: None, tracker: None }
    }
}

impl Delivery {
    pub fn new(hash: Hash, manifest: Manifest) -> Result<Self> {
        manifest.check().context("the list of the files cannot be trusted")?;
        Ok(Self { content: Content::Manifest(hash), manifest })
    }

    /// From the JSON that should have this hash.
    pub fn from_json(hash: Hash, json: &[u8]) -> Result<Self> {
        ensure!(
            blake3::derive_key(MANIFEST_CONTEXT, json) == hash.0,
            "the list of the files has arrived damaged"
        );
        Self::new(hash, serde_json::from_slice(json).context("cannot read the list of the files")?)
    }

    /// An object, as one file of this name.
    pub fn object(object: Object, name: OsText) -> Result<Self> {
        check_name(&name)?;
        let Object { address, size, .. } = &object;
        ensure!(*size <= CONTENTS, "{address} takes {size}, and the limit is {CONTENTS}");
        let modified = Moment::from(SystemTime::now()).as_micros().saturating_mul(1000);
        let entries = vec![Entry { path: name, kind: EntryKind::File(*size), mode: 0o644, modified }];
        Ok(Self { content: Content::Object(object), manifest: Manifest { entries, ..Manifest::default() } })
    }

    /// Gives the one entry at the top another name.
    pub fn renamed(mut self, name: &OsText) -> Result<Self> {
        check_name(name)?;
        let mut tops = self.manifest.entries.iter().filter(|entry| parent_of(&entry.path.0).is_none());
        let (Some(top), None) = (tops.next(), tops.next()) else {
            bail!("only a single file or folder can arrive as {name:?}");
        };
        let length = top.path.0.len();
        for entry in &mut self.manifest.entries {
            entry.path.0.splice(..length, name.0.iter().copied());
            check_path(&entry.path)?;
        }
        Ok(self)
    }

    pub fn content(&self) -> &Content {
        &self.content
    }

    /// That of an object has its one entry, and no pieces.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn into_manifest(self) -> Manifest {
        self.manifest
    }

    /// Makes room in the cache, and leaves it within its limit.
    pub fn unpack(&self, route: Route<'_>, destination: &Destination) -> Result<Report> {
        let (mut done, total) = (Size::ZERO, self.manifest.size());
        // The job gets its copy, and as much again for what it writes.
        Run::new(self, route, total + total, false).carry_out(|stream| {
            destination.unpack(&self.manifest, |file, mut size| {
                while size > Size::ZERO {
                    let bytes = stream.next(size.min(WRITE))?;
                    file.write_all(bytes)?;
                    (size, done) = (size - Size::of(bytes), done + Size::of(bytes));
                    route.source.progress(done, total);
                }
                Ok(())
            })
        })
    }

    /// Only brings it into the cache, and mends what is there. Fails at once if there is no room for all of it.
    pub fn keep(&self, route: Route<'_>) -> Result<Report> {
        let mut left = self.manifest.size();
        let run = Run::new(self, route, left.min(HEADROOM), true);
        ensure!(run.has_room(), "there is no room to keep {left}");
        run.carry_out(|stream| {
            while left > Size::ZERO {
                left = left - Size::of(stream.next(left)?);
            }
            Ok(())
        })
    }

    /// Each piece's hash, if it is known in advance, and its size.
    fn pieces(&self) -> Vec<(Option<Hash>, Size)> {
        match &self.content {
            Content::Manifest(_) => self.manifest.pieces.iter().map(|it| (Some(it.hash), it.size)).collect(),
            Content::Object(Object { size, .. }) => (0..size.0)
                .step_by(PIECE.as_usize())
                .map(|start| (None, PIECE.min(*size - Size(start))))
                .collect(),
        }
    }
}

fn check_name(name: &OsText) -> Result<()> {
    ensure!(parent_of(&name.0).is_none(), "{name:?} is a path, and only a name will do");
    Ok(check_path(name)?)
}
