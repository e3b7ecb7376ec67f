//! Waiting for jobs to end.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use dandori_model::api::{Progress, Selection, WaitRequest};
use dandori_model::{self as model, Target, TaskCounts, limits};
use dandori_store::{JobFilter, Reader, Scan};
use tokio::time::Instant;

use super::extract::Body;
use super::{App, Caller};
use crate::actions::is_selected;
use crate::failure::Result;
use crate::shared::Shared;
use crate::views;

const NAMED_FAILURES: usize = 10;

/// Answers when the selected jobs have all ended, or at the timeout.
#[utoipa::path(post, path = "/v1/waits", request_body = WaitRequest, responses((status = OK, body = Progress)))]
pub async fn wait(
    State(shared): App,
    caller: Caller,
    Body(request): Body<WaitRequest>,
) -> Result<Json<Progress>> {
    let deadline = Instant::now() + request.timeout.min(limits::LONG_POLL).into();
    let asked = Arc::new((caller, request.select));
    loop {
        let asked = Arc::clone(&asked);
        let progress = shared.read(move |reader| progress(reader, &asked.0, &asked.1)).await?;
        match progress.unfinished {
            Some(target) if Instant::now() < deadline => end_of(&shared, target, deadline).await,
            _ => return Ok(Json(progress)),
        }
    }
}

/// Also returns at the deadline, and when the target cannot be read.
async fn end_of(shared: &Shared, target: Target, deadline: Instant) {
    let mut listener = shared.signals.listen(target.job);
    let is_unfinished = |reader: &Reader| {
        let (job, task) = views::find(reader, target)?;
        Ok(!task.map_or(job.state, |task| task.phase.state()).is_finished())
    };
    while shared.read_now(is_unfinished).unwrap_or(false) && listener.news(deadline).await {}
}

/// The unfinished job that it names is the newest, which is likely to end last.
fn progress(reader: &Reader, caller: &Caller, select: &Selection) -> Result<Progress> {
    if select.targets.is_empty() {
        return progress_of_all(reader, JobFilter { parent: caller.job, ..caller.filter(select) });
    }
    let mut progress = Progress::default();
    for &target in &select.targets {
        let (job, task) = views::find(reader, target)?;
        caller.may_watch(&job)?;
        if !is_selected(select, &job, task.as_ref()) {
            continue;
        }
        let state = task.map_or(job.state, |task| job.state_of(&task));
        *progress.jobs.get_mut(state) += 1;
        progress.tasks = progress.tasks + task.map_or(job.tasks, |_| TaskCounts::one(state));
        if !state.is_finished() {
            progress.unfinished = progress.unfinished.max(Some(views::target_of(&job, task)));
        } else if state != model::State::Succeeded && progress.unsuccessful.len() < NAMED_FAILURES {
            progress.unsuccessful.push(target);
        }
    }
    Ok(progress)
}

fn progress_of_all(reader: &Reader, filter: JobFilter) -> Result<Progress> {
    let (jobs, tasks) = reader.count_jobs(&filter)?;
    let newest = |filter: JobFilter, limit: u64| -> Result<Vec<Target>> {
        let scan = Scan { from: None, newest_first: true, limit: limit as u32 };
        Ok(reader.job_ids(&filter, scan)?.into_iter().rev().map(Target::from).collect())
    };
    let states = [model::State::Failed, model::State::Cancelled]
        .into_iter()
        .filter(|&state| jobs.get(state) > 0)
        .collect();
    let unsuccessful = newest(
        JobFilter { states, ..filter.clone() },
        (jobs.failed + jobs.cancelled).min(NAMED_FAILURES as u64),
    )?;
    Ok(Progress {
        jobs,
        tasks,
        unsuccessful,
        unfinished: newest(JobFilter { only_unfinished: true, ..filter }, 1)?.pop(),
    })
}
