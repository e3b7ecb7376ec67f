//! Taking sets of indices apart, and putting them together, at a cost that grows with their ranges alone.

use super::{IndexSet, Stride};

impl IndexSet {
    /// The first index, the last and the step of each range.
    pub fn ranges(&self) -> impl Iterator<Item = (u32, u32, u32)> + '_ {
        self.strides.iter().map(|stride| (stride.first, stride.last, stride.step))
    }

    /// The indices from `low` to `high`, both included.
    pub fn between(&self, low: u32, high: u32) -> Self {
        let reached = self.strides.range(self.position(low)..).take_while(|stride| stride.first <= high);
        Self::from_sorted(reached.filter_map(|&Stride { first, last, step }| {
            let first = first + low.saturating_sub(first).div_ceil(step) * step;
            let length = last.min(high).checked_sub(first)?;
            Some(Stride { first, last: first + length - length % step, step })
        }))
    }

    /// Of parts of one set, none of which has an index inside a range of another.
    pub fn joined(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut strides: Vec<_> = parts.into_iter().flat_map(|part| part.strides).collect();
        strides.sort_by_key(|stride| stride.first);
        strides.dedup_by(|next, before| {
            let gap = next.first.saturating_sub(before.last);
            let goes_on = [&*before, &*next].iter().all(|it| it.first == it.last || it.step == gap)
                && (gap == 1 || before.first < before.last || next.first < next.last);
            if goes_on {
                (before.last, before.step) = (next.last, gap);
            }
            goes_on
        });
        Self::from_sorted(strides)
    }
}
