//! What a process inside a job can learn of it.

use std::ffi::OsStr;

use dandori_model::Moment;
use dandori_model::bridge::System;
use rustix::process::Signal;

use crate::{Error, Id};

/// The job that this process runs in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allocation {
    pub system: System,
    pub id: Id,
    /// Each once. The first is where the job's program runs.
    pub hosts: Vec<Host>,
    /// When its time is up, by this machine's clock.
    pub ends: Option<Moment>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    /// Cores. For PBS, ranks where the order stated them.
    pub slots: u32,
}

impl Allocation {
    /// Fails outside a job that [`crate::Batch::submit`] made.
    pub fn current() -> Result<Self, Error> {
        Err(Error("this process is not in a job of a batch system".into()))
    }

    /// The signals that mean that the job is about to be killed. They may reach all of its processes.
    pub fn notices(&self) -> &'static [Signal] {
        match self.system {
            System::GridEngine => &[Signal::USR2, Signal::XCPU, Signal::TERM],
            _ => &[Signal::TERM],
        }
    }

    /// Signals that the system sends to a job that will go on. They kill a process that does not catch them.
    pub fn harmless(&self) -> &'static [Signal] {
        match self.system {
            // It comes before a suspension.
            System::GridEngine => &[Signal::USR1],
            _ => &[],
        }
    }

    /// Whether a task needs this variable of the job's, for MPI, `srun` or GPUs to work.
    pub fn is_inherited(&self, _name: &OsStr) -> bool {
        false
    }
}
