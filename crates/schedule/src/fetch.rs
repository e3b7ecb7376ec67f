//! How long a node needs to fetch the inputs of a class's tasks, and which nodes are nearest to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use dandori_model::{NodeId, Span};

use crate::access::Access;
use crate::{ClassId, Scheduler, SiteId};

/// The time until a node has what it lacks. A node's own counts before that of its site, and that before the usual.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Fetch {
    pub usual: Span,
    pub sites: BTreeMap<SiteId, Span>,
    pub nodes: BTreeMap<NodeId, Span>,
}

/// With its sites and its nodes in order, the quickest first.
#[derive(Debug, Clone)]
pub(crate) struct Sources {
    fetch: Fetch,
    sites: Vec<(Span, SiteId)>,
    nodes: Vec<(Span, NodeId)>,
}

impl Sources {
    fn new(fetch: Fetch) -> Self {
        Self { sites: in_order(&fetch.sites), nodes: in_order(&fetch.nodes), fetch }
    }

    /// An id may be given to another node, which has nothing.
    pub fn forget_node(sources: &mut Arc<Self>, node: NodeId) {
        if sources.fetch.nodes.contains_key(&node) {
            let sources = Arc::make_mut(sources);
            sources.fetch.nodes.remove(&node);
            sources.nodes.retain(|&(_, other)| other != node);
        }
    }

    fn has_slower_than_usual(&self) -> bool {
        self.sites.last().map(|it| it.0).max(self.nodes.last().map(|it| it.0)) > Some(self.fetch.usual)
    }
}

fn in_order<T: Ord + Copy>(times: &BTreeMap<T, Span>) -> Vec<(Span, T)> {
    let mut order: Vec<_> = times.iter().map(|(&id, &time)| (time, id)).collect();
    order.sort_unstable();
    order
}

impl Scheduler {
    /// Replaces the times of a class. `None` is for one with nothing to fetch. It does not change what is expected
    /// of the tasks that already run.
    pub fn set_fetch(&mut self, class: ClassId, fetch: Option<Fetch>) {
        self.classes.terms_mut(class).sources = fetch.map(Sources::new).map(Arc::new);
    }

    pub(crate) fn fetch_time(&self, class: ClassId, node: NodeId) -> Span {
        self.time_from(self.classes.terms(class).sources.as_deref(), node)
    }

    fn time_from(&self, sources: Option<&Sources>, node: NodeId) -> Span {
        sources.map_or(Span::ZERO, |Sources { fetch, .. }| {
            let of_site = || fetch.sites.get(&self.sites.of(node)?);
            fetch.nodes.get(&node).or_else(of_site).copied().unwrap_or(fetch.usual)
        })
    }
}

impl Access<'_> {
    pub fn fetch_time(self, node: NodeId) -> Span {
        self.scheduler.time_from(self.sources, node)
    }

    /// What `judge` makes of the nodes that fetch soonest, which the standings know nothing of. There are up to
    /// `count` from the nodes that have a time of their own, from those at sites that have one, and from the rest
    /// if those are quicker than some.
    pub fn nearest_to_data<T>(self, count: usize, judge: impl Fn(NodeId) -> Option<T>) -> Vec<T> {
        let Some(sources) = self.sources else { return Vec::new() };
        let (Fetch { nodes, sites, .. }, all) = (&sources.fetch, self.scheduler);
        let by_node = sources.nodes.iter().map(|&(_, id)| id);
        let by_site = sources.sites.iter().flat_map(|&(_, site)| all.sites.members(site));
        let by_site = by_site.filter(|id| !nodes.contains_key(id));
        let mut found: Vec<_> = by_node.filter_map(&judge).take(count).collect();
        found.extend(by_site.filter_map(&judge).take(count));
        if sources.has_slower_than_usual() {
            let is_usual = |&id: &NodeId| {
                !nodes.contains_key(&id) && all.sites.of(id).is_none_or(|site| !sites.contains_key(&site))
            };
            found.extend(self.vacancies().map(|it| it.id).filter(is_usual).filter_map(&judge).take(count));
        }
        found
    }
}
