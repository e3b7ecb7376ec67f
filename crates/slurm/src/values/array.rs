//! `--array`, whose ranges may overlap, as dandori's own may not.

use std::collections::BTreeSet;

use dandori_model::{ArraySpec, IndexSet, limits};

use super::number;

/// Ranges with steps that overlap are spelt out, up to this many indices.
pub const MOST_SPELT_OUT: u64 = 1_000_000;

/// Indices, and after `%` how many tasks may run at once.
pub fn array(text: &str) -> Option<ArraySpec> {
    let text = unbracketed(text);
    let (list, cap) = text.split_once('%').unwrap_or((text, "0"));
    Some(ArraySpec { indices: indices(list)?, max_running: Some(number(cap)?).filter(|&cap| cap > 0) })
}

/// `N`, `A-B` and `A-B:STEP` with commas between them, perhaps in brackets.
pub fn indices(text: &str) -> Option<IndexSet> {
    let mut ranges: Vec<_> = unbracketed(text).split(',').map(range).collect::<Option<_>>()?;
    ranges.sort_unstable();
    let mut joined = join(ranges.iter().copied());
    if joined.windows(2).any(|pair| pair[1].0 <= pair[0].1) {
        let total: u64 = joined.iter().map(|&(first, last, step)| u64::from((last - first) / step) + 1).sum();
        if total > MOST_SPELT_OUT {
            return None;
        }
        let all: BTreeSet<_> =
            joined.iter().flat_map(|&(first, last, step)| (first..=last).step_by(step as usize)).collect();
        joined = join(all.into_iter().map(|index| (index, index, 1)));
    }
    let parts: Vec<_> = joined.iter().map(|(first, last, step)| format!("{first}-{last}:{step}")).collect();
    let set: IndexSet = parts.join(",").parse().ok()?;
    (parts.len() <= limits::ARRAY_RANGES && set.len() <= limits::ARRAY_TASKS).then_some(set)
}

fn unbracketed(text: &str) -> &str {
    text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text)
}

/// First, last and step.
type Range = (u32, u32, u32);

fn range(text: &str) -> Option<Range> {
    let (first, last, step): Range = match text.split_once('-') {
        None => (number(text)?, number(text)?, 1),
        Some((first, rest)) => {
            let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
            (number(first)?, number(last)?, number(step)?)
        }
    };
    Some((first, last - last.checked_sub(first)?.checked_rem(step)?, step))
}

/// Makes one of the sorted ranges without gaps that touch.
fn join(ranges: impl Iterator<Item = Range>) -> Vec<Range> {
    let mut joined: Vec<Range> = Vec::new();
    for (first, last, step) in ranges {
        match joined.last_mut() {
            Some((_, end, 1)) if step == 1 && first <= end.saturating_add(1) => *end = last.max(*end),
            _ => joined.push((first, last, step)),
        }
    }
    joined
}
