//! `survey show`, and the tables that `survey fit` shares with it.

use anyhow::Result;
use dandori_model::advice::{SiteModel, SurveyReport};

use crate::connection::Connection;
use crate::output::{self, Format, Table, say, words};

/// Of the bar of the largest eigenvalue.
const SCREE_WIDTH: f64 = 40.0;

pub fn show(format: Format) -> Result<()> {
    let report = Connection::open()?.client()?.survey_report()?;
    if format.json {
        return output::print_json(&report);
    }
    let SurveyReport { respondents, model, problem, satisfaction, remarks } = report;
    say!("Respondents: {respondents}.")?;
    if let Some(problem) = problem {
        say!("Advice goes by the published model, since the site has none. {}", words::safe(&problem))?;
    }
    model.as_ref().map_or(Ok(()), print_model)?;
    if satisfaction.is_empty() {
        return say!("\nNo advised job has been rated yet.");
    }
    let mut table = Table::with_header(&["MODEL", "OPTION", "SATISFIED"]);
    for it in satisfaction {
        let model = if it.by_site_model { "site" } else { "published" };
        table.row([model.into(), it.aim.to_string(), format!("{} of {}", it.satisfied, it.rated)]);
    }
    say!("")?;
    table.print()?;
    remarks.iter().try_for_each(|it| {
        let (mood, remark) =
            (if it.satisfied { "yes" } else { "no" }, it.remark.as_deref().unwrap_or_default());
        say!("{}", words::safe(&format!("Job {} of {}, {mood}: {remark}", it.job, it.user)))
    })
}

fn print_model(model: &SiteModel) -> Result<()> {
    say!("{}", words::safe(&model.verdict))?;
    say!("Chi-square: {}.", test(model.chi_square, model.dof, model.p))?;
    model.warnings.iter().for_each(|warning| output::warn(words::safe(warning)));
    scree(&model.eigenvalues)?;
    loadings(&model.items, &model.factors, &model.loadings, &model.uniquenesses)?;
    distances(model.distances.iter().map(|it| (it.of.clone(), vec![it.least, it.mean, it.most])))
}

pub fn test(chi_square: f64, dof: usize, p: Option<f64>) -> String {
    let p = p.map(|p| if p < 0.001 { ", p < 0.001".into() } else { format!(", p = {p:.3}") });
    format!("{chi_square:.2} on {dof} degrees of freedom{}", p.unwrap_or_default())
}

pub fn scree(eigenvalues: &[f64]) -> Result<()> {
    let largest = eigenvalues.first().copied().unwrap_or(1.0);
    let mut table = Table::with_header(&["FACTOR", "EIGENVALUE"]);
    for (number, value) in (1..).zip(eigenvalues) {
        let bar = "#".repeat((SCREE_WIDTH * value / largest).round() as usize);
        table.row([format!("{number}"), format!("{value:6.3}"), bar]);
    }
    say!("")?;
    table.print()
}

pub fn loadings(
    items: &[String],
    factors: &[String],
    loadings: &[Vec<f64>],
    uniquenesses: &[f64],
) -> Result<()> {
    let rows = loadings.iter().zip(uniquenesses).map(|(row, &left)| [&row[..], &[left]].concat());
    numbers("ITEM", &[factors, &["UNIQUENESS".into()]].concat(), items.iter().cloned().zip(rows))
}

pub fn distances(rows: impl Iterator<Item = (String, Vec<f64>)>) -> Result<()> {
    numbers("CHI-SQUARE DISTANCE", &["LEAST", "MEAN", "MOST"].map(String::from), rows)
}

pub fn numbers(
    corner: &str,
    columns: &[String],
    rows: impl Iterator<Item = (String, Vec<f64>)>,
) -> Result<()> {
    let titles: Vec<_> = [corner].into_iter().chain(columns.iter().map(String::as_str)).collect();
    let mut table = Table::with_header(&titles);
    for (name, numbers) in rows {
        let cells = numbers.iter().map(|number| format!("{number:6.3}"));
        table.row(Vec::from_iter([words::safe(&name)].into_iter().chain(cells)));
    }
    say!("")?;
    table.print()
}
