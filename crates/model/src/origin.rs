//! A job that stands for a task of another server, from which a bridge has brought it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::slurm::Facts;
use crate::wire::Assignment;
use crate::{Invalid, JobId, OsText, Size, limits, refuse};

/// The task as its own server knows it. Its index, line and attempt, and the ids in its paths, are taken from here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Origin {
    pub job: JobId,
    pub task: Option<u32>,
    pub line: Option<OsText>,
    pub attempt: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slurm: Option<Box<Facts>>,
}

impl Origin {
    /// The run as its program is to see it.
    pub fn applied_to(&self, assignment: Assignment) -> Assignment {
        let Self { job, task, attempt, .. } = *self;
        Assignment { job, task, attempt, line: self.line.clone(), ..assignment }
    }

    pub(crate) fn check(&self) -> Result<(), Invalid> {
        if self.line.as_ref().is_some_and(|line| Size::of(&line.0) > limits::LINE || line.0.contains(&0)) {
            refuse!("the line of an origin is at most {}, with no NUL byte", limits::LINE);
        }
        Ok(())
    }
}
