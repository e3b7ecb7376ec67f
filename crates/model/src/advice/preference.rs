//! What follows `--prefer`.

use std::fmt;
use std::str::FromStr;

use crate::{Invalid, refuse, schema_as, serde_as_text};

const MOST_PATTERNS: usize = 32;
const MOST_WEIGHT: f64 = 1e6;
const NAME_BYTES: usize = 32;
const EXAMPLE: &str = "write it like gpu=5,compute=2 or 5:2:0:0:0:0";

/// Weights of patterns, by name or in the patterns' order. None is negative, and one is above zero.
#[derive(Debug, Clone, PartialEq)]
pub struct Preference {
    /// Empty if the weights are in order.
    names: Vec<String>,
    weights: Vec<f64>,
}

serde_as_text!(Preference);
schema_as!(Preference, String, "Weights of patterns, like `gpu=5,compute=2` or `5:2:0:0:0:0`.");

pub fn check_pattern_name(name: &str) -> Result<(), Invalid> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '_');
    if name.len() > NAME_BYTES
        || !name.starts_with(|c: char| c.is_ascii_lowercase())
        || !name.chars().all(allowed)
    {
        let shown: String = name.chars().take(NAME_BYTES + 1).collect();
        refuse!(
            "{shown:?} cannot name a pattern, which takes a small letter and then up to {} more, digits, - or _",
            NAME_BYTES - 1
        );
    }
    Ok(())
}

fn weight(text: &str) -> Result<f64, Invalid> {
    match text.trim().parse::<f64>() {
        Ok(weight) if (0.0..=MOST_WEIGHT).contains(&weight) => Ok(weight.abs()),
        _ => {
            let shown: String = text.trim().chars().take(NAME_BYTES).collect();
            refuse!("{shown:?} is not a weight, which is a number from 0 to {MOST_WEIGHT}; {EXAMPLE}")
        }
    }
}

impl Preference {
    /// The weights over their sum, one for each of `patterns`. Weights in order are for the first `always`, which
    /// every model has, or for all.
    pub fn shares(&self, patterns: &[&str], always: usize) -> Result<Vec<f64>, Invalid> {
        let known = patterns.join(", ");
        if let Some(name) = self.names.iter().find(|name| !patterns.contains(&name.as_str())) {
            refuse!("unknown pattern {name:?}; the patterns are {known}");
        }
        if self.names.is_empty() && ![always, patterns.len()].contains(&self.weights.len()) {
            refuse!(
                "there are {} patterns, so give as many weights and not {}; their order is {known}",
                patterns.len(),
                self.weights.len()
            );
        }
        let sum: f64 = self.weights.iter().sum();
        Ok(patterns.iter().enumerate().map(|(place, name)| self.weight_of(place, name) / sum).collect())
    }

    /// As it was given, for the pattern with this place and name.
    pub fn weight_of(&self, place: usize, name: &str) -> f64 {
        let place =
            if self.names.is_empty() { Some(place) } else { self.names.iter().position(|it| it == name) };
        place.and_then(|place| self.weights.get(place)).copied().unwrap_or(0.0)
    }
}

impl FromStr for Preference {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim().is_empty() {
            refuse!("no weights are given; {EXAMPLE}");
        }
        if text.split([',', ':']).count() > MOST_PATTERNS {
            refuse!("there are more weights than the limit of {MOST_PATTERNS}; {EXAMPLE}");
        }
        let (mut names, mut weights) = (Vec::new(), Vec::new());
        if text.trim_start().starts_with(char::is_alphabetic) || text.contains('=') {
            for part in text.split(',') {
                let (name, number) = part.split_once(['=', ':']).unwrap_or((part, "1"));
                let name = name.trim().to_ascii_lowercase();
                check_pattern_name(&name).map_err(|Invalid(why)| Invalid(format!("{why}; {EXAMPLE}")))?;
                if names.contains(&name) {
                    refuse!("the pattern {name} is given twice; give it one weight");
                }
                weights.push(weight(number)?);
                names.push(name);
            }
        } else {
            weights = text.split(':').map(weight).collect::<Result<_, _>>()?;
        }
        if weights.iter().all(|&weight| weight == 0.0) {
            refuse!("all the weights are zero; give at least one pattern a weight above zero");
        }
        Ok(Self { names, weights })
    }
}

impl fmt::Display for Preference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, weight) in self.weights.iter().enumerate() {
            match (self.names.get(place), place) {
                (Some(name), 0) => write!(f, "{name}={weight}")?,
                (Some(name), _) => write!(f, ",{name}={weight}")?,
                (None, 0) => write!(f, "{weight}")?,
                (None, _) => write!(f, ":{weight}")?,
            }
        }
        Ok(())
    }
}
