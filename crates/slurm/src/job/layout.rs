//! From tasks, and amounts for each, to what is reserved on each node.

use std::ops::RangeInclusive;

use dandori_model::{Gpus, Request, Size, limits};

use super::{Hosts, Job};
use crate::Fault;
use crate::values::GpuCount;

fn count(gpus: &Option<GpuCount>) -> Option<u32> {
    gpus.as_ref().map(|gpus| gpus.count)
}

impl Job {
    /// The numbers of nodes that would do. The least that fits is taken.
    pub fn node_counts(&self) -> Result<RangeInclusive<u32>, Fault> {
        let listed = match &self.node_list {
            Some(Hosts::Named(names)) if !names.is_empty() => Some(names.len() as u32),
            _ => None,
        };
        let tasks = self.tasks.or_else(|| self.tasks_for_all_gpus());
        let free = (1, tasks.or(count(&self.gpus)).unwrap_or(1));
        let (least, most) = self.nodes.or(listed.map(|count| (count, count))).unwrap_or(free);
        let (least, most) = tasks.map_or((least, most), |tasks| (least.min(tasks), most.min(tasks)));
        let for_tasks = tasks.zip(self.tasks_per_node).map(|(all, each)| all.div_ceil(each));
        let for_gpus =
            count(&self.gpus).zip(count(&self.gpus_per_node)).map(|(all, each)| all.div_ceil(each));
        let least = least.max(for_tasks.max(for_gpus).unwrap_or(1));
        if listed.is_some_and(|listed| listed < least) {
            return Err(Fault::refused(
                "--nodelist cannot be honoured: the job needs more nodes than it names; name them all",
            ));
        }
        if least > most {
            return Err(Fault::refused(
                "Batch job submission failed: Requested node configuration is not available: the tasks or \
                 GPUs for each node, times --nodes, are fewer than those for the job",
            ));
        }
        Ok(least..=most.min(listed.unwrap_or(limits::NODES)).max(least))
    }

    fn tasks_for_all_gpus(&self) -> Option<u32> {
        let gpus = count(&self.gpus)?;
        let shared = self.tasks_per_gpu.map(|each| each.saturating_mul(gpus));
        shared.or(count(&self.gpus_per_task).map(|each| gpus.div_ceil(each)))
    }

    /// If it was stated, or follows from what was said of GPUs.
    pub(super) fn all_tasks(&self, nodes: u32) -> Option<u32> {
        let each = self.tasks_per_gpu.zip(count(&self.gpus_per_node));
        let by_node = each.map(|(tasks, gpus)| tasks.saturating_mul(gpus).saturating_mul(nodes));
        self.tasks.or_else(|| self.tasks_for_all_gpus()).or(by_node)
    }

    /// Every node gets what the fullest one needs.
    pub fn request(&self, nodes: u32) -> Result<Request, Fault> {
        let tasks = match (self.all_tasks(nodes), self.tasks_per_node) {
            (Some(all), Some(each)) => each.min(all),
            (Some(all), None) => all.div_ceil(nodes),
            (None, each) => each.unwrap_or(1),
        };
        let gpus = [
            count(&self.gpus_per_node),
            count(&self.gpus).map(|all| all.div_ceil(nodes)),
            count(&self.gpus_per_task).map(|each| each.saturating_mul(tasks)),
            self.tasks_per_gpu.filter(|_| self.tasks.is_some()).map(|each| tasks.div_ceil(each)),
        ];
        let gpus = gpus.into_iter().flatten().max();
        let for_each_gpu = |option: &str| {
            gpus.ok_or_else(|| Fault::refused(format!("--{option} needs GPUs; add --gpus or --gres")))
        };

        let sharing = if self.overcommits { 1 } else { tasks };
        let for_tasks = self.cpus_per_task.unwrap_or(1).saturating_mul(sharing);
        let for_gpus = match self.cpus_per_gpu {
            Some(_) if self.cpus_per_task.is_some() => {
                return Err(Fault::refused("--cpus-per-gpu is mutually exclusive with --cpus-per-task"));
            }
            Some(each) => each.saturating_mul(for_each_gpu("cpus-per-gpu")?),
            None => 1,
        };
        let cpus = for_tasks.max(for_gpus).max(self.least_cpus.unwrap_or(1));

        let times = |each: Size, count: u32| Size(each.0.saturating_mul(count.into()));
        let memory = match (self.memory, self.memory_per_cpu, self.memory_per_gpu) {
            (memory, None, None) => memory,
            // It would be multiplied by the cores of a node that is not yet chosen.
            (None, Some(_), None) if self.exclusive => None,
            (None, Some(each), None) => Some(times(each, cpus)),
            (None, None, Some(each)) => Some(times(each, for_each_gpu("mem-per-gpu")?)),
            _ => {
                return Err(Fault::refused(
                    "--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.",
                ));
            }
        };
        let gpus = gpus.map(|count| Gpus::try_from(f64::from(count))).transpose();
        Ok(Request {
            cpus: (cpus > 1 || tasks > 1 || self.cpus_per_task.is_some()).then_some(cpus),
            memory: memory.filter(|&memory| memory != Size::ZERO),
            time: self.time,
            exclusive: self.exclusive || memory == Some(Size::ZERO),
            gpus: gpus.map_err(|_| Fault::refused(format!("a node has at most {} GPUs", limits::GPUS)))?,
            nodes: (nodes > 1).then_some(nodes),
            ranks_per_node: (tasks > 1 || nodes > 1).then_some(tasks),
        })
    }
}
