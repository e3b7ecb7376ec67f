//! The formats of `squeue` and `sinfo`: `-o '%.9P %j'` and `-O partition:.9,name`.

use super::options::{Result, items, stop};

/// Of one column.
pub const WIDEST: usize = 10_000;
/// That of a column of `-O` that states none.
const USUAL_WIDTH: usize = 20;

pub struct Field<V> {
    /// For `-O`.
    pub name: &'static str,
    /// For `-o` and `--sort`, or a space.
    pub letter: char,
    pub header: &'static str,
    pub value: V,
}

pub struct Column<V: 'static> {
    pub field: &'static Field<V>,
    /// Zero is as wide as the value.
    width: usize,
    is_right: bool,
    suffix: String,
}

pub struct Layout<V: 'static> {
    prefix: String,
    pub columns: Vec<Column<V>>,
}

/// A field, and whether the highest comes first.
pub type SortKey<V> = (&'static Field<V>, bool);

impl<V> Layout<V> {
    /// Of `-o`.
    pub fn of_letters(format: &str, fields: &'static [Field<V>]) -> Result<Self> {
        let mut layout = Self { prefix: String::new(), columns: Vec::new() };
        if format.eq_ignore_ascii_case("%all") {
            let all = fields.iter().filter(|field| field.letter != ' ');
            layout.columns.extend(all.map(|field| Column {
                field,
                width: 0,
                is_right: false,
                suffix: "|".into(),
            }));
            layout.columns.last_mut().into_iter().for_each(|last| last.suffix.clear());
            return Ok(layout);
        }
        let mut rest = format;
        while !rest.is_empty() {
            let (text, after) = rest.split_once('%').unwrap_or((rest, ""));
            let literal = layout.columns.last_mut().map_or(&mut layout.prefix, |column| &mut column.suffix);
            *literal += text;
            if let Some(after) = after.strip_prefix('%') {
                literal.push('%');
                rest = after;
            } else if text.len() == rest.len() {
                break;
            } else {
                let (is_right, width, after) = justification(after)?;
                let mut letters = after.chars();
                let letter = letters.next().filter(|&letter| letter != ' ');
                let Some(field) = fields.iter().find(|field| Some(field.letter) == letter) else {
                    stop!("Invalid job format specification: {}", String::from_iter(letter));
                };
                layout.columns.push(Column { field, width, is_right, suffix: String::new() });
                rest = letters.as_str();
            }
        }
        Ok(layout)
    }

    /// Of `-O`.
    pub fn of_names(format: &str, fields: &'static [Field<V>]) -> Result<Self> {
        let mut columns = Vec::new();
        for item in format.split(',').filter(|item| !item.trim().is_empty()) {
            let (name, shape) =
                item.split_once(':').map_or((item, None), |(name, shape)| (name, Some(shape)));
            let Some(field) = fields.iter().find(|field| field.name.eq_ignore_ascii_case(name.trim())) else {
                stop!("Invalid job format specification: {name}");
            };
            let (is_right, width, suffix) = shape.map_or(Ok((false, USUAL_WIDTH, "")), justification)?;
            columns.push(Column { field, width, is_right, suffix: suffix.into() });
        }
        Ok(Self { prefix: String::new(), columns })
    }

    pub fn header(&self) -> String {
        self.line(|field| (field.header.into(), false))
    }

    /// `cell` gives a value, and whether it may spill out of a column that is justified to the right.
    pub fn line(&self, cell: impl Fn(&Field<V>) -> (String, bool)) -> String {
        let mut line = self.prefix.clone();
        for Column { field, width, is_right, suffix } in &self.columns {
            let (text, spills) = cell(field);
            fit(&mut line, &text, *width, *is_right, spills && *is_right);
            line += suffix;
        }
        line
    }
}

/// Reads `[.][WIDTH]`, and gives what follows too.
fn justification(text: &str) -> Result<(bool, usize, &str)> {
    let (is_right, text) = text.strip_prefix('.').map_or((false, text), |text| (true, text));
    // Slurm reads `%-9P` as it does `%P`.
    let (is_negative, text) = text.strip_prefix('-').map_or((false, text), |text| (true, text));
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    match digits.parse() {
        _ if digits.is_empty() || is_negative => Ok((is_right, 0, rest)),
        Ok(width @ ..=WIDEST) => Ok((is_right, width, rest)),
        _ => stop!("a column is at most {WIDEST} wide"),
    }
}

/// Adds the text, cut or padded to the width unless that is zero.
pub fn fit(line: &mut String, text: &str, width: usize, is_right: bool, spills: bool) {
    let end =
        text.char_indices().nth(width).filter(|_| width > 0 && !spills).map_or(text.len(), |(at, _)| at);
    let padding = std::iter::repeat_n(' ', width.saturating_sub(text.chars().count()));
    if is_right {
        line.extend(padding);
        line.push_str(&text[..end]);
    } else {
        line.push_str(&text[..end]);
        line.extend(padding);
    }
}

/// Of `--sort=P,-t`.
pub fn sort_keys<V>(list: &str, fields: &'static [Field<V>]) -> Result<Vec<SortKey<V>>> {
    let (mut keys, mut is_falling) = (Vec::new(), false);
    for item in items(list) {
        if let Some(field) =
            fields.iter().find(|it| it.name.eq_ignore_ascii_case(item.trim_start_matches(['+', '-'])))
        {
            keys.push((field, item.starts_with('-')));
            continue;
        }
        for letter in item.chars() {
            match fields.iter().find(|field| field.letter == letter && letter != ' ') {
                Some(field) => keys.push((field, std::mem::take(&mut is_falling))),
                None if matches!(letter, '-' | '+' | '#') => is_falling = letter == '-',
                None => stop!("Invalid sort specification: {letter}"),
            }
        }
    }
    Ok(keys)
}

/// What a line is sorted by in one column.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Number(i64),
    Text(String),
}

/// It is stable.
pub fn sort<T, V>(lines: &mut [T], keys: &[SortKey<V>], rank: impl Fn(&T, &Field<V>) -> Rank) {
    for &(field, is_falling) in keys.iter().rev() {
        if is_falling {
            lines.sort_by_cached_key(|line| std::cmp::Reverse(rank(line, field)));
        } else {
            lines.sort_by_cached_key(|line| rank(line, field));
        }
    }
}
