//! The `#SBATCH` lines of a script that is given to `submit`, `run` or `predict`. Flags stand over them.

use std::ffi::OsString;

use anyhow::{Context, Result, bail};
use dandori_model::slurm::Audience;
use dandori_model::{Input, OsText, Output, Placement, Program, Request, Submission, Tasks};
use dandori_slurm::job::Job;
use dandori_slurm::sbatch::{Asked, has_directives, misplaced};
use dandori_slurm::values::GpuCount;

use super::{app, environment, inputs};
use crate::commands::slurm::job;
use crate::output::warn;

/// What the flags said, where the submission does not tell.
pub struct Stated {
    pub has_folder: bool,
    pub is_staged: bool,
    pub variables: Vec<(OsString, OsString)>,
}

/// `submission` is what the flags alone ask for.
pub fn apply(submission: &mut Submission, stated: Stated, connect: app::Connect) -> Result<()> {
    let Program::Script { path, text, .. } = &submission.launch.program else { return Ok(()) };
    misplaced(&text.0).into_iter().for_each(warn);
    if !has_directives(&text.0) {
        return Ok(());
    }
    let hint = format!("in the #SBATCH lines of {path}");
    let Asked { mut job, waits, .. } = Asked::read(Vec::new(), |_| None, &text.0).context(hint.clone())?;
    if job.is_test {
        bail!("{hint}: --test-only is for sbatch; use `dandori predict`");
    }
    if waits {
        job.skip("wait", "`dandori run` and `dandori wait` do that");
    }
    let flags = submission.clone();
    give_way(&mut job, &flags).context(hint.clone())?;
    surround(&mut job, submission, stated).context(hint.clone())?;
    job::fill(&mut job, submission).context(hint)?;
    restore(submission, &flags);

    let counts = job.node_counts()?;
    let is_open = job.account.is_some() || job.partitions.len() > 1 || counts.start() < counts.end();
    if is_open || job.mail_on.is_some() {
        let connection = connect()?;
        let offer = |it: &Submission| {
            let predicted = is_open.then(|| connection.client().ok()?.predict(it).ok()).flatten();
            Ok(predicted.and_then(|it| it.refusal).map_or(Ok(()), Err))
        };
        // If it is still refused, the submit says why.
        _ = job::negotiate(&connection, &mut job, submission, offer)?;
    }
    let request = &mut submission.request;
    (request.gpus, request.nodes) =
        (flags.request.gpus.or(request.gpus), flags.request.nodes.or(request.nodes));
    job.warnings().for_each(|warning| warn(format!("#SBATCH {warning}")));
    Ok(())
}

/// Takes the flags into the options, so that what follows from both agrees.
fn give_way(job: &mut Job, flags: &Submission) -> Result<()> {
    let (Request { cpus, memory, time, exclusive, gpus, nodes, ranks_per_node }, launch) =
        (flags.request, &flags.launch);
    flags.request.check()?;
    job.time = time.or(job.time);
    job.exclusive |= exclusive;
    if memory.is_some() {
        (job.memory, job.memory_per_cpu, job.memory_per_gpu) = (memory, None, None);
    }
    if let Some(gpus) = gpus {
        let earlier = [job.gpus.take(), job.gpus_per_node.take(), job.gpus_per_task.take()];
        let model = earlier.into_iter().flatten().find_map(|it| it.model);
        job.gpus_per_node = Some(GpuCount { model, count: gpus.devices() });
    }
    if !flags.placement.nodes.is_empty() {
        (job.node_list, job.excluded) = (None, None);
    }
    if ranks_per_node.is_some() {
        (job.tasks, job.tasks_per_node, job.tasks_per_gpu) = (None, ranks_per_node, None);
    }
    if let Some(nodes) = nodes {
        job.nodes = Some((nodes, nodes));
        job.tasks = job.tasks.map(|tasks| tasks.max(nodes));
        job.tasks_per_node = job.tasks_per_node.filter(|_| job.tasks.is_none());
    }
    if let Some(cpus) = cpus {
        let nodes = *job.node_counts()?.start();
        job.cpus_per_gpu = None;
        let tasks = job.request(nodes)?.ranks_per_node.unwrap_or(1);
        (job.nodes, job.least_cpus) = (Some((nodes, nodes)), Some(cpus));
        (job.cpus_per_task, job.overcommits) = (Some((cpus / tasks).max(1)), cpus < tasks);
    }
    job.partitions.retain(|_| flags.placement.queue.is_none());
    job.account.take_if(|_| flags.placement.project.is_some());
    job.mail_on.take_if(|_| flags.notify.is_some());
    job.input.take_if(|_| launch.stdin != Input::Empty);
    job.output.take_if(|_| launch.stdout != Output::Keep);
    Ok(())
}

/// Its folder and its variables.
fn surround(job: &mut Job, submission: &mut Submission, stated: Stated) -> Result<()> {
    job.folder.take_if(|_| stated.has_folder);
    if job.folder.take_if(|_| stated.is_staged).is_some() {
        job.skip("chdir", "a staged job runs in its scratch folder");
    }
    let launch = &mut submission.launch;
    if job.folder.is_some() {
        let folder = job::folder(job)?;
        launch.whereabouts = dandori_agent::whereabouts::of(&folder);
        launch.folder = folder.into();
        submission.input_sizes = inputs::sizes(launch);
        submission.line_sizes = inputs::of_lines(launch, &submission.tasks);
    }
    let (mut inherited, mut named) = job::variables(job)?;
    inherited.retain(|_| !stated.is_staged);
    named.extend(stated.variables);
    let has_moved = !stated.is_staged && (stated.has_folder || job.folder.is_some());
    launch.environment =
        environment::for_job(inherited, has_moved.then(|| launch.folder.as_path().into()).as_ref(), named);
    Ok(())
}

/// Puts back what the flags said, and the options have written over.
fn restore(submission: &mut Submission, flags: &Submission) {
    fn prefer<T: Clone + Default + PartialEq>(value: &mut T, flag: &T) {
        if *flag != T::default() {
            value.clone_from(flag);
        }
    }
    prefer(&mut submission.name, &flags.name);
    prefer(&mut submission.comment, &flags.comment);
    prefer(&mut submission.tasks, &flags.tasks);
    prefer(&mut submission.after, &flags.after);
    prefer(&mut submission.priority, &flags.priority);
    prefer(&mut submission.hold, &flags.hold);
    prefer(&mut submission.begin, &flags.begin);
    prefer(&mut submission.no_requeue, &flags.no_requeue);
    prefer(&mut submission.haste, &flags.haste);
    prefer(&mut submission.notify, &flags.notify);

    let Placement { queue, project, reservation, nodes, labels, licenses, same, .. } =
        &mut submission.placement;
    prefer(queue, &flags.placement.queue);
    prefer(project, &flags.placement.project);
    prefer(reservation, &flags.placement.reservation);
    prefer(nodes, &flags.placement.nodes);
    prefer(labels, &flags.placement.labels);
    prefer(licenses, &flags.placement.licenses);
    prefer(same, &flags.placement.same);

    let (is_array, launch) = (submission.tasks != Tasks::One, &mut submission.launch);
    prefer(&mut launch.warning, &flags.launch.warning);
    if let Some(batch) = launch.slurm.as_mut().filter(|_| flags.launch.warning.is_some()) {
        batch.warned = Audience::Shell;
    }
    if let Input::File(path) = &flags.launch.stdin {
        launch.stdin = Input::File(in_slurms_patterns(path, is_array));
    }
    for (stream, flag) in
        [(&mut launch.stdout, &flags.launch.stdout), (&mut launch.stderr, &flags.launch.stderr)]
    {
        match flag {
            Output::File(path) => *stream = Output::File(in_slurms_patterns(path, is_array)),
            other => prefer(stream, other),
        }
    }
}

/// A flag's path, for a job whose node fills in Slurm's patterns.
fn in_slurms_patterns(path: &OsText, is_array: bool) -> OsText {
    let (mut bytes, mut translated) = (path.0.iter().peekable(), Vec::new());
    while let Some(&byte) = bytes.next() {
        if byte != b'%' {
            translated.push(byte);
            continue;
        }
        translated.extend(match bytes.next_if(|letter| b"jan%".contains(letter)) {
            Some(b'j') => &b"%A"[..],
            Some(b'a') if is_array => b"%a",
            Some(b'a') => b"0",
            Some(b'n') => {
                warn("in a job with #SBATCH lines, %n counts the attempts from 0");
                b"%r"
            }
            _ => b"%%",
        });
    }
    OsText(translated)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flags_patterns_keep_their_meaning() {
        assert_eq!(in_slurms_patterns(&"%j/%a %%a %x 5%".into(), true), "%A/%a %%a %%x 5%%".into());
        assert_eq!(in_slurms_patterns(&"%j.%a".into(), false), "%A.0".into());
    }
}
