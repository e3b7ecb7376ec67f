//! The call behind `squeue` and `sacct`.

use dandori_model::slurm::listing::{Listing, ListingQuery};

use crate::{Client, Result};

impl Client {
    pub fn listing(&self, query: &ListingQuery) -> Result<Listing> {
        self.post_json("listings", query)
    }
}
