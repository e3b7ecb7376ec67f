//! How long a node takes to build an environment, by the method of Nishimura, Maruyama and Matsuoka (2007) and later
//! work. Each step is linear in the node's slowness and the packages' bytes, and is fitted to timed builds.

mod regression;
mod terms;

use regression::Sample;
use terms::{PRIORS, Terms, dot, terms};

/// Older builds are ignored.
pub const MOST_OBSERVATIONS: usize = 1000;

/// A speed that is not a positive, finite number counts as the usual one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Machine {
    /// Rounds of work a second on one core.
    pub cpu: f64,
    /// Bytes written and synced a second.
    pub disk: f64,
}

impl Machine {
    /// Stands in for a node that has not been measured.
    pub const USUAL: Self = Self { cpu: 6000.0, disk: 200e6 };
}

/// Counts of packages and their compressed bytes. Reused ones are hard-linked from an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub installed: u32,
    pub installed_bytes: u64,
    pub reused: u32,
    pub reused_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    pub machine: Option<Machine>,
    pub work: Work,
    /// To fetch, copy, install and seal.
    pub seconds: [f64; 4],
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    steps: [Terms; 4],
}

impl Default for Model {
    fn default() -> Self {
        Self { steps: PRIORS }
    }
}

impl Model {
    /// From builds, oldest first. A time that is negative, not a number or over a week is left out.
    pub fn fit(observations: &[Observation]) -> Self {
        const WEEK: f64 = 7.0 * 24.0 * 3600.0;
        let recent = &observations[observations.len().saturating_sub(MOST_OBSERVATIONS)..];
        let steps = std::array::from_fn(|step| {
            let sane = recent.iter().filter(|it| (0.0..=WEEK).contains(&it.seconds[step]));
            let samples =
                sane.map(|it| Sample { terms: terms(it.machine, it.work), seconds: it.seconds[step] });
            regression::fit(&Vec::from_iter(samples), &PRIORS[step])
        });
        Self { steps }
    }

    /// Seconds for all steps, finite and not negative.
    pub fn predict(&self, machine: Option<Machine>, work: Work) -> f64 {
        let terms = terms(machine, work);
        self.steps.iter().map(|it| dot(it, &terms)).sum()
    }
}
