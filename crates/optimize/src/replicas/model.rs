//! What it costs to have a cluster at a set of sites, and what room that takes.

use std::iter::Sum;

use super::demand::Demand;
use super::sites::Sites;
use super::{Policy, Situation};

/// Differences below this part of a cost are rounding, and no reason to change anything.
const ROUNDING: f64 = 1e-10;

/// Missing copies come before any amount of time.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Cost {
    pub missing: usize,
    pub seconds: f64,
}

impl Cost {
    pub fn beats(self, other: Self) -> bool {
        (self.missing, self.seconds) < (other.missing, other.seconds * (1.0 - ROUNDING))
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |a, b| Self {
            missing: a.missing + b.missing,
            seconds: a.seconds + b.seconds,
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Copies {
    pub permanent: Sites,
    pub replicas: Sites,
}

impl Copies {
    pub fn all(self) -> Sites {
        self.permanent.union(self.replicas)
    }
}

/// A *placement* gives each cluster the sites at which all of its files are to be.
pub(super) struct Model<'a> {
    pub situation: &'a Situation,
    pub clusters: Vec<Vec<usize>>,
    /// By file, as they are now.
    pub copies: Vec<Copies>,
    demand: &'a Demand,
    policy: &'a Policy,
}

impl<'a> Model<'a> {
    /// Files with no copy left are in no cluster, as there is nothing to copy them from.
    pub fn new(
        situation: &'a Situation,
        demand: &'a Demand,
        policy: &'a Policy,
        mut clusters: Vec<Vec<usize>>,
    ) -> Self {
        let copies = Vec::from_iter(situation.files.iter().map(|file| {
            let permanent = Sites::of(&file.permanent);
            Copies { permanent, replicas: Sites::of(&file.replicas).minus(permanent) }
        }));
        clusters.retain(|files| files.iter().all(|&file| !copies[file].all().is_empty()));
        Self { situation, clusters, copies, demand, policy }
    }

    /// The sites that hold a replica of any of the cluster's files now.
    pub fn present(&self, cluster: usize) -> Sites {
        self.clusters[cluster]
            .iter()
            .fold(Sites::NONE, |sites, &file| sites.union(self.copies[file].replicas))
    }

    /// Whether a copy that exists now would remain. One that is yet to be made does not count, as making it may fail.
    pub fn is_safe(&self, cluster: usize, sites: Sites) -> bool {
        let mut copies = self.clusters[cluster].iter().map(|&file| self.copies[file]);
        copies.all(|it| !it.permanent.is_empty() || it.replicas.meets(sites))
    }

    pub fn bytes(&self, cluster: usize, site: usize) -> u64 {
        let lacking = self.clusters[cluster].iter().filter(|&&file| !self.copies[file].permanent.has(site));
        lacking.fold(0, |bytes, &file| bytes.saturating_add(self.situation.files[file].bytes))
    }

    pub fn read_seconds(&self, file: usize, holders: Sites) -> f64 {
        let (bytes, rates) = (self.situation.files[file].bytes, &self.situation.rates);
        self.demand.reads[file]
            .iter()
            .map(|&(site, reads)| reads * rates.seconds(bytes, holders.iter(), site))
            .sum()
    }

    pub fn copy_seconds(&self, file: usize, to: usize) -> f64 {
        self.situation.rates.seconds(self.situation.files[file].bytes, self.copies[file].all().iter(), to)
    }

    pub fn cost(&self, cluster: usize, sites: Sites) -> Cost {
        let of_file = |&file: &usize| {
            let (it, copies) = (&self.situation.files[file], self.copies[file]);
            let holders = sites.union(copies.permanent);
            let copying: f64 = sites.minus(copies.all()).iter().map(|to| self.copy_seconds(file, to)).sum();
            let gigabytes = sites.minus(copies.permanent).len() as f64 * it.bytes as f64 / 1e9;
            Cost {
                missing: it.least_copies.min(self.situation.sites()).saturating_sub(holders.len()),
                seconds: self.read_seconds(file, holders)
                    + self.policy.copy_weight * copying
                    + self.policy.seconds_per_gigabyte * gigabytes,
            }
        };
        self.clusters[cluster].iter().map(of_file).sum()
    }

    pub fn total(&self, placement: &[Sites]) -> Cost {
        placement.iter().enumerate().map(|(cluster, &sites)| self.cost(cluster, sites)).sum()
    }
}

/// The bytes that are free, which are below zero where too much is held.
#[derive(Clone)]
pub(super) struct Room {
    pub sites: Vec<i128>,
    pub budget: i128,
}

impl Room {
    pub fn left_by(model: &Model, placement: &[Sites]) -> Self {
        let sites = Vec::from_iter(model.situation.capacities.iter().map(|&bytes| i128::from(bytes)));
        let mut room = Self { sites, budget: model.situation.budget.map_or(i128::MAX / 2, i128::from) };
        for (cluster, sites) in placement.iter().enumerate() {
            sites.iter().for_each(|site| room.take(site, model.bytes(cluster, site)));
        }
        room
    }

    pub fn fits(&self, site: usize, bytes: u64) -> bool {
        i128::from(bytes) <= self.sites[site].min(self.budget)
    }

    pub fn take(&mut self, site: usize, bytes: u64) {
        self.sites[site] -= i128::from(bytes);
        self.budget -= i128::from(bytes);
    }

    pub fn free(&mut self, site: usize, bytes: u64) {
        self.sites[site] += i128::from(bytes);
        self.budget += i128::from(bytes);
    }

    /// Whether no limit is exceeded, or by no more than in `before`.
    pub fn is_within(&self, before: &Self) -> bool {
        let mut sites = self.sites.iter().zip(&before.sites);
        sites.all(|(&now, &before)| now >= before.min(0)) && self.budget >= before.budget.min(0)
    }
}
