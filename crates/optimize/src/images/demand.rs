//! Which past requests an image could have served, and how much each says about the next.

use std::collections::HashMap;

use super::bits::Bits;

/// In requests. Long enough to tell rare packages from common ones, yet images that nobody wants any more give way.
const HALF_LIFE: f64 = 400.0;

pub struct Demand {
    requests_with: HashMap<u64, Bits>,
    weights: Vec<f64>,
}

impl Demand {
    pub fn new(past: &[Vec<u64>]) -> Self {
        let mut requests_with = HashMap::new();
        for (index, request) in past.iter().enumerate() {
            for package in request {
                requests_with.entry(*package).or_insert_with(|| Bits::empty(past.len())).insert(index);
            }
        }
        let weights = (0..past.len()).rev().map(|age| 0.5_f64.powf(age as f64 / HALF_LIFE)).collect();
        Self { requests_with, weights }
    }

    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The requests that have every package of `image`, oldest first. An empty image serves none.
    pub fn served_by(&self, image: &[u64]) -> Vec<usize> {
        let mut served = None;
        for package in image {
            let Some(requests) = self.requests_with.get(package) else { return Vec::new() };
            served.get_or_insert_with(|| requests.clone()).intersect(requests);
        }
        served.map(|it| it.numbers().collect()).unwrap_or_default()
    }
}
