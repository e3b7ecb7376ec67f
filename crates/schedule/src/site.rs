//! Nodes that are near each other. A task for several nodes keeps to one site where that costs it no wait.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use dandori_model::NodeId;

use crate::choice::Offer;
use crate::pass::Pass;
use crate::{Need, Scheduler};

/// A latency group, or the value of a label.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(pub u32);

#[derive(Debug, Clone, Default)]
pub(crate) struct Sites {
    of_nodes: HashMap<NodeId, SiteId>,
    members: BTreeMap<SiteId, BTreeSet<NodeId>>,
}

impl Sites {
    pub fn count(&self) -> usize {
        self.members.len()
    }

    pub fn of(&self, node: NodeId) -> Option<SiteId> {
        self.of_nodes.get(&node).copied()
    }

    pub fn members(&self, site: SiteId) -> impl Iterator<Item = NodeId> + '_ {
        self.members.get(&site).into_iter().flatten().copied()
    }

    /// How many sites the nodes are at. One that has none could be anywhere, and counts as a site by itself.
    pub fn spanned(&self, nodes: impl Iterator<Item = NodeId>) -> usize {
        nodes.map(|node| self.of(node).ok_or(node)).collect::<BTreeSet<_>>().len()
    }

    fn set(&mut self, node: NodeId, site: Option<SiteId>) {
        if let Some(old) = self.of_nodes.remove(&node) {
            let members = self.members.entry(old).or_default();
            members.remove(&node);
            if members.is_empty() {
                self.members.remove(&old);
            }
        }
        if let Some(site) = site {
            self.of_nodes.insert(node, site);
            self.members.entry(site).or_default().insert(node);
        }
    }
}

impl Scheduler {
    /// It bears on the tasks that start from now on. A node has no site until it is given one.
    pub fn set_site(&mut self, node: NodeId, site: Option<SiteId>) {
        if self.sites.of(node) != site {
            Arc::make_mut(&mut self.sites).set(node, site);
        }
    }
}

impl Pass<'_> {
    /// The quickest team at one site, or else one at fewer sites than `anywhere`, or else that.
    pub fn nearest_team(&self, need: &Need, anywhere: Vec<Offer>) -> Vec<Offer> {
        let sites = &self.scheduler.sites;
        let spanned = |team: &[Offer]| sites.spanned(team.iter().map(|offer| offer.node));
        if sites.count() == 0 || spanned(&anywhere) == 1 {
            return anywhere;
        }
        self.quickest_team(self.scheduler.access(need.shape()).at_one_site(), need)
            .or_else(|| self.team_at_few_sites(need, &anywhere).filter(|it| spanned(it) < spanned(&anywhere)))
            .unwrap_or(anywhere)
    }

    /// Takes first the sites that have most nodes to offer, and last the `known` nodes that have no site.
    fn team_at_few_sites(&self, need: &Need, known: &[Offer]) -> Option<Vec<Offer>> {
        let (access, sites) = (self.scheduler.access(need.shape()), &self.scheduler.sites);
        let mut by_site = BTreeMap::<SiteId, Vec<Offer>>::new();
        for (id, site) in access.vacancies().filter_map(|it| Some((it.id, sites.of(it.id)?))) {
            by_site.entry(site).or_default().extend(self.offer(access, id, need));
        }
        let mut lists: Vec<_> = by_site.into_values().collect();
        lists.iter_mut().for_each(|offers| offers.sort_by_key(|offer| (offer.run_time, offer.waste())));
        lists.sort_by_key(|offers| (Reverse(offers.len()), offers.last().map(|offer| offer.run_time)));
        let others = known.iter().copied().filter(|offer| sites.of(offer.node).is_none());
        let team = access.team(lists.into_iter().flatten().chain(others).map(|offer| (offer.node, offer)))?;
        Some(team.into_iter().map(|(_, offer)| offer).collect())
    }
}
