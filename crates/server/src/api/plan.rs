//! The planned schedule, and purchase planning.

mod bars;
mod demand;
mod supply;
mod what_if;

use std::collections::HashMap;

use axum::Json;
use axum::extract::State;
use dandori_model::plan::Plan;
use dandori_store::JobRecord;

use super::routing::routes;
use super::{App, Caller, Routes};
use crate::failure::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(plan)).routes(routes!(what_if::stock, what_if::replay))
}

/// What runs on each node, and where and when what waits is expected to run.
#[utoipa::path(get, path = "/v1/plan", responses((status = OK, body = Plan)))]
async fn plan(State(shared): App, caller: Caller) -> Result<Json<Plan>> {
    let asker = caller.clone();
    let sketch =
        shared.driver.look(move |core| core.engine.sketch(core.now, &asker.user, &|job| name(&asker, job)));
    let sketch = sketch.await?;
    let plan = shared.blocking(move |shared| {
        let mut plan = sketch.plan;
        let timetable = sketch.outlook.timetable(plan.made);
        plan.cut_at = timetable.cut_at;
        for job in &mut plan.waiting {
            let planned = timetable.stints.iter().find(|it| it.job == job.id).map(|it| it.start);
            job.expected_start = job.expected_start.or(planned);
        }
        let rows: HashMap<_, _> = sketch.node_ids.into_iter().zip(0..).collect();
        bars::add_planned(&mut plan, &timetable.stints, &rows, &sketch.labels);
        shared.read_now(|reader| bars::add_ended(&mut plan, reader, &caller))?;
        Ok(plan)
    });
    plan.await.map(Json)
}

/// A name that was not chosen is that of the program.
fn name(caller: &Caller, job: &JobRecord) -> Option<String> {
    (job.is_named || caller.sees_all_of(job)).then(|| job.name.clone())
}
