//! `survey fit`.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use dandori_factor::{Counts, Distances, Factors, Fit, Method, Options, Rotation, Validation};
use serde::Serialize;

use super::{answers, report};
use crate::BadUsage;
use crate::commands::files;
use crate::connection::Connection;
use crate::output::{self, Format, Table, say, words};

#[derive(Args)]
pub struct FitFlags {
    /// CSV or xlsx with a column for each item, or - for stdin [default: the site's answers, for admins]
    file: Option<PathBuf>,
    /// How many: a number, or by the rule kaiser, scree or chi-square
    #[arg(long, value_name = "K|RULE", default_value = "kaiser")]
    factors: Factors,
    /// ml (maximum likelihood), pa (principal axes) or minres (least squares)
    #[arg(long, default_value = "ml")]
    method: Method,
    /// none, varimax or promax
    #[arg(long, default_value = "varimax")]
    rotation: Rotation,
    /// Leave these items out
    #[arg(long, value_name = "ITEM", value_delimiter = ',')]
    without: Vec<String>,
    /// Drop the items of a lower communality, such as 0.3, and fit the rest again
    #[arg(long, value_name = "COMMUNALITY")]
    drop_below: Option<f64>,
    /// Add each respondent's factor scores
    #[arg(long)]
    scores: bool,
    /// Add the chi-square distances between given and rebuilt answers, inside and outside the fit
    #[arg(long)]
    validate: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Analysis {
    #[serde(flatten)]
    fit: Fit,
    /// One for each row, and null for one that lacks an answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    scores: Option<Vec<Option<Vec<f64>>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    validation: Option<Validation>,
}

pub fn fit(flags: FitFlags) -> Result<()> {
    let FitFlags { factors, method, rotation, drop_below, .. } = flags;
    let mut table = match &flags.file {
        Some(file) => answers::read(file)?.table,
        None => dandori_advice::table_of(&Connection::open()?.client()?.respondents()?.answers),
    };
    for item in &flags.without {
        if !dandori_advice::leave_out(&mut table, item) {
            bail!(BadUsage(words::safe(&format!(
                "there is no item {item:?}; the items are {}",
                table.items.join(", ")
            ))));
        }
    }
    let analyse = || -> Result<_, dandori_factor::Error> {
        let fit = dandori_factor::fit(&table, &Options { method, factors, rotation, drop_below })?;
        let validation = flags.validate.then(|| dandori_factor::validate(&table, &fit)).transpose()?;
        Ok(Analysis { scores: flags.scores.then(|| fit.scores(&table)), validation, fit })
    };
    let analysis =
        files::working("Fitting", analyse).map_err(|error| anyhow!(words::safe(&error.to_string())))?;
    analysis.fit.warnings.iter().for_each(|warning| output::warn(words::safe(warning)));
    if flags.format.json { output::print_json(&analysis) } else { print(&analysis) }
}

fn print(Analysis { fit, scores, validation }: &Analysis) -> Result<()> {
    let names: Vec<_> = (1..=fit.factors).map(|number| format!("factor{number}")).collect();
    let Counts { kaiser, scree, chi_square } = fit.counts;
    let by_test = chi_square.map_or("none".into(), |count| count.to_string());
    let mut facts = Table::default();
    facts.field("Respondents", fit.respondents);
    facts.field("Factors", format!("{} (kaiser {kaiser}, scree {scree}, chi-square {by_test})", fit.factors));
    facts.field("Chi-square", report::test(fit.chi_square, fit.dof, fit.p));
    facts.field_if("Dropped", (!fit.dropped.is_empty()).then(|| words::safe(&fit.dropped.join(", "))));
    facts.print()?;
    report::scree(&fit.eigenvalues)?;
    report::loadings(&fit.items, &names, &fit.loadings, &fit.uniquenesses)?;
    if fit.rotation == Rotation::Promax {
        report::numbers("CORRELATION", &names, names.iter().cloned().zip(fit.factor_correlations.clone()))?;
    }
    if let Some(Validation { inside, outside, worst_case }) = validation {
        let row = |of: &str, it: &Distances| (of.to_owned(), vec![it.min, it.mean, it.max]);
        let rows =
            [Some(row("Inside the fit", inside)), outside.as_ref().map(|it| row("Left out of the fit", it))];
        report::distances(rows.into_iter().flatten())?;
        say!("Opposite answers lie {worst_case:.1} apart.")?;
    }
    let Some(scores) = scores else { return Ok(()) };
    let rows =
        (1..).zip(scores).filter_map(|(row, scores): (usize, _)| Some((row.to_string(), scores.clone()?)));
    report::numbers("RESPONDENT", &names, rows)
}
