//! The delays that have been measured.

use std::collections::HashMap;

/// Hosts are numbered from zero. A measurement counts for both of its ends.
#[derive(Debug, Clone, Default)]
pub struct Delays {
    links: Vec<Vec<(u32, f32)>>,
}

impl Delays {
    /// With nothing measured yet.
    pub fn new(hosts: usize) -> Self {
        Self { links: vec![Vec::new(); hosts] }
    }

    /// Asks once for each pair.
    pub fn full(hosts: usize, delay: impl Fn(usize, usize) -> f64) -> Self {
        let mut all = Self::new(hosts);
        (0..hosts).for_each(|a| (0..a).for_each(|b| all.add(a, b, delay(a, b))));
        all
    }

    /// Ignores what is not a delay between two of the hosts.
    pub fn add(&mut self, a: usize, b: usize, delay: f64) {
        let delay = delay as f32;
        if a != b && a.max(b) < self.hosts() && delay.is_finite() && delay >= 0.0 {
            self.links[a].push((b as u32, delay));
            self.links[b].push((a as u32, delay));
        }
    }

    pub fn hosts(&self) -> usize {
        self.links.len()
    }

    pub(super) fn of(&self, host: usize) -> impl Iterator<Item = (usize, f64)> {
        self.links[host].iter().map(|&(other, delay)| (other as usize, f64::from(delay)))
    }

    /// Those among `hosts`, which are numbered anew by their places.
    pub(super) fn among(&self, hosts: &[usize]) -> Self {
        let places: HashMap<u32, u32> = hosts.iter().zip(0..).map(|(&host, at)| (host as u32, at)).collect();
        let inside = |&(other, delay): &(u32, f32)| Some((*places.get(&other)?, delay));
        Self {
            links: hosts.iter().map(|&host| self.links[host].iter().filter_map(inside).collect()).collect(),
        }
    }
}

/// A running mean of delays.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Mean {
    sum: f64,
    count: usize,
}

impl Mean {
    pub fn add(&mut self, delay: f64) {
        *self = self.with(Self { sum: delay, count: 1 });
    }

    pub fn get(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }

    pub fn count(self) -> usize {
        self.count
    }

    pub(super) fn with(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, count: self.count + other.count }
    }

    pub(super) fn without(self, part: Self) -> Self {
        Self { sum: self.sum - part.sum, count: self.count - part.count }
    }
}

impl FromIterator<f64> for Mean {
    fn from_iter<I: IntoIterator<Item = f64>>(delays: I) -> Self {
        delays.into_iter().fold(Self::default(), |mean, sum| mean.with(Self { sum, count: 1 }))
    }
}
