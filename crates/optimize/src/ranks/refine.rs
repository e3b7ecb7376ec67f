//! Improves a cut by the method of Fiduccia and Mattheyses (1982): move each vertex once, the most gainful first
//! even at a loss, and go back to the best moment.

use std::collections::BinaryHeap;

use super::graph::{Graph, Weight};

const MOST_PASSES: usize = 8;
/// A pass gives up after so many moves in vain, and one more for each `PATIENCE_SHARE` vertices: straightening a
/// step in a cut through a grid takes a whole row of moves that gain nothing.
const PATIENCE: usize = 24;
const PATIENCE_SHARE: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(super) struct Goal {
    /// On side 0.
    pub ranks: usize,
    /// Vertex 0 stays on side 0.
    pub is_anchored: bool,
}

/// Lower is better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Score {
    /// The ranks by which the goal is missed, beyond what vertices of that size must be allowed.
    imbalance: usize,
    cut: Weight,
}

/// Where each vertex is one rank, side 0 ends with exactly the ranks of the goal.
pub(super) fn refine(graph: &Graph, goal: Goal, sides: &mut [usize]) -> Score {
    let mut score = pass(graph, goal, sides);
    for _ in 1..MOST_PASSES {
        let next = pass(graph, goal, sides);
        if std::mem::replace(&mut score, next) == next {
            break;
        }
    }
    score
}

fn pass(graph: &Graph, goal: Goal, sides: &mut [usize]) -> Score {
    let slack = graph.ranks.iter().max().map_or(0, |most| most - 1);
    let score =
        |ranks: usize, cut| Score { imbalance: ranks.abs_diff(goal.ranks).saturating_sub(slack), cut };
    let mut ranks: usize = graph.ranks.iter().zip(&*sides).filter(|it| *it.1 == 0).map(|it| it.0).sum();
    let mut cut = graph.cut(sides);
    let mut movers = Movers::new(graph, sides, goal.is_anchored);
    let (mut moved, mut best, mut kept) = (Vec::new(), score(ranks, cut), 0);
    while moved.len() - kept < PATIENCE + graph.len() / PATIENCE_SHARE {
        let from = if ranks.abs_diff(goal.ranks) > slack {
            usize::from(ranks < goal.ranks)
        } else {
            usize::from(movers.best(1) > movers.best(0))
        };
        let Some((gain, _, vertex)) = movers.best(from) else { break };
        movers.cross(graph, sides, vertex);
        ranks = if from == 0 { ranks - graph.ranks[vertex] } else { ranks + graph.ranks[vertex] };
        cut -= gain;
        moved.push(vertex);
        if score(ranks, cut) < best {
            (best, kept) = (score(ranks, cut), moved.len());
        }
    }
    moved[kept..].iter().for_each(|&vertex| sides[vertex] ^= 1);
    best
}

/// A gain, when it was noted, and its vertex. Among equal gains the latest goes first, which keeps moves together.
type Mover = (Weight, usize, usize);

struct Movers {
    /// `None` for a vertex that may not move.
    gains: Vec<Option<Weight>>,
    /// Of each side. Entries that are out of date are dropped when they come to the top.
    heaps: [BinaryHeap<Mover>; 2],
    moves: usize,
}

impl Movers {
    fn new(graph: &Graph, sides: &[usize], is_anchored: bool) -> Self {
        let (mut gains, mut lists) = (Vec::with_capacity(graph.len()), [Vec::new(), Vec::new()]);
        for (vertex, (edges, &side)) in graph.edges.iter().zip(sides).enumerate() {
            let gain = edges.iter().map(|it| if sides[it.to] == side { -it.weight } else { it.weight }).sum();
            gains.push((vertex > 0 || !is_anchored).then_some(gain));
            lists[side].push((gain, 0, vertex));
        }
        Self { gains, heaps: lists.map(BinaryHeap::from), moves: 0 }
    }

    fn best(&mut self, side: usize) -> Option<Mover> {
        let heap = &mut self.heaps[side];
        while heap.peek().is_some_and(|&(gain, _, vertex)| self.gains[vertex] != Some(gain)) {
            heap.pop();
        }
        heap.peek().copied()
    }

    fn cross(&mut self, graph: &Graph, sides: &mut [usize], vertex: usize) {
        sides[vertex] ^= 1;
        self.gains[vertex] = None;
        self.moves += 1;
        for edge in &graph.edges[vertex] {
            if let Some(gain) = &mut self.gains[edge.to] {
                *gain += if sides[edge.to] == sides[vertex] { -2 * edge.weight } else { 2 * edge.weight };
                self.heaps[sides[edge.to]].push((*gain, self.moves, edge.to));
            }
        }
    }
}
