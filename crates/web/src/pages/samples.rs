//! Placeholder.

use crate::trouble::Result;
use crate::visit::Visit;
use maud::{Markup, html};

/// The cards of a job's page that show its CPU and memory over time.
pub async fn of_job(_: &Visit, _: &dandori_model::JobDetail) -> Result<Markup> {
    Ok(html! {})
}
