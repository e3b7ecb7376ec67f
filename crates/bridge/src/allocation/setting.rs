//! What a run's launch becomes in an allocation.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use dandori_batch::Allocation;
use dandori_model::OsText;
use dandori_model::bridge::System;
use dandori_model::wire::JobLaunch;

use super::folder::Folder;
use super::messages::{Charter, Role};

/// What a shell sets for itself.
const OF_THE_SHELL: [&[u8]; 4] = [b"_", b"OLDPWD", b"PWD", b"SHLVL"];

pub struct Setting {
    /// They replace the job's own.
    imposed: Vec<OsText>,
    /// For a job that does not state them.
    defaults: Vec<OsText>,
    /// For a staged job that does not state them.
    login: Vec<OsText>,
    allocation: Allocation,
    /// Every core of the node is the run's.
    pub is_whole: bool,
    is_parallel: bool,
}

impl Setting {
    pub fn new(allocation: Allocation, charter: &Charter, folder: &Folder) -> io::Result<Self> {
        let (mut imposed, mut defaults, mut login) = (Vec::new(), Vec::new(), Vec::new());
        let is_parallel = matches!(charter.role, Role::Single { is_parallel: true, .. });
        for (name, mut value) in std::env::vars_os() {
            if name == "PATH"
                && let Some(tools) = charter.binary.as_path().parent()
            {
                value = [tools.as_os_str(), &value].join(OsStr::new(":"));
            }
            if name == "TMPDIR" && !is_parallel {
                defaults.push(variable(name, value));
            } else if allocation.is_inherited(&name) {
                imposed.push(variable(name, value));
            } else if !name.as_bytes().starts_with(b"DANDORI_") && !OF_THE_SHELL.contains(&name.as_bytes()) {
                login.push(variable(name, value));
            }
        }
        let Role::Single { is_whole, ranks, .. } = charter.role else {
            // A task's `mpirun` would take all of the pilot for its own.
            return Ok(Self {
                imposed: Vec::new(),
                defaults,
                login,
                allocation,
                is_whole: false,
                is_parallel,
            });
        };
        if is_parallel {
            let hosts = &allocation.hosts;
            fs::write(folder.hosts(), String::from_iter(hosts.iter().map(|host| host.name.clone() + "\n")))?;
            let shares = vec![(1.0 / hosts.len() as f64).to_string(); hosts.len()].join(",");
            imposed.extend([
                variable("DANDORI_HOSTFILE", folder.hosts()),
                variable("DANDORI_PLACE", "0"),
                variable("DANDORI_SHARES", shares),
            ]);
            imposed.extend(ranks.map(|ranks| variable("DANDORI_RANKS", ranks.to_string())));
        }
        Ok(Self { imposed, defaults, login, allocation, is_whole, is_parallel })
    }

    /// Only the system's own `srun` can reach the other nodes, even in a job that dandori's `sbatch` took.
    pub fn defers_to_slurm(&self) -> bool {
        self.allocation.system == System::Slurm && self.allocation.hosts.len() > 1
    }

    pub fn adapt(&self, given: &JobLaunch, staged_in: Option<&Path>, threads: Option<u32>) -> Arc<JobLaunch> {
        let mut adapted = given.clone();
        let launch = &mut adapted.launch;
        if let Some(folder) = staged_in {
            (launch.folder, launch.staging, launch.whereabouts) = (folder.to_owned().into(), None, None);
        }
        // The submitter may itself have been in a job, or have had other GPUs.
        let is_foreign = |name: &[u8]| {
            name == b"CUDA_VISIBLE_DEVICES"
                || (self.is_parallel && self.allocation.is_inherited(OsStr::from_bytes(name)))
        };
        let own = launch.environment.iter().filter(|it| !is_foreign(name_of(it)));
        let threads = threads.map(|threads| variable("OMP_NUM_THREADS", threads.to_string()));
        let login = self.login.iter().filter(|_| staged_in.is_some());
        let all = self.imposed.iter().chain(own).chain(&threads).chain(&self.defaults).chain(login);
        let mut names = HashSet::new();
        launch.environment = all.filter(|it| names.insert(name_of(it).to_vec())).cloned().collect();
        Arc::new(adapted)
    }
}

fn variable(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> OsText {
    OsText([name.as_ref().as_bytes(), b"=", value.as_ref().as_bytes()].concat())
}

fn name_of(variable: &OsText) -> &[u8] {
    variable.0.split(|&byte| byte == b'=').next().unwrap_or_default()
}
