//! Whether a home's agent works for the home's own server, or for another.

use anyhow::Result;
use dandori_agent::identity::Identity;

use super::{Home, Login, Origin};

/// The address of the other server, if the agent has joined one since `up` last ran here.
pub fn other_server(home: &Home) -> Result<Option<String>> {
    let Some(joined) = Identity::url_in(&home.agent_folder()) else { return Ok(None) };
    let is_own = match Login::load(home)? {
        Some(login) => login.origin == Origin::Server || login.url == joined,
        None => home.server_folder().exists(),
    };
    Ok((!is_own).then_some(joined))
}
