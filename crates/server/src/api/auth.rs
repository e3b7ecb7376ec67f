//! Who is calling. Every route but the login takes one of these three, so none is open.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use dandori_model::access::LoginToken;
use dandori_model::api::Selection;
use dandori_model::{JobId, NodeId, RunId};
use dandori_store::{Bearer, Descent, Digest, JobFilter, JobRecord, Reader, TokenRecord};

use crate::audit::Witness;
use crate::driver::now;
use crate::failure::{Failure, Result};
use crate::secrets::{self, Kind};
use crate::shared::Shared;

/// A user, or a running job that acts as its user.
#[derive(Clone)]
pub struct Caller {
    pub user: String,
    /// The Unix account that the user's jobs run as.
    pub account: String,
    pub is_admin: bool,
    pub job: Option<JobId>,
    pub run: Option<RunId>,
    /// Of that run. Zero outside an array.
    pub task: u32,
    /// A job's token has no record.
    pub token: Option<Arc<TokenRecord>>,
    witness: Witness,
}

pub struct NodeCaller(pub NodeId);

pub struct Invitee {
    /// The node may run only these users' jobs.
    pub users: Option<BTreeSet<String>>,
    /// It may take the place of a known node.
    pub replace: bool,
    /// The node and the tag of the cloud instance that the token was made for.
    pub instance: Option<(NodeId, String)>,
    /// The id of the join token.
    pub token: String,
    pub invited_by: String,
    pub witness: Witness,
}

impl Caller {
    /// Another user's job is only a line in the queue. The audit log gets a refusal, and an admin's use of one.
    pub fn may_use(&self, job: &JobRecord) -> Result<()> {
        self.may_watch(job)?;
        if job.user != self.user {
            self.note_read(&format!("job {} of {}", job.id, job.user));
        }
        Ok(())
    }

    /// As [`Self::may_use`], where an admin's use shows nothing private or is noted otherwise.
    pub fn may_watch(&self, job: &JobRecord) -> Result<()> {
        if self.sees_all_of(job) {
            return Ok(());
        }
        Err(self.refuse(&format!("job {} belongs to {}; ask them, or an admin", job.id, job.user)))
    }

    pub fn sees_all_of(&self, job: &JobRecord) -> bool {
        self.is_admin || job.user == self.user
    }

    pub fn must_be_admin(&self) -> Result<()> {
        let why = if self.job.is_some() { "this is a job's token" } else { "this token is not an admin's" };
        self.is_admin
            .then_some(())
            .ok_or_else(|| self.refuse(&format!("only an admin may do that, and {why}")))
    }

    /// A 403, which goes into the audit log too.
    pub fn refuse(&self, why: &str) -> Failure {
        self.witness.refusal(Some(&self.user), self.job, why);
        Failure::new(StatusCode::FORBIDDEN, why)
    }

    /// Tells the audit log that an admin has read what is another's.
    pub fn note_read(&self, what: &str) {
        self.witness.read(&self.user, what);
    }

    /// For a change that outlives its request, whose body may have been on its way for any length of time.
    pub fn confirm(&self, store: &Reader) -> Result<()> {
        let user = store.user(&self.user)?.filter(|user| user.removed.is_none());
        let is_same = user.is_some_and(|user| user.account == self.account && (user.admin || !self.is_admin));
        let is_valid =
            self.token.as_ref().map_or(Ok(true), |it| store.token_with_id(&it.id).map(|it| it.is_some()))?;
        if is_same && is_valid {
            return Ok(());
        }
        Err(unauthorized("the token or its user was changed during the request; try again"))
    }

    /// What binds a token, link or password that the caller gets for this user. Or a token that expires would be
    /// as good as one that does not.
    pub fn legacy_to(&self, user: Option<&str>) -> Descent {
        let own = self.token.as_ref().filter(|_| user == Some(&self.user));
        own.map(|token| token.legacy()).unwrap_or_default()
    }

    /// The caller's own jobs among a selection that names no ids.
    pub fn filter(&self, select: &Selection) -> JobFilter {
        JobFilter {
            user: Some(self.user.clone()),
            name: select.name.clone(),
            states: select.states.clone(),
            ..JobFilter::default()
        }
    }

    async fn of_run(shared: &Shared, run: RunId, witness: Witness) -> Result<Self> {
        let found = shared.driver.look(move |core| {
            core.engine.run(run).map(|(job, task, _)| (job.id, task, job.user.clone(), job.account.clone()))
        });
        let Some((job, task, user, account)) = found.await? else {
            return Err(unauthorized("this token was a job's, and ended with it; unset DANDORI_TOKEN"));
        };
        // Such a job is being cancelled, which takes as long as its node stays silent.
        if !shared.user(&user)?.is_some_and(|user| user.removed.is_none() && user.account == account) {
            return Err(unauthorized(
                "this token is a job's, whose user was removed or given another account",
            ));
        }
        Ok(Self {
            user,
            account,
            is_admin: false,
            job: Some(job),
            run: Some(run),
            task,
            token: None,
            witness,
        })
    }
}

fn unauthorized(message: impl Into<String>) -> Failure {
    Failure::new(StatusCode::UNAUTHORIZED, message)
}

fn token(parts: &Parts) -> Result<&str> {
    let header =
        parts.headers.get(header::AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_once(' '));
    let token =
        header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    token.map(LoginToken::secret_of).ok_or_else(|| {
        unauthorized("the request has no token; set DANDORI_TOKEN, or send `Authorization: Bearer TOKEN`")
    })
}

/// The record of a token that is in force, of whatever kind. `wanted` only chooses the words for a stranger.
fn in_force(parts: &Parts, shared: &Shared, wanted: Kind) -> Result<Arc<TokenRecord>> {
    let token = token(parts)?;
    let refuse = |user: Option<&str>, noted: String, told: String| {
        shared.witness(parts).refusal(user, None, &noted);
        Err(unauthorized(told))
    };
    let Some(kind) = secrets::kind_of(&shared.cluster, token) else {
        let told = match wanted {
            Kind::User | Kind::Session | Kind::Link => {
                "the server knows no user by this token; check DANDORI_TOKEN and DANDORI_URL".into()
            }
            Kind::Node => format!("the server knows no node by this token; {}", renewal(wanted)),
            Kind::Join => format!("this join token is not this server's; {}", renewal(wanted)),
        };
        return refuse(None, "the token is not this server's".into(), told);
    };
    let (digest, noun, renewal) = (Digest::of(token), kind.noun(), renewal(kind));
    let Some(record) = shared.token(digest)? else {
        let noted = format!("{noun} {} was revoked", digest.id());
        return refuse(None, noted, format!("this {noun} was revoked, or expired long ago; {renewal}"));
    };
    if let Some(expired) = record.expires.filter(|&expires| expires < now()) {
        let user = record.bearer.user();
        let noted = format!("{noun} {} has expired", record.id);
        return refuse(
            user,
            noted,
            format!("this {noun} has expired (at {expired}, by the server's clock); {renewal}"),
        );
    }
    Ok(record)
}

fn renewal(kind: Kind) -> &'static str {
    match kind {
        Kind::User => "an admin makes a new one with `dandori token create --user NAME`",
        Kind::Session | Kind::Link => "log in again, or get a new link with `dandori web`",
        Kind::Node => "join again with a new `dandori node token`",
        Kind::Join => "get a new one with `dandori node token`",
    }
}

/// A 403, by which an agent tells that its token is still in force.
fn wrong_kind(wanted: &str) -> Failure {
    Failure::new(StatusCode::FORBIDDEN, format!("this takes {wanted}, and the token is of another kind"))
}

impl FromRequestParts<Arc<Shared>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self> {
        let witness = shared.witness(parts);
        if let Some(run) = secrets::run_of_token(&shared.cluster, token(parts)?) {
            return Self::of_run(shared, run, witness).await;
        }
        let record = in_force(parts, shared, Kind::User)?;
        let (Bearer::User(name) | Bearer::Session(name)) = &record.bearer else {
            return Err(wrong_kind("a user's token"));
        };
        let user = shared.user(name)?.filter(|user| user.removed.is_none());
        let user = user.ok_or_else(|| unauthorized("this token's user was removed; ask an admin"))?;
        Ok(Self {
            user: user.name.clone(),
            account: user.account.clone(),
            is_admin: user.admin,
            job: None,
            run: None,
            task: 0,
            token: Some(record),
            witness,
        })
    }
}

impl FromRequestParts<Arc<Shared>> for NodeCaller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self> {
        match in_force(parts, shared, Kind::Node)?.bearer {
            Bearer::Node(node) => Ok(Self(node)),
            _ => Err(wrong_kind("a node's token")),
        }
    }
}

impl FromRequestParts<Arc<Shared>> for Invitee {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self> {
        let record = in_force(parts, shared, Kind::Join)?;
        let (users, replace, instance) = match record.bearer.clone() {
            Bearer::Invitee { users, replace } => (users, replace, None),
            Bearer::Instance { node, tag } => (None, false, Some((node, tag))),
            _ => return Err(wrong_kind("a join token")),
        };
        let (token, invited_by) = (record.id.clone(), record.created_by.clone());
        Ok(Self { users, replace, instance, token, invited_by, witness: shared.witness(parts) })
    }
}
