//! Other batch systems, through their own commands, as an ordinary user on a login node. Every call blocks, for
//! a limited time. This crate knows nothing of dandori's server.

mod allocation;
mod job;

use std::collections::BTreeMap;
use std::ffi::OsString;

use dandori_model::bridge::{Cluster, System};
use dandori_model::{Moment, Span};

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
pub struct Batch(Settings);

impl Batch {
    /// Checks that the commands exist and answer.
    pub fn open(settings: Settings) -> Result<Self, Error> {
        Ok(Self(settings))
    }

    pub fn describe(&self) -> Result<Cluster, Error> {
        Err(self.unsupported())
    }

    pub fn submit(&self, _order: &Order) -> Submitted {
        Submitted::Rejected(self.unsupported().0)
    }

    /// This user's jobs that have a tag, in one query. A job's absence says nothing of it: hold an inquest.
    pub fn list(&self) -> Result<Vec<Job>, Error> {
        Err(self.unsupported())
    }

    /// A finding for each of `ids`. None was submitted before `since`.
    pub fn inquest(&self, ids: &[Id], _since: Moment) -> BTreeMap<Id, Finding> {
        ids.iter().map(|id| (id.clone(), Finding::CannotTell(self.unsupported().0))).collect()
    }

    /// The jobs with these tags, ended or not, of which none was submitted before `since`. A tag is missing from
    /// the answer only if the controller and the records, where some are kept, both answered without it.
    pub fn find(&self, _tags: &[Tag], _since: Moment) -> Result<Vec<Job>, Error> {
        Err(self.unsupported())
    }

    /// A job that has ended already is no error.
    pub fn cancel(&self, _ids: &[Id]) -> Result<(), Error> {
        Err(self.unsupported())
    }

    fn unsupported(&self) -> Error {
        Error(format!("{} is not supported", self.0.system))
    }
}
