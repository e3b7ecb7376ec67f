//! The calls about users, tokens and the audit log.

use dandori_model::access::{
    AuditPage, AuditQuery, ChangedUser, Issued, NewToken, NewUser, RemovalQuery, Token, TokenQuery, User,
    UserChange,
};
use dandori_model::check_word;

use crate::{Client, Error, Result};

impl Client {
    pub fn users(&self) -> Result<Vec<User>> {
        self.get_json("users", &())
    }

    pub fn add_user(&self, new: &NewUser) -> Result<Issued> {
        self.post_json("users", new)
    }

    pub fn change_user(&self, name: &str, change: &UserChange) -> Result<ChangedUser> {
        self.put_json(&path("users", name)?, change)
    }

    pub fn remove_user(&self, name: &str, query: RemovalQuery) -> Result<ChangedUser> {
        self.delete_json(&path("users", name)?, &query)
    }

    pub fn tokens(&self, query: &TokenQuery) -> Result<Vec<Token>> {
        self.get_json("tokens", query)
    }

    pub fn create_token(&self, new: &NewToken) -> Result<Issued> {
        self.post_json("tokens", new)
    }

    pub fn revoke_token(&self, id: &str) -> Result<Token> {
        self.delete_json(&path("tokens", id)?, &())
    }

    pub fn audit(&self, query: &AuditQuery) -> Result<AuditPage> {
        self.get_json("audit", query)
    }
}

pub(crate) fn path(folder: &str, name: &str) -> Result<String> {
    check_word(name).map(|()| format!("{folder}/{name}")).map_err(|invalid| Error::Unusable(invalid.0))
}
