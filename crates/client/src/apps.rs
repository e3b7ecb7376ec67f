//! The calls about applications.

use dandori_model::apps::{AppDetail, AppFile, AppRemoval, Application, check_name};

use crate::{Client, Error, Result};

impl Client {
    pub fn apps(&self) -> Result<Vec<Application>> {
        self.get_json("apps", &())
    }

    pub fn app(&self, name: &str) -> Result<AppDetail> {
        self.get_json(&path(name)?, &())
    }

    pub fn store_app(&self, name: &str, file: &AppFile) -> Result<Application> {
        self.put_json(&path(name)?, file)
    }

    pub fn remove_app(&self, name: &str, removal: AppRemoval) -> Result<()> {
        self.delete_json(&path(name)?, &removal)
    }
}

fn path(name: &str) -> Result<String> {
    check_name(name).map(|()| format!("apps/{name}")).map_err(|invalid| Error::Unusable(invalid.0))
}
