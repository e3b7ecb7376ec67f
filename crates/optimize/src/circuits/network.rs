//! The links of the network, and the bytes that each has to carry.

use std::ops::Range;

use super::Options;

/// A switch of the usual size has ports for so many nodes and its uplink.
const USUAL_MOST_NODES: u32 = 32;

/// One way of a link.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Link {
    FromNode(u32),
    ToNode(u32),
    /// From this node.
    Circuit(u32),
    FromGroup(u32),
    ToGroup(u32),
}

pub(super) struct Network {
    pub nodes: u32,
    /// The last group may be smaller.
    pub group_size: u32,
    options: Options,
}

impl Network {
    pub fn new(nodes: u32, options: &Options) -> Self {
        let usual = (f64::from(nodes).sqrt().ceil() as u32).min(USUAL_MOST_NODES);
        Self { nodes, group_size: options.nodes_per_switch.unwrap_or(usual), options: *options }
    }

    pub fn groups(&self) -> u32 {
        self.nodes.div_ceil(self.group_size)
    }

    pub fn group(&self, node: u32) -> u32 {
        node / self.group_size
    }

    pub fn members(&self, group: u32) -> Range<u32> {
        group * self.group_size..self.nodes.min((group + 1) * self.group_size)
    }

    pub fn seconds(&self, link: Link, bytes: u128) -> f64 {
        let Options { packet_rate, circuit_rate, oversubscription, .. } = self.options;
        let rate = match link {
            Link::FromNode(_) | Link::ToNode(_) => packet_rate,
            Link::Circuit(_) => circuit_rate,
            Link::FromGroup(_) | Link::ToGroup(_) => {
                packet_rate * f64::from(self.group_size) / oversubscription
            }
        };
        bytes as f64 / rate
    }
}
