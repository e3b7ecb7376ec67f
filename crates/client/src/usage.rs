//! The call about usage.

use dandori_model::usage::{UsageAnswer, UsageQuery};

use crate::{Client, Result};

impl Client {
    pub fn usage(&self, query: &UsageQuery) -> Result<UsageAnswer> {
        self.get_json("usage", query)
    }
}
