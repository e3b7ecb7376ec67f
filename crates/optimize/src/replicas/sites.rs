//! A set of sites in one word, since planning prices millions of them.

pub const MOST_SITES: usize = u128::BITS as usize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Sites(u128);

impl Sites {
    pub const NONE: Self = Self(0);

    pub fn of(sites: &[usize]) -> Self {
        sites.iter().fold(Self::NONE, |set, &site| set.with(site))
    }

    /// Every set of the first `sites` sites, which must be few.
    pub fn subsets(sites: usize) -> impl Iterator<Item = Self> {
        (0..1 << sites).map(Self)
    }

    pub fn has(self, site: usize) -> bool {
        self.0 >> site & 1 == 1
    }

    pub fn with(self, site: usize) -> Self {
        Self(self.0 | 1 << site)
    }

    pub fn without(self, site: usize) -> Self {
        Self(self.0 & !(1 << site))
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn minus(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let site = (!self.is_empty()).then(|| self.0.trailing_zeros() as usize)?;
            self = self.without(site);
            Some(site)
        })
    }
}
