//! Setting and removing passwords.

use std::time::Instant;

use axum::Json;
use axum::extract::State;
use dandori_model::Invalid;
use dandori_model::access::TokenQuery;
use dandori_model::logins::{Password, PasswordChange, check_password};

use super::{BODY, Refusal};
use crate::api::extract::{Body, Path, Query};
use crate::api::{App, Caller, users};
use crate::audit;
use crate::driver::{Core, now};
use crate::failure::Result;
use crate::shared::Shared;

/// Who has a password, and since when.
#[utoipa::path(get, path = "/v1/passwords", params(TokenQuery), responses((status = OK, body = Vec<Password>)))]
pub async fn list_passwords(
    State(shared): App,
    caller: Caller,
    Query(query): Query<TokenQuery>,
) -> Result<Json<Vec<Password>>> {
    let user = query.user.or_else(|| (!caller.is_admin).then(|| caller.user.clone()));
    users::may_manage(&caller, user.as_deref())?;
    let listed = shared.read(move |reader| {
        let Some(user) = user else { return Ok(reader.passwords(now())?) };
        let found = reader.password(&users::present(reader, &user)?.name, now())?;
        Ok(found.into_iter().map(|(password, _)| password).collect())
    });
    listed.await.map(Json)
}

/// Sets or removes the caller's password, or as an admin anyone's. That user's other sessions and links end.
#[utoipa::path(put, path = "/v1/passwords/{name}", params(("name" = String, Path)), request_body = PasswordChange, responses((status = OK, body = Option<Password>)))]
pub async fn change_password(
    State(shared): App,
    caller: Caller,
    Path(user): Path<String>,
    Body(change): Body<PasswordChange, BODY>,
) -> std::result::Result<Json<Option<Password>>, Refusal> {
    users::may_manage(&caller, Some(&user))?;
    change.new.as_deref().map(check_password).transpose()?;
    if caller.legacy_to(Some(&user)).is_from_password {
        check_old(&shared, &caller, change.old).await?;
    }
    let hash = match change.new {
        Some(new) => Some(shared.logins.hasher.hash(new).await?),
        None => None,
    };
    let name = user.clone();
    let password = users::change(&shared, move |core| store(core, &caller, &name, hash)).await?;
    shared.logins.at_login.forget(&user);
    Ok(Json(password))
}

async fn check_old(
    shared: &Shared,
    caller: &Caller,
    old: Option<String>,
) -> std::result::Result<(), Refusal> {
    let Some((_, hash)) = shared.read_now(|reader| Ok(reader.password(&caller.user, now())?))? else {
        return Ok(());
    };
    let old = old.filter(|old| !old.is_empty());
    let old = old.ok_or_else(|| Invalid("you came in by your password, so give the old one too".into()))?;
    let limiter = &shared.logins.at_change;
    limiter.take(&caller.user, Instant::now()).map_err(|seconds| Refusal::TooSoon { seconds })?;
    if !shared.logins.hasher.is_right(old, Some(hash)).await? {
        return Err(caller.refuse("the old password is wrong; an admin can set a new one without it").into());
    }
    limiter.give_back(&caller.user);
    Ok(())
}

fn store(core: &mut Core, caller: &Caller, user: &str, hash: Option<String>) -> Result<Option<Password>> {
    caller.confirm(&core.store)?;
    users::present(&core.store, user)?;
    let expires = caller.legacy_to(Some(user)).until;
    let password = Password { user: user.into(), set: core.now, set_by: caller.user.clone(), expires };
    match &hash {
        Some(hash) => core.store.put_password(&password, hash),
        None => core.store.remove_password(user),
    }?;
    let logins = core.store.logins_of(user, core.now)?;
    let mut others = logins.iter().filter(|login| caller.token.as_ref().is_none_or(|own| own.id != login.id));
    others.try_for_each(|login| core.store.revoke_token(&login.id))?;
    let outcome = if hash.is_some() { "set" } else { "removed" };
    audit::note(core, caller, "password", format!("{user}: {outcome}"))?;
    Ok(hash.map(|_| password))
}
