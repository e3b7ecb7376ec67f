//! The names of a site's factors. A new fit may order them anew, so a name follows its loadings and not its place.

use dandori_model::Invalid;
use dandori_model::advice::{SiteModel, check_pattern_name};

use crate::patterns::{Factor, own, published};

/// Two factors of at least this congruence are taken for the same.
const CONGRUENT: f64 = 0.8;

/// Tucker's, with a loading that one of them lacks as zero.
fn congruence(a: &Factor, b: &Factor) -> f64 {
    let length = |factor: &Factor| factor.loadings.values().map(|it| it * it).sum::<f64>().sqrt();
    let product: f64 = a.loadings.iter().filter_map(|(item, it)| Some(it * b.loadings.get(item)?)).sum();
    product / (length(a) * length(b))
}

/// Each gets the name of the earlier factor that it is like, or else of such a published one, or else of its
/// strongest item.
pub(crate) fn name_factors(model: &mut SiteModel, before: Option<&SiteModel>) {
    let (factors, published) = (own(model), published());
    for known in [&before.map(own).unwrap_or_default(), &published] {
        let mut pairs = Vec::new();
        for (place, factor) in factors.iter().enumerate() {
            pairs.extend(known.iter().map(|other| (congruence(factor, other), place, &other.pattern.name)));
        }
        pairs.retain(|pair| pair.0.abs() >= CONGRUENT);
        pairs.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
        for (likeness, place, name) in pairs {
            if model.factors[place].is_empty() && !model.factors.contains(name) {
                model.factors[place].clone_from(name);
                // A factor's sign is arbitrary, and its name's meaning is not.
                model.loadings.iter_mut().for_each(|row| row[place] *= likeness.signum());
            }
        }
    }
    for (place, factor) in factors.iter().enumerate() {
        if model.factors[place].is_empty() {
            let strongest = factor.loadings.iter().max_by(|a, b| a.1.total_cmp(b.1));
            let stem = strongest.map_or("factor", |(item, _)| item);
            let is_free = |name: &String| {
                !model.factors.contains(name) && published.iter().all(|it| it.pattern.name != *name)
            };
            let mut names =
                [stem.to_owned()].into_iter().chain((2..).map(|number| format!("{stem}{number}")));
            model.factors[place] = names.find(is_free).unwrap_or_default();
        }
    }
}

/// `factor` is a name, or a number from 1. Returns the name that it had.
pub fn rename(model: &mut SiteModel, factor: &str, name: &str) -> Result<String, Invalid> {
    check_pattern_name(name)?;
    let is_meant = |&place: &usize| model.factors[place] == factor || factor.parse() == Ok(place + 1);
    let Some(place) = (0..model.factors.len()).find(is_meant) else {
        let shown: String = factor.chars().take(40).collect();
        return Err(Invalid(format!(
            "there is no factor {shown:?}; the factors are {}",
            model.factors.join(", ")
        )));
    };
    if model.factors[place] != name && model.factors.iter().any(|it| it == name) {
        return Err(Invalid(format!("another factor is named {name}; rename that one first")));
    }
    Ok(std::mem::replace(&mut model.factors[place], name.into()))
}
