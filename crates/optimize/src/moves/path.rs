//! The shortest path through the steps that a job may take and the sites at which it could take them.
//!
//! A job knows which file it is about to read when it chooses its site, so each step has a vertex for each file as
//! well as each site, and paths are shortest on average. With one vertex for all files, a job would cling to the site
//! that is best on average even where moving is cheap.

use super::prospects::{Prospects, cheapest};
use super::{Chain, Rates};

const STEPS: usize = 24;
/// Rates and sizes are estimates, so a move must gain this part of its own time.
const MARGIN: f64 = 0.1;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Job<'a> {
    pub site: usize,
    pub memory_bytes: u64,
    /// What a move takes beside sending the memory: stopping, waiting for a node and starting.
    pub restart_seconds: f64,
    /// The sites that it may go to. It may always stay.
    pub allowed: &'a [usize],
}

impl Job<'_> {
    pub(super) fn move_seconds(&self, rates: &Rates, from: usize, to: usize) -> f64 {
        if from == to {
            0.0
        } else {
            self.restart_seconds.max(0.0) + rates.seconds(self.memory_bytes, [from], to)
        }
    }
}

/// A file's size, and the sites that have a copy.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stored {
    pub bytes: u64,
    pub sites: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Advice {
    Stay,
    /// The gain is over making this read where the job is, and has the move's own time taken off.
    Move {
        to: usize,
        gain_seconds: f64,
    },
}

/// Where the job should be to read `file`. `stored` is asked at most once for each file, and one that it does not
/// know costs the same everywhere.
pub fn advise<F: Ord + Clone>(
    chain: &Chain<F>,
    job: &Job,
    file: &F,
    stored: impl FnMut(&F) -> Option<Stored>,
    rates: &Rates,
) -> Advice {
    if job.site >= rates.sites() {
        return Advice::Stay;
    }
    let others = (0..rates.sites()).filter(|site| *site != job.site && job.allowed.contains(site));
    let sites = Vec::from_iter([job.site].into_iter().chain(others));
    let edges_from =
        |&from: &usize| Vec::from_iter(sites.iter().map(|&to| job.move_seconds(rates, from, to)));
    let edges = Vec::from_iter(sites.iter().map(edges_from));

    let reads = Prospects::new(chain, stored, rates, &sites).reads(file, &edges);
    let count = sites.len();

    // From the last step to the first. By file and site, the time to the end if the file is read there, and if the
    // job is there with the choice of site still before it.
    let (mut reading, mut choosing) = (vec![0.0; reads.len() * count], vec![0.0; reads.len() * count]);
    for _ in 0..STEPS {
        for (read, times) in reads.iter().zip(reading.chunks_mut(count)) {
            for (site, time) in times.iter_mut().enumerate() {
                *time = read.seconds[site];
                for &(next, chance) in &read.successors {
                    *time += chance * choosing[next * count + site];
                }
            }
        }
        for (times, there) in choosing.chunks_mut(count).zip(reading.chunks(count)) {
            for (time, edges) in times.iter_mut().zip(&edges) {
                *time = cheapest(edges, there);
            }
        }
    }
    let gains = (1..sites.len()).map(|to| (to, reading[0] - reading[to] - edges[0][to]));
    let worthwhile = gains.filter(|&(to, gain)| gain > MARGIN * edges[0][to] + 1e-9 * reading[0]);
    let best = worthwhile.max_by(|a, b| a.1.total_cmp(&b.1));
    best.map_or(Advice::Stay, |(to, gain_seconds)| Advice::Move { to: sites[to], gain_seconds })
}
