//! Traffic as a graph with weights, and the smaller graphs that are made from one.

use std::cmp::Reverse;

use fastrand::Rng;

use super::Traffic;

/// Each rank brings its heaviest partners up to an equal share of so many, which bounds the work on dense traffic.
const MOST_EDGES: usize = 1 << 19;
const FEWEST_PARTNERS: usize = 32;
/// Weights are scaled so that no sum of them overflows.
const MOST_WEIGHT: u128 = 1 << 56;

pub(super) type Weight = i64;

#[derive(Debug, Clone, Copy)]
pub(super) struct Edge {
    pub to: usize,
    pub weight: Weight,
}

#[derive(Debug, Clone)]
pub(super) struct Graph {
    /// Of each vertex. An edge is listed at both of its ends.
    pub edges: Vec<Vec<Edge>>,
    /// How many ranks each vertex stands for.
    pub ranks: Vec<usize>,
}

impl Graph {
    pub fn of(traffic: &Traffic) -> Self {
        let (pairs, count) = (traffic.both_ways(), traffic.ranks() as usize);
        let total: u128 = pairs.flows().iter().map(|&(.., bytes)| u128::from(bytes)).sum();
        let unit = total / MOST_WEIGHT + 1;
        let most = (MOST_EDGES / count.max(1)).max(FEWEST_PARTNERS);
        let mut heaviest = pairs.flows().to_vec();
        heaviest.sort_unstable_by_key(|&(a, b, bytes)| (Reverse(bytes), b - a, a));
        let mut edges = vec![Vec::new(); count];
        for (a, b, bytes) in heaviest {
            let (a, b, weight) = (a as usize, b as usize, (u128::from(bytes) / unit) as Weight);
            if edges[a].len().min(edges[b].len()) < most {
                edges[a].push(Edge { to: b, weight });
                edges[b].push(Edge { to: a, weight });
            }
        }
        Self { edges, ranks: vec![1; count] }
    }

    pub fn len(&self) -> usize {
        self.ranks.len()
    }

    /// The steps that it takes to read it.
    pub fn size(&self) -> usize {
        self.len() + self.edges.iter().map(Vec::len).sum::<usize>()
    }

    /// The weight of the edges whose ends are in different parts.
    pub fn cut(&self, parts: &[usize]) -> Weight {
        let leaving = |(edges, &part): (&Vec<Edge>, &usize)| -> Weight {
            edges.iter().filter(|edge| parts[edge.to] != part).map(|edge| edge.weight).sum()
        };
        self.edges.iter().zip(parts).map(leaving).sum::<Weight>() / 2
    }

    /// Of these vertices alone, numbered in their order.
    pub fn part(&self, vertices: &[usize]) -> Self {
        let mut numbers = vec![None; self.len()];
        vertices.iter().enumerate().for_each(|(new, &old)| numbers[old] = Some(new));
        let inner = |edge: &Edge| Some(Edge { to: numbers[edge.to]?, ..*edge });
        Self {
            edges: vertices.iter().map(|&old| self.edges[old].iter().filter_map(inner).collect()).collect(),
            ranks: vertices.iter().map(|&old| self.ranks[old]).collect(),
        }
    }

    /// Joins pairs along heavy edges, into vertices of at most `most_ranks`. It also says what each vertex has become.
    /// Vertex 0 stays vertex 0.
    pub fn coarser(&self, most_ranks: usize, rng: &mut Rng) -> (Self, Vec<usize>) {
        let mates = self.mates(most_ranks, rng);
        let firsts: Vec<_> = (0..self.len()).filter(|&vertex| vertex <= mates[vertex]).collect();
        let mut joined = vec![0; self.len()];
        for (new, &first) in firsts.iter().enumerate() {
            (joined[first], joined[mates[first]]) = (new, new);
        }
        let mut coarse = Self { edges: Vec::new(), ranks: Vec::new() };
        let mut places: Vec<Option<usize>> = vec![None; firsts.len()];
        for (new, &first) in firsts.iter().enumerate() {
            let members = &[first, mates[first]][..1 + usize::from(mates[first] != first)];
            let mut edges: Vec<Edge> = Vec::new();
            for edge in members.iter().flat_map(|&member| &self.edges[member]) {
                let to = joined[edge.to];
                match places[to] {
                    _ if to == new => {}
                    Some(place) => edges[place].weight += edge.weight,
                    None => {
                        places[to] = Some(edges.len());
                        edges.push(Edge { to, ..*edge });
                    }
                }
            }
            edges.iter().for_each(|edge| places[edge.to] = None);
            coarse.edges.push(edges);
            coarse.ranks.push(members.iter().map(|&member| self.ranks[member]).sum());
        }
        (coarse, joined)
    }

    /// A vertex that finds none is its own.
    fn mates(&self, most_ranks: usize, rng: &mut Rng) -> Vec<usize> {
        let mut mates: Vec<_> = (0..self.len()).collect();
        let mut order = mates.clone();
        rng.shuffle(&mut order);
        for vertex in order {
            if mates[vertex] != vertex {
                continue;
            }
            let is_free = |edge: &&Edge| {
                mates[edge.to] == edge.to && self.ranks[vertex] + self.ranks[edge.to] <= most_ranks
            };
            let pull = |edge: &&Edge| edge.weight / self.ranks[edge.to] as Weight;
            if let Some(edge) = self.edges[vertex].iter().filter(is_free).max_by_key(pull) {
                mates.swap(vertex, edge.to);
            }
        }
        mates
    }
}
