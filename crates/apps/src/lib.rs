//! Application files, and the jobs that their forms make. The server and the command line both read and fill them
//! here. This crate does no I/O. `docs/reference/apps.md` has the format.

mod code;
mod document;
mod field;
mod fill;
mod general;
mod needs;
mod read;
mod template;

use dandori_model::apps::AppField;

use crate::field::Field;
pub use crate::fill::{Draft, Form, Input};
use crate::needs::Wants;
use crate::template::Template;

/// Names, and the texts of their files.
pub const BUILT_IN: [(&str, &str); 4] = [
    (dandori_model::apps::GENERAL, include_str!("../built-in/command.toml")),
    ("archive", include_str!("../built-in/archive.toml")),
    ("search-text", include_str!("../built-in/search-text.toml")),
    ("table-summary", include_str!("../built-in/table-summary.toml")),
];

/// A file in which nothing is wrong.
#[derive(Debug)]
pub struct App {
    pub name: String,
    pub title: String,
    pub description: String,
    fields: Vec<Field>,
    body: Body,
    environment: Vec<(String, Template)>,
    collect: Vec<Template>,
    array: Option<Template>,
    wants: Wants,
}

#[derive(Debug)]
enum Body {
    Command(Vec<Group>),
    Script {
        text: String,
        arguments: Vec<Group>,
    },
    /// Whatever is typed into the form.
    General,
}

/// Arguments that are all left out if a field in one of them has no value.
type Group = Vec<Template>;

impl App {
    pub fn fields(&self) -> impl Iterator<Item = &AppField> {
        self.fields.iter().map(|field| &field.shown)
    }
}

/// Returns an `Invalid` with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err(dandori_model::Invalid(format!($($message)*))) };
}
pub(crate) use refuse;

/// In quotes, and short enough for a message.
fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Short enough for a message.
fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(20).collect::<Vec<_>>().join(", ");
    if names.next().is_some() { first + " and more" } else { first }
}
