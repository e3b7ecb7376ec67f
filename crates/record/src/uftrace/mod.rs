//! Recording function calls.
//!
//! `uftrace record` hides its command's exit status and stops recording at SIGTERM. So it is given
//! a shell that only waits, and the real command is started beside it with that shell's settings.

mod reader;
mod symbols;
mod tasks;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};

use dandori_diagnose::calls::LAUNCHERS;
use rustix::process::{Pid, Signal, kill_process};

use crate::choice::INTERPRETERS;
use crate::folder::{entries, file_name};
pub use reader::Reader;

const DATA: &str = "uftrace.data";
const PRELOAD: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
/// Prints the settings, then an empty one, and waits for its input to end.
const HOLDER: &str = r"env -0; printf '\0'; read -r line";

pub struct Recorder {
    pub pid: Pid,
    holder: Option<ChildStdin>,
    /// Held open, since a traced process dies if it writes to this pipe when nobody can read it.
    channel: File,
}

impl Recorder {
    /// Also gives the command that reports to it.
    pub fn start(own: &Path, program: &OsStr, arguments: &[OsString]) -> io::Result<(Self, Command)> {
        let preload = own.join("preload.so");
        if preload.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte)) {
            return Err(io::Error::other("the path of its folder has a space or a colon"));
        }
        fs::write(&preload, PRELOAD)?;
        let mut uftrace = Command::new("uftrace");
        uftrace.args(["record", "--force", "--no-event", "--no-pager", "-P", ".", "--num-thread=1", "-d"]);
        uftrace.arg(own.join(DATA)).args(["/bin/sh", "-c", HOLDER]);
        uftrace.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        // SAFETY: the function only makes calls that are safe between fork and exec.
        let mut child = unsafe { uftrace.pre_exec(block_termination) }.spawn()?;

        let mut command = Command::new(program);
        command.args(arguments);
        let output = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let settings = BufReader::new(output).split(0).map_while(Result::ok);
        for setting in settings.take_while(|setting| !setting.is_empty()) {
            let Some(at) = setting.iter().position(|&byte| byte == b'=') else { continue };
            let (name, mut value) = (&setting[..at], OsStr::from_bytes(&setting[at + 1..]).to_owned());
            if name == b"LD_PRELOAD" {
                // The last library in the list starts first.
                value.extend([OsStr::new(":"), preload.as_os_str()]);
            }
            if name == b"LD_PRELOAD" || name.starts_with(b"UFTRACE_") {
                command.env(OsStr::from_bytes(name), value);
            }
        }
        if command.get_envs().len() == 0 {
            return Err(io::Error::other("it did not start"));
        }
        command.env("DANDORI_UNTRACED", format!(":{}:", [LAUNCHERS, INTERPRETERS].concat().join(":")));
        // The number of a descriptor that only the holder has.
        command.env_remove("UFTRACE_LOGFD");
        let flags = rustix::fs::OFlags::RDONLY | rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::CLOEXEC;
        let channel =
            rustix::fs::open(own.join(DATA).join(".channel"), flags, rustix::fs::Mode::empty())?.into();
        Ok((Self { pid: Pid::from_child(&child), holder: child.stdin.take(), channel }, command))
    }

    /// Lets uftrace end once the traced processes have.
    pub fn release(&mut self) {
        self.holder = None;
    }

    /// Makes uftrace write what it has and end.
    pub fn interrupt(&mut self) {
        self.release();
        let _ = kill_process(self.pid, Signal::INT);
    }

    /// Once uftrace has gone, keeps the processes that remain from filling the pipe and the memory.
    pub fn stand_in(&mut self, own: &Path) {
        let _ = io::copy(&mut (&self.channel).take(1 << 20), &mut io::sink());
        free_memory(own);
    }
}

fn block_termination() -> io::Result<()> {
    // SAFETY: the set is initialised before it is used, and outlives the calls.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGTERM);
        libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
    }
    Ok(())
}

/// Removes the shared memory of this wrapper's processes, which a killed uftrace leaves behind.
pub fn free_memory(own: &Path) {
    let data = own.join(DATA);
    for buffer in entries(Path::new("/dev/shm")) {
        let session = file_name(&buffer).strip_prefix("uftrace-").and_then(|rest| rest.split('-').next());
        if session.is_some_and(|session| data.join(format!("sid-{session}.map")).exists()) {
            let _ = fs::remove_file(buffer);
        }
    }
}
