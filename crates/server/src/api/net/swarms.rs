//! The tracker's door. It decides who may ask about which content, and tells the tracker who holds it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::check_in::{CacheReport, HELD};
use dandori_model::data::DATA_PREFIX;
use dandori_model::swarm::{Answer, Call, Content, PublicKey, Transfer};
use dandori_model::{Invalid, JobId, NodeId};
use dandori_peers::{Signer, Station, Topic, Tracker};
use dandori_store::{Cluster, Reader};

use super::nodes::assigned;
use super::{Done, member};
use crate::api::auth::NodeCaller;
use crate::api::data::Rights;
use crate::api::extract::{AgentBody, Body, Path};
use crate::api::files::run_of;
use crate::api::{App, Caller};
use crate::driver::{Core, now};
use crate::failure::{Failure, Result};
use crate::shared::Shared;

/// That the tracker is told of, the nearest first.
const HOLDERS: usize = 64;

pub struct Swarms(Mutex<Tracker>);

impl Swarms {
    pub fn new(cluster: &Cluster) -> anyhow::Result<Self> {
        Ok(Self(Tracker::new(Signer::from_secret(&cluster.signing_key)?).into()))
    }

    pub fn key(&self) -> PublicKey {
        self.tracker().key()
    }

    fn tracker(&self) -> MutexGuard<'_, Tracker> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The large inputs that nodes fetch or have lately fetched: the caller's, or for an admin all.
#[utoipa::path(get, path = "/v1/net/transfers", responses((status = OK, body = Vec<Transfer>)))]
pub async fn transfers(State(shared): App, caller: Caller) -> Json<Vec<Transfer>> {
    let mut transfers = shared.swarms.tracker().transfers(now());
    transfers.retain(|transfer| caller.is_admin || transfer.user == caller.user);
    Json(transfers)
}

/// For a job's token: how a fetch on one of its nodes stands, and where its next pieces are to come from.
#[utoipa::path(post, path = "/v1/run/nodes/{name}/swarm", operation_id = "call_tracker", params(("name" = String, Path)), request_body = Call, responses((status = OK, body = Answer)))]
pub async fn call(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    AgentBody(call): AgentBody<Call>,
) -> Result<Json<Answer>> {
    let (job, run) = run_of(&caller)?;
    call.check()?;
    let label = shared.read_now(|reader| label_of(reader, &caller, job, &call.content))?;
    let find = move |core: &Core| Ok(member(core, run, &name)?.1);
    answer(
        &shared,
        find,
        Some(caller.account),
        Topic { scope: "", user: &caller.user, label: &label, holders: &[] },
        call,
    )
    .await
}

/// For nodes: the same, for a replica.
#[utoipa::path(post, path = "/v1/agent/swarm", operation_id = "call_tracker_for_replica", request_body = Call, responses((status = OK, body = Answer)))]
pub async fn call_for_replica(
    State(shared): App,
    NodeCaller(node): NodeCaller,
    AgentBody(call): AgentBody<Call>,
) -> Result<Json<Answer>> {
    call.check()?;
    let Content::Manifest(version) = call.content else {
        return Err(Invalid("a replica is of a data set".into()).into());
    };
    let (name, owner) = assigned(&shared, node, version, false).await?;
    let label = format!("a replica of {DATA_PREFIX}{name}");
    answer(
        &shared,
        move |_| Ok(node),
        None,
        Topic { scope: "", user: &owner, label: &label, holders: &[] },
        call,
    )
    .await
}

/// What people call some content, if the job may read it.
fn label_of(reader: &Reader, caller: &Caller, job: JobId, content: &Content) -> Result<String> {
    let label = match content {
        &Content::Manifest(hash) => match Rights::of(reader, caller)?.find(reader, hash)? {
            Some(set) => Some(format!("{DATA_PREFIX}{}", set.name)),
            None => reader.manifest_owner(job, &caller.user, hash)?.map(|_| format!("files of job {job}")),
        },
        Content::Object(object) => {
            let launch = reader.spec(job)?.launch;
            let lock =
                launch.packages.and_then(|wish| wish.lock).map(|id| reader.lock_by_id(id)).transpose()?;
            let is_package =
                lock.flatten().is_some_and(|lock| lock.packages.iter().any(|it| it.object() == *object));
            let is_attached =
                launch.staging.unwrap_or_default().attached.iter().any(|it| it.content == *content);
            (is_package || is_attached).then(|| object.address.clone())
        }
    };
    label.ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, format!("job {job} has no such files")))
}

/// `topic` is yet to get its scope and holders.
async fn answer(
    shared: &Arc<Shared>,
    find: impl FnOnce(&Core) -> Result<NodeId> + Send + 'static,
    account: Option<String>,
    topic: Topic<'_>,
    call: Call,
) -> Result<Json<Answer>> {
    let content = call.content.clone();
    let found = shared.driver.look(move |core| {
        let node = find(core)?;
        let caller = station(core, node, account.as_deref());
        let is_apart = core.engine.is_apart(node);
        let holders = if is_apart { Vec::new() } else { holders(core, &caller, &content) };
        Result::Ok((caller, holders, is_apart))
    });
    let (caller, holders, is_apart) = found.await??;
    if let (&Content::Manifest(version), Some(_)) = (&call.content, call.outcome) {
        let (node, tally, avoided) = (caller.node, call.tally.clone(), call.avoided.clone());
        drop(shared.driver.change(move |core| {
            core.engine.note_rate(node, tally.from_source, tally.source_time);
            avoided.into_iter().for_each(|peer| core.engine.suspect(peer, version));
            Ok(())
        }));
    }
    let scope = match call.content {
        _ if is_apart => format!("node {}", caller.name),
        // A manifest vouches for its pieces. Those of an object are taken on the word of the first to fetch them.
        Content::Manifest(_) => String::new(),
        Content::Object(_) => format!("user {}", topic.user),
    };
    Ok(Json(shared.swarms.tracker().call(
        now(),
        &caller,
        Topic { scope: &scope, holders: &holders, ..topic },
        &call,
    )?))
}

fn station(core: &Core, node: NodeId, account: Option<&str>) -> Station {
    let (name, site) = (core.engine.node_name(node), core.engine.site_of(node).map(String::from));
    Station { node, name, site, endpoint: core.engine.endpoint(node), account: account.map(String::from) }
}

fn holders(core: &Core, caller: &Station, content: &Content) -> Vec<Station> {
    let is_manifest = matches!(content, Content::Manifest(_));
    let all =
        core.engine.holders(content).filter(|it| is_manifest || it.account == caller.account.as_deref());
    let mut all =
        Vec::from_iter(all.filter(|it| (it.node, it.account) != (caller.node, caller.account.as_deref())));
    all.sort_by_key(|it| {
        (it.node != caller.node, core.engine.site_of(it.node) != caller.site.as_deref(), it.account.is_some())
    });
    all.into_iter()
        .map(|it| station(core, it.node, it.account))
        .filter(|it| it.endpoint.is_some())
        .take(HOLDERS)
        .collect()
}

/// For a job's token: what its account's cache on one of its nodes holds, so that jobs can go where their inputs are.
#[utoipa::path(put, path = "/v1/run/nodes/{name}/cache", operation_id = "report_cache", params(("name" = String, Path)), request_body = CacheReport, responses((status = OK, body = Done)))]
pub async fn cache(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(report): Body<CacheReport>,
) -> Result<Json<Done>> {
    let (_, run) = run_of(&caller)?;
    let is_too_long = |content: &Content| content.to_string().len() > 2048;
    if report.held.len() > HELD || report.held.iter().any(|held| is_too_long(&held.content)) {
        return Err(
            Invalid(format!("a cache reports at most {HELD} contents, each with a short address")).into()
        );
    }
    let noted = shared.driver.change(move |core| {
        let (_, node) = member(core, run, &name)?;
        core.engine.note_cache(
            node,
            &caller.account,
            report.held.into_iter().map(|held| held.content).collect(),
        );
        Ok(Json(Done {}))
    });
    noted.await
}
