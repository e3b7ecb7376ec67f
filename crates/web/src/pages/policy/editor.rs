//! The dialogs in which an admin makes, changes and removes a definition. Only the fields that were changed
//! are sent, so the others keep their exact values, and what another admin has done to them meanwhile.

use std::collections::{BTreeMap, BTreeSet};

use axum::http::StatusCode;
use dandori_model::check_word;
use dandori_model::policy::{DEFAULT_QUEUE, Kind};
use maud::{Markup, html};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::fields::Field;
use super::names;
use crate::icons::Icon;
use crate::parts;
use crate::trouble::{Result, Trouble};
use crate::visit::{Form, Visit};
use crate::words::plain_lines;

type Texts = BTreeMap<String, String>;
pub type Changes = Map<String, Value>;

pub struct Editor {
    pub kind: Kind,
    pub noun: &'static str,
    /// Each with its heading, which may be empty.
    pub groups: &'static [(&'static str, &'static [Field])],
    /// Refuses what the API would, in the dialog's words. It is told whether the thing is new.
    pub review: fn(&mut Changes, bool) -> Result<()>,
}

impl Editor {
    pub fn new_button(&self, visit: &Visit) -> Markup {
        html! {
            @if visit.visitor.admin {
                button.primary type="button" data-opens="add" { (Icon::PLUS) "New " (self.noun) }
            }
        }
    }

    /// In place of an empty list.
    pub fn introduction(&self, visit: &Visit, icon: Icon, title: &str, purpose: Markup) -> Markup {
        let next = html! {
            p { (purpose) }
            @if visit.visitor.admin {
                div.actions { (self.new_button(visit)) }
            } @else {
                p { "An admin can make one." }
            }
        };
        html! { section.card { (parts::empty(icon, title, next)) } }
    }

    pub fn edit_head(visit: &Visit) -> Markup {
        html! { @if visit.visitor.admin { th { span.unseen { "Actions" } } } }
    }

    pub fn edit_cell(&self, visit: &Visit, name: &str, definition: &impl Serialize) -> Markup {
        if !visit.visitor.admin {
            return html! {};
        }
        let definition = json!(definition);
        let text = |field: &Field| (field.0.to_owned(), field.text(&definition[field.0], &visit.clock));
        let mut fill: Texts = self.fields().map(text).collect();
        let was = json!(fill).to_string();
        fill.extend([("was".into(), was), ("name".into(), name.into())]);
        html! {
            td.number {
                button.small type="button" data-opens="change" data-fill=(json!(fill))
                    aria-label={ "Edit " (name) } { "Edit" }
            }
        }
    }

    pub fn dialogs(&self, visit: &Visit) -> Markup {
        let Self { kind, noun, .. } = self;
        let fields = html! {
            @for (heading, fields) in self.groups {
                @if !heading.is_empty() { h3 { (heading) } }
                @if fields.len() > 1 {
                    div.fields { @for field in *fields { (field.control()) } }
                } @else {
                    @for field in *fields { (field.control()) }
                }
            }
        };
        let add = html! { (parts::text_field("name", "Name", "Letters, digits and - _ . @ +", "")) (fields) };
        let change = html! {
            h2 { "Edit the " (noun) }
            input type="hidden" name="was";
            label.field { span { "Name" } input name="name" readonly; }
            (fields)
            div.actions {
                button.primary { "Save" }
                button type="button" data-closes { "Close" }
                button.danger.quiet formaction={ "/" (kind) "s/remove" } formnovalidate
                    data-confirm={ "Remove this " (noun) "?" } { "Remove" }
            }
        };
        html! {
            @if visit.visitor.admin {
                (parts::dialog(visit, "add", &format!("New {noun}"), &format!("/{kind}s/add"), "Create", add))
                dialog #change aria-label={ "Edit the " (noun) } {
                    (parts::form(visit, &format!("/{kind}s/change"), change))
                }
            }
        }
    }

    pub async fn add(&self, visit: Visit, Form(texts): Form<Texts>) -> Result {
        let name = name_in(&texts)?;
        if self.exists(&visit, name).await? {
            let why = format!("there is a {} {name} already; edit that, or choose another name", self.noun);
            return Err(Trouble::new(StatusCode::CONFLICT, why));
        }
        self.set(&visit, &texts, None).await
    }

    pub async fn change(&self, visit: Visit, Form(texts): Form<Texts>) -> Result {
        let name = name_in(&texts)?;
        if !self.exists(&visit, name).await? {
            return Err(Trouble::new(
                StatusCode::NOT_FOUND,
                format!("there is no {} {name} any more", self.noun),
            ));
        }
        let was = serde_json::from_str(text_in(&texts, "was"));
        let was = was.map_err(|_| Trouble::refused("the form is incomplete; load the page again"))?;
        self.set(&visit, &texts, Some(&was)).await
    }

    pub async fn remove(&self, visit: Visit, Form(texts): Form<Texts>) -> Result {
        let (Self { kind, noun, .. }, name) = (self, name_in(&texts)?);
        visit.api.delete::<()>(&format!("{kind}s/{name}")).await?;
        let news = match (kind, name) {
            (Kind::Queue, DEFAULT_QUEUE) => "The default queue always stays, and now has no limits.".into(),
            _ => format!("The {noun} {name} is removed."),
        };
        Ok(visit.done(&format!("/{kind}s"), &news))
    }

    async fn set(&self, visit: &Visit, texts: &Texts, was: Option<&Texts>) -> Result {
        let (Self { kind, noun, .. }, name, mut changes) = (self, name_in(texts)?, Changes::new());
        for field in self.fields() {
            let (text, old) =
                (plain_lines(text_in(texts, field.0)), was.map_or("", |was| text_in(was, field.0)));
            if text != old {
                changes.insert(field.0.into(), field.value(&text, old, &visit.clock)?);
            }
        }
        (self.review)(&mut changes, was.is_none())?;
        visit.api.post::<Value>(&format!("{kind}s/{name}"), &changes).await?;
        let strangers = strangers(visit, &changes).await?;
        let warning = (!strangers.is_empty())
            .then(|| format!(" Check the spelling: no user is named {} yet.", names(&strangers, "")));
        Ok(visit.done(
            &format!("/{kind}s"),
            &format!("The {noun} {name} is saved.{}", warning.unwrap_or_default()),
        ))
    }

    async fn exists(&self, visit: &Visit, name: &str) -> Result<bool> {
        let all: Vec<Value> = visit.api.get(&format!("{}s", self.kind)).await?;
        Ok(all.iter().any(|it| it["name"] == name))
    }

    fn fields(&self) -> impl Iterator<Item = &Field> {
        self.groups.iter().flat_map(|(_, fields)| fields.iter())
    }
}

fn text_in<'a>(texts: &'a Texts, key: &str) -> &'a str {
    texts.get(key).map_or("", String::as_str)
}

/// A name that passes the check means nothing else in an address.
fn name_in(texts: &Texts) -> Result<&str> {
    let name = text_in(texts, "name").trim();
    Ok(check_word(name).map(|()| name)?)
}

/// The users who are named but not known. They may be added later, and are more often misspelt.
async fn strangers(visit: &Visit, changes: &Changes) -> Result<BTreeSet<String>> {
    let Some(Value::Array(named)) = changes.get("users") else { return Ok(BTreeSet::new()) };
    let known: Vec<Value> = visit.api.get("users").await?;
    let unknown = named.iter().filter(|name| known.iter().all(|user| user["name"] != **name));
    Ok(unknown.filter_map(Value::as_str).map(String::from).collect())
}
