//! The process that stands around a traced command.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use dandori_diagnose::calls::is_launcher;
use dandori_model::Size;
use dandori_model::calls::Recording;
use rustix::process::{self, Pid, Resource, Rlimit, WaitOptions, WaitStatus};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

use crate::choice::{self, Tool};
use crate::uftrace::Recorder;
use crate::{folder, strace, uftrace};

const TICK: Duration = Duration::from_millis(10);
/// How long after SIGTERM the trace is saved at the latest. SIGKILL comes after ten seconds.
const GRACE: Duration = Duration::from_secs(4);
/// How long processes that the command left behind are waited for.
const STRAGGLERS: Duration = Duration::from_secs(1);
/// These may go into the background and start ranks from there.
const DAEMONS: [&str; 3] = ["orted", "prted", "hydra_pmi_proxy"];

/// Runs `words` under a tracer and ends as they do. It must be the whole body of its process.
///
/// Signals are not passed on: they are expected to be sent to all processes of the job.
pub fn run(folder: &Path, limit: Size, words: &[OsString]) -> ExitCode {
    let Some((program, arguments)) = words.split_first() else {
        say("There is no command to trace.");
        return ExitCode::from(2);
    };
    let untraced = || failed(program, &Command::new(program).args(arguments).exec());
    let Some(path) = choice::find(program) else { return untraced() };
    let own = match folder::claim(folder) {
        Ok(own) => own,
        Err(error) => {
            say(&format!("Calls are not traced: cannot write in {}: {error}.", folder.display()));
            return untraced();
        }
    };
    let mut obstacles = Vec::new();
    for &tool in choice::tools(&path, arguments) {
        let name = tool.name();
        if !tool.is_installed() {
            obstacles
                .push(format!("{name} is not installed (try `apt install {name}` or `dnf install {name}`)"));
            continue;
        }
        let prepared = match tool {
            Tool::Uftrace => Recorder::start(&own, program, arguments).map(|parts| (Some(parts.0), parts.1)),
            Tool::Strace => strace::command(&own, words).map(|command| (None, command)),
        };
        match prepared {
            Ok((recorder, command)) => {
                let note = |obstacle| format!("Only system calls are traced: {obstacle}.");
                let session = Session::new(own, limit, recorder, obstacles.iter().map(note).collect());
                return session
                    .watch(command, is_daemon(words))
                    .map_or_else(|error| failed(program, &error), end_as);
            }
            Err(error) => obstacles.push(format!("{name} cannot be used, as {error}")),
        }
    }
    let note = format!("Calls are not traced: {}.", obstacles.join(", and "));
    say(&note);
    let _ = folder::save(&own, &Recording { notes: vec![note], ..Default::default() });
    untraced()
}

struct Session {
    own: PathBuf,
    limit: Size,
    recorder: Option<Recorder>,
    /// Whether uftrace is running.
    is_recording: bool,
    functions: uftrace::Reader,
    system_calls: strace::Reader,
    notes: Vec<String>,
    is_cut: bool,
    is_saved: bool,
}

impl Session {
    fn new(own: PathBuf, limit: Size, recorder: Option<Recorder>, notes: Vec<String>) -> Self {
        let (functions, system_calls) = (uftrace::Reader::new(&own), strace::Reader::new(&own));
        let is_recording = recorder.is_some();
        Self {
            own,
            limit,
            recorder,
            is_recording,
            functions,
            system_calls,
            notes,
            is_cut: false,
            is_saved: false,
        }
    }

    fn watch(mut self, mut command: Command, is_daemon: bool) -> io::Result<WaitStatus> {
        process::set_child_subreaper(Some(process::getpid()))?;
        let child = Pid::from_child(&command.spawn()?);
        // Handlers come after the start, so that the command inherits signals that are ignored.
        let is_told = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2] {
            let _ = signal_hook::flag::register(
                signal,
                if signal == SIGTERM { is_told.clone() } else { Arc::default() },
            );
        }
        let (mut status, mut deadline) = (None, None);
        loop {
            let is_alone = self.reap(child, &mut status);
            if is_told.load(Ordering::Relaxed) {
                deadline.get_or_insert(Instant::now() + GRACE);
            }
            if status.is_some() && (!is_daemon || self.has_only_recorder()) {
                let soon = Instant::now() + STRAGGLERS;
                deadline = Some(deadline.map_or(soon, |deadline: Instant| deadline.min(soon)));
                self.recorder.iter_mut().for_each(Recorder::release);
            }
            let is_due = is_alone || deadline.is_some_and(|deadline| Instant::now() >= deadline);
            match &mut self.recorder {
                Some(recorder) if self.is_recording && is_due => recorder.interrupt(),
                Some(recorder) if !self.is_recording => recorder.stand_in(&self.own),
                _ => {}
            }
            if is_due && !self.is_recording {
                self.save();
                if let Some(status) = status {
                    self.functions.remove();
                    self.system_calls.remove();
                    return Ok(status);
                }
            }
            if !self.keep_within_limit() {
                sleep(TICK);
            }
        }
    }

    /// Returns whether no child is left.
    fn reap(&mut self, child: Pid, status: &mut Option<WaitStatus>) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, ending))) if pid == child => *status = Some(ending),
                Ok(Some((pid, _))) if self.recorder.as_ref().is_some_and(|recorder| recorder.pid == pid) => {
                    self.is_recording = false;
                    self.is_cut |= status.is_none();
                }
                Ok(Some(_)) => {}
                Ok(None) => return false,
                Err(error) => return error == rustix::io::Errno::CHILD,
            }
        }
    }

    fn has_only_recorder(&self) -> bool {
        let threads = folder::entries("/proc/self/task".as_ref());
        let children: String = threads.map(|thread| folder::read(&thread.join("children"))).collect();
        self.is_recording && children.split_whitespace().count() == 1
    }

    /// Returns whether there was anything to fold.
    fn keep_within_limit(&mut self) -> bool {
        if self.functions.space() + self.system_calls.space() <= self.limit.0 / 2 {
            return false;
        }
        let has_read = self.functions.fold() | self.system_calls.fold();
        self.functions.discard();
        self.system_calls.discard();
        // One thread's buffers are written together, so a small limit is briefly passed anyway.
        if self.functions.space() > self.limit.max(Size::mib(64)).0
            && let Some(recorder) = self.recorder.as_mut().filter(|_| self.is_recording)
        {
            recorder.interrupt();
        }
        has_read
    }

    fn save(&mut self) {
        if std::mem::replace(&mut self.is_saved, true) {
            return;
        }
        let mut processes = self.functions.processes();
        processes.extend(self.system_calls.processes());
        processes.retain(|process| !is_launcher(&process.program));
        let mut recording = Recording { processes, notes: std::mem::take(&mut self.notes) };
        if recording.processes.is_empty() && self.recorder.is_some() {
            let note =
                "uftrace saw no calls. For an interpreter or a static program, set DANDORI_TRACER=strace.";
            recording.notes.push(note.into());
        }
        if self.is_cut {
            recording.processes.iter_mut().for_each(|process| process.is_partial = true);
            recording.notes.push("The trace ends before the job did, and is used as far as it goes.".into());
        }
        recording.prune(self.limit);
        if let Err(error) = folder::save(&self.own, &recording) {
            say(&format!("Cannot save the trace in {}: {error}.", self.own.display()));
        }
    }
}

fn is_daemon(words: &[OsString]) -> bool {
    let names_one = |word: &str| word.split([' ', '/', '"', '\'', ';']).any(|part| DAEMONS.contains(&part));
    words.iter().any(|word| names_one(&word.to_string_lossy()))
}

fn end_as(status: WaitStatus) -> ExitCode {
    let Some(signal) = status.terminating_signal() else {
        return ExitCode::from(status.exit_status().unwrap_or(1) as u8);
    };
    // The wrapper's core would replace the command's.
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    ExitCode::from(128 + signal as u8)
}

/// Ends as a shell does when it cannot start a program.
fn failed(program: &OsString, error: &io::Error) -> ExitCode {
    say(&format!("Cannot run {}: {error}.", program.display()));
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

fn say(sentence: &str) {
    let _ = writeln!(io::stderr(), "dandori: {sentence}");
}
