//! The reads that may lie ahead of a job, and what each takes at each site.
//!
//! Where the chain does not know what follows a file, the program's latest steps stand in: as often as they did, it
//! goes on to a file that is best read at the same site. What those leave in doubt is taken to bring the job back, so
//! with no evidence it moves only for a read that pays for the way there and back.

use std::collections::BTreeMap;

use super::chain::DOUBT;
use super::{Chain, Rates, Stored};

/// Only the files that are likeliest to be reached are followed, which bounds the work. The rest count as unknown.
const MOST_FILES: usize = 64;

pub(super) struct Read {
    /// By site, with what is expected of an unknown successor.
    pub seconds: Vec<f64>,
    /// Indices of reads, with their chances.
    pub successors: Vec<(usize, f64)>,
}

/// The least time of a move, or none, and what comes after it.
pub(super) fn cheapest(moves: &[f64], after: &[f64]) -> f64 {
    moves.iter().zip(after).fold(f64::INFINITY, |least, (edge, rest)| least.min(edge + rest))
}

struct Price {
    bytes: f64,
    /// By site.
    seconds_per_byte: Vec<f64>,
}

impl Price {
    fn best_site(&self) -> Option<usize> {
        self.seconds_per_byte.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1)).map(|it| it.0)
    }

    fn seconds(&self, bytes: f64) -> Vec<f64> {
        self.seconds_per_byte.iter().map(|it| it * bytes).collect()
    }
}

pub(super) struct Prospects<'a, F, S> {
    chain: &'a Chain<F>,
    stored: S,
    rates: &'a Rates,
    /// The job's own site comes first.
    sites: &'a [usize],
    prices: BTreeMap<&'a F, Price>,
}

impl<'a, F: Ord + Clone, S: FnMut(&F) -> Option<Stored>> Prospects<'a, F, S> {
    pub fn new(chain: &'a Chain<F>, stored: S, rates: &'a Rates, sites: &'a [usize]) -> Self {
        Self { chain, stored, rates, sites, prices: BTreeMap::new() }
    }

    /// The read of `first` comes first. `moves` has the time from each site to each.
    pub fn reads(mut self, first: &'a F, moves: &[Vec<f64>]) -> Vec<Read> {
        let chain = self.chain;
        let (files, indices) = self.reachable(first);
        let steps = chain.recent().len() as f64 + DOUBT;
        let (chance_nearby, bytes_nearby) = self.nearby().map_or((0.0, 0.0), |it| (it.0 / steps, it.1));
        let read = |file| {
            let followed =
                chain.successors(file).filter_map(|(next, chance)| Some((*indices.get(next)?, chance)));
            let successors = Vec::from_iter(followed);
            let unknown = 1.0 - chain.chance_of_end(file) - successors.iter().map(|it| it.1).sum::<f64>();
            let price = self.price(file);
            let (mut seconds, nearby) = (price.seconds(price.bytes), price.seconds(bytes_nearby));
            for (seconds, moves) in seconds.iter_mut().zip(moves) {
                *seconds += unknown * (chance_nearby * cheapest(moves, &nearby) + DOUBT / steps * moves[0]);
            }
            Read { seconds, successors }
        };
        files.into_iter().map(read).collect()
    }

    fn price(&mut self, file: &'a F) -> &Price {
        self.prices.entry(file).or_insert_with(|| {
            let at = |it: &Stored, site| self.rates.seconds(1, it.sites.iter().copied(), site);
            match (self.stored)(file).filter(|it| at(it, self.sites[0]).is_finite()) {
                Some(it) => Price {
                    bytes: it.bytes as f64,
                    seconds_per_byte: self.sites.iter().map(|&site| at(&it, site)).collect(),
                },
                None => Price { bytes: 0.0, seconds_per_byte: vec![0.0; self.sites.len()] },
            }
        })
    }

    /// How many of the latest steps went on to a file that is best read at the same site, and its mean size.
    fn nearby(&mut self) -> Option<(f64, f64)> {
        let (mut count, mut bytes) = (0.0, 0.0);
        for (file, next) in self.chain.recent() {
            if let Some(next) = next
                && self.price(file).best_site() == self.price(next).best_site()
            {
                count += 1.0;
                bytes += self.price(next).bytes;
            }
        }
        (count > 0.0).then(|| (count, bytes / count))
    }

    /// The files that the job is likeliest to get to, and the index of each.
    fn reachable(&self, first: &'a F) -> (Vec<&'a F>, BTreeMap<&'a F, usize>) {
        let (mut files, mut indices) = (Vec::new(), BTreeMap::new());
        let mut frontier = BTreeMap::from([(first, 1.0_f64)]);
        while files.len() < MOST_FILES
            && let Some((&file, &chance)) = frontier.iter().max_by(|a, b| a.1.total_cmp(b.1))
        {
            frontier.remove(file);
            indices.insert(file, files.len());
            files.push(file);
            for (next, then) in self.chain.successors(file).filter(|it| !indices.contains_key(it.0)) {
                *frontier.entry(next).or_insert(0.0) += chance * then;
            }
        }
        (files, indices)
    }
}
