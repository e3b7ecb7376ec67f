//! The calls for a user's own files.

use std::fs::File;
use std::io::Read;

use dandori_model::Size;
use dandori_model::files::Parcel;
use dandori_model::workspace::{
    FromTo, Item, ListQuery, Listing, OnePath, Paths, Place, Quota, QuotaChange, UploadQuery,
};

use crate::{Client, Result};

impl Client {
    pub fn workspace_item(&self, path: &Place) -> Result<Item> {
        let query = ListQuery { path: path.clone(), limit: Some(1), ..ListQuery::default() };
        self.get_json("workspace", &query).map(|listing: Listing| listing.item)
    }

    /// One page. `after` is the `next` of the one before.
    pub fn workspace(&self, path: &Place, after: Option<String>) -> Result<Listing> {
        self.get_json("workspace", &ListQuery { path: path.clone(), after, ..ListQuery::default() })
    }

    pub fn upload_file(&self, query: &UploadQuery, file: &File) -> Result<Item> {
        self.put_file("workspace/file", query, file)
    }

    /// Reading fails if it breaks off.
    pub fn download_file(&self, path: &Place) -> Result<impl Read + use<>> {
        Ok(self.get("workspace/file", &OnePath { path: path.clone() })?.into_body().into_reader())
    }

    pub fn make_folder(&self, path: &Place) -> Result<Item> {
        self.post_json("workspace/folders", &OnePath { path: path.clone() })
    }

    pub fn move_file(&self, from: Place, to: Place) -> Result<OnePath> {
        self.post_json("workspace/moves", &FromTo { from, to })
    }

    pub fn remove_files(&self, paths: Vec<String>) -> Result<Vec<Item>> {
        self.post_json("workspace/removals", &Paths { paths })
    }

    /// Safe to repeat.
    pub fn workspace_inputs(&self, paths: Vec<String>) -> Result<Parcel> {
        self.post_json("workspace/inputs", &Paths { paths })
    }

    pub fn quota(&self) -> Result<Quota> {
        self.get_json("workspace/quota", &())
    }

    pub fn quotas(&self) -> Result<Vec<Quota>> {
        self.get_json("workspace/quotas", &())
    }

    pub fn set_quota(&self, user: &str, quota: Option<Size>) -> Result<Quota> {
        self.put_json(&format!("workspace/quotas/{user}"), &QuotaChange { quota })
    }
}
