//! Making, listing and revoking tokens.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::access::{Issued, NewToken, Reach, TOKENS, Token, TokenKind, TokenQuery};
use dandori_model::{Invalid, Moment, Span, check_word, limits};
use dandori_store::{Bearer, Cluster, Descent, Digest, TokenRecord};

use super::people::present;
use crate::api::extract::{Body, Path, Query};
use crate::api::{App, Caller};
use crate::audit;
use crate::driver::{Core, now};
use crate::failure::{Failure, Result};
use crate::secrets::{self, Kind};
use crate::shared::Shared;

/// Unexpired tokens, sessions and login links, oldest first, without their secrets.
#[utoipa::path(get, path = "/v1/tokens", params(TokenQuery), responses((status = OK, body = Vec<Token>)))]
pub async fn list_tokens(
    State(shared): App,
    caller: Caller,
    Query(query): Query<TokenQuery>,
) -> Result<Json<Vec<Token>>> {
    let user = query.user.or_else(|| (!caller.is_admin).then(|| caller.user.clone()));
    may_manage(&caller, user.as_deref())?;
    let records = shared.read(move |reader| match user {
        Some(user) => {
            let tokens = reader.tokens_of(&Bearer::User(present(reader, &user)?.name), now())?;
            Ok([tokens, reader.logins_of(&user, now())?].concat())
        }
        None => Ok(reader.tokens(now())?),
    });
    let mut records = records.await?;
    records.sort_by_key(|record| record.created);
    Ok(Json(records.into_iter().map(|record| view(record, &caller)).collect()))
}

/// Makes a token for the caller, or as an admin for anyone. A job's token can make none.
#[utoipa::path(post, path = "/v1/tokens", request_body = NewToken, responses((status = OK, body = Issued)))]
pub async fn create_token(
    State(shared): App,
    caller: Caller,
    Body(new): Body<NewToken>,
) -> Result<Json<Issued>> {
    let user = new.user.unwrap_or_else(|| caller.user.clone());
    may_manage(&caller, Some(&user))?;
    new.name.as_deref().map(check_word).transpose()?;
    let cluster = shared.cluster.clone();
    let created = shared.driver.change(move |core| {
        let bearer = Bearer::User(present(&core.store, &user)?.name);
        let (secret, token) = issue(core, &cluster, &caller, bearer, new.name, new.valid_for)?;
        audit::note(core, &caller, "token create", describe(&token))?;
        Ok((secret, token))
    });
    let (secret, token) = created.await?;
    Ok(Json(Issued { secret, token, server: reach(&shared) }))
}

/// Revokes one of the caller's tokens, or as an admin anyone's or a join token. The sessions and links that came
/// from it end too.
#[utoipa::path(delete, path = "/v1/tokens/{id}", params(("id" = String, Path)), responses((status = OK, body = Token)))]
pub async fn revoke_token(State(shared): App, caller: Caller, Path(id): Path<String>) -> Result<Json<Token>> {
    may_manage(&caller, Some(&caller.user))?;
    // Not repeated in the answer, since it may be the token itself.
    let unknown =
        || Failure::new(StatusCode::NOT_FOUND, "no token has this id; `dandori token list` shows the ids");
    if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(unknown());
    }
    let revoked = super::change(&shared, move |core| {
        let record =
            core.store.token_with_id(&id)?.filter(|record| !matches!(record.bearer, Bearer::Node(_)));
        let token = view(record.ok_or_else(unknown)?, &caller);
        may_manage(&caller, token.user.as_deref())?;
        core.store.revoke_token(&id)?;
        if let Some(user) = &token.user {
            let logins = core.store.logins_of(user, core.now)?;
            let mut heirs = logins.iter().filter(|login| login.descent.token.as_ref() == Some(&id));
            heirs.try_for_each(|login| core.store.revoke_token(&login.id))?;
        }
        audit::note(core, &caller, "token revoke", describe(&token))?;
        Ok(token)
    });
    revoked.await.map(Json)
}

/// `None` is for tokens that are not one user's.
pub fn may_manage(caller: &Caller, user: Option<&str>) -> Result<()> {
    if caller.job.is_some() {
        return Err(caller
            .refuse("a job's token cannot make, list or revoke tokens, links or passwords; use your own"));
    }
    if user == Some(&caller.user) { Ok(()) } else { caller.must_be_admin() }
}

/// Stores a new token, and returns its secret. It writes nothing if it refuses.
pub fn issue(
    core: &Core,
    cluster: &Cluster,
    caller: &Caller,
    bearer: Bearer,
    name: Option<String>,
    valid_for: Option<Span>,
) -> Result<(String, Token)> {
    caller.confirm(&core.store)?;
    if core.store.tokens_of(&bearer, core.now)?.len() >= TOKENS {
        let message =
            format!("there are {TOKENS} such tokens already; free some with `dandori token revoke`");
        return Err(Invalid(message).into());
    }
    let asked = valid_for.map(|span| core.now + span.min(limits::SPAN));
    let descent = Descent { token: None, ..caller.legacy_to(bearer.user()) };
    let terms = Terms { bearer, name, created_by: caller.user.clone(), asked, descent };
    let (secret, record) = mint(core, cluster, terms)?;
    Ok((secret, view(record, caller)))
}

pub struct Terms {
    pub bearer: Bearer,
    pub name: Option<String>,
    pub created_by: String,
    /// When it expires, unless its descent allows less.
    pub asked: Option<Moment>,
    pub descent: Descent,
}

/// As [`issue`], with no questions asked.
pub fn mint(core: &Core, cluster: &Cluster, terms: Terms) -> Result<(String, TokenRecord)> {
    let Terms { bearer, name, created_by, asked, descent } = terms;
    let secret = secrets::new_token(cluster, Kind::of(&bearer)).map_err(no_randomness)?;
    let (digest, expires) = (Digest::of(&secret), asked.into_iter().chain(descent.until).min());
    let record =
        TokenRecord { id: digest.id(), bearer, name, created: core.now, created_by, expires, descent };
    core.store.put_token(digest, &record)?;
    Ok((secret, record))
}

pub fn no_randomness(error: std::io::Error) -> Failure {
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
}

pub fn reach(shared: &Shared) -> Reach {
    let certificate = shared.certificate.as_ref();
    Reach {
        listen: shared.address.to_string(),
        urls: shared.urls.clone(),
        pin: certificate.filter(|it| !it.is_sites).map(|it| it.pin),
        certified_name: certificate.filter(|it| it.is_sites).and_then(|it| it.name.clone()),
    }
}

pub fn view(record: TokenRecord, caller: &Caller) -> Token {
    let (kind, user, users, replace) = match record.bearer {
        Bearer::User(user) => (TokenKind::User, Some(user), None, false),
        Bearer::Session(user) => (TokenKind::Session, Some(user), None, false),
        Bearer::Link(user) => (TokenKind::Link, Some(user), None, false),
        Bearer::Invitee { users, replace } => (TokenKind::Join, None, users, replace),
        Bearer::Node(_) | Bearer::Instance { .. } => (TokenKind::Join, None, None, false),
    };
    Token {
        is_current: caller.token.as_ref().is_some_and(|token| token.id == record.id),
        id: record.id,
        kind,
        user,
        name: record.name,
        created: record.created,
        created_by: record.created_by,
        expires: record.expires,
        users,
        replace,
    }
}

pub fn describe(token: &Token) -> String {
    let until = token.expires.map(|expires| format!(", until {expires}")).unwrap_or_default();
    match &token.user {
        Some(user) if token.kind == TokenKind::User => format!("token {} of {user}{until}", token.id),
        Some(user) => format!("{} {} of {user}{until}", token.kind, token.id),
        None => format!("join token {}{until}", token.id),
    }
}
