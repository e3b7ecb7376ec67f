//! Swaps ranks between nodes, at first also at a loss.

use fastrand::Rng;

use super::graph::{Graph, Weight};

/// Where each round starts, in a usual rank's heaviest edge. A hot round can rebuild a small placement, and would
/// only melt a large one, for which the cooler rounds are.
const HEATS: [f64; 5] = [1.5, 0.7, 0.45, 0.25, 0.1];
/// A round ends at this part of its heat.
const LAST_HEAT: f64 = 0.1;
const STAGES: usize = 32;
/// Edges that a round reads for each rank.
const STEPS_PER_RANK: usize = 32_000;
const MOST_STEPS: usize = 32_000_000;
/// Drawing a swap costs as much as reading so many edges.
const STEPS_PER_DRAW: usize = 12;
/// One swap in so many goes to any node, or ranks that talk could never move to a node of another size together.
const WANDERING: u32 = 8;

struct Annealing<'a> {
    graph: &'a Graph,
    homes: Vec<usize>,
    members: Vec<Vec<usize>>,
    cut: Weight,
}

/// The result is no worse, and rank 0 stays on a node of the same size.
pub(super) fn improve(graph: &Graph, sizes: &[usize], mut best: Vec<usize>, rng: &mut Rng) -> Vec<usize> {
    let heaviest = graph.edges.iter().filter_map(|edges| edges.iter().map(|edge| edge.weight).max());
    let mut heaviest: Vec<_> = heaviest.collect();
    heaviest.sort_unstable();
    let usual = heaviest.get(heaviest.len() / 2).map_or(0.0, |&weight| weight as f64);
    let steps = STEPS_PER_RANK.saturating_mul(graph.len()).min(MOST_STEPS) / STAGES;
    for heat in HEATS {
        let mut state = Annealing::new(graph, sizes.len(), best.clone());
        let mut least = state.cut;
        for stage in 1..=STAGES {
            let cooling = if stage == STAGES { 0.0 } else { LAST_HEAT.powf(stage as f64 / STAGES as f64) };
            let mut spent = 0;
            while spent < steps {
                spent += STEPS_PER_DRAW + state.try_swap(usual * heat * cooling, rng).unwrap_or(0);
            }
            if state.cut < least {
                least = state.cut;
                best.clone_from(&state.homes);
            }
        }
    }
    best
}

impl<'a> Annealing<'a> {
    fn new(graph: &'a Graph, nodes: usize, homes: Vec<usize>) -> Self {
        let mut members = vec![Vec::new(); nodes];
        homes.iter().enumerate().for_each(|(rank, &home)| members[home].push(rank));
        Self { graph, cut: graph.cut(&homes), homes, members }
    }

    /// Offers a rank a place on another node, mostly a partner's. It says how many edges it read, if any.
    fn try_swap(&mut self, heat: f64, rng: &mut Rng) -> Option<usize> {
        let here = rng.usize(..self.members.len());
        let place = rng.usize(..self.members[here].len());
        let rank = self.members[here][place];
        let edges = &self.graph.edges[rank];
        // The heaviest come first, and are drawn most often.
        let among = rng.usize(..edges.len().max(1));
        let partner = edges.get(rng.usize(..=among)).filter(|_| rng.u32(..WANDERING) > 0);
        let there = partner.map_or_else(|| rng.usize(..self.members.len()), |edge| self.homes[edge.to]);
        let other_place = rng.usize(..self.members[there].len());
        let other = self.members[there][other_place];
        let is_uneven = self.members[here].len() != self.members[there].len();
        if here == there || is_uneven && rank.min(other) == 0 {
            return None;
        }
        let loss = self.loss(rank, other) + self.loss(other, rank);
        if loss <= 0 || (loss as f64) < -heat * rng.f64().ln() {
            (self.members[here][place], self.members[there][other_place]) = (other, rank);
            self.homes.swap(rank, other);
            self.cut += loss;
        }
        Some(edges.len() + self.graph.edges[other].len())
    }

    /// What the cut grows by along the edges of `rank`, if it takes the place of `other`.
    fn loss(&self, rank: usize, other: usize) -> Weight {
        let homes = self.homes.as_slice();
        let (here, there, mut loss) = (homes[rank], homes[other], 0);
        for edge in &self.graph.edges[rank] {
            let home = homes[edge.to];
            if home == here {
                loss += edge.weight;
            } else if home == there && edge.to != other {
                loss -= edge.weight;
            }
        }
        loss
    }
}
