//! What nodes and the tracker say to each other while several fetch one large input, and the record of it.

use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::files::{CONTENTS, ENTRIES, Hash, PIECE};
use crate::{Blob, Invalid, Moment, NodeId, Pin, Size, Span, refuse};

/// Of one content.
pub const PIECES: u32 = ENTRIES as u32 + (CONTENTS.0 / PIECE.0) as u32;
/// That one fetch has at a time.
pub const ORDERS: usize = 128;
/// The pieces that one call asks for, and those that it announces.
pub const WINDOW: usize = 512;
/// That one fetch avoids, and that its tally names.
pub const PEERS: usize = 32;
/// Of one transfer.
pub const NOTES: usize = 10;
pub const NOTE_BYTES: usize = 400;
/// The pieces that a fetch takes at once from the source, when it is alone.
pub const SOURCE_LANES: usize = 4;
/// Those that it takes at once from its own site.
pub const PEER_LANES: usize = 3;

/// Bytes that never change under this name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Manifest(Hash),
    Object(Object),
}

/// One version of an object in S3.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Object {
    /// `s3://BUCKET/KEY`.
    pub address: String,
    pub size: Size,
    /// As the store's header has it, with its quotes.
    pub etag: String,
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manifest(hash) => write!(f, "files {:.12}", hash.to_string()),
            Self::Object(object) => f.write_str(&object.address),
        }
    }
}

/// A content of which a cache has every piece.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Held {
    pub content: Content,
    pub size: Size,
}

/// Where an agent serves pieces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Endpoint {
    #[schema(value_type = String)]
    pub address: SocketAddr,
    pub pin: Pin,
}

/// An Ed25519 public key. The server's checks grants, and a fetch's own shows that a grant is its.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct PublicKey(pub Hash);

/// A fetch's word to the tracker. It states how things stand, so it may be lost or repeated.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Call {
    /// Made for this fetch alone.
    pub fetch: PublicKey,
    pub content: Content,
    pub size: Size,
    pub pieces: u32,
    /// Whether what it fetches goes into a cache, from which others can have it.
    pub keeps: bool,
    /// What has entered that cache since the last call that was answered.
    pub kept: Vec<Kept>,
    /// The first pieces that it lacks and has no order for, by their places from 0.
    pub wanted: Vec<u32>,
    /// Its orders that are not yet carried out.
    pub pending: Vec<Progress>,
    /// Those carried out since the last call.
    pub done: Vec<Progress>,
    /// Peers that have failed it.
    pub avoided: Vec<NodeId>,
    pub tally: Tally,
    /// Set in its last call.
    pub outcome: Option<Outcome>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Kept {
    pub place: u32,
    /// Only for an object, since a manifest lists its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<Hash>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = PieceProgress)]
pub struct Progress {
    pub place: u32,
    /// Null for the source.
    pub peer: Option<NodeId>,
    /// Zero if it has not begun.
    pub spent: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Complete,
    /// The last note says why.
    Failed,
}

/// Where a fetch's bytes have come from so far.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Tally {
    pub from_source: Size,
    /// For how long at least one piece was on its way from the source.
    pub source_time: Span,
    pub from_peers: Size,
    /// The first peers that had a part in that.
    pub peers: Vec<Share>,
    pub from_cache: Size,
    pub elapsed: Span,
    /// What went wrong on the way, as sentences.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Share {
    pub node: String,
    pub size: Size,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Answer {
    /// The tracker had not heard of this fetch, and so knows only of the pieces in this call.
    pub is_new: bool,
    /// Nobody else is of use, so it may take pieces from the source without orders.
    pub is_alone: bool,
    pub orders: Vec<Order>,
    /// Those that the orders name.
    pub suppliers: Vec<Supplier>,
    /// Pieces to stop waiting for, since their peer is slow.
    pub withdrawn: Vec<u32>,
    /// How many pieces to take from the source at once.
    pub source_lanes: u32,
    /// Before the next call.
    pub pause: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = PieceOrder)]
pub struct Order {
    pub place: u32,
    /// A place in `suppliers`. Null for the source.
    pub supplier: Option<u32>,
    /// Of an object's piece, as the first to fetch it found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<Hash>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Supplier {
    pub node: NodeId,
    pub name: String,
    pub endpoint: Endpoint,
    /// The server's signed leave for this fetch to ask this peer for this content.
    pub grant: Blob,
}

/// One node's fetch of one content, under way or lately ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Transfer {
    pub content: Content,
    /// What people call it.
    pub label: String,
    /// Whose it is.
    pub user: String,
    pub node: String,
    pub size: Size,
    pub started: Moment,
    pub tally: Tally,
    /// Null while it is under way.
    pub outcome: Option<Outcome>,
}

impl Call {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.pieces > PIECES || self.size > CONTENTS {
            refuse!("a content has at most {PIECES} pieces, and {CONTENTS} in all");
        }
        let Tally { peers, notes, .. } = &self.tally;
        let mut texts = notes.iter().chain(peers.iter().map(|share| &share.node));
        if self.wanted.len().max(self.kept.len()) > WINDOW
            || self.pending.len().max(self.done.len()) > ORDERS
            || self.avoided.len().max(peers.len()) > PEERS
            || notes.len() > NOTES
            || texts.any(|text| text.len() > NOTE_BYTES || text.contains(char::is_control))
        {
            refuse!(
                "a call lists at most {WINDOW} pieces, {ORDERS} orders, {PEERS} peers and {NOTES} short notes"
            );
        }
        if matches!(&self.content, Content::Object(it) if it.address.len() + it.etag.len() > 2048) {
            refuse!("an object's address and ETag take at most 2048 bytes");
        }
        let orders = self.pending.iter().chain(&self.done).map(|order| order.place);
        let mut places = orders.chain(self.kept.iter().map(|kept| kept.place)).chain(self.wanted.clone());
        if places.any(|place| place >= self.pieces) || !self.wanted.is_sorted_by(|a, b| a < b) {
            refuse!("a call names only pieces that its content has, and wants them in order");
        }
        Ok(())
    }
}
