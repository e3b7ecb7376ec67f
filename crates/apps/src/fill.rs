//! From the values of a form to a job.

use std::collections::BTreeMap;

use dandori_model::apps::{AppField, FieldKind, FieldValue, Filled, Overrides, Values, check_values};
use dandori_model::workspace::{Item, Place};
use dandori_model::{Blob, Invalid, OsText, Program, Size, Submission, Tasks, limits};

use crate::needs::Needs;
use crate::template::{Placeholder, Template};
use crate::{App, Body, Group, general, listed, quoted, refuse};

/// Of one name in a pattern.
const NAME_BYTES: usize = 1024;

/// An application with a right value in every field.
#[derive(Debug)]
pub struct Form<'a> {
    app: &'a App,
    /// By field.
    texts: Vec<Vec<String>>,
}

/// A file or folder that a field names.
#[derive(Debug)]
pub struct Input {
    /// Its path in the job's scratch folder. Empty for a folder whose contents arrive at the top.
    pub arrival: String,
    pub size: Size,
    pub is_folder: bool,
}

impl Input {
    pub fn from_workspace(place: &Place, item: &Item) -> Self {
        Self { arrival: place.name().into(), size: item.size, is_folder: item.is_folder }
    }
}

/// All that an application says of a job.
#[derive(Debug)]
pub struct Draft {
    pub program: Program,
    pub collect: Vec<String>,
    app: String,
    values: Values,
    environment: Vec<(String, String)>,
    tasks: Tasks,
    needs: Needs,
    input_sizes: BTreeMap<String, Size>,
}

impl App {
    pub fn fill(&self, values: &Values) -> Result<Form<'_>, Invalid> {
        check_values(values)?;
        if let Some(name) = values.keys().find(|&name| self.fields().all(|field| field.name != *name)) {
            let known = listed(self.fields().map(|field| field.name.as_str()));
            let fix = if known.is_empty() { "it has none".into() } else { format!("its fields are {known}") };
            refuse!("{} has no field {}; {fix}", self.name, quoted(name));
        }
        Ok(Form { app: self, texts: self.accept(values).collect::<Result<_, _>>()? })
    }

    /// What it asks for, going by those of the values that are right.
    pub fn usual(&self, values: &Values) -> Overrides {
        let form = Form { app: self, texts: self.accept(values).map(Result::unwrap_or_default).collect() };
        let meanings = form.meanings();
        let needs = self.check_size(&meanings).and_then(|()| form.needs(&meanings)).unwrap_or_default();
        Overrides::of(None, needs.request, &needs.placement)
    }

    fn accept(&self, values: &Values) -> impl Iterator<Item = Result<Vec<String>, Invalid>> {
        self.fields.iter().map(|field| field.accept(values.get(&field.shown.name).map(FieldValue::texts)))
    }

    /// A short file that repeats a long value must not fill the memory.
    pub(crate) fn check_size(&self, values: &[Vec<String>]) -> Result<(), Invalid> {
        let mut room = limits::ARGUMENTS.as_usize();
        for template in self.templates() {
            match room.checked_sub(template.filled_size(values)) {
                Some(less) => room = less,
                None => refuse!("the command would be over {}; pass long text in a file", limits::ARGUMENTS),
            }
        }
        Ok(())
    }
}

impl Form<'_> {
    /// The files and folders that it names, as they were given, each once.
    pub fn paths(&self) -> Vec<String> {
        let named = self.fields().filter(|(field, _)| field.kind.is_path()).flat_map(|(_, paths)| paths);
        named.cloned().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// `inputs` has each of [`Self::paths`].
    pub fn draft(&self, inputs: &BTreeMap<String, Input>) -> Result<Draft, Invalid> {
        let (app, mut meanings, mut input_sizes) = (self.app, self.meanings(), BTreeMap::new());
        for (field, paths) in app.fields().zip(&mut meanings).filter(|(field, _)| field.kind.is_path()) {
            for path in paths {
                let input = find(field, path, inputs)?;
                *path = if input.arrival.is_empty() { ".".into() } else { input.arrival.clone() };
                if input_sizes.len() < limits::INPUT_SIZES {
                    input_sizes.insert(harmless(path), input.size);
                }
            }
        }
        app.check_size(&meanings)?;
        let variable =
            |(name, value): &(String, Template)| Some((name.clone(), words(value, &meanings).pop()?));
        let array = app.array.as_ref().and_then(|template| template.fill(&meanings).pop());
        let value = |(field, texts): (&AppField, &Vec<String>)| match field.kind {
            FieldKind::Files => (field.name.clone(), FieldValue::Many(texts.clone())),
            _ => (field.name.clone(), FieldValue::One(texts.concat())),
        };
        Ok(Draft {
            program: self.program(&meanings)?,
            collect: self.collect(&meanings)?,
            app: app.name.clone(),
            values: self.fields().map(value).collect(),
            environment: app.environment.iter().filter_map(variable).collect(),
            tasks: array.map_or(Ok(Tasks::One), |text| text.parse().map(Tasks::Array))?,
            needs: self.needs(&meanings)?,
            input_sizes,
        })
    }

    fn fields(&self) -> impl Iterator<Item = (&AppField, &Vec<String>)> {
        self.app.fields().zip(&self.texts)
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.fields().find(|(field, _)| field.name == name)?.1.first().map(String::as_str)
    }

    fn meanings(&self) -> Vec<Vec<String>> {
        self.app.fields.iter().zip(&self.texts).map(|(field, texts)| field.meaning(texts)).collect()
    }

    fn program(&self, meanings: &[Vec<String>]) -> Result<Program, Invalid> {
        Ok(match &self.app.body {
            Body::Command(groups) if arguments(groups.get(..1).unwrap_or_default(), meanings).is_empty() => {
                refuse!("the field that names the program needs a value")
            }
            Body::Command(groups) => Program::Command(arguments(groups, meanings)),
            Body::Script { text, arguments: groups } => Program::Script {
                path: self.app.name.as_str().into(),
                text: Blob(text.trim_start().into()),
                arguments: arguments(groups, meanings),
            },
            Body::General => general::program(self.text("command"), self.text("script"))?,
        })
    }

    fn collect(&self, meanings: &[Vec<String>]) -> Result<Vec<String>, Invalid> {
        let is_general = matches!(self.app.body, Body::General);
        let typed = self.text("collect").filter(|_| is_general);
        let mut collect = general::words("the list of files to keep", typed.unwrap_or_default())?;
        collect.iter().try_for_each(|pattern| check_pattern(pattern))?;
        for template in &self.app.collect {
            collect.extend(patterns(template, meanings)?);
        }
        Ok(if is_general && collect.is_empty() { vec![".".into()] } else { collect })
    }

    /// A choice overrides the file's own table, and a later choice an earlier one.
    fn needs(&self, meanings: &[Vec<String>]) -> Result<Needs, Invalid> {
        let chosen = self.app.fields.iter().zip(&self.texts).filter_map(|(field, texts)| field.wants(texts));
        let mut needs = Needs::default();
        for wants in [&self.app.wants].into_iter().chain(chosen) {
            wants.add_to(&mut needs, meanings).map_err(|wrong| Invalid(wrong.message))?;
        }
        Ok(needs)
    }
}

impl Draft {
    /// Adds all but the program and the files to a submission. What that states already is kept, as an override.
    pub fn complete(self, submission: &mut Submission, local_files: bool) {
        let Submission { name, request, placement, launch, .. } = submission;
        let overrides = Overrides::of(name.clone(), *request, placement);
        let Needs { request: wanted, placement: mut placed } = self.needs;
        request.cpus = request.cpus.or(wanted.cpus);
        request.memory = request.memory.or(wanted.memory);
        request.time = request.time.or(wanted.time);
        request.gpus = request.gpus.or(wanted.gpus);
        request.nodes = request.nodes.or(wanted.nodes);
        request.ranks_per_node = request.ranks_per_node.or(wanted.ranks_per_node);
        placement.queue = placement.queue.take().or(placed.queue);
        placed.labels.append(&mut placement.labels);
        placed.licenses.append(&mut placement.licenses);
        (placement.labels, placement.licenses) = (placed.labels, placed.licenses);
        for (name, value) in self.environment {
            let start = format!("{name}=");
            if !launch.environment.iter().any(|stated| stated.0.starts_with(start.as_bytes())) {
                launch.environment.push(OsText((start + &value).into()));
            }
        }
        if submission.tasks == Tasks::One {
            submission.tasks = self.tasks;
        }
        submission.input_sizes = self.input_sizes;
        submission.form = Some(Filled { app: self.app, values: self.values, overrides, local_files });
    }
}

fn find<'a>(field: &AppField, path: &str, inputs: &'a BTreeMap<String, Input>) -> Result<&'a Input, Invalid> {
    let (name, shown) = (&field.name, quoted(path));
    match (inputs.get(path), field.kind) {
        (None, _) => refuse!("the field {name} names {shown}, which is not there; choose another"),
        (Some(input), FieldKind::File) if input.is_folder => {
            refuse!("the field {name} takes a file, and {shown} is a folder")
        }
        (Some(input), FieldKind::Folder) if !input.is_folder => {
            refuse!("the field {name} takes a folder, and {shown} is a file")
        }
        (Some(input), _) => Ok(input),
    }
}

fn arguments(groups: &[Group], meanings: &[Vec<String>]) -> Vec<OsText> {
    let filled = groups.iter().map(|group| group.iter().map(|it| words(it, meanings)).collect::<Vec<_>>());
    let kept = filled.filter(|group| !group.iter().any(Vec::is_empty));
    kept.flatten().flatten().map(|word| OsText(word.into())).collect()
}

fn words(template: &Template, meanings: &[Vec<String>]) -> Vec<String> {
    template.fill_with(meanings, |placeholder: Placeholder, value, is_at_start| {
        if is_at_start && placeholder.kind.is_path() { harmless(value) } else { value.into() }
    })
}

/// A path that no program takes for an option, a list of options, an assignment or an address.
fn harmless(path: &str) -> String {
    let is_plain = path.starts_with(|c: char| c.is_alphanumeric() || "._".contains(c));
    if is_plain && !path.contains(['=', ':']) { path.into() } else { format!("./{path}") }
}

/// Only the file's own text has wildcards. A value matches only itself.
pub fn patterns(template: &Template, meanings: &[Vec<String>]) -> Result<Vec<String>, Invalid> {
    let escaped = |c: char| match c {
        '*' | '?' | '[' | ']' | '{' | '}' | ',' | '\\' => format!("\\{c}"),
        '%' => "%%".into(),
        c => c.into(),
    };
    let patterns = template.fill_with(meanings, |_, value, _| value.chars().map(escaped).collect());
    patterns.iter().try_for_each(|pattern| check_pattern(pattern))?;
    Ok(patterns)
}

fn check_pattern(pattern: &str) -> Result<(), Invalid> {
    if pattern.is_empty() || pattern.starts_with('/') || pattern.split('/').any(|name| name == "..") {
        refuse!(
            "{} is not in the job's folder, so it cannot be kept; write it like out/*.csv",
            quoted(pattern)
        );
    }
    for name in pattern.split('/') {
        if name.len() > NAME_BYTES {
            refuse!("{} is too long for the name of a file; shorten it", quoted(name));
        }
        if let Err(error) = globset::Glob::new(name) {
            refuse!("{} is not a pattern: {}", quoted(pattern), error.kind());
        }
    }
    Ok(())
}
