//! Making, listing and removing data sets.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::data::{DATA_SETS, DataChange, DataSet, DataStatus, Readers, ReplicaPlan};
use dandori_model::files::{Hash, Parcel, parent_of};
use dandori_model::policy::Definition;
use dandori_model::{Invalid, check_word};
use dandori_store::Reader;

use super::{Rights, known, readable};
use crate::api::extract::{Body, Path};
use crate::api::files::feed::read_manifest;
use crate::api::{App, Caller};
use crate::driver::Core;
use crate::failure::{Failure, Result};
use crate::shared::Shared;
use crate::{audit, replicas};

/// The data sets that the caller may read.
#[utoipa::path(get, path = "/v1/data", operation_id = "list_data", responses((status = OK, body = Vec<DataStatus>)))]
pub async fn list(State(shared): App, caller: Caller) -> Result<Json<Vec<DataStatus>>> {
    let sets = shared.read(move |reader| {
        let rights = Rights::of(reader, &caller)?;
        Ok(reader.data_sets()?.into_iter().filter(|set| rights.cover(set)).collect())
    });
    describe(&shared, sets.await?).await.map(Json)
}

#[utoipa::path(get, path = "/v1/data/{name}", operation_id = "show_data", params(("name" = String, Path)), responses((status = OK, body = DataStatus)))]
pub async fn show(State(shared): App, caller: Caller, Path(name): Path<String>) -> Result<Json<DataStatus>> {
    let set = shared.read(move |reader| readable(reader, &caller, &name)).await?;
    describe(&shared, vec![set]).await?.pop().map(Json).ok_or_else(Failure::stopping)
}

async fn describe(shared: &Arc<Shared>, sets: Vec<DataSet>) -> Result<Vec<DataStatus>> {
    let (counts, damaged) =
        shared.read(|reader| Ok((reader.read_counts()?, reader.damaged_manifests()?))).await?;
    let replicas = shared.driver.look(|core| core.engine.replicas()).await?;
    let describe = |set: DataSet| {
        let (reads, last_read) = counts.get(&set.name).copied().unzip();
        DataStatus {
            replicas: replicas.get(&set.version).cloned().unwrap_or_default(),
            reads: reads.unwrap_or(0),
            last_read,
            is_damaged: damaged.iter().any(|(owner, version)| (owner, *version) == (&set.owner, set.version)),
            set,
        }
    };
    Ok(sets.into_iter().map(describe).collect())
}

/// Makes a data set, or changes its contents, its readers or its copies. Jobs that were submitted keep what they had.
#[utoipa::path(post, path = "/v1/data/{name}", operation_id = "put_data", params(("name" = String, Path)), request_body = DataChange, responses((status = OK, body = DataSet)))]
pub async fn put(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(change): Body<DataChange>,
) -> Result<Json<DataSet>> {
    check_word(&name).and(change.check())?;
    let (user, version) = (caller.user.clone(), change.version);
    let contents =
        shared.blocking(move |shared| version.map(|it| measure(shared, &user, it)).transpose()).await?;
    let set = shared.driver.change(move |core| change_set(core, &caller, name, contents, change)).await?;
    shared.transfers.sweep_soon();
    shared.signals.replicas.notify_one();
    Ok(Json(set))
}

fn incomplete() -> Failure {
    Failure::new(StatusCode::GONE, "the server does not have all of these files; send them again")
}

fn measure(shared: &Shared, owner: &str, version: Hash) -> Result<Parcel> {
    let blob = shared.read_now(|reader| reader.manifest(owner, version)?.ok_or_else(incomplete))?;
    let manifest = read_manifest(shared, owner, &blob)?;
    if manifest.entries.iter().filter(|entry| parent_of(&entry.path.0).is_none()).count() != 1 {
        return Err(Invalid("a data set is one file or one folder; put these in a folder".into()).into());
    }
    Ok(Parcel { manifest: version, files: manifest.files(), size: manifest.size() })
}

fn change_set(
    core: &mut Core,
    caller: &Caller,
    name: String,
    contents: Option<Parcel>,
    DataChange { readers, copies, .. }: DataChange,
) -> Result<DataSet> {
    caller.confirm(&core.store)?;
    let old = match contents {
        Some(_) => core.store.data_set(&name)?,
        None => Some(known(&core.store, &name)?),
    };
    // Its contents are among its owner's files, so not even an admin replaces them.
    if let Some(old) =
        old.as_ref().filter(|old| old.owner != caller.user && (contents.is_some() || !caller.is_admin))
    {
        return Err(caller.refuse(&format!(
            "the data set {name} belongs to {}; ask them, or choose another name",
            old.owner
        )));
    }
    readers.iter().try_for_each(|readers| check_readers(&core.store, readers))?;
    let mut set = match (old, contents) {
        (Some(old), None) => old,
        (old, contents) => {
            let Parcel { manifest: version, files, size } = contents.ok_or_else(incomplete)?;
            if !core.store.is_complete(&caller.user, version)? {
                return Err(incomplete());
            }
            if old.is_none() && core.store.count_data_sets()? >= DATA_SETS {
                return Err(Invalid(format!(
                    "there are {DATA_SETS} data sets, which is the limit; remove some"
                ))
                .into());
            }
            let (readers, copies) = old.map(|old| (old.readers, old.copies)).unwrap_or_default();
            DataSet {
                name,
                owner: caller.user.clone(),
                version,
                files,
                size,
                updated: core.now,
                readers,
                copies,
            }
        }
    };
    (set.readers, set.copies) = (readers.unwrap_or(set.readers), copies.unwrap_or(set.copies));
    core.store.put_data_set(&set)?;
    let action = if contents.is_some() { "data put" } else { "data share" };
    audit::note(core, caller, action, format!("{}: {}, for {}", set.name, set.size, set.readers))?;
    Ok(set)
}

/// A misspelt name would let in whoever is given it later.
fn check_readers(reader: &Reader, readers: &Readers) -> Result<()> {
    for name in &readers.users {
        if reader.user(name)?.is_none_or(|user| user.removed.is_some()) {
            return Err(Invalid(format!("there is no user {name}; check the name")).into());
        }
    }
    let definitions = reader.definitions()?;
    let is_known = |name: &&String| {
        definitions.iter().any(|it| matches!(it, Definition::Project(it) if it.name == **name))
    };
    match readers.projects.iter().find(|name| !is_known(name)) {
        Some(name) => {
            Err(Invalid(format!("there is no project {name}; `dandori project list` lists them")).into())
        }
        None => Ok(()),
    }
}

/// Removes a data set and its replicas. Jobs that were given it keep theirs.
#[utoipa::path(delete, path = "/v1/data/{name}", operation_id = "remove_data", params(("name" = String, Path)), responses((status = OK, body = DataSet)))]
pub async fn remove(State(shared): App, caller: Caller, Path(name): Path<String>) -> Result<Json<DataSet>> {
    let removed = shared.driver.free_room(move |core| {
        let set = known(&core.store, &name)?;
        if set.owner != caller.user && !caller.is_admin {
            return Err(caller
                .refuse(&format!("the data set {name} belongs to {}; ask them, or an admin", set.owner)));
        }
        core.store.remove_data_set(&name)?;
        audit::note(core, &caller, "data remove", format!("{name} of {}", set.owner))?;
        Ok(set)
    });
    let set = removed.await?;
    shared.transfers.sweep_soon();
    shared.signals.replicas.notify_one();
    Ok(Json(set))
}

/// Where replicas should be, going by the reads so far, and what that gains.
#[utoipa::path(get, path = "/v1/replicas", operation_id = "plan_replicas", responses((status = OK, body = ReplicaPlan)))]
pub async fn plan(State(shared): App, caller: Caller) -> Result<Json<ReplicaPlan>> {
    let planned = replicas::latest(&shared).await?;
    let shown = shared.read(move |reader| {
        let rights = Rights::of(reader, &caller)?;
        let sets = reader.data_sets()?.into_iter().filter(|set| rights.cover(set));
        Ok(planned.shown(&sets.map(|set| set.name).collect()))
    });
    shown.await.map(Json)
}
