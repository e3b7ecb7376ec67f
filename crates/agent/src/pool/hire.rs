//! Finding the keeper for a run, as the job's account, and starting one if none is idle.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Stdio};
use std::sync::Arc;

use dandori_model::wire::{Assignment, Begun, JobLaunch, Lack};
use dandori_model::{JobId, Program};

use super::{Keeper, Pool};
use crate::account::{self, Account};
use crate::cgroup::{self, Delegation};
use crate::channel::Channel;
use crate::guest::{self, Guest};
use crate::protocol::{Command, Provision, needs_own_folder};
use crate::spool::{KeeperId, Spool, random};
use crate::stage::{BUDGET, MICROMAMBA};
use crate::{KEEPER_ARGUMENT, wall_clock};

/// Why a run has not begun.
pub enum Unbegun {
    /// No other would.
    Trouble(String),
    Unfit(Lack, String),
}

impl Pool {
    /// Returns a keeper that is prepared for the run, and the part of the spool in which it works.
    pub fn prepare(
        &mut self,
        job: &Arc<JobLaunch>,
        assignment: &Assignment,
    ) -> Result<(KeeperId, Spool), Unbegun> {
        let guest = self.accounts.guest(&job.account).map_err(|it| Unbegun::Unfit(Lack::Account, it))?;
        let account = guest.as_ref().unwrap_or(self.accounts.own());
        // The interpreter opens a script by its path, and the spool has none that another account could follow.
        let has_guests_script = guest.is_some() && matches!(job.launch.program, Program::Script { .. });
        let scratch = (has_guests_script || needs_own_folder(&job.launch, assignment))
            .then(|| self.scratch.provide(account).map_err(|it| Unbegun::Unfit(Lack::Health, it)))
            .transpose()?;
        let wants_login = job.launch.staging.is_some() || job.launch.slurm.is_some();
        let mut login = if wants_login { account.login() } else { Vec::new() };
        if let Some(size) = self.cache_size.filter(|_| scratch.is_some()) {
            login.retain(|variable| !variable.0.starts_with(b"DANDORI_CACHE_SIZE="));
            login.push(format!("DANDORI_CACHE_SIZE={}B", size.0).as_str().into());
        }

        if job.launch.packages.is_some() {
            let folders =
                Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
            let found = folders
                .iter()
                .map(|folder| folder.join("micromamba"))
                .find(|it| it.is_absolute() && it.is_file());
            login.extend(found.map(|path| format!("{MICROMAMBA}={}", path.display()).as_str().into()));
            login.extend(self.image_size.map(|size| format!("{BUDGET}={}B", size.0).as_str().into()));
        }

        let is_idle = |it: &Keeper| it.channel.is_some() && it.running.is_none();
        let idle = self.keepers.iter().filter(|(_, it)| is_idle(it) && it.account() == guest.as_ref());
        let id = match idle.max_by_key(|(_, it)| (it.prepared == Some(job.job), it.idle_since)) {
            Some((&id, _)) => id,
            None => self.hire(guest).map_err(Unbegun::Trouble)?,
        };
        let keeper = self.keepers.get_mut(&id).ok_or(Unbegun::Trouble("the keeper has gone".into()))?;
        if keeper.prepared.replace(job.job) != Some(job.job) || scratch.is_some() {
            let folder = job.launch.folder.as_path();
            let provision = Provision {
                binary: self.scratch.binary(keeper.guest.is_some()).map(Into::into),
                scratch: scratch.map(Into::into),
                is_folder_shared: self.shared_folders.iter().any(|shared| folder.starts_with(shared)),
                variables: login.into_iter().chain(account::authorities()).collect(),
                defers_to_slurm: self.defers_to_slurm,
            };
            keeper.tell(&Command::Prepare { job: Arc::clone(job), site: self.site.clone(), provision });
        }
        Ok((id, self.spool_of(id)))
    }

    /// The job's next run comes with another launch than its last.
    pub fn unprepare(&mut self, job: JobId) {
        self.keepers.values_mut().for_each(|keeper| _ = keeper.prepared.take_if(|it| *it == job));
    }

    pub fn start(&mut self, id: KeeperId, assignment: Assignment) {
        let Some(keeper) = self.keepers.get_mut(&id) else { return };
        let (run, job) = (assignment.run, assignment.job);
        let seal = keeper.guest.as_ref().map(|_| self.key.seal(id, run, job));
        keeper.tell(&Command::Start { assignment, seal });
        keeper.running = Some(Begun { run, job, at: wall_clock() });
        keeper.holds += 1;
        self.holders.insert(run, id);
    }

    fn hire(&mut self, account: Option<Account>) -> Result<KeeperId, String> {
        let (id, base) = (KeeperId(random()), self.delegation.as_ref().map(Delegation::base));
        let guest =
            account.map(|account| Guest { account, cgroup: base.map(|it| cgroup::wing(it, id).into()) });
        let opened = (|| {
            if let Some(guest) = &guest {
                self.spool.make_room_for(&guest.account)?;
                guest.save(&self.spool, id)?;
            }
            if self.is_tethered {
                let (near, far) = UnixStream::pair()?;
                return Ok((Channel::new(near)?, OwnedFd::from(far)));
            }
            let listener = self.spool.listen(id)?;
            Ok((Channel::new(self.spool.connect(id)?)?, OwnedFd::from(listener)))
        })();
        let mut command = own_command(guest.as_ref());
        command.arg(self.spool.folder()).arg(id.to_string()).args(base.filter(|_| guest.is_none()));
        command.env(KeeperId::VARIABLE, id.to_string());
        let hired =
            opened.map_err(|error: io::Error| self.spool.complaint(&error)).and_then(|(channel, socket)| {
                let child = command.stdin(socket).spawn();
                let child = child.map_err(|error| format!("cannot start a keeper process: {error}"))?;
                Ok(Keeper::new(Some(channel), Some(child), guest))
            });
        self.keepers.insert(id, hired.inspect_err(|_| self.spool.remove_keeper(id))?);
        Ok(id)
    }
}

/// This very dandori, as a keeper. It gets none of the agent's variables, which may hold secrets.
pub fn own_command(guest: Option<&Guest>) -> process::Command {
    // Not the path of the binary, which may hold another version by now.
    let mut command = process::Command::new("/proc/self/exe");
    command.arg0("dandori").arg(KEEPER_ARGUMENT).current_dir("/").env_clear();
    command.envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
    command.envs(guest.map(|guest| (guest::VARIABLE, guest.to_text())));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}
