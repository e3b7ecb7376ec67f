//! The calls about purchase planning.

use dandori_model::plan::{Replayed, Stock, WhatIf};

use crate::{Client, Result};

impl Client {
    pub fn stock(&self) -> Result<Stock> {
        self.get_json("what-if", &())
    }

    pub fn what_if(&self, request: &WhatIf) -> Result<Replayed> {
        self.post_json("what-if", request)
    }
}
