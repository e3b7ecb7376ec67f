//! Users, tokens and the audit log.

mod access;
mod joins;
mod log;
mod people;
mod tokens;

pub use access::{Access, change};
pub use joins::join;
pub use people::present;
pub use tokens::{Terms, describe, issue, may_manage, mint, reach, view};

use super::Routes;
use super::routing::routes;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(people::list_users, people::add_user))
        .routes(routes!(people::change_user, people::remove_user))
        .routes(routes!(tokens::list_tokens, tokens::create_token))
        .routes(routes!(tokens::revoke_token))
        .routes(routes!(log::read_audit))
}
