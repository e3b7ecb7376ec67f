//! Plans a hybrid network for a program's traffic, by the method of the Resilient Grid project.
//!
//! Each node has a packet link to its group's switch, and an optical link that can be joined to one other node's.
//! The switches meet at a core, through thin uplinks. Setting circuits up on demand is too slow, so they are chosen
//! once: ranks are put on nodes and nodes in groups by their traffic, circuits go to the heaviest traffic between
//! groups, and the nodes at their ends forward for their groups.

mod assign;
mod network;
mod options;
mod routing;
mod tables;

use serde::{Deserialize, Serialize};

use self::network::Network;
pub use self::options::{Error, MOST_NODES_PER_SWITCH, Options};
use self::routing::Routing;
pub use self::tables::{Hop, Route, Table};
use crate::ranks::{self, Traffic};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The ranks of each node. Everything else names a node by its place here.
    pub nodes: Vec<Vec<u32>>,
    /// The nodes under each switch.
    pub groups: Vec<Vec<u32>>,
    pub circuits: Vec<Circuit>,
    /// Those of the nodes, then of the switches, then the core's.
    pub tables: Vec<Table>,
    pub seconds: Seconds,
    pub off_node: OffNode,
}

/// It carries traffic both ways.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Circuit {
    pub nodes: [u32; 2],
    pub bytes: u64,
}

/// How long the busiest link takes, when all the traffic is sent at once. The ranks are placed alike in all three.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Seconds {
    pub hybrid: f64,
    /// The same packet network, with no circuits.
    pub packet_thin: f64,
    /// Packets only, with uplinks as fast as all the links beneath them.
    pub packet_full_bisection: f64,
}

/// The share of bytes that leaves its node.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct OffNode {
    /// With the ranks in order.
    pub before: f64,
    pub after: f64,
}

/// The hybrid network is never slower than the thin one. A circuit that would carry nothing is left out.
pub fn plan(traffic: &Traffic, ranks_per_node: u32, options: &Options) -> Result<Plan, Error> {
    options.check()?;
    if ranks_per_node == 0 {
        return Err(Error::RanksPerNode);
    }
    if traffic.ranks() == 0 {
        return Err(Error::NoRanks);
    }
    let sizes = vec![ranks_per_node; traffic.ranks().div_ceil(ranks_per_node) as usize];
    let network = Network::new(sizes.len() as u32, options);
    let placed = ranks::place(traffic, &sizes);
    let grouped =
        ranks::place(&traffic.between(&placed), &vec![network.group_size; network.groups() as usize]);
    // With the nodes numbered group by group, one line of a table serves a whole group.
    let nodes: Vec<_> = grouped.iter().flatten().map(|&node| placed[node as usize].clone()).collect();
    let between = traffic.between(&nodes);

    let mut routing = Routing::by_packet(&network, &between);
    let packet_thin = routing.seconds();
    let packet_full_bisection = routing.seconds_at_full_bisection();
    routing.spread_over(&assign::circuits(&network, &between, options.most_circuits));
    Ok(Plan {
        groups: (0..network.groups()).map(|group| network.members(group).collect()).collect(),
        circuits: routing.circuits(),
        tables: tables::build(&network, &routing),
        seconds: Seconds { hybrid: routing.seconds(), packet_thin, packet_full_bisection },
        off_node: OffNode {
            before: ranks::off_node(traffic, &ranks::in_order(traffic.ranks(), &sizes)),
            after: ranks::off_node(traffic, &nodes),
        },
        nodes,
    })
}

impl Plan {
    /// Every hop from one node to another by the tables, with both ends. `None` if either is not a node, or the
    /// tables were changed so that they loop or lead nowhere.
    pub fn route(&self, from: u32, to: u32) -> Option<Vec<Hop>> {
        if from.max(to) as usize >= self.nodes.len() {
            return None;
        }
        let (mut at, mut hops) = (Hop::Node(from), Vec::new());
        while !hops.contains(&at) {
            hops.push(at);
            if at == Hop::Node(to) {
                return Some(hops);
            }
            at = self.tables[self.tables.binary_search_by_key(&at, |table| table.at).ok()?].next(to)?;
        }
        None
    }
}
