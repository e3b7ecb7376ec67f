//! The calls about traces and failures.

use dandori_model::Target;
use dandori_model::calls::Recording;
use dandori_model::diagnosis::{CallReport, Diagnosis};
use serde::de::IgnoredAny;

use crate::{Client, Result};

impl Client {
    pub fn diagnose(&self, target: Target) -> Result<Diagnosis> {
        self.get_json(&format!("jobs/{target}/diagnosis"), &())
    }

    pub fn import_calls(&self, target: Target, recording: &Recording) -> Result<()> {
        self.put_json::<IgnoredAny>(&format!("jobs/{target}/calls"), recording).map(drop)
    }

    /// With a job's token.
    pub fn report_calls(&self, node: &str, report: &CallReport) -> Result<()> {
        self.put_json::<IgnoredAny>(&format!("run/nodes/{node}/calls"), report).map(drop)
    }
}
