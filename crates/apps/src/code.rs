//! Finds the arguments that a shell or an interpreter would run as code, and keeps free text out of them.

use std::collections::BTreeSet;

use crate::Group;
use crate::document::{Result, Wrong};
use crate::field::Field;
use crate::template::{Part, Template};

/// How a program is given code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Takes {
    /// After an option that has one of these letters, or after one of [`LONG_OPTIONS`].
    AfterOption(&'static str),
    /// As its first argument that is no option, unless it has `-f`.
    First,
    /// It hands all its arguments to a shell.
    All,
}

const LONG_OPTIONS: [&str; 6] =
    ["--command", "--eval", "--print", "--expression", "--source", "--split-string"];
/// Options of shells and interpreters whose value is the next argument, and no code.
const VALUED: [&str; 11] = ["-o", "+o", "-O", "+O", "-W", "-X", "-I", "-v", "-F", "--rcfile", "--init-file"];

fn takes(word: &str, is_first: bool) -> Option<Takes> {
    let name = word.rsplit('/').next()?.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    Some(match name {
        "sh" | "bash" | "dash" | "ash" | "zsh" | "ksh" | "mksh" | "csh" | "tcsh" | "fish" => {
            Takes::AfterOption("c")
        }
        "su" | "runuser" | "flock" | "script" | "python" | "pypy" | "pwsh" => Takes::AfterOption("c"),
        "perl" | "ruby" | "julia" | "lua" | "R" | "Rscript" | "octave" | "gnuplot" => {
            Takes::AfterOption("eE")
        }
        "node" | "nodejs" => Takes::AfterOption("ep"),
        "php" => Takes::AfterOption("r"),
        "env" => Takes::AfterOption("S"),
        "awk" | "gawk" | "mawk" | "nawk" | "sed" => Takes::First,
        "ssh" | "parallel" | "watch" if is_first || name == "ssh" => Takes::All,
        _ => return None,
    })
}

/// Where the reading of one program's arguments stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Reading {
    takes: Takes,
    /// The next argument that is no option is code.
    expects_code: bool,
    /// The next argument is the value of an option.
    expects_value: bool,
    /// The next argument that is no option is the program's own, and no script that takes the rest.
    has_operand: bool,
}

impl Reading {
    fn of(word: &str, is_first: bool) -> Option<Self> {
        let takes = takes(word, is_first)?;
        let has_operand = matches!(word.rsplit('/').next(), Some("su" | "runuser" | "flock" | "script"));
        Some(Self { takes, expects_code: takes == Takes::First, expects_value: false, has_operand })
    }

    /// Whether an argument that starts like this is code, and how the reading goes on, if it does.
    fn step(self, start: &str, is_whole: bool) -> (bool, Option<Self>) {
        if self.takes == Takes::All {
            return (true, Some(self));
        }
        if self.expects_value {
            return (false, Some(Self { expects_value: false, ..self }));
        }
        if !start.starts_with(['-', '+']) {
            let next = self.has_operand.then_some(Self { has_operand: false, ..self });
            return (self.expects_code, next.filter(|_| !self.expects_code));
        }
        let letters = if let Takes::AfterOption(letters) = self.takes { letters } else { "e" };
        let cluster = start[1..].split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
        let is_valued = VALUED.contains(&start) && (start != "-v" || self.takes == Takes::First);
        let gives_code = LONG_OPTIONS.iter().any(|option| start.starts_with(option))
            || cluster.contains(|letter| letters.contains(letter));
        match self.takes {
            Takes::First if start == "-f" => (false, None),
            _ => {
                let expects_value = is_whole && (is_valued || (letters == "c" && cluster.ends_with('o')));
                (
                    gives_code,
                    Some(Self { expects_code: self.expects_code || gives_code, expects_value, ..self }),
                )
            }
        }
    }
}

/// Follows every way in which the command can be filled in at once: with each choice, and without what is optional.
pub fn check(command: &[Group], fields: &[Field]) -> Result<()> {
    let mut readings = BTreeSet::new();
    for (place, group) in command.iter().enumerate() {
        let mut placeholders = group.iter().flat_map(Template::placeholders);
        let may_go = placeholders.any(|it| fields.get(it.field).is_some_and(Field::may_be_empty));
        let without = if may_go { readings.clone() } else { BTreeSet::new() };
        for argument in group {
            readings = pass(&readings, argument, fields, place == 0)?;
        }
        readings.extend(without);
    }
    Ok(())
}

fn pass(
    readings: &BTreeSet<Reading>,
    argument: &Template,
    fields: &[Field],
    is_first: bool,
) -> Result<BTreeSet<Reading>> {
    let mut starts = match argument.parts.first() {
        Some(Part::Text(text)) => vec![text.as_str()],
        Some(Part::Field(it)) => fields.get(it.field).map(Field::possibilities).unwrap_or_default(),
        None => Vec::new(),
    };
    starts.extend(starts.is_empty().then_some(""));
    let free = argument.placeholders().find(|it| it.is_free()).and_then(|it| fields.get(it.field));
    // A program may be named by the end of an argument, as in "{prefix}/bin/sh".
    let end = if let Some(Part::Text(text)) = argument.parts.last() { Some(text.as_str()) } else { None };
    let mut next: BTreeSet<_> =
        starts.iter().copied().chain(end).filter_map(|word| Reading::of(word, is_first)).collect();
    for reading in readings {
        for start in &starts {
            let (is_code, after) = reading.step(start, argument.parts.len() == 1);
            if let Some(field) = free.filter(|_| is_code) {
                return Err(Wrong { at: argument.at, message: refusal(&field.shown.name) });
            }
            next.extend(after);
        }
    }
    Ok(next)
}

fn refusal(name: &str) -> String {
    format!(
        r#"{{{name}}} is in code, where its value would be run; pass it as an argument and write "$1" in the code, as in ["sh", "-c", 'echo "$1"', "sh", "{{{name}}}"], or as a variable under [env]"#
    )
}
