//! From bytes to lines, and from a line to its cells.

use std::borrow::Cow;

use super::{Error, MOST_BYTES, number};

/// How much of a file, or of a line, is looked at to tell its kind.
const SAMPLE: usize = 4096;

#[derive(Debug, Clone, Copy)]
pub(super) struct Line<'a> {
    pub number: usize,
    pub text: &'a str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Separator {
    Comma,
    Semicolon,
    Tab,
    Spaces,
}

/// Only names can be in another encoding than UTF-8, and they are passed over.
pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let sample = &bytes[..bytes.len().min(SAMPLE)];
    let is_half_zero = |pair: &[u8]| (pair[0] == 0) != (pair[1] == 0);
    let is_wide = sample.len() >= 2 && sample.chunks_exact(2).take(16).all(is_half_zero);
    match bytes {
        _ if bytes.len() > MOST_BYTES => Err(Error::TooLarge),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err(Error::Utf16),
        _ if is_wide => Err(Error::Utf16),
        _ if sample.contains(&0) => Err(Error::NotText),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => Ok(String::from_utf8_lossy(rest)),
    }
}

/// Those that have a cell. A spreadsheet saves an empty row as separators alone.
pub(super) fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let texts = text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'));
    let is_filler = |c: char| c.is_whitespace() || matches!(c, ',' | ';' | '"');
    let is_comment = |text: &str| text.trim_start().starts_with("# ");
    let lines = (1..).zip(texts).map(|(number, text)| Line { number, text });
    lines.filter(move |line| !line.text.chars().all(is_filler) && !is_comment(line.text))
}

impl Separator {
    /// The one that finds most numbers in the last lines, where titles do not mislead.
    pub fn of(lines: &[Line]) -> Self {
        let numbers = |separator: &Self| -> usize {
            let in_line = |line: &Line| {
                let sample = &line.text[..line.text.floor_char_boundary(SAMPLE)];
                separator.split(sample).filter(|cell| number::parse(cell).is_some()).count()
            };
            lines.iter().rev().take(4).map(in_line).sum()
        };
        // "0,5;1,5" has numbers between its commas too, so a semicolon or a tab between digits settles it.
        let is_clear = |separator: &Self| {
            let is_split = |line: &Line| {
                let cells = separator.split(line.text).take(8).filter(|cell| !cell.is_empty());
                let cells: Vec<_> = cells.collect();
                cells.len() > 1 && !cells.iter().any(|cell| cell.ends_with(','))
            };
            lines.last().is_some_and(is_split)
        };
        let clear = [Self::Semicolon, Self::Tab].into_iter().find(is_clear);
        let has_commas = lines.last().is_some_and(|line| line.text.contains(", "));
        let candidates = [Self::Semicolon, Self::Spaces, Self::Comma];
        clear
            .or(has_commas.then_some(Self::Comma))
            .or(candidates.into_iter().max_by_key(numbers))
            .unwrap_or(Self::Comma)
    }

    /// Without the spaces and quotes around them.
    pub fn split(self, line: &str) -> impl Iterator<Item = &str> {
        let mut rest = Some(line);
        std::iter::from_fn(move || {
            let text = if self == Self::Spaces { rest?.trim_start() } else { rest? };
            let mut is_quoted = false;
            let end = text.char_indices().find(|&(_, c)| {
                is_quoted ^= c == '"';
                !is_quoted && self.matches(c)
            });
            rest = end.map(|(at, c)| &text[at + c.len_utf8()..]);
            Some(text[..end.map_or(text.len(), |(at, _)| at)].trim().trim_matches('"').trim())
        })
    }

    fn matches(self, c: char) -> bool {
        match self {
            Self::Comma => c == ',',
            Self::Semicolon => c == ';',
            Self::Tab => c == '\t',
            Self::Spaces => c.is_whitespace(),
        }
    }
}
