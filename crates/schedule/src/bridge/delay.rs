//! Learns how long a request waits in another cluster's queue.
//!
//! The answer is the median of the product-limit estimate (Kaplan and Meier, 1958), in which a run that still waits
//! or was withdrawn is a lower bound. As in the conditional form of Beran (1981), waits are weighted by how like the
//! request they are. They are weighted by age too, and fade towards a hopeful prior, so a slow cluster is tried again.

use dandori_model::bridge::Waited;
use dandori_model::{Moment, Span};

use crate::Need;

/// Each is four times the one before.
const SIZES: usize = 12;
/// In core-seconds.
const SMALLEST: f64 = 120.0;
const CORES_OF_A_GPU: u32 = 16;
const UNKNOWN_TIME: Span = Span::seconds(3600);
/// Of each size.
const KEPT: usize = 16;
/// Of each size, only the longest of those that still wait count.
const WAITING_KEPT: usize = 8;
/// What a wait keeps of its weight, with each later one of its size.
const RECENCY: f64 = 0.8;
/// A long wait fades more slowly, since checking it costs more.
const LEAST_HALF_LIFE: Span = Span::seconds(1800);
const PRIOR: Span = Span::seconds(3);
const PRIOR_WEIGHT: f64 = 0.01;

#[derive(Debug, Clone)]
pub(super) struct Delays {
    /// By size, the latest last.
    past: [Vec<Waited>; SIZES],
    medians: [Span; SIZES],
}

/// By the cores and time that the cluster is asked for. `cpus` are over all nodes.
pub(super) fn size_of(need: &Need, cpus: u32) -> u8 {
    let gpus = need.gpus.map_or(0, |gpus| gpus.devices() * need.nodes);
    let time = need.duration.or(need.guess.map(|guess| guess.longest())).unwrap_or(UNKNOWN_TIME);
    let area = f64::from(cpus.saturating_add(gpus * CORES_OF_A_GPU)) * time.as_seconds();
    ((area / SMALLEST).log(4.0).ceil() as u8).min(SIZES as u8 - 1)
}

impl Delays {
    pub fn new(history: &[Waited]) -> Self {
        let mut delays = Self { past: Default::default(), medians: [PRIOR; SIZES] };
        history.iter().for_each(|&waited| delays.keep(waited));
        delays
    }

    /// As of the last refresh.
    pub fn of(&self, size: u8) -> Span {
        self.medians[usize::from(size)]
    }

    pub fn history(&self) -> Vec<Waited> {
        self.past.concat()
    }

    pub fn latest_size(&self) -> Option<u8> {
        self.past.iter().flatten().max_by_key(|it| it.at).map(|it| it.size)
    }

    pub fn learn(&mut self, waited: Waited) {
        // A bound that is far too low says nothing, and would push out what does.
        if !waited.is_bound || waited.span >= self.of(waited.size).times(0.25) {
            self.keep(waited);
        }
    }

    fn keep(&mut self, waited: Waited) {
        if let Some(past) = self.past.get_mut(usize::from(waited.size)) {
            past.push(waited);
            past.drain(..past.len().saturating_sub(KEPT));
        }
    }

    /// `waiting` has the size of each run that still waits, and since when it has.
    pub fn refresh(&mut self, now: Moment, mut waiting: Vec<(u8, Moment)>) {
        waiting.sort_unstable();
        let longest = waiting.chunk_by(|a, b| a.0 == b.0).flat_map(|runs| runs.iter().take(WAITING_KEPT));
        let mut all: Vec<_> = longest
            .map(|&(size, since)| (Waited { at: now, size, span: now - since, is_bound: true }, 1.0))
            .collect();
        for (later, &waited) in self.past.iter().flat_map(|past| (0..).zip(past.iter().rev())) {
            let half_life = LEAST_HALF_LIFE.max(waited.span.times(0.5));
            let faded = 0.5_f64.powf((now - waited.at).as_seconds() / half_life.as_seconds());
            all.push((waited, faded * RECENCY.powi(later)));
        }
        all.sort_by_key(|(waited, _)| (waited.span, waited.is_bound));
        let prior = all.partition_point(|(waited, _)| waited.span < PRIOR);
        self.medians = std::array::from_fn(|size| {
            let likeness = |other: u8| (1.0 + (size as f64 - f64::from(other)).powi(2)).recip();
            let mut weighted: Vec<_> =
                all.iter().map(|&(it, weight)| (it.span, it.is_bound, weight * likeness(it.size))).collect();
            weighted.insert(prior, (PRIOR, false, PRIOR_WEIGHT));
            median(&weighted)
        });
    }
}

/// Of spans in order, each with whether it is only a bound, and its weight.
fn median(waits: &[(Span, bool, f64)]) -> Span {
    let all: f64 = waits.iter().map(|wait| wait.2).sum();
    let (mut at_risk, mut surviving, mut longest) = (all, 1.0, PRIOR);
    for &(span, is_bound, weight) in waits {
        if !is_bound {
            surviving *= 1.0 - weight / at_risk;
            if surviving <= 0.5 {
                return span;
            }
        }
        // What has faded to nothing does not set the tail.
        longest = span;
        at_risk -= weight;
        if at_risk < PRIOR_WEIGHT / 2.0 && span > PRIOR {
            break;
        }
    }
    // Most outlast all that was seen, and are taken to be half done.
    longest + longest
}
