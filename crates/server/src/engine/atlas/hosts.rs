//! Which nodes hold what.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::data::{Replica, ReplicaState};
use dandori_model::files::Hash;
use dandori_model::swarm::Content;
use dandori_model::{NodeId, Size};

use crate::engine::{Engine, TICKS_IN_TIMEOUT};

/// A node, as the planner of replicas sees it.
pub struct Host {
    pub id: NodeId,
    pub name: String,
    pub site: String,
    pub room: Size,
    /// It has not been lost, and does not sleep.
    pub is_present: bool,
    /// It is a workstation, may sleep, is rented or is being drained.
    pub may_leave: bool,
    /// Others can fetch from it.
    pub serves_peers: bool,
    /// If it takes only some users' jobs, or only one account's.
    pub users: Vec<BTreeSet<String>>,
    pub account: Option<String>,
    pub held: BTreeSet<Hash>,
    pub wanted: BTreeSet<Hash>,
}

/// A node that has all of some content.
pub struct Holder<'a> {
    pub node: NodeId,
    /// Whose cache has it. None for a replica.
    pub account: Option<&'a str>,
}

impl Engine {
    /// Those that are in touch.
    pub fn holders(&self, content: &Content) -> impl Iterator<Item = Holder<'_>> {
        let all = self.atlas.holders.get(content).into_iter().flatten();
        let present = all.filter(|(id, _)| self.nodes.get(id).is_some_and(|node| node.in_step));
        present.map(|(node, account)| Holder { node: *node, account: account.as_deref() })
    }

    /// In place of what was known of that account's cache on the node.
    pub fn note_cache(&mut self, id: NodeId, account: &str, held: Vec<Content>) {
        let Some(neighbour) = self.atlas.neighbours.get_mut(&id) else { return };
        let before = neighbour.cached.insert(account.into(), held.clone()).unwrap_or_default();
        let (before, after) = (BTreeSet::from_iter(before), BTreeSet::from_iter(held));
        for content in before.symmetric_difference(&after) {
            self.atlas.hold(content.clone(), (id, Some(account.into())), after.contains(content));
        }
    }

    pub fn hosts(&self) -> Vec<Host> {
        let host = |(&id, neighbour): (&NodeId, &super::Neighbour)| {
            let node = self.nodes.get(&id)?;
            let (record, traits) = (&node.record, &node.record.traits);
            Some(Host {
                id,
                name: record.name.clone(),
                site: self.place_of(id),
                room: neighbour.said.room,
                is_present: node.silent_ticks <= TICKS_IN_TIMEOUT && !node.is_off(),
                may_leave: traits.withheld.is_some()
                    || traits.sleep.is_some()
                    || record.power.pool.is_some()
                    || record.drain.is_some(),
                serves_peers: neighbour.said.findings.standing.group().is_some(),
                users: [&record.invited_users, &traits.users].into_iter().flatten().cloned().collect(),
                account: traits.account.clone(),
                held: neighbour.said.replicas.clone(),
                wanted: neighbour.wanted.clone(),
            })
        };
        self.atlas.neighbours.iter().filter_map(host).collect()
    }

    /// Has a node keep these replicas, and no others.
    pub fn want_replicas(&mut self, id: NodeId, wanted: BTreeSet<Hash>) {
        if let Some(neighbour) = self.atlas.neighbours.get_mut(&id).filter(|it| it.wanted != wanted) {
            neighbour.wanted = wanted;
            self.atlas.to_brief.insert(id);
        }
    }

    pub fn is_to_keep(&self, id: NodeId, version: Hash) -> bool {
        self.atlas.neighbours.get(&id).is_some_and(|it| it.wanted.contains(&version))
    }

    /// The node has failed a peer that asked it for this version.
    pub fn suspect(&mut self, id: NodeId, version: Hash) {
        if let Some(neighbour) =
            self.atlas.neighbours.get_mut(&id).filter(|it| it.said.replicas.contains(&version))
        {
            neighbour.suspected.insert(version);
            self.atlas.to_brief.insert(id);
        }
    }

    /// The server has lost pieces of this version, which a node may have.
    pub fn ask_for_pieces(&mut self, version: Hash) {
        let content = Content::Manifest(version);
        let replicas = self.holders(&content).filter(|holder| holder.account.is_none());
        let nodes = Vec::from_iter(replicas.map(|holder| holder.node));
        self.atlas.to_brief.extend(nodes);
    }

    pub fn replicas(&self) -> BTreeMap<Hash, Vec<Replica>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (id, neighbour) in &self.atlas.neighbours {
            let Some(node) = self.nodes.get(id) else { continue };
            for version in &neighbour.wanted {
                let state = match neighbour.said.replicas.contains(version) {
                    _ if !node.in_step => ReplicaState::Away,
                    true => ReplicaState::Ready,
                    false => ReplicaState::Copying,
                };
                let replica = Replica { node: node.record.name.clone(), site: self.place_of(*id), state };
                all.entry(*version).or_default().push(replica);
            }
        }
        all
    }

    pub fn take_replica_news(&mut self) -> bool {
        std::mem::take(&mut self.atlas.has_news)
    }
}
