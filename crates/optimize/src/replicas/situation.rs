//! What the planner is told.

use super::{MOST_SITES, Rates};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct File {
    pub bytes: u64,
    /// Permanent copies count towards it.
    pub least_copies: usize,
    /// Sites with a copy that is not the plan's to drop, and takes none of their capacity.
    pub permanent: Vec<usize>,
    /// Sites that hold a replica now.
    pub replicas: Vec<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Situation {
    pub files: Vec<File>,
    /// The bytes of replicas that each site may hold.
    pub capacities: Vec<u64>,
    /// The bytes of replicas that all sites together may hold.
    pub budget: Option<u64>,
    pub rates: Rates,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Read {
    pub time: f64,
    pub site: usize,
    pub file: usize,
    /// Who read it, such as a job. Files with the same readers are read together.
    pub reader: u64,
}

/// What a replica must earn. One is made when it saves more than its copy and its rent, and is kept while it saves
/// more than its rent. The gap between the two keeps plans from flapping.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Policy {
    /// A read of this age counts half. As many reads are expected as have been counted.
    pub half_life_seconds: f64,
    /// A file that the log has fewer reads of is not expected to be read again.
    pub least_reads: usize,
    /// The seconds of reading that a second of copying is worth.
    pub copy_weight: f64,
    /// The rent: the seconds of reading that a gigabyte of storage is worth.
    pub seconds_per_gigabyte: f64,
}

impl Default for Policy {
    /// The rent is a fortieth of a copy at 10 Gbit/s, so it only clears out what is no longer read.
    fn default() -> Self {
        Self { half_life_seconds: 86_400.0, least_reads: 2, copy_weight: 1.0, seconds_per_gigabyte: 0.02 }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("there are {0} sites, and replicas can be planned for at most {MOST_SITES}")]
    TooManySites(usize),
    #[error("there are capacities for {capacities} sites, but rates for {rates}")]
    SiteCounts { capacities: usize, rates: usize },
    #[error("file {file} has a copy at site {site}, which does not exist")]
    UnknownSite { file: usize, site: usize },
    #[error("read {0} has a file or a site that does not exist, or a time that is not a number")]
    Read(usize),
    #[error("the half-life must be above zero, the weights zero or more, and the time a number")]
    Policy,
}

impl Situation {
    pub(super) fn sites(&self) -> usize {
        self.capacities.len()
    }

    pub(super) fn check(&self, reads: &[Read], now: f64, policy: &Policy) -> Result<(), Invalid> {
        let sites = self.sites();
        if sites > MOST_SITES {
            return Err(Invalid::TooManySites(sites));
        }
        if sites != self.rates.sites() {
            return Err(Invalid::SiteCounts { capacities: sites, rates: self.rates.sites() });
        }
        for (file, it) in self.files.iter().enumerate() {
            if let Some(&site) = it.permanent.iter().chain(&it.replicas).find(|&&site| site >= sites) {
                return Err(Invalid::UnknownSite { file, site });
            }
        }
        let wrong = |it: &Read| it.site >= sites || it.file >= self.files.len() || !it.time.is_finite();
        if let Some(read) = reads.iter().position(wrong) {
            return Err(Invalid::Read(read));
        }
        let weights = [policy.copy_weight, policy.seconds_per_gigabyte];
        let sound = weights.iter().all(|it| it.is_finite() && *it >= 0.0);
        if sound && policy.half_life_seconds > 0.0 && now.is_finite() { Ok(()) } else { Err(Invalid::Policy) }
    }
}
