//! The fields of a form, and the values that they take.

use dandori_model::Invalid;
use dandori_model::apps::{AppField, CHOICES, FIELDS, FieldChoice, FieldKind, PATHS, switch};

use crate::document::{Node, Result, Table};
use crate::needs::Wants;
use crate::template::is_name;
use crate::{listed, quoted, refuse};

const LIKE: &str = "[fields.steps], with type = \"integer\" beneath it";

#[derive(Debug)]
pub struct Field {
    pub shown: AppField,
    /// What a switch stands for.
    on: String,
    off: Option<String>,
    /// Characters that a text may not hold.
    without: String,
    /// For each of its choices.
    wants: Vec<Wants>,
}

pub fn read_all(node: Node<'_>) -> Result<Vec<Field>> {
    let entries = node.entries(LIKE)?;
    if let Some(extra) = entries.get(FIELDS) {
        return Err(extra.wrong(format!("a form has at most {FIELDS} fields; pass the rest in a file")));
    }
    let read: Vec<_> = entries.into_iter().map(Field::read).collect::<Result<_>>()?;
    // What a choice asks for may name any field, so that is read last.
    let shown: Vec<_> = read.iter().map(|(field, _)| field.shown.clone()).collect();
    let wants = |node: Option<Node<'_>>| node.map_or(Ok(Wants::default()), |node| Wants::read(node, &shown));
    read.into_iter()
        .map(|(field, nodes)| {
            Ok(Field { wants: nodes.into_iter().map(wants).collect::<Result<_>>()?, ..field })
        })
        .collect()
}

impl Field {
    /// With the `resources` of each choice.
    fn read(node: Node<'_>) -> Result<(Self, Vec<Option<Node<'_>>>)> {
        let name = node.key;
        if !is_name(name) || name.len() > 40 || name == "from" {
            return Err(node.wrong(format!(
                "{} cannot name a field; use up to 40 letters, digits and _, begin with a letter, and avoid \"from\"",
                quoted(name)
            )));
        }
        let kind = kind_of(node)?;
        let own: &[&str] = match kind {
            FieldKind::Text | FieldKind::LongText => &["default", "optional", "without"],
            FieldKind::Integer | FieldKind::Number => &["default", "optional", "min", "max"],
            FieldKind::Choice => &["default", "optional", "choices"],
            FieldKind::Switch => &["default", "on", "off"],
            FieldKind::File | FieldKind::Files | FieldKind::Folder => &["optional"],
        };
        let table = node.table(LIKE, &[&["type", "label", "help"], own].concat())?;
        let (choices, resources) =
            if kind == FieldKind::Choice { choices(node, &table)? } else { Vec::new() }.into_iter().unzip();
        let mut shown = AppField {
            name: name.into(),
            kind,
            label: table.text("label")?.unwrap_or_else(|| label_of(name)),
            help: table.text("help")?.unwrap_or_default(),
            default: None,
            optional: table.read("optional", Node::switch)?.unwrap_or(false),
            min: table.read("min", Node::number)?,
            max: table.read("max", Node::number)?,
            choices,
        };
        if let Some(max) = table.get("max").filter(|_| shown.min > shown.max) {
            return Err(max.wrong("max is below min, so no value would do; swap them"));
        }
        shown.default = default_of(&shown, &table)?;
        let on = table.read("on", Node::scalar)?.unwrap_or_else(|| format!("--{}", name.replace('_', "-")));
        let (off, without) = (table.read("off", Node::scalar)?, table.text("without")?.unwrap_or_default());
        Ok((Self { shown, on, off, without, wants: Vec::new() }, resources))
    }

    /// What was given, or else the default, as it is kept. Empty for an optional field with no value.
    pub fn accept(&self, given: Option<&[String]>) -> std::result::Result<Vec<String>, Invalid> {
        let AppField { name, label, kind, default, optional, .. } = &self.shown;
        let called =
            if *label == label_of(name) { name.clone() } else { format!("{} ({name})", quoted(label)) };
        let texts = given.unwrap_or(default.as_slice()).iter().filter(|text| !text.is_empty());
        if let Some(sign) = texts.clone().find_map(|text| self.without.chars().find(|&it| text.contains(it)))
        {
            refuse!("the field {called} cannot hold {sign:?}; leave it out");
        }
        match (texts.clone().count(), kind) {
            (0, FieldKind::Switch) => Ok(vec![false.to_string()]),
            (0, _) if !optional => refuse!("the field {called} needs a value"),
            (count, FieldKind::Files) if count > PATHS => {
                refuse!("the field {called} takes at most {PATHS} files; give the folder that holds them")
            }
            (0 | 1, _) | (_, FieldKind::Files) => texts
                .map(|text| {
                    check(&self.shown, text).map_err(|why| Invalid(format!("the field {called} {why}")))
                })
                .collect(),
            (count, _) => refuse!("the field {called} takes one value, and has {count}"),
        }
    }

    /// What its placeholder stands for, given what [`Self::accept`] made.
    pub fn meaning(&self, texts: &[String]) -> Vec<String> {
        match (self.shown.kind, texts) {
            (FieldKind::Switch, [text]) if text == "true" => vec![self.on.clone()],
            (FieldKind::Switch, _) => self.off.iter().cloned().collect(),
            _ => texts.to_vec(),
        }
    }

    /// Those of the choice that was made.
    pub fn wants(&self, texts: &[String]) -> Option<&Wants> {
        self.wants.get(self.shown.choices.iter().position(|choice| texts.contains(&choice.value))?)
    }

    pub fn all_wants(&self) -> &[Wants] {
        &self.wants
    }

    /// All that a choice or a switch can stand for.
    pub fn possibilities(&self) -> Vec<&str> {
        match self.shown.kind {
            FieldKind::Switch => [&self.on].into_iter().chain(&self.off).map(String::as_str).collect(),
            _ => self.shown.choices.iter().map(|choice| choice.value.as_str()).collect(),
        }
    }

    pub fn may_be_empty(&self) -> bool {
        self.shown.optional || (self.shown.kind == FieldKind::Switch && self.off.is_none())
    }
}

fn kind_of(field: Node<'_>) -> Result<FieldKind> {
    let Some(node) = field.entries(LIKE)?.into_iter().find(|entry| entry.key == "type") else {
        let kinds = listed(FieldKind::ALL.iter().map(|kind| kind.as_str()));
        return Err(field.wrong(format!("the field {} has no type; add one of {kinds}", field.key)));
    };
    node.text()?.parse().map_err(|invalid| node.wrong(format!("the type {invalid}")))
}

fn label_of(name: &str) -> String {
    let mut label = name.replace('_', " ");
    label.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    label
}

fn choices<'a>(field: Node<'a>, table: &Table<'a>) -> Result<Vec<(FieldChoice, Option<Node<'a>>)>> {
    let like = r#"["small", { value = "large", label = "A large one" }]"#;
    let items = table.read("choices", |node| node.items(like))?.unwrap_or_default();
    if !(1..=CHOICES).contains(&items.len()) {
        return Err(field.wrong(format!("a choice has 1 to {CHOICES} values; write choices = {like}")));
    }
    let mut choices: Vec<(FieldChoice, _)> = Vec::new();
    for item in items {
        let (value, label, resources) = if item.value.is_table() {
            let table = item.table(like, &["value", "label", "resources"])?;
            (
                table.read("value", Node::scalar)?.unwrap_or_default(),
                table.text("label")?,
                table.get("resources"),
            )
        } else {
            (item.scalar()?, None, None)
        };
        if value.is_empty() || choices.iter().any(|(other, _)| other.value == value) {
            return Err(
                item.wrong("each choice needs a value of its own; to allow none, write optional = true")
            );
        }
        choices.push((FieldChoice { label: label.unwrap_or_else(|| value.clone()), value }, resources));
    }
    Ok(choices)
}

fn default_of(field: &AppField, table: &Table<'_>) -> Result<Option<String>> {
    let Some(node) = table.get("default") else {
        let first = field.choices.first().filter(|_| !field.optional);
        return Ok(first.map(|choice| choice.value.clone()));
    };
    let text = Some(node.scalar()?).filter(|text| !text.is_empty());
    let checked = text.map(|text| check(field, &text)).transpose();
    checked.map_err(|why| node.wrong(format!("the default of {} {why}", field.name)))
}

/// The value as it is kept, or the end of a sentence that refuses it.
fn check(field: &AppField, text: &str) -> std::result::Result<String, String> {
    let must_be = |what: &str| format!("must be {what}, and is {}", quoted(text));
    let in_range = |number: f64, kept: String| {
        let is_out = field.min.is_some_and(|min| number < min) || field.max.is_some_and(|max| number > max);
        if is_out { Err(must_be(&field.range().unwrap_or_default())) } else { Ok(kept) }
    };
    match field.kind {
        _ if text.contains('\0') => Err("holds a NUL, which no program can be given".into()),
        FieldKind::Text if text.contains(['\n', '\r']) => Err(must_be("one line")),
        FieldKind::LongText => Ok(text.replace("\r\n", "\n")),
        FieldKind::Integer => match text.trim().parse::<i64>() {
            Ok(integer) => in_range(integer as f64, integer.to_string()),
            Err(_) => Err(must_be("a whole number")),
        },
        FieldKind::Number => match text.trim().parse::<f64>() {
            Ok(number) if number.is_finite() => in_range(number, text.trim().into()),
            _ => Err(must_be("a number, like 0.5 or 1e-6")),
        },
        FieldKind::Switch => {
            switch(text).map(|is_on| is_on.to_string()).ok_or_else(|| must_be("true or false"))
        }
        FieldKind::Choice if field.choices.iter().all(|choice| choice.value != text) => {
            Err(must_be(&format!("one of {}", listed(field.choices.iter().map(|it| it.value.as_str())))))
        }
        _ => Ok(text.into()),
    }
}
