//! Advice on what to ask for, the survey, and the model behind both.

mod model;
pub mod rating;
pub mod sliders;
mod survey;

use axum::routing::{get, post};
use dandori_model::advice::{Advice, AdviceRequest, AdvisedOption, Answers, JobPattern};
use maud::{Markup, html};

use crate::trouble::Result;
use crate::visit::{Query, Visit};
use crate::{Routes, parts, words};

pub fn routes() -> Routes {
    Routes::new()
        .route("/advice", get(page))
        .route("/advice/survey", get(survey::show).post(survey::save))
        .route("/advice/model", get(model::show).post(model::name))
        .route("/advice/ratings/{job}", post(rating::save))
}

async fn page(visit: Visit, Query(pairs): Query<Vec<(String, String)>>) -> Result {
    let patterns: Vec<JobPattern> = visit.api.get("patterns").await?;
    let preferred = sliders::read(&pairs)?;
    let answer = match &preferred {
        Some(preferred) => {
            let request =
                AdviceRequest { prefer: preferred.weights.clone(), job: None, without_history: true };
            match visit.api.post::<Advice>("advice", &request).await {
                Ok(advice) => options(&visit, &advice, &pairs),
                Err(trouble) => html! { p.notice.bad { (words::sentence(&trouble.message)) } },
            }
        }
        None if pairs.is_empty() => html! {},
        None => html! { p.notice.warn { "All the weights are zero. Move at least one slider." } },
    };
    let form = html! {
        form action="/advice" {
            (sliders::show(&patterns, preferred.as_ref()))
            div.actions { button.primary { "Advise me" } }
        }
    };
    let actions = html! {
        a.button href="/advice/survey" { "Answer the survey" }
        @if visit.visitor.admin { a.button href="/advice/model" { "The site's model" } }
    };
    let lead = html! { "Say what kind of job yours is, and see what to ask for on this cluster." };
    let body = html! { (parts::card("How much is your job like each of these?", form)) (answer) };
    Ok(visit.page("Advice").lead(lead).actions(actions).show(body))
}

fn options(visit: &Visit, advice: &Advice, weights: &[(String, String)]) -> Markup {
    let card = |option: &AdvisedOption| {
        let aim = [(sliders::AIM.to_owned(), option.name.to_string())];
        let form = words::address("/apps/command", &[&aim[..], weights].concat());
        let body = html! {
            (parts::copyable(&option.flags.join(" ")))
            dl.facts { (facts(visit, advice, option)) }
            p.faint { (option.why) }
        };
        parts::card_with(
            &sliders::title(option.name),
            html! { a.button.small href=(form) { "Use it" } },
            body,
        )
    };
    html! {
        @for note in &advice.notes { p.notice.warn { (note) } }
        div.options { @for option in &advice.options { (card(option)) } }
    }
}

/// Rows of a `dl.facts`.
fn facts(visit: &Visit, advice: &Advice, option: &AdvisedOption) -> Markup {
    html! {
        (parts::fact("Starts", start(visit, option)))
        @if let Some(end) = option.expected_end {
            (parts::fact(if option.is_bound { "Ends by" } else { "Ends about" }, visit.clock.at(end)))
        }
        @if let Some(cost) = cost(advice, option) { (parts::fact("Costs", cost)) }
    }
}

fn start(visit: &Visit, option: &AdvisedOption) -> Markup {
    match option.expected_start {
        Some(start) if start <= std::time::SystemTime::now().into() => html! { "now" },
        Some(start) => visit.clock.relative(start),
        None => html! { "later" },
    }
}

fn cost(advice: &Advice, option: &AdvisedOption) -> Option<String> {
    let amount = match option.cost {
        Some(cost) => format!("{} {}", words::money(cost), advice.currency.as_deref().unwrap_or_default()),
        None => format!("{} core-hours", words::amount(option.core_hours?)),
    };
    Some(format!("{} {}", if option.is_bound { "at most" } else { "about" }, amount.trim_end()))
}

/// For the panel beside a job's form.
pub fn summary(visit: &Visit, advice: &Advice) -> Markup {
    html! {
        @for note in &advice.notes { p.notice.warn { (note) } }
        dl.facts {
            @for option in &advice.options {
                (parts::fact(&sliders::title(option.name), html! {
                    code { (option.flags.join(" ")) }
                    br;
                    small {
                        "Starts " (start(visit, option))
                        @if let Some(cost) = cost(advice, option) { ", and costs " (cost) }
                        ". " (option.why)
                    }
                }))
            }
        }
    }
}

/// A line for a job's form, until the visitor has answered.
pub async fn invitation(visit: &Visit) -> Result<Markup> {
    let answers: Answers = visit.api.get("survey/answers").await?;
    Ok(html! {
        @if answers.0.is_empty() {
            small { a href="/advice/survey" target="_blank" { "Twenty short questions" } " help this site to advise better." }
        }
    })
}
