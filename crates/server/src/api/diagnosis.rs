//! The calls of traced runs, and what may have made a run fail.

use axum::Json;
use axum::extract::State;
use dandori_model::calls::{RECORDING, Recording};
use dandori_model::diagnosis::{CallReport, Diagnosis};
use dandori_model::{Invalid, Target};

use super::extract::{Body, Path};
use super::files::run_of;
use super::net::{Done, member};
use super::routing::routes;
use super::{App, Caller, Routes};
use crate::failure::Result;
use crate::views;

const REPORT: u64 = RECORDING.0 + 1024;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(diagnose)).routes(routes!(import)).routes(routes!(report))
}

/// Compares a job or a task with the good runs of its program. Of an array it takes the first task that failed.
#[utoipa::path(get, path = "/v1/jobs/{id}/diagnosis", params(("id" = Target, Path)), responses((status = OK, body = Diagnosis)))]
async fn diagnose(State(shared): App, caller: Caller, Path(target): Path<Target>) -> Result<Json<Diagnosis>> {
    let diagnosis = shared.blocking(move |shared| {
        shared.read_now(|reader| {
            let (job, task) = views::find(reader, target)?;
            caller.may_use(&job)?;
            crate::diagnosis::diagnose(reader, &shared.streams, &job, task)
        })
    });
    diagnosis.await.map(Json)
}

/// Gives a job or a task that has ended calls that were recorded in another way, in place of any that it has.
#[utoipa::path(put, path = "/v1/jobs/{id}/calls", operation_id = "import_calls", params(("id" = Target, Path)), request_body = Recording, responses((status = OK, body = Done)))]
async fn import(
    State(shared): App,
    caller: Caller,
    Path(target): Path<Target>,
    Body(recording): Body<Recording, REPORT>,
) -> Result<Json<Done>> {
    recording.check()?;
    let imported = shared.driver.change(move |core| {
        core.flush()?;
        let (job, task) = views::find(&core.store, target)?;
        caller.may_use(&job)?;
        if job.is_array && task.is_none() {
            return Err(Invalid(format!("job {0} is an array; name a task, such as {0}_1", job.id)).into());
        }
        if !task.map_or(job.state, |task| job.state_of(&task)).is_finished() {
            return Err(Invalid(format!("job {target} has not ended; give it its trace then")).into());
        }
        Ok(core.store.import_recording(job.id, task.map_or(0, |task| task.index), &recording)?)
    });
    imported.await.map(|()| Json(Done {}))
}

/// For a job's token: the calls that were made on one node of its run.
#[utoipa::path(put, path = "/v1/run/nodes/{name}/calls", operation_id = "report_calls", params(("name" = String, Path)), request_body = CallReport, responses((status = OK, body = Done)))]
async fn report(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(mut report): Body<CallReport, REPORT>,
) -> Result<Json<Done>> {
    let (job, run) = run_of(&caller)?;
    report.recording.check()?;
    let added = shared.driver.change(move |core| {
        let (place, _) = member(core, run, &name)?;
        report.recording.processes.iter_mut().for_each(|process| process.node = Some(name.clone()));
        Ok(core.store.add_recording((job, caller.task), run, place, &report)?)
    });
    added.await.map(|()| Json(Done {}))
}
