//! The call about usage.

use dandori_model::usage::{UsageQuery, UsageReport};

use crate::{Client, Result};

impl Client {
    pub fn usage(&self, query: &UsageQuery) -> Result<UsageReport> {
        self.get_json("usage", query)
    }
}
