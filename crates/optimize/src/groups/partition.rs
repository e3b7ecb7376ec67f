//! Hosts in groups, and their moves between them.

use super::{Delays, Mean};

/// Moves that rest on samples can go round in circles.
const PASSES: usize = 20;

/// What a host looks for in a group.
#[derive(Debug, Clone, Copy)]
pub(super) enum Aim {
    /// The least mean delay to its members.
    Index,
    /// The same, less half the delay among them. Otherwise hosts with fast access links would attract everyone.
    Compact,
    /// The least mean delay over all pairs that share a group.
    Pairs,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Group {
    pub size: usize,
    pub within: Mean,
}

impl Group {
    fn pairs(self) -> f64 {
        (self.size * self.size.saturating_sub(1) / 2) as f64
    }

    fn delay(self) -> f64 {
        self.within.get().unwrap_or(0.0)
    }

    /// What `Aim::Compact` makes small.
    pub fn scatter(self) -> f64 {
        self.size.saturating_sub(1) as f64 * self.delay()
    }
}

pub(super) struct Partition<'a> {
    delays: &'a Delays,
    homes: Vec<Option<usize>>,
    pub groups: Vec<Group>,
}

impl<'a> Partition<'a> {
    /// Hosts that are left out have no group until they are reassigned.
    pub fn of(delays: &'a Delays, groups: &[Vec<usize>]) -> Self {
        let homes = vec![None; delays.hosts()];
        let mut partition = Self { delays, homes, groups: vec![Group::default(); groups.len()] };
        for (group, hosts) in groups.iter().enumerate() {
            hosts.iter().for_each(|&host| partition.join(host, group, partition.index(host, group)));
        }
        partition
    }

    pub fn groups(&self) -> Vec<Vec<usize>> {
        let mut groups = vec![Vec::new(); self.groups.len()];
        self.homes.iter().enumerate().for_each(|(host, home)| groups[home.unwrap_or(0)].push(host));
        groups
    }

    /// Over the pairs that share a group, as far as the measured ones tell.
    pub fn mean_delay(&self) -> f64 {
        let known = || self.groups.iter().filter(|it| it.within.count() > 0);
        known().map(|it| it.pairs() * it.delay()).sum::<f64>()
            / known().map(|it| it.pairs()).sum::<f64>().max(1.0)
    }

    pub fn between(&self, a: usize, b: usize) -> Mean {
        let hosts = (0..self.homes.len()).filter(|&host| self.homes[host] == Some(a));
        hosts.fold(Mean::default(), |mean, host| mean.with(self.index(host, b)))
    }

    /// Moves each host to the best group that it has measured, until none moves. No group is left empty.
    pub fn reassign(&mut self, aim: Aim) {
        let mut indexes = vec![Mean::default(); self.groups.len()];
        for _ in 0..PASSES {
            let (mut moves, overall) = (0, self.mean_delay());
            for host in 0..self.homes.len() {
                moves += usize::from(self.place(host, aim, overall, &mut indexes));
            }
            // Among thousands a few are always in doubt.
            if moves <= self.homes.len() / 500 {
                break;
            }
        }
    }

    /// Whether the host moved.
    fn place(&mut self, host: usize, aim: Aim, overall: f64, indexes: &mut [Mean]) -> bool {
        let home = self.homes[host];
        if home.is_some_and(|home| self.groups[home].size == 1) {
            return false;
        }
        indexes.fill(Mean::default());
        for (other, delay) in self.delays.of(host) {
            if let Some(group) = self.homes[other] {
                indexes[group].add(delay);
            }
        }
        if let Some(home) = home {
            let Group { size, within } = self.groups[home];
            self.groups[home] = Group { size: size - 1, within: within.without(indexes[home]) };
        }
        let cost = |at: usize| {
            let (index, group) = (indexes[at].get()?, self.groups[at]);
            let size = group.size as f64;
            let cost = match aim {
                Aim::Index => index,
                Aim::Compact => (size * index - group.scatter() / 2.0) / (size + 1.0),
                Aim::Pairs => size * (index - overall),
            };
            Some((at, cost))
        };
        // Its own group comes first, and so wins a tie.
        let costs = home.into_iter().chain(0..self.groups.len()).filter_map(cost);
        let best = costs.min_by(|a, b| a.1.total_cmp(&b.1)).map(|it| it.0).or(home);
        if let Some(best) = best {
            self.join(host, best, indexes[best]);
        }
        best != home
    }

    fn index(&self, host: usize, group: usize) -> Mean {
        self.delays.of(host).filter(|&(other, _)| self.homes[other] == Some(group)).map(|it| it.1).collect()
    }

    fn join(&mut self, host: usize, group: usize, index: Mean) {
        let Group { size, within } = self.groups[group];
        self.groups[group] = Group { size: size + 1, within: within.with(index) };
        self.homes[host] = Some(group);
    }
}
