//! Finding a run's processes by the markers in their environment.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};

use crate::witnesses::Run;

/// All that a run starts has its folder in this variable.
pub const RUN_MARKER: &str = "CHAOS_RUN";
pub const TASK_MARKER: &str = "CHAOS_TASK";

pub struct Process {
    pub id: i32,
    environment: String,
}

impl Process {
    fn variable(&self, name: &str) -> Option<&str> {
        self.environment.split('\0').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn run(&self) -> Option<Run> {
        Some(Run {
            job: self.variable("DANDORI_JOB")?.parse().ok()?,
            task: self.variable("DANDORI_TASK").unwrap_or("0").parse().ok()?,
            attempt: self.variable("DANDORI_ATTEMPT")?.parse().ok()?,
        })
    }
}

fn of_run(folder: &Path) -> io::Result<Vec<Process>> {
    let all = fs::read_dir("/proc")?.flatten().filter_map(|entry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let environment = String::from_utf8_lossy(&fs::read(entry.path().join("environ")).ok()?).into_owned();
        Some(Process { id, environment })
    });
    Ok(all.filter(|process| process.variable(RUN_MARKER).map(Path::new) == Some(folder)).collect())
}

pub fn of_tasks(folder: &Path) -> io::Result<Vec<Process>> {
    Ok(of_run(folder)?.into_iter().filter(|process| process.variable(TASK_MARKER).is_some()).collect())
}

/// When dropped, kills what is left of the run in this folder.
pub struct Sweeper(pub PathBuf);

impl Drop for Sweeper {
    fn drop(&mut self) {
        let sweep = || {
            let left = of_run(&self.0)?;
            for id in left.iter().filter_map(|process| Pid::from_raw(process.id)) {
                let _ = kill_process(id, Signal::KILL);
            }
            io::Result::Ok(left)
        };
        let _ = crate::wait::until(std::time::Duration::from_secs(5), sweep, Vec::is_empty);
    }
}
