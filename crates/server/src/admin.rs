//! The first admin: whoever starts the server. They hold its database, so nothing could keep them out.

use anyhow::Result;
use dandori_model::access::{AuditEntry, User};
use dandori_store::{Bearer, Digest, Store, TokenRecord};

use crate::driver::now;
use crate::secrets::{self, Kind};

/// The saved token if that is still an admin's, and otherwise a new one.
pub fn admin_token(store: &mut Store, name: &str, saved: Option<String>) -> Result<String> {
    let cluster = store.cluster()?;
    if let Some(token) = saved.filter(|token| secrets::kind_of(&cluster, token).is_some())
        && let Some(TokenRecord { bearer: Bearer::User(name), .. }) = store.token(Digest::of(&token))?
        && store.user(&name)?.is_some_and(|user| user.admin)
    {
        return Ok(token);
    }
    let (at, known) = (now(), store.user(name)?);
    let (action, outcome) = match &known {
        None => ("user add", "is added as an admin"),
        Some(user) if user.admin => ("token create", "has a new token"),
        Some(_) => {
            log::warn!("{name} has started the server, and so is made an admin");
            ("user set", "is made an admin")
        }
    };
    let new = User { name: name.into(), account: name.into(), admin: true, added: at, removed: None };
    store.put_user(&User { admin: true, removed: None, ..known.unwrap_or(new) })?;
    let token = secrets::new_token(&cluster, Kind::User)?;
    let digest = Digest::of(&token);
    let record = TokenRecord {
        id: digest.id(),
        bearer: Bearer::User(name.into()),
        name: Some("server".into()),
        created: at,
        created_by: name.into(),
        expires: None,
        descent: Default::default(),
    };
    store.put_token(digest, &record)?;
    let detail = format!("{name} started the server, and {outcome}; token {}", record.id);
    store.add_to_audit(&AuditEntry {
        at,
        user: None,
        job: None,
        action: action.into(),
        detail,
        refused: false,
    })?;
    store.commit()?;
    Ok(token)
}
