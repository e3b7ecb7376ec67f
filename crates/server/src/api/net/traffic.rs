//! What the ranks of traced jobs sent to each other.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::traffic::RankTraffic;
use dandori_model::{JobId, Size};
use dandori_store::TrafficReport;

use super::{Done, member};
use crate::api::data::program_of;
use crate::api::extract::{Body, Path};
use crate::api::files::run_of;
use crate::api::{App, Caller};
use crate::failure::{Failure, Result};
use crate::views;

const REPORT: Size = Size::mib(8);

/// For a job's token: what the ranks on one node of its run have sent.
#[utoipa::path(put, path = "/v1/run/nodes/{name}/traffic", operation_id = "report_traffic", params(("name" = String, Path)), request_body = RankTraffic, responses((status = OK, body = Done)))]
pub async fn report(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(traffic): Body<RankTraffic, { REPORT.0 }>,
) -> Result<Json<Done>> {
    let (job, run) = run_of(&caller)?;
    traffic.check()?;
    let (program, _) = shared.read(move |reader| program_of(reader, job)).await?;
    let added = shared.driver.change(move |core| {
        let (place, _) = member(core, run, &name)?;
        let from =
            TrafficReport { job, run, place, user: &caller.user, program, ranks: core.engine.ranks_of(run) };
        Ok(core.store.add_traffic(&from, &traffic)?)
    });
    added.await.map(|()| Json(Done {}))
}

/// The bytes that each rank of a job sent to each other.
#[utoipa::path(get, path = "/v1/jobs/{id}/traffic", operation_id = "get_traffic", params(("id" = JobId, Path)), responses((status = OK, body = RankTraffic)))]
pub async fn show(State(shared): App, caller: Caller, Path(id): Path<JobId>) -> Result<Json<RankTraffic>> {
    let traffic = shared.read(move |reader| {
        let job = views::whole_job(reader, id)?;
        caller.may_use(&job)?;
        let why = match reader.traffic(id)? {
            Some(traffic) => return Ok(traffic),
            None if !reader.spec(id)?.launch.trace => "run it with --trace",
            None if !job.state.is_finished() => "it comes when the job has ended",
            None if !job.request.is_parallel() => "run it with --nodes or --ranks-per-node",
            None => {
                "it takes Open MPI with its monitoring component, and a program that reaches MPI_Finalize"
            }
        };
        Err(Failure::new(StatusCode::NOT_FOUND, format!("no traffic of job {id} was recorded; {why}")))
    });
    traffic.await.map(Json)
}
