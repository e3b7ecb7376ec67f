//! Making login links, and turning a link or a password into a session.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use dandori_model::access::Issued;
use dandori_model::logins::{
    LINK_LIFE, LONGEST_LINK_LIFE, NewLink, NewSession, SESSION_LIFE, SESSIONS, Session,
};
use dandori_model::{Invalid, check_word};
use dandori_store::{Bearer, Cluster, Descent, Digest, TokenRecord};

use super::{BODY, Refusal};
use crate::api::extract::Body;
use crate::api::users::{self, Terms};
use crate::api::{App, Caller};
use crate::audit::{self, Witness};
use crate::driver::{Core, now};
use crate::failure::{Failure, Result};
use crate::secrets::{self, Kind};
use crate::shared::Shared;

/// Makes a login link for the caller, or as an admin for anyone. A browser opens `/login/SECRET`.
#[utoipa::path(post, path = "/v1/links", request_body = NewLink, responses((status = OK, body = Issued)))]
pub async fn create_link(
    State(shared): App,
    caller: Caller,
    Body(new): Body<NewLink>,
) -> Result<Json<Issued>> {
    let user = new.user.unwrap_or_else(|| caller.user.clone());
    users::may_manage(&caller, Some(&user))?;
    let life = new.valid_for.unwrap_or(LINK_LIFE);
    if life > if caller.is_admin { LONGEST_LINK_LIFE } else { LINK_LIFE } {
        let why =
            format!("a link is valid for at most {LINK_LIFE}, or {LONGEST_LINK_LIFE} if an admin makes it");
        return Err(Invalid(why).into());
    }
    let cluster = shared.cluster.clone();
    let created = users::change(&shared, move |core| {
        caller.confirm(&core.store)?;
        let terms = Terms {
            bearer: Bearer::Link(users::present(&core.store, &user)?.name),
            name: None,
            created_by: caller.user.clone(),
            asked: Some(core.now + life),
            descent: caller.legacy_to(Some(&user)),
        };
        let (secret, record) = add(core, &cluster, terms)?;
        let token = users::view(record, &caller);
        audit::note(core, &caller, "web", users::describe(&token))?;
        Ok((secret, token))
    });
    let (secret, token) = created.await?;
    Ok(Json(Issued { secret, token, server: users::reach(&shared) }))
}

/// Logs in, with a login link or a password. It takes no token.
#[utoipa::path(post, path = "/v1/sessions", security(()), request_body = NewSession, responses(
    (status = OK, body = Session),
    (status = TOO_MANY_REQUESTS, description = "Too many wrong passwords. `Retry-After` has the seconds to wait."),
))]
pub async fn create_session(
    State(shared): App,
    parts: Parts,
    Body(new): Body<NewSession, BODY>,
) -> std::result::Result<Json<Session>, Refusal> {
    let (NewSession { link, user, password, name }, witness) = (new, shared.witness(&parts));
    name.as_deref().map(check_word).transpose()?;
    Ok(Json(match (link, user, password) {
        (Some(link), None, None) => by_link(&shared, &witness, &link, name).await?,
        (None, Some(user), Some(password)) => by_password(&shared, &witness, user, password, name).await?,
        _ => return Err(Invalid("give either `link`, or `user` and `password`".into()).into()),
    }))
}

async fn by_link(shared: &Shared, witness: &Witness, link: &str, name: Option<String>) -> Result<Session> {
    if secrets::kind_of(&shared.cluster, link) != Some(Kind::Link) {
        witness.refusal(None, None, "the login link is not this server's");
        return Err(unauthorized("this login link is not whole, or is for another server; copy all of it"));
    }
    let (digest, cluster) = (Digest::of(link), shared.cluster.clone());
    let redeem = move |core: &mut Core| {
        let link = core.store.token(digest)?.filter(|link| link.expires.is_some_and(|at| at >= core.now));
        let Some(TokenRecord { id, bearer: Bearer::Link(user), created_by, descent, .. }) = link else {
            return Ok(None);
        };
        core.store.revoke_token(&id)?;
        open(core, &cluster, user, name, descent, &format!("link {id} from {created_by}")).map(Some)
    };
    // Whoever finds a used link must not be able to keep the engine busy with it.
    let is_live = shared.token(digest)?.is_some_and(|link| link.expires.is_some_and(|at| at >= now()));
    let session = if is_live { users::change(shared, redeem).await? } else { None };
    session.ok_or_else(|| {
        witness.refusal(None, None, &format!("link {} was used, revoked or too old", digest.id()));
        unauthorized("this login link was used already, or has expired; get a new one")
    })
}

async fn by_password(
    shared: &Arc<Shared>,
    witness: &Witness,
    user: String,
    password: String,
    name: Option<String>,
) -> std::result::Result<Session, Refusal> {
    let user = if check_word(&user).is_ok() { user } else { String::new() };
    shared.logins.at_login.take(&user, Instant::now()).map_err(|seconds| {
        witness.refusal(None, None, "too many wrong passwords");
        Refusal::TooSoon { seconds }
    })?;
    let wrong = || unauthorized("the name or the password is wrong");
    let hash = shared.read_now(|reader| Ok(reader.password(&user, now())?))?.map(|(_, hash)| hash);
    if !shared.logins.hasher.is_right(password, hash.clone()).await? {
        // An unknown name is not noted, since it may be a password in the wrong field.
        match hash {
            Some(_) => witness.refusal(Some(&user), None, "a wrong password"),
            None => witness.refusal(None, None, "a name that has no password"),
        }
        return Err(wrong().into());
    }
    shared.logins.at_login.give_back(&user);
    let cluster = shared.cluster.clone();
    let opened = users::change(shared, move |core| {
        let stored = core.store.password(&user, core.now)?;
        let (password, _) = stored.filter(|(_, now)| Some(now) == hash.as_ref()).ok_or_else(wrong)?;
        let descent = Descent { token: None, until: password.expires, is_from_password: true };
        open(core, &cluster, user, name, descent, "the password")
    });
    Ok(opened.await?)
}

fn open(
    core: &mut Core,
    cluster: &Cluster,
    user: String,
    name: Option<String>,
    descent: Descent,
    means: &str,
) -> Result<Session> {
    let (bearer, asked) = (Bearer::Session(user.clone()), core.now + SESSION_LIFE);
    let terms = Terms { bearer, name, created_by: user.clone(), asked: Some(asked), descent };
    let (secret, record) = add(core, cluster, terms)?;
    audit::note_by(core, &user, "login", format!("session {}, with {means}", record.id))?;
    Ok(Session { secret, user, expires: record.expires.unwrap_or(asked) })
}

/// Stores a link or a session, in place of the user's oldest if there is no room.
fn add(core: &Core, cluster: &Cluster, terms: Terms) -> Result<(String, TokenRecord)> {
    let mut others = core.store.tokens_of(&terms.bearer, core.now)?;
    others.sort_by_key(|other| other.created);
    others.iter().rev().skip(SESSIONS - 1).try_for_each(|old| core.store.revoke_token(&old.id))?;
    users::mint(core, cluster, terms)
}

fn unauthorized(why: &str) -> Failure {
    Failure::new(StatusCode::UNAUTHORIZED, why)
}
