//! Stored records as users see them.

use std::sync::Arc;

use dandori_model::{Attempt, Cause, Job, JobDetail, JobId, State, Target, Task, TaskCounts, Verdict};
use dandori_store::{JobRecord, Phase, Reader, TaskRecord};

use crate::failure::{Failure, Result};

/// A job, and the task if the target names one, as the raw id of a task of Slurm's does too.
pub fn find(reader: &Reader, target: Target) -> Result<(JobRecord, Option<TaskRecord>)> {
    let Some(job) = reader.job(target.job)? else {
        let task = Some(crate::slurm::resolve(reader, target)?).filter(|&task| task != target);
        return find(reader, task.ok_or_else(|| Failure::not_found(target.job.into()))?);
    };
    let Some(index) = target.task else { return Ok((job, None)) };
    let task =
        reader.task(&job, index)?.filter(|_| job.is_array).ok_or_else(|| Failure::not_found(target))?;
    Ok((job, Some(task)))
}

/// For where the raw id of a task will not do.
pub fn whole_job(reader: &Reader, id: JobId) -> Result<JobRecord> {
    reader.job(id)?.ok_or_else(|| Failure::not_found(id.into()))
}

pub fn target_of(job: &JobRecord, task: Option<TaskRecord>) -> Target {
    Target { job: job.id, task: task.map(|task| task.index) }
}

/// Without what only the engine knows.
pub fn job(reader: &Reader, record: JobRecord) -> Result<Job> {
    let verdict = match record.state {
        State::Succeeded => Verdict { exit_code: Some(0), ..Verdict::default() },
        State::Cancelled => cancelled(record.verdict.clone()),
        State::Failed if record.is_array && record.verdict.cause.is_none() => array_failure(reader, &record)?,
        State::Failed => record.verdict.clone(),
        _ => Verdict::default(),
    };
    Ok(Job {
        id: record.id,
        task: None,
        name: record.name,
        user: record.user,
        state: record.state,
        verdict,
        waiting: None,
        remote_id: record.bridged.and_then(|bridged| bridged.id),
        nodes: record.nodes.into_iter().collect(),
        attempts: record.attempts,
        submitted: record.submitted,
        started: record.started,
        ended: record.ended,
        expected_start: None,
        expected_end: None,
        estimate: record.expectation.map(|expectation| expectation.estimate(record.request)),
        is_array: record.is_array,
        tasks: record.tasks,
        max_running: record.max_running,
        request: record.request,
        placement: Arc::unwrap_or_clone(record.placement),
        priority: record.priority,
        retries: record.retries,
        begin: record.begin,
        usage: record.usage,
    })
}

fn cancelled(verdict: Verdict) -> Verdict {
    Verdict { reason: verdict.reason.or_else(|| Some("It was cancelled.".into())), ..verdict }
}

fn array_failure(reader: &Reader, record: &JobRecord) -> Result<Verdict> {
    let Some(first) = reader.tasks(record, Some(State::Failed), 0, 1)?.pop() else {
        return Ok(Verdict::default());
    };
    let Task { index, verdict, .. } = task(reader, record, &first)?;
    let (failed, total, reason) =
        (record.tasks.failed, record.tasks.total(), verdict.reason.unwrap_or_default());
    Ok(Verdict {
        reason: Some(format!("{failed} of {total} tasks failed. Task {index}: {reason}")),
        ..verdict
    })
}

pub fn task(reader: &Reader, job: &JobRecord, task: &TaskRecord) -> Result<Task> {
    let state = job.state_of(task);
    let last = reader.attempt(task.job, task.index, task.attempts)?.map(|record| record.attempt);
    let usage = last.as_ref().and_then(|attempt| attempt.usage);
    let bare = Task {
        index: task.index,
        state,
        verdict: Verdict::default(),
        attempts: task.attempts,
        node: None,
        started: None,
        ended: None,
        usage,
    };
    Ok(match (task.phase, last.filter(|attempt| attempt.state == state)) {
        (Phase::Ended(_), Some(Attempt { node, verdict, started, ended, .. })) => {
            Task { verdict, node: Some(node), started: Some(started), ended: Some(ended), ..bare }
        }
        (Phase::Ended(State::Failed), None) => {
            let reason = job
                .verdict
                .reason
                .clone()
                .unwrap_or_else(|| "A job that it waited for did not succeed.".into());
            Task {
                verdict: Verdict {
                    cause: Some(Cause::Dependency),
                    reason: Some(reason),
                    ..Verdict::default()
                },
                ended: job.ended,
                ..bare
            }
        }
        (Phase::Ended(_), None) => Task { verdict: cancelled(Verdict::default()), ended: job.ended, ..bare },
        (Phase::Placed(run), _) if run.started.is_some() => {
            Task { node: reader.node_name(run.node)?, started: run.started, ..bare }
        }
        _ => bare,
    })
}

pub fn detail(reader: &Reader, record: JobRecord, of_task: Option<TaskRecord>) -> Result<JobDetail> {
    let id = record.id;
    let mut spec = reader.spec(id)?;
    crate::slurm::name_outputs(&record, of_task, &mut spec);
    let index = of_task.map(|task| task.index);
    let history =
        index.or((!record.is_array).then_some(0)).map(|index| reader.attempts(id, index)).transpose()?;
    let line = index.filter(|_| spec.has_lines).map(|index| reader.lines(id, vec![index])).transpose()?;
    let of_task = of_task.map(|one| task(reader, &record, &one)).transpose()?;
    let (after, no_requeue, retry_with_more) =
        (record.after.clone(), record.no_requeue, record.retry_with_more);
    let (haste, latest_start) =
        record.trading.as_ref().map(|it| (it.haste, it.latest_start)).unwrap_or_default();
    let mut job = job(reader, record)?;
    let array = job.is_array.then(|| spec.indices.to_string());
    if let Some(Task { index, state, verdict, attempts, node, started, ended, usage }) = of_task {
        let tasks = TaskCounts::one(state);
        job = Job {
            task: Some(index),
            state,
            verdict,
            nodes: Vec::from_iter(node),
            attempts,
            started,
            ended,
            tasks,
            usage,
            ..job
        };
    }
    let mut advised = spec.advised;
    if let Some(advised) = &mut advised {
        advised.satisfied = reader.rating(id)?.map(|rating| rating.satisfied);
    }
    Ok(JobDetail {
        job,
        advised,
        comment: spec.comment,
        form: spec.form,
        command: spec.launch.program.words(),
        folder: spec.launch.folder,
        staging: spec.launch.staging,
        checkpoint: spec.launch.checkpoint,
        trace: spec.launch.trace,
        packages: spec.launch.packages,
        cluster: spec.launch.cluster,
        stdout: spec.launch.stdout,
        stderr: spec.launch.stderr,
        array,
        line: line.and_then(|lines| lines.into_values().next()),
        after,
        no_requeue,
        haste,
        latest_start,
        retry_with_more,
        history: history.into_iter().flatten().map(|record| record.attempt).collect(),
    })
}
