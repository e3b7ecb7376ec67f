//! How much a workspace may hold. The commit that adds something checks that; claims only refuse sooner, so that
//! uploads which cannot all fit do not fill the disk meanwhile.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::workspace::{Quota, QuotaChange, UPLOADS};
use dandori_model::{Invalid, Size, limits};

use crate::api::extract::{Body, Path};
use crate::api::{App, Caller};
use crate::audit;
use crate::failure::{Failure, Result};

/// What does not grow is allowed even over the quota, which may have been lowered.
pub fn check(quota: &Quota, size: Size, entries: u64) -> Result<()> {
    let why = if size > quota.quota - quota.used {
        format!(
            "that needs {size}, and your workspace has {} left of its quota of {}",
            quota.quota - quota.used,
            quota.quota
        )
    } else if entries > quota.most_entries().saturating_sub(quota.entries) {
        format!("the quota of your workspace allows at most {} files and folders", quota.most_entries())
    } else {
        return Ok(());
    };
    Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, why + "; delete something, or ask an admin for more"))
}

/// For each user, how many uploads are under way and how much they will add.
#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<HashMap<String, (usize, Size)>>>);

pub struct Claim {
    claims: Claims,
    user: String,
    size: Size,
}

impl Claims {
    pub fn begin(&self, user: &str) -> Result<Claim> {
        self.of(user, |(uploads, _)| {
            if *uploads == UPLOADS {
                let message = format!("you have {UPLOADS} uploads under way; try again when one has ended");
                return Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, message));
            }
            *uploads += 1;
            Ok(Claim { claims: self.clone(), user: user.into(), size: Size::ZERO })
        })
    }

    fn of<T>(&self, user: &str, change: impl FnOnce(&mut (usize, Size)) -> T) -> T {
        change(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(user.into()).or_default())
    }
}

impl Claim {
    pub fn raise(&mut self, quota: Quota, size: Size, entries: u64) -> Result<()> {
        self.claims.of(&self.user, |(_, claimed)| -> Result<()> {
            let others = *claimed - self.size;
            check(&Quota { used: quota.used + others, ..quota }, size, entries)?;
            *claimed = others + size;
            Ok(())
        })?;
        self.size = size;
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.claims
            .of(&self.user, |(uploads, claimed)| (*uploads, *claimed) = (*uploads - 1, *claimed - self.size));
    }
}

/// How full the caller's workspace is.
#[utoipa::path(get, path = "/v1/workspace/quota", operation_id = "get_quota", responses((status = OK, body = Quota)))]
pub async fn own(State(shared): App, caller: Caller) -> Result<Json<Quota>> {
    shared.read_now(|reader| Ok(Json(reader.quota(&caller.user, shared.settings.workspace_quota)?)))
}

/// How full each user's workspace is. For admins.
#[utoipa::path(get, path = "/v1/workspace/quotas", operation_id = "list_quotas", responses((status = OK, body = Vec<Quota>)))]
pub async fn all(State(shared): App, caller: Caller) -> Result<Json<Vec<Quota>>> {
    caller.must_be_admin()?;
    let usual = shared.settings.workspace_quota;
    let quotas = shared.read(move |reader| {
        let users = reader.users()?.into_iter().filter(|user| user.removed.is_none());
        users.map(|user| Ok(reader.quota(&user.name, usual)?)).collect()
    });
    quotas.await.map(Json)
}

/// Sets a user's quota. Nothing is deleted if they hold more. For admins.
#[utoipa::path(put, path = "/v1/workspace/quotas/{name}", operation_id = "set_quota", params(("name" = String, Path)), request_body = QuotaChange, responses((status = OK, body = Quota)))]
pub async fn set(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(QuotaChange { quota }): Body<QuotaChange>,
) -> Result<Json<Quota>> {
    caller.must_be_admin()?;
    if quota.is_some_and(|quota| quota > limits::MEMORY) {
        return Err(Invalid(format!("a quota is at most {}", limits::MEMORY)).into());
    }
    let usual = shared.settings.workspace_quota;
    let changed = shared.driver.change(move |core| {
        caller.confirm(&core.store)?;
        if core.store.user(&name)?.is_none() {
            let message =
                format!("there is no user {name:?}; `dandori user list` shows those that there are");
            return Err(Failure::new(StatusCode::NOT_FOUND, message));
        }
        core.store.set_quota(&name, quota)?;
        let amount = quota.map_or("the site's".into(), |quota| quota.to_string());
        audit::note(core, &caller, "workspace quota", format!("{name}: {amount}"))?;
        Ok(core.store.quota(&name, usual)?)
    });
    changed.await.map(Json)
}
