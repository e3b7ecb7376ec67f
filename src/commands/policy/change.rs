//! What a `set` command sends: only what was given.

use std::collections::BTreeSet;

use anyhow::Result;
use dandori_model::api::Limit;
use dandori_model::policy::Kind;
use dandori_model::{Invalid, Labels};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::connection::Connection;
use crate::output::note;
use crate::parse;

#[derive(Default)]
pub struct Change(Map<String, Value>);

impl Change {
    pub fn field(mut self, key: &str, value: Option<impl Serialize>) -> Self {
        self.0.extend(value.map(|value| (key.into(), json!(value))));
        self
    }

    pub fn limit<T: Serialize>(self, key: &str, limit: Option<Limit<T>>) -> Self {
        self.field(key, limit.map(Option::<T>::from))
    }

    /// The flags replace all the labels that there were.
    pub fn labels(self, flags: Vec<Limit<(String, String)>>) -> Self {
        let is_given = !flags.is_empty();
        let labels: Labels = flags.into_iter().filter_map(Option::<(String, String)>::from).collect();
        self.field("labels", is_given.then_some(labels))
    }

    pub fn send<T: DeserializeOwned>(self, kind: Kind, name: &str) -> Result<T> {
        let client = Connection::open()?.client()?;
        let defined = client.define(kind, name, &self.0)?;
        // They may be added later, and are more often misspelt.
        if let Some(named) = self.0.get("users").and_then(|users| users.as_array()) {
            let known: BTreeSet<_> = client.users()?.into_iter().map(|user| user.name).collect();
            for name in named.iter().filter_map(|name| name.as_str()).filter(|name| !known.contains(*name)) {
                note!("There is no user {name} yet; `dandori user list` shows those that there are.");
            }
        }
        Ok(defined)
    }
}

fn is_none(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("none")
}

/// `A,B`, or `none` for an empty list.
pub fn names(text: &str) -> Result<BTreeSet<String>, Invalid> {
    if is_none(text) {
        Ok(BTreeSet::new())
    } else {
        text.split(',').map(|word| parse::word(word.trim())).collect()
    }
}

pub fn count(text: &str) -> Result<Limit<u32>, &'static str> {
    text.trim().parse().map_err(|_| "give a whole number, or `none` for no limit")
}

pub fn label(text: &str) -> Result<Limit<(String, String)>, String> {
    if is_none(text) { Ok(Limit::None) } else { parse::label(text).map(Limit::To) }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(parse::tests::seeded())]

        #[test]
        fn a_list_is_read_as_written_and_a_gap_in_it_is_refused(list in btree_set("[a-m0-9][a-z.@-]{0,8}", 1..5)) {
            let text = list.iter().cloned().collect::<Vec<_>>().join(", ");
            prop_assert_eq!(names(&text), Ok(list));
            prop_assert!(names(&(text + ",")).is_err());
        }
    }
}
