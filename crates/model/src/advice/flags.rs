//! A request, written as someone would ask for it.

use std::collections::BTreeSet;

use super::AdvisedOption;
use crate::{Placement, Request, slurm};

fn list(names: &BTreeSet<String>) -> Option<String> {
    (!names.is_empty()).then(|| Vec::from_iter(names.iter().map(String::as_str)).join(","))
}

fn licenses(placement: &Placement) -> Option<String> {
    list(&placement.licenses.iter().map(|(name, seats)| format!("{name}:{seats}")).collect())
}

impl AdvisedOption {
    pub fn flags_for(request: Request, placement: &Placement) -> Vec<String> {
        let count = |count: Option<u32>| count.map(|it| it.to_string());
        let valued = [
            ("--nodes", count(request.nodes)),
            ("--ranks-per-node", count(request.ranks_per_node)),
            ("--cpus", count(request.cpus)),
            ("--memory", request.memory.map(|memory| memory.exactly())),
            ("--gpus", request.gpus.map(|gpus| f64::from(gpus).to_string())),
            ("--time", request.time.map(|time| time.to_string())),
            ("--queue", placement.queue.clone()),
            ("--project", placement.project.clone()),
            ("--reservation", placement.reservation.clone()),
            ("--node", list(&placement.nodes)),
            ("--license", licenses(placement)),
            ("--same", list(&placement.same)),
        ];
        let labels = placement.labels.iter().map(|(key, value)| ("--on", Some(format!("{key}={value}"))));
        let words = valued.into_iter().chain(labels).filter_map(|(flag, value)| Some([flag.into(), value?]));
        words.flatten().chain(request.exclusive.then(|| "--exclusive".into())).collect()
    }

    /// Slurm has no part of a GPU, so that becomes a whole one.
    pub fn sbatch_for(request: Request, placement: &Placement) -> Vec<String> {
        let count = |count: Option<u32>| count.map(|it| it.to_string());
        let ranks = request.ranks_per_node.or(request.nodes.map(|_| request.cores()));
        let labels: Vec<_> = placement.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let valued = [
            // Alone, a list of nodes would ask for all of them.
            ("nodes", count(request.nodes.or((!placement.nodes.is_empty()).then_some(1)))),
            ("ntasks-per-node", count(ranks)),
            ("cpus-per-task", count(request.cpus.map(|cpus| (cpus / ranks.unwrap_or(1).max(1)).max(1)))),
            ("mem", request.memory.map(|memory| format!("{}M", memory.0.div_ceil(1 << 20)))),
            ("gres", request.gpus.map(|gpus| format!("gpu:{}", gpus.devices()))),
            ("time", request.time.map(|time| slurm::clock(time.as_seconds().ceil() as i64))),
            ("partition", placement.queue.clone()),
            ("account", placement.project.clone()),
            ("reservation", placement.reservation.clone()),
            ("nodelist", list(&placement.nodes)),
            ("licenses", licenses(placement)),
            ("constraint", (!labels.is_empty()).then(|| format!("\"{}\"", labels.join("&")))),
        ];
        let lines =
            valued.into_iter().filter_map(|(name, value)| Some(format!("#SBATCH --{name}={}", value?)));
        lines.chain(request.exclusive.then(|| "#SBATCH --exclusive".into())).collect()
    }
}
