//! How quickly bytes get from one site to another.

/// In bytes a second. A link that is down counts as this slow, so that every time is finite and can be compared.
const SLOWEST: f64 = 1e3;
const QUICKEST: f64 = 1e15;

#[derive(Debug, Clone, PartialEq)]
pub struct Rates {
    sites: usize,
    seconds_per_byte: Vec<f64>,
}

impl Rates {
    /// `rate(from, to)` is in bytes a second, and is also asked for each site to itself. Anything below 1 kB/s, or
    /// not a number, counts as 1 kB/s.
    pub fn new(sites: usize, mut rate: impl FnMut(usize, usize) -> f64) -> Self {
        let rates = (0..sites * sites).map(|pair| rate(pair / sites, pair % sites));
        let usable = rates.map(|rate| if rate > SLOWEST { rate.min(QUICKEST) } else { SLOWEST });
        Self { sites, seconds_per_byte: usable.map(f64::recip).collect() }
    }

    pub fn sites(&self) -> usize {
        self.sites
    }

    /// The time for `bytes` to reach `to` from the quickest of `sources`. It is infinite if there is no such site.
    pub fn seconds(&self, bytes: u64, sources: impl IntoIterator<Item = usize>, to: usize) -> f64 {
        let known = sources.into_iter().filter(|&from| from < self.sites && to < self.sites);
        let quickest = known.map(|from| self.seconds_per_byte[from * self.sites + to]).reduce(f64::min);
        quickest.map_or(f64::INFINITY, |per_byte| per_byte * bytes as f64)
    }
}
