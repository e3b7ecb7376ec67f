//! Starts one task.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::Sender;

use anyhow::{Context, Result};
use dandori_agent::step::{open_terminal, release_signals};
use dandori_model::steps::Window;
use dandori_model::wire::Exit;
use dandori_model::{OsText, Stream};
use rustix::process::{Resource, Rlimit};
use rustix::termios::{self, OptionalActions, OutputModes};
use rustix::thread::CpuSet;

use super::output::{Carrier, Sink};
use super::{Flock, report};
use crate::commands::slurm::srun::messages::{Part, Report, Route, Task};
use crate::commands::slurm::srun::{allocation, environment, streams};

pub struct Starter<'a> {
    part: &'a Part,
    variables: BTreeMap<OsString, OsString>,
    /// All are opened before any task writes, since several may have one name.
    outputs: BTreeMap<&'a [u8], File>,
    /// The machine's, if they are all the job's.
    cores: Option<Vec<usize>>,
    open_files: Rlimit,
    carrying: Sender<()>,
}

fn pairs(variables: &[(OsText, OsText)]) -> impl Iterator<Item = (OsString, OsString)> {
    variables.iter().map(|(name, value)| (name.as_os_str().into(), value.as_os_str().into()))
}

impl<'a> Starter<'a> {
    pub fn new(part: &'a Part, carrying: Sender<()>) -> Result<Self> {
        let folder = part.folder.as_path();
        std::env::set_current_dir(folder).with_context(|| format!("cannot enter the folder {folder:?}"))?;
        // Each task costs several here.
        let open_files = rustix::process::getrlimit(Resource::Nofile);
        let _ = rustix::process::setrlimit(
            Resource::Nofile,
            Rlimit { current: open_files.maximum, ..open_files },
        );
        let mut outputs = BTreeMap::new();
        for route in part.tasks.iter().flat_map(|task| &task.streams[1..]) {
            if let Route::File(path) = route {
                outputs.insert(&path.0[..], streams::create(path.as_path(), part.appends)?);
            }
        }
        let local = std::env::vars_os().filter(|(name, value)| environment::is_local(name, value));
        let mut variables: BTreeMap<_, _> = local.chain(pairs(&part.variables)).collect();
        let path = variables.get(OsStr::new("PATH")).and_then(|path| environment::path_here(path));
        variables.extend(
            path.map(|path| ("PATH".into(), path)).into_iter().chain([("PWD".into(), folder.into())]),
        );
        let cores = own_cores();
        if cores.is_none() && part.tasks.iter().any(|task| !task.cores.is_empty()) {
            report(&Report::Warning(
                "--cpu-bind is not honoured: the job has only a part of this machine".into(),
            ));
        }
        Ok(Self { part, variables, outputs, cores, open_files, carrying })
    }

    /// Returns its pid, or the exit of a task whose program cannot be run.
    pub fn start(&self, task: &Task, flock: &mut Flock) -> Result<Result<u32, Exit>> {
        let words = task.command.as_ref().unwrap_or(&self.part.command);
        let (name, arguments) = words.split_first().context("there is no command")?;
        let path = self.variables.get(OsStr::new("PATH")).map(|path| &**path);
        let found = environment::locate(name.as_os_str(), path, Path::new("."));
        let mut command = Command::new(found.as_deref().unwrap_or(name.as_path()));
        command.arg0(name.as_os_str()).args(arguments.iter().map(OsText::as_os_str));
        command.env_clear().envs(&self.variables).envs(pairs(&task.variables));
        if !task.gpus.is_empty() {
            let all = allocation::gpus();
            let own = task.gpus.iter().map(|&slot| all.get(slot as usize).map(|gpu| &**gpu));
            let own = own.collect::<Option<Vec<_>>>().context("the job has fewer GPUs here")?.join(",");
            command.env("CUDA_VISIBLE_DEVICES", &own).env("SLURM_STEP_GPUS", own);
        }
        let socket = flock.world.as_ref().map(|world| world.admit(task.rank, &mut command)).transpose()?;
        let [stdin, stdout, stderr] = match task.terminal {
            Some(window) => self.on_terminal(window, flock)?,
            None => [
                self.input(task, flock)?,
                self.output(task, Stream::Stdout)?,
                self.output(task, Stream::Stderr)?,
            ],
        };
        let mut complaints = File::from(stderr.try_clone()?);
        command.stdin(stdin).stdout(stdout).stderr(stderr);

        let (has_terminal, open_files, cores) =
            (task.terminal.is_some(), self.open_files, self.binding(task));
        let inherited = socket.as_ref().map(AsRawFd::as_raw_fd);
        let prepare = move || {
            release_signals();
            // `srun &` in a script ignores these, which its tasks must not.
            for signal in [libc::SIGINT, libc::SIGQUIT] {
                // SAFETY: the default disposition needs no handler.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            rustix::process::setsid()?;
            if has_terminal {
                rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            // SAFETY: it only changes a flag of a descriptor that is open.
            inherited.map(|socket| unsafe { libc::fcntl(socket, libc::F_SETFD, 0) });
            cores.as_ref().map_or(Ok(()), |cores| rustix::thread::sched_setaffinity(None, cores))?;
            Ok(rustix::process::setrlimit(Resource::Nofile, open_files)?)
        };
        // SAFETY: the closure only makes system calls.
        let child = unsafe { command.pre_exec(prepare) }.spawn();
        Ok(child.map(|child| child.id()).map_err(|error| {
            let _ = complaints
                .write_all(format!("srun: error: execve(): {}: {error}\n", name.lossy()).as_bytes());
            // As in Slurm.
            Exit::Code(error.raw_os_error().unwrap_or(1))
        }))
    }

    fn binding(&self, task: &Task) -> Option<CpuSet> {
        let (all, mut set) = (self.cores.as_ref().filter(|_| !task.cores.is_empty())?, CpuSet::new());
        task.cores.iter().filter_map(|&slot| all.get(slot as usize)).for_each(|&core| set.set(core));
        Some(set)
    }

    fn on_terminal(&self, window: Window, flock: &mut Flock) -> Result<[OwnedFd; 3]> {
        let (ours, theirs) = open_terminal(window).context("cannot open a terminal")?;
        flock.feed(File::from(ours.try_clone()?))?;
        flock.terminal = Some(ours.try_clone()?);
        let carrier = Carrier { sink: Sink::Srun(Stream::Stdout), label: String::new(), keeps_lines: false };
        carrier.start(ours, self.carrying.clone())?;
        Ok([theirs.try_clone()?, theirs.try_clone()?, theirs])
    }

    fn input(&self, task: &Task, flock: &mut Flock) -> Result<OwnedFd> {
        Ok(match &task.streams[0] {
            Route::Nowhere => File::open("/dev/null")?.into(),
            Route::File(path) => File::open(path.as_path())
                .with_context(|| format!("Could not open stdin file {path:?}"))?
                .into(),
            Route::Srun => {
                let (theirs, ours) = io::pipe()?;
                flock.feed(ours).map(|()| theirs.into())?
            }
        })
    }

    fn output(&self, task: &Task, stream: Stream) -> Result<OwnedFd> {
        let sink = match &task.streams[1 + usize::from(stream == Stream::Stderr)] {
            Route::Nowhere => return Ok(File::options().write(true).open("/dev/null")?.into()),
            Route::File(path) => Sink::File(self.outputs[&path.0[..]].try_clone()?),
            Route::Srun => Sink::Srun(stream),
        };
        // The C library holds back what is written to anything but a terminal.
        let needs_terminal = self.part.is_unbuffered && stream == Stream::Stdout;
        let (sink, (ours, theirs)) = match sink {
            Sink::File(file) if task.label.is_empty() && !needs_terminal => return Ok(file.into()),
            sink if needs_terminal => {
                (sink, plain_terminal().context("cannot open a terminal for --unbuffered")?)
            }
            sink => (sink, io::pipe().map(|(ours, theirs)| (ours.into(), theirs.into()))?),
        };
        let keeps_lines = !task.label.is_empty() || !(self.part.is_unbuffered || self.part.is_alone);
        Carrier { sink, label: task.label.clone(), keeps_lines }.start(ours, self.carrying.clone())?;
        Ok(theirs)
    }
}

/// One that changes no byte.
fn plain_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let (ours, theirs) = open_terminal(Window { rows: 24, columns: 80 })?;
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.output_modes -= OutputModes::OPOST;
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    Ok((ours, theirs))
}

/// Two jobs on one machine would choose the same cores.
fn own_cores() -> Option<Vec<usize>> {
    let set = rustix::thread::sched_getaffinity(None).ok()?;
    let cores = (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core));
    (allocation::number("DANDORI_CPUS") == Some(set.count())).then(|| cores.collect())
}
