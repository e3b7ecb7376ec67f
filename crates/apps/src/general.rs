//! The form that runs whatever is typed into it.

use dandori_model::apps::{AppField, FieldKind};
use dandori_model::{Blob, Invalid, Program};

use crate::refuse;

const OPERATORS: [&str; 9] = ["|", "||", "&&", "&", ";", "<", ">", ">>", "2>&1"];

pub fn check(fields: &[AppField]) -> Result<(), Invalid> {
    let has = |name, kind| fields.iter().any(|field| field.name == name && field.kind == kind);
    if !has("command", FieldKind::Text) && !has("script", FieldKind::LongText) {
        refuse!("a general form needs the text field command, or the long_text field script");
    }
    Ok(())
}

pub fn program(line: Option<&str>, script: Option<&str>) -> Result<Program, Invalid> {
    let is_given = |text: &&str| !text.trim().is_empty();
    let line = match (line.filter(is_given), script.filter(is_given)) {
        (Some(line), None) => line,
        (None, Some(text)) => {
            let text = Blob(text.trim_start().into());
            return Ok(Program::Script { path: "script".into(), text, arguments: Vec::new() });
        }
        (None, None) => refuse!("there is nothing to run yet; give a command, or a script"),
        (Some(_), Some(_)) => refuse!("give a command or a script, and not both"),
    };
    let words = words("the command", line)?;
    let is_operator = |word: &&str| OPERATORS.contains(word) && words.iter().any(|other| other == word);
    if let Some(operator) = line.split_whitespace().find(is_operator) {
        refuse!(
            "the command runs with no shell, so {operator} would be passed to it as an argument; give the line as a \
             script, or write '{operator}' if you mean that"
        );
    }
    Ok(Program::Command(words.iter().map(|word| word.as_str().into()).collect()))
}

/// Splits as a shell does, and expands nothing.
pub fn words(what: &str, line: &str) -> Result<Vec<String>, Invalid> {
    shlex::split(line)
        .ok_or_else(|| Invalid(format!("{what} has a quote that is not closed, or ends in a backslash")))
}
