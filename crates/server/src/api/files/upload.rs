//! Files on their way in. Each is on disk before it is acknowledged.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use dandori_model::files::{Hash, MANIFEST, MANIFEST_CONTEXT, Manifest, PIECE, Piece, Receipt};
use dandori_model::{Invalid, RunId, Size, Span};
use dandori_store::{BlobDraft, BlobName, BlobRecord, Whereat};
use tokio::time::{Instant, timeout_at};

use super::feed::verify;
use super::{hash_of_manifest, run_of};
use crate::api::drain::Unread;
use crate::api::extract::{Body, Path};
use crate::api::{App, Caller};
use crate::driver::Core;
use crate::failure::{Failure, Result};
use crate::shared::Shared;

/// How long an upload waits for its job.
const KEPT: Span = Span::seconds(86_400);
/// For one piece, and between two of its bytes.
const LONGEST_UPLOAD: Duration = Duration::from_secs(3600);
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
/// The file of an upload that a crash cut off is deleted after this long.
const DRAFT_LIFE: Span = Span::seconds(2 * 3600);
/// A manifest no larger than this is kept in the database.
const SMALL_MANIFEST: Size = Size::kib(32);
/// What is gathered from the network for one write.
const BATCH: Size = Size::kib(256);

/// Stores a manifest, and says which of its pieces are yet to be sent. Once none is, a job can name it as its inputs.
#[utoipa::path(post, path = "/v1/files", operation_id = "offer_files", request_body = Manifest, responses((status = OK, body = Receipt)))]
pub async fn manifest(
    State(shared): App,
    caller: Caller,
    Body(manifest): Body<Manifest, { MANIFEST.0 }>,
) -> Result<Json<Receipt>> {
    let outcome = take_manifest(&shared, &caller.user, manifest, None).await;
    unless_full(&shared, caller, outcome).await
}

/// For a job's token: as `POST /v1/files`, and once no piece is missing these are the results of the token's run.
#[utoipa::path(post, path = "/v1/run/files", operation_id = "offer_results", request_body = Manifest, responses((status = OK, body = Receipt)))]
pub async fn results(
    State(shared): App,
    caller: Caller,
    Body(manifest): Body<Manifest, { MANIFEST.0 }>,
) -> Result<Json<Receipt>> {
    let (_, run) = run_of(&caller)?;
    let outcome = take_manifest(&shared, &caller.user, manifest, Some(run)).await;
    unless_full(&shared, caller, outcome).await
}

/// Stores a piece of up to 8 MiB, whose BLAKE3 hash must be the one in the path. Its manifest comes first: a piece
/// that none lists is not kept.
#[utoipa::path(
    put,
    path = "/v1/files/pieces/{hash}",
    operation_id = "put_piece",
    params(("hash" = Hash, Path)),
    request_body(content = [u8], content_type = "application/octet-stream"),
    responses((status = OK, body = Piece)),
)]
pub async fn piece(
    State(shared): App,
    caller: Caller,
    Path(hash): Path<Hash>,
    Extension(body): Extension<Unread>,
) -> Result<Json<Piece>> {
    let outcome = take_piece(&shared, caller.user.clone(), hash, &body).await;
    unless_full(&shared, caller, outcome).await
}

/// On a full disk, the part of an upload that has come is only in the way.
async fn unless_full<T>(shared: &Shared, caller: Caller, outcome: Result<T>) -> Result<Json<T>> {
    if let Some(failure) = outcome.as_ref().err().filter(|failure| failure.is_full_disk()) {
        log::warn!("cannot take the files of {}: {}", caller.user, failure.message);
        let _ = shared.driver.free_room(move |core| Ok(core.store.abandon_uploads(&caller.user)?)).await;
        shared.transfers.sweep_soon();
    }
    outcome.map(Json)
}

pub async fn take_manifest(
    shared: &Arc<Shared>,
    owner: &str,
    manifest: Manifest,
    run: Option<RunId>,
) -> Result<Receipt> {
    let user = owner.to_owned();
    let checked = shared.blocking(move |shared| {
        manifest.check()?;
        let json = serde_json::to_vec(&manifest).map_err(|error| Invalid(error.to_string()))?;
        let hash = hash_of_manifest(&json);
        let is_sound =
            |it| verify(shared, &user, &it, blake3::Hasher::new_derive_key(MANIFEST_CONTEXT)).is_ok();
        let is_known = Size::of(&json) > SMALL_MANIFEST
            && shared.read_now(|reader| Ok(reader.manifest(&user, hash)?))?.is_some_and(is_sound);
        Ok((manifest.pieces, json, hash, is_known))
    });
    let (pieces, json, hash, is_known) = checked.await?;
    let size = Size::of(&json);
    let whereat = match size {
        _ if is_known => None,
        size if size <= SMALL_MANIFEST => Some(Whereat::Database(json)),
        _ => Some(Whereat::File(write_blob(shared, hash, json, DRAFT_LIFE).await?)),
    };
    let owner = owner.to_owned();
    let stored = shared.driver.change(move |core| {
        let blob = whereat.map(|whereat| BlobRecord { hash, size, whereat });
        match blob {
            Some(blob) => core.store.add_manifest(&owner, &blob, &pieces, core.now + KEPT)?,
            None if core.store.renew_blob(&owner, hash, core.now + KEPT)? => {}
            None => {
                return Err(Failure::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the files were just purged; try again",
                ));
            }
        }
        let missing = if pieces.is_empty() { Vec::new() } else { core.store.missing_pieces(&owner, hash)? };
        if let Some(run) = run.filter(|_| missing.is_empty()) {
            set_results(core, run, &owner, hash)?;
        }
        Ok((missing, pieces))
    });
    let (missing, pieces) = stored.await?;
    if !missing.is_empty() {
        let wanted = missing.iter().filter_map(|&place| pieces.get(place as usize));
        let sizes: std::collections::HashMap<_, _> = wanted.map(|piece| (piece.hash, piece.size.0)).collect();
        shared.blocking(move |shared| Ok(shared.blobs.check_room(Size(sizes.values().sum()))?)).await?;
    }
    Ok(Receipt { manifest: hash, missing })
}

/// The run may have been given up since its token was read.
fn set_results(core: &Core, run: RunId, owner: &str, manifest: Hash) -> Result<()> {
    let Some((job, task, _)) = core.engine.run(run) else {
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "this token was a job's, and ended with it"));
    };
    Ok(core.store.set_results(job.id, task, run, owner, manifest)?)
}

/// Unless its blob is added within `life`, the file is deleted.
pub async fn write_blob(shared: &Arc<Shared>, hash: Hash, bytes: Vec<u8>, life: Span) -> Result<BlobName> {
    let (name, mut draft) = begin(shared, hash, Size::of(&bytes), life).await?;
    shared.blocking(move |_| Ok(draft.write(&bytes).and_then(|()| draft.keep()).map(|()| name)?)).await
}

async fn begin(shared: &Arc<Shared>, hash: Hash, size: Size, life: Span) -> Result<(BlobName, BlobDraft)> {
    let unique = getrandom::u64().map_err(|error| {
        Failure::new(StatusCode::SERVICE_UNAVAILABLE, format!("no random numbers: {error}"))
    })?;
    let name = BlobName::new(hash, unique);
    let expected = name.clone();
    shared.driver.change(move |core| Ok(core.store.expect_blob(&expected, core.now + life)?)).await?;
    let draft = shared.blocking(move |shared| {
        shared.blobs.check_room(size)?;
        Ok(shared.blobs.draft(&name).map(|draft| (name, draft))?)
    });
    draft.await
}

pub async fn take_piece(shared: &Arc<Shared>, owner: String, hash: Hash, body: &Unread) -> Result<Piece> {
    let deadline = Instant::now() + LONGEST_UPLOAD;

    let (name, mut draft) = begin(shared, hash, Size::ZERO, DRAFT_LIFE).await?;
    let mut batch = Vec::new();
    loop {
        batch.clear();
        let has_more = gather(body, &mut batch, BATCH, deadline).await?;
        if draft.size() + Size::of(&batch) > PIECE {
            let message = format!("a piece is at most {PIECE}; cut the contents into more");
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        let written = shared.blocking(move |shared| {
            // Each time, since other uploads share the room.
            shared.blobs.check_room(Size::of(&batch))?;
            Ok(draft.write(&batch).map(|()| (draft, batch))?)
        });
        (draft, batch) = written.await?;
        if !has_more {
            break;
        }
    }
    if draft.hash() != hash {
        return Err(Invalid(format!("what has arrived does not have the hash {hash}; send it again")).into());
    }
    let size = draft.size();
    shared.blocking(move |_| Ok(draft.keep()?)).await?;
    let blob = BlobRecord { hash, size, whereat: Whereat::File(name.clone()) };
    let is_listed = shared.driver.change(move |core| Ok(core.store.add_piece(&owner, &blob)?)).await;
    match &is_listed {
        Ok(false) => shared.transfers.sweep_soon(),
        // After any other failure the commit may yet have been made, so the file is left to the sweep.
        Err(failure) if failure.is_full_disk() => {
            shared.blocking(|shared| Ok(shared.blobs.delete(&[name])?)).await?
        }
        _ => {}
    }
    is_listed.map(|_| Piece { hash, size })
}

/// Adds to `batch` until it holds `enough`, and says whether more may follow.
pub async fn gather(body: &Unread, batch: &mut Vec<u8>, enough: Size, deadline: Instant) -> Result<bool> {
    let broke_off = |cause: String| {
        Failure::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the upload broke off ({cause}); send it again"),
        )
    };
    while Size::of(batch) < enough {
        let next = timeout_at(deadline.min(Instant::now() + LONGEST_SILENCE), body.next()).await;
        match next.map_err(|_| broke_off("it came too slowly".into()))? {
            Some(bytes) => batch.extend_from_slice(&bytes.map_err(|error| broke_off(error.to_string()))?),
            None => return Ok(false),
        }
    }
    Ok(true)
}
