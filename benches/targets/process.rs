//! Running commands, and reading what a process has used.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

fn beside_us(name: &str) -> PathBuf {
    std::env::current_exe().unwrap_or_default().with_file_name(name)
}

/// The one that was built with this program.
pub fn binary() -> PathBuf {
    beside_us("dandori")
}

/// The system's temporary folder may be in memory, where a sync costs nothing.
pub fn folder() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(beside_us(""))?)
}

/// The same environment for dandori and for its yardsticks.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // Cargo's library path would slow every spawn on both sides, and so flatter the ratios.
    for name in ["LD_LIBRARY_PATH", "DANDORI_URL", "DANDORI_TOKEN", "DANDORI_LOG"] {
        command.env_remove(name);
    }
    command.stdin(Stdio::null());
    command
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

/// In millions of bytes.
pub struct Memory {
    pub resident: f64,
    pub peak: f64,
}

pub fn memory(pid: u32) -> Result<Memory> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let field = |name: &str| -> Result<f64> {
        let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"));
        let kibibytes: f64 = value.with_context(|| format!("process {pid} has no {name}"))?.trim().parse()?;
        Ok(kibibytes * 1024.0 / 1e6)
    };
    Ok(Memory { resident: field("VmRSS:")?, peak: field("VmHWM:")? })
}

/// From the process's own clock, since the ticks in `/proc` are too coarse for an idle one.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let (pid, mut clock, mut time) = (pid.try_into()?, 0, libc::timespec::default());
    // SAFETY: each call writes only to the local that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    ensure!(is_read, "cannot read the CPU time of process {pid}");
    Ok(Duration::new(time.tv_sec.try_into()?, time.tv_nsec.try_into()?))
}
