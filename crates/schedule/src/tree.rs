//! The waiting jobs of one shape, in order. Each subtree knows its least memory and times, so the first job
//! that fits a gap is found without reading the queue. It is a treap (Seidel and Aragon, 1996).

use std::cmp::Ordering;
use std::ops::Bound;

use dandori_model::Span;

use crate::need::Bulk;
use crate::rank::Place;

/// Where the small jobs are long and the short ones large, every subtree looks promising and none is.
const MOST_STEPS: usize = 1024;

#[derive(Debug, Clone, Default)]
pub(crate) struct Tree(Option<Box<Branch>>);

#[derive(Debug, Clone)]
struct Branch {
    place: Place,
    bulk: Bulk,
    least: Bulk,
    earlier: Tree,
    later: Tree,
}

impl Branch {
    /// SplitMix64's finaliser: as good as a random weight, and the same in every run.
    fn weight(&self) -> u64 {
        let x = self.place.job.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        x ^ (x >> 31)
    }

    fn mended(mut self: Box<Self>) -> Tree {
        let children = [&self.earlier, &self.later].into_iter().flat_map(|child| &child.0);
        self.least = children.fold(self.bulk, |least, child| least.least(child.least));
        Tree(Some(self))
    }
}

impl Tree {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// In each amount by itself.
    pub fn least(&self) -> Option<Bulk> {
        self.0.as_ref().map(|root| root.least)
    }

    pub fn insert(&mut self, place: Place, bulk: Bulk) {
        let (earlier, later) = std::mem::take(self).split(place);
        let leaf = Branch { place, bulk, least: bulk, earlier: Self(None), later: Self(None) };
        *self = earlier.join(Self(Some(Box::new(leaf)))).join(later);
    }

    pub fn remove(&mut self, place: Place) {
        let (earlier, later) = std::mem::take(self).split(place);
        *self = earlier.join(later);
    }

    /// The first job from `from` on that fits one of the gaps. Where that search grows long, only the gaps that
    /// stay open for ever count.
    pub fn first(&self, from: Bound<Place>, gaps: &[Bulk]) -> Option<Place> {
        let mut steps_left = MOST_STEPS;
        self.search(from, gaps, &mut steps_left).or_else(|| {
            let lasting =
                gaps.iter().filter(|&&gap| steps_left == 0 && gap.limit.min(gap.guess) == Span::MAX);
            self.search(from, &[*lasting.max_by_key(|gap| (gap.clearance, gap.memory))?], &mut { usize::MAX })
        })
    }

    fn search(&self, from: Bound<Place>, gaps: &[Bulk], steps_left: &mut usize) -> Option<Place> {
        let fits = |bulk| gaps.iter().any(|gap| gap.covers(bulk));
        let branch = self.0.as_ref().filter(|branch| fits(branch.least))?;
        *steps_left = steps_left.checked_sub(1)?;
        let in_range = match from {
            Bound::Included(from) => branch.place >= from,
            Bound::Excluded(from) => branch.place > from,
            Bound::Unbounded => true,
        };
        if in_range {
            let earlier = branch.earlier.search(from, gaps, steps_left);
            let found = earlier.or_else(|| (*steps_left > 0 && fits(branch.bulk)).then_some(branch.place));
            if found.is_some() {
                return found;
            }
        }
        branch.later.search(from, gaps, steps_left)
    }

    /// Into what is before `place` and what is after it.
    fn split(self, place: Place) -> (Self, Self) {
        let Some(mut branch) = self.0 else { return (Self(None), Self(None)) };
        match branch.place.cmp(&place) {
            Ordering::Equal => (branch.earlier, branch.later),
            Ordering::Less => {
                let later;
                (branch.later, later) = std::mem::take(&mut branch.later).split(place);
                (branch.mended(), later)
            }
            Ordering::Greater => {
                let earlier;
                (earlier, branch.earlier) = std::mem::take(&mut branch.earlier).split(place);
                (earlier, branch.mended())
            }
        }
    }

    fn join(self, later: Self) -> Self {
        match (self.0, later.0) {
            (None, only) | (only, None) => Self(only),
            (Some(mut earlier), Some(later)) if earlier.weight() > later.weight() => {
                earlier.later = std::mem::take(&mut earlier.later).join(Self(Some(later)));
                earlier.mended()
            }
            (earlier, Some(mut later)) => {
                later.earlier = Self(earlier).join(std::mem::take(&mut later.earlier));
                later.mended()
            }
        }
    }
}
