//! From the text of a file to an [`App`].

use std::thread;

use dandori_model::apps::{self, AppField, Mistake};
use dandori_model::{ArraySpec, Size, limits};
use toml::de::{DeTable, DeValue};

use crate::document::{Node, Result, Table, Wrong};
use crate::field::{self, Field};
use crate::needs::{Needs, Wants};
use crate::template::{Template, is_name};
use crate::{App, Body, Group, code, fill, general, quoted};

pub const KEYS: [&str; 11] = [
    "title",
    "description",
    "command",
    "script",
    "arguments",
    "general",
    "collect",
    "array",
    "env",
    "resources",
    "fields",
];
const TITLE_BYTES: usize = 200;
/// The parser allows 80 inline tables inside each other, with keys of 80 parts. Freeing that is recursive.
const STACK: Size = Size::mib(32);
const ARGUMENTS_LIKE: &str = r#"["./simulate", "--steps", "{steps}"]"#;

impl App {
    /// `file` is what a mistake calls it.
    pub fn read(name: &str, file: &str, bytes: &[u8]) -> std::result::Result<Self, Mistake> {
        let mistake = |line, message| Mistake { file: file.into(), line, message };
        apps::check_name(name).map_err(|invalid| mistake(None, invalid.0))?;
        if Size::of(bytes) > apps::FILE {
            let message = format!("an application file is at most {}; pass data as an input", apps::FILE);
            return Err(mistake(None, message));
        }
        let text = str::from_utf8(bytes).map_err(|error| {
            mistake(
                Some(line_at(bytes, error.valid_up_to())),
                "this is not UTF-8 text; save it as UTF-8".into(),
            )
        })?;
        let text = text.replace("\r\n", "\n");
        let parsed = thread::scope(|scope| {
            let parser = thread::Builder::new().stack_size(STACK.as_usize());
            parser.spawn_scoped(scope, || parse(name, &text)).ok()?.join().ok()
        });
        let parsed =
            parsed.ok_or_else(|| mistake(None, "the system has no room to read it; try again".into()))?;
        parsed.map_err(|wrong| mistake(Some(line_at(text.as_bytes(), wrong.at)), wrong.message))
    }

    fn from_top(name: &str, top: Node<'_>) -> Result<Self> {
        let table = top.table("", &KEYS)?;
        let fields = table.read("fields", field::read_all)?.unwrap_or_default();
        let shown: Vec<_> = fields.iter().map(|field| field.shown.clone()).collect();
        let patterns = table.read("collect", |node| node.items(r#"["out/*.csv"]"#))?.unwrap_or_default();
        let app = Self {
            name: name.into(),
            title: table.read("title", |node| short(node, TITLE_BYTES))?.unwrap_or_else(|| name.into()),
            description: table
                .read("description", |node| short(node, limits::COMMENT_BYTES))?
                .unwrap_or_default(),
            body: body(top, &table, &shown)?,
            environment: table.read("env", |node| environment(node, &shown))?.unwrap_or_default(),
            collect: patterns.into_iter().map(|node| Template::read(node, &shown)).collect::<Result<_>>()?,
            array: table.read("array", |node| Template::read_single(node, &shown))?,
            wants: table.read("resources", |node| Wants::read(node, &shown))?.unwrap_or_default(),
            fields,
        };
        match (&app.body, table.get("script")) {
            (Body::Command(command), _) => code::check(command, &app.fields)?,
            (_, Some(script)) => app.check_script(script)?,
            _ => {}
        }
        app.try_defaults()?;
        Ok(app)
    }

    /// Other languages have braces of their own, so only a field that is used nowhere else is taken for a mistake.
    fn check_script(&self, script: Node<'_>) -> Result<()> {
        let (text, used) = (script.text()?, self.templates().flat_map(Template::placeholders));
        let used: std::collections::BTreeSet<_> = used.map(|it| it.field).collect();
        for (_, AppField { name, .. }) in self.fields().enumerate().filter(|(place, _)| !used.contains(place))
        {
            let placeholder = format!("{{{name}}}");
            if text.match_indices(&placeholder).any(|(at, _)| !text[..at].ends_with('$')) {
                return Err(script.wrong(format!(
                    r#"{placeholder} is not replaced in a script; add arguments = ["{placeholder}"], and write "$1" there"#
                )));
            }
        }
        Ok(())
    }

    /// Finds what would be refused when the form is sent as it is first shown, or with any one choice.
    fn try_defaults(&self) -> Result<()> {
        let values: Vec<_> =
            self.fields.iter().map(|field| field.meaning(field.shown.default.as_slice())).collect();
        self.check_size(&values).map_err(|invalid| Wrong { at: 0, message: invalid.0 })?;
        for wants in self.fields.iter().flat_map(Field::all_wants).chain([&self.wants]) {
            wants.add_to(&mut Needs::default(), &values)?;
        }
        let wrong = |template: &Template, invalid: dandori_model::Invalid| Wrong {
            at: template.at,
            message: invalid.0,
        };
        for template in &self.collect {
            fill::patterns(template, &values).map_err(|invalid| wrong(template, invalid))?;
        }
        if let Some(template) = &self.array
            && let Some(text) = template.fill(&values).pop()
        {
            text.parse::<ArraySpec>().map_err(|invalid| wrong(template, invalid))?;
        }
        Ok(())
    }

    pub(crate) fn templates(&self) -> impl Iterator<Item = &Template> {
        let groups = match &self.body {
            Body::Command(groups) | Body::Script { arguments: groups, .. } => groups.as_slice(),
            Body::General => &[],
        };
        let wants = self.fields.iter().flat_map(Field::all_wants).chain([&self.wants]);
        let variables = self.environment.iter().map(|(_, value)| value);
        let others =
            variables.chain(&self.collect).chain(&self.array).chain(wants.flat_map(Wants::templates));
        groups.iter().flatten().chain(others)
    }
}

fn parse(name: &str, text: &str) -> Result<App> {
    let document = DeTable::parse(text).map_err(|error| Wrong {
        at: error.span().map_or(0, |span| span.start),
        message: format!("this is not TOML: {}", error.message()),
    })?;
    App::from_top(name, Node { key: "", at: 0, value: &DeValue::Table(document.into_inner()) })
}

fn line_at(bytes: &[u8], at: usize) -> u32 {
    1 + bytes.iter().take(at).filter(|&&byte| byte == b'\n').count() as u32
}

fn short(node: Node<'_>, most: usize) -> Result<String> {
    let text = Some(node.text()?.trim()).filter(|text| (1..=most).contains(&text.len()));
    text.map(String::from).ok_or_else(|| node.wrong(format!("the {} must be 1 to {most} bytes", node.key)))
}

fn body(top: Node<'_>, table: &Table<'_>, fields: &[AppField]) -> Result<Body> {
    let general =
        table.read("general", Node::switch)?.filter(|&is_general| is_general).and(table.get("general"));
    match (table.get("command"), table.get("script"), general, table.get("arguments")) {
        (Some(node), None, None, None) => command(node, fields),
        (None, Some(script), None, arguments) => Ok(Body::Script {
            text: script.text()?.into(),
            arguments: arguments.map_or(Ok(Vec::new()), |node| groups(node, fields))?,
        }),
        (None, None, Some(node), None) => {
            general::check(fields).map(|()| Body::General).map_err(|it| node.wrong(it))
        }
        (_, None, _, Some(arguments)) => {
            Err(arguments.wrong("arguments are for a script; those of a command go into its own list"))
        }
        (None, None, None, None) => {
            Err(top.wrong(format!("there is nothing to run; add command = {ARGUMENTS_LIKE}, or a script")))
        }
        (command, script, ..) => Err(command
            .or(script)
            .unwrap_or(top)
            .wrong("give only one of command, script and general; a script takes its values from arguments")),
    }
}

fn command(node: Node<'_>, fields: &[AppField]) -> Result<Body> {
    let groups = groups(node, fields)?;
    let Some([program, ..]) = groups.first().map(Vec::as_slice) else {
        return Err(node.wrong(format!("the command is empty; write it like {ARGUMENTS_LIKE}")));
    };
    if program.parts.is_empty() {
        return Err(node.wrong("the command starts with an empty word; put the program first"));
    }
    Ok(Body::Command(groups))
}

fn groups(node: Node<'_>, fields: &[AppField]) -> Result<Vec<Group>> {
    let argument = |item: Node<'_>| match item.value.is_array() {
        true => Err(item.wrong("a group of arguments cannot hold another; write them side by side")),
        false => Template::read(item, fields),
    };
    let group = |item: Node<'_>| match item.value.is_array() {
        true => item.items(ARGUMENTS_LIKE)?.into_iter().map(argument).collect::<Result<Group>>(),
        false => Ok(vec![argument(item)?]),
    };
    node.items(ARGUMENTS_LIKE)?.into_iter().map(group).collect()
}

fn environment(node: Node<'_>, fields: &[AppField]) -> Result<Vec<(String, Template)>> {
    let variable = |entry: Node<'_>| match entry.key {
        name if KEYS.contains(&name) => {
            Err(entry.wrong(format!("{name} belongs at the top of the file, before the first [table]")))
        }
        name if is_name(name) => Ok((name.into(), Template::read_single(entry, fields)?)),
        name => {
            Err(entry.wrong(format!("{} cannot name a variable; use letters, digits and _", quoted(name))))
        }
    };
    node.entries(r#"[env], with STEPS = "{steps}" beneath it"#)?.into_iter().map(variable).collect()
}
