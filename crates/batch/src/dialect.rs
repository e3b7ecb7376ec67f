//! What each system must be taught, and what they share in doing it.

use std::collections::BTreeMap;

use dandori_model::bridge::{Cluster, Machines};
use dandori_model::{Moment, Size};

use crate::commands::{Answer, Silence};
use crate::{Error, IDS_AT_ONCE, Id, Job, Order, Submitted};

pub trait Dialect: Send + Sync {
    fn describe(&self) -> Result<Cluster, Error>;
    fn submit(&self, order: &Order) -> Submitted;
    fn list(&self) -> Result<Vec<Job>, Error>;
    /// What is known of jobs that were not listed, and perhaps of others. Of two records of a job, the later
    /// counts. A system that keeps none has an empty answer.
    fn records(&self, sought: Sought, since: Moment) -> Result<Vec<Job>, Error>;
    fn cancel(&self, ids: &[Id]) -> Result<(), Error>;

    /// Submits the operator's arguments for the system to check, in a way that makes no job. `None` where there
    /// are none, or no such way.
    fn rehearse(&self) -> Option<Answer> {
        None
    }

    fn records_at_once(&self) -> usize {
        IDS_AT_ONCE
    }
}

#[derive(Clone, Copy)]
pub enum Sought<'a> {
    Ids(&'a [Id]),
    All,
}

/// How a system says, in lower case, that a failed submission was no rejection.
pub struct Excuses {
    /// The request may have arrived.
    pub lost: &'static [&'static str],
    pub busy: &'static [&'static str],
}

impl Excuses {
    pub fn judge(&self, answer: Result<Answer, Silence>) -> Submitted {
        let answer = match answer {
            Ok(answer) => answer,
            Err(Silence::NotStarted(error)) => return Submitted::Busy(error.0),
            Err(Silence::CutOff(error)) => return Submitted::Unknown(error.0),
        };
        // A site's filter may print lines of its own, and Slurm may add `;cluster`.
        let lines = answer.out.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        let id = lines.filter_map(|line| Id::new(line.split(';').next()?.trim()).ok()).next_back();
        let is_mute = answer.err.trim().is_empty() && answer.out.trim().is_empty();
        match (id, answer.status.code()) {
            (Some(id), Some(0)) => Submitted::Accepted(id),
            // A shell that wraps the command gives a status over 128 for a signal, but so does PBS for an error.
            (Some(_), _) | (None, Some(0 | 137 | 143) | None) => Submitted::Unknown(answer.message()),
            _ if is_mute || answer.complains_of(self.lost) => Submitted::Unknown(answer.message()),
            _ if answer.complains_of(self.busy) => Submitted::Busy(answer.message()),
            _ => Submitted::Rejected(answer.message()),
        }
    }
}

/// Refuses the operator's options that would make a job other than the one that is looked for afterwards.
pub fn check_extra(extra: &[String], queue: &[&str], unusable: &[&str]) -> Result<(), Error> {
    for option in extra.iter().filter_map(|word| word.split('=').next()) {
        if queue.contains(&option) {
            return Err(Error(format!(
                "name the queue with --partition, and not with the argument {option}"
            )));
        } else if unusable.contains(&option) {
            return Err(Error(format!(
                "a bridge cannot follow jobs that are submitted with {option}; leave it out"
            )));
        }
    }
    Ok(())
}

/// From each machine's cores, memory and GPUs.
pub fn by_size(machines: impl IntoIterator<Item = (u32, Size, u32)>) -> Vec<Machines> {
    let mut counts = BTreeMap::new();
    for size in machines.into_iter().filter(|&(cpus, ..)| cpus > 0) {
        *counts.entry(size).or_insert(0) += 1;
    }
    counts.into_iter().map(|((cpus, memory, gpus), count)| Machines { count, cpus, memory, gpus }).collect()
}

/// The greatest of some limits, where `None` is no limit.
pub fn loosest<T: Ord>(limits: impl IntoIterator<Item = Option<T>>) -> Option<T> {
    limits.into_iter().collect::<Option<Vec<_>>>()?.into_iter().max()
}

pub fn with_commas(ids: &[Id]) -> String {
    ids.iter().map(Id::as_str).collect::<Vec<_>>().join(",")
}

pub fn unreadable(command: &str, text: &str) -> Error {
    Error(format!("cannot read the answer of {command}: {:?}", format!("{text:.200}")))
}

pub fn unanswered(error: Error) -> Error {
    Error(format!("{error}; see that the command works in the shell that starts the bridge"))
}

/// A list of owned words.
macro_rules! words {
    ($($word:expr),* $(,)?) => { [$(String::from($word)),*] };
}
pub(crate) use words;
