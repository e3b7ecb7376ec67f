//! What the text of a cell means.

use crate::MAX_ANSWER;

const MISSING: [&str; 11] = ["", "na", "n/a", "#n/a", "n.a.", "nan", "null", "-", "–", "—", "."];
const BEFORE_LABEL: [char; 7] = ['-', '–', '—', ':', '=', '(', ')'];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cell {
    Missing,
    Answer(f64),
    /// Such as `1,234`.
    Ambiguous,
    Text,
}

impl Cell {
    pub fn read(text: &str) -> Self {
        if MISSING.iter().any(|word| word.eq_ignore_ascii_case(text)) {
            return Self::Missing;
        }
        let number = without_label(text).trim_start_matches('\'').replace('−', "-");
        let grouped = number
            .split_once(',')
            .is_some_and(|(whole, rest)| rest.len() == 3 && whole.trim_start_matches('-') != "0");
        match number.replace(',', ".").parse::<f64>() {
            Ok(_) if grouped => Self::Ambiguous,
            Ok(value) if value.abs() <= MAX_ANSWER => Self::Answer(value),
            _ => Self::Text,
        }
    }
}

/// `4` for `4 - agree`, `4. Agree` or `4 (16 GB)`, but not for `4 - 5`, a date or a time of day.
fn without_label(text: &str) -> &str {
    let end = text.char_indices().skip(1).find(|&(_, c)| !c.is_ascii_digit() && c != '.' && c != ',');
    let (number, rest) = text.split_at(end.map_or(text.len(), |(at, _)| at));
    let Some(label) = rest.trim_start().strip_prefix(BEFORE_LABEL).or(number.ends_with('.').then_some(rest))
    else {
        return text;
    };
    let set_apart = rest.starts_with(' ') || label.starts_with(|c: char| !c.is_ascii_digit());
    if set_apart && label.contains(char::is_alphabetic) { number } else { text }
}
