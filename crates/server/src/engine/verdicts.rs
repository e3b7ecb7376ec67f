//! How a run's ending is told to its user.

use dandori_model::checkpoint::{FOLDER, SAVED};
use dandori_model::wire::{Ending, Exit};
use dandori_model::{Cause, State, Verdict};
use dandori_store::{Eviction, Run};

use super::eviction_cause;

pub(super) fn judge(ending: Ending, run: Run, node: &str) -> (State, Verdict) {
    let verdict = match ending {
        Ending::Finished(Exit::Code(0)) => {
            return (State::Succeeded, Verdict { exit_code: Some(0), ..Verdict::default() });
        }
        Ending::Finished(exit @ Exit::Code(code)) => {
            failure(Cause::Exit, format!("It exited with status {code}."), Some(exit))
        }
        Ending::Finished(exit @ Exit::Signal(signal)) => failure(
            Cause::Signal,
            format!("It was killed by signal {signal}{}.", signal_meaning(signal)),
            Some(exit),
        ),
        Ending::TimedOut(exit) => {
            let limit = run.limits.time.map(|time| format!(" of {time}")).unwrap_or_default();
            failure(Cause::Timeout, format!("It reached its time limit{limit}."), Some(exit))
        }
        Ending::OutOfMemory(exit) => {
            let reason = match run.limits.memory {
                Some(memory) => format!("It went over its memory limit of {memory}."),
                None => format!("It was ended because node {node} ran out of memory."),
            };
            failure(Cause::OutOfMemory, reason, Some(exit))
        }
        Ending::Crowded(exit) => failure(
            Cause::Evicted,
            format!("It was killed because node {node} ran out of memory."),
            Some(exit),
        ),
        Ending::Outgrew { exit, .. } => {
            failure(Cause::Evicted, format!("It outgrew what was guessed for it on {node}."), Some(exit))
        }
        Ending::Killed { exit, problem } => failure(
            Cause::Signal,
            format!("It was ended on {node}: {}.", problem.trim_end_matches('.')),
            Some(exit),
        ),
        Ending::Stopped(exit) if let Some(eviction) = run.eviction => {
            let mut verdict = evicted(eviction, node, Some(exit));
            let saving = run.saving.map(|saving| match saving.is_done {
                true => " It saved a checkpoint to go on from.".into(),
                false => format!(
                    " It saved no checkpoint: on its signal it has {} to write to ${FOLDER} and exit with {SAVED}.",
                    saving.within
                ),
            });
            verdict.reason.iter_mut().for_each(|reason| reason.extend(saving.clone()));
            verdict
        }
        Ending::Stopped(exit) => {
            failure(Cause::NodeLost, format!("Node {node} was told to stop it as stale."), Some(exit))
        }
        Ending::NotStarted { problem, exit_code } => {
            let reason = format!("It could not start on {node}: {}.", problem.trim_end_matches('.'));
            Verdict { exit_code, ..failure(Cause::Start, reason, None) }
        }
        Ending::NotCollected { exit, problem } => failure(
            Cause::Collect,
            format!("Its files could not be brought back from {node}: {}.", problem.trim_end_matches('.')),
            Some(exit),
        ),
        Ending::Lost { problem } | Ending::Unfit { problem, .. } => failure(
            Cause::NodeLost,
            format!("Node {node} lost track of it: {}.", problem.trim_end_matches('.')),
            None,
        ),
    };
    (State::Failed, verdict)
}

pub(super) fn evicted(eviction: Eviction, node: &str, exit: Option<Exit>) -> Verdict {
    failure(Cause::Evicted, format!("It was evicted from {node} {}.", eviction_cause(eviction)), exit)
}

pub(super) fn failure(cause: Cause, reason: String, exit: Option<Exit>) -> Verdict {
    let (exit_code, signal) = match exit {
        None => (None, None),
        Some(Exit::Code(code)) => (Some(code), None),
        Some(Exit::Signal(signal)) => (Some(signal.saturating_add(128)), Some(signal)),
    };
    Verdict { cause: Some(cause), reason: Some(reason), exit_code, signal }
}

/// By Linux's numbers, whatever the server runs on.
fn signal_meaning(signal: i32) -> &'static str {
    match signal {
        1 => " (HUP)",
        2 => " (INT)",
        4 => " (ILL: an instruction that this processor lacks)",
        6 => " (ABRT: it aborted)",
        7 => " (BUS: a bad memory access)",
        8 => " (FPE: an arithmetic error)",
        9 => " (KILL)",
        10 => " (USR1)",
        11 => " (SEGV: a segmentation fault)",
        12 => " (USR2)",
        13 => " (PIPE: a broken pipe)",
        15 => " (TERM)",
        _ => "",
    }
}
