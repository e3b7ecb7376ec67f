//! Listing and downloading, and giving files to a job.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use dandori_model::files::{Entry, EntryKind, MANIFEST, Manifest, PATHS, Parcel};
use dandori_model::workspace::{Item, ItemPage, ListQuery, Listing, OnePath, Paths, Place};
use dandori_model::{Invalid, Size};
use dandori_store::Reader;
use dandori_store::workspace::EntryRecord;

use super::{conflict, existing};
use crate::api::extract::{Body, Query};
use crate::api::files::serve::{self, Member, Members};
use crate::api::files::upload::take_manifest;
use crate::api::{App, Caller};
use crate::failure::{Failure, Result};
use crate::shared::Shared;

/// What is at a path of the caller's workspace, and a page of what is in it.
#[utoipa::path(get, path = "/v1/workspace", operation_id = "list_workspace", params(ListQuery), responses((status = OK, body = Listing)))]
pub async fn list(
    State(shared): App,
    caller: Caller,
    Query(query): Query<ListQuery>,
) -> Result<Json<Listing>> {
    let listing = shared.read(move |reader| {
        let (entry, limit) = (existing(reader, &caller.user, &query.path)?, query.page_size());
        let after = query.after.as_deref().unwrap_or("/");
        let after = after.strip_suffix('/').map_or((true, after), |folder| (false, folder));
        let mut items: Vec<_> =
            reader.entries_in(&entry, after, limit + 1)?.into_iter().map(|it| it.item).collect();
        let has_more = items.len() > limit as usize;
        items.truncate(limit as usize);
        let next =
            items.last().filter(|_| has_more).map(|it| it.name.clone() + if it.is_folder { "/" } else { "" });
        Ok(Listing {
            item: Item { name: query.path.name().into(), ..entry.item },
            page: ItemPage { items, next },
        })
    });
    listing.await.map(Json)
}

/// A file of the caller's workspace. It takes a `Range`, and its `ETag` is its version.
#[utoipa::path(get, path = "/v1/workspace/file", operation_id = "get_file", params(OnePath), responses(
    (status = OK, body = [u8], content_type = "application/octet-stream"),
))]
pub async fn file(
    State(shared): App,
    caller: Caller,
    Query(OnePath { path }): Query<OnePath>,
    headers: HeaderMap,
) -> Result<Response> {
    let entry = shared.read_now(|reader| existing(reader, &caller.user, &path))?;
    serve::file(shared, caller.user, member(path.to_string(), &entry.item), &headers).await
}

/// Files and folders as a zip file, each under its own last name. `path` may be repeated.
#[utoipa::path(get, path = "/v1/workspace/archive", operation_id = "get_archive", params(OnePath), responses(
    (status = OK, body = [u8], content_type = "application/zip"),
))]
pub async fn archive(
    State(shared): App,
    caller: Caller,
    Query(query): Query<Vec<(String, String)>>,
) -> Result<Response> {
    let paths = query.iter().filter(|(key, _)| key == "path").map(|(_, path)| Ok(path.parse()?));
    let mut paths = paths.collect::<Result<Vec<Place>>>()?;
    if paths.is_empty() {
        paths.push(Place::default());
    }
    let named = if paths.len() == 1 { paths[0].clone() } else { paths[0].parent() };
    let user = caller.user.clone();
    let members = shared.read(move |reader| gather(reader, &user, &paths)).await?;
    serve::archive(shared, caller.user, if named.is_top() { "workspace" } else { named.name() }, members)
        .await
}

/// Files and folders as they are now, for a job's `launch.staging.inputs`. Each lies under its own last name.
#[utoipa::path(post, path = "/v1/workspace/inputs", operation_id = "offer_workspace_files", request_body = Paths, responses((status = OK, body = Parcel)))]
pub async fn offer(
    State(shared): App,
    caller: Caller,
    Body(Paths { paths }): Body<Paths>,
) -> Result<Json<Parcel>> {
    inputs(&shared, &caller, &paths).await.map(Json)
}

/// The manifest lists the very pieces that the workspace has, so nothing is copied.
pub async fn inputs(shared: &Arc<Shared>, caller: &Caller, paths: &[String]) -> Result<Parcel> {
    if paths.len() > PATHS {
        return Err(
            Invalid(format!("a job names at most {PATHS} inputs; name the folder that holds them")).into()
        );
    }
    let paths = paths.iter().map(|path| Ok(path.parse()?)).collect::<Result<Vec<Place>>>()?;
    let user = caller.user.clone();
    let manifest =
        shared.read(move |reader| manifest_of(reader, &user, gather(reader, &user, &paths)?)).await?;
    let (files, size) = (manifest.files(), manifest.size());
    let receipt = take_manifest(shared, &caller.user, manifest, None).await?;
    if !receipt.missing.is_empty() {
        return Err(conflict(
            "one of the files has just changed, or is damaged; try again, or upload it again".into(),
        ));
    }
    Ok(Parcel { manifest: receipt.manifest, files, size })
}

fn member(path: String, item: &Item) -> Member {
    let kind = if item.is_folder { EntryKind::Folder } else { EntryKind::File(item.size) };
    Member { path, kind, mode: item.mode, modified: item.modified, contents: item.version.map(|it| (it, 0)) }
}

/// Each of the paths under its last name, with all beneath it, in the order of a manifest.
fn gather(reader: &Reader, user: &str, paths: &[Place]) -> Result<Members> {
    let (mut members, mut open) = (Members::default(), Vec::<(String, EntryRecord)>::new());
    let mut named = BTreeMap::new();
    for path in paths {
        if let Some(other) = named.insert(path.name(), path).filter(|other| *other != path) {
            return Err(alike(&format!("{:?} and {:?}", other.as_str(), path.as_str())));
        }
    }
    for (name, path) in named {
        let entry = existing(reader, user, path)?;
        if !path.is_top() {
            members.add(member(name.into(), &entry.item))?;
        }
        open.push((name.into(), entry));
    }
    while let Some((folder, entry)) = open.pop() {
        for child in reader.entries_in(&entry, (false, ""), u32::MAX)? {
            let name = &child.item.name;
            let path = if folder.is_empty() { name.clone() } else { format!("{folder}/{name}") };
            members.add(member(path.clone(), &child.item))?;
            open.extend(child.item.is_folder.then_some((path, child)));
        }
    }
    members.list.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    match members.list.windows(2).find(|pair| pair[0].path == pair[1].path) {
        Some(pair) => Err(alike(&format!("two of them, called {:?},", pair[0].path))),
        None => Ok(members),
    }
}

fn alike(which: &str) -> Failure {
    Invalid(format!(
        "{which} would arrive under the same name; rename one, or choose a folder that holds both"
    ))
    .into()
}

fn manifest_of(reader: &Reader, user: &str, members: Members) -> Result<Manifest> {
    let mut manifest = Manifest::default();
    for Member { path, kind, mode, modified, contents } in members.list {
        if let Some((file, _)) = contents {
            manifest.pieces.extend(reader.pieces(user, file, 0, u32::MAX)?);
        }
        let modified = modified.as_micros().saturating_mul(1000);
        manifest.entries.push(Entry { path: path.as_str().into(), kind, mode, modified });
    }
    if serde_json::to_vec(&manifest).is_ok_and(|json| Size::of(&json) > MANIFEST) {
        return Err(
            Invalid(format!("the list of the files is over the limit of {MANIFEST}; choose fewer")).into()
        );
    }
    Ok(manifest)
}
