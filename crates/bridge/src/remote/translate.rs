//! From a run to a job of the other server, and from that job's end to the run's.

use dandori_files::Numbers;
use dandori_model::learn::MemoryCurve;
use dandori_model::samples::{RunSamples, RunSeries};
use dandori_model::wire::{Ending, Exit, Lack};
use dandori_model::{
    Cause, Job, Launch, NodeFilter, Origin, Placement, Program, Request, RunId, State, Submission, Target,
    Wait,
};

use crate::outlet::{Run, Setup};

/// What all the jobs of one bridge have in common.
pub struct Translator {
    mark: String,
    own_url: String,
    queue: Option<String>,
    shared_folders: Vec<std::path::PathBuf>,
}

impl Translator {
    pub fn new(Setup { settings, mark, site, .. }: &Setup) -> Self {
        let (queue, shared_folders) = (settings.partition.clone(), settings.shared_folders.clone());
        Self { mark: mark.clone(), own_url: site.url.clone(), queue, shared_folders }
    }

    fn keyed(&self, run: RunId, launch: Launch) -> Submission {
        Submission {
            key: Some(format!("bridge-{}-{run}", self.mark)),
            placement: Placement { queue: self.queue.clone(), ..Placement::default() },
            // Whether a task runs again is for its own server to say.
            no_requeue: true,
            ..Submission::of(launch)
        }
    }

    /// Guesses are left out: the other server makes its own, and those fail no job.
    pub fn submission(&self, Run { launch: given, assignment, .. }: &Run) -> Submission {
        let (job, task, attempt, steering) =
            (assignment.job, assignment.task, assignment.attempt, assignment.steering);
        let (forward, mut launch) =
            (assignment.forward.as_deref().cloned().unwrap_or_default(), given.launch.clone());
        let (line, slurm) = (assignment.line.clone(), given.slurm.clone());
        launch.origin = Some(Box::new(Origin { job, task, line, attempt, slurm }));
        let is_declared =
            self.shared_folders.iter().any(|shared| launch.folder.as_path().starts_with(shared));
        launch.whereabouts.take_if(|_| is_declared);
        launch.slurm.iter_mut().for_each(|batch| batch.singleton = false);
        if let Some(staging) = &mut launch.staging {
            let filled = Numbers { job: Some(job), task: task.or(Some(0)), attempt: Some(attempt) }
                .fill(&staging.collect);
            staging.collect = filled.iter().map(|pattern| pattern.replace('%', "%%")).collect();
        }
        let mut submission = Submission {
            // A name that is stated is shown to other users, and the program's is not.
            name: Some(forward.name).filter(|name| !name.is_empty() && *name != launch.program.name()),
            comment: Some(format!("{} of {}", Target { job, task }, self.own_url)),
            request: Request { time: steering.time, memory: steering.memory, ..forward.request },
            ..self.keyed(assignment.run, launch)
        };
        let filter = NodeFilter { has_crossed: true, ..NodeFilter::default() };
        submission.placement.filter = Some(Box::new(filter));
        submission
    }

    /// Finds the run's job by its key. If there is none it makes one that is held, so that a submit that is still
    /// on its way makes no other.
    pub fn probe(&self, run: RunId) -> Submission {
        let launch = Launch::of(Program::Command(vec!["false".into()]), "/".into());
        Submission { name: Some("unsent".into()), hold: true, ..self.keyed(run, launch) }
    }
}

/// Why the run is not to be passed on at all.
pub fn objection(launch: &Launch) -> Option<Ending> {
    let problem = "a terminal does not reach into another dandori; choose a node with --node".into();
    launch.terminal.then_some(Ending::NotStarted { problem, exit_code: None })
}

/// For a job that no node there may run, and that would wait for ever.
pub fn unfitness(job: &Job, launch: &Launch) -> Option<Ending> {
    let Some(Wait::Barred { why }) = &job.waiting else { return None };
    let is_of_folder = launch.whereabouts.is_some() && why.contains("its folder");
    let problem = why.split("; with --stage").next().unwrap_or(why);
    let (lack, problem) =
        (if is_of_folder { Lack::Folder } else { Lack::Account }, format!("behind it, {problem}"));
    Some(Ending::Unfit { lack, problem })
}

/// Of a job that has ended. `was_stopped` says that the run's own server wanted that.
pub fn ending(job: &Job, was_stopped: bool) -> Ending {
    let (verdict, id) = (&job.verdict, job.id);
    let exit = verdict.signal.map(Exit::Signal).or(verdict.exit_code.map(Exit::Code));
    let (exit, reason) =
        (exit.unwrap_or(Exit::Signal(libc::SIGTERM)), verdict.reason.as_deref().unwrap_or_default());
    let problem = format!("job {id} of the other server says: {reason}");
    match (job.state, verdict.cause) {
        (State::Succeeded, _) => Ending::Finished(Exit::Code(0)),
        (State::Cancelled, _) if was_stopped => Ending::Stopped(exit),
        (State::Cancelled, _) if job.attempts == 0 => Ending::NotStarted { problem, exit_code: None },
        (State::Cancelled, _) => Ending::Killed { exit, problem },
        (_, Some(Cause::Exit | Cause::Signal)) => Ending::Finished(exit),
        (_, Some(Cause::Timeout)) => Ending::TimedOut(exit),
        (_, Some(Cause::OutOfMemory)) => Ending::OutOfMemory(exit),
        (_, Some(Cause::Collect)) => Ending::NotCollected { exit, problem },
        (_, Some(Cause::Start | Cause::Dependency)) => {
            Ending::NotStarted { problem, exit_code: verdict.exit_code }
        }
        (_, Some(Cause::NodeLost | Cause::Evicted) | None) => Ending::Lost { problem },
    }
}

pub fn curves(samples: &RunSamples) -> Option<(RunSeries, MemoryCurve)> {
    let (mut bytes, mut curve) = (Vec::new(), MemoryCurve::default());
    for point in &samples.points {
        let age = point.time - samples.started;
        bytes.extend(
            [age.as_seconds() as f32, point.cores, point.memory.0 as f32].map(f32::to_le_bytes).concat(),
        );
        curve.note(age, point.memory);
    }
    Some((RunSeries::from_bytes(&bytes).ok().filter(|_| !bytes.is_empty())?, curve))
}
