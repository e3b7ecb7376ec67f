//! Fits a site's own model, and judges whether advice should go by it.

use dandori_factor::{Comparison, Error, Fit, Model, Options, Table, Validation, compare, fit, validate};
use dandori_model::Invalid;
use dandori_model::advice::{Answers, Distances, SiteModel};

use crate::answers::{leave_out, table_of};
use crate::naming::name_factors;
use crate::patterns::published;

/// As in the TSUBAME survey.
const LEAST_COMMUNALITY: f64 = 0.3;
/// Guessing each item's mean has an error of one. Answers with no pattern at all would otherwise displace the
/// published model, merely by claiming less than it does.
const MOST_ERROR: f64 = 0.95;

/// By maximum likelihood and varimax, with the Kaiser-Guttman count. Factors keep the names that they had `before`.
pub fn fit_site(answers: &[Answers], before: Option<&SiteModel>) -> Result<SiteModel, Invalid> {
    let (mut table, mut warnings) = (table_of(answers), Vec::new());
    let fit = fit_usable(&mut table, &mut warnings).map_err(|error| Invalid(error.to_string()))?;
    if !fit.dropped.is_empty() {
        warnings.push(format!(
            "Dropped for a communality under {LEAST_COMMUNALITY}: {}.",
            fit.dropped.join(", ")
        ));
    }
    let (is_used, verdict) = match compare(&table, &fit, &published_model()) {
        Ok(comparison) => judge(&comparison),
        Err(error) => (false, format!("Advice goes by the published model. {error}")),
    };
    let distances = validate(&table, &fit).map(distances).unwrap_or_default();
    warnings.extend(fit.warnings);
    let mut model = SiteModel {
        respondents: fit.respondents as u64,
        factors: vec![String::new(); fit.factors],
        items: fit.items,
        loadings: fit.loadings,
        means: fit.means,
        spreads: fit.spreads,
        uniquenesses: fit.uniquenesses,
        eigenvalues: fit.eigenvalues,
        chi_square: fit.chi_square,
        dof: fit.dof,
        p: fit.p,
        distances,
        is_used,
        verdict,
        warnings,
    };
    name_factors(&mut model, before);
    Ok(model)
}

/// No admin picks the items, so one that cannot be fitted is left out: on many sites nobody reserves nodes.
fn fit_usable(table: &mut Table, warnings: &mut Vec<String>) -> Result<Fit, Error> {
    let mut options = Options { drop_below: Some(LEAST_COMMUNALITY), ..Options::default() };
    loop {
        let error = match fit(table, &options) {
            Ok(fit) => return Ok(fit),
            Err(error) => error,
        };
        let (item, why) = match &error {
            Error::TooManyDropped { .. } if options.drop_below.take().is_some() => continue,
            Error::Constant(item) => (item, "everyone gave the same answer".into()),
            Error::Duplicate(other, item) => (item, format!("it is a duplicate of {other}")),
            Error::Singular(item) => (item, "it follows from other items".into()),
            _ => return Err(error),
        };
        if table.items.len() <= 3 || !leave_out(table, item) {
            return Err(error);
        }
        warnings.push(format!("Left out {item}, since {why}."));
    }
}

fn published_model() -> Model {
    let factors = published();
    let items: Vec<_> = factors.iter().take(1).flat_map(|factor| factor.loadings.keys().cloned()).collect();
    let row =
        |item: &String| factors.iter().filter_map(|factor| factor.loadings.get(item).copied()).collect();
    let loadings = items.iter().map(row).collect();
    Model { items, loadings }
}

fn judge(Comparison { site_error, default_error, site_is_better, .. }: &Comparison) -> (bool, String) {
    let is_used = *site_is_better && *site_error < MOST_ERROR;
    let outcome = match (is_used, site_is_better) {
        (true, _) => "Advice goes by the site's model, which rebuilds left-out answers better",
        (false, true) => {
            "Advice goes by the published model, since the site's finds no pattern in left-out answers"
        }
        (false, false) => {
            "Advice goes by the published model, since the site's rebuilds left-out answers no better"
        }
    };
    let errors = format!("its mean squared error is {site_error:.2}, against {default_error:.2}");
    (is_used, format!("{outcome}: {errors}."))
}

fn distances(Validation { inside, outside, worst_case }: Validation) -> Vec<Distances> {
    let row = |of: &str, it: dandori_factor::Distances| Distances {
        of: of.into(),
        least: it.min,
        mean: it.mean,
        most: it.max,
    };
    let worst =
        Distances { of: "Opposite answers".into(), least: worst_case, mean: worst_case, most: worst_case };
    let rows =
        [Some(row("Inside the fit", inside)), outside.map(|it| row("Left out of the fit", it)), Some(worst)];
    rows.into_iter().flatten().collect()
}
