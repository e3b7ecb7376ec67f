//! Sets of small numbers.

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bits(Vec<u64>);

impl Bits {
    /// With room for the numbers below `limit`.
    pub fn empty(limit: usize) -> Self {
        Self(vec![0; limit.div_ceil(64)])
    }

    pub fn insert(&mut self, number: usize) {
        self.0[number / 64] |= 1 << (number % 64);
    }

    pub fn intersect(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(a, b)| *a &= b);
    }

    pub fn count_shared(&self, other: &Self) -> u32 {
        self.0.iter().zip(&other.0).map(|(a, b)| (a & b).count_ones()).sum()
    }

    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len() * 64).filter(|it| self.0[it / 64] >> (it % 64) & 1 == 1)
    }
}
