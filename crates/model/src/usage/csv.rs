//! The report for a spreadsheet.

use super::{Grouping, UsageLine, UsageReport};
use crate::Span;

type Column = (&'static str, fn(&UsageLine) -> Option<f64>);

const COLUMNS: &[Column] = &[
    ("jobs", |line| Some(line.jobs as f64)),
    ("tasks", |line| Some(line.tasks as f64)),
    ("runs", |line| Some(line.runs as f64)),
    ("failures", |line| Some(line.failures as f64)),
    ("cpu_seconds", |line| Some(line.cpu_seconds)),
    ("core_seconds", |line| Some(line.core_seconds)),
    ("gpu_seconds", |line| Some(line.gpu_seconds)),
    ("memory_gib_seconds", |line| Some(line.memory_gib_seconds)),
    ("utilization", |line| line.utilization),
    ("mean_wait", |line| line.mean_wait.map(Span::as_seconds)),
    ("longest_wait", |line| line.longest_wait.map(Span::as_seconds)),
    ("cpu_efficiency", |line| line.cpu_efficiency),
    ("memory_efficiency", |line| line.memory_efficiency),
    ("time_efficiency", |line| line.time_efficiency),
    ("cost", |line| line.cost),
];
const OF_LICENSES: &[Column] = &[
    ("seat_seconds", |line| Some(line.seats?.seat_seconds)),
    ("seats", |line| Some(line.seats?.seats as f64)),
    ("peak_seats", |line| Some(line.seats?.peak_seats as f64)),
    ("seconds_at_limit", |line| Some(line.seats?.seconds_at_limit)),
    ("seat_wait_seconds", |line| Some(line.seats?.seat_wait_seconds)),
];
const OF_NODES: &[Column] = &[
    ("kwh", |line| line.energy.kwh),
    ("kwh_saved", |line| line.energy.kwh_saved),
    ("energy_cost", |line| line.energy.energy_cost),
    ("energy_cost_saved", |line| line.energy.energy_cost_saved),
    ("cloud_cost", |line| line.energy.cloud_cost),
];

impl UsageReport {
    /// The lines, under the names that they have in JSON.
    pub fn csv(&self) -> String {
        let further = match self.by {
            Grouping::License => OF_LICENSES,
            Grouping::Node => OF_NODES,
            _ => &[],
        };
        let columns = || COLUMNS.iter().chain(further);
        let mut text = columns().fold("name".to_owned(), |text, (title, _)| text + "," + title) + "\n";
        for line in &self.lines {
            text += &as_text(&line.name);
            for (_, value) in columns() {
                text.push(',');
                text.extend(value(line).map(|value| ((value * 1e6).round() / 1e6).to_string()));
            }
            text.push('\n');
        }
        text
    }
}

/// A spreadsheet takes a cell that starts with one of `= + - @` for a formula, and some split cells at `;` too. So
/// an apostrophe goes before such a sign wherever a cell could start.
fn as_text(name: &str) -> String {
    let (mut cell, mut may_start) = (String::new(), true);
    for letter in name.chars().map(|letter| if letter.is_control() { '?' } else { letter }) {
        if may_start && "=+-@".contains(letter) {
            cell.push('\'');
        }
        cell.push(letter);
        may_start = letter == ';' || (may_start && (letter.is_whitespace() || letter == '"'));
    }
    if cell.contains([',', '"', ';']) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text() {
        assert_eq!(
            ["a-b", "=1+1", " @x", "-a,\"b\"", "a;+b", "a\n=b"].map(as_text),
            ["a-b", "'=1+1", " '@x", "\"'-a,\"\"b\"\"\"", "\"a;'+b\"", "a?=b"]
        );
    }
}
