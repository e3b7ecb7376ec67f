//! The calls about login links and passwords.

use dandori_model::access::Issued;
use dandori_model::logins::{NewLink, Password, PasswordChange, Visitor};

use crate::users::path;
use crate::{Client, Result};

impl Client {
    pub fn me(&self) -> Result<Visitor> {
        self.get_json("me", &())
    }

    pub fn create_link(&self, new: &NewLink) -> Result<Issued> {
        self.post_json("links", new)
    }

    pub fn change_password(&self, user: &str, change: &PasswordChange) -> Result<Option<Password>> {
        self.put_json(&path("passwords", user)?, change)
    }
}
