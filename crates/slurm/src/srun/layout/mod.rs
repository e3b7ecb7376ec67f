//! Which of a job's nodes get a step's tasks, and what the tasks take there.

use std::cmp::Reverse;
use std::fmt;

use super::Options;
use crate::job::Hosts;
use crate::values::{self, GpuCount};

/// As in Slurm.
pub const TASKS_ON_A_NODE: u32 = 512;

/// The order in which nodes are given ranks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Distribution {
    #[default]
    Block,
    /// This many to each node in turn.
    Plane(u32),
}

impl Distribution {
    pub(super) fn read(text: &str) -> Option<Self> {
        match text.split([':', ',']).next()? {
            "block" | "*" => Some(Self::Block),
            "cyclic" => Some(Self::Plane(1)),
            other => values::count(other.strip_prefix("plane=")?).map(Self::Plane),
        }
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Block => f.write_str("block"),
            Self::Plane(1) => f.write_str("cyclic"),
            Self::Plane(size) => write!(f, "plane={size}"),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Room {
    pub cores: u32,
    pub gpus: u32,
}

/// What the job asked for, which holds for a step that does not say otherwise.
#[derive(Debug, Clone, Copy, Default)]
pub struct Defaults {
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub cores_per_task: Option<u32>,
    pub gpus_per_task: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Gpus {
    /// The tasks see all of their node's, and take none.
    Unstated,
    InAll(u32),
    PerNode(u32),
    PerTask(u32),
}

/// A step, with nothing left to defaults.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    pub tasks: u32,
    /// The least and the most.
    nodes: (u32, u32),
    most_per_node: u32,
    /// Null if neither the step nor the job has said.
    pub cores_per_task: Option<u32>,
    cores_per_gpu: u32,
    pub gpus: Gpus,
    required: Vec<usize>,
    /// The other places that it may take.
    allowed: Vec<usize>,
    distribution: Distribution,
    overcommits: bool,
    takes_whole_nodes: bool,
}

/// A step's part on one node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Share {
    /// Which of the job's nodes.
    pub place: usize,
    pub ranks: Vec<u32>,
    pub room: Room,
}

impl Shape {
    /// Fails, with the reason, if the step would not fit even with nothing else in the job.
    pub fn of(options: &Options, names: &[&str], rooms: &[Room], defaults: Defaults) -> Result<Self, String> {
        let job = &options.job;
        let (required, allowed) = places(options, names)?;
        let (named, usable) = (required.len() as u32, (required.len() + allowed.len()) as u32);
        let stated = job.nodes.or((named > 0).then_some((named, named)));
        let (least, most) = stated.map_or((1, usable), |(least, most)| (least.max(named), most.min(usable)));
        if least > most {
            return Err(format!(
                "Requested node configuration is not available: it needs {least} nodes, and may use {most}"
            ));
        }

        let count = |gpus: &Option<GpuCount>| gpus.as_ref().map(|gpus| gpus.count);
        let gpus_in_all =
            count(&job.gpus).or(count(&job.gpus_per_node).map(|each| each.saturating_mul(most)));
        let by_gpus = (job.tasks_per_gpu.zip(gpus_in_all).map(|(each, gpus)| each.saturating_mul(gpus)))
            .or(count(&job.gpus).zip(count(&job.gpus_per_task)).map(|(all, each)| all.div_ceil(each)));
        let on_each = |each: u32| each.saturating_mul(most);
        let of_job = match defaults.tasks {
            Some(all) if most as usize >= names.len() => Some(all),
            // Fewer nodes get their part of the job's tasks.
            all => defaults.tasks_per_node.or(all.map(|all| all.div_ceil(names.len() as u32))).map(on_each),
        };
        let counted = job.tasks.or(by_gpus).or(job.tasks_per_node.map(on_each));
        let tasks = counted.or(of_job).unwrap_or(most);
        let inherited = defaults.tasks_per_node.filter(|&each| on_each(each) >= tasks);
        let one_each = (counted.or(of_job).is_none()).then_some(1);
        let gpus = (count(&job.gpus_per_task).map(Gpus::PerTask))
            .or(count(&job.gpus).map(Gpus::InAll))
            .or(count(&job.gpus_per_node).map(Gpus::PerNode))
            .or(job.tasks_per_gpu.map(|each| Gpus::InAll(tasks.div_ceil(each))));
        let most = most.min(tasks).min(if let Some(Gpus::InAll(all)) = gpus { all } else { most });
        if most < named {
            return Err(format!(
                "--nodelist names {named} nodes, and there are tasks or GPUs for only {most}"
            ));
        }
        let bare = Self {
            tasks,
            nodes: (least.min(most), most),
            most_per_node: job
                .tasks_per_node
                .or(inherited)
                .or(one_each)
                .unwrap_or(u32::MAX)
                .min(TASKS_ON_A_NODE),
            cores_per_task: job.cpus_per_task,
            cores_per_gpu: job.cpus_per_gpu.unwrap_or(0),
            gpus: gpus.unwrap_or(Gpus::Unstated),
            required,
            allowed,
            distribution: options.distribution,
            overcommits: job.overcommits,
            takes_whole_nodes: options.takes_whole_nodes,
        };
        if bare.lay_out(rooms, rooms).is_none() {
            return Err(bare.obstacle(rooms));
        }
        // What the job said of each task holds only as far as the step has room for it.
        let fitting = |wider: Self, shape| if wider.lay_out(rooms, rooms).is_some() { wider } else { shape };
        let shape = fitting(
            Self { cores_per_task: job.cpus_per_task.or(defaults.cores_per_task), ..bare.clone() },
            bare,
        );
        let gpus = gpus.or(defaults.gpus_per_task.map(Gpus::PerTask)).unwrap_or(Gpus::Unstated);
        Ok(fitting(Self { gpus, ..shape.clone() }, shape))
    }

    fn obstacle(&self, rooms: &[Room]) -> String {
        let sum = |part: fn(&Room) -> u32| rooms.iter().map(|room| u64::from(part(room))).sum::<u64>();
        let (tasks, nodes) = (self.tasks, self.nodes.1);
        if u64::from(tasks) > u64::from(self.most_per_node) * u64::from(nodes) {
            let each = self.most_per_node;
            format!(
                "Task count specification invalid: {tasks} tasks, and at most {each} on each of {nodes} nodes"
            )
        } else if (Self { gpus: Gpus::Unstated, ..self.clone() }).lay_out(rooms, rooms).is_some() {
            format!("Invalid generic resource (gres) specification: the job has {} GPUs", sum(|it| it.gpus))
        } else {
            format!(
                "More processors requested than permitted: {tasks} tasks of {} cores on {nodes} nodes, in a job \
                 of {} cores; ask for more in the job, or use --overcommit",
                self.cores_per_task.unwrap_or(1),
                sum(|it| it.cores),
            )
        }
    }

    /// How many tasks a node can take.
    fn capacity(&self, free: Room, all: Room) -> u32 {
        let by_cores = match self.cores_per_task.unwrap_or(1) {
            _ if self.takes_whole_nodes && free.cores < all.cores => 0,
            _ if self.overcommits && free.cores > 0 => u32::MAX,
            each => free.cores / each,
        };
        let gpus = self.usable_gpus(free);
        let by_gpus = match self.gpus {
            Gpus::PerTask(each) => gpus / each,
            Gpus::PerNode(each) if gpus < each => 0,
            Gpus::InAll(_) if gpus == 0 => 0,
            _ => u32::MAX,
        };
        by_cores.min(by_gpus).min(self.most_per_node)
    }

    fn usable_gpus(&self, free: Room) -> u32 {
        free.gpus.min(free.cores.checked_div(self.cores_per_gpu).unwrap_or(u32::MAX))
    }

    /// Spreads the tasks evenly over the emptiest nodes. `None` if it has to wait.
    pub fn lay_out(&self, free: &[Room], all: &[Room]) -> Option<Vec<Share>> {
        let capacity = |&place: &usize| self.capacity(free[place], all[place]);
        let mut others: Vec<_> = self.allowed.iter().copied().filter(|place| capacity(place) > 0).collect();
        let wants_gpus = self.gpus != Gpus::Unstated;
        others.sort_by_key(|&at| Reverse((wants_gpus.then_some(free[at].gpus), free[at].cores)));
        let mut places: Vec<_> =
            self.required.iter().copied().chain(others).take(self.nodes.1 as usize).collect();
        if places.len() < self.nodes.0 as usize || places.iter().any(|place| capacity(place) == 0) {
            return None;
        }
        places.sort_unstable();
        let counts = deal(self.tasks, places.iter().map(capacity).collect())?;
        let gpus = match self.gpus {
            Gpus::Unstated => vec![0; places.len()],
            Gpus::PerNode(each) => vec![each; places.len()],
            Gpus::PerTask(each) => counts.iter().map(|count| count * each).collect(),
            Gpus::InAll(all) => deal(all, places.iter().map(|&at| self.usable_gpus(free[at])).collect())?,
        };
        let share = |((place, ranks), gpus): ((usize, Vec<u32>), u32)| {
            let for_tasks = self.cores_per_task.unwrap_or(1).saturating_mul(ranks.len() as u32);
            let wanted =
                if self.takes_whole_nodes { u32::MAX } else { for_tasks.max(self.cores_per_gpu * gpus) };
            Share { place, ranks, room: Room { cores: wanted.min(free[place].cores), gpus } }
        };
        Some(places.into_iter().zip(self.ranks(&counts)).zip(gpus).map(share).collect())
    }

    fn ranks(&self, counts: &[u32]) -> Vec<Vec<u32>> {
        let at_once = if let Distribution::Plane(size) = self.distribution { size } else { u32::MAX };
        let (mut ranks, mut left) = (vec![Vec::new(); counts.len()], 0..self.tasks);
        while !left.is_empty() {
            for (ranks, count) in ranks.iter_mut().zip(counts) {
                ranks.extend(left.by_ref().take((count - ranks.len() as u32).min(at_once) as usize));
            }
        }
        ranks
    }
}

/// Those that the step must have, and the others that it may.
fn places(options: &Options, names: &[&str]) -> Result<(Vec<usize>, Vec<usize>), String> {
    let has = |hosts: &Option<Hosts>, place: &usize| matches!(hosts, Some(Hosts::Named(listed)) if listed.contains(names[*place]));
    let job = &options.job;
    if let Some(Hosts::Named(listed)) = &job.node_list
        && let Some(stranger) = listed.iter().find(|name| !names.contains(&name.as_str()))
    {
        return Err(format!(
            "Requested node configuration is not available: the job has no node {stranger:?}"
        ));
    }
    let (required, mut allowed): (Vec<_>, Vec<_>) = (0..names.len()).partition(|at| has(&job.node_list, at));
    if required.iter().any(|place| has(&job.excluded, place)) {
        return Err("a node is in both --nodelist and --exclude".into());
    }
    allowed.retain(|place| !has(&job.excluded, place) && *place >= options.relative.unwrap_or(0) as usize);
    if let Some((_, (_, most))) = options.relative.zip(job.nodes.or(job.tasks.map(|tasks| (1, tasks)))) {
        allowed.truncate(most as usize);
    }
    Ok((required, allowed))
}

/// One to each in turn, up to its limit.
fn deal(mut amount: u32, limits: Vec<u32>) -> Option<Vec<u32>> {
    let mut dealt = vec![0; limits.len()];
    while amount > 0 {
        let before = amount;
        for (dealt, _) in dealt.iter_mut().zip(&limits).filter(|(dealt, limit)| **dealt < **limit) {
            *dealt += amount.min(1);
            amount = amount.saturating_sub(1);
        }
        if amount == before {
            return None;
        }
    }
    Some(dealt)
}

#[cfg(test)]
mod tests;
