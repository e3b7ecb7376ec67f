//! Divides a graph among nodes by halving it again and again.

use fastrand::Rng;

use super::graph::Graph;
use super::refine::{Goal, refine};

/// A graph of so few vertices is cut as it is.
const COARSEST: usize = 24;
/// Each is grown from another vertex.
const FIRST_CUTS: usize = 3;
/// A large graph is halved so many times, as a crooked cut there spoils every node along it.
const TRIES: usize = 3;
const LARGE: usize = 128;

/// The node of each vertex. The sizes add up to the vertices, and none is 0. `is_anchored` keeps vertex 0 on the
/// first node.
pub(super) fn divide(graph: &Graph, sizes: &[usize], is_anchored: bool, rng: &mut Rng) -> Vec<usize> {
    let mut homes = vec![0; graph.len()];
    if sizes.len() <= 1 {
        return homes;
    }
    let (first, second) = sizes.split_at(sizes.len() / 2);
    let goal = Goal { ranks: first.iter().sum(), is_anchored };
    let tries = (0..if graph.len() < LARGE { 1 } else { TRIES }).map(|_| halve(graph, goal, rng));
    let sides = tries.min_by_key(|sides| graph.cut(sides)).unwrap_or_default();
    for (side, sizes) in [first, second].into_iter().enumerate() {
        let vertices: Vec<_> = (0..graph.len()).filter(|&vertex| sides[vertex] == side).collect();
        let inner = divide(&graph.part(&vertices), sizes, is_anchored && side == 0, rng);
        for (vertex, home) in vertices.into_iter().zip(inner) {
            homes[vertex] = side * first.len() + home;
        }
    }
    homes
}

/// The side of each vertex, 0 or 1.
fn halve(graph: &Graph, goal: Goal, rng: &mut Rng) -> Vec<usize> {
    let most_ranks = (2 * graph.ranks.iter().sum::<usize>() / COARSEST).max(2);
    let coarser = (graph.len() > COARSEST).then(|| graph.coarser(most_ranks, rng));
    // A star, or ranks that talk to nobody, would shrink by a vertex at a time.
    if let Some((coarse, joined)) = coarser.filter(|(coarse, _)| 10 * coarse.len() < 9 * graph.len()) {
        let coarse_sides = halve(&coarse, goal, rng);
        let mut sides: Vec<_> = joined.into_iter().map(|vertex| coarse_sides[vertex]).collect();
        refine(graph, goal, &mut sides);
        return sides;
    }
    let grown = (0..FIRST_CUTS).map(|_| {
        let mut sides = vec![1; graph.len()];
        sides[if goal.is_anchored { 0 } else { rng.usize(..graph.len()) }] = 0;
        (refine(graph, goal, &mut sides), sides)
    });
    grown.min().map(|(_, sides)| sides).unwrap_or_default()
}
