//! Replays of the site's own runs, on what it has and on what it might have.

use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::Moment;
use dandori_model::plan::{Replayed, Stock, Trial, Variant, WhatIf};
use dandori_schedule::replay::site::{Batch, Rerun, Site};
use tokio::sync::Mutex;

use super::demand;
use super::supply::Supply;
use crate::api::extract::Body;
use crate::api::{App, Caller};
use crate::failure::{Failure, Result};

/// A replay keeps a core busy, so there is one at a time.
static TURN: Mutex<()> = Mutex::const_new(());

/// The kinds of node and the licences that a replay can vary. For admins.
#[utoipa::path(get, path = "/v1/what-if", responses((status = OK, body = Stock)))]
pub async fn stock(State(shared): App, caller: Caller) -> Result<Json<Stock>> {
    caller.must_be_admin()?;
    Ok(Json(shared.driver.look(|core| Supply::of(&core.engine)).await?.stock()))
}

/// Replays the runs of a period on the site as it is, and on each variant. It changes nothing. For admins.
#[utoipa::path(post, path = "/v1/what-if", request_body = WhatIf, responses((status = OK, body = Replayed)))]
pub async fn replay(
    State(shared): App,
    caller: Caller,
    Body(request): Body<WhatIf>,
) -> Result<Json<Replayed>> {
    caller.must_be_admin()?;
    request.check()?;
    let supply = shared.driver.look(|core| Supply::of(&core.engine)).await?;
    let unchanged = supply.with(&Variant::default())?;
    let variants = request.variants.iter().map(|it| Ok(supply.with(it)?)).collect::<Result<Vec<_>>>()?;
    let busy = || Failure::new(StatusCode::CONFLICT, "another replay is under way; try again in a moment");
    let turn = tokio::time::timeout(WhatIf::TIME.into(), TURN.lock()).await.map_err(|_| busy())?;
    let replayed = shared.blocking(move |shared| {
        // It is held until the work ends, even if the caller hangs up.
        let _turn = turn;
        let deadline = Instant::now() + Duration::from(WhatIf::TIME);
        let (from, to) = (request.from, request.to.unwrap_or(Moment::NEVER));
        let mut found = shared.read_now(|reader| Ok(reader.runs_between(from, to, WhatIf::RUNS + 1)?))?;
        let is_cut = found.len() > WhatIf::RUNS;
        // What ran on another cluster took no room here.
        found.retain(|run| run.places.iter().all(|place| !supply.bridges.contains(&place.node)));
        let runs = &found[found.len().saturating_sub(WhatIf::RUNS)..];
        let batches = demand::batches(runs, &supply.machines);
        Ok(Replayed {
            first: runs.first().map(|run| run.submitted),
            runs: runs.len() as u64,
            is_cut,
            real: runs.iter().map(|run| run.started - run.ready).collect(),
            unchanged: trial(&unchanged, &batches, deadline)?,
            variants: variants.iter().map(|site| trial(site, &batches, deadline)).collect::<Result<_>>()?,
        })
    });
    replayed.await.map(Json)
}

fn trial(site: &Site, batches: &[Batch], deadline: Instant) -> Result<Trial> {
    let reruns = site.replay(batches, || Instant::now() < deadline).ok_or_else(|| {
        let why = format!("the replay took more than {}; choose a shorter period", WhatIf::TIME);
        Failure::new(StatusCode::UNPROCESSABLE_ENTITY, why)
    })?;
    let cpus = site.machines.iter().map(|machine| u64::from(machine.capacity.cpus)).sum();
    let first = batches.first().map(|batch| batch.ready).unwrap_or_default();
    let length = reruns.iter().map(|run| run.end - first).max().unwrap_or_default();
    let (taken, offered) = (reruns.iter().map(core_seconds).sum::<f64>(), cpus as f64 * length.as_seconds());
    Ok(Trial {
        nodes: site.machines.len() as u64,
        cpus,
        waits: reruns.iter().map(|run| run.start - batches[run.batch].ready).collect(),
        utilisation: if offered > 0.0 { taken / offered } else { 0.0 },
        impossible: (batches.iter().map(|batch| batch.lengths.len()).sum::<usize>() - reruns.len()) as u64,
    })
}

fn core_seconds(run: &Rerun) -> f64 {
    (run.end - run.start).as_seconds() * run.rooms.iter().map(|(_, room)| f64::from(room.cpus)).sum::<f64>()
}
