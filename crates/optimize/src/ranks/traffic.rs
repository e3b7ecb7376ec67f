//! The bytes that each rank of a program sends to each other.

use crate::matrix::Matrix;

/// The time to place ranks grows in step with their number.
pub const MOST_RANKS: u32 = 1 << 17;
/// Rounding to whole bytes may change a matrix by this part of its sum.
const MOST_ROUNDING: f64 = 0.01;

/// From a rank, to a rank, bytes.
pub type Flow = (u32, u32, u64);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it has more than {MOST_RANKS} ranks, which is the most that can be placed")]
    TooManyRanks,
    #[error("it names rank {rank}, but there are {ranks} ranks, which count from 0")]
    UnknownRank { rank: u32, ranks: u32 },
    #[error("its numbers are small fractions; give the traffic in bytes")]
    Fractions,
    #[error("rank {from} sends 2^64 bytes or more to rank {to}; check that number")]
    TooManyBytes { from: u32, to: u32 },
    #[error("it is not a .prof file of Open MPI's monitoring; run with --mca pml_monitoring_enable 2")]
    NotMonitoring,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Traffic {
    ranks: u32,
    flows: Vec<Flow>,
}

impl Traffic {
    /// Flows of one pair add up. What a rank sends to itself is left out, as no placement changes it.
    pub fn new(ranks: u32, flows: impl IntoIterator<Item = Flow>) -> Result<Self, Error> {
        if ranks > MOST_RANKS {
            return Err(Error::TooManyRanks);
        }
        let flows: Vec<_> = flows.into_iter().collect();
        match flows.iter().map(|&(from, to, _)| from.max(to)).find(|&rank| rank >= ranks) {
            Some(rank) => Err(Error::UnknownRank { rank, ranks }),
            None => Ok(Self::summed(ranks, flows)),
        }
    }

    /// A row holds what its rank sends.
    pub fn from_matrix(matrix: &Matrix) -> Result<Self, Error> {
        let ranks = matrix.len() as u32;
        let (mut flows, mut sum, mut rounding) = (Vec::new(), 0.0, 0.0);
        for (from, to) in (0..ranks).flat_map(|from| (0..ranks).map(move |to| (from, to))) {
            let bytes = matrix.get(from as usize, to as usize);
            if from == to || bytes == 0.0 {
                continue;
            }
            if bytes >= u64::MAX as f64 {
                return Err(Error::TooManyBytes { from, to });
            }
            (sum, rounding) = (sum + bytes, rounding + (bytes - bytes.round()).abs());
            flows.push((from, to, bytes.round() as u64));
        }
        if rounding > sum * MOST_ROUNDING { Err(Error::Fractions) } else { Self::new(ranks, flows) }
    }

    pub fn ranks(&self) -> u32 {
        self.ranks
    }

    /// In order, each pair once, and none of no bytes.
    pub fn flows(&self) -> &[Flow] {
        &self.flows
    }

    /// The traffic between sets of ranks, each of which then counts as one rank.
    pub(crate) fn between(&self, sets: &[Vec<u32>]) -> Self {
        let homes = self.homes(sets);
        let moved = |&(from, to, bytes): &Flow| Some((homes[from as usize]?, homes[to as usize]?, bytes));
        Self::summed(sets.len() as u32, self.flows.iter().filter_map(moved).collect())
    }

    /// The set that each rank is in.
    pub(super) fn homes(&self, sets: &[Vec<u32>]) -> Vec<Option<u32>> {
        let mut homes = vec![None; self.ranks as usize];
        for (set, ranks) in (0..).zip(sets) {
            ranks
                .iter()
                .filter(|&&rank| rank < self.ranks)
                .for_each(|&rank| homes[rank as usize] = Some(set));
        }
        homes
    }

    /// Each pair once, from its lower rank, with the bytes of both ways.
    pub(crate) fn both_ways(&self) -> Self {
        Self::summed(
            self.ranks,
            self.flows.iter().map(|&(a, b, bytes)| (a.min(b), a.max(b), bytes)).collect(),
        )
    }

    fn summed(ranks: u32, mut flows: Vec<Flow>) -> Self {
        flows.retain(|&(from, to, bytes)| from != to && bytes > 0);
        flows.sort_unstable();
        flows.dedup_by(|next, kept| {
            let is_same = (next.0, next.1) == (kept.0, kept.1);
            if is_same {
                kept.2 = kept.2.saturating_add(next.2);
            }
            is_same
        });
        Self { ranks, flows }
    }
}
