//! Stored records as the rows of a listing. No row has a sentence, since those can name a program and its files.

use dandori_model::slurm::listing::ListedRow;
use dandori_model::wire::Course;
use dandori_model::{Attempt, Cause, IndexSet, Moment, NodeId, State, Verdict, Wait};
use dandori_store::{JobRecord, Phase, Run, TaskRecord};

pub fn nodes_of(job: &JobRecord, run: Run) -> Vec<NodeId> {
    let members = job.gangs.get(&run.id).map(|gang| gang.members.iter().map(|member| member.node).collect());
    members.unwrap_or_else(|| vec![run.node])
}

pub fn of_untouched(job: &JobRecord, low: u32, high: u32) -> Option<ListedRow> {
    let tasks = Some(job.untouched.between(low, high)).filter(|tasks| !tasks.is_empty())?;
    Some(without_run(job, tasks, job.state_of(&job.untouched_task(0))))
}

/// `last` is the attempt with which a task of an array has ended.
pub fn of_task(
    job: &JobRecord,
    task: &TaskRecord,
    last: Option<&Attempt>,
    now: Moment,
    name_of: &dyn Fn(NodeId) -> String,
) -> ListedRow {
    if let Some(last) = last {
        return of_attempt(job, task.index, last);
    }
    let bare = without_run(job, IndexSet::range(task.index, task.index), job.state_of(task));
    let restarts = task.attempts.saturating_sub(1);
    match (task.phase, job.started.zip(job.ended)) {
        (Phase::Placed(run), _) if run.started.is_some() => ListedRow {
            is_stopping: run.course == Course::Stop,
            waiting: run.yields_to_owner.then_some(Wait::Owner),
            restarts,
            nodes: nodes_of(job, run).into_iter().map(name_of).collect(),
            started: run.started,
            seconds: run.age(now),
            cpus: job.request.exclusive.then_some(run.room.cpus),
            ..bare
        },
        (Phase::Ended(_), Some((started, ended))) if !job.is_array && !job.nodes.is_empty() => {
            let Verdict { cause, exit_code, signal, .. } = job.verdict;
            ListedRow {
                restarts,
                nodes: job.nodes.iter().cloned().collect(),
                started: Some(started),
                seconds: job.usage.map_or(ended - started, |usage| usage.seconds),
                usage: job.usage,
                cause,
                exit_code,
                signal,
                ..bare
            }
        }
        _ => ListedRow { restarts: task.attempts, ..bare },
    }
}

pub fn of_attempt(job: &JobRecord, task: u32, attempt: &Attempt) -> ListedRow {
    let &Attempt { number, state, started, ended, usage, .. } = attempt;
    let Verdict { cause, exit_code, signal, .. } = attempt.verdict;
    // An attempt is stored with its first node only.
    let has_all_nodes = !job.is_array && number == job.attempts && !job.nodes.is_empty();
    ListedRow {
        restarts: number.saturating_sub(1),
        nodes: if has_all_nodes { job.nodes.iter().cloned().collect() } else { vec![attempt.node.clone()] },
        started: Some(started),
        ended: Some(ended),
        seconds: usage.map_or(ended - started, |usage| usage.seconds),
        usage,
        cause,
        exit_code,
        signal,
        ..ListedRow::bare(job.is_array.then(|| IndexSet::range(task, task)), state)
    }
}

fn without_run(job: &JobRecord, tasks: IndexSet, state: State) -> ListedRow {
    ListedRow {
        ended: job.ended.filter(|_| state.is_finished()),
        cause: (state == State::Failed).then_some(Cause::Dependency),
        ..ListedRow::bare(job.is_array.then_some(tasks), state)
    }
}
