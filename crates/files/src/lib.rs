//! Packing, moving and unpacking the files of staged jobs, for the command line and for nodes.
//!
//! A [`Selection`] is what is to travel. [`send`] cuts its contents into pieces, in which a large file is many and
//! many small files are one, and sends those that the server lacks. A [`Delivery`] fetches them by a [`Route`]:
//! from a [`Source`], through a node's [`Cache`] if there is one, and from other nodes if a tracker knows of any. It
//! writes them into a [`Destination`].

mod cache;
mod collect;
mod fetch;
mod inputs;
mod object;
mod pack;
mod pattern;
mod selection;
mod send;
mod source;
mod stamps;
#[cfg(test)]
mod tests;
mod unpack;

pub use cache::{Cache, free_space, usual_limit};
pub use collect::collect;
use dandori_client::{Client, Error};
use dandori_model::Size;
use dandori_model::files::Hash;
pub use fetch::{Delivery, Report, Route, Tracking};
pub use inputs::{arrival, inputs};
pub use object::{Changed, ObjectSource};
pub use pattern::{Numbers, Patterns};
pub use selection::Selection;
pub use send::{Purpose, send};
pub use source::{Part, ServerFiles, Source};
pub use stamps::{stamp, untouched};
pub use unpack::Destination;

/// Pieces under way at once, each in memory. They hide the network's delay, and each other's hashing.
const LANES: usize = 4;

/// The way to the server, and whoever is watching.
pub trait Link: Sync {
    /// Makes a request that is safe to repeat, for as long as that is worth trying.
    fn persist<T>(&self, request: impl FnMut(&Client) -> Result<T, Error>) -> Result<T, Error>;

    fn progress(&self, _activity: Activity, _done: Size, _total: Size) {}
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Reading,
    Sending,
    Fetching,
}

fn hash_of(bytes: &[u8]) -> Hash {
    Hash(blake3::hash(bytes).into())
}
