//! What sets a failed run apart from the good runs of its program.

use dandori_model::diagnosis::Diagnosis;
use dandori_model::{JobDetail, State, Target, counted};
use maud::{Markup, html};

use crate::visit::Visit;
use crate::{parts, words};

const SHOWN: usize = 5;

/// Empty unless it has failed, or was traced and then cancelled, as one that hangs is.
pub async fn card(visit: &Visit, JobDetail { job, trace, .. }: &JobDetail) -> Markup {
    if job.state != State::Failed && !(job.state == State::Cancelled && *trace) {
        return html! {};
    }
    let path = format!("jobs/{}/diagnosis", Target { job: job.id, task: job.task });
    // One that never ran has none.
    let Ok(Diagnosis { target, suspects, compared_with, notes, .. }) = visit.api.get(&path).await else {
        return html! {};
    };
    let head =
        html! { th { "Suspect" } th { "Where" } th.number.wide { "In good runs" } th.number { "Score" } };
    let rows = html! {
        @for it in suspects.iter().take(SHOWN) {
            tr {
                td {
                    code { (it.name) }
                    small.why { (it.why) }
                    @if it.path.len() > 1 { small.why { (it.path.join(" › ")) } }
                }
                td {
                    (it.kind.as_str().replace('_', " "))
                    @if let Some(rank) = it.rank { small { "rank " (rank) } }
                    @if let Some(node) = &it.node { small { (node) } }
                }
                td.number.wide { (words::percent(it.probability)) }
                td.number { (format!("{:.2}", it.score)) }
            }
        }
    };
    let aside =
        html! { span.faint { (target) " against " (counted(compared_with.len() as u64, "good run")) } };
    parts::card_with(
        "Diagnosis",
        aside,
        html! {
            @if !suspects.is_empty() { (parts::table(head, rows)) } @else if !compared_with.is_empty() { p { "Nothing stands out." } }
            @for note in &notes { p.faint { (note) } }
        },
    )
}
