//! What a listing reads of the engine, which has all that has not ended without any parsing.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

use dandori_model::{JobId, Moment, NodeId, Wait};
use dandori_store::{JobRecord, TaskRecord};

use crate::engine::Engine;

impl Engine {
    /// Each with those of its tasks that have a record and have not ended.
    pub fn unfinished(
        &self,
        ids: impl RangeBounds<JobId>,
    ) -> impl Iterator<Item = (&JobRecord, &BTreeMap<u32, TaskRecord>)> {
        self.jobs.range(ids).map(|(_, job)| (&job.record, &job.tasks))
    }

    /// Why the job's next task waits.
    pub fn wait_of(&self, now: Moment, job: JobId) -> Option<Wait> {
        self.explain_one(now, self.jobs.get(&job)?, None, 0).waiting
    }

    pub fn name_of_node(&self, node: NodeId) -> String {
        self.node_name(node)
    }
}
