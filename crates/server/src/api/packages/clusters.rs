//! Virtual clusters. One is made and deleted as the job that it is.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use dandori_model::cluster::{ClusterState, Membership, Opening, VirtualCluster};
use dandori_model::{Invalid, Submission};

use crate::api::extract::Body;
use crate::api::files::run_of;
use crate::api::net::Done;
use crate::api::{App, Caller};
use crate::engine::reservation_of_cluster;
use crate::failure::Result;
use crate::shared::Shared;
use crate::views;

/// The caller's virtual clusters, or for an admin everyone's.
#[utoipa::path(get, path = "/v1/clusters", operation_id = "list_clusters", responses((status = OK, body = Vec<VirtualCluster>)))]
pub async fn list(State(shared): App, caller: Caller) -> Result<Json<Vec<VirtualCluster>>> {
    let mut clusters = shared.driver.look(|core| Vec::from_iter(core.engine.clusters())).await?;
    clusters.retain(|cluster| caller.is_admin || cluster.user == caller.user);
    let listed = shared.read(move |reader| {
        for cluster in &mut clusters {
            cluster.packages =
                reader.spec(cluster.job)?.launch.packages.map(|wish| wish.specs).unwrap_or_default();
        }
        Ok(Json(clusters))
    });
    listed.await
}

/// For a job's token: the virtual cluster that it is has its environment on every node, and takes jobs.
#[utoipa::path(put, path = "/v1/run/cluster", operation_id = "open_cluster", request_body = Opening, responses((status = OK, body = Done)))]
pub async fn open(State(shared): App, caller: Caller, Body(opening): Body<Opening>) -> Result<Json<Done>> {
    let (_, run) = run_of(&caller)?;
    shared.driver.change(move |core| Ok(core.engine.open_cluster(core.now, run, opening)?)).await?;
    Ok(Json(Done {}))
}

/// A job that names a cluster gets its nodes, its queue and project, and its packages unless it has its own.
pub async fn join(shared: &Arc<Shared>, caller: &Caller, submission: &mut Submission) -> Result<()> {
    let Some(Membership::Joins(name)) = submission.launch.cluster.clone() else { return Ok(()) };
    let (user, wanted) = (caller.user.clone(), name.clone());
    let job = match shared.driver.look(move |core| core.engine.find_cluster(&user, &wanted)).await? {
        Some(cluster) if cluster.state == ClusterState::Ready => cluster.job,
        Some(_) => {
            return Err(Invalid(format!(
                "the cluster {name} is not ready; `dandori cluster list` shows when it is"
            ))
            .into());
        }
        None => {
            return Err(Invalid(format!(
                "you have no cluster named {name}; `dandori cluster list` shows yours"
            ))
            .into());
        }
    };
    let (holder, spec) = shared.read_now(|reader| Ok((views::whole_job(reader, job)?, reader.spec(job)?)))?;
    let placement = &mut submission.placement;
    (placement.queue, placement.project) = (holder.placement.queue.clone(), holder.placement.project.clone());
    placement.reservation = Some(reservation_of_cluster(job));
    submission.launch.packages = submission.launch.packages.take().or(spec.launch.packages);
    Ok(())
}
