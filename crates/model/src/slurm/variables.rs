//! The variables by which a batch script knows its job.

use super::{Batch, CLUSTER, Facts, FileNaming, hosts};
use crate::{JobId, OsText, Size};

/// After `SLURM_`. Others, such as `SLURM_CONF` and `SLURM_TIME_FORMAT`, are the user's settings.
const JOB_PREFIXES: [&str; 27] = [
    "ARRAY_",
    "CLUSTER_NAME",
    "CPUS_",
    "CPU_BIND_",
    "GPUS",
    "GTIDS",
    "JOB",
    "LAUNCH_NODE_",
    "LOCALID",
    "MEM_PER_",
    "NNODES",
    "NODE",
    "NPROCS",
    "NTASKS",
    "OPEN_MODE",
    "PRIO_PROCESS",
    "PROCID",
    "PTY_",
    "RESTART_COUNT",
    "SRUN_COMM_",
    "STEP",
    "SUBMIT_",
    "TASK_PID",
    "TASKS_PER_NODE",
    "TOPOLOGY_",
    "TRES_",
    "WORKING_CLUSTER",
];

/// Whether a name, or `NAME=VALUE`, tells of one job or step, and so must not be passed on to another job.
pub fn is_job_variable(variable: &[u8]) -> bool {
    let is_listed = |rest: &[u8]| JOB_PREFIXES.iter().any(|prefix| rest.starts_with(prefix.as_bytes()));
    variable.starts_with(b"SLURMD_") || variable.strip_prefix(b"SLURM_").is_some_and(is_listed)
}

/// A count for each node, as in `2(x3),1`.
pub fn repeats(counts: &[u32]) -> String {
    let runs = counts.chunk_by(|a, b| a == b).map(|run| match run {
        [count] => count.to_string(),
        _ => format!("{}(x{})", run[0], run.len()),
    });
    runs.collect::<Vec<_>>().join(",")
}

/// One run of a job, as one of its nodes sees it.
#[derive(Debug, Clone)]
pub struct Allocation<'a> {
    pub batch: &'a Batch,
    pub facts: &'a Facts,
    pub job: JobId,
    pub task: Option<u32>,
    pub attempt: u32,
    /// The Unix account.
    pub user: &'a str,
    /// Their names, and the cores on each.
    pub nodes: Vec<(&'a str, u32)>,
    /// Which of them this one is.
    pub place: usize,
    /// The limit on each node.
    pub memory: Option<Size>,
    /// On this node.
    pub gpus: &'a [u32],
}

impl Allocation<'_> {
    fn here(&self) -> (&str, u32) {
        self.nodes.get(self.place).copied().unwrap_or_default()
    }

    /// The cores of each task on this node.
    pub fn threads(&self) -> u32 {
        let cores: Vec<_> = self.nodes.iter().map(|node| node.1).collect();
        let is_divided = self.batch.tasks.or(self.batch.tasks_per_node).is_some();
        let tasks = self.batch.layout(&cores).get(self.place).copied().filter(|_| is_divided).unwrap_or(1);
        self.batch.cpus_per_task.unwrap_or((self.here().1 / tasks.max(1)).max(1))
    }

    /// For the batch script.
    pub fn naming(&self) -> FileNaming<'_> {
        FileNaming {
            job: self.facts.raw_id(self.job, self.task),
            array: self.task.map(|task| (self.job, task)),
            restarts: self.attempt.saturating_sub(1),
            name: &self.facts.name,
            user: self.user,
            node: self.here().0,
            ..FileNaming::default()
        }
    }

    pub fn variables(&self) -> Vec<(String, OsText)> {
        let (Self { batch, facts, .. }, naming) = (self, self.naming());
        let (names, cores): (Vec<_>, Vec<_>) = self.nodes.iter().copied().unzip();
        let mut variables = vec![
            ("SLURMD_NODENAME".into(), naming.node.into()),
            ("SLURM_SUBMIT_DIR".into(), batch.submit_folder.clone()),
        ];
        let mut set = |names: &[&str], value: Option<String>| {
            let named =
                |value: String| names.iter().map(move |name| (format!("SLURM_{name}"), (&*value).into()));
            variables.extend(value.into_iter().flat_map(named));
        };
        let megabytes = |size: Size| size.0.div_ceil(1 << 20).to_string();
        let count = |count: Option<u32>| count.map(|count| count.to_string());

        set(&["JOB_ID", "JOBID"], Some(naming.job.to_string()));
        set(&["JOB_NAME"], Some(facts.name.clone()));
        set(&["JOB_USER"], Some(self.user.into()));
        set(&["JOB_ACCOUNT"], facts.account.clone());
        set(&["JOB_PARTITION"], Some(facts.partition.clone()));
        set(&["JOB_QOS"], Some(batch.qos.as_deref().unwrap_or("normal").into()));
        set(&["CLUSTER_NAME"], Some(CLUSTER.into()));
        set(&["SUBMIT_HOST"], Some(batch.submit_host.clone()));
        set(&["OPEN_MODE"], batch.appends.then(|| "a".into()));
        set(&["RESTART_COUNT"], count(Some(naming.restarts).filter(|&restarts| restarts > 0)));

        set(&["JOB_NODELIST", "NODELIST"], Some(hosts::compress(&names)));
        set(&["JOB_NUM_NODES", "NNODES"], Some(names.len().to_string()));
        set(&["CPUS_ON_NODE"], Some(self.here().1.to_string()));
        set(&["JOB_CPUS_PER_NODE"], Some(repeats(&cores)));
        set(&["TASKS_PER_NODE"], Some(repeats(&batch.layout(&cores))));
        set(&["PROCID", "LOCALID", "GTIDS"], Some("0".into()));
        set(&["NODEID"], Some(self.place.to_string()));

        let on_all_nodes = batch.tasks_per_node.map(|each| each.saturating_mul(names.len() as u32));
        set(&["NTASKS", "NPROCS"], count(batch.tasks.or(on_all_nodes)));
        set(&["NTASKS_PER_NODE"], count(batch.tasks_per_node));
        set(&["CPUS_PER_TASK"], count(batch.cpus_per_task));
        set(&["CPUS_PER_GPU"], count(batch.cpus_per_gpu));
        let is_per_node = batch.memory_per_cpu.or(batch.memory_per_gpu).is_none();
        set(&["MEM_PER_NODE"], self.memory.filter(|_| is_per_node).map(megabytes));
        set(&["MEM_PER_CPU"], batch.memory_per_cpu.map(megabytes));
        set(&["MEM_PER_GPU"], batch.memory_per_gpu.map(megabytes));

        set(&["GPUS"], batch.gpus.clone());
        set(&["GPUS_PER_NODE"], batch.gpus_per_node.clone());
        set(&["GPUS_PER_TASK"], batch.gpus_per_task.clone());
        if !self.gpus.is_empty() {
            set(&["GPUS_ON_NODE"], Some(self.gpus.len().to_string()));
            set(&["JOB_GPUS"], Some(Vec::from_iter(self.gpus.iter().map(u32::to_string)).join(",")));
        }

        if let Some(indices) = &facts.array {
            set(&["ARRAY_JOB_ID"], Some(self.job.to_string()));
            set(&["ARRAY_TASK_ID"], count(self.task));
            set(&["ARRAY_TASK_MIN"], count(indices.first()));
            set(&["ARRAY_TASK_MAX"], count(indices.last()));
            set(&["ARRAY_TASK_STEP"], Some(indices.step().to_string()));
            set(&["ARRAY_TASK_COUNT"], Some(indices.len().to_string()));
        }
        variables
    }
}
