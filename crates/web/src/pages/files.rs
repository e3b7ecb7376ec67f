//! Placeholder.

use crate::Routes;

pub fn routes() -> Routes {
    Routes::new()
}
use maud::{Markup, html};

/// A control for choosing from the workspace, or uploading to it. It posts `name` once for each chosen path.
pub fn picker(name: &str, _chosen: &[String], _takes_many: bool) -> Markup {
    html! { input name=(name) id=(name); }
}
