//! What the ranks of an MPI job sent to each other.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, refuse};

pub const RANKS: u32 = 65_536;
/// Of one node's report. Beyond it the lightest are left out.
pub const FLOWS: usize = 100_000;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RankTraffic {
    pub ranks: u32,
    pub flows: Vec<Flow>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Flow {
    pub from: u32,
    pub to: u32,
    pub bytes: u64,
}

impl RankTraffic {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.ranks > RANKS || self.flows.len() > FLOWS {
            refuse!("a node reports the traffic of at most {RANKS} ranks, in at most {FLOWS} flows");
        }
        if self.flows.iter().any(|flow| flow.from.max(flow.to) >= self.ranks) {
            refuse!("a flow names a rank that is not below `ranks`");
        }
        Ok(())
    }
}
