//! Applications: programs that a small file describes, and that are run by filling in a form.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::advice::{Advice, Preferred};
use crate::job::words;
use crate::learn::Predicted;
use crate::{Invalid, OsText, Placement, Request, Size, Span, check_word, refuse};

/// One application file.
pub const FILE: Size = Size::kib(256);
/// Of one application.
pub const FIELDS: usize = 100;
/// Of one field.
pub const CHOICES: usize = 1000;
/// All the values of one form.
pub const VALUES: Size = Size::kib(256);
/// The files and folders that one field names.
pub const PATHS: usize = 1000;
/// The applications of one user, those stored for everyone, and those in the site's folder.
pub const APPS: usize = 200;
/// The built-in form that runs whatever is typed.
pub const GENERAL: &str = "command";

words! {
    /// Where an application comes from. Of two with one name, the earlier here hides the later.
    AppOrigin {
        Own = "own",
        Everyone = "everyone",
        Site = "site",
        BuiltIn = "built_in",
    }
}

/// An application, as a row in a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Application {
    pub name: String,
    pub origin: AppOrigin,
    pub title: String,
    pub description: String,
    /// Set if its file is wrong. Then it cannot be run.
    pub mistake: Option<Mistake>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppDetail {
    #[serde(flatten)]
    pub app: Application,
    /// In the order of the form.
    pub fields: Vec<AppField>,
    /// Of its file.
    pub text: String,
}

/// What is wrong with an application file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Mistake {
    pub file: String,
    /// From 1. Null if it is about the whole file.
    pub line: Option<u32>,
    pub message: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line} of {}: {}", self.file, self.message),
            None => write!(f, "in {}: {}", self.file, self.message),
        }
    }
}

impl From<Mistake> for Invalid {
    fn from(mistake: Mistake) -> Self {
        Self(mistake.to_string())
    }
}

words! {
    FieldKind {
        Text = "text",
        LongText = "long_text",
        Integer = "integer",
        Number = "number",
        Choice = "choice",
        Switch = "switch",
        File = "file",
        /// Any number of files and folders.
        Files = "files",
        Folder = "folder",
    }
}

impl FieldKind {
    pub fn is_path(self) -> bool {
        matches!(self, Self::File | Self::Files | Self::Folder)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppField {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FieldKind,
    pub label: String,
    pub help: String,
    pub default: Option<String>,
    pub optional: bool,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub choices: Vec<FieldChoice>,
}

impl AppField {
    /// `from 1 to 10`, or `at least 1`.
    pub fn range(&self) -> Option<String> {
        match (self.min, self.max) {
            (Some(min), Some(max)) => Some(format!("from {min} to {max}")),
            (Some(min), None) => Some(format!("at least {min}")),
            (None, max) => max.map(|max| format!("at most {max}")),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FieldChoice {
    pub value: String,
    pub label: String,
}

/// Text, as it would be typed: `12`, `true`. A list is for a field of the type `files`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum FieldValue {
    One(String),
    Many(Vec<String>),
}

impl FieldValue {
    pub fn texts(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Many(texts) => texts,
        }
    }
}

/// The value of a switch.
pub fn switch(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// By field. One that is left out has its default, and one that is empty has no value.
pub type Values = BTreeMap<String, FieldValue>;

/// What takes the place of what the application asks for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Overrides {
    pub name: Option<String>,
    pub cpus: Option<u32>,
    pub memory: Option<Size>,
    pub time: Option<Span>,
    /// Zero for none.
    pub gpus: Option<f64>,
    pub queue: Option<String>,
    pub project: Option<String>,
    /// Has advice fill in what neither these nor the application state.
    pub prefer: Option<Preferred>,
}

impl Overrides {
    pub fn of(name: Option<String>, request: Request, placement: &Placement) -> Self {
        Self {
            name,
            cpus: request.cpus,
            memory: request.memory,
            time: request.time,
            gpus: request.gpus.map(f64::from),
            queue: placement.queue.clone(),
            project: placement.project.clone(),
            prefer: None,
        }
    }
}

/// A form as it is sent. Its files are paths in the caller's workspace.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Filling {
    pub values: BTreeMap<String, FieldValue>,
    pub overrides: Overrides,
    /// Repeating it with the same key makes no second job.
    pub key: Option<String>,
}

/// The form that a job was made from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Filled {
    pub app: String,
    /// Of every field, defaults included.
    #[serde(default)]
    pub values: BTreeMap<String, FieldValue>,
    #[serde(default)]
    pub overrides: Overrides,
    /// Its files were on the submitter's machine, and not in the workspace.
    #[serde(default)]
    pub local_files: bool,
}

impl Filled {
    pub fn check(&self) -> Result<(), Invalid> {
        let Overrides { name, queue, project, .. } = &self.overrides;
        name.as_deref().map_or(Ok(()), crate::Submission::check_name)?;
        let mut names = self.values.keys().chain([&self.app]).chain(queue).chain(project);
        names.try_for_each(|name| check_word(name))?;
        check_values(&self.values)
    }
}

pub fn check_values(values: &Values) -> Result<(), Invalid> {
    let size: usize = values.values().flat_map(FieldValue::texts).map(|text| text.len() + 1).sum();
    if values.len() > FIELDS || size > VALUES.as_usize() {
        refuse!("a form has at most {FIELDS} values, of {VALUES} in all; put long text in a file");
    }
    Ok(())
}

/// A name that passes means nothing else in an address.
pub fn check_name(name: &str) -> Result<(), Invalid> {
    if name == "new" {
        refuse!("an application cannot be called \"new\"; choose another name");
    }
    check_word(name)
}

/// The job that a form would make.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    /// What the application itself asks for, going by those of the values that are right.
    pub usual: Overrides,
    /// Why the form makes no job yet. If it is null, `job` is set.
    pub problem: Option<String>,
    pub job: Option<PreviewedJob>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PreviewedJob {
    /// For a script, its name and arguments.
    pub command: Vec<OsText>,
    pub is_script: bool,
    pub environment: Vec<OsText>,
    pub collect: Vec<String>,
    /// The indices of an array.
    pub array: Option<String>,
    pub request: Request,
    pub placement: Placement,
    pub predicted: Predicted,
    /// Set if the form has weights. `request` and `placement` are then those of the option that it aims at.
    #[serde(default)]
    pub advice: Option<Advice>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppFile {
    pub text: String,
    /// For admins. Otherwise only the caller sees it.
    #[serde(default)]
    pub everyone: bool,
    /// Refuse, rather than replace one of the same name.
    #[serde(default)]
    pub only_new: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AppRemoval {
    /// The one that is stored for everyone, and not the caller's own.
    pub everyone: bool,
}
