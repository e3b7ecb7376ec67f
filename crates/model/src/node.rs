use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::SocketAddr;
use std::ops::{Add, Sub};
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::Reach;
use crate::bridge::Bridge;
use crate::job::words;
use crate::power::{NodePower, PowerChange};
use crate::{Gpu, Invalid, Moment, Pin, Size, limits, refuse};

/// An amount of what a node has and a task takes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Resources {
    pub cpus: u32,
    pub memory: Size,
}

impl Resources {
    pub fn covers(self, other: Self) -> bool {
        self.cpus >= other.cpus && self.memory >= other.memory
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cpus: self.cpus.saturating_add(other.cpus), memory: self.memory + other.memory }
    }
}

/// Stops at zero.
impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { cpus: self.cpus.saturating_sub(other.cpus), memory: self.memory - other.memory }
    }
}

words! {
    NodeState {
        Up = "up",
        Draining = "draining",
        Unhealthy = "unhealthy",
        Asleep = "asleep",
        Waking = "waking",
        Offline = "offline",
    }
}

impl NodeState {
    /// It takes work, or will when there is some.
    pub fn is_well(self) -> bool {
        matches!(self, Self::Up | Self::Asleep | Self::Waking)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Node {
    pub name: String,
    pub state: NodeState,
    /// Why it is not up, or else what is amiss with it.
    pub reason: Option<String>,
    pub cpus: u32,
    pub memory: Size,
    /// What is set aside for its running tasks.
    pub reserved: Resources,
    /// How many tasks it runs.
    pub running: u64,
    /// Of one core, as a multiple of the cluster's first node. Null until it is measured.
    pub speed: Option<f32>,
    /// Bytes written and synced in a second.
    pub disk_speed: Option<f32>,
    /// The cores that were last seen busy with what dandori did not start.
    pub outside_load: Option<f32>,
    /// Null if it has not called since the server started.
    pub last_heard: Option<Moment>,
    /// Of its agent.
    pub version: String,
    pub labels: BTreeMap<String, String>,
    pub gpus: Vec<Gpu>,
    /// How many of them its running tasks have.
    pub gpus_reserved: f64,
    /// It runs only these users' jobs. Null for everyone's.
    pub users: Option<BTreeSet<String>>,
    /// It runs only the jobs of this Unix account. Null for those of any.
    pub account: Option<String>,
    /// Set if it stands for another cluster. `cpus` and `memory` are then how much it may have there at once.
    pub bridge: Option<Bridge>,
    #[serde(default)]
    pub power: NodePower,
}

/// What an admin does to a node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeChange {
    /// It takes no more work.
    Drain {
        reason: Option<String>,
        /// What runs there is stopped, and queued again.
        #[serde(default)]
        force: bool,
    },
    /// Ends a drain, and takes back a node that was set aside.
    Resume,
    /// Sets labels over those of its agent. Null takes one away again.
    Label(BTreeMap<String, Option<String>>),
    /// Forgets the node, and revokes its token. It must run nothing.
    Remove,
    /// Its owner must allow it, and it must run nothing. A cloud instance is destroyed.
    Sleep,
    Wake,
    Power(PowerChange),
}

impl Node {
    pub fn check_name(name: &str) -> Result<(), Invalid> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
        if !(1..=limits::NODE_NAME_BYTES).contains(&name.len()) || !name.chars().all(allowed) {
            refuse!(
                "a node's name is 1 to {} letters, digits, dots, dashes or underscores; choose one with --name",
                limits::NODE_NAME_BYTES
            );
        }
        Ok(())
    }
}

/// All that an agent needs to join, as one word that survives being pasted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinToken {
    /// Tells a server that has moved from another server.
    pub cluster: String,
    /// With standby servers, all their addresses with commas between them.
    pub url: String,
    /// Of a certificate that no authority has signed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<Pin>,
    pub secret: String,
}

const JOIN_PREFIX: &str = "dandori1_";

impl fmt::Display for JoinToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = serde_json::to_vec(self).map_err(|_| fmt::Error)?;
        write!(f, "{JOIN_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(json))
    }
}

impl FromStr for JoinToken {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let json =
            text.trim().strip_prefix(JOIN_PREFIX).and_then(|word| BASE64_URL_SAFE_NO_PAD.decode(word).ok());
        match json.and_then(|json| serde_json::from_slice(&json).ok()) {
            Some(token) => Ok(token),
            None => refuse!(
                "this is not a join token, or part of it is missing; get one with `dandori node token`"
            ),
        }
    }
}

impl Reach {
    /// What goes into a token. The address by which we reach the server serves others too, unless it is our own
    /// loopback, or a number where the certificate has a name. `host` is our machine's name.
    pub fn url_for_others(&self, ours: &str, host: &str) -> String {
        let (scheme, rest) = ours.split_once("://").unwrap_or_default();
        match (self.listen.parse::<SocketAddr>(), &self.certified_name) {
            _ if !self.urls.is_empty() => self.urls.join(","),
            (Ok(listen), Some(name)) if rest.parse::<SocketAddr>().is_ok() => {
                format!("{scheme}://{name}:{}", listen.port())
            }
            (Ok(listen), _) if listen.ip().is_unspecified() && Self::loopback_port(ours).is_some() => {
                format!("{scheme}://{host}:{}", listen.port())
            }
            _ => ours.into(),
        }
    }

    /// `None` if other machines could use this address.
    pub fn loopback_port(url: &str) -> Option<u16> {
        let address: SocketAddr =
            url.split_once("://")?.1.replace("localhost:", "127.0.0.1:").parse().ok()?;
        address.ip().is_loopback().then_some(address.port())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_are_given_an_address_that_they_can_reach() {
        for (ours, listen, certified, expected) in [
            ("http://127.0.0.1:7733", "0.0.0.0:7733", None, "http://head:7733"),
            ("http://[::1]:7733", "[::]:7733", None, "http://head:7733"),
            ("http://localhost:7733", "0.0.0.0:7733", None, "http://head:7733"),
            ("http://127.0.0.1:7733", "127.0.0.1:7733", None, "http://127.0.0.1:7733"),
            ("http://queue.example:80", "0.0.0.0:7733", None, "http://queue.example:80"),
            ("https://10.0.0.1:7733", "10.0.0.1:7733", Some("queue.example"), "https://queue.example:7733"),
        ] {
            let certified_name = certified.map(String::from);
            let server = Reach { listen: listen.into(), urls: Vec::new(), pin: None, certified_name };
            assert_eq!(server.url_for_others(ours, "head"), expected);
        }
    }
}
