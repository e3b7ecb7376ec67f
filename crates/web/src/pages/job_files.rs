//! Placeholder.

use crate::Routes;

pub fn routes() -> Routes {
    Routes::new()
}
use crate::trouble::Result;
use crate::visit::Visit;
use maud::{Markup, html};

/// The card of a job's page that lists its inputs and results.
pub async fn of_job(_: &Visit, _: &dandori_model::JobDetail) -> Result<Markup> {
    Ok(html! {})
}
