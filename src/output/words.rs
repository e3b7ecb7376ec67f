//! How values read to people.

use std::fmt::Write;
use std::time::SystemTime;

use console::style;
pub use dandori_model::rate;
use dandori_model::{Job, Moment, OsText, Request, Span, State, Target, TaskCounts, Usage, counted};
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// The most ids that one line lists.
const LISTED: usize = 10;

pub fn now() -> Moment {
    SystemTime::now().into()
}

fn steers_the_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text from users or programs, made unable to move the cursor or reorder the line.
pub fn safe(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        if steers_the_terminal(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// A word as it would be typed in bash.
pub fn quoted(word: &OsText) -> String {
    let plain = |c: char| c.is_alphanumeric() || "_-+=%@:,./{}".contains(c);
    match str::from_utf8(&word.0) {
        Ok(text) if !text.is_empty() && text.chars().all(plain) => text.into(),
        Ok(text) if !text.chars().any(steers_the_terminal) => format!("'{}'", text.replace('\'', r"'\''")),
        _ => format!("$'{}'", word.0.escape_ascii()),
    }
}

pub fn state(state: State) -> String {
    let word = style(state);
    match state {
        State::Queued => word,
        State::Held | State::Suspended => word.yellow(),
        State::Running => word.cyan(),
        State::Succeeded => word.green(),
        State::Failed => word.red(),
        State::Cancelled => word.dim(),
    }
    .to_string()
}

/// What follows a job's name in a sentence: `is queued`, `failed`, `was cancelled`.
pub fn is(state: State) -> String {
    match state {
        State::Succeeded | State::Failed => state.to_string(),
        State::Cancelled => format!("was {state}"),
        _ => format!("is {state}"),
    }
}

pub fn target_of(job: &Job) -> Target {
    Target { job: job.id, task: job.task }
}

/// Whether this is an array itself, and not one of its tasks.
pub fn is_whole_array(job: &Job) -> bool {
    job.is_array && job.task.is_none()
}

/// `job 12`, `task 12_3`, `jobs 12, 13`, or for many `500 jobs: 1, 2, ...`.
pub fn targets(targets: &[Target]) -> String {
    let noun = if targets.iter().all(|target| target.task.is_some()) { "task" } else { "job" };
    let ids = targets.iter().take(LISTED).map(Target::to_string).collect::<Vec<_>>().join(", ");
    match targets.len() {
        1 => format!("{noun} {ids}"),
        ..=LISTED => format!("{noun}s {ids}"),
        count => format!("{count} {noun}s: {ids}, ..."),
    }
}

/// `Job 12` or `Task 12_3`, to begin a sentence.
pub fn title(target: Target) -> String {
    format!("{} {target}", if target.task.is_some() { "Task" } else { "Job" })
}

/// `3 running, 90 succeeded`.
pub fn counts(counts: &TaskCounts) -> String {
    let present = State::ALL.iter().filter(|&&state| counts.get(state) > 0);
    present.map(|&state| format!("{} {state}", counts.get(state))).collect::<Vec<_>>().join(", ")
}

/// In local time, with the distance from now: `2030-01-31 09:00:00 (in 2h)`.
pub fn moment(moment: Moment) -> String {
    let local = Timestamp::from(moment).to_zoned_datetime(TimeZone::system());
    format!("{} ({})", local.strftime("%Y-%m-%d %H:%M:%S"), relative(moment))
}

/// `in 2h`, `5m ago` or `now`.
pub fn relative(moment: Moment) -> String {
    let now = now();
    match (moment - now, now - moment) {
        (ahead, _) if ahead >= Span::seconds(1) => format!("in {}", whole(ahead)),
        (_, ago) if ago >= Span::seconds(1) => format!("{} ago", whole(ago)),
        _ => "now".into(),
    }
}

/// For a span that is still changing, whose fractions of a second mean nothing.
pub fn whole(span: Span) -> Span {
    Span::from_seconds(span.as_seconds().round()).rounded()
}

pub fn request(request: &Request) -> String {
    let mut text = if request.exclusive { "a whole node".into() } else { counted(request.cores(), "core") };
    if let Some(memory) = request.memory {
        let _ = write!(text, ", {memory} of memory");
    }
    if let Some(gpus) = request.gpus {
        let _ = write!(text, ", {gpus}");
    }
    if let Some(ranks) = request.ranks_per_node {
        let _ = write!(text, ", {}", counted(ranks, "rank"));
    }
    if request.node_count() > 1 {
        let _ = write!(text, " on each of {} nodes", request.node_count());
    }
    if let Some(time) = request.time {
        let _ = write!(text, ", for up to {time}");
    }
    text
}

pub fn usage(usage: &Usage) -> String {
    let Usage { seconds, cpu_seconds, peak_memory, read, written } = usage;
    let (wall, cpu) = (seconds.rounded(), cpu_seconds.rounded());
    format!("{wall} wall, {cpu} CPU, {peak_memory} peak memory, {read} read, {written} written")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn words_are_quoted_as_in_bash() {
        for (word, expected) in
            [(&b"a.txt"[..], "a.txt"), (b"", "''"), (b"it's", r"'it'\''s'"), (b"\xff\n", r"$'\xff\n'")]
        {
            assert_eq!(quoted(&OsText(word.into())), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::parse::tests::seeded())]

        #[test]
        fn no_text_reaches_the_terminal_as_a_command(bytes: Vec<u8>, characters: Vec<char>) {
            let text: String = characters.into_iter().collect();
            for shown in [quoted(&OsText(bytes)), quoted(&text.as_str().into()), safe(&text)] {
                prop_assert!(!shown.chars().any(steers_the_terminal));
            }
        }
    }
}
