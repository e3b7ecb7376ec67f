//! Prints figures beside their targets.

use crate::timing::Comparison;

pub fn heading(row: &str, work: &str) {
    println!("\n{row}: {work}");
}

pub fn ratio(what: &str, yardstick: &str, comparison: &Comparison, most: f64) {
    let Comparison { seconds, yardstick_seconds, ratio, lowest_ratio, highest_ratio } = *comparison;
    let (ours, theirs) = (span(seconds), span(yardstick_seconds));
    let detail = format!("{ours}; {yardstick} {theirs}; pairs from {lowest_ratio:.2} to {highest_ratio:.2}");
    amount(what, ratio, "×", most, &detail);
}

/// How many times quicker the work is than its yardstick.
pub fn gain(what: &str, yardstick: &str, comparison: &Comparison, least: f64) {
    let Comparison { seconds, yardstick_seconds, ratio, lowest_ratio, highest_ratio } = *comparison;
    let (ours, theirs) = (span(seconds), span(yardstick_seconds));
    let [gain, lowest, highest] = [ratio, highest_ratio, lowest_ratio].map(f64::recip);
    let detail = format!("{ours}; {yardstick} {theirs}; pairs from {lowest:.0} to {highest:.0}");
    line(what, gain, "×", (least, gain >= least), &detail);
}

pub fn at_least(what: &str, value: f64, unit: &str, least: f64, detail: &str) {
    line(what, value, unit, (least, value >= least), detail);
}

pub fn amount(what: &str, value: f64, unit: &str, most: f64, detail: &str) {
    line(what, value, unit, (most, value <= most), detail);
}

fn line(what: &str, value: f64, unit: &str, (target, is_met): (f64, bool), detail: &str) {
    let verdict = if is_met { "met" } else { "MISSED" };
    let line =
        format!("  {what:<14}{value:>8.2} {unit:<3} target {target:>3} {unit:<3} {verdict:<7} {detail}");
    println!("{}", line.trim_end());
}

fn span(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.2} ms", seconds * 1e3) } else { format!("{seconds:.2} s") }
}
