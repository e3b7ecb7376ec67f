//! Slurm's lists of hosts, such as `a,n[01-03,7]`.

use crate::{Invalid, limits, refuse};

/// So many fit into a `u64`.
const MOST_DIGITS: usize = 18;

/// Keeps the order, and joins neighbours that differ only in the number at their end.
pub fn compress(names: &[impl AsRef<str>]) -> String {
    let parts: Vec<_> = names.iter().map(|name| split_number(name.as_ref())).collect();
    let are_kin = |a: &(&str, &str), b: &(&str, &str)| a.0 == b.0 && !a.1.is_empty() && !b.1.is_empty();
    let groups = parts.chunk_by(are_kin).map(|group| match group {
        [(stem, number)] => format!("{stem}{number}"),
        _ => format!("{}[{}]", group[0].0, ranges(group.iter().map(|part| part.1))),
    });
    groups.collect::<Vec<_>>().join(",")
}

fn split_number(name: &str) -> (&str, &str) {
    let digits = name.bytes().rev().take_while(u8::is_ascii_digit).take(MOST_DIGITS).count();
    name.split_at(name.len() - digits)
}

fn ranges<'a>(numbers: impl Iterator<Item = &'a str>) -> String {
    let mut ranges: Vec<(&str, &str)> = Vec::new();
    for number in numbers {
        let follows = |(first, last): (&str, &str)| {
            last.parse::<u64>().is_ok_and(|last| format!("{:01$}", last + 1, first.len()) == number)
        };
        match ranges.last_mut() {
            Some(range) if follows(*range) => range.1 = number,
            _ => ranges.push((number, number)),
        }
    }
    let text =
        |(first, last): (&str, &str)| if first == last { first.into() } else { format!("{first}-{last}") };
    ranges.into_iter().map(text).collect::<Vec<String>>().join(",")
}

/// Commas and white space part the hosts. A name may hold several brackets.
pub fn expand(list: &str) -> Result<Vec<String>, Invalid> {
    let (mut names, mut is_inside) = (Vec::new(), false);
    let parts = list.split(move |c: char| {
        is_inside = c == '[' || (is_inside && c != ']');
        !is_inside && (c == ',' || c.is_whitespace())
    });
    for part in parts.filter(|part| !part.is_empty()) {
        names.extend(expand_one(part, limits::NODES as usize - names.len())?);
    }
    Ok(names)
}

fn expand_one(part: &str, room: usize) -> Result<Vec<String>, Invalid> {
    let malformed = || {
        let shown: String = part.chars().take(limits::NODE_NAME_BYTES).collect();
        Invalid(format!("{shown:?} is not a list of hosts; write it like a,b or n[01-03,7]"))
    };
    let too_many = || Invalid(format!("a list of hosts names at most {}", limits::NODES));
    let longest = |texts: &[String]| texts.iter().map(String::len).max().unwrap_or(0);
    let (mut names, mut rest) = (vec![String::new()], part);
    while !rest.is_empty() {
        let (text, mut numbers) = (rest.split('[').next().unwrap_or(rest), Vec::new());
        rest = &rest[text.len()..];
        match rest.strip_prefix('[') {
            None => numbers.push(String::new()),
            Some(bracket) => {
                let inside;
                (inside, rest) = bracket.split_once(']').ok_or_else(malformed)?;
                for range in inside.split(',') {
                    let (first, last) = range.split_once('-').unwrap_or((range, range));
                    let bounds = number(first).zip(number(last)).filter(|(low, high)| low <= high);
                    let (low, high) = bounds.ok_or_else(malformed)?;
                    let wanted = (room + 1).saturating_sub(numbers.len());
                    numbers.extend((low..=high).take(wanted).map(|it| format!("{it:00$}", first.len())));
                }
            }
        }
        if text.contains(']') {
            return Err(malformed());
        } else if names.len() * numbers.len() > room {
            return Err(too_many());
        } else if longest(&names) + text.len() + longest(&numbers) > limits::NAME_BYTES {
            refuse!("the name of a host is at most {} bytes", limits::NAME_BYTES);
        }
        names =
            names.iter().flat_map(|name| numbers.iter().map(move |it| format!("{name}{text}{it}"))).collect();
    }
    Ok(names)
}

fn number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| text.len() <= MOST_DIGITS && !text.starts_with('+'))
}
