//! Finds the system's commands, and runs them in an environment of their own, within limits.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use dandori_model::bridge::System;
use dandori_model::{Size, Span};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};

use crate::{Error, Settings};

/// Of each stream. Grid Engine's records of 100,000 jobs take half of it.
const OUTPUT: Size = Size::mib(256);
const MESSAGE_CHARS: usize = 1000;
/// How often to see whether it has exited, where something that it left behind keeps its output open.
const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// What says who the user is and where the controller is. Any other variable could be a secret, or an option.
fn passed_on(system: System) -> impl Iterator<Item = &'static str> {
    let own: &[&str] = match system {
        System::Slurm => &["SLURM_CONF", "SLURM_CONF_SERVER"],
        System::GridEngine => {
            &["SGE_ROOT", "SGE_CELL", "SGE_CLUSTER_NAME", "SGE_QMASTER_PORT", "SGE_EXECD_PORT"]
        }
        System::Pbs | System::Dandori => &["PBS_CONF_FILE", "PBS_DEFAULT", "PBS_EXEC", "PBS_SERVER"],
    };
    ["HOME", "USER", "LOGNAME", "SHELL", "LD_LIBRARY_PATH", "KRB5CCNAME"].iter().chain(own).copied()
}

pub struct Commands {
    system: System,
    folders: Vec<PathBuf>,
    environment: Vec<(OsString, OsString)>,
    patience: Span,
    pub user: String,
}

/// What a command that ended said.
#[derive(Debug)]
pub struct Answer {
    command: &'static str,
    pub status: ExitStatus,
    pub out: String,
    pub err: String,
}

pub enum Silence {
    NotStarted(Error),
    /// It may have done its work.
    CutOff(Error),
}

impl From<Silence> for Error {
    fn from((Silence::NotStarted(error) | Silence::CutOff(error)): Silence) -> Self {
        error
    }
}

impl Answer {
    /// On one line, and never empty.
    pub fn message(&self) -> String {
        let text = if self.err.trim().is_empty() { &self.out } else { &self.err };
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && *line != "Exiting.");
        match lines.take(MESSAGE_CHARS).collect::<Vec<_>>().join("; ") {
            text if text.is_empty() => format!("{} said nothing ({})", self.command, self.status),
            text => text.chars().take(MESSAGE_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect(),
        }
    }

    pub fn error(&self) -> Error {
        Error(format!("{} failed: {}", self.command, self.message()))
    }

    pub fn output(self) -> Result<String, Error> {
        if self.status.success() { Ok(self.out) } else { Err(self.error()) }
    }

    pub fn complains_of(&self, phrases: &[&str]) -> bool {
        let text = self.err.to_lowercase();
        phrases.iter().any(|phrase| text.contains(phrase))
    }
}

impl Commands {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let variable = |name: &str| settings.environment.iter().rfind(|(it, _)| it == name).cloned();
        let path = variable("PATH").map_or_else(|| "/usr/bin:/bin".into(), |(_, path)| path);
        let user = uzers::get_effective_username().or_else(|| Some(variable("USER")?.1));
        let user = user.and_then(|name| name.into_string().ok());
        Ok(Self {
            system: settings.system,
            folders: std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect(),
            environment: passed_on(settings.system).filter_map(variable).collect(),
            patience: settings.patience,
            user: user.ok_or_else(|| Error("this account has no name; set USER".into()))?,
        })
    }

    /// The first on `PATH` that is not dandori under another name.
    pub fn locate(&self, name: &str) -> Option<PathBuf> {
        let is_program =
            |path: &Path| fs::metadata(path).is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
        self.folders.iter().map(|folder| folder.join(name)).find(|path| is_program(path) && !is_dandori(path))
    }

    pub fn folder_of(&self, name: &str) -> Option<PathBuf> {
        Some(self.locate(name)?.parent()?.into())
    }

    pub fn pass_over(&mut self, folder: &Path) {
        self.folders.retain(|it| it != folder);
    }

    pub fn require(&self, names: &[&str]) -> Result<(), Error> {
        names.iter().find(|name| self.locate(name).is_none()).map_or(Ok(()), |name| Err(self.missing(name)))
    }

    fn missing(&self, name: &str) -> Error {
        let besides = if self.system == System::Slurm { " (dandori's own does not count)" } else { "" };
        Error(format!(
            "there is no {name} on PATH{besides}; start the bridge on a login node of the {} cluster, after \
             loading its module",
            self.system
        ))
    }

    /// Times in the answer are in UTC, or in seconds since 1970.
    pub fn ask(&self, name: &'static str, arguments: &[impl AsRef<OsStr>]) -> Result<Answer, Error> {
        let mut command = self.command(name)?;
        command.args(arguments).envs([("TZ", "UTC"), ("SLURM_TIME_FORMAT", "%s")]);
        Ok(self.run(name, command, "")?)
    }

    pub fn output(&self, name: &'static str, arguments: &[impl AsRef<OsStr>]) -> Result<String, Error> {
        self.ask(name, arguments)?.output()
    }

    /// Sets nothing more in the environment, which Slurm hands on to the job.
    pub fn submit(&self, name: &'static str, arguments: &[String], script: &str) -> Result<Answer, Silence> {
        let mut command = self.command(name).map_err(Silence::NotStarted)?;
        command.args(arguments);
        self.run(name, command, script)
    }

    fn command(&self, name: &str) -> Result<Command, Error> {
        let mut command = Command::new(self.locate(name).ok_or_else(|| self.missing(name))?);
        // A site's wrapper may look for the real command on PATH too.
        let folders = self.folders.iter().filter(|folder| !is_dandori(&folder.join(name)));
        let path = std::env::join_paths(folders).unwrap_or_default();
        let home = self.environment.iter().find(|(name, home)| name == "HOME" && Path::new(home).is_dir());
        command.env_clear().envs(self.environment.iter().cloned()).env("PATH", path);
        command.current_dir(home.map_or(OsStr::new("/"), |(_, home)| home)).process_group(0);
        // Otherwise a killed bridge's submission could arrive after the next bridge has looked for it.
        // SAFETY: the closure makes one system call, and allocates nothing.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        Ok(command)
    }

    fn run(&self, name: &'static str, mut command: Command, input: &str) -> Result<Answer, Silence> {
        let mut child = in_memory(input)
            .and_then(|input| command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn())
            .map_err(|error| Silence::NotStarted(Error(format!("cannot run {name}: {error}"))))?;
        let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
        let mut streams = pipes.map(|pipe| Stream { pipe: pipe.map(File::from), bytes: Vec::new() });
        let ended = self.finish(&mut child, &mut streams);
        let [out, err] = streams.map(|stream| String::from_utf8_lossy(&stream.bytes).into_owned());
        match ended {
            Ok(status) => Ok(Answer { command: name, status, out, err }),
            Err(error) => {
                // Once it has been waited for, its id may be another's.
                if matches!(child.try_wait(), Ok(None)) {
                    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
                    // On a hung disk it lives on.
                    let _ = std::thread::Builder::new().spawn(move || child.wait());
                }
                let said = err.lines().next_back().map(|line| format!(": {line:.200}")).unwrap_or_default();
                Err(Silence::CutOff(Error(format!("{name} {error}{said}"))))
            }
        }
    }

    fn finish(&self, child: &mut Child, streams: &mut [Stream; 2]) -> io::Result<ExitStatus> {
        let (start, mut nap) = (Instant::now(), Duration::from_millis(1));
        while start.elapsed() < self.patience.into() {
            let status = child.try_wait()?;
            let came = read_more(streams, if status.is_some() { Timespec::default() } else { GLANCE })?;
            if let (false, Some(status)) = (came, status) {
                return Ok(status);
            } else if streams.iter().any(|stream| Size::of(&stream.bytes) > OUTPUT) {
                return Err(io::Error::other(format!("wrote more than {OUTPUT}")));
            } else if streams.iter().all(|stream| stream.pipe.is_none()) {
                std::thread::sleep(nap);
                nap = (nap * 2).min(Duration::from_millis(100));
            }
        }
        Err(io::Error::other(format!("did not answer within {}", self.patience)))
    }
}

struct Stream {
    /// Until its end.
    pipe: Option<File>,
    bytes: Vec<u8>,
}

/// Returns whether there may be more at once.
fn read_more(streams: &mut [Stream; 2], patience: Timespec) -> io::Result<bool> {
    let pipes = streams.iter().filter_map(|stream| stream.pipe.as_ref());
    let mut polled: Vec<_> = pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
    if polled.is_empty() {
        return Ok(false);
    }
    match poll(&mut polled, Some(&patience)) {
        Err(rustix::io::Errno::INTR) => return Ok(true),
        other => other?,
    };
    let ready: Vec<_> = polled.iter().map(|it| !it.revents().is_empty()).collect();
    let mut buffer = [0; 1 << 16];
    for (stream, _) in streams.iter_mut().filter(|it| it.pipe.is_some()).zip(&ready).filter(|it| *it.1) {
        match stream.pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(&mut buffer))? {
            0 => stream.pipe = None,
            length => stream.bytes.extend(&buffer[..length]),
        }
    }
    Ok(ready.contains(&true))
}

/// Unlike a pipe, it is whole even if this process dies, and never blocks.
fn in_memory(text: &str) -> io::Result<File> {
    let mut file = File::from(memfd_create("script", MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file)
}

fn is_dandori(path: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let target = fs::canonicalize(path).ok();
    target
        .as_deref()
        .and_then(Path::file_name)
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"dandori"))
        || identity(path).is_some_and(|it| Some(it) == identity(Path::new("/proc/self/exe")))
}
