//! Text with `{field}` in it. It is split once, when the file is read, so a value is never searched for more.

use dandori_model::apps::{AppField, FieldKind};

use crate::document::{Node, Result};
use crate::listed;

#[derive(Debug)]
pub struct Template {
    /// Where it stands in the file.
    pub at: usize,
    pub parts: Vec<Part>,
}

#[derive(Debug)]
pub enum Part {
    Text(String),
    Field(Placeholder),
}

#[derive(Debug, Clone, Copy)]
pub struct Placeholder {
    /// Its place in the form.
    pub field: usize,
    pub kind: FieldKind,
    /// Only the file's own name, without its ending.
    pub is_stem: bool,
}

impl Template {
    /// Braces around anything but a name are text, and so is a shell's `${name}`. `{{name}}` is the text `{name}`.
    pub fn read(node: Node<'_>, fields: &[AppField]) -> Result<Self> {
        let whole = node.scalar()?;
        let (mut parts, mut text, mut rest) = (Vec::new(), String::new(), whole.as_str());
        while let Some((before, after)) = rest.split_once('{') {
            text += before;
            rest = after;
            if let Some((name, after)) = after.strip_prefix('{').and_then(|after| name_before(after, "}}")) {
                text.extend(["{", name, "}"]);
                rest = after;
            } else if let Some((name, after)) = name_before(after, "}").filter(|_| !text.ends_with('$')) {
                let placeholder = Placeholder::named(name, fields).map_err(|message| node.wrong(message))?;
                parts.extend([Part::Text(std::mem::take(&mut text)), Part::Field(placeholder)]);
                rest = after;
            } else {
                text.push('{');
            }
        }
        parts.push(Part::Text(text + rest));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        let template = Self { at: node.at, parts };
        if template.lists() > 1 {
            return Err(
                node.wrong("an argument is repeated for each file, so it can hold only one list of files")
            );
        }
        Ok(template)
    }

    /// For where there is room for only one value.
    pub fn read_single(node: Node<'_>, fields: &[AppField]) -> Result<Self> {
        let template = Self::read(node, fields)?;
        if template.lists() > 0 {
            return Err(node.wrong("a field of the type files has several values; pass it as an argument"));
        }
        Ok(template)
    }

    fn lists(&self) -> usize {
        self.placeholders().filter(|it| it.kind == FieldKind::Files).count()
    }

    pub fn placeholders(&self) -> impl Iterator<Item = Placeholder> {
        self.parts.iter().filter_map(|part| if let Part::Field(it) = part { Some(*it) } else { None })
    }

    /// One text for each value of its list of files, and none if a field has no value. `values` are by field.
    pub fn fill(&self, values: &[Vec<String>]) -> Vec<String> {
        self.fill_with(values, |_, value, _| value.into())
    }

    /// `write` also learns whether the value is at the start of the text.
    pub fn fill_with(
        &self,
        values: &[Vec<String>],
        write: impl Fn(Placeholder, &str, bool) -> String,
    ) -> Vec<String> {
        let mut texts = vec![String::new()];
        for part in &self.parts {
            match part {
                Part::Text(more) => texts.iter_mut().for_each(|text| *text += more),
                Part::Field(placeholder) => {
                    let mut longer = Vec::new();
                    for text in &texts {
                        for value in values.get(placeholder.field).into_iter().flatten() {
                            let value = if placeholder.is_stem { stem(value) } else { value };
                            longer.push(text.clone() + &write(*placeholder, value, text.is_empty()));
                        }
                    }
                    texts = longer;
                }
            }
        }
        texts
    }

    /// About how many bytes [`Self::fill`] would make.
    pub fn filled_size(&self, values: &[Vec<String>]) -> usize {
        let of = |it: Placeholder| values.get(it.field).map_or(&[][..], Vec::as_slice);
        let count = self.placeholders().map(|it| of(it).len()).max().unwrap_or(1).max(1);
        let size = |part: &Part| match part {
            Part::Text(text) => count * text.len(),
            Part::Field(it) if it.kind == FieldKind::Files => of(*it).iter().map(String::len).sum(),
            Part::Field(it) => count * of(*it).first().map_or(0, String::len),
        };
        count + self.parts.iter().map(size).sum::<usize>()
    }
}

impl Placeholder {
    fn named(written: &str, fields: &[AppField]) -> std::result::Result<Self, String> {
        let (name, is_stem) = written.strip_suffix(".stem").map_or((written, false), |name| (name, true));
        let Some((field, found)) = fields.iter().enumerate().find(|(_, field)| field.name == name) else {
            let known = match listed(fields.iter().map(|field| field.name.as_str())) {
                names if names.is_empty() => names,
                names => format!("use one of {names}, "),
            };
            return Err(format!(
                "{{{written}}} names no field; {known}add [fields.{name}], or write {{{{{written}}}}} to keep the braces"
            ));
        };
        if is_stem && !found.kind.is_path() {
            return Err(format!("only a file or a folder has a stem; write {{{name}}}"));
        }
        Ok(Self { field, kind: found.kind, is_stem })
    }

    /// Whether whoever fills in the form can make it any text.
    pub fn is_free(self) -> bool {
        self.kind.is_path() || matches!(self.kind, FieldKind::Text | FieldKind::LongText)
    }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && text.chars().all(is_in_names)
}

fn is_in_names(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The name at the start of `text`, and what follows the `end` behind it.
fn name_before<'a>(text: &'a str, end: &str) -> Option<(&'a str, &'a str)> {
    let length = text.find(|c| !is_in_names(c))?;
    let stem = if text[length..].starts_with(".stem") { ".stem".len() } else { 0 };
    let (name, rest) = text.split_at(length + stem);
    Some((name, rest.strip_prefix(end).filter(|_| is_name(&text[..length]))?))
}

fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.rsplit_once('.').map(|(stem, _)| stem).filter(|stem| !stem.is_empty()).unwrap_or(name)
}
