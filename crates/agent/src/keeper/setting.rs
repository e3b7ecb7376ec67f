//! Where the processes of one run are started, and with which variables.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use dandori_model::wire::{Assignment, Ending, Gang, Lack};
use dandori_model::{Launch, OsText, checkpoint, slurm};
use rustix::fs::{FlockOperation, Mode};

use super::program::{DEFAULT_PATH, Job, c_text, value_of, variable};
use super::system::Spawner;
use crate::spool::make_private_folder;
use crate::stage::RankOrder;
use crate::step::Ranks;
use crate::{scratch, step, within};

/// In a run's own folder.
pub const SLURM_COMMANDS: &str = "dandori-slurm";
const CHECKPOINT: &str = "checkpoint";
const TRACE: &str = "trace";
const CONDA_VARIABLES: &str = "conda.json";
const RANK_ORDER: &str = "ranks.json";

pub struct Setting {
    pub job: Rc<Job>,
    folder: PathBuf,
    /// They go before the job's.
    variables: Vec<CString>,
    /// The run's own folder. Cleaners such as systemd-tmpfiles spare one that is locked, however old its files.
    private: Option<(PathBuf, File)>,
}

impl Setting {
    pub fn new(job: Rc<Job>, assignment: &Assignment) -> Self {
        let cpus = assignment.cpus.to_string();
        let folder = job.launch().folder.as_path().to_owned();
        let mut variables = vec![
            variable("DANDORI_ATTEMPT", assignment.attempt.to_string()),
            variable("DANDORI_CPUS", &cpus),
            variable("DANDORI_TOKEN", &assignment.token),
            variable("PWD", folder.as_os_str().as_bytes()),
        ];
        variables.extend(assignment.task.map(|task| variable("DANDORI_TASK", task.to_string())));
        variables.extend(assignment.line.as_ref().map(|line| variable("DANDORI_LINE", &line.0)));
        let mut threads = assignment.cpus;
        if let Some(allocation) = job.allocation(assignment).filter(|_| job.imitates_slurm) {
            variables.extend(allocation.variables().iter().map(|(name, value)| variable(name, &value.0)));
            variables.push(variable("SLURM_JOB_UID", rustix::process::geteuid().as_raw().to_string()));
            variables.push(variable("SLURM_JOB_GID", rustix::process::getegid().as_raw().to_string()));
            threads = allocation.threads();
        }
        let mut setting = Self { job, folder, variables, private: None };
        setting.set_default("OMP_NUM_THREADS", threads.to_string());
        if let Some(gpus) = &assignment.gpus {
            setting.set("CUDA_VISIBLE_DEVICES", Vec::from_iter(gpus.iter().map(u32::to_string)).join(","));
            // CUDA would otherwise number the devices by their speed, and not as the node does.
            setting.set_default("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
        }
        setting
    }

    fn set(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
        let name = name.as_ref().as_bytes();
        self.variables.retain(|old| value_of(old.to_bytes(), name).is_none());
        self.variables.push(c_text([name, b"=", value.as_ref().as_bytes()].concat()));
    }

    fn set_default(&mut self, name: &str, value: impl AsRef<OsStr>) {
        if !self.job.states(name) {
            self.set(name, value);
        }
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.variables.iter().chain(&self.job.environment).find_map(|it| value_of(it.to_bytes(), name))
    }

    pub fn environment(&self) -> impl Iterator<Item = &CStr> {
        let is_replaced = |old: &CString| {
            let name = old.to_bytes().split_inclusive(|&byte| byte == b'=').next().unwrap_or_default();
            self.variables.iter().any(|new| new.to_bytes().starts_with(name))
        };
        let kept = self.job.environment.iter().filter(move |old| !is_replaced(old));
        kept.chain(&self.variables).map(CString::as_c_str)
    }

    /// Makes the run's own folder, with a `TMPDIR` and a `dandori` in it. A staged job also works there.
    pub fn make_private(&mut self, assignment: &Assignment) -> Result<(), Ending> {
        let private = self.job.scratch.join(assignment.run.to_string());
        let [work, temporary, tools] = ["work", "tmp", "bin"].map(|name| private.join(name));
        let made = (|| {
            make_private_folder(&self.job.scratch)?;
            fs::create_dir(&private)?;
            [&work, &temporary, &tools].into_iter().try_for_each(|folder| make_private_folder(folder))?;
            std::os::unix::fs::symlink(&self.job.binary, tools.join("dandori"))?;
            File::open(&private)
        })();
        let lock = made.map_err(|error| unfit(&private, &error))?;
        rustix::fs::flock(&lock, FlockOperation::NonBlockingLockShared).ok();
        let commands = private.join(SLURM_COMMANDS);
        self.set("DANDORI_PRIVATE", &private);
        self.private = Some((private, lock));
        self.set_default("TMPDIR", temporary);
        for folder in [self.checkpoint(), self.trace()].iter().flatten().map(OsText::as_path) {
            make_private_folder(folder).map_err(|error| unfit(folder, &error))?;
        }
        self.checkpoint().into_iter().for_each(|folder| self.set(checkpoint::FOLDER, folder.as_os_str()));
        // A tracer would stand between the program and the signal to save, or its terminal.
        let Launch { checkpoint, terminal, cluster, .. } = self.job.launch();
        let (is_isolated, trace) =
            (cluster.is_some(), self.trace().filter(|_| checkpoint.is_none() && !terminal));
        trace.into_iter().for_each(|folder| self.set(within::TRACE, folder.as_os_str()));
        if is_isolated {
            self.set(within::ISOLATE, "1");
        }
        if self.job.launch().staging.is_some() {
            let path = [tools.as_os_str().as_bytes(), self.get("PATH").unwrap_or_default()].join(&b':');
            self.set_default("PATH", OsStr::from_bytes(&path));
            self.set("PWD", &work);
            if self.job.launch().slurm.is_some() {
                // Scripts change to it for their inputs.
                self.set("SLURM_SUBMIT_DIR", &work);
            }
            self.folder = work;
        }
        if self.job.imitates_slurm {
            self.offer_slurm(&commands).map_err(|error| unfit(&commands, &error))?;
        }
        Ok(())
    }

    fn own(&self, name: &str) -> Option<OsText> {
        self.private.as_ref().map(|(private, _)| private.join(name).into())
    }

    /// The folder of a job that can be moved.
    pub fn checkpoint(&self) -> Option<OsText> {
        self.job.launch().checkpoint.and_then(|_| self.own(CHECKPOINT))
    }

    /// The folder of a job that is traced.
    pub fn trace(&self) -> Option<OsText> {
        self.job.launch().trace.then(|| self.own(TRACE))?
    }

    /// The file through which a job with packages gets their variables.
    pub fn conda_variables(&self) -> Option<OsText> {
        self.job.launch().packages.as_ref().and_then(|_| self.own(CONDA_VARIABLES))
    }

    pub fn activate(&mut self) -> Result<(), Ending> {
        let Some(file) = self.conda_variables() else { return Ok(()) };
        let variables = fs::read(file.as_path()).and_then(|json| Ok(serde_json::from_slice(&json)?));
        let variables: Vec<(OsText, OsText)> = variables.map_err(|error| unfit(file.as_path(), &error))?;
        variables.iter().for_each(|(name, value)| self.set(name.as_os_str(), value.as_os_str()));
        Ok(())
    }

    /// Whether its programs are started by way of [`within`].
    pub fn is_enclosed(&self) -> bool {
        [within::TRACE, within::ISOLATE].iter().any(|name| self.get(name).is_some())
    }

    /// For a `data get` that waits to know that the job has been asked to save.
    pub fn note_signal(&self) {
        self.own(checkpoint::SIGNALLED).map(|note| File::create(note.as_path()));
    }

    /// Set on the first node of a run whose ranks can be placed by an earlier one's traffic.
    pub fn rank_order(&self, assignment: &Assignment) -> Option<RankOrder> {
        let gang = assignment
            .gang
            .as_ref()
            .filter(|gang| gang.place == 0 && !step::places_ranks(self.job.launch()))?;
        let sizes = gang.members.iter().map(|member| member.ranks).collect();
        Some(RankOrder { traced: self.job.given.ranks_as?, sizes, file: self.own(RANK_ORDER)? })
    }

    /// Ranks write to the path that their launcher was given, so each node has its folder under one name.
    fn shared_trace(&self, assignment: &Assignment, gang: &Gang) -> io::Result<Option<PathBuf>> {
        let (Some(own), Some((private, _))) = (self.trace(), &self.private) else { return Ok(None) };
        let alias = scratch::alias(&format!("{TRACE} {}", assignment.token));
        let is_named =
            gang.members.len() > 1 && scratch::link(private, &alias, own.as_path(), gang.place == 0)?;
        Ok(Some(if is_named { alias } else { own.as_path().into() }))
    }

    /// Puts Slurm's commands first in `PATH`, so that a script finds ours whatever is installed on the node.
    fn offer_slurm(&mut self, folder: &Path) -> io::Result<()> {
        make_private_folder(folder)?;
        for name in slurm::COMMANDS {
            std::os::unix::fs::symlink(&self.job.binary, folder.join(name))?;
        }
        // A job that submits its successor hands on its own such folder.
        let stated = self.get("PATH").unwrap_or(DEFAULT_PATH).split(|&byte| byte == b':');
        let kept = stated.filter(|it| !Path::new(OsStr::from_bytes(it)).ends_with(SLURM_COMMANDS));
        let path = Vec::from_iter([folder.as_os_str().as_bytes()].into_iter().chain(kept)).join(&b':');
        self.set("PATH", OsStr::from_bytes(&path));
        Ok(())
    }

    /// MPI starts every rank in the `PWD` of its launcher. So each node of a staged job gives its own folder one
    /// more name, which is the same on all of them.
    fn share_name(&mut self, assignment: &Assignment, is_first: bool) -> Result<(), Ending> {
        let Some((private, _)) = &self.private else { return Ok(()) };
        let alias = scratch::alias(&assignment.token);
        let is_named =
            scratch::link(private, &alias, &self.folder, is_first).map_err(|it| unfit(&alias, &it))?;
        if is_named && is_first {
            self.set("PWD", alias);
        }
        Ok(())
    }

    pub fn join(&mut self, gang: &Gang, assignment: &Assignment) -> Result<(), Ending> {
        if self.job.launch().staging.is_some() && gang.members.len() > 1 {
            self.share_name(assignment, gang.place == 0)?;
        }
        let Some(folder) = self.private.as_ref().map(|(private, _)| private.join("gang")) else {
            return Ok(());
        };
        let stated = |name: &str| {
            self.job.environment.iter().find_map(|it| value_of(it.to_bytes(), name))?;
            self.get(name).map(|value| OsString::from(OsStr::from_bytes(value)))
        };
        let order = self.rank_order(assignment).and_then(|order| order.read());
        let variables = make_private_folder(&folder)
            .and_then(|()| self.shared_trace(assignment, gang))
            .and_then(|trace| {
                step::gang_variables(gang, &folder, &self.job.binary, &stated, Ranks { order, trace })
            })
            .map_err(|error| unfit(&folder, &error))?;
        variables.into_iter().for_each(|(name, value)| self.set(name, value));
        Ok(())
    }

    /// Does `work` in the run's folder, with the job's umask.
    pub fn inside<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        std::env::set_current_dir(&self.folder).map_err(|error| {
            io::Error::other(format!("cannot enter the folder {:?}: {error}", self.folder))
        })?;
        let own_umask =
            self.job.launch().umask.map(|umask| rustix::process::umask(Mode::from_raw_mode(umask)));
        let done = work();
        own_umask.map(rustix::process::umask);
        // An idle keeper must not keep a file system from being unmounted.
        rustix::process::chdir(c"/").ok();
        Ok(done)
    }

    /// Starts one of dandori's hidden commands as a process of the run, and returns its pid.
    pub fn spawn_dandori(
        &self,
        spawner: &Spawner,
        command: &str,
        arguments: &[&OsStr],
        streams: &[Option<OwnedFd>; 3],
    ) -> io::Result<i32> {
        let words = ["dandori", command].map(OsStr::new).into_iter().chain(arguments.iter().copied());
        let words = Vec::from_iter(words.map(|word| c_text(word.as_bytes())));
        let binary = c_text(self.job.binary.as_os_str().as_bytes());
        self.inside(|| {
            spawner.spawn(&binary, words.iter().map(CString::as_c_str), self.environment(), streams)
        })?
    }

    pub fn clear(&mut self) {
        self.private = None;
        scratch::sweep(&self.job.scratch);
    }
}

pub fn unfit(scratch: &Path, error: &io::Error) -> Ending {
    Ending::Unfit { lack: Lack::Health, problem: format!("cannot write to {}: {error}", scratch.display()) }
}
