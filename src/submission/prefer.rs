//! The flags that have advice fill in a job's request.

use anyhow::Result;
use clap::Args;
use dandori_advice::PUBLISHED_PATTERNS;
use dandori_model::advice::{Aim, JobPattern, Preference, Preferred};

use super::{RESOURCES, app};
use crate::BadUsage;

#[derive(Args, Default)]
#[group(skip)]
pub struct PreferFlags {
    /// Say what kind of job it is, like gpu=5,compute=2, and be given what other flags leave open. See `advise`
    #[arg(long, value_name = "PATTERN=WEIGHT,...", allow_hyphen_values = true, help_heading = RESOURCES)]
    pub prefer: Option<Preference>,
    /// Which option of the advice to take: soonest, cheapest or balanced [default: balanced]
    #[arg(long, value_name = "OPTION", help_heading = RESOURCES)]
    pub choose: Option<Aim>,
}

impl PreferFlags {
    pub fn preferred(self, connect: app::Connect) -> Result<Option<Preferred>> {
        let Some(weights) = self.prefer else {
            let alone =
                || BadUsage("--choose picks among the options of --prefer; give that too".into()).into();
            return self.choose.map_or(Ok(None), |_| Err(alone()));
        };
        check(&weights, &connect()?.client()?.patterns()?)?;
        Ok(Some(Preferred { weights, aim: self.choose.unwrap_or(Aim::usual()), without_gpus: false }))
    }
}

/// The server would refuse it too, but not as bad usage.
pub fn check(weights: &Preference, patterns: &[JobPattern]) -> Result<()> {
    let names: Vec<_> = patterns.iter().map(|pattern| pattern.name.as_str()).collect();
    Ok(weights.shares(&names, PUBLISHED_PATTERNS).map(drop).map_err(|invalid| BadUsage(invalid.0))?)
}
