//! Running micromamba, cut off from its user's settings, and other programs that may hang.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

/// Of what a program prints. The plan for the largest lock is about a quarter of it.
const OUTPUT_BYTES: u64 = 64 << 20;
const MESSAGE_LINES: usize = 40;
const LINE_CHARACTERS: usize = 400;
const LONGEST_NAP: Duration = Duration::from_millis(10);
const INHERITED: [&str; 6] =
    ["PATH", "TMPDIR", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE"];
const PROXIES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

pub struct Output {
    pub status: ExitStatus,
    pub out: Vec<u8>,
    pub errors: Vec<u8>,
}

/// It keeps all that it writes, but for the environment, under `root`.
pub fn micromamba(program: &Path, action: &str, root: &Path) -> Command {
    let inherited = std::env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy();
        INHERITED.contains(&&*name)
            || PROXIES.contains(&&*name.to_lowercase())
            || name.starts_with("CONDA_OVERRIDE_")
    });
    let mut command = Command::new(program);
    command.env_clear().envs(inherited).env("HOME", root).env("CONDA_PKGS_DIRS", root.join("pkgs"));
    command.args([action, "--no-rc", "--yes", "--root-prefix"]).arg(root);
    command
}

/// Why micromamba gave no answer.
pub fn explain(program: &Path, error: &io::Error) -> String {
    let program = program.display();
    match error.kind() {
        io::ErrorKind::NotFound => format!(
            "packages need micromamba, and `{program}` was not found; install micromamba 2 on the PATH, as \
             https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html describes"
        ),
        io::ErrorKind::TimedOut => format!("micromamba {error}"),
        _ => format!("cannot run {program}: {error}"),
    }
}

/// Output goes to files, since whatever a script leaves running would keep a pipe open.
pub fn run(command: &mut Command, patience: Duration) -> io::Result<Output> {
    let spool = || tempfile::tempfile().map_err(io::Error::other);
    let (out, errors) = (spool()?, spool()?);
    let mut child = command.stdout(out.try_clone()?).stderr(errors.try_clone()?).spawn()?;
    let began = Instant::now();
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Output { status, out: read_back(out)?, errors: read_back(errors)? });
        }
        if began.elapsed() >= patience {
            child.kill()?;
            child.wait()?;
            let message = format!("did not finish in {} s", patience.as_secs());
            return Err(io::Error::new(io::ErrorKind::TimedOut, message));
        }
        std::thread::sleep((began.elapsed() / 4).min(LONGEST_NAP));
    }
}

fn read_back(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Short enough to show.
pub fn trimmed(message: &str) -> String {
    let mut lines = message.trim().lines().filter(|line| !line.trim().is_empty());
    let shorten = |line: &str| line.trim_end().chars().take(LINE_CHARACTERS).collect();
    let mut kept: Vec<String> = lines.by_ref().take(MESSAGE_LINES).map(shorten).collect();
    kept.extend(lines.next().map(|_| "…".into()));
    kept.join("\n")
}

impl Output {
    /// Its last words, or else how it ended.
    pub fn complaint(&self) -> String {
        let errors = String::from_utf8_lossy(&self.errors);
        let lines: Vec<&str> = errors.trim().lines().collect();
        let last = trimmed(&lines[lines.len().saturating_sub(MESSAGE_LINES)..].join("\n"));
        if last.is_empty() { self.status.to_string() } else { last }
    }
}
