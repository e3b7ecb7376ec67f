//! Advice: from what a user cares about to a request, and the survey from which a site learns its own patterns.

mod flags;
mod preference;
mod questions;
mod survey;

use std::collections::BTreeMap;

pub use preference::{Preference, check_pattern_name};
pub use questions::{QUESTIONS, Question};
use serde::{Deserialize, Serialize};
pub use survey::*;
use utoipa::ToSchema;

use crate::job::words;
use crate::{Moment, Placement, Request, Span, Submission};

words! {
    /// Which of the options is meant.
    Aim {
        Soonest = "soonest",
        Cheapest = "cheapest",
        Balanced = "balanced",
    }
}

impl Aim {
    pub const fn usual() -> Self {
        Self::Balanced
    }
}

/// Has the server fill in what a submission does not state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Preferred {
    pub weights: Preference,
    #[serde(default = "Aim::usual")]
    pub aim: Aim,
    /// A request has no other way to state that it wants none.
    #[serde(default)]
    pub without_gpus: bool,
}

/// How a job's request came about. Its JSON is a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Advised {
    pub weights: Preference,
    pub aim: Aim,
    pub by_site_model: bool,
    pub why: String,
    /// Whether it was what its user wanted, once they have said.
    #[serde(default)]
    pub satisfied: Option<bool>,
}

/// A kind of job that can be given a weight: one factor of a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobPattern {
    pub name: String,
    pub about: String,
    /// It was found in this site's answers, and is not a published one.
    pub is_own: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AdviceRequest {
    pub prefer: Preference,
    /// What it states is kept in every option.
    pub job: Option<Submission>,
    /// The job's command is a stand-in, whose past runs say nothing.
    #[serde(default)]
    pub without_history: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Advice {
    /// By pattern. They sum to one.
    pub weights: BTreeMap<String, f64>,
    /// By item: the loadings times the weights, in standard deviations from the usual answer.
    pub wishes: BTreeMap<String, f64>,
    pub by_site_model: bool,
    /// The past runs of the command that sizes and times rest on.
    pub runs: u64,
    /// Of the costs, if the site names one.
    pub currency: Option<String>,
    /// One for each aim. Two may ask for the same.
    pub options: Vec<AdvisedOption>,
    /// What holds for all of them, such as a wish that this cluster cannot meet.
    pub notes: Vec<String>,
}

impl Advice {
    pub fn option(&self, aim: Aim) -> Option<&AdvisedOption> {
        self.options.iter().find(|option| option.name == aim)
    }
}

/// A request that the cluster accepts. For an array, times and costs are those of its first task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AdvisedOption {
    pub name: Aim,
    /// For `submit` or `run`, a word each.
    pub flags: Vec<String>,
    /// The same, as lines of a script.
    pub sbatch: Vec<String>,
    pub request: Request,
    pub placement: Placement,
    /// Null where it hangs on a task of unknown length, or is far back in the queue.
    pub expected_start: Option<Moment>,
    pub expected_end: Option<Moment>,
    /// How long it runs: as estimated, or else its time limit.
    pub seconds: Option<Span>,
    /// There is no estimate, so the end and the costs are upper bounds.
    pub is_bound: bool,
    pub core_hours: Option<f64>,
    /// On the dearest machine that it could get. Null where nothing has a price.
    pub cost: Option<f64>,
    pub why: String,
}
