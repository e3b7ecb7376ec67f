//! Other batch systems, through their own commands, as an ordinary user on a login node. Every call blocks, for
//! a limited time. This crate knows nothing of dandori's server.

mod allocation;
mod commands;
mod dialect;
mod gridengine;
mod job;
mod pbs;
mod script;
mod slurm;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use dandori_model::bridge::{Cluster, System};
use dandori_model::{Moment, Span};

use commands::Commands;
use dialect::{Dialect, Sought};

pub use allocation::{Allocation, Host};
pub use job::{End, Finding, Id, Job, Needs, Order, State, Submitted, Tag};

/// The message names the cause and, where there is one, the fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

#[derive(Debug, Clone)]
pub struct Settings {
    pub system: System,
    /// The partition or queue, if not the default one.
    pub queue: Option<String>,
    /// The operator's arguments for `sbatch` or `qsub`. With `-pe NAME`, only the name is given.
    pub extra: Vec<String>,
    /// How long one command may take.
    pub patience: Span,
    /// Where `PATH` and the system's own settings are read. No command or job gets the rest.
    pub environment: Vec<(OsString, OsString)>,
}

impl Settings {
    /// With this process's environment.
    pub fn new(system: System) -> Self {
        let environment = std::env::vars_os().collect();
        Self { system, queue: None, extra: Vec::new(), patience: Span::seconds(60), environment }
    }
}

/// One queue of one system. It is `Send` and `Sync`.
pub struct Batch(Box<dyn Dialect>);

/// For one command line.
const IDS_AT_ONCE: usize = 500;
/// How far the clock of the system's controller may be behind this one.
const SKEW: Span = Span::seconds(3600);

impl Batch {
    /// Checks that the commands exist and answer.
    pub fn open(settings: Settings) -> Result<Self, Error> {
        let commands = Commands::new(&settings)?;
        Ok(Self(match settings.system {
            System::Slurm => Box::new(slurm::Slurm::open(commands, settings)?),
            System::GridEngine => Box::new(gridengine::GridEngine::open(commands, settings)?),
            System::Pbs => Box::new(pbs::Pbs::open(commands, settings)?),
            System::Dandori => return Err(Error("dandori is not reached through commands".into())),
        }))
    }

    pub fn describe(&self) -> Result<Cluster, Error> {
        self.0.describe()
    }

    /// Fails if the system would reject every job for the operator's arguments. It may object to the trial job for
    /// reasons that real ones will not give it, such as its size, and those are passed over.
    pub fn check_arguments(&self) -> Result<(), Error> {
        let faults = [
            "invalid",
            "unrecognized",
            "unknown",
            "does not exist",
            "requires an argument",
            "unable to open",
        ];
        match self.0.rehearse().filter(|answer| !answer.status.success() && answer.complains_of(&faults)) {
            Some(answer) => Err(Error(format!(
                "every job would be rejected: {}; correct --submit-arg, or drop it with `--forget submit-arg`",
                answer.message()
            ))),
            None => Ok(()),
        }
    }

    pub fn submit(&self, order: &Order) -> Submitted {
        match script::check(order) {
            Ok(()) => self.0.submit(order),
            Err(error) => Submitted::Rejected(error.0),
        }
    }

    /// This user's jobs that have a tag, in one query. A job's absence says nothing of it: hold an inquest.
    pub fn list(&self) -> Result<Vec<Job>, Error> {
        self.0.list()
    }

    /// A finding for each of `ids`. None was submitted before `since`.
    pub fn inquest(&self, ids: &[Id], since: Moment) -> BTreeMap<Id, Finding> {
        let mut findings = BTreeMap::new();
        if ids.is_empty() {
            return findings;
        }
        // The queue is asked first, since a job moves from there to the records.
        let listed = self.list();
        let is_failure = listed.is_err();
        findings.extend(weigh(ids, listed));
        if !is_failure {
            let missing = findings.iter().filter(|(_, finding)| **finding == Finding::Forgotten);
            let missing: Vec<Id> = missing.map(|(id, _)| id.clone()).collect();
            let batches = missing.chunks(self.0.records_at_once());
            findings
                .extend(batches.flat_map(|ids| weigh(ids, self.0.records(Sought::Ids(ids), since - SKEW))));
        }
        findings
    }

    /// The jobs with these tags, ended or not, of which none was submitted before `since`. A tag is missing from
    /// the answer only if the controller and the records, where some are kept, both answered without it.
    pub fn find(&self, tags: &[Tag], since: Moment) -> Result<Vec<Job>, Error> {
        let mut missing: BTreeSet<_> = tags.iter().collect();
        let mut jobs = if missing.is_empty() { Vec::new() } else { self.list()? };
        jobs.retain(|job| missing.contains(&job.tag));
        for job in &jobs {
            missing.remove(&job.tag);
        }
        if !missing.is_empty() {
            let records = self.0.records(Sought::All, since - SKEW)?;
            let records = records.into_iter().filter(|job| missing.contains(&job.tag));
            let latest: BTreeMap<_, _> = records.map(|job| (job.id.clone(), job)).collect();
            jobs.extend(latest.into_values());
        }
        Ok(jobs)
    }

    /// A job that has ended already is no error.
    pub fn cancel(&self, ids: &[Id]) -> Result<(), Error> {
        ids.chunks(IDS_AT_ONCE).try_for_each(|ids| self.0.cancel(ids))
    }
}

/// What one answer says of each of `ids`.
fn weigh(ids: &[Id], answer: Result<Vec<Job>, Error>) -> Vec<(Id, Finding)> {
    let jobs =
        answer.as_ref().map(|jobs| jobs.iter().map(|job| (job.id.number(), job)).collect::<BTreeMap<_, _>>());
    let finding = |id: &Id| match jobs.as_ref().map(|jobs| jobs.get(id.number())) {
        Ok(Some(&job)) => Finding::Known(Job { id: id.clone(), ..job.clone() }),
        Ok(None) => Finding::Forgotten,
        Err(error) => Finding::CannotTell(error.0.clone()),
    };
    ids.iter().map(|id| (id.clone(), finding(id))).collect()
}
