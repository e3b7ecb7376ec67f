//! What failed runs have in common and good ones do not: a node, a parameter, a variable or a package.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::counted;
use dandori_model::diagnosis::{Suspect, SuspectKind};

const LISTED: usize = 10;
/// Below this, one is not worth a line.
const FAINT: f64 = 0.1;
/// Of a command, or of a line of `--each-line`.
const WORDS: usize = 200;
const CHARACTERS: usize = 200;
/// They tell of the submitter's terminal, and not of the job.
const PASSING: [&str; 12] = [
    "_=",
    "COLUMNS=",
    "DANDORI_",
    "DBUS_",
    "LINES=",
    "OLDPWD=",
    "SHLVL=",
    "SSH_",
    "TERM",
    "TMUX",
    "WINDOWID=",
    "XDG_SESSION",
];
const SECRET: [&str; 6] = ["AUTH", "CREDENTIAL", "KEY", "PASS", "SECRET", "TOKEN"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trait {
    kind: SuspectKind,
    key: String,
    /// `None` for a run that lacks what others have.
    value: Option<String>,
}

impl Trait {
    pub fn new(kind: SuspectKind, key: &str, value: impl Into<String>) -> Self {
        Self { kind, key: key.into(), value: Some(value.into()) }
    }

    fn name(&self) -> String {
        let Self { kind, key, value } = self;
        let is_secret = || SECRET.iter().any(|word| key.to_uppercase().contains(word));
        let name = match value {
            None => format!("no {key}"),
            Some(value) if *kind == SuspectKind::Node => value.clone(),
            Some(value) if value.is_empty() && *kind == SuspectKind::Parameter => key.clone(),
            Some(_) if *kind == SuspectKind::Variable && is_secret() => format!("{key}=(hidden)"),
            Some(value) => format!("{key}={value}"),
        };
        name.chars().take(CHARACTERS).collect()
    }
}

/// From `NAME=VALUE`.
pub fn variable(text: &str) -> Option<Trait> {
    let (name, value) =
        text.split_once('=').filter(|_| !PASSING.iter().any(|start| text.starts_with(start)))?;
    Some(Trait::new(SuspectKind::Variable, name, value))
}

/// From a command's words. A shell's line is taken apart too.
pub fn parameters(words: &[String]) -> Vec<Trait> {
    let is_shell_line = matches!(words, [shell, flag, ..] if shell.ends_with("sh") && flag == "-c");
    of_words(
        "argument",
        words.iter().skip(if is_shell_line { 2 } else { 1 }).flat_map(|word| word.split_whitespace()),
    )
}

/// From a task's line of `--each-line`.
pub fn of_line(line: &str) -> Vec<Trait> {
    of_words("word of the line", line.split([' ', '\t', ',']).filter(|word| !word.is_empty()))
}

fn of_words<'a>(noun: &str, words: impl Iterator<Item = &'a str>) -> Vec<Trait> {
    let is_flag = |word: &str| word.starts_with('-') && word.parse::<f64>().is_err();
    let (mut words, mut traits, mut place) = (words.take(WORDS).peekable(), Vec::new(), 0);
    while let Some(word) = words.next() {
        let (key, value) = match word.split_once('=') {
            Some((key, value)) => (key.into(), value),
            None if is_flag(word) => {
                (word.into(), words.next_if(|it| !is_flag(it) && !it.contains('=')).unwrap_or(""))
            }
            None => {
                place += 1;
                (format!("{noun} {place}"), word)
            }
        };
        traits.push(Trait::new(SuspectKind::Parameter, &key, value));
    }
    traits
}

/// The chance that so many of the failures have a trait if it has nothing to do with failing, by Fisher's exact test.
fn by_chance([failed, of_failed]: [usize; 2], [good, of_good]: [usize; 2]) -> f64 {
    let ways =
        |all: usize, some: usize| (0..some).map(|at| ((all - at) as f64 / (at + 1) as f64).ln()).sum::<f64>();
    let having = failed + good;
    let whole = ways(of_failed + of_good, having);
    (failed..=having.min(of_failed))
        .map(|it| (ways(of_failed, it) + ways(of_good, having - it) - whole).exp())
        .sum()
}

/// The traits of the first of the `failed` that set those apart, the best first.
pub fn compare(failed: &[&[Trait]], good: &[&[Trait]]) -> Vec<Suspect> {
    let Some((own, usual)) = failed.first().zip(good.first()) else { return Vec::new() };
    let has_key =
        |run: &[Trait], it: &Trait| run.iter().any(|other| (other.kind, &other.key) == (it.kind, &it.key));
    let lacking = usual.iter().filter(|it| !has_key(own, it)).map(|it| Trait { value: None, ..it.clone() });
    let mut seen = BTreeMap::<_, BTreeMap<_, usize>>::new();
    for it in good.iter().flat_map(|run| BTreeSet::from_iter(*run)) {
        *seen.entry((it.kind, &it.key)).or_default().entry(&it.value).or_default() += 1;
    }
    let judge = |it: Trait| {
        let values = seen.get(&(it.kind, &it.key));
        let has = |run: &&&[Trait]| if it.value.is_some() { run.contains(&it) } else { !has_key(run, &it) };
        let with_good = match &it.value {
            Some(_) => values.and_then(|values| values.get(&it.value)).copied().unwrap_or(0),
            None => good.iter().filter(has).count(),
        };
        let probability = with_good as f64 / good.len() as f64;
        let with_failed = (probability < 1.0).then(|| failed.iter().filter(has).count())?;
        // A seed or a file's name is new in every run, good or bad.
        let unique = values.into_iter().flat_map(BTreeMap::values).filter(|&&count| count == 1).count();
        let is_one_off = with_failed == 1 && it.value.is_some();
        let surprise =
            if is_one_off { 1.0 - (unique as f64 / (good.len() + 1) as f64).min(1.0) } else { 1.0 };
        let sureness = 1.0 - by_chance([with_failed, failed.len()], [with_good, good.len()]);
        let share = with_failed as f64 / failed.len() as f64;
        let score = (share.sqrt() * (1.0 - probability) * sureness * surprise).clamp(0.0, 1.0);
        (score >= FAINT).then(|| Suspect {
            name: it.name(),
            kind: it.kind,
            score,
            probability,
            rank: None,
            node: it.value.clone().filter(|_| it.kind == SuspectKind::Node),
            path: Vec::new(),
            why: format!(
                "This holds for {with_failed} of {}, and for {with_good} of {}.",
                counted(failed.len() as u64, "failed run"),
                counted(good.len() as u64, "good run")
            ),
        })
    };
    let mut suspects =
        Vec::from_iter(BTreeSet::from_iter(own.iter().cloned().chain(lacking)).into_iter().filter_map(judge));
    suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
    suspects.truncate(LISTED);
    suspects
}
