//! The ways into the web interface: login links, passwords, and the sessions that both lead to.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, Moment, Span, refuse};

pub const SESSION_LIFE: Span = Span::seconds(14 * 86_400);
/// The sessions of one user, and their unused links. A further one ends the oldest.
pub const SESSIONS: usize = 20;
/// Only an admin may ask for longer.
pub const LINK_LIFE: Span = Span::seconds(10 * 60);
pub const LONGEST_LINK_LIFE: Span = Span::seconds(7 * 86_400);
pub const SHORTEST_PASSWORD: usize = 10;
pub const PASSWORD_BYTES: usize = 1024;

/// Whom a token stands for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Visitor {
    pub user: String,
    pub admin: bool,
    /// The token's id, if it is a session. To revoke that is to log out.
    pub session: Option<String>,
    /// The token was got by way of the user's password, and so cannot change it without giving it.
    pub is_from_password: bool,
    /// Set while the server cannot store anything.
    pub trouble: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewLink {
    /// By default the caller. Another is for admins.
    pub user: Option<String>,
    /// By default, and at most, ten minutes. An admin may ask for up to a week.
    pub valid_for: Option<Span>,
}

/// What a browser opens. `url` is the server's.
pub fn link_address(url: &str, secret: &str) -> String {
    format!("{url}/login/{secret}")
}

/// Takes either `link`, or `user` and `password`.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewSession {
    /// The secret of a login link.
    pub link: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    /// To tell it from others.
    pub name: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Session {
    /// Works as a token does.
    pub secret: String,
    pub user: String,
    pub expires: Moment,
}

/// All that is ever told of a password.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Password {
    pub user: String,
    pub set: Moment,
    pub set_by: String,
    /// One that a user sets does not outlast the token that they set it with.
    pub expires: Option<Moment>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PasswordChange {
    /// Null removes the password. It cannot be left out.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required = true)]
    pub new: Option<String>,
    /// Needed if `/v1/me` says `is_from_password`.
    #[serde(default)]
    pub old: Option<String>,
}

pub fn check_password(password: &str) -> Result<(), Invalid> {
    if password.chars().count() < SHORTEST_PASSWORD {
        refuse!("a password needs at least {SHORTEST_PASSWORD} characters; a few words make a good one");
    }
    if password.len() > PASSWORD_BYTES {
        refuse!("a password has at most {PASSWORD_BYTES} bytes; choose a shorter one");
    }
    if password.contains(char::is_control) {
        refuse!("a browser cannot send a tab, a line break or the like in a password; choose one without");
    }
    Ok(())
}
