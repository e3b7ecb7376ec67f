//! What nodes know of the network between them.
//!
//! The server only introduces. An agent sends its [`Contact`] and its [`Findings`] when it checks in, and gets
//! a [`Roster`]. [`Groups`] and the answer to a [`Query`] are both made from findings.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, Labels, Node, Size, check_labels, limits, refuse};

/// The most nodes in a roster, and the most that one node measures.
pub const PEERS: usize = 64;
/// The most nodes that a query finds.
pub const MATCHES: u32 = 1000;
/// The label whose value names a node's group, whatever the delays.
pub const SITE: &str = "site";
/// A delay is the round trip of a message of this size and a short answer, so a slow link counts as a long one.
pub const PROBE: Size = Size::kib(32);

/// How other nodes reach a node's overlay.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Contact {
    /// Its libp2p peer id.
    pub peer: String,
    #[schema(value_type = String)]
    pub address: SocketAddr,
}

impl Contact {
    pub fn check(&self) -> Result<(), Invalid> {
        if !(1..=128).contains(&self.peer.len()) || !self.peer.chars().all(|c| c.is_ascii_alphanumeric()) {
            refuse!("a peer id is 1 to 128 letters and digits");
        }
        let ip = self.address.ip();
        if ip.is_unspecified() || ip.is_multicast() || self.address.port() == 0 {
            refuse!("{} is not the address and port of one machine; change --address", self.address);
        }
        Ok(())
    }
}

/// Lets its holder into the overlay.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct OverlayKey(pub [u8; 32]);

impl fmt::Debug for OverlayKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OverlayKey(..)")
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Roster {
    /// Nodes with different keys cannot talk, so all should hear of a change soon.
    pub key: OverlayKey,
    /// Other nodes by name. Any will do, as long as the rosters together leave no nodes apart from the rest.
    pub peers: BTreeMap<String, Contact>,
}

impl Roster {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.peers.len() > PEERS {
            refuse!("a roster names at most {PEERS} nodes");
        }
        self.peers.iter().try_for_each(|(name, contact)| Node::check_name(name).and(contact.check()))
    }
}

/// Where a node stands among the others.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It knows of no other node, or has yet to measure any.
    #[default]
    Alone,
    /// None of the nodes that it knows answers.
    ReachesNone,
    /// It reaches others, and they cannot connect to it.
    Unreachable,
    Member {
        group: String,
        representative: String,
    },
}

impl Standing {
    pub fn group(&self) -> Option<&str> {
        match self {
            Self::Member { group, .. } => Some(group),
            _ => None,
        }
    }
}

/// A sentence.
impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Alone => f.write_str("It has measured no other node: it is new, alone or has --no-peers."),
            Self::ReachesNone => {
                f.write_str("No other node answers it; check firewalls, and their --address.")
            }
            Self::Unreachable => {
                f.write_str("Others cannot connect to it; check its firewall, --address and --peer-port.")
            }
            Self::Member { group, .. } => write!(f, "It is in the group {group}."),
        }
    }
}

/// What a node has measured of the way to another.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Link {
    /// The least round trip of 32 KiB and a short answer.
    pub delay_ms: f32,
    /// Towards the other node. Null for most, since few links are tried.
    pub bytes_per_second: Option<f32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Findings {
    pub standing: Standing,
    /// By the other node's name.
    pub links: BTreeMap<String, Link>,
}

impl Findings {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.links.len() > PEERS {
            refuse!("a node reports at most {PEERS} links");
        }
        if let Standing::Member { group, representative } = &self.standing {
            check_labels(&Labels::from([("group".into(), group.clone())]))?;
            Node::check_name(representative)?;
        }
        let is_sound = |number: f32| number.is_finite() && number > 0.0;
        if !self.links.values().all(|it| is_sound(it.delay_ms) && it.bytes_per_second.is_none_or(is_sound)) {
            refuse!("a link's delay and rate are numbers above zero");
        }
        self.links.keys().try_for_each(|name| Node::check_name(name))
    }
}

/// The answer of `net groups`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Groups {
    /// The names of each group's nodes.
    pub groups: Vec<Vec<String>>,
    /// In the same order.
    pub details: Vec<GroupDetail>,
    /// The nodes that are in no group, and why.
    pub ungrouped: BTreeMap<String, Standing>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GroupDetail {
    pub id: String,
    /// The one that most members name.
    pub representative: String,
    /// The means of what its members measured, by the id of the group at the other end, its own too.
    pub links: BTreeMap<String, Link>,
}

impl Groups {
    pub fn of<'a>(nodes: impl IntoIterator<Item = (&'a str, &'a Findings)>) -> Self {
        let nodes: BTreeMap<&str, &Findings> = nodes.into_iter().collect();
        let mut all = Self::default();
        let mut members = BTreeMap::<&str, Vec<(&str, &str, &Findings)>>::new();
        for (&name, &findings) in &nodes {
            match &findings.standing {
                Standing::Member { group, representative } => {
                    members.entry(group).or_default().push((name, representative, findings));
                }
                other => _ = all.ungrouped.insert(name.into(), other.clone()),
            }
        }
        for (id, members) in members {
            let mut votes = BTreeMap::<&str, usize>::new();
            members.iter().for_each(|(_, representative, _)| *votes.entry(representative).or_default() += 1);
            let representative = votes.into_iter().max_by_key(|it| it.1).map_or("", |it| it.0).into();
            let links = members.iter().flat_map(|(_, _, findings)| &findings.links);
            let links = means_by_group(links, |name| nodes.get(name)?.standing.group());
            all.groups.push(members.iter().map(|it| it.0.into()).collect());
            all.details.push(GroupDetail { id: id.into(), representative, links });
        }
        all
    }
}

fn means_by_group<'a>(
    links: impl IntoIterator<Item = (&'a String, &'a Link)>,
    group_of: impl Fn(&str) -> Option<&'a str>,
) -> BTreeMap<String, Link> {
    let mut by_group = BTreeMap::<&str, Vec<&Link>>::new();
    for (group, link) in links.into_iter().filter_map(|(name, link)| Some((group_of(name)?, link))) {
        by_group.entry(group).or_default().push(link);
    }
    let mean = |links: &[&Link], part: fn(&Link) -> Option<f32>| {
        let count = links.iter().filter_map(|it| part(it)).count() as f32;
        links.iter().filter_map(|it| Some(part(it)? / count)).reduce(|sum, it| sum + it)
    };
    let means = by_group.into_iter().filter_map(|(group, links)| {
        let delay_ms = mean(&links, |it| Some(it.delay_ms))?;
        Some((group.into(), Link { delay_ms, bytes_per_second: mean(&links, |it| it.bytes_per_second) }))
    });
    means.collect()
}

/// What the directory holds of a node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Attributes {
    pub name: String,
    pub cpus: u32,
    pub memory: Size,
    pub gpus: u32,
    pub gpu_model: Option<String>,
    pub labels: Labels,
    pub is_busy: bool,
}

impl Attributes {
    pub fn check(&self) -> Result<(), Invalid> {
        let is_plain = |it: &String| it.len() <= limits::NAME_BYTES && !it.chars().any(char::is_control);
        if !self.gpu_model.iter().all(is_plain) {
            refuse!("a GPU's model is at most {} bytes, with no control characters", limits::NAME_BYTES);
        }
        Node::check_name(&self.name).and(check_labels(&self.labels))
    }
}

/// What `net find` asks for. The amounts are the least that will do.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Query {
    pub labels: Labels,
    pub cpus: u32,
    pub memory: Size,
    pub gpus: u32,
    /// A part of the model's name, in any case.
    pub gpu_model: Option<String>,
    /// Only nodes that are not busy.
    pub idle: bool,
    /// The node to measure from. Null is the node that is asked, if any.
    pub near: Option<String>,
    /// Null for as many as there may be.
    pub limit: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Match {
    #[serde(flatten)]
    pub node: Attributes,
    pub group: Option<String>,
    /// From the node that it is to be near: as measured, or else the mean to its group. Null if neither is known.
    pub delay_ms: Option<f32>,
}

/// The answer of `net find`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Found {
    /// Nearest first.
    pub nodes: Vec<Match>,
}

impl Query {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.limit.is_some_and(|limit| !(1..=MATCHES).contains(&limit)) {
            refuse!("--limit is from 1 to {MATCHES}");
        }
        self.near.as_deref().map_or(Ok(()), Node::check_name).and(check_labels(&self.labels))
    }

    pub fn accepts(&self, node: &Attributes) -> bool {
        let model = || node.gpu_model.as_deref().unwrap_or_default().to_lowercase();
        node.cpus >= self.cpus
            && node.memory >= self.memory
            && node.gpus >= self.gpus
            && !(self.idle && node.is_busy)
            && self.gpu_model.as_ref().is_none_or(|part| model().contains(&part.to_lowercase()))
            && self.labels.iter().all(|(key, value)| node.labels.get(key) == Some(value))
    }

    /// Searches `nodes`, each with its group. `origin` is the node to measure from, with its findings; its own
    /// group comes first, since the delays inside a group are mostly noise. Of two with one name the first counts.
    pub fn search<'a>(
        &self,
        nodes: impl IntoIterator<Item = (&'a Attributes, Option<&'a str>)>,
        origin: Option<(&str, &'a Findings)>,
    ) -> Found {
        let mut names = BTreeSet::new();
        let nodes: Vec<_> = nodes.into_iter().filter(|(node, _)| names.insert(&node.name)).collect();
        let groups: BTreeMap<&str, _> = nodes.iter().map(|(node, group)| (&*node.name, *group)).collect();
        let links = origin.into_iter().flat_map(|(_, findings)| &findings.links);
        let means = means_by_group(links, |name| *groups.get(name)?);
        let home = origin.and_then(|(_, findings)| findings.standing.group());
        let delay = |name: &str, group: Option<&str>| match origin? {
            (origin, _) if origin == name => Some(0.0),
            (_, findings) => findings.links.get(name).or_else(|| means.get(group?)).map(|it| it.delay_ms),
        };
        let accepted = nodes.into_iter().filter(|(node, _)| self.accepts(node));
        let mut found: Vec<_> =
            accepted.map(|(node, group)| (node, group, delay(&node.name, group))).collect();
        found.sort_by_key(|&(node, group, delay)| {
            // The bits of numbers that are not negative are in the numbers' order.
            (home.is_some() && group != home, delay.unwrap_or(f32::INFINITY).to_bits(), &node.name)
        });
        found.truncate(self.limit.unwrap_or(MATCHES) as usize);
        let nodes = found.into_iter().map(|(node, group, delay_ms)| Match {
            node: node.clone(),
            group: group.map(String::from),
            delay_ms,
        });
        Found { nodes: nodes.collect() }
    }
}
