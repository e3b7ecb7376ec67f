//! The calls about the network: groups, peers and the traffic between ranks.

use dandori_model::JobId;
use dandori_model::check_in::{Briefing, CacheReport, CheckIn};
use dandori_model::files::{Hash, Piece};
use dandori_model::net::{Found, Groups, Query};
use dandori_model::swarm::{Answer, Call, Transfer};
use dandori_model::traffic::RankTraffic;
use serde::de::IgnoredAny;

use crate::{Client, Result};

impl Client {
    pub fn groups(&self) -> Result<Groups> {
        self.get_json("net/groups", &())
    }

    pub fn find_nodes(&self, query: &Query) -> Result<Found> {
        self.post_json("net/find", query)
    }

    pub fn transfers(&self) -> Result<Vec<Transfer>> {
        self.get_json("net/transfers", &())
    }

    pub fn traffic(&self, job: JobId) -> Result<RankTraffic> {
        self.get_json(&format!("jobs/{job}/traffic"), &())
    }

    /// With a job's token, as are the next two. `node` is the one of its run that calls.
    pub fn report_traffic(&self, node: &str, traffic: &RankTraffic) -> Result<()> {
        self.put_json::<IgnoredAny>(&format!("run/nodes/{node}/traffic"), traffic).map(drop)
    }

    pub fn report_cache(&self, node: &str, report: &CacheReport) -> Result<()> {
        self.put_json::<IgnoredAny>(&format!("run/nodes/{node}/cache"), report).map(drop)
    }

    pub fn call_tracker(&self, node: &str, call: &Call) -> Result<Answer> {
        self.post_json(&format!("run/nodes/{node}/swarm"), call)
    }

    /// With a node's token, as are the next two.
    pub fn check_in(&self, check_in: &CheckIn) -> Result<Briefing> {
        self.post_json("agent/check-in", check_in)
    }

    pub fn call_tracker_for_replica(&self, call: &Call) -> Result<Answer> {
        self.post_json("agent/swarm", call)
    }

    /// Gives the server back a piece of a data set that it has lost.
    pub fn restore_piece(&self, version: Hash, piece: Hash, bytes: &[u8]) -> Result<Piece> {
        self.put_bytes(&format!("agent/files/{version}/pieces/{piece}"), &(), bytes)
    }
}
