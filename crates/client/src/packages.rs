//! The calls about conda environments and virtual clusters.

use dandori_model::JobId;
use dandori_model::cluster::{Opening, VirtualCluster};
use dandori_model::data::RangeQuery;
use dandori_model::packages::{BuildReport, ImageCache, Lock, PastRequests, RunEnvironment, Wish};
use serde::de::IgnoredAny;

use crate::{Client, Result};

impl Client {
    /// `None` while the solver is still at work.
    pub fn solve(&self, wish: &Wish) -> Result<Option<Lock>> {
        self.post_json("locks", wish)
    }

    pub fn lock(&self, job: JobId) -> Result<Lock> {
        self.get_json(&format!("jobs/{job}/lock"), &())
    }

    pub fn images(&self) -> Result<ImageCache> {
        self.get_json("images", &())
    }

    pub fn clusters(&self) -> Result<Vec<VirtualCluster>> {
        self.get_json("clusters", &())
    }

    /// With a job's token, as are all that follow.
    pub fn open_cluster(&self, opening: Opening) -> Result<()> {
        self.put_json::<IgnoredAny>("run/cluster", &opening).map(drop)
    }

    pub fn run_environment(&self) -> Result<RunEnvironment> {
        self.get_json("run/environment", &())
    }

    pub fn past_requests(&self) -> Result<PastRequests> {
        self.get_json("run/environment/past", &())
    }

    /// It fills `into`.
    pub fn package_range(&self, place: usize, offset: u64, into: &mut [u8]) -> Result<()> {
        let query = RangeQuery { offset, length: into.len() as u64 };
        self.fill(self.get(&format!("run/environment/packages/{place}"), &query)?, into)
    }

    pub fn report_build(&self, node: &str, report: &BuildReport) -> Result<()> {
        self.put_json::<IgnoredAny>(&format!("run/nodes/{node}/build"), report).map(drop)
    }
}
