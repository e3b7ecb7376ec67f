//! What a job that came through Slurm's commands has beside what any job has.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{OsText, Size};

/// It makes a job see Slurm's variables, and its paths of input and output take Slurm's patterns.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Batch {
    /// `--ntasks`, and so on, as far as they were stated.
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub memory_per_cpu: Option<Size>,
    pub submit_host: String,
    pub submit_folder: OsText,
    /// `--open-mode=append`.
    pub appends: bool,
    /// Who gets the warning before the time limit.
    pub warned: Audience,
}

/// Which of a job's processes get a signal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    /// The tasks that `srun` has started.
    #[default]
    Tasks,
    /// The job's own program, and none of its children.
    Shell,
    All,
}
