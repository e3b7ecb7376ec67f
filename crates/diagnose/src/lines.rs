//! The lines of a run's output that good runs never print.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::counted;
use dandori_model::diagnosis::{Suspect, SuspectKind};

const LISTED: usize = 5;
/// Of one line.
const CHARACTERS: usize = 300;
const TROUBLE: [&str; 22] = [
    "abort",
    "assert",
    "cannot",
    "can't",
    "corrupt",
    "could not",
    "denied",
    "error",
    "exception",
    "fail",
    "fatal",
    "fault",
    "illegal",
    "invalid",
    "killed",
    "missing",
    "no such",
    "not found",
    "panic",
    "refused",
    "timed out",
    "unable",
];
/// What a line that tells of no trouble can score.
const CALM: f64 = 0.45;

/// Times, ids, addresses and counts differ from run to run, so each word with a digit is the same as any other.
fn pattern(line: &str) -> String {
    let words = line.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut words = Vec::from_iter(
        words.map(|word| if word.contains(|c: char| c.is_ascii_digit()) { "#" } else { word }),
    );
    words.dedup();
    words.join(" ")
}

fn lines(log: &str) -> impl Iterator<Item = (String, &str)> {
    let cut = |line: &str| line.char_indices().nth(CHARACTERS).map_or(line.len(), |(at, _)| at);
    let lines = log.split(['\n', '\r']).map(str::trim).map(move |line| &line[..cut(line)]);
    // It is how uftrace tells of a crash.
    let lines = lines.filter(|line| !line.starts_with("WARN: ") && !line.contains("--estimate-return"));
    lines.map(|line| (pattern(line), line)).filter(|(pattern, _)| !pattern.is_empty())
}

/// The best first.
pub fn compare(log: &str, good: &[String]) -> Vec<Suspect> {
    let mut runs_with = BTreeMap::<String, usize>::new();
    for pattern in good.iter().flat_map(|log| BTreeSet::from_iter(lines(log).map(|(pattern, _)| pattern))) {
        *runs_with.entry(pattern).or_default() += 1;
    }
    let runs = good.len() as f64;
    // Where good runs print lines of their own too, one more such line says little.
    let unique = runs_with.values().filter(|&&count| count == 1 && good.len() > 1).count() as f64;
    let surprise = 1.0 / (1.0 + unique / runs.max(1.0));
    let probability = 1.0 / (runs + 2.0);
    let mut suspects = Vec::new();
    for (pattern, line) in lines(log).filter(|_| !good.is_empty()) {
        let lower = line.to_lowercase();
        if runs_with.insert(pattern, 0).is_some() {
            continue;
        }
        let is_trouble = TROUBLE.iter().any(|word| lower.contains(word));
        let weight = if is_trouble { 0.7 + 0.3 * surprise } else { CALM * surprise };
        suspects.push(Suspect {
            name: line.into(),
            kind: SuspectKind::Line,
            score: weight * (1.0 - probability),
            probability,
            rank: None,
            node: None,
            path: Vec::new(),
            why: format!("Of {}, none printed such a line.", counted(good.len() as u64, "good run")),
        });
    }
    // Among equals the earliest stays first, as it is the likeliest cause of the others.
    suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
    suspects.truncate(LISTED);
    suspects
}
