//! The integer that Slurm's tools want for each task of an array.

use crate::{IndexSet, JobId};

/// An array takes one job id for each task, from its own on. The last task has the array's id, and the others
/// follow that in order. No other job is given any of them, and nothing is stored for them.
#[derive(Debug, Clone, Copy)]
pub struct IdBlock<'a> {
    pub array: JobId,
    /// All that the array was submitted with.
    pub indices: &'a IndexSet,
}

impl IdBlock<'_> {
    pub fn id_of(self, task: u32) -> Option<JobId> {
        Some(JobId(self.array.0 + (self.indices.rank(task)? + 1) % self.indices.len()))
    }

    pub fn task_of(self, id: JobId) -> Option<u32> {
        let offset = id.0.checked_sub(self.array.0).filter(|&offset| offset < self.indices.len())?;
        self.indices.nth(offset.checked_sub(1).unwrap_or(self.indices.len() - 1))
    }
}
