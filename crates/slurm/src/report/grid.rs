//! The tables of `sacct`, `sacctmgr` and `sshare`.

use super::layout::{WIDEST, fit};
use super::options::{Result, items, stop};

/// Each `all` adds every field again.
const MOST_COLUMNS: usize = 1000;

#[derive(Debug, Clone, Default)]
pub struct Grid {
    /// The header and the width, which is negative where it is justified to the left.
    columns: Vec<(&'static str, i32)>,
    pub has_no_header: bool,
    /// Set for `--parsable` and `--parsable2`: whether a delimiter ends each line.
    pub parsable: Option<bool>,
    pub delimiter: Option<String>,
}

impl Grid {
    /// Reads `name[%[-]WIDTH],...`, where the first field that a name begins will do. `shape` gives a field's header
    /// and usual width.
    pub fn choose<'f, F>(
        &mut self,
        format: &str,
        fields: &'f [F],
        shape: fn(&F) -> (&'static str, i32),
    ) -> Result<Vec<&'f F>> {
        let mut chosen = Vec::new();
        for item in items(&format.replace(char::is_whitespace, ",")) {
            let (name, width) =
                item.split_once('%').map_or((&*item, None), |(name, width)| (name, Some(width)));
            let width = match width.map(str::parse::<i32>) {
                None => None,
                Some(Ok(width)) if width.unsigned_abs() as usize <= WIDEST => Some(width),
                Some(_) => stop!("the width in \"{item}\" is not a number up to {WIDEST}"),
            };
            let wanted = name.to_ascii_lowercase();
            let header = |field: &F| shape(field).0.replace(' ', "").to_ascii_lowercase();
            let exact = fields.iter().position(|field| header(field) == wanted);
            let found = match exact.or_else(|| fields.iter().position(|it| header(it).starts_with(&wanted))) {
                _ if wanted == "all" => fields,
                Some(at) if !wanted.is_empty() => &fields[at..=at],
                _ => stop!("Invalid field requested: \"{name}\""),
            };
            if self.columns.len() + found.len() > MOST_COLUMNS {
                stop!("a table has at most {MOST_COLUMNS} columns");
            }
            self.columns
                .extend(found.iter().map(shape).map(|(header, usual)| (header, width.unwrap_or(usual))));
            chosen.extend(found);
        }
        Ok(chosen)
    }

    pub fn header(&self) -> Vec<String> {
        let widths = || self.columns.iter().map(|&(header, width)| (header, width.unsigned_abs() as usize));
        let names = widths().map(|(header, width)| match self.parsable {
            None if width > 0 => header.chars().take(width).collect(),
            _ => header.into(),
        });
        let rule = widths().map(|(header, width)| "-".repeat(if width > 0 { width } else { header.len() }));
        match (self.has_no_header, self.parsable) {
            (true, _) => Vec::new(),
            (false, Some(_)) => vec![self.line(names)],
            (false, None) => vec![self.line(names), self.line(rule)],
        }
    }

    pub fn line(&self, cells: impl Iterator<Item = String>) -> String {
        if let Some(is_ended) = self.parsable {
            let cells: Vec<_> = cells.chain(is_ended.then(String::new)).collect();
            return cells.join(self.delimiter.as_deref().unwrap_or("|"));
        }
        let mut line = String::new();
        for (mut cell, &(_, signed)) in cells.zip(&self.columns) {
            let width = signed.unsigned_abs() as usize;
            if width > 0 && cell.chars().count() > width {
                cell = cell.chars().take(width - 1).chain(['+']).collect();
            }
            fit(&mut line, &cell, width, signed > 0, false);
            line.push(' ');
        }
        line
    }
}
