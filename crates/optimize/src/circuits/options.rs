//! What the network to plan is made of.

use serde::{Deserialize, Serialize};

/// A switch's table has up to the square of this many lines.
pub const MOST_NODES_PER_SWITCH: u32 = 256;
/// 10 Gbit/s. Both kinds of link have it, so that no gain comes from assuming faster optics.
const USUAL_RATE: f64 = 1.25e9;
const MOST_RATE: f64 = 1e18;
const MOST_OVERSUBSCRIPTION: f64 = 1e6;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// By default the square root of the nodes, rounded up, and at most 32.
    pub nodes_per_switch: Option<u32>,
    /// By default as many as the nodes have links for.
    pub most_circuits: Option<u32>,
    /// Bytes in a second, each way.
    pub packet_rate: f64,
    pub circuit_rate: f64,
    /// How many times slower a switch's uplink is than the links of its nodes together.
    pub oversubscription: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the traffic has no ranks")]
    NoRanks,
    #[error("the ranks on a node must be 1 or more")]
    RanksPerNode,
    #[error("the nodes under a switch must be from 1 to {MOST_NODES_PER_SWITCH}")]
    NodesPerSwitch,
    #[error("the rate of a link must be from 1 to {MOST_RATE:e} bytes a second")]
    Rate,
    #[error("the oversubscription must be from 1, for full bisection, to {MOST_OVERSUBSCRIPTION}")]
    Oversubscription,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            nodes_per_switch: None,
            most_circuits: None,
            packet_rate: USUAL_RATE,
            circuit_rate: USUAL_RATE,
            oversubscription: 4.0,
        }
    }
}

impl Options {
    pub(super) fn check(&self) -> Result<(), Error> {
        if self.nodes_per_switch.is_some_and(|nodes| !(1..=MOST_NODES_PER_SWITCH).contains(&nodes)) {
            Err(Error::NodesPerSwitch)
        } else if ![self.packet_rate, self.circuit_rate].iter().all(|rate| (1.0..=MOST_RATE).contains(rate)) {
            Err(Error::Rate)
        } else if !(1.0..=MOST_OVERSUBSCRIPTION).contains(&self.oversubscription) {
            Err(Error::Oversubscription)
        } else {
            Ok(())
        }
    }
}
