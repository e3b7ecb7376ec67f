//! Users, tokens and the audit log.

mod audit;
mod secret;
pub mod tokens;
mod user;
mod users;

use maud::{Markup, html};
use serde::Deserialize;

use crate::{Routes, words};

/// Of a list of users or tokens.
const ROWS: usize = 200;

pub fn routes() -> Routes {
    Routes::new().merge(audit::routes()).merge(tokens::routes()).merge(user::routes()).merge(users::routes())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Search {
    q: String,
}

impl Search {
    fn finds(&self, text: &str) -> bool {
        text.to_lowercase().contains(&self.q.trim().to_lowercase())
    }
}

fn search_form(name: &str, value: &str, label: &str) -> Markup {
    html! {
        form.filters role="search" {
            input type="search" name=(name) value=(value) placeholder=(label) aria-label=(label);
            button.wide { "Search" }
        }
    }
}

fn cut_short(all: usize) -> Markup {
    html! {
        @if all > ROWS { p.faint { "These are the first " (ROWS) " of " (words::count(all as u64)) "." } }
    }
}
