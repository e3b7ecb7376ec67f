//! The site's own model, for admins.

use dandori_model::advice::{FactorName, SiteModel, SurveyReport};
use maud::{Markup, Render, html};

use super::sliders;
use crate::charts::{Columns, Unit};
use crate::trouble::Result;
use crate::visit::{Form, Visit};
use crate::{parts, words};

/// Loadings below this are shown faintly.
const NOTABLE: f64 = 0.3;

pub async fn show(visit: Visit) -> Result {
    let report: SurveyReport = visit.api.get("survey/model").await?;
    let (rated, satisfied) =
        report.satisfaction.iter().fold((0, 0), |sum, it| (sum.0 + it.rated, sum.1 + it.satisfied));
    let content = if rated > 0 { words::percent(satisfied as f64 / rated as f64) } else { "–".into() };
    let body = html! {
        @if let Some(problem) = &report.problem {
            p.notice { "Advice goes by the published model, since the site has none yet. " (problem) }
        }
        @if let Some(model) = &report.model { p.notice.good[model.is_used] { (model.verdict) } }
        div.figures {
            (parts::figure("Respondents", words::count(report.respondents), "Users and imported rows"))
            @if let Some(model) = &report.model { (fit_figures(model)) }
            (parts::figure("Satisfied", content, html! { (satisfied) " of " (rated) " rated jobs" }))
        }
        @if let Some(model) = &report.model {
            @for warning in &model.warnings { p.notice.warn { (warning) } }
            div.grid { (parts::card("Scree plot", scree(model))) (parts::card("Chi-square distances", distances(model))) }
            (loadings(&visit, model))
        }
        @if rated > 0 { (parts::card("Was this what you wanted?", satisfaction(&report))) }
    };
    let lead = html! { "It is fitted again as answers arrive. Add more with " code { "dandori survey import FILE" } "." };
    Ok(visit.page("The site's model").under("/advice", "Advice").lead(lead).show(body))
}

pub async fn name(visit: Visit, Form(name): Form<FactorName>) -> Result {
    visit.api.post::<SiteModel>("survey/model", &name).await?;
    Ok(visit.done("/advice/model", &format!("The factor is now named {}.", name.name)))
}

fn fit_figures(model: &SiteModel) -> Markup {
    let p = model.p.map(|p| if p < 0.001 { ", p < 0.001".into() } else { format!(", p = {p:.3}") });
    html! {
        (parts::figure("Factors", model.factors.len(), html! { "Of " (model.items.len()) " items" }))
        (parts::figure("Chi-square", words::amount(model.chi_square), html! {
            (model.dof) " degrees of freedom" (p.unwrap_or_default())
        }))
    }
}

fn scree(model: &SiteModel) -> Markup {
    let series = |name: &str, is_kept: bool| {
        let values = model.eigenvalues.iter().enumerate();
        let own = |(place, &value): (usize, &f64)| {
            if (place < model.factors.len()) == is_kept { value } else { 0.0 }
        };
        (name.to_owned(), values.map(own).collect())
    };
    Columns {
        title: "The eigenvalues of the items' correlations",
        unit: Unit::Number,
        labels: (1..=model.eigenvalues.len()).map(|number| number.to_string()).collect(),
        series: vec![series("Eigenvalue of a factor", true), series("Not taken", false)],
    }
    .render()
}

fn distances(model: &SiteModel) -> Markup {
    let head = html! { th { "Respondents" } th.number { "Least" } th.number { "Mean" } th.number { "Most" } };
    let rows = html! {
        @for it in &model.distances {
            tr { td { (it.of) } @for distance in [it.least, it.mean, it.most] { td.number { (format!("{distance:.1}")) } } }
        }
    };
    html! {
        p.faint { "Between the answers that were given and those that their factor scores rebuild." }
        (parts::table(head, rows))
    }
}

fn loadings(visit: &Visit, model: &SiteModel) -> Markup {
    let head = html! { th { "Item" } @for name in &model.factors { th.number { (name) } } th.number { "Uniqueness" } };
    let rows = html! {
        @for ((item, row), uniqueness) in model.items.iter().zip(&model.loadings).zip(&model.uniquenesses) {
            tr {
                td { (item) }
                @for loading in row {
                    @let text = format!("{loading:.2}");
                    td.number { @if loading.abs() < NOTABLE { span.faint { (text) } } @else { strong { (text) } } }
                }
                td.number { (format!("{uniqueness:.2}")) }
            }
        }
    };
    let menu = html! { select #factor name="factor" { @for name in &model.factors { option { (name) } } } };
    let fields = html! {
        (parts::field("factor", "Factor", "", menu))
        (parts::text_field("name", "New name", "Users write it after --prefer. Small letters, digits, - and _.", ""))
    };
    let button = html! { button.small type="button" data-opens="naming" { "Name a factor" } };
    html! {
        (parts::card_with("Loadings", button, parts::table(head, rows)))
        (parts::dialog(visit, "naming", "Name a factor", "/advice/model", "Save", fields))
    }
}

fn satisfaction(report: &SurveyReport) -> Markup {
    let head = html! { th { "Model" } th { "Option" } th.number { "Yes" } th.number { "No" } };
    let rows = html! {
        @for it in &report.satisfaction {
            tr {
                td { (if it.by_site_model { "The site's" } else { "Published" }) }
                td { (sliders::title(it.aim)) }
                td.number { (it.satisfied) }
                td.number { (it.rated - it.satisfied) }
            }
        }
    };
    html! {
        (parts::table(head, rows))
        @if !report.remarks.is_empty() {
            dl.facts {
                @for it in &report.remarks {
                    @let label = format!("Job {}, {}", it.job, if it.satisfied { "yes" } else { "no" });
                    (parts::fact(&label, html! { (it.remark.as_deref().unwrap_or_default()) " " span.faint { (it.user) } }))
                }
            }
        }
    }
}
