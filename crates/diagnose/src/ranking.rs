//! One list from the suspects of all kinds.

use dandori_model::diagnosis::{SUSPECTS, Suspect};

/// The calls that stay above all else. A call says where the fault is, and what is printed mostly follows from it.
const LEADING: usize = 3;
/// Below this a call is only a consequence, or noise.
const TELLING: f64 = 0.2;

/// `calls` are in order, the best first.
pub fn merge(mut calls: Vec<Suspect>, others: Vec<Suspect>) -> Vec<Suspect> {
    let leading = calls.iter().take(LEADING).map(|call| call.score).take_while(|&score| score >= TELLING);
    let ceiling = leading.last().unwrap_or(1.0);
    calls.extend(others.into_iter().map(|other| Suspect { score: other.score * ceiling, ..other }));
    calls.sort_by(|a, b| b.score.total_cmp(&a.score));
    calls.truncate(SUSPECTS);
    calls
}
