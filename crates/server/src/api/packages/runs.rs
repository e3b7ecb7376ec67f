//! What a node asks for while it builds a run's environment, and tells afterwards.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use dandori_model::Invalid;
use dandori_model::data::RangeQuery;
use dandori_model::files::PIECE;
use dandori_model::packages::{BuildReport, PastBuild, PastRequests, RunEnvironment};
use dandori_store::BuildRecord;

use super::find_lock;
use crate::api::extract::{AgentBody, Path, Query};
use crate::api::files::run_of;
use crate::api::net::{Done, member};
use crate::api::{App, Caller, piece, range_within};
use crate::driver::now;
use crate::failure::{Failure, Result};
use crate::packages::builds::{self, Predictor, build_from};

/// For a job's token: its environment.
#[utoipa::path(get, path = "/v1/run/environment", operation_id = "get_run_environment", responses((status = OK, body = RunEnvironment)))]
pub async fn environment(State(shared): App, caller: Caller) -> Result<Json<RunEnvironment>> {
    let (job, _) = run_of(&caller)?;
    let mut hasher = blake3::Hasher::new_derive_key("dandori images 1");
    let owner = hasher.update(shared.cluster.signing_key.as_ref()).update(caller.user.as_bytes()).finalize();
    let owner = owner.to_hex()[..12].into();
    Ok(Json(RunEnvironment { lock: shared.read_now(|reader| find_lock(reader, job))?, owner }))
}

/// For a job's token: the packages of its user's latest jobs.
#[utoipa::path(get, path = "/v1/run/environment/past", operation_id = "get_past_requests", responses((status = OK, body = PastRequests)))]
pub async fn past(State(shared): App, caller: Caller) -> Result<Json<PastRequests>> {
    run_of(&caller)?;
    let past = shared.read(move |reader| {
        let (ids, mut sets, mut sizes) =
            (reader.package_requests(&caller.user)?, BTreeMap::new(), BTreeMap::new());
        for &id in &ids {
            if let std::collections::btree_map::Entry::Vacant(set) = sets.entry(id) {
                let packages = reader.lock_by_id(id)?.into_iter().flat_map(|lock| lock.packages);
                let own = BTreeMap::from_iter(packages.map(|package| (package.number(), package.size)));
                set.insert(Vec::from_iter(own.keys().copied()));
                sizes.extend(own);
            }
        }
        let requests = ids.iter().filter_map(|id| sets.get(id).cloned()).collect();
        Ok(Json(PastRequests { requests, sizes: sizes.into_iter().collect() }))
    });
    past.await
}

/// For a job's token: a range of the file of one of its packages, by its place in the lock.
#[utoipa::path(get, path = "/v1/run/environment/packages/{place}", operation_id = "get_package_range", params(("place" = usize, Path), RangeQuery), responses(
    (status = OK, body = [u8], content_type = "application/octet-stream"),
))]
pub async fn package(
    State(shared): App,
    caller: Caller,
    Path(place): Path<usize>,
    Query(query): Query<RangeQuery>,
) -> Result<Response> {
    let (job, _) = run_of(&caller)?;
    let bytes = shared.blocking(move |shared| {
        let lock = shared.read_now(|reader| find_lock(reader, job))?;
        let found = lock.packages.get(place).and_then(|it| Some((it, range_within(query, it.size)?)));
        let Some((package, range)) = found else {
            return Err(Invalid(format!(
                "a range is 1 byte to {PIECE}, and lies inside a package of the lock"
            ))
            .into());
        };
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let read = shared
            .packages
            .mirror
            .open(package)
            .and_then(|file| Ok(file.read_exact_at(&mut bytes, range.start)?));
        read.map(|()| bytes).map_err(|error| {
            Failure::new(
                StatusCode::FAILED_DEPENDENCY,
                format!("the server cannot fetch {package}: {error:#}"),
            )
        })
    });
    Ok(piece(bytes.await?, None::<String>))
}

/// For a job's token: how one of its nodes came by its environment, and the images that its user now has there.
#[utoipa::path(put, path = "/v1/run/nodes/{name}/build", operation_id = "report_build", params(("name" = String, Path)), request_body = BuildReport, responses((status = OK, body = Done)))]
pub async fn built(
    State(shared): App,
    caller: Caller,
    Path(node): Path<String>,
    AgentBody(report): AgentBody<BuildReport>,
) -> Result<Json<Done>> {
    let (job, run) = run_of(&caller)?;
    report.check()?;
    let (BuildReport { build, images }, name, user) = (report, node.clone(), caller.user.clone());
    let speed = shared
        .driver
        .look(move |core| member(core, run, &name).map(|(_, id)| core.engine.speed_of(id)))
        .await??;
    let is_hit = build.installed == 0;
    // The later tasks of an array tell nothing new.
    if is_hit && shared.read_now(|reader| Ok(reader.has_built(job, &node)?))? {
        return Ok(Json(Done {}));
    }
    let weighed = shared.read(move |reader| {
        let (lock, predictor) = (find_lock(reader, job)?, Predictor::fit(reader)?);
        let predicted = predictor.time(speed, &build);
        let cold = if build.reused == 0 {
            build.steps.total()
        } else {
            predictor.time(speed, &build_from(&lock, &[]))
        };
        let saved = cold - build.steps.total();
        Ok((PastBuild { at: now(), job, node, user, lock: lock.id, build, predicted, saved }, lock))
    });
    let (past, lock) = weighed.await?;
    shared
        .driver
        .change(move |core| Ok(core.store.add_build(&BuildRecord { past, speed }, &images)?))
        .await?;
    if !is_hit {
        builds::tell_scheduler(&shared, &caller.user, lock).await?;
    }
    Ok(Json(Done {}))
}
