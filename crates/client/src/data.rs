//! The calls about data sets and objects.

use dandori_model::data::{DataChange, DataSet, DataStatus, RangeQuery, Reading, ReplicaPlan, SignedUrl};

use crate::{Client, Result};

impl Client {
    pub fn data_sets(&self) -> Result<Vec<DataStatus>> {
        self.get_json("data", &())
    }

    pub fn data_set(&self, name: &str) -> Result<DataStatus> {
        self.get_json(&format!("data/{name}"), &())
    }

    pub fn change_data(&self, name: &str, change: &DataChange) -> Result<DataSet> {
        self.post_json(&format!("data/{name}"), change)
    }

    pub fn remove_data(&self, name: &str) -> Result<DataSet> {
        self.delete_json(&format!("data/{name}"), &())
    }

    pub fn begin_read(&self, name: &str) -> Result<Reading> {
        self.post_json(&format!("data/{name}/reads"), &())
    }

    pub fn replica_plan(&self) -> Result<ReplicaPlan> {
        self.get_json("replicas", &())
    }

    /// With a job's token. `place` is the object's among those attached to the job.
    pub fn object_url(&self, place: usize) -> Result<SignedUrl> {
        self.get_json(&format!("run/objects/{place}"), &())
    }

    /// Likewise. It fills `into`.
    pub fn object_range(&self, place: usize, offset: u64, into: &mut [u8]) -> Result<()> {
        let query = RangeQuery { offset, length: into.len() as u64 };
        self.fill(self.get(&format!("run/objects/{place}/contents"), &query)?, into)
    }
}
