//! Arrays as ranges, so that a million tasks take the room of one.

mod parts;

use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;

use crate::{Invalid, limits, refuse, schema_as, serde_as_text};

/// `first`, `first + step`, ... up to `last`, which is one of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Stride {
    first: u32,
    last: u32,
    step: u32,
}

impl Stride {
    fn len(self) -> u64 {
        u64::from((self.last - self.first) / self.step) + 1
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let (range, step) = text.split_once(':').unwrap_or((text, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [Ok(first), Ok(last), Ok(step)] = [first, last, step].map(|number| number.trim().parse::<u32>())
        else {
            refuse!(
                "{text:?} is not a range of indices from 0 to {}; write it like 1-100, 0-90:10 or 1,4,9",
                u32::MAX
            );
        };
        if last < first {
            refuse!("the range {text} runs backwards; write {last}-{first}");
        }
        if step == 0 {
            refuse!("the range {text} has a step of 0; use 1 or more");
        }
        Ok(Self { first, last: last - (last - first) % step, step })
    }
}

/// Task indices in rising order, written like `1-9:2,20`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct IndexSet {
    strides: VecDeque<Stride>,
    len: u64,
}

serde_as_text!(IndexSet);

impl IndexSet {
    /// `first` to `last`, or nothing if `last` is lower.
    pub fn range(first: u32, last: u32) -> Self {
        Self::from_sorted((first <= last).then_some(Stride { first, last, step: 1 }))
    }

    fn from_sorted(strides: impl IntoIterator<Item = Stride>) -> Self {
        let strides: VecDeque<_> = strides.into_iter().collect();
        Self { len: strides.iter().map(|stride| stride.len()).sum(), strides }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn first(&self) -> Option<u32> {
        self.strides.front().map(|stride| stride.first)
    }

    pub fn last(&self) -> Option<u32> {
        self.strides.back().map(|stride| stride.last)
    }

    /// Between neighbours, if it is written as one range, and otherwise 1.
    pub fn step(&self) -> u32 {
        self.strides.front().filter(|_| self.strides.len() == 1).map_or(1, |stride| stride.step)
    }

    /// How many indices come before this one.
    pub fn rank(&self, index: u32) -> Option<u64> {
        let at = self.contains(index).then(|| self.position(index))?;
        let (before, stride) = (self.strides.range(..at).map(|stride| stride.len()), self.strides.get(at)?);
        Some(before.sum::<u64>() + u64::from((index - stride.first) / stride.step))
    }

    /// The index of this rank.
    pub fn nth(&self, mut rank: u64) -> Option<u32> {
        for stride in &self.strides {
            match rank.checked_sub(stride.len()) {
                Some(rest) => rank = rest,
                None => return Some(stride.first + rank as u32 * stride.step),
            }
        }
        None
    }

    /// The indices that are `from` or higher.
    pub fn iter_from(&self, from: u32) -> impl Iterator<Item = u32> + '_ {
        self.strides.range(self.position(from)..).flat_map(move |stride| {
            let skipped = from.saturating_sub(stride.first).div_ceil(stride.step);
            (stride.first + skipped * stride.step..=stride.last).step_by(stride.step as usize)
        })
    }

    pub fn contains(&self, index: u32) -> bool {
        self.iter_from(index).next() == Some(index)
    }

    /// Says whether the index was there.
    pub fn remove(&mut self, index: u32) -> bool {
        if !self.contains(index) {
            return false;
        }
        let at = self.position(index);
        let Some(stride) = self.strides.remove(at) else { return false };
        if index < stride.last {
            self.strides.insert(at, Stride { first: index + stride.step, ..stride });
        }
        if index > stride.first {
            self.strides.insert(at, Stride { last: index - stride.step, ..stride });
        }
        self.len -= 1;
        true
    }

    /// Of the first stride that reaches `index`.
    fn position(&self, index: u32) -> usize {
        self.strides.partition_point(|stride| stride.last < index)
    }
}

impl fmt::Display for IndexSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, &Stride { first, last, step }) in self.strides.iter().enumerate() {
            let comma = if at == 0 { "" } else { "," };
            match (first == last, step) {
                (true, _) => write!(f, "{comma}{first}"),
                (false, 1) => write!(f, "{comma}{first}-{last}"),
                (false, _) => write!(f, "{comma}{first}-{last}:{step}"),
            }?;
        }
        Ok(())
    }
}

impl FromStr for IndexSet {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts = text.split(',').filter(|part| !part.trim().is_empty());
        let mut strides = parts.map(Stride::parse).collect::<Result<Vec<_>, _>>()?;
        strides.sort_by_key(|stride| stride.first);
        if let Some(pair) = strides.windows(2).find(|pair| pair[1].first <= pair[0].last) {
            let [a, b] = [pair[0], pair[1]].map(|stride| Self::from_sorted([stride]));
            refuse!("the ranges {a} and {b} overlap; give ranges that lie apart");
        }
        Ok(Self::from_sorted(strides))
    }
}

/// What `--array` takes: indices, and after `%` how many tasks may run at once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ArraySpec {
    pub indices: IndexSet,
    pub max_running: Option<u32>,
}

serde_as_text!(ArraySpec);
schema_as!(ArraySpec, String, "Indices, and after `%` how many tasks may run at once: `1-100:2%10`.");

impl fmt::Display for ArraySpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.indices.fmt(f)?;
        self.max_running.map_or(Ok(()), |cap| write!(f, "%{cap}"))
    }
}

impl FromStr for ArraySpec {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (indices, cap) = text.split_once('%').map_or((text, None), |(indices, cap)| (indices, Some(cap)));
        if indices.split(',').count() > limits::ARRAY_RANGES {
            refuse!("an array has at most {} ranges; join some, or use --each-line", limits::ARRAY_RANGES);
        }
        let max_running = match cap.map(|cap| cap.trim().parse::<u32>()) {
            None => None,
            Some(Ok(cap @ 1..)) => Some(cap),
            Some(_) => refuse!("after % comes how many tasks may run at once, 1 or more, as in 1-100%10"),
        };
        let indices: IndexSet = indices.parse()?;
        match indices.len() {
            0 => refuse!("the array has no indices; write it like 1-100"),
            1..=limits::ARRAY_TASKS => Ok(Self { indices, max_running }),
            tasks => {
                refuse!("the array has {tasks} tasks, and the limit is {}; split it", limits::ARRAY_TASKS)
            }
        }
    }
}
