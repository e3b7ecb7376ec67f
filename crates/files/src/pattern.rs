//! The patterns of `--collect`. They match as in a shell, name by name, and a folder stands for all that is in it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, anyhow, bail};
use dandori_model::files::{EntryKind, Manifest};
use dandori_model::{JobId, OsText, limits};
use globset::{GlobBuilder, GlobMatcher, GlobSet};

/// Of a pattern with its numbers and its line filled in. No path is nearly so long.
const FILLED_BYTES: usize = 4 * limits::PATH_BYTES;

#[derive(Debug)]
pub struct Patterns(pub(crate) Vec<Pattern>);

#[derive(Debug)]
pub(crate) struct Pattern {
    pub text: String,
    steps: Vec<Step>,
}

#[derive(Debug)]
enum Step {
    Name(Vec<u8>),
    /// It matches a hidden name only if it starts with a dot itself.
    Wild {
        glob: GlobMatcher,
        sees_hidden: bool,
    },
    /// `**`: any number of names that are not hidden.
    Deep,
}

/// How a path stands to a pattern.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    No,
    /// Something beneath it may match.
    OnTheWay,
    /// A folder that it is in matches.
    Inside,
    Exact,
}

/// What `%j`, `%a` and `%n` stand for. One that is not known stands for any number.
#[derive(Debug, Clone, Copy, Default)]
pub struct Numbers {
    pub job: Option<JobId>,
    pub task: Option<u32>,
    pub attempt: Option<u32>,
}

impl Numbers {
    /// `%%` is a percent sign.
    pub fn fill(self, patterns: &[String]) -> Vec<String> {
        let fields = [
            ("%j", self.job.map(|job| job.to_string())),
            ("%a", self.task.map(|task| task.to_string())),
            ("%n", self.attempt.map(|attempt| attempt.to_string())),
        ];
        let filled = |part: &str| {
            fields.iter().fold(part.to_owned(), |part, (field, number)| {
                part.replace(field, number.as_deref().unwrap_or("[0-9]*"))
            })
        };
        patterns.iter().map(|pattern| pattern.split("%%").map(filled).collect::<Vec<_>>().join("%")).collect()
    }
}

impl Patterns {
    /// A task's `line` takes the place of `{}`, and has no wildcards of its own.
    pub fn new(texts: &[String], line: Option<&OsText>) -> Result<Self> {
        texts.iter().map(|text| Pattern::new(text, line)).collect::<Result<_>>().map(Self)
    }

    /// A pattern that matches only this text.
    pub fn escape(text: &str) -> String {
        let escaped = |c: char| match c {
            '*' | '?' | '[' | ']' | '{' | '}' | '\\' => format!("\\{c}"),
            // It stands for bytes that are not UTF-8.
            char::REPLACEMENT_CHARACTER => "*".into(),
            c => c.into(),
        };
        text.chars().map(escaped).collect()
    }

    pub fn matches(&self, path: &[u8]) -> bool {
        self.fit(path) >= Fit::Inside
    }

    /// Whether this path matches, or something beneath it may.
    pub fn may_match_within(&self, path: &[u8]) -> bool {
        path.is_empty() || self.fit(path) >= Fit::OnTheWay
    }

    pub(crate) fn fit(&self, path: &[u8]) -> Fit {
        self.0.iter().map(|pattern| pattern.fit(path)).max().unwrap_or(Fit::No)
    }

    /// The first path of results that was not asked for. A node could otherwise slip in a `.profile`.
    pub fn stranger<'a>(&self, manifest: &'a Manifest) -> Option<&'a OsText> {
        let least = |kind: &EntryKind| if *kind == EntryKind::Folder { Fit::OnTheWay } else { Fit::Inside };
        manifest
            .entries
            .iter()
            .find(|entry| self.fit(&entry.path.0) < least(&entry.kind))
            .map(|entry| &entry.path)
    }
}

impl Pattern {
    fn new(written: &str, line: Option<&OsText>) -> Result<Self> {
        if written.starts_with('/') || written.split('/').any(|name| name == "..") {
            bail!(
                "{written:?} leads out of the job's scratch folder; write a path inside it, like out/*.csv"
            );
        }
        if written.len() + written.matches("{}").count() * line.map_or(0, |line| line.0.len()) > FILLED_BYTES
        {
            let shown: String = written.chars().take(80).collect();
            bail!("the pattern {shown:?} is too long for a path once it is filled in; name files by %a");
        }
        let filled = |line: &str| written.replace("{}", line);
        let (text, glob) = match line.map(OsText::lossy) {
            Some(line) => (filled(&line), filled(&Patterns::escape(&line))),
            None => (written.into(), written.into()),
        };
        let steps = glob.split('/').filter(|name| !matches!(*name, "" | ".")).map(Step::new);
        let steps = steps
            .collect::<Result<_, _>>()
            .map_err(|error| anyhow!("{text:?} is not a pattern: {}", error.kind()))?;
        Ok(Self { text, steps })
    }

    /// Whether it is one path, spelt out.
    pub fn is_literal(&self) -> bool {
        self.steps.iter().all(|step| matches!(step, Step::Name(_)))
    }

    pub fn fit(&self, path: &[u8]) -> Fit {
        // Which numbers of steps can have been taken by now.
        let mut reached = vec![false; self.steps.len() + 1];
        reached[0] = true;
        self.pass_over_deep(&mut reached);
        for name in path.split(|&byte| byte == b'/') {
            if reached[self.steps.len()] {
                return Fit::Inside;
            }
            let mut next = vec![false; reached.len()];
            for (at, step) in
                self.steps.iter().enumerate().filter(|&(at, step)| reached[at] && step.takes(name))
            {
                next[at + 1] = true;
                next[at] |= matches!(step, Step::Deep);
            }
            self.pass_over_deep(&mut next);
            reached = next;
        }
        match reached.iter().rposition(|&is_reached| is_reached) {
            Some(at) if at == self.steps.len() => Fit::Exact,
            Some(_) => Fit::OnTheWay,
            None => Fit::No,
        }
    }

    /// `**` may stand for no name at all, unless it is the last step.
    fn pass_over_deep(&self, reached: &mut [bool]) {
        for at in 1..self.steps.len() {
            reached[at] |= reached[at - 1] && matches!(self.steps[at - 1], Step::Deep);
        }
    }
}

impl Step {
    fn new(text: &str) -> Result<Self, globset::Error> {
        if text == "**" {
            return Ok(Self::Deep);
        }
        if !text.contains(['*', '?', '[', '{', '\\']) {
            return Ok(Self::Name(text.into()));
        }
        let glob = GlobBuilder::new(text).backslash_escape(true).empty_alternates(true).build()?;
        // Braces may nest too deep to compile. A set reports that, where a matcher panics.
        if text.contains('{') {
            GlobSet::new([&glob])?;
        }
        Ok(Self::Wild { glob: glob.compile_matcher(), sees_hidden: text.starts_with('.') })
    }

    fn takes(&self, name: &[u8]) -> bool {
        let is_hidden = name.starts_with(b".");
        match self {
            Self::Name(own) => own == name,
            Self::Wild { glob, sees_hidden } => {
                (*sees_hidden || !is_hidden) && glob.is_match(OsStr::from_bytes(name))
            }
            Self::Deep => !is_hidden,
        }
    }
}
