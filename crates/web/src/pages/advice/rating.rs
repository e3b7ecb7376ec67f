//! The card on the page of a job that took advice.

use axum::http::Method;
use dandori_model::advice::Rating;
use dandori_model::{JobDetail, JobId};
use maud::{Markup, html};
use serde::Deserialize;

use super::sliders;
use crate::parts;
use crate::trouble::Result;
use crate::visit::{Form, Path, Visit};

pub fn card(visit: &Visit, JobDetail { job, advised, .. }: &JobDetail) -> Markup {
    let Some(advised) = advised else { return html! {} };
    let may_rate = job.state.is_finished() && job.task.is_none() && job.user == visit.visitor.user;
    let question = html! {
        (parts::text_field("remark", "Was this what you wanted?", "A remark for the admins, if you like.", ""))
        div.actions { button name="satisfied" value="true" { "Yes" } button name="satisfied" value="false" { "No" } }
    };
    let body = html! {
        dl.facts {
            (parts::fact("Weights", advised.weights.to_string()))
            (parts::fact("Option", sliders::title(advised.aim)))
            @if let Some(satisfied) = advised.satisfied { (parts::fact("As wanted", if satisfied { "Yes" } else { "No" })) }
        }
        p.faint { (advised.why) }
        @if may_rate && advised.satisfied.is_none() {
            (parts::form(visit, &format!("/advice/ratings/{}", job.id), question))
        }
    };
    parts::card("Advice", body)
}

#[derive(Deserialize)]
pub struct Said {
    satisfied: bool,
    remark: Option<String>,
}

pub async fn save(
    visit: Visit,
    Path(job): Path<JobId>,
    Form(Said { satisfied, remark }): Form<Said>,
) -> Result {
    visit.api.call::<()>(Method::PUT, &format!("jobs/{job}/rating"), &Rating { satisfied, remark }).await?;
    Ok(visit.done(&format!("/jobs/{job}"), "Thank you."))
}
