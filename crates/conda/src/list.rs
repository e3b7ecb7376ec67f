//! Packages as they are typed on a command line.

use dandori_model::Invalid;
use dandori_model::packages::{SPEC_BYTES, SPECS, Wish};

const OPERATORS: [char; 6] = ['<', '>', '=', '!', '~', '|'];

/// Commas or spaces part packages, but for those before a version: `numpy>=1.2,<2` and `python 3.12` are one each.
pub fn read_list(text: &str) -> Result<Wish, Invalid> {
    if text.len() > SPECS * SPEC_BYTES {
        return Err(Invalid(format!("a list of packages is at most {} bytes", SPECS * SPEC_BYTES)));
    }
    let mut specs: Vec<String> = Vec::new();
    for (follows_comma, word) in words(text)? {
        let is_awaited = !follows_comma && specs.last().is_some_and(|spec| spec.ends_with(OPERATORS));
        if !is_awaited && !is_version(word) {
            specs.push(word.into());
            continue;
        }
        let has_version = |spec: &str| spec.contains(OPERATORS) || spec.contains(' ');
        let Some(spec) = specs.last_mut().filter(|spec| !follows_comma || has_version(spec)) else {
            return Err(Invalid(format!(
                "{word:.80?} is a version without a package; write a list such as python=3.12,numpy"
            )));
        };
        let is_bound = word.starts_with(OPERATORS);
        if is_awaited || word.starts_with(['[', '|']) || (is_bound && !has_version(spec)) {
            spec.push_str(word);
        } else {
            spec.push(if follows_comma || is_bound { ',' } else { ' ' });
            spec.push_str(word);
        }
    }
    if let Some(spec) = specs.iter().find(|spec| spec.ends_with(OPERATORS)) {
        return Err(Invalid(format!("{spec:.80?} lacks its version; write it as in numpy>=2")));
    }
    let wish = Wish { specs, ..Wish::default() };
    wish.check().map(|()| wish)
}

/// Names may begin with digits too, as `7zip` does.
fn is_version(word: &str) -> bool {
    let rest = word.trim_start_matches(|c: char| c.is_ascii_digit());
    if rest.len() < word.len() {
        return rest.is_empty() || rest.starts_with(['.', '*', '!', '|']);
    }
    word.starts_with(OPERATORS) || word.starts_with(['*', '['])
}

/// Each with whether a comma came before it. What is in brackets stays together.
fn words(text: &str) -> Result<Vec<(bool, &str)>, Invalid> {
    let mut words = Vec::new();
    let (mut start, mut follows_comma, mut is_bracketed) = (0, false, false);
    for (at, c) in text.char_indices().chain([(text.len(), ' ')]) {
        is_bracketed = c == '[' || (is_bracketed && c != ']');
        if !is_bracketed && (c == ',' || c.is_whitespace()) {
            if start < at {
                words.push((std::mem::take(&mut follows_comma), &text[start..at]));
            }
            follows_comma |= c == ',';
            start = at + c.len_utf8();
        }
    }
    if is_bracketed {
        return Err(Invalid("a [ in the list of packages is never closed".into()));
    }
    Ok(words)
}
