//! What the options of `sbatch` and `srun` ask for, and the submission that it comes to.

mod layout;
mod reading;
mod submission;
pub mod table;

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::notices::NotifyOn;
use dandori_model::slurm::{Audience, hosts};
use dandori_model::{ArraySpec, OsText, Size, Span, Warning};
pub use table::{Flag, Opt};

use crate::Fault;
use crate::values::{Dependencies, Export, GpuCount};

/// All is as it was stated. An option that is set again replaces what it said before.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Job {
    pub name: Option<String>,
    pub comment: Option<String>,
    pub array: Option<ArraySpec>,

    /// The least and the most.
    pub nodes: Option<(u32, u32)>,
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub tasks_per_gpu: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub cpus_per_gpu: Option<u32>,
    pub least_cpus: Option<u32>,
    pub overcommits: bool,
    pub exclusive: bool,
    /// Zero is all of a node's.
    pub memory: Option<Size>,
    pub memory_per_cpu: Option<Size>,
    pub memory_per_gpu: Option<Size>,
    pub gpus: Option<GpuCount>,
    pub gpus_per_node: Option<GpuCount>,
    pub gpus_per_task: Option<GpuCount>,
    pub time: Option<Span>,
    pub warning: Option<(Warning, Audience)>,

    /// Any of these will do.
    pub partitions: Vec<String>,
    pub account: Option<String>,
    pub qos: Option<String>,
    pub reservation: Option<String>,
    pub clusters: Option<String>,
    pub licenses: Vec<(String, u32)>,
    pub constraint: Option<String>,
    pub node_list: Option<Hosts>,
    pub excluded: Option<Hosts>,

    pub dependency: Option<String>,
    pub begin: Option<String>,
    pub hold: bool,
    pub nice: i32,
    pub priority: Option<i32>,
    pub no_requeue: bool,
    pub mail_on: Option<NotifyOn>,
    pub mail_to: Option<String>,

    pub folder: Option<OsText>,
    pub export: Option<OsText>,
    /// A path, or the number of an open file.
    pub export_file: Option<OsText>,
    pub input: Option<OsText>,
    pub output: Option<OsText>,
    pub error: Option<OsText>,
    pub appends: bool,

    pub is_quiet: bool,
    pub is_verbose: bool,
    pub is_test: bool,
    /// Why each of these options does less than in Slurm.
    pub unheeded: BTreeMap<&'static str, &'static str>,
    /// The `#PBS` and `#BSUB` options that have no translation.
    pub foreign: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Hosts {
    Named(BTreeSet<String>),
    /// Whoever can read files makes names of it.
    File(OsText),
}

impl Hosts {
    pub fn named(list: &str) -> Result<Self, dandori_model::Invalid> {
        hosts::expand(list).map(|names| Self::Named(names.into_iter().collect()))
    }
}

impl Job {
    /// Notes that the option has no effect.
    pub fn skip(&mut self, long: &'static str, why: &'static str) {
        self.unheeded.insert(long, why);
    }

    /// One for each option that has no effect, or less than in Slurm.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let own = self.unheeded.iter().map(|(long, why)| format!("--{long} is not honoured: {why}"));
        own.chain(self.foreign.iter().map(|it| format!("{it} is not honoured: say it in an #SBATCH line")))
    }

    pub fn exported(&self) -> Result<Export, Fault> {
        let invalid =
            || Fault::malformed("Invalid --export specification; write ALL, NONE or NAME[=VALUE],...");
        self.export.as_ref().map_or(Ok(Export::default()), |text| Export::read(&text.0).ok_or_else(invalid))
    }

    pub fn dependencies(&self) -> Result<Dependencies, Fault> {
        Dependencies::read(self.dependency.as_deref().unwrap_or_default()).ok_or(Fault::refused(
            "Batch job submission failed: Job dependency problem; write --dependency like afterok:20:21,afterany:23",
        ))
    }
}
