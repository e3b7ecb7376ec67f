//! The server and its nodes.

use axum::Json;
use axum::extract::State;
use dandori_model::api::{Invitation, InvitationRequest, Status};
use dandori_model::{Invalid, Node, VERSION, check_word, limits};
use dandori_store::Bearer;

use super::extract::Body;
use super::users::{issue, present, reach};
use super::{App, Caller};
use crate::audit;
use crate::failure::Result;

/// The server's version and load.
#[utoipa::path(get, path = "/v1/status", responses((status = OK, body = Status)))]
pub async fn status(State(shared): App, caller: Caller) -> Result<Json<Status>> {
    let seen =
        shared.driver.look(|core| (core.engine.headcount(), core.engine.summary(), core.trouble.clone()));
    let (headcount, summary, trouble) = seen.await?;
    Ok(Json(Status {
        version: VERSION.into(),
        cluster: shared.cluster.id.clone(),
        user: caller.user,
        admin: caller.is_admin,
        started: shared.started,
        nodes: headcount.nodes,
        nodes_up: headcount.up,
        cpus: headcount.cpus,
        cpus_reserved: headcount.cpus_reserved,
        unfinished_jobs: summary.jobs,
        tasks: summary.tasks,
        trouble: trouble.map(|failure| failure.message),
    }))
}

/// Every node that has joined.
#[utoipa::path(get, path = "/v1/nodes", responses((status = OK, body = Vec<Node>)))]
pub async fn nodes(State(shared): App, _: Caller) -> Result<Json<Vec<Node>>> {
    shared.driver.look(|core| Json(core.engine.nodes())).await
}

/// Makes the secret of a join token. For admins.
#[utoipa::path(post, path = "/v1/invitations", request_body = InvitationRequest, responses((status = OK, body = Invitation)))]
pub async fn invite(
    State(shared): App,
    caller: Caller,
    Body(request): Body<InvitationRequest>,
) -> Result<Json<Invitation>> {
    caller.must_be_admin()?;
    let InvitationRequest { valid_for, users, replace } = request;
    if let Some(users) = &users {
        if !(1..=limits::MEMBERS).contains(&users.len()) {
            return Err(
                Invalid(format!("a node serves from 1 to {} named users, or all", limits::MEMBERS)).into()
            );
        }
        users.iter().try_for_each(|user| check_word(user))?;
    }
    let cluster = shared.cluster.clone();
    let issued = shared.driver.change(move |core| {
        let mut terms = if replace { ", which may replace a node".into() } else { String::new() };
        for (place, user) in users.iter().flatten().enumerate() {
            present(&core.store, user)?;
            terms += &format!("{}{user}", if place == 0 { ", to serve " } else { "," });
        }
        let (secret, token) =
            issue(core, &cluster, &caller, Bearer::Invitee { users, replace }, None, Some(valid_for))?;
        let expires = token.expires.unwrap_or(core.now);
        audit::note(core, &caller, "node token", format!("join token {}, until {expires}{terms}", token.id))?;
        Ok((secret, token.id, expires))
    });
    let (secret, id, expires) = issued.await?;
    Ok(Json(Invitation { cluster: shared.cluster.id.clone(), id, secret, expires, server: reach(&shared) }))
}
