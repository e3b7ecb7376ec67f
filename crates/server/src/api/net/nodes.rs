//! What agents ask about peers and replicas. A node gets only the data sets that it has been told to keep.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Json};
use dandori_model::NodeId;
use dandori_model::check_in::{Briefing, CheckIn, LostPieces};
use dandori_model::files::{ContentsQuery, Hash, Manifest, Piece};
use dandori_model::net::{OverlayKey, Roster};
use dandori_store::Reader;

use crate::api::App;
use crate::api::auth::NodeCaller;
use crate::api::drain::Unread;
use crate::api::extract::{AgentBody, Path, Query};
use crate::api::files::download::{send_contents, send_manifest};
use crate::api::files::upload::take_piece;
use crate::engine::Introduction;
use crate::failure::{Failure, Result};
use crate::shared::Shared;

/// That one briefing asks back, of each data set.
const LOST_PIECES: usize = 1000;

/// For nodes: how peers reach this one and what it keeps go up, and its peers and the replicas to keep come down.
#[utoipa::path(post, path = "/v1/agent/check-in", request_body = CheckIn, responses((status = OK, body = Briefing)))]
pub async fn check_in(
    State(shared): App,
    NodeCaller(node): NodeCaller,
    AgentBody(said): AgentBody<CheckIn>,
) -> Result<Json<Briefing>> {
    said.check()?;
    let held = said.replicas.clone();
    let introduced = shared.driver.change(move |core| Ok(core.engine.check_in(node, said))).await?;
    let Introduction { is_alone, peers, key_number, labels, replicas, suspected } =
        introduced.ok_or_else(|| Failure::new(StatusCode::UNAUTHORIZED, "this node was removed"))?;
    let held = Vec::from_iter(held.intersection(&replicas).copied());
    let lost =
        if held.is_empty() { Vec::new() } else { shared.read(move |reader| lost(reader, &held)).await? };
    let secret = [&shared.cluster.signing_key[..], &key_number.to_le_bytes()].concat();
    Ok(Json(Briefing {
        is_alone,
        is_local: shared.address.ip().is_loopback() && shared.urls.is_empty(),
        roster: Roster { key: OverlayKey(blake3::derive_key("dandori overlay 1", &secret)), peers },
        grant_key: shared.swarms.key(),
        labels,
        replicas,
        lost,
        suspected,
    }))
}

fn lost(reader: &Reader, held: &[Hash]) -> Result<Vec<LostPieces>> {
    let mut lost = Vec::new();
    for (owner, version) in
        reader.damaged_manifests()?.into_iter().filter(|(_, version)| held.contains(version))
    {
        let mut pieces = Vec::new();
        for place in reader.missing_pieces(&owner, version)?.into_iter().take(LOST_PIECES) {
            pieces.extend(reader.pieces(&owner, version, place, 1)?.iter().map(|piece| piece.hash));
        }
        lost.push(LostPieces { version, pieces });
    }
    Ok(lost)
}

/// The name and the owner of a data set that the node is to keep. Several users may have these contents, and not all
/// of them whole.
pub async fn assigned(
    shared: &Arc<Shared>,
    node: NodeId,
    version: Hash,
    damaged_first: bool,
) -> Result<(String, String)> {
    let unassigned = || Failure::new(StatusCode::NOT_FOUND, "this node is to keep no such replica");
    if !shared.driver.look(move |core| core.engine.is_to_keep(node, version)).await? {
        return Err(unassigned());
    }
    let found = shared.read(move |reader| {
        let (sets, damaged) = (reader.data_sets_with(version)?, reader.damaged_manifests()?);
        let best = sets
            .into_iter()
            .max_by_key(|set| damaged.contains(&(set.owner.clone(), version)) == damaged_first);
        best.map(|set| (set.name, set.owner)).ok_or_else(unassigned)
    });
    found.await
}

/// For nodes: the manifest of a data set that this one is to keep.
#[utoipa::path(get, path = "/v1/agent/files/{hash}", operation_id = "get_replica_manifest", params(("hash" = Hash, Path)), responses((status = OK, body = Manifest)))]
pub async fn manifest(
    State(shared): App,
    NodeCaller(node): NodeCaller,
    Path(hash): Path<Hash>,
) -> Result<Response> {
    let (_, owner) = assigned(&shared, node, hash, false).await?;
    send_manifest(shared, hash, |_| Ok(owner)).await
}

/// For nodes: the pieces of that manifest.
#[utoipa::path(get, path = "/v1/agent/files/{hash}/contents", operation_id = "get_replica_contents", params(("hash" = Hash, Path), ContentsQuery), responses(
    (status = OK, body = [u8], content_type = "application/octet-stream"),
))]
pub async fn contents(
    State(shared): App,
    NodeCaller(node): NodeCaller,
    Path(hash): Path<Hash>,
    Query(query): Query<ContentsQuery>,
) -> Result<Response> {
    let (_, owner) = assigned(&shared, node, hash, false).await?;
    send_contents(shared, hash, query, |_| Ok(owner)).await
}

/// For nodes: gives back a piece of that data set which the server has lost. It is checked by its hash.
#[utoipa::path(
    put,
    path = "/v1/agent/files/{hash}/pieces/{piece}",
    operation_id = "restore_piece",
    params(("hash" = Hash, Path), ("piece" = Hash, Path)),
    request_body(content = [u8], content_type = "application/octet-stream"),
    responses((status = OK, body = Piece)),
)]
pub async fn restore(
    State(shared): App,
    NodeCaller(node): NodeCaller,
    Path((version, piece)): Path<(Hash, Hash)>,
    Extension(body): Extension<Unread>,
) -> Result<Json<Piece>> {
    let (name, owner) = assigned(&shared, node, version, true).await?;
    let restored = take_piece(&shared, owner, piece, &body).await?;
    log::info!("a replica has restored the piece {piece} of the data set {name}");
    Ok(Json(restored))
}
