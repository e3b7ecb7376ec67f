use dandori_model::{Moment, Span, Target};

/// Slowdown counts a shorter run as this long, so that it is not ruled by jobs that fail at once.
const SHORTEST_RUN: Span = Span::seconds(10);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outcome {
    /// In the order of submission.
    pub jobs: Vec<Simulated>,
    pub dropped: Dropped,
    /// From the first submission to the last end, in seconds of one busy processor.
    pub energy: f64,
    pub trades: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Simulated {
    pub id: Target,
    pub submitted: Moment,
    pub start: Moment,
    /// The part of its wait from its allocation until its processors were up.
    pub boot_wait: Span,
    /// At most its time limit.
    pub run: Span,
}

/// How many jobs were left out, by the first cause that applies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Dropped {
    /// They took no time, or no processor.
    pub empty: u64,
    pub no_limit: u64,
    /// They ask for more processors than the pool has.
    pub too_wide: u64,
}

impl Dropped {
    pub fn total(self) -> u64 {
        self.empty + self.no_limit + self.too_wide
    }
}

impl Simulated {
    pub fn wait(&self) -> Span {
        self.start - self.submitted
    }

    /// After Feitelson et al. (1997).
    pub fn bounded_slowdown(&self) -> f64 {
        ((self.wait() + self.run).as_seconds() / self.run.max(SHORTEST_RUN).as_seconds()).max(1.0)
    }
}

/// Each figure is zero where no job was simulated.
impl Outcome {
    pub fn total_wait(&self) -> Span {
        self.jobs.iter().fold(Span::ZERO, |sum, job| sum + job.wait())
    }

    pub fn mean_wait(&self) -> Span {
        Span::from_seconds(self.mean(|job| job.wait().as_seconds()))
    }

    pub fn mean_boot_wait(&self) -> Span {
        Span::from_seconds(self.mean(|job| job.boot_wait.as_seconds()))
    }

    pub fn mean_bounded_slowdown(&self) -> f64 {
        self.mean(Simulated::bounded_slowdown)
    }

    pub fn longest_wait(&self) -> Span {
        self.jobs.iter().map(Simulated::wait).max().unwrap_or_default()
    }

    fn mean(&self, of: impl Fn(&Simulated) -> f64) -> f64 {
        self.jobs.iter().map(of).fold(0.0, |sum, value| sum + value) / self.jobs.len().max(1) as f64
    }
}
