//! Recording system calls.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use dandori_diagnose::formats::Strace;
use dandori_model::calls::Process;

use crate::tail::{self, Tail};

const FILE: &str = "strace.txt";
/// A line this long is cut into pieces, which are then not understood.
const LINE: usize = 1 << 19;

/// The command under strace. With `-DD` the tracer steps aside, and the child is the command itself.
pub fn command(own: &Path, words: &[OsString]) -> io::Result<Command> {
    let mut trial = Command::new("strace");
    trial.args(["-o", "/dev/null", "sh", "-c", ":"]).stdin(Stdio::null()).stderr(Stdio::null());
    if !trial.status()?.success() {
        return Err(io::Error::other("this node does not allow ptrace"));
    }
    let mut command = Command::new("strace");
    // The rank is in the environment that `execve` is given.
    command.args(["-DD", "-f", "-q", "-e", "abbrev=!execve", "-o"]).arg(own.join(FILE)).arg("--").args(words);
    Ok(command)
}

pub struct Reader {
    path: PathBuf,
    tail: Tail,
    trace: Strace,
}

impl Reader {
    pub fn new(own: &Path) -> Self {
        Self { path: own.join(FILE), tail: Tail::default(), trace: Strace::default() }
    }

    pub fn space(&self) -> u64 {
        tail::space(&self.path)
    }

    pub fn fold(&mut self) -> bool {
        self.tail.read(&self.path, |bytes| {
            let whole = bytes.iter().rposition(|&byte| byte == b'\n').map(|end| end + 1);
            let used = whole.unwrap_or(if bytes.len() >= LINE { bytes.len() } else { 0 });
            String::from_utf8_lossy(&bytes[..used]).lines().for_each(|line| self.trace.line(line));
            used
        })
    }

    pub fn discard(&self) {
        self.tail.discard(&self.path);
    }

    pub fn processes(&mut self) -> Vec<Process> {
        while self.fold() {}
        // A call that never returned has no end of line.
        self.tail.read(&self.path, |bytes| {
            self.trace.line(&String::from_utf8_lossy(bytes));
            bytes.len()
        });
        self.trace.processes()
    }

    pub fn remove(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
