//! How often each site is expected to read each file.
//!
//! A site's own counts are sparse, so each file's reads are shared among the sites as if it had had some more, spread
//! as all reads are: a Dirichlet prior. How many more is whatever best foretells the log's later half from its
//! earlier half, which is few where sites have their own files and many where they all read the same.

use super::{Policy, Read};

/// The strengths that are tried, in reads. The least comes first, and so wins where the log cannot tell. With
/// more than the last, a site that alone reads a file would wait too long for its replica.
const SMOOTHINGS: [f64; 6] = [0.015625, 0.0625, 0.25, 1.0, 4.0, 16.0];

pub(super) struct Demand {
    /// By file, the sites that are expected to read it and how often.
    pub reads: Vec<Vec<(usize, f64)>>,
    pub smoothing: f64,
}

impl Demand {
    pub fn new(files: usize, sites: usize, reads: &[Read], now: f64, policy: &Policy) -> Self {
        let mut reads = reads.to_vec();
        reads.sort_by(|a, b| a.time.total_cmp(&b.time));
        let count = |reads: &[Read], now| Counts::new(files, sites, reads, now, policy.half_life_seconds);
        let (earlier, later) = reads.split_at(reads.len() / 2);
        let smoothing = count(earlier, earlier.last().map_or(now, |it| it.time)).best_smoothing(later);
        let counts = count(&reads, now);
        let expected = |file: usize| {
            let tally = &counts.files[file];
            let sites = if tally.reads >= policy.least_reads.max(1) { 0..sites } else { 0..0 };
            let expected = sites.map(|site| (site, tally.weight * counts.share(file, site, smoothing)));
            expected.filter(|it| it.1 > 0.0).collect()
        };
        Self { reads: (0..files).map(expected).collect(), smoothing }
    }
}

#[derive(Clone, Default)]
struct Tally {
    reads: usize,
    /// The reads, with old ones counted less.
    weight: f64,
    /// Empty until there is a read.
    by_site: Vec<f64>,
}

impl Tally {
    fn add(&mut self, sites: usize, site: usize, weight: f64) {
        self.by_site.resize(sites, 0.0);
        self.by_site[site] += weight;
        self.weight += weight;
        self.reads += 1;
    }

    fn at(&self, site: usize) -> f64 {
        self.by_site.get(site).copied().unwrap_or(0.0)
    }
}

struct Counts {
    files: Vec<Tally>,
    all: Tally,
}

impl Counts {
    fn new(files: usize, sites: usize, reads: &[Read], now: f64, half_life: f64) -> Self {
        let mut counts = Self { files: vec![Tally::default(); files], all: Tally::default() };
        for read in reads {
            let weight = (-(now - read.time).clamp(0.0, f64::MAX) / half_life).exp2();
            counts.files[read.file].add(sites, read.site, weight);
            counts.all.add(sites, read.site, weight);
        }
        counts
    }

    /// The chance that the file's next read is from this site.
    fn share(&self, file: usize, site: usize, smoothing: f64) -> f64 {
        let (tally, overall) =
            (&self.files[file], self.all.at(site) / self.all.weight.max(f64::MIN_POSITIVE));
        (tally.at(site) + smoothing * overall) / (tally.weight + smoothing)
    }

    fn best_smoothing(&self, later: &[Read]) -> f64 {
        let telling = |it: &&Read| self.files[it.file].weight > 0.0 && self.all.at(it.site) > 0.0;
        let mut best = (f64::NEG_INFINITY, SMOOTHINGS[0]);
        for smoothing in SMOOTHINGS {
            let shares = later.iter().filter(telling).map(|it| self.share(it.file, it.site, smoothing));
            let likelihood: f64 = shares.map(f64::ln).sum();
            // Rounding alone must not decide.
            if likelihood > best.0 + 1e-6 {
                best = (likelihood, smoothing);
            }
        }
        best.1
    }
}
