//! What an agent and the server tell each other of peers and replicas.
//!
//! An agent checks in after each hello, when it has news, when it is told to, and every few minutes. Both messages
//! state how things stand, so either may be lost or repeated. Fields may be added, with a default.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::data::DATA_SETS;
use crate::files::Hash;
use crate::net::{Contact, Findings, Roster};
use crate::swarm::{Endpoint, Held, PublicKey};
use crate::{Invalid, Labels, Size, refuse};

/// The contents of one cache that the server is told of.
pub const HELD: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct CheckIn {
    /// Its owner keeps it away from other nodes.
    pub is_apart: bool,
    pub contact: Option<Contact>,
    pub findings: Findings,
    pub endpoint: Option<Endpoint>,
    /// For replicas, with those that it has.
    pub room: Size,
    /// The versions of data sets of which it has every piece.
    pub replicas: BTreeSet<Hash>,
}

impl CheckIn {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.replicas.len() as u64 > 2 * DATA_SETS {
            refuse!("a node reports at most {} replicas", 2 * DATA_SETS);
        }
        self.contact.iter().try_for_each(Contact::check).and(self.findings.check())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Briefing {
    /// No other node has checked in, so there is nobody to listen for.
    pub is_alone: bool,
    /// The server listens only on loopback.
    pub is_local: bool,
    pub roster: Roster,
    /// Checks the grants that peers show.
    pub grant_key: PublicKey,
    /// An admin's, which go before the node's own.
    pub labels: Labels,
    /// The replicas that it should have. It drops any other.
    pub replicas: BTreeSet<Hash>,
    /// Pieces that the server has lost, and wants back from a replica.
    pub lost: Vec<LostPieces>,
    /// Replicas that a peer could not get sound pieces of, and that are to be checked.
    pub suspected: BTreeSet<Hash>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LostPieces {
    pub version: Hash,
    pub pieces: Vec<Hash>,
}

/// All that an account's cache on a node wholly holds, as a job that has just used it finds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CacheReport {
    pub held: Vec<Held>,
}
