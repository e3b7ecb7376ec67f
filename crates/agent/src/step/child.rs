//! A step's command, in a session of its own, on pipes or on a terminal.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use dandori_model::Stream;
use dandori_model::steps::{Start, Window};
use dandori_model::wire::Exit;
use rustix::process::{Pid, WaitId, WaitIdOptions};
use rustix::pty::{OpenptFlags, grantpt, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{self, InputModes, OptionalActions, Winsize};

pub struct Child {
    pid: Pid,
    terminal: Option<OwnedFd>,
}

pub struct Streams {
    pub input: File,
    pub outputs: Vec<(Stream, File)>,
}

impl Child {
    pub fn spawn(words: &[OsString], start: &Start) -> io::Result<(Self, Streams)> {
        let words = [crate::within::prefix(), words.into()].concat();
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::NotFound)?;
        let mut command = Command::new(program);
        command.args(arguments);
        command.envs(start.variables.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str())));
        let (terminal, streams) = match start.window {
            Some(window) => {
                on_terminal(&mut command, window).map(|(terminal, ours)| (Some(terminal), ours))?
            }
            None => (None, on_pipes(&mut command)?),
        };
        let has_terminal = terminal.is_some();
        let detach = move || {
            release_signals();
            rustix::process::setsid()?;
            if has_terminal {
                rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            Ok(())
        };
        // SAFETY: the closure only makes system calls.
        let child = unsafe { command.pre_exec(detach) }.spawn()?;
        Ok((Self { pid: Pid::from_child(&child), terminal }, streams))
    }

    pub fn has_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    /// It is left for the keeper to reap, so its id is nobody else's for as long as we may signal it.
    pub fn exit(&self) -> Option<Exit> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = rustix::process::waitid(WaitId::Pid(self.pid), options).ok()??;
        status.terminating_signal().map(Exit::Signal).or(status.exit_status().map(Exit::Code))
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: it touches no memory.
        unsafe { libc::kill(self.pid.as_raw_pid(), signal) };
    }

    pub fn signal_group(&self, signal: i32) {
        // SAFETY: it touches no memory.
        unsafe { libc::killpg(self.pid.as_raw_pid(), signal) };
    }

    pub fn resize(&self, window: Window) {
        self.terminal.as_ref().map(|terminal| termios::tcsetwinsize(terminal, size(window)));
    }
}

pub fn size(window: Window) -> Winsize {
    Winsize { ws_row: window.rows, ws_col: window.columns, ws_xpixel: 0, ws_ypixel: 0 }
}

fn on_pipes(command: &mut Command) -> io::Result<Streams> {
    let ((stdin, input), (output, stdout), (errors, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    let file = |end: OwnedFd| File::from(end);
    let outputs = vec![(Stream::Stdout, file(output.into())), (Stream::Stderr, file(errors.into()))];
    Ok(Streams { input: file(input.into()), outputs })
}

/// Returns our end, and the program's.
pub fn open_terminal(window: Window) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    grantpt(&ours)?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    termios::tcsetwinsize(&ours, size(window))?;
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.input_modes |= InputModes::IUTF8;
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    Ok((ours, theirs))
}

fn on_terminal(command: &mut Command, window: Window) -> io::Result<(OwnedFd, Streams)> {
    let (ours, theirs) = open_terminal(window)?;
    let copy = || theirs.try_clone().map(Stdio::from);
    command.stdin(copy()?).stdout(copy()?).stderr(copy()?);
    let outputs = vec![(Stream::Stdout, ours.try_clone()?.into())];
    let streams = Streams { input: ours.try_clone()?.into(), outputs };
    Ok((ours, streams))
}

fn signal_set(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> i32) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: a set is plain bits, and `fill` writes only to it.
    unsafe {
        fill(set.as_mut_ptr());
        set.assume_init()
    }
}

fn set_mask(set: &libc::sigset_t) {
    // SAFETY: the set is initialised.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, set, std::ptr::null_mut()) };
}

/// Leaves every signal to [`next_signal`]. It must be called before there are other threads.
pub fn hold_signals() {
    set_mask(&signal_set(libc::sigfillset));
}

/// For a child, between its fork and its exec.
pub fn release_signals() {
    set_mask(&signal_set(libc::sigemptyset));
}

pub fn next_signal() -> i32 {
    let mut signal = 0;
    // SAFETY: the set is initialised, and the call writes only to our own variable.
    unsafe { libc::sigwait(&signal_set(libc::sigfillset), &mut signal) };
    signal
}

/// Ends this process by a signal, and leaves no core.
pub fn die_of(signal: i32) {
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    let mut others = signal_set(libc::sigfillset);
    // SAFETY: the set is initialised, and the default disposition needs no handler.
    unsafe {
        libc::sigdelset(&mut others, signal);
        libc::signal(signal, libc::SIG_DFL);
        set_mask(&others);
        libc::raise(signal);
    }
}
