//! Objects in the buckets that the operator has listed. The keys stay here: a node gets an address for one object.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use dandori_model::data::{ATTACHMENTS, Attachment, RangeQuery, S3_PREFIX, SignedUrl, Source, is_plain_key};
use dandori_model::files::{PIECE, check_path};
use dandori_model::swarm::{Content, Object};
use dandori_model::{Invalid, Size};
use dandori_store::{FoundObject, InputBucket, ReadFault};

use crate::api::extract::{Path, Query};
use crate::api::files::run_of;
use crate::api::{App, Caller, piece, range_within};
use crate::failure::{Failure, Result};
use crate::shared::Shared;

fn allowed<'a>(shared: &'a Shared, caller: &Caller, bucket: &str, key: &str) -> Result<&'a InputBucket> {
    shared.input_buckets.iter().find(|it| it.allows(&caller.user, bucket, key)).ok_or_else(|| {
        caller.refuse(&format!(
            "{} may not read {S3_PREFIX}{bucket}/{key}; an admin can allow it under [[s3_inputs]] in the server's settings",
            caller.user
        ))
    })
}

fn failure(address: &str, fault: ReadFault) -> Failure {
    match fault {
        ReadFault::Changed => Failure::new(
            StatusCode::PRECONDITION_FAILED,
            format!("{address} has changed or gone since the job was submitted; submit it again"),
        ),
        ReadFault::Passing(why) => {
            Failure::new(StatusCode::BAD_GATEWAY, format!("cannot read {address}: {why}"))
        }
        ReadFault::Lasting(why) => Invalid(format!("cannot read {address}: {why}")).into(),
    }
}

/// The object, or those beneath the prefix, as they are now.
pub fn find(shared: &Shared, caller: &Caller, bucket: &str, key: &str) -> Result<Vec<Attachment>> {
    let (store, address) = (allowed(shared, caller, bucket, key)?, format!("{S3_PREFIX}{bucket}/{key}"));
    let is_prefix = key.is_empty() || key.ends_with('/');
    let found = if is_prefix { store.list(key, ATTACHMENTS) } else { store.find(key).map(Vec::from_iter) };
    // A submit is not repeated for a store that is away.
    let found = found.map_err(|fault| Invalid(failure(&address, fault).message))?;
    if found.is_empty() {
        let hint =
            if is_prefix { "check the prefix" } else { "for all beneath a prefix, end it with a slash" };
        return Err(Invalid(format!("there is nothing at {address}; {hint}")).into());
    }
    let top = Source::Object { bucket, key }.arrival();
    let attach = |FoundObject { key: whole, size, etag }| {
        let address = format!("{S3_PREFIX}{bucket}/{whole}");
        let Some(rest) = whole.strip_prefix(key).filter(|_| is_plain_key(&whole) && !etag.is_empty()) else {
            return Err(Invalid(format!(
                "{address:?} has no ETag, or cannot be the name of a file; name the others"
            ))
            .into());
        };
        let path = if is_prefix { format!("{top}/{rest}") } else { top.into() }.as_str().into();
        check_path(&path)?;
        let content = Content::Object(Object { address: address.clone(), size: Size(size), etag });
        Ok(Attachment { source: address, path, size: Size(size), content })
    };
    found.into_iter().map(attach).collect()
}

/// Does `work` with the bucket and the key of an object that the caller's job was given.
async fn with_object<T: Send + 'static>(
    shared: &Arc<Shared>,
    caller: Caller,
    place: usize,
    work: impl FnOnce(&InputBucket, &str, &Object) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (job, _) = run_of(&caller)?;
    let done = shared.blocking(move |shared| {
        let staging = shared.read_now(|reader| Ok(reader.spec(job)?.launch.staging))?.unwrap_or_default();
        if let Some(Attachment { content: Content::Object(object), .. }) = staging.attached.get(place)
            && let Some(Ok(Source::Object { bucket, key })) = Source::parse(&object.address)
        {
            return work(allowed(shared, &caller, bucket, key)?, key, object);
        }
        Err(Failure::new(
            StatusCode::NOT_FOUND,
            format!("job {job} has no object in place {place} of `attached`"),
        ))
    });
    done.await
}

/// For a job's token: an address from which one of its objects can be fetched for an hour.
#[utoipa::path(get, path = "/v1/run/objects/{place}", params(("place" = usize, Path)), responses((status = OK, body = SignedUrl)))]
pub async fn signed_url(
    State(shared): App,
    caller: Caller,
    Path(place): Path<usize>,
) -> Result<Json<SignedUrl>> {
    with_object(&shared, caller, place, |store, key, _| Ok(Json(SignedUrl { url: store.signed_url(key) })))
        .await
}

/// For a job's token: a range of that object, for a node that cannot reach the store.
#[utoipa::path(get, path = "/v1/run/objects/{place}/contents", operation_id = "get_object_range", params(("place" = usize, Path), RangeQuery), responses(
    (status = OK, body = [u8], content_type = "application/octet-stream"),
))]
pub async fn contents(
    State(shared): App,
    caller: Caller,
    Path(place): Path<usize>,
    Query(query): Query<RangeQuery>,
) -> Result<Response> {
    let bytes = with_object(&shared, caller, place, move |store, key, object| {
        let Some(range) = range_within(query, object.size) else {
            return Err(Invalid(format!("a range is 1 byte to {PIECE}, and lies inside its object")).into());
        };
        store.read(key, &object.etag, range).map_err(|fault| failure(&object.address, fault))
    });
    Ok(piece(bytes.await?, None::<String>))
}
