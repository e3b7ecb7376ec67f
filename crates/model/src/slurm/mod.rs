//! What a job that came through Slurm's commands has beside what any job has.

pub mod hosts;
mod ids;
pub mod listing;
mod pattern;
mod signals;
mod variables;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{IndexSet, Invalid, JobId, OsText, Size, limits, refuse};

pub use ids::IdBlock;
pub use pattern::FileNaming;
pub use signals::{check_signal, signal_number};
pub use variables::{Allocation, is_job_variable, repeats};

/// The one cluster that Slurm's commands know.
pub const CLUSTER: &str = "dandori";
/// The name, in `/proc/PID/comm`, of an `srun` that passes signals on to its tasks on all nodes. It takes each as
/// the value of a queued `SIGRTMIN`.
pub const SRUN: &str = "dandori-srun";
/// Likewise, the name of the process that parents `srun`'s tasks on a node.
pub const SHEPHERD: &str = "dandori-tasks";
/// The names under which the binary is one of Slurm's commands.
pub const COMMANDS: [&str; 9] =
    ["sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sshare"];

/// `00:04:05`, `2-03:04:05`.
pub fn clock(seconds: i64) -> String {
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    if seconds < 86_400 { clock } else { format!("{}-{clock}", seconds / 86_400) }
}

/// It makes a job see Slurm's variables, and its paths of input and output take Slurm's patterns.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Batch {
    /// `--ntasks`, and so on, as far as they were stated. What is reserved is in the job's request.
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub cpus_per_gpu: Option<u32>,
    pub memory_per_cpu: Option<Size>,
    pub memory_per_gpu: Option<Size>,
    /// As written: `2` or `a100:2`.
    pub gpus: Option<String>,
    pub gpus_per_node: Option<String>,
    pub gpus_per_task: Option<String>,
    /// Only a name, which changes nothing.
    pub qos: Option<String>,
    pub submit_host: String,
    pub submit_folder: OsText,
    /// The command line of `sbatch` or `srun`, cut at [`limits::HISTORY_TEXT`].
    pub submit_line: String,
    /// `--open-mode=append`. Otherwise every attempt truncates its files.
    pub appends: bool,
    /// Who gets the warning before the time limit.
    pub warned: Audience,
    /// It waits for every earlier job of the same user and name to end.
    pub singleton: bool,
    /// It is a job of `srun`: it has no batch script, and cannot be requeued.
    pub interactive: bool,
}

/// Which of a job's processes get a signal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    /// The tasks that `srun` has started, on every node.
    #[default]
    Tasks,
    /// The job's own program, and none of its children.
    Shell,
    All,
}

/// What the server tells a node of such a job, for its variables and file names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Facts {
    pub name: String,
    pub partition: String,
    pub account: Option<String>,
    /// The indices of an array.
    #[schema(value_type = Option<String>)]
    pub array: Option<IndexSet>,
}

impl Facts {
    /// `SLURM_JOB_ID`.
    pub fn raw_id(&self, job: JobId, task: Option<u32>) -> JobId {
        let own = |(indices, task)| IdBlock { array: job, indices }.id_of(task);
        self.array.as_ref().zip(task).and_then(own).unwrap_or(job)
    }
}

impl Batch {
    /// How many tasks each node has, given its cores.
    pub fn layout(&self, cores: &[u32]) -> Vec<u32> {
        let nodes = cores.len() as u32;
        let on_node = |(place, cores): (u32, &u32)| match (self.tasks, self.tasks_per_node) {
            (Some(tasks), _) => tasks / nodes + u32::from(place < tasks % nodes),
            (None, Some(each)) => each,
            (None, None) => (cores / self.cpus_per_task.unwrap_or(1).max(1)).max(1),
        };
        (0..).zip(cores).map(on_node).collect()
    }

    pub(crate) fn check(&self) -> Result<(), Invalid> {
        if [self.tasks, self.tasks_per_node, self.cpus_per_task, self.cpus_per_gpu].contains(&Some(0)) {
            refuse!("a count of tasks or cores is at least 1; leave it out for the default");
        }
        let stated = [&self.gpus, &self.gpus_per_node, &self.gpus_per_task, &self.qos].into_iter().flatten();
        if stated.chain([&self.submit_host]).any(|it| it.len() > limits::NAME_BYTES || it.contains('\0')) {
            refuse!("a host, a QOS or an amount of GPUs is text of at most {} bytes", limits::NAME_BYTES);
        }
        if self.submit_folder.0.len() >= limits::PATH_BYTES || self.submit_folder.0.contains(&0) {
            refuse!("a path is at most {} bytes, with no NUL byte", limits::PATH_BYTES - 1);
        }
        if self.submit_line.len() > limits::HISTORY_TEXT.as_usize() {
            refuse!("submit_line is at most {}; cut it", limits::HISTORY_TEXT);
        }
        Ok(())
    }
}
