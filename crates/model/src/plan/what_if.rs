//! How waiting would have changed with more or fewer nodes or seats.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, Moment, Size, Span, limits, refuse};

/// What the site has now.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stock {
    /// The commonest first, and at most 100.
    pub nodes: Vec<NodeKind>,
    /// The seats of each.
    pub licenses: BTreeMap<String, u32>,
}

impl Stock {
    pub const KINDS: usize = 100;
}

/// Nodes that agree in their cores, their GPUs and, to the nearest gigabyte, their memory.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeKind {
    /// The first of them by name.
    pub like: String,
    pub count: u32,
    pub cpus: u32,
    pub memory: Size,
    pub gpus: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WhatIf {
    /// The runs that were submitted from then on, and have ended, are replayed.
    pub from: Moment,
    /// Null is now.
    pub to: Option<Moment>,
    /// At most 8.
    #[serde(default)]
    pub variants: Vec<Variant>,
}

/// The site, with changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Variant {
    /// How many nodes like the named one are added, or taken away if it is negative.
    pub nodes: BTreeMap<String, i32>,
    /// How many seats of the licence are added, or taken away.
    pub licenses: BTreeMap<String, i32>,
}

impl WhatIf {
    pub const RUNS: usize = 20_000;
    pub const VARIANTS: usize = 8;
    /// Of nodes, and of licences, in one variant.
    pub const CHANGES: usize = 16;
    /// For all the replays of one request.
    pub const TIME: Span = Span::seconds(25);

    pub fn check(&self) -> Result<(), Invalid> {
        if self.to.is_some_and(|to| to <= self.from) {
            refuse!("the period must end after it starts");
        }
        if self.variants.len() > Self::VARIANTS {
            refuse!("a request has at most {} variants; send the rest in another", Self::VARIANTS);
        }
        for Variant { nodes, licenses } in &self.variants {
            if nodes.len().max(licenses.len()) > Self::CHANGES {
                refuse!("a variant changes at most {} kinds of node, and as many licences", Self::CHANGES);
            }
            if nodes.values().map(|more| u64::from(more.unsigned_abs())).sum::<u64>() > limits::NODES.into() {
                refuse!("a variant adds or takes away at most {} nodes; try fewer", limits::NODES);
            }
        }
        Ok(())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Replayed {
    /// When the first of the replayed runs was submitted.
    pub first: Option<Moment>,
    pub runs: u64,
    /// The period has more, and these are its latest.
    pub is_cut: bool,
    /// What really happened.
    pub real: Waits,
    /// Replayed on the site as it is now.
    pub unchanged: Trial,
    /// In the order of the request.
    pub variants: Vec<Trial>,
}

impl Replayed {
    /// None if it ran nothing, or less than the site as it is: to drop runs would look like a gain.
    pub fn waits_of(&self, trial: &Trial) -> Option<Waits> {
        (trial.impossible < self.runs && trial.impossible <= self.unchanged.impossible).then_some(trial.waits)
    }
}

/// One replay.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    pub nodes: u64,
    pub cpus: u64,
    /// Of the runs that could run.
    pub waits: Waits,
    /// The part of the cores that was taken, from 0 to 1, between the first run being ready and the last ending.
    pub utilisation: f64,
    /// How many runs could not run at all.
    pub impossible: u64,
}

/// From when a run could first have started. Each is zero where there are no runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Waits {
    pub mean: Span,
    pub median: Span,
    /// Nine in ten waited no longer.
    pub p90: Span,
    pub longest: Span,
}

impl FromIterator<Span> for Waits {
    fn from_iter<I: IntoIterator<Item = Span>>(waits: I) -> Self {
        let mut waits: Vec<_> = waits.into_iter().collect();
        waits.sort_unstable();
        let tenths = |tenths: usize| {
            waits.get((waits.len() * tenths).div_ceil(10).saturating_sub(1)).copied().unwrap_or_default()
        };
        let total: f64 = waits.iter().map(|wait| wait.as_seconds()).sum();
        let mean = Span::from_seconds(total / waits.len().max(1) as f64);
        Self { mean, median: tenths(5), p90: tenths(9), longest: tenths(10) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_are_ranked() {
        let Waits { mean, median, p90, longest } = (1..=20).rev().map(Span::seconds).collect();
        assert_eq!([mean, median, p90, longest].map(Span::as_seconds), [10.5, 10.0, 18.0, 20.0]);
        assert_eq!(Waits::from_iter([]), Waits::default());
    }
}
