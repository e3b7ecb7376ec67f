//! Placeholder.

use crate::Routes;

pub fn routes() -> Routes {
    Routes::new()
}
use crate::trouble::Result;
use crate::visit::Visit;
use maud::{Markup, html};

/// The card of the account page that says how the visitor is told when a job ends.
pub async fn of_visitor(_: &Visit) -> Result<Markup> {
    Ok(html! {})
}
