//! From a situation and a log to a plan.

use super::demand::Demand;
use super::model::{Model, Room};
use super::sites::Sites;
use super::{Invalid, Policy, Read, Situation, clusters, greedy, program};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Replica {
    pub file: usize,
    pub site: usize,
}

/// A file that will have fewer than its least copies, for want of room or of sites. With none, it is lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shortfall {
    pub file: usize,
    pub copies: usize,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    /// By file, the sites that are to hold a replica, beside its permanent copies.
    pub replicas: Vec<Vec<usize>>,
    /// Those of files with too few copies come first.
    pub add: Vec<Replica>,
    /// Every file keeps a copy that it has now, so these may go before anything is added.
    pub drop: Vec<Replica>,
    /// The time that the expected reads take with the replicas of now, and with those of the plan.
    pub read_seconds_before: f64,
    pub read_seconds_after: f64,
    pub copy_seconds: f64,
    pub shortfalls: Vec<Shortfall>,
    /// Sites that stay above their capacity, to keep last copies.
    pub overfull: Vec<usize>,
    /// The sets of two or more files that were placed as one.
    pub clusters: Vec<Vec<usize>>,
    /// How many reads' worth of overall popularity each file's counts were mixed with.
    pub smoothing: f64,
    /// Whether the solver proved that no placement of these clusters is better.
    pub proved_best: bool,
}

impl Plan {
    /// It can be below zero, when copies must go or room is needed for least copies.
    pub fn gain_seconds(&self) -> f64 {
        self.read_seconds_before - self.read_seconds_after
    }
}

/// Misses as few least copies as it can, and then spends the least on reading, copying and rent. The reads may be in
/// any order.
pub fn plan(situation: &Situation, reads: &[Read], now: f64, policy: &Policy) -> Result<Plan, Invalid> {
    situation.check(reads, now, policy)?;
    let demand = Demand::new(situation.files.len(), situation.sites(), reads, now, policy);
    let solve = |clusters| {
        let model = Model::new(situation, &demand, policy, clusters);
        let (placement, proved_best) = program::improve(&model, greedy::place(&model));
        let plan = Plan { smoothing: demand.smoothing, proved_best, ..describe(&model, &placement) };
        (plan, model.total(&placement).missing)
    };
    let (together, missing) = solve(clusters::find(situation, reads));
    // Single files may fit where their cluster does not, and least copies matter more than company.
    if missing > 0 && !together.clusters.is_empty() {
        let (apart, missing_apart) = solve((0..situation.files.len()).map(|file| vec![file]).collect());
        if missing_apart < missing {
            return Ok(apart);
        }
    }
    Ok(together)
}

fn describe(model: &Model, placement: &[Sites]) -> Plan {
    let files = &model.situation.files;
    let mut planned = vec![Sites::NONE; files.len()];
    for (members, sites) in model.clusters.iter().zip(placement) {
        members.iter().for_each(|&file| planned[file] = sites.minus(model.copies[file].permanent));
    }
    let room = Room::left_by(model, placement);
    let mut plan = Plan {
        replicas: planned.iter().map(|sites| sites.iter().collect()).collect(),
        overfull: (0..room.sites.len()).filter(|&site| room.sites[site] < 0).collect(),
        clusters: model.clusters.iter().filter(|members| members.len() > 1).cloned().collect(),
        ..Plan::default()
    };
    for (file, (&sites, now)) in planned.iter().zip(&model.copies).enumerate() {
        let holders = sites.union(now.permanent);
        plan.add.extend(sites.minus(now.replicas).iter().map(|site| Replica { file, site }));
        plan.drop.extend(now.replicas.minus(sites).iter().map(|site| Replica { file, site }));
        if holders.len() < files[file].least_copies.max(1) {
            plan.shortfalls.push(Shortfall { file, copies: holders.len() });
        }
        if !holders.is_empty() {
            plan.read_seconds_before += model.read_seconds(file, now.all());
            plan.read_seconds_after += model.read_seconds(file, holders);
        }
    }
    plan.add.sort_by_key(|it| model.copies[it.file].all().len() >= files[it.file].least_copies);
    plan.copy_seconds = plan.add.iter().fold(0.0, |sum, it| sum + model.copy_seconds(it.file, it.site));
    plan
}
