//! Adding, changing and removing users.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::access::{ChangedUser, Issued, NewUser, RemovalQuery, USERS, User, UserChange};
use dandori_model::{Invalid, JobId, check_word, counted};
use dandori_store::{Bearer, JobFilter, Reader, Scan};

use super::tokens::{issue, reach};
use crate::api::extract::{Body, Path, Query};
use crate::api::{App, Caller};
use crate::audit;
use crate::driver::Core;
use crate::engine::Control;
use crate::failure::{Failure, Result};

/// Every user, removed ones too. For admins.
#[utoipa::path(get, path = "/v1/users", responses((status = OK, body = Vec<User>)))]
pub async fn list_users(State(shared): App, caller: Caller) -> Result<Json<Vec<User>>> {
    caller.must_be_admin()?;
    shared.read(|reader| Ok(Json(reader.users()?))).await
}

/// Adds a user, and makes their first token. For admins.
#[utoipa::path(post, path = "/v1/users", request_body = NewUser, responses((status = OK, body = Issued)))]
pub async fn add_user(State(shared): App, caller: Caller, Body(new): Body<NewUser>) -> Result<Json<Issued>> {
    caller.must_be_admin()?;
    new.check()?;
    let cluster = shared.cluster.clone();
    let added = super::change(&shared, move |core| {
        let user = to_add(core, &new)?;
        let (secret, token) = issue(core, &cluster, &caller, Bearer::User(new.name), None, new.valid_for)?;
        core.store.put_user(&user)?;
        let restored = if new.restore { ", restored" } else { "" };
        audit::note(core, &caller, "user add", format!("{}{restored}; token {}", describe(&user), token.id))?;
        Ok((secret, token))
    });
    let (secret, token) = added.await?;
    Ok(Json(Issued { secret, token, server: reach(&shared) }))
}

fn to_add(core: &Core, new: &NewUser) -> Result<User> {
    let name = &new.name;
    let (account, added) = match (core.store.user(name)?, new.restore) {
        (None, false) if core.store.count_users()? >= USERS => {
            return Err(Invalid(format!("a server has at most {USERS} users")).into());
        }
        (None, false) => (name.clone(), core.now),
        (None, true) => return Err(unknown(name)),
        (Some(User { removed: None, .. }), _) => {
            return Err(conflict(format!(
                "there is a user {name} already; `dandori token create --user {name}` makes them a new token"
            )));
        }
        (Some(_), false) => {
            return Err(conflict(format!(
                "{name} is a removed user, whose jobs and history go with the name; for the same person add \
                 --restore, and for another choose another name (with --account, if need be)"
            )));
        }
        (Some(removed), true) => (removed.account, removed.added),
    };
    let account = new.account.clone().unwrap_or(account);
    Ok(User { name: name.clone(), account, admin: new.admin, added, removed: None })
}

/// Changes a user's account or role. For admins.
#[utoipa::path(put, path = "/v1/users/{name}", params(("name" = String, Path)), request_body = UserChange, responses((status = OK, body = ChangedUser)))]
pub async fn change_user(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(change): Body<UserChange>,
) -> Result<Json<ChangedUser>> {
    caller.must_be_admin()?;
    change.account.as_deref().map(User::check_account).transpose()?;
    let changed = super::change(&shared, move |core| {
        caller.confirm(&core.store)?;
        let before = present(&core.store, &name)?;
        let user = User {
            account: change.account.unwrap_or_else(|| before.account.clone()),
            admin: change.admin.unwrap_or(before.admin),
            ..before.clone()
        };
        if !user.admin {
            keep_an_admin(core, &before)?;
        }
        let is_moved = user.account != before.account;
        let cancelled = if is_moved { cancel_jobs(core, &before, change.cancel_jobs)? } else { Vec::new() };
        if before.admin && !user.admin {
            revoke_invitations(core, &before)?;
        }
        core.store.put_user(&user)?;
        let detail = format!("{}; was {}{}", describe(&user), standing(&before), casualties(&cancelled));
        audit::note(core, &caller, "user set", detail)?;
        Ok(ChangedUser { user, cancelled })
    });
    changed.await.map(Json)
}

/// Removes a user, with their tokens, sessions and password, and the join tokens that they made. For admins.
#[utoipa::path(delete, path = "/v1/users/{name}", params(("name" = String, Path), RemovalQuery), responses((status = OK, body = ChangedUser)))]
pub async fn remove_user(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Query(query): Query<RemovalQuery>,
) -> Result<Json<ChangedUser>> {
    caller.must_be_admin()?;
    let removed = super::change(&shared, move |core| {
        caller.confirm(&core.store)?;
        let before = present(&core.store, &name)?;
        keep_an_admin(core, &before)?;
        let cancelled = cancel_jobs(core, &before, query.cancel_jobs)?;
        revoke_invitations(core, &before)?;
        Bearer::all_for(&name).iter().try_for_each(|bearer| core.store.revoke_tokens_of(bearer))?;
        core.store.remove_password(&name)?;
        audit::note(core, &caller, "user remove", describe(&before) + &casualties(&cancelled))?;
        let user = User { admin: false, removed: Some(core.now), ..before };
        core.store.put_user(&user)?;
        Ok(ChangedUser { user, cancelled })
    });
    removed.await.map(Json)
}

pub fn present(reader: &Reader, name: &str) -> Result<User> {
    check_word(name)?;
    reader.user(name)?.filter(|user| user.removed.is_none()).ok_or_else(|| unknown(name))
}

fn keep_an_admin(core: &Core, leaving: &User) -> Result<()> {
    if leaving.admin && !core.store.users()?.iter().any(|user| user.admin && user.name != leaving.name) {
        return Err(conflict(format!(
            "{} is the last admin; first make another with `dandori user set NAME --admin`",
            leaving.name
        )));
    }
    Ok(())
}

/// A node is sent other users' jobs, so one who is no longer an admin must not be able to add one.
fn revoke_invitations(core: &Core, maker: &User) -> Result<()> {
    let invitations = core.store.tokens_of(&Bearer::Invitee { users: None, replace: false }, core.now)?;
    let mut theirs = invitations.iter().filter(|token| token.created_by == maker.name);
    Ok(theirs.try_for_each(|token| core.store.revoke_token(&token.id))?)
}

/// They would go on as an account that is no longer the user's.
fn cancel_jobs(core: &mut Core, user: &User, is_allowed: bool) -> Result<Vec<JobId>> {
    core.flush()?;
    let filter = JobFilter { user: Some(user.name.clone()), only_unfinished: true, ..JobFilter::default() };
    let jobs = core.store.job_ids(&filter, Scan::ALL)?;
    if !jobs.is_empty() && !is_allowed {
        return Err(conflict(format!(
            "{} has {}, for the account {}; wait until there are none, or add --cancel-jobs",
            user.name,
            counted(jobs.len() as u64, "unfinished job"),
            user.account
        )));
    }
    for &job in &jobs {
        // It is declined only for one that is being cancelled already.
        let _ = core.engine.control(core.now, job.into(), Control::Cancel);
    }
    Ok(jobs)
}

fn describe(user: &User) -> String {
    format!("{}: {}", user.name, standing(user))
}

fn standing(user: &User) -> String {
    format!("account {}{}", user.account, if user.admin { ", admin" } else { "" })
}

fn casualties(cancelled: &[JobId]) -> String {
    match cancelled.len() as u64 {
        0 => String::new(),
        count => format!("; {} cancelled", counted(count, "job")),
    }
}

fn unknown(name: &str) -> Failure {
    let message = format!("there is no user {name}; `dandori user list` lists those that there are");
    Failure::new(StatusCode::NOT_FOUND, message)
}

fn conflict(message: String) -> Failure {
    Failure::new(StatusCode::CONFLICT, message)
}
