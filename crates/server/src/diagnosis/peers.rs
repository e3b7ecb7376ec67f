//! The runs that another is compared with: its sibling tasks, and its user's latest runs of the same program.

use std::collections::BTreeMap;

use dandori_diagnose::circumstances::{self, Trait};
use dandori_learn::Kind;
use dandori_model::diagnosis::SuspectKind;
use dandori_model::{Cause, RunId, State, Target};
use dandori_store::{JobFilter, JobRecord, Reader, Scan, Spec, Subject, TaskRecord};

use crate::failure::Result;

/// The user's latest jobs that are looked at, and again as many of the same name.
const JOBS: u32 = 200;
/// Of the good runs, and of the failed ones.
const RUNS: usize = 100;
/// Likewise, of another array.
const TASKS_OF_ANOTHER: u32 = 5;

/// The last attempt of a task that has ended.
#[derive(Clone)]
pub struct Run {
    pub target: Target,
    pub task: TaskRecord,
    pub id: RunId,
    pub attempt: u32,
    pub is_good: bool,
    /// It says nothing of the program.
    is_interrupted: bool,
    pub traits: Vec<Trait>,
}

/// A job, with what all its tasks have in common.
struct Common<'a> {
    job: &'a JobRecord,
    has_lines: bool,
    traits: Vec<Trait>,
}

impl<'a> Common<'a> {
    fn of(reader: &Reader, job: &'a JobRecord, spec: &Spec) -> Result<Self> {
        let words = Vec::from_iter(spec.launch.program.words().iter().map(|word| word.lossy().into_owned()));
        let mut traits = circumstances::parameters(&words);
        let request = job.request;
        let stated = [
            ("submit --cpus", request.cpus.map(|it| it.to_string())),
            ("submit --memory", request.memory.map(|it| it.to_string())),
            ("submit --time", request.time.map(|it| it.to_string())),
            ("submit --nodes", request.nodes.map(|it| it.to_string())),
        ];
        traits.extend(
            stated
                .into_iter()
                .filter_map(|(key, value)| Some(Trait::new(SuspectKind::Parameter, key, value?))),
        );
        traits
            .extend(reader.environment(job.id)?.iter().filter_map(|it| circumstances::variable(&it.lossy())));
        let lock = spec.launch.packages.as_ref().and_then(|wish| wish.lock).map(|id| reader.lock_by_id(id));
        let packages = lock.transpose()?.flatten().into_iter().flat_map(|lock| lock.packages);
        traits.extend(packages.map(|it| Trait::new(SuspectKind::Package, &it.name, it.version)));
        Ok(Self { job, has_lines: spec.has_lines, traits })
    }

    fn run(&self, reader: &Reader, task: TaskRecord) -> Result<Option<Run>> {
        let Self { job, .. } = self;
        let Some(last) = reader.attempts(job.id, task.index)?.pop() else { return Ok(None) };
        let (attempt, mut traits) = (last.attempt, self.traits.clone());
        let is_spread = !job.is_array && job.request.node_count() > 1;
        let nodes = if is_spread { Vec::from_iter(job.nodes.iter().cloned()) } else { vec![attempt.node] };
        traits.extend(nodes.into_iter().map(|node| Trait::new(SuspectKind::Node, "node", node)));
        if self.has_lines {
            let lines = reader.lines(job.id, vec![task.index])?.into_values();
            traits.extend(lines.flat_map(|line| circumstances::of_line(&line.lossy())));
        }
        Ok(Some(Run {
            target: Target { job: job.id, task: job.is_array.then_some(task.index) },
            task,
            id: last.run,
            attempt: attempt.number,
            is_good: attempt.state == State::Succeeded,
            is_interrupted: attempt.verdict.cause == Some(Cause::Evicted),
            traits,
        }))
    }
}

pub fn own(reader: &Reader, job: &JobRecord, task: TaskRecord) -> Result<Option<Run>> {
    Common::of(reader, job, &reader.spec(job.id)?)?.run(reader, task)
}

/// The nearest first.
pub fn like(reader: &Reader, job: &JobRecord, own: &Run) -> Result<Vec<Run>> {
    let program_of = |job, spec: &Spec| Kind::number_of(&Subject::stored(job, spec).describe());
    let mut jobs = BTreeMap::from([(job.id, job.clone())]);
    for name in [None, Some(job.name.clone())] {
        let filter = JobFilter { user: Some(job.user.clone()), name, ..JobFilter::default() };
        let found = reader.jobs(&filter, Scan { from: None, newest_first: true, limit: JOBS })?;
        jobs.extend(found.into_iter().map(|job| (job.id, job)));
    }
    let mut jobs = Vec::from_iter(jobs.values());
    jobs.sort_by_key(|other| other.id.0.abs_diff(job.id.0));
    let (program, mut runs) = (program_of(job, &reader.spec(job.id)?), [Vec::new(), Vec::new()]);
    for other in jobs {
        let spec = reader.spec(other.id)?;
        if runs.iter().all(|runs| runs.len() >= RUNS) || program_of(other, &spec) != program {
            continue;
        }
        let common = Common::of(reader, other, &spec)?;
        let most = if other.id == job.id { RUNS as u32 } else { TASKS_OF_ANOTHER };
        for (state, runs) in [State::Succeeded, State::Failed].into_iter().zip(&mut runs) {
            let wanted =
                u64::from(most).min(other.tasks.get(state)).min(RUNS.saturating_sub(runs.len()) as u64);
            for task in reader.touched_tasks(other.id, Some(state), 0, wanted as u32)? {
                runs.extend(
                    common.run(reader, task)?.filter(|run| run.target != own.target && !run.is_interrupted),
                );
            }
        }
    }
    Ok(runs.concat())
}
