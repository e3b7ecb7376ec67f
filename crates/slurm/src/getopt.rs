//! Command lines as GNU `getopt_long` reads them.

use dandori_model::OsText;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    Value,
    /// Only if it is joined to the option, as in `--exclusive=user`.
    MaybeValue,
}

/// One option of a command. Several may have the same meaning.
#[derive(Debug, Clone, Copy)]
pub struct Known<T> {
    pub long: &'static str,
    pub short: Option<char>,
    pub takes: Takes,
    pub meaning: T,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Given<T> {
    /// Its whole long name, however it was typed.
    pub long: &'static str,
    pub meaning: T,
    pub value: Option<OsText>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Line<T> {
    pub options: Vec<Given<T>>,
    pub operands: Vec<OsText>,
}

/// What follows the first word that is no option.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rest {
    /// A command, with options of its own.
    Operands,
    Mixed,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Misuse {
    #[error("unrecognized option '{0}'")]
    Unknown(String),
    #[error("invalid option -- '{0}'")]
    UnknownLetter(char),
    #[error("option '--{0}' is ambiguous; possibilities: {1}")]
    Ambiguous(String, String),
    #[error("option '--{0}' requires an argument")]
    NoValue(&'static str),
    #[error("option requires an argument -- '{0}'")]
    NoValueForLetter(char),
    #[error("option '--{0}' doesn't allow an argument")]
    Unwanted(&'static str),
}

pub fn read<T: Copy>(
    known: &[Known<T>],
    words: impl IntoIterator<Item = OsText>,
    rest: Rest,
) -> Result<Line<T>, Misuse> {
    let (mut words, mut line) = (words.into_iter(), Line { options: Vec::new(), operands: Vec::new() });
    while let Some(word) = words.next() {
        match &word.0[..] {
            b"--" => break,
            [b'-', b'-', text @ ..] => line.options.push(long(known, text, &mut words)?),
            [b'-', letters @ ..] if !letters.is_empty() => {
                short(known, letters, &mut words, &mut line.options)?
            }
            _ => {
                line.operands.push(word);
                if rest == Rest::Operands {
                    break;
                }
            }
        }
    }
    line.operands.extend(words);
    Ok(line)
}

fn long<T: Copy>(
    known: &[Known<T>],
    text: &[u8],
    words: &mut impl Iterator<Item = OsText>,
) -> Result<Given<T>, Misuse> {
    let mut halves = text.splitn(2, |&byte| byte == b'=');
    let name = String::from_utf8_lossy(halves.next().unwrap_or_default());
    let joined = halves.next().map(|value| OsText(value.to_vec()));
    let begun: Vec<_> = known.iter().filter(|it| !name.is_empty() && it.long.starts_with(&*name)).collect();
    let option = match (begun.iter().find(|it| it.long == name), &begun[..]) {
        (Some(option), _) | (None, [option]) => option,
        (None, []) => return Err(Misuse::Unknown(format!("--{}", String::from_utf8_lossy(text)))),
        (None, several) => {
            let names: Vec<_> = several.iter().map(|it| format!("'--{}'", it.long)).collect();
            return Err(Misuse::Ambiguous(name.into(), names.join(" ")));
        }
    };
    let value = match (option.takes, joined) {
        (Takes::Nothing, Some(_)) => return Err(Misuse::Unwanted(option.long)),
        (Takes::Value, None) => Some(words.next().ok_or(Misuse::NoValue(option.long))?),
        (_, joined) => joined,
    };
    Ok(Given { long: option.long, meaning: option.meaning, value })
}

fn short<T: Copy>(
    known: &[Known<T>],
    mut letters: &[u8],
    words: &mut impl Iterator<Item = OsText>,
    options: &mut Vec<Given<T>>,
) -> Result<(), Misuse> {
    while let [letter, after @ ..] = letters {
        let letter = char::from(*letter);
        let option = known.iter().find(|it| it.short == Some(letter)).ok_or(Misuse::UnknownLetter(letter))?;
        let value = match (option.takes, after) {
            (Takes::Nothing, _) | (Takes::MaybeValue, []) => None,
            (Takes::Value, []) => Some(words.next().ok_or(Misuse::NoValueForLetter(letter))?),
            (_, joined) => Some(OsText(joined.to_vec())),
        };
        letters = if value.is_some() { &[] } else { after };
        options.push(Given { long: option.long, meaning: option.meaning, value });
    }
    Ok(())
}
