//! Forwarding tables. They list only what differs from the way up, so all together have at most a few lines for
//! each node, and two for each node and port of a switch.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::network::Network;
use super::routing::{Demand, Routing};

/// A step from a node straight to another is over their circuit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hop {
    Node(u32),
    Switch(u32),
    Core,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub at: Hop,
    /// In order, and none overlaps another.
    pub routes: Vec<Route>,
    /// For every other node. The core has none.
    pub default: Option<Hop>,
}

/// For the nodes from `first` to `last`, with both.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub first: u32,
    pub last: u32,
    pub next: Hop,
}

impl Table {
    pub fn next(&self, to: u32) -> Option<Hop> {
        let route = self.routes.get(self.routes.partition_point(|route| route.last < to));
        route.filter(|route| route.first <= to).map(|route| route.next).or(self.default)
    }

    fn new(at: Hop, lines: BTreeMap<u32, Hop>, default: Option<Hop>) -> Self {
        let mut routes: Vec<Route> = Vec::new();
        for (to, next) in lines {
            match routes.last_mut() {
                Some(route) if route.next == next && route.last + 1 == to => route.last = to,
                _ => routes.push(Route { first: to, last: to, next }),
            }
        }
        Self { at, routes, default }
    }
}

pub(super) fn build(network: &Network, routing: &Routing) -> Vec<Table> {
    let mut lines = BTreeMap::<Hop, BTreeMap<u32, Hop>>::new();
    let mut add = |at, to, next| lines.entry(at).or_default().insert(to, next);
    for node in 0..network.nodes {
        add(Hop::Core, node, Hop::Switch(network.group(node)));
        add(Hop::Switch(network.group(node)), node, Hop::Node(node));
    }
    for &Demand { group, to, way, .. } in &routing.demands {
        if let Some((near, far)) = way.shared {
            add(Hop::Switch(group), to, Hop::Node(near));
            add(Hop::Node(near), to, Hop::Node(far));
        }
        if let Some(from) = way.direct {
            add(Hop::Node(from), to, Hop::Node(to));
        }
    }
    let nodes = (0..network.nodes).map(|node| (Hop::Node(node), Some(Hop::Switch(network.group(node)))));
    let switches = (0..network.groups()).map(|group| (Hop::Switch(group), Some(Hop::Core)));
    let table = |(at, default)| Table::new(at, lines.remove(&at).unwrap_or_default(), default);
    nodes.chain(switches).chain([(Hop::Core, None)]).map(table).collect()
}
