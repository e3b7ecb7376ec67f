//! Where pieces come from when neither a cache nor a peer has them.

use anyhow::Result;
use dandori_client::Shelf;
use dandori_model::Size;
use dandori_model::files::{ContentsQuery, Hash, Manifest};

use crate::{Activity, Delivery, Link};

/// One piece of a content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Part {
    /// Counted from 0.
    pub place: u32,
    pub offset: u64,
    /// It has arrived with a wrong hash before.
    pub is_suspect: bool,
}

pub trait Source: Sync {
    /// Fills `into`, trying for as long as that is worth it. An error ends the whole fetch.
    fn fetch(&self, part: Part, into: &mut [u8]) -> Result<()>;

    /// What it has had to work around, as sentences.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    fn progress(&self, _done: Size, _total: Size) {}
}

impl<F: Fn(Part, &mut [u8]) -> Result<()> + Sync> Source for F {
    fn fetch(&self, part: Part, into: &mut [u8]) -> Result<()> {
        self(part, into)
    }
}

impl Part {
    /// As the server's routes for a manifest's contents take it.
    pub fn query(self) -> ContentsQuery {
        ContentsQuery { from: self.place, count: Some(1), verify: self.is_suspect }
    }
}

/// A manifest on the server: a job's inputs, a task's results or a data set.
pub struct ServerFiles<'a, L> {
    pub link: &'a L,
    pub shelf: Shelf<'a>,
    pub manifest: Hash,
}

impl<L: Link> ServerFiles<'_, L> {
    /// Fetches the manifest, unless it has come `inline`.
    pub fn delivery(&self, inline: Option<Manifest>) -> Result<Delivery> {
        match inline {
            Some(manifest) => Delivery::new(self.manifest, manifest),
            None => {
                let json = self.link.persist(|client| client.manifest(self.shelf, self.manifest))?;
                Delivery::from_json(self.manifest, &json)
            }
        }
    }
}

impl<L: Link> Source for ServerFiles<'_, L> {
    fn fetch(&self, part: Part, into: &mut [u8]) -> Result<()> {
        Ok(self.link.persist(|client| client.contents(self.shelf, self.manifest, part.query(), into))?)
    }

    fn progress(&self, done: Size, total: Size) {
        self.link.progress(Activity::Fetching, done, total);
    }
}
