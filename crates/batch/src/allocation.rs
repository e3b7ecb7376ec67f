//! What a process inside a job can learn of it.

use std::ffi::OsStr;

use dandori_model::bridge::System;
use dandori_model::{Moment, Span, limits};
use rustix::process::Signal;

use crate::{Error, Id};

/// The job's script sets these: the system's name, and when its time is up, in seconds since 1970.
pub(crate) const SYSTEM: &str = "DANDORI_ALLOCATION";
pub(crate) const ENDS: &str = "DANDORI_ALLOCATION_ENDS";

/// The job that this process runs in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allocation {
    pub system: System,
    pub id: Id,
    /// Each once. The first is where the job's program runs.
    pub hosts: Vec<Host>,
    /// When its time is up. Only Slurm 23.02 and later tell it to a job that was ordered without a time.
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
        Self::read(|name| std::env::var(name).ok())
    }

    fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let needed = |name: &str| {
            variable(name)
                .ok_or_else(|| Error(format!("this is not a job that a bridge submitted: {name} is not set")))
        };
        let file = |path: String| {
            std::fs::read_to_string(&path).map_err(|error| Error(format!("cannot read {path}: {error}")))
        };
        let system: System = needed(SYSTEM)?.parse().map_err(|error| Error(format!("{SYSTEM}: {error}")))?;
        let (id, hosts) = match system {
            System::Slurm => {
                let hosts = slurm_hosts(&needed("SLURM_JOB_NODELIST")?, &needed("SLURM_JOB_CPUS_PER_NODE")?);
                ("SLURM_JOB_ID", hosts)
            }
            System::GridEngine => match variable("PE_HOSTFILE") {
                Some(path) => ("JOB_ID", hosts_in_file(&file(path)?)),
                None => ("JOB_ID", hosts_in_file(&needed("HOSTNAME")?)),
            },
            System::Pbs | System::Dandori => ("PBS_JOBID", hosts_in_file(&file(needed("PBS_NODEFILE")?)?)),
        };
        let hosts = hosts.ok_or_else(|| Error(format!("cannot read {system}'s list of this job's hosts")))?;
        let ends =
            [ENDS, "SLURM_JOB_END_TIME"].into_iter().filter_map(|name| variable(name)?.parse().ok()).min();
        let ends = ends.map(|seconds| Moment::default() + Span::seconds(seconds));
        Ok(Self { system, id: Id::new(&needed(id)?)?, hosts, ends })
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
    pub fn is_inherited(&self, name: &OsStr) -> bool {
        let (prefixes, names): (&[&str], &[&str]) = match self.system {
            System::Slurm => (&["SLURM_", "SLURMD_"], &[]),
            System::GridEngine => (
                &["SGE_"],
                &["ARC", "JOB_ID", "JOB_NAME", "NHOSTS", "NQUEUES", "NSLOTS", "PE", "PE_HOSTFILE", "QUEUE"],
            ),
            System::Pbs | System::Dandori => (&["PBS_"], &["NCPUS"]),
        };
        // Open MPI finds Grid Engine by `ARC`, among others, and `qrsh` keeps its files in `TMPDIR`.
        let common = [
            "TMPDIR",
            "CUDA_VISIBLE_DEVICES",
            "ROCR_VISIBLE_DEVICES",
            "GPU_DEVICE_ORDINAL",
            "ZE_AFFINITY_MASK",
        ];
        name.to_str().is_some_and(|name| {
            prefixes.iter().any(|prefix| name.starts_with(prefix))
                || names.contains(&name)
                || common.contains(&name)
        })
    }
}

/// From `n[1-3]` and `8(x2),4`.
fn slurm_hosts(list: &str, cores: &str) -> Option<Vec<Host>> {
    let mut slots = Vec::new();
    for run in cores.split(',') {
        let (count, times) = run.strip_suffix(')').and_then(|run| run.split_once("(x")).unwrap_or((run, "1"));
        let times =
            times.parse::<usize>().ok().filter(|&times| times <= limits::NODES as usize - slots.len())?;
        slots.extend(std::iter::repeat_n(count.parse::<u32>().ok()?, times));
    }
    let names = dandori_model::slurm::hosts::expand(list).ok().filter(|names| names.len() == slots.len())?;
    Some(names.into_iter().zip(slots).map(|(name, slots)| Host { name, slots }).collect())
}

/// Each line has a name and perhaps a count. A name may come again.
fn hosts_in_file(text: &str) -> Option<Vec<Host>> {
    let (mut hosts, mut places) = (Vec::new(), std::collections::BTreeMap::new());
    for mut words in text.lines().map(str::split_whitespace) {
        let Some(name) = words.next() else { continue };
        let place = *places.entry(name).or_insert_with(|| {
            hosts.push(Host { name: name.into(), slots: 0 });
            hosts.len() - 1
        });
        hosts[place].slots = hosts[place].slots.checked_add(words.next().unwrap_or("1").parse().ok()?)?;
    }
    (!hosts.is_empty()).then_some(hosts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::values::tests::seeded;

    fn shown(hosts: Option<Vec<Host>>) -> String {
        hosts.unwrap().iter().map(|host| format!("{}:{} ", host.name, host.slots)).collect()
    }

    #[test]
    fn hosts_are_read_in_each_systems_form() {
        assert_eq!(shown(slurm_hosts("n[08-09],big", "8(x2),4")), "n08:8 n09:8 big:4 ");
        assert_eq!(slurm_hosts("n[1-2]", "8"), None);
        assert_eq!(slurm_hosts("n1", "8(x99999999999)"), None);
        assert_eq!(shown(hosts_in_file("b 2 x.q@b UNDEFINED\na 1 x.q@a <NULL>\nb 1 y.q@b\n")), "b:3 a:1 ");
        assert_eq!(shown(hosts_in_file("b\nb\na\n")), "b:2 a:1 ");
    }

    #[test]
    fn the_earlier_end_counts() {
        let variables = [
            (SYSTEM, "slurm"),
            (ENDS, "1000"),
            ("SLURM_JOB_END_TIME", "990"),
            ("SLURM_JOB_ID", "7"),
            ("SLURM_JOB_NODELIST", "a"),
            ("SLURM_JOB_CPUS_PER_NODE", "2"),
        ];
        let found =
            Allocation::read(|name| variables.iter().find(|it| it.0 == name).map(|it| it.1.into())).unwrap();
        assert_eq!((found.id.as_str(), found.ends), ("7", Some(Moment::from_micros(990_000_000))));
        assert!(
            found.is_inherited("SLURM_JOB_ID".as_ref())
                && found.is_inherited("CUDA_VISIBLE_DEVICES".as_ref())
        );
        assert!(!found.is_inherited("HOME".as_ref()) && !found.is_inherited("PBS_JOBID".as_ref()));
        assert!(Allocation::read(|_| None).is_err());
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_host_comes_twice(text in "([abc]( [0-9x]{1,10})?\n){0,8}", cores in "[0-9(x),]{0,12}") {
            let hosts = hosts_in_file(&text).unwrap_or_default();
            let names: std::collections::BTreeSet<_> = hosts.iter().map(|host| &host.name).collect();
            prop_assert_eq!(names.len(), hosts.len());
            prop_assert!(slurm_hosts("n[1-2]", &cores).is_none_or(|hosts| hosts.len() == 2));
        }
    }
}
