//! Which tracer suits a command.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use dandori_diagnose::calls::is_launcher;

use crate::folder::file_name;

/// Their functions say nothing about the script, and they call millions each second.
pub const INTERPRETERS: &[&str] = &[
    "python", "pypy", "perl", "ruby", "node", "java", "julia", "R", "Rscript", "lua", "php", "octave",
    "tclsh",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Uftrace,
    Strace,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Uftrace => "uftrace",
            Self::Strace => "strace",
        }
    }

    pub fn is_installed(self) -> bool {
        find(self.name().as_ref()).is_some()
    }
}

/// The tools to try, the best first.
pub fn tools(program: &Path, arguments: &[OsString]) -> &'static [Tool] {
    match env::var("DANDORI_TRACER").as_deref() {
        Ok("uftrace") => &[Tool::Uftrace],
        Ok("strace") => &[Tool::Strace],
        _ if suits_uftrace(program) && !launches_interpreter(program, arguments) => {
            &[Tool::Uftrace, Tool::Strace]
        }
        _ => &[Tool::Strace],
    }
}

/// The executable file that a command's first word names.
pub fn find(word: &OsStr) -> Option<PathBuf> {
    let is_executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    if word.as_encoded_bytes().contains(&b'/') {
        return Some(word.into()).filter(is_executable);
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(word)).find(is_executable)
}

/// uftrace gets into a process through the dynamic loader, which a static program does not have.
fn suits_uftrace(program: &Path) -> bool {
    let mut start = Vec::new();
    let _ = File::open(program).and_then(|file| file.take(4096).read_to_end(&mut start));
    let text = String::from_utf8_lossy(&start);
    if let Some(script) = text.strip_prefix("#!") {
        return !script.lines().next().unwrap_or_default().split_whitespace().any(is_interpreter);
    }
    let is_static = start.starts_with(b"\x7fELF") && !text.contains("/ld-") && !text.contains("/ld64");
    let is_dandori = program.file_name().is_some_and(|name| name == "dandori");
    is_dandori || !(is_static || is_interpreter(&program.to_string_lossy()))
}

/// As in `mpirun python3 train.py` and `sh -c 'python3 train.py'`.
fn launches_interpreter(program: &Path, arguments: &[OsString]) -> bool {
    let names_one = |argument: &OsString| argument.to_string_lossy().split_whitespace().any(is_interpreter);
    is_launcher(file_name(program)) && arguments.iter().any(names_one)
}

fn is_interpreter(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    INTERPRETERS.contains(&name.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit()))
}
