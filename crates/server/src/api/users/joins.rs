//! Turning a join token into a node's own.

use axum::http::StatusCode;
use dandori_store::{Bearer, Digest, TokenRecord};

use crate::api::auth::Invitee;
use crate::audit;
use crate::failure::{Failure, Result};
use crate::secrets::{self, Kind};
use crate::shared::Shared;

/// Returns the node's token. A known name brings with it that node's running jobs and its labels, so it takes a
/// join token that was made for that.
pub async fn join(shared: &Shared, invitee: Invitee, name: String) -> Result<String> {
    let secret = secrets::new_token(&shared.cluster, Kind::Node).map_err(super::tokens::no_randomness)?;
    let digest = Digest::of(&secret);
    let joined = super::change(shared, move |core| {
        // One that has never called may be this very machine, which missed the answer.
        let is_taken = core.engine.node_named(&name).map_or(Ok(false), |node| core.store.has_called(node))?;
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
            .join(&name, invitee.users)
            .map_err(|taken| Failure::new(StatusCode::CONFLICT, taken.0))?;
        let place = if is_taken { ", in place of the node of that name" } else { "" };
        audit::note_unsigned(core, "node join", format!("{name}, with join token {}{place}", invitee.token))?;
        let record = TokenRecord {
            id: digest.id(),
            bearer: Bearer::Node(node),
            name: None,
            created: core.now,
            created_by: invitee.invited_by,
            expires: None,
            descent: Default::default(),
        };
        Ok(core.store.put_token(digest, &record)?)
    });
    joined.await.map(|()| secret)
}
