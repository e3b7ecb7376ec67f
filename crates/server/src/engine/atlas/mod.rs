//! What nodes have said of the network and of their replicas. None of it is stored: agents say it again with each hello.

mod hosts;
mod sites;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use dandori_model::check_in::CheckIn;
use dandori_model::files::Hash;
use dandori_model::net::{Attributes, Contact, Findings, Found, Groups, PEERS, Query, SITE, Standing};
use dandori_model::swarm::{Content, Endpoint};
use dandori_model::wire::Order;
use dandori_model::{Invalid, Labels, Moment, NodeId};

pub use self::hosts::Host;
pub use self::sites::Sites;
use super::Engine;
use super::nodes::Node;

#[derive(Default)]
pub(super) struct Atlas {
    neighbours: BTreeMap<NodeId, Neighbour>,
    /// Each with the account whose cache has it, or with none for a replica.
    holders: HashMap<Content, BTreeSet<(NodeId, Option<String>)>>,
    /// The label or latency group of each node that has one.
    pub site_of: BTreeMap<NodeId, String>,
    /// The scheduler's numbers for the places that it has been told of.
    pub numbers: BTreeMap<String, u32>,
    pub sites: Sites,
    /// By user and lock.
    pub builds: BTreeMap<(String, Hash), super::BuildTimes>,
    /// When `sites` was worked out, and whether anything has changed since.
    surveyed: (Moment, bool),
    /// Whose holders have changed since the scheduler was told.
    pub changed: BTreeSet<Content>,
    pub has_new_sites: bool,
    pub to_brief: BTreeSet<NodeId>,
    /// How many nodes were ever removed. The overlay's key follows from it, so that none of them can stay there.
    pub removed: u64,
    /// For the planner of replicas.
    pub has_news: bool,
}

#[derive(Default)]
struct Neighbour {
    said: CheckIn,
    wanted: BTreeSet<Hash>,
    /// The replicas that it is yet to be told to check.
    suspected: BTreeSet<Hash>,
    /// What each account's cache holds.
    cached: BTreeMap<String, Vec<Content>>,
}

/// The engine's part of a briefing.
pub struct Introduction {
    pub is_alone: bool,
    pub peers: BTreeMap<String, Contact>,
    pub key_number: u64,
    pub labels: Labels,
    pub replicas: BTreeSet<Hash>,
    pub suspected: BTreeSet<Hash>,
}

impl Atlas {
    fn hold(&mut self, content: Content, holder: (NodeId, Option<String>), holds: bool) {
        let holders = self.holders.entry(content.clone()).or_default();
        let is_news = if holds { holders.insert(holder) } else { holders.remove(&holder) };
        if holders.is_empty() {
            self.holders.remove(&content);
        }
        self.changed.extend(is_news.then_some(content));
    }

    /// The nodes that are at no site, and so have rates of their own.
    pub fn apart(&self) -> impl Iterator<Item = NodeId> {
        self.neighbours.keys().copied().filter(|id| !self.site_of.contains_key(id))
    }

    fn peers(&self) -> impl Iterator<Item = NodeId> {
        self.neighbours.iter().filter(|(_, it)| !it.said.is_apart).map(|(&id, _)| id)
    }
}

impl Engine {
    pub fn check_in(&mut self, id: NodeId, said: CheckIn) -> Option<Introduction> {
        let labels = self.nodes.get(&id)?.record.labels.clone();
        let atlas = &mut self.atlas;
        let old = atlas.neighbours.remove(&id);
        let before = old
            .as_ref()
            .map(|it| it.said.clone())
            .unwrap_or(CheckIn { is_apart: true, ..CheckIn::default() });
        for &version in before.replicas.symmetric_difference(&said.replicas) {
            atlas.hold(Content::Manifest(version), (id, None), said.replicas.contains(&version));
        }
        atlas.has_news |= before.replicas != said.replicas || (before.room.0 == 0) != (said.room.0 == 0);
        // In a larger cluster a newcomer finds enough of the others by itself.
        let is_small = atlas.neighbours.len() <= PEERS;
        if is_small && (before.contact != said.contact || before.is_apart != said.is_apart) {
            let others = Vec::from_iter(atlas.peers());
            atlas.to_brief.extend(others);
        }
        atlas.surveyed.1 = true;
        let is_alone = said.is_apart || atlas.peers().next().is_none();
        let mut neighbour = match old {
            Some(old) => Neighbour { said, ..old },
            // Until the next plan it keeps what it has.
            None => Neighbour { wanted: said.replicas.clone(), said, ..Neighbour::default() },
        };
        let (replicas, suspected) = (neighbour.wanted.clone(), std::mem::take(&mut neighbour.suspected));
        atlas.neighbours.insert(id, neighbour);
        self.locate(id);
        let peers = if is_alone { BTreeMap::new() } else { self.roster(id) };
        Some(Introduction { is_alone, peers, key_number: self.atlas.removed, labels, replicas, suspected })
    }

    /// Those that follow it in a ring, so that the rosters together join all nodes.
    fn roster(&self, id: NodeId) -> BTreeMap<String, Contact> {
        let ring = self.atlas.neighbours.range(id..).skip(1).chain(self.atlas.neighbours.range(..id));
        let contact = |(id, it): (_, &Neighbour)| {
            let node = self.nodes.get(id).filter(|node| node.in_step)?;
            Some((node.record.name.clone(), it.said.contact.clone()?))
        };
        ring.filter_map(contact).take(PEERS).collect()
    }

    pub(super) fn change_overlay_key(&mut self) {
        self.atlas.removed += 1;
        self.atlas.to_brief.extend(self.atlas.neighbours.keys());
    }

    pub(super) fn forget_neighbour(&mut self, id: NodeId) {
        let Some(Neighbour { said, cached, .. }) = self.atlas.neighbours.remove(&id) else { return };
        let replicas = said.replicas.into_iter().map(|version| (None, Content::Manifest(version)));
        let cached = cached
            .into_iter()
            .flat_map(|(account, all)| all.into_iter().map(move |it| (Some(account.clone()), it)));
        for (account, content) in replicas.chain(cached) {
            self.atlas.hold(content, (id, account), false);
        }
        self.atlas.site_of.remove(&id);
        (self.atlas.has_news, self.atlas.surveyed.1) = (true, true);
    }

    pub(super) fn brief(&mut self) {
        for id in std::mem::take(&mut self.atlas.to_brief) {
            if self.atlas.neighbours.contains_key(&id) {
                self.order(id, Order::CheckIn);
            }
        }
    }

    /// Call it when a node's labels or findings may have changed.
    pub(super) fn locate(&mut self, id: NodeId) {
        let label = self.nodes.get(&id).and_then(|node| node.record.label(SITE)).map(String::as_str);
        let site = label
            .or_else(|| self.atlas.neighbours.get(&id)?.said.findings.standing.group())
            .map(String::from);
        if site.as_ref() == self.atlas.site_of.get(&id) {
            return;
        }
        let number = site.as_deref().map(|site| self.site_number(site));
        self.scheduler.set_site(id, number);
        match site {
            Some(site) => self.atlas.site_of.insert(id, site),
            None => self.atlas.site_of.remove(&id),
        };
        (self.atlas.has_news, self.atlas.surveyed.1) = (true, true);
    }

    pub(super) fn site_number(&mut self, site: &str) -> dandori_schedule::SiteId {
        let next = self.atlas.numbers.len() as u32;
        dandori_schedule::SiteId(*self.atlas.numbers.entry(site.into()).or_insert(next))
    }

    pub fn site_of(&self, id: NodeId) -> Option<&str> {
        self.atlas.site_of.get(&id).map(String::as_str)
    }

    /// Its site. A node that is in none is a place of its own.
    pub fn place_of(&self, id: NodeId) -> String {
        self.site_of(id).map_or_else(|| self.node_name(id), String::from)
    }

    pub fn endpoint(&self, id: NodeId) -> Option<Endpoint> {
        self.atlas.neighbours.get(&id)?.said.endpoint
    }

    pub fn is_apart(&self, id: NodeId) -> bool {
        self.atlas.neighbours.get(&id).is_none_or(|it| it.said.is_apart)
    }

    /// Of the nodes that are in touch. A label counts at once, and for a node with no peers too.
    fn findings(&self) -> Vec<(&Node, Findings)> {
        let present = self.shown_nodes().filter(|node| node.in_step && node.cluster().is_none());
        let describe = |node: &Node| {
            let said = self.atlas.neighbours.get(&node.record.id);
            let mut findings = said.map(|it| it.said.findings.clone()).unwrap_or_default();
            if let Some(site) =
                node.record.label(SITE).filter(|&site| findings.standing.group() != Some(site))
            {
                findings.standing =
                    Standing::Member { group: site.clone(), representative: node.record.name.clone() };
            }
            findings
        };
        present.map(|node| (node, describe(node))).collect()
    }

    pub fn groups(&self) -> Groups {
        Groups::of(self.findings().iter().map(|(node, findings)| (&*node.record.name, findings)))
    }

    /// As the nodes' own directory answers.
    pub fn find_nodes(&self, query: &Query) -> Result<Found, Invalid> {
        self.check_node_names(&query.near.iter().cloned().collect())?;
        let findings = self.findings();
        let describe = |node @ Node { record, runs, .. }: &Node| Attributes {
            name: record.name.clone(),
            cpus: record.capacity.cpus,
            memory: record.capacity.memory,
            gpus: record.traits.gpus.len() as u32,
            gpu_model: record.traits.gpus.first().and_then(|gpu| gpu.model.clone()),
            labels: record.each_label().map(|(key, value)| (key.clone(), value.clone())).collect(),
            is_busy: !runs.is_empty() || !node.takes_work(),
        };
        let attributes = Vec::from_iter(findings.iter().map(|(node, _)| describe(node)));
        let origin = findings.iter().find(|(node, _)| Some(&node.record.name) == query.near.as_ref());
        let nodes = attributes.iter().zip(findings.iter().map(|(_, findings)| findings.standing.group()));
        Ok(query.search(nodes, origin.map(|(node, findings)| (&*node.record.name, findings))))
    }
}
