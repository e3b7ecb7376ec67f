//! Turning a join token into a node's own.

use axum::http::StatusCode;
use dandori_model::NodeId;
use dandori_model::wire::Joined;
use dandori_store::{Bearer, Digest, TokenRecord};

use crate::api::auth::Invitee;
use crate::audit;
use crate::driver::Core;
use crate::failure::{Failure, Result};
use crate::secrets::{self, Kind};
use crate::shared::Shared;

pub async fn join(shared: &Shared, invitee: Invitee, name: String) -> Result<Joined> {
    let token = secrets::new_token(&shared.cluster, Kind::Node).map_err(super::tokens::no_randomness)?;
    let digest = Digest::of(&token);
    super::change(shared, move |core| {
        let (node, name) = match &invitee.instance {
            Some((node, tag)) => (*node, Some(admit_instance(core, &invitee, *node, tag)?)),
            None => (admit_machine(core, &invitee, &name)?, None),
        };
        let record = TokenRecord {
            id: digest.id(),
            bearer: Bearer::Node(node),
            name: None,
            created: core.now,
            created_by: invitee.invited_by,
            expires: None,
            descent: Default::default(),
        };
        core.store.put_token(digest, &record)?;
        Ok(Joined { token, name })
    })
    .await
}

/// A known name brings with it that node's running jobs and its labels, so it takes a token that was made for that.
fn admit_machine(core: &mut Core, invitee: &Invitee, name: &str) -> Result<NodeId> {
    // One that has never called may be this very machine, which missed the answer.
    let is_taken = core.engine.node_named(name).map_or(Ok(false), |node| core.store.has_called(node))?;
    if is_taken && !invitee.replace {
        invitee.witness.refusal(
            None,
            None,
            &format!("join token {} asked to be the node {name}", invitee.token),
        );
        return Err(Failure::new(
            StatusCode::CONFLICT,
            format!(
                "there is a node named {name} already; choose another name with --name, or if this machine \
                 takes its place, join with a token from `dandori node token --replace`"
            ),
        ));
    }
    let node = core
        .engine
        .join(name, invitee.users.clone())
        .map_err(|taken| Failure::new(StatusCode::CONFLICT, taken.0))?;
    let place = if is_taken { ", in place of the node of that name" } else { "" };
    audit::note_unsigned(core, "node join", format!("{name}, with join token {}{place}", invitee.token))?;
    Ok(node)
}

/// Uses its token up, and returns its name.
fn admit_instance(core: &mut Core, invitee: &Invitee, node: NodeId, tag: &str) -> Result<String> {
    let is_unused = core.store.token_with_id(&invitee.token)?.is_some();
    let name = core.engine.admit_instance(node, tag).filter(|_| is_unused).ok_or_else(|| {
        Failure::new(
            StatusCode::CONFLICT,
            "this token was for one cloud instance, which has joined or been given up",
        )
    })?;
    core.store.revoke_token(&invitee.token)?;
    audit::note_unsigned(core, "node join", format!("{name}, with join token {}", invitee.token))?;
    Ok(name)
}
