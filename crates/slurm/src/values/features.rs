//! `--constraint`.

use std::collections::BTreeSet;

use dandori_model::limits;

/// A node must have all the features of one of these sets.
type Choices = BTreeSet<BTreeSet<String>>;

const MOST_DEPTH: usize = 16;

/// `&` and `|` bind alike, from left to right. Square brackets group as round ones do. Counts are refused.
pub fn constraint(text: &str) -> Option<Choices> {
    let mut rest = text;
    let choices = expression(&mut rest, 0)?;
    rest.is_empty().then_some(choices)
}

fn expression(rest: &mut &str, depth: usize) -> Option<Choices> {
    let mut choices = term(rest, depth)?;
    while let Some(after) = rest.strip_prefix(['&', ',', '|']) {
        let is_or = std::mem::replace(rest, after).starts_with('|');
        let next = term(rest, depth)?;
        if is_or {
            choices.extend(next);
        } else {
            choices = choices.iter().flat_map(|left| next.iter().map(move |right| left | right)).collect();
        }
        if choices.iter().map(BTreeSet::len).sum::<usize>() > limits::LABELS {
            return None;
        }
    }
    Some(choices)
}

fn term(rest: &mut &str, depth: usize) -> Option<Choices> {
    for (open, close) in [('(', ')'), ('[', ']')] {
        if let Some(inner) = rest.strip_prefix(open).filter(|_| depth < MOST_DEPTH) {
            *rest = inner;
            let choices = expression(rest, depth + 1)?;
            *rest = rest.strip_prefix(close)?;
            return Some(choices);
        }
    }
    let end = rest.find(|c: char| "&,|()[]*".contains(c) || c.is_whitespace()).unwrap_or(rest.len());
    let name;
    (name, *rest) = rest.split_at(end);
    (!name.is_empty()).then(|| [[name.to_owned()].into()].into())
}
