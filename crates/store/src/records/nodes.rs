//! A node, as it is known while its agent is away too.

use std::collections::BTreeSet;

use dandori_model::bridge::Waited;
use dandori_model::learn::Speed;
use dandori_model::wire::{Serial, Traits};
use dandori_model::{Labels, NodeId, Resources};
use serde::{Deserialize, Serialize};

use crate::power::PowerRecord;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub id: NodeId,
    pub name: String,
    pub capacity: Resources,
    /// From its last hello.
    pub life: Option<String>,
    pub version: String,
    /// An earlier hello that comes late would deny the runs that have begun since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_hello: Option<Serial>,
    pub measured: Option<Measured>,
    /// As its agent last told them.
    pub traits: Traits,
    /// Its join token lets it run only these users' jobs.
    pub invited_users: Option<BTreeSet<String>>,
    /// An admin's, which go before its agent's.
    pub labels: Labels,
    /// Set while it is drained: the sentence that says so.
    pub drain: Option<String>,
    /// The record stays, so that its id is not used again.
    pub is_removed: bool,
    /// The latest behind it, if it is a bridge.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<Waited>,
    #[serde(default)]
    pub power: PowerRecord,
    /// The bytes in a second at which it has lately fetched from the server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fetch_rate: Option<u64>,
}

impl NodeRecord {
    pub fn new(id: NodeId, name: &str) -> Self {
        Self {
            id,
            name: name.into(),
            capacity: Resources::default(),
            life: None,
            last_hello: None,
            version: String::new(),
            measured: None,
            traits: Traits::default(),
            invited_users: None,
            labels: Labels::new(),
            drain: None,
            is_removed: false,
            waits: Vec::new(),
            power: PowerRecord::default(),
            fetch_rate: None,
        }
    }

    pub fn label(&self, key: &str) -> Option<&String> {
        self.labels.get(key).or_else(|| self.traits.labels.get(key))
    }

    pub fn each_label(&self) -> impl Iterator<Item = (&String, &String)> + Clone {
        self.labels.iter().chain(self.traits.labels.iter().filter(|(key, _)| !self.labels.contains_key(*key)))
    }

    pub fn serves(&self, user: &str) -> bool {
        [&self.invited_users, &self.traits.users].into_iter().flatten().all(|users| users.contains(user))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub speed: Speed,
    /// The first speed that was ever measured in the cluster. Run times are learned as they would be at it.
    pub reference: Speed,
}
