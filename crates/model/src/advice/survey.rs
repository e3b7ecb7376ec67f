//! Answers to the survey, ratings of advice, and the model that is fitted to a site's answers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Aim, Question};
use crate::{Invalid, JobId, Moment, refuse};

/// Of one site, users and imported ones together.
pub const RESPONDENTS: usize = 5000;
/// So many of the latest are kept.
pub const RATINGS: u32 = 1000;
pub const REMARK_BYTES: usize = 1000;

/// One respondent's levels from 1 to 5, by item. A question may be left out.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Answers(pub BTreeMap<String, u8>);

impl Answers {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.0.is_empty() {
            refuse!("no question is answered; answer at least one");
        }
        self.0.iter().try_for_each(|(item, &level)| Self::level(item, level.into()).map(drop))
    }

    pub fn level(item: &str, answer: f64) -> Result<u8, Invalid> {
        if Question::of(item).is_none() {
            let shown: String = item.chars().take(40).collect();
            refuse!("there is no question {shown:?}; `dandori survey questions` lists them");
        }
        if !(1.0..=5.0).contains(&answer) || answer.fract() != 0.0 {
            refuse!("the answer {answer} to {item} is out of range; answers are whole numbers from 1 to 5");
        }
        Ok(answer as u8)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Respondents {
    pub answers: Vec<Answers>,
}

/// The answer to "was this what you wanted?"
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rating {
    pub satisfied: bool,
    pub remark: Option<String>,
}

impl Rating {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.remark.as_ref().is_some_and(|remark| remark.len() > REMARK_BYTES) {
            refuse!("a remark is at most {REMARK_BYTES} bytes");
        }
        Ok(())
    }
}

/// Its JSON is a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RatedJob {
    pub job: JobId,
    pub user: String,
    pub at: Moment,
    pub aim: Aim,
    pub by_site_model: bool,
    pub satisfied: bool,
    pub remark: Option<String>,
}

/// Of the jobs that took one option under one model.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Satisfaction {
    pub by_site_model: bool,
    pub aim: Aim,
    pub rated: u64,
    pub satisfied: u64,
}

/// Chi-square distances between the answers that some respondents gave and those that a model rebuilds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Distances {
    /// Whose they are, in words.
    pub of: String,
    pub least: f64,
    pub mean: f64,
    pub most: f64,
}

/// A factor model of a site's answers. Its JSON is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct SiteModel {
    /// Those who answered all of its items.
    pub respondents: u64,
    pub items: Vec<String>,
    /// The factors' names.
    pub factors: Vec<String>,
    /// A row for each item.
    pub loadings: Vec<Vec<f64>>,
    pub means: Vec<f64>,
    pub spreads: Vec<f64>,
    pub uniquenesses: Vec<f64>,
    /// Of the items' correlations, the largest first.
    pub eigenvalues: Vec<f64>,
    pub chi_square: f64,
    pub dof: usize,
    pub p: Option<f64>,
    pub distances: Vec<Distances>,
    /// Advice goes by it.
    pub is_used: bool,
    /// Why it is used, or is not.
    pub verdict: String,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SurveyReport {
    pub respondents: u64,
    pub model: Option<SiteModel>,
    /// Why there is no model.
    pub problem: Option<String>,
    pub satisfaction: Vec<Satisfaction>,
    /// The latest ratings that have a remark.
    pub remarks: Vec<RatedJob>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FactorName {
    /// Its present name, or its number from 1.
    pub factor: String,
    pub name: String,
}
