//! What the server does for a job of Slurm's commands and for no other.

use dandori_model::Target;
use dandori_model::policy::DEFAULT_QUEUE;
use dandori_model::slurm::{Facts, IdBlock};
use dandori_store::{JobRecord, Reader, Result, Spec};

/// Turns the raw id of an array's task into `ARRAY_INDEX`, and leaves all else as it is. An array's own id stays
/// that of the whole array.
pub fn resolve(reader: &Reader, target: Target) -> Result<Target> {
    let Target { job: id, task: None } = target else { return Ok(target) };
    let Some(array) = reader.last_job_up_to(id)?.filter(|&array| array != id) else { return Ok(target) };
    let spec = reader.spec(array)?;
    let task = spec.launch.slurm.and_then(|_| IdBlock { array, indices: &spec.indices }.task_of(id));
    Ok(if task.is_some() { Target { job: array, task } } else { target })
}

pub fn facts(job: &JobRecord, spec: &Spec) -> Option<Facts> {
    spec.launch.slurm.as_ref().map(|_| Facts {
        name: job.name.clone(),
        partition: job.placement.queue.clone().unwrap_or_else(|| DEFAULT_QUEUE.into()),
        account: job.placement.project.clone(),
        array: job.is_array.then(|| spec.indices.clone()),
    })
}
