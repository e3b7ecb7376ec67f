//! Brings a staged job's files to a folder that a batch system's nodes share, and back. Each way is a process of
//! its own, as under a keeper.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use dandori_agent::inbox::Post;
use dandori_agent::protocol::Site;
use dandori_agent::spool::make_private_folder;
use dandori_agent::{stage, sweep};
use dandori_model::RunId;
use dandori_model::files::Staging;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::Signal;

use crate::bridge::Message;
use crate::outlet::Run;
use crate::workers::Workers;

/// For each way, so that results never wait behind inputs. A login node is shared.
const TRANSFERS: usize = 3;
/// The shared folder is likely to be under a quota.
const USUAL_CACHE: &str = "4G";
const CACHE: &str = "cache";
const LOOK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

pub enum Failure {
    /// Its leash was pulled.
    Cut,
    /// The shared folder is at fault, and another node might do.
    OfTheNode(String),
    OfTheJob(String),
}

/// Ends a transfer that is no longer wanted.
#[derive(Clone, Default)]
pub struct Leash(Arc<OnceLock<Instant>>);

impl Leash {
    pub fn pull_after(&self, grace: Duration) {
        self.0.get_or_init(|| Instant::now() + grace);
    }

    pub fn is_pulled(&self) -> bool {
        self.0.get().is_some_and(|&at| at <= Instant::now())
    }
}

pub struct Stager {
    folder: PathBuf,
    site: Site,
    post: Post<Message>,
    inward: Workers,
    outward: Workers,
}

impl Stager {
    /// Removes the folders of all runs but `kept`.
    pub fn start(
        folder: PathBuf,
        site: Site,
        post: Post<Message>,
        kept: &HashSet<RunId>,
    ) -> io::Result<Self> {
        let (inward, outward) =
            (Workers::start("stage in", TRANSFERS)?, Workers::start("stage out", TRANSFERS)?);
        let stager = Self { folder, site, post, inward, outward };
        let names = fs::read_dir(&stager.folder).into_iter().flatten().flatten().map(|it| it.file_name());
        let runs = names.filter_map(|name| name.to_str()?.parse().ok().map(RunId));
        runs.filter(|run| !kept.contains(run)).for_each(|run| stager.remove(run));
        Ok(stager)
    }

    pub fn work_folder(&self, run: RunId) -> PathBuf {
        self.folder.join(run.to_string()).join("work")
    }

    /// It is followed by [`Message::Staged`], as is [`Self::collect`].
    pub fn fetch(&self, run: &Run) -> Leash {
        let (work, mut command) = (self.work_folder(run.assignment.run), self.command(run, "in"));
        let has_inputs = run.launch.launch.staging.as_ref().is_some_and(Staging::has_inputs);
        command.arg(self.folder.join(CACHE));
        self.send(&self.inward, run, move |leash| {
            let unwritable =
                |error| Failure::OfTheNode(format!("cannot write to {}: {error}", work.display()));
            make_private_folder(&work).map_err(unwritable)?;
            if has_inputs { transfer(command, leash) } else { Ok(()) }
        })
    }

    pub fn collect(&self, run: &Run) -> Leash {
        let command = self.command(run, "out");
        self.send(&self.outward, run, move |leash| transfer(command, leash))
    }

    pub fn remove(&self, run: RunId) {
        let folder = self.folder.join(run.to_string());
        self.outward.run(move || sweep(&folder));
    }

    fn send(
        &self,
        workers: &Workers,
        run: &Run,
        work: impl FnOnce(&Leash) -> Result<(), Failure> + Send + 'static,
    ) -> Leash {
        let (run, post, leash) = (run.assignment.run, self.post.clone(), Leash::default());
        let held = leash.clone();
        workers.run(move || {
            post.send(Message::Staged(run, if held.is_pulled() { Err(Failure::Cut) } else { work(&held) }));
        });
        leash
    }

    fn command(&self, Run { launch, assignment, .. }: &Run, way: &str) -> Command {
        let assignment =
            launch.launch.origin.iter().fold(assignment.clone(), |own, origin| origin.applied_to(own));
        let mut command = Command::new("/proc/self/exe");
        command.arg0("dandori").args([stage::ARGUMENT, way]).current_dir(self.work_folder(assignment.run));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        for (name, value) in [
            // A login node has no peers.
            ("DANDORI_NODE", None),
            ("DANDORI_URL", Some(self.site.url.clone().into())),
            ("DANDORI_PIN", self.site.pin.map(|pin| pin.to_string().into())),
            ("DANDORI_TOKEN", Some(assignment.token.clone().into())),
            ("DANDORI_TASK", assignment.task.map(|task| task.to_string().into())),
            ("DANDORI_LINE", assignment.line.as_ref().map(|line| line.as_os_str().to_owned())),
            ("DANDORI_ATTEMPT", Some(assignment.attempt.to_string().into())),
            (
                "DANDORI_CACHE_SIZE",
                Some(std::env::var_os("DANDORI_CACHE_SIZE").unwrap_or(USUAL_CACHE.into())),
            ),
        ] {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        // A Ctrl-C is for the bridge alone, and the next bridge begins the transfer anew.
        command.process_group(0);
        // SAFETY: it makes one system call.
        unsafe {
            command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?))
        };
        command
    }
}

fn transfer(mut command: Command, leash: &Leash) -> Result<(), Failure> {
    let broken = |error| Failure::OfTheNode(format!("cannot start the transfer of its files: {error}"));
    let mut child = command.spawn().map_err(broken)?;
    let said = hear_out(&mut child, leash);
    let status = child.wait().map_err(broken)?;
    match (status.code(), said) {
        (Some(0), _) => Ok(()),
        (_, None) => Err(Failure::Cut),
        (None, _) => Err(Failure::OfTheNode(format!("the transfer of its files ended with {status}"))),
        (Some(code), Some(said)) if code == i32::from(stage::NODE_AT_FAULT) => Err(Failure::OfTheNode(said)),
        (_, Some(said)) => Err(Failure::OfTheJob(said)),
    }
}

/// Its complaint, which is the last thing that it does. `None` if it had to be killed.
fn hear_out(child: &mut Child, leash: &Leash) -> Option<String> {
    let (mut stderr, mut said) = (child.stderr.take()?, Vec::new());
    while !matches!(
        rustix::event::poll(&mut [PollFd::new(&stderr, PollFlags::IN)], Some(&LOOK_EVERY)),
        Ok(1..)
    ) {
        if leash.is_pulled() {
            child.kill().ok();
            return None;
        }
    }
    stderr.read_to_end(&mut said).ok();
    Some(String::from_utf8_lossy(&said).trim().into())
}
