//! What the server does for a job of Slurm's commands and for no other.

use std::sync::Arc;

use dandori_model::policy::DEFAULT_QUEUE;
use dandori_model::slurm::{Facts, FileNaming, IdBlock};
use dandori_model::{Dependency, Output, Submission, Target};
use dandori_store::{JobRecord, Reader, Result, Spec, TaskRecord};

use crate::api::Caller;
use crate::driver::Core;
use crate::failure;
use crate::shared::Shared;

/// Turns the raw id of an array's task into `ARRAY_INDEX`, and leaves all else as it is. An array's own id stays
/// that of the whole array.
pub fn resolve(reader: &Reader, target: Target) -> Result<Target> {
    let Target { job: id, task: None } = target else { return Ok(target) };
    let Some(array) = reader.last_job_up_to(id)?.filter(|&array| array != id) else { return Ok(target) };
    let spec = reader.spec(array)?;
    let task = spec.launch.slurm.and_then(|_| IdBlock { array, indices: &spec.indices }.task_of(id));
    Ok(if task.is_some() { Target { job: array, task } } else { target })
}

/// [`resolve`] for each of the submission's dependencies.
pub async fn resolve_dependencies(
    shared: &Arc<Shared>,
    mut submission: Submission,
) -> failure::Result<Submission> {
    if submission.after.is_empty() {
        return Ok(submission);
    }
    let resolved = shared.read(move |reader| {
        for dependency in &mut submission.after {
            let Target { job, task } = resolve(reader, dependency.target())?;
            *dependency = Dependency { job, task, ..*dependency };
        }
        Ok(submission)
    });
    resolved.await
}

/// For where one task is wanted: the id of an array is also the raw id of its last task.
pub fn resolve_to_task(reader: &Reader, target: Target) -> Result<Target> {
    let target = resolve(reader, target)?;
    if target.task.is_some() || !reader.job(target.job)?.is_some_and(|job| job.is_array) {
        return Ok(target);
    }
    let spec = reader.spec(target.job)?;
    Ok(Target { task: spec.launch.slurm.and(spec.indices.last()), ..target })
}

/// An array's last task that names its own raw id means itself, and not the whole array.
pub fn own_task(core: &Core, caller: &Caller, target: Target) -> Result<Target> {
    let own = caller.run.and_then(|run| core.engine.run(run)).filter(|(job, ..)| job.id == target.job);
    let Some((job, index, _)) = own else { return Ok(target) };
    let own = Target { job: job.id, task: Some(index) };
    Ok(if resolve_to_task(&core.store, target)? == own { own } else { target })
}

/// Fills in the patterns of the paths to which one task writes.
pub fn name_outputs(job: &JobRecord, task: Option<TaskRecord>, spec: &mut Spec) {
    let Some(facts) = facts(job, spec).filter(|_| task.is_some() || !job.is_array) else { return };
    let index = task.map(|task| task.index);
    let naming = FileNaming {
        job: facts.raw_id(job.id, index),
        array: index.map(|index| (job.id, index)),
        restarts: task.map_or(job.attempts, |task| task.attempts).saturating_sub(1),
        name: &job.name,
        user: &job.account,
        node: job.nodes.first().filter(|_| job.nodes.len() == 1).map_or("%N", String::as_str),
        ..FileNaming::default()
    };
    for output in [&mut spec.launch.stdout, &mut spec.launch.stderr] {
        if let Output::File(path) = output {
            *path = naming.expand(path);
        }
    }
}

pub fn facts(job: &JobRecord, spec: &Spec) -> Option<Facts> {
    spec.launch.slurm.as_ref().map(|_| Facts {
        name: job.name.clone(),
        partition: job.placement.queue.clone().unwrap_or_else(|| DEFAULT_QUEUE.into()),
        account: job.placement.project.clone(),
        array: job.is_array.then(|| spec.indices.clone()),
    })
}
