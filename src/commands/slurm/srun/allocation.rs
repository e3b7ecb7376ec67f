//! The job that `srun` runs in. Scripts delete Slurm's variables, so all that matters comes from dandori's own.

use std::str::FromStr;

use anyhow::{Context, Result};
use dandori_agent::step::launcher::{self, Host};
use dandori_model::slurm::{FileNaming, hosts, repeats};
use dandori_model::{JobId, Target};
use dandori_slurm::srun::layout::{Defaults, Room};
use dandori_slurm::values::GpuCount;

use crate::connection::variable;

pub struct Allocation {
    target: Target,
    /// `SLURM_JOB_ID`.
    pub id: JobId,
    attempt: u32,
    name: String,
    user: String,
    pub hosts: Vec<Host>,
    pub rooms: Vec<Room>,
    /// The place of this node.
    pub here: usize,
}

pub fn number<T: FromStr>(name: &str) -> Option<T> {
    variable(name)?.parse().ok()
}

fn count(name: &str) -> Option<u32> {
    number(name).filter(|&count| count > 0)
}

/// The job's on this node.
pub fn gpus() -> Vec<String> {
    let listed = variable("CUDA_VISIBLE_DEVICES").unwrap_or_default();
    listed.split(',').filter(|it| !it.is_empty()).map(Into::into).collect()
}

impl Allocation {
    /// `None` outside a job.
    pub fn find() -> Result<Option<Self>> {
        let Some(job) = number::<JobId>("DANDORI_JOB") else { return Ok(None) };
        let cores = count("DANDORI_CPUS").unwrap_or(1);
        let hosts = match &launcher::folder() {
            Some(folder) => launcher::read_hosts(folder)?,
            None => {
                let node = variable("DANDORI_NODE").context("the job has lost DANDORI_NODE; leave it set")?;
                vec![Host { name: "localhost".into(), node, address: None, cpus: None }]
            }
        };
        let gpus = gpus().len() as u32;
        Ok(Some(Self {
            target: Target { job, task: number("DANDORI_TASK") },
            id: number("SLURM_JOB_ID").unwrap_or(job),
            attempt: count("DANDORI_ATTEMPT").unwrap_or(1),
            name: variable("SLURM_JOB_NAME").unwrap_or_else(|| job.to_string()),
            user: variable("SLURM_JOB_USER").or_else(|| variable("USER")).unwrap_or_default(),
            rooms: hosts.iter().map(|host| Room { cores: host.cpus.unwrap_or(cores), gpus }).collect(),
            here: number("DANDORI_PLACE").filter(|&place| place < hosts.len()).unwrap_or(0),
            hosts,
        }))
    }

    pub fn is(&self, job: Target) -> bool {
        job == self.target || job == self.id.into()
    }

    /// Tells this run from the others of its keeper.
    pub fn run(&self) -> String {
        format!("{}/{}", self.target, self.attempt)
    }

    pub fn nodes(&self) -> Vec<&str> {
        self.hosts.iter().map(|host| &*host.node).collect()
    }

    pub fn defaults(&self) -> Defaults {
        // A job of `dandori submit` has as many tasks as it would have ranks.
        let ranks = count("DANDORI_RANKS").filter(|_| variable("SLURM_JOB_ID").is_none());
        let gpus = variable("SLURM_GPUS_PER_TASK").and_then(|text| GpuCount::read(&text));
        let tasks_per_node = count("SLURM_NTASKS_PER_NODE").or(ranks);
        Defaults {
            tasks: count("SLURM_NTASKS").or(count("SLURM_NPROCS")),
            tasks_per_node,
            cores_per_task: count("SRUN_CPUS_PER_TASK").or(count("SLURM_CPUS_PER_TASK")),
            gpus_per_task: gpus.map(|gpus| gpus.count).filter(|&count| count > 0),
        }
    }

    pub fn naming(&self, step: u32) -> FileNaming<'_> {
        FileNaming {
            job: self.id,
            array: self.target.task.map(|task| (self.target.job, task)),
            step: Some(step),
            restarts: self.attempt - 1,
            name: &self.name,
            user: &self.user,
            ..FileNaming::default()
        }
    }

    /// Those of the job's variables that tasks count on.
    pub fn variables(&self) -> [(&'static str, String); 6] {
        let cores: Vec<_> = self.rooms.iter().map(|room| room.cores).collect();
        [
            ("SLURM_JOB_ID", self.id.to_string()),
            ("SLURM_JOBID", self.id.to_string()),
            ("SLURM_JOB_NODELIST", hosts::compress(&self.nodes())),
            ("SLURM_NODELIST", hosts::compress(&self.nodes())),
            ("SLURM_JOB_NUM_NODES", self.hosts.len().to_string()),
            ("SLURM_JOB_CPUS_PER_NODE", repeats(&cores)),
        ]
    }
}
