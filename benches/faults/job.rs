//! Running a command as the agent would, with this program as the wrapper.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::Result;
use dandori_model::calls::Recording;
use rustix::process::{Pid, Signal, kill_process};

pub struct Run {
    pub recording: Recording,
    pub took: Duration,
    pub is_good: bool,
}

/// A command that outlasts `patience` counts as hung. Without a `tracer` it runs bare.
pub fn run(folder: &Path, line: &str, tracer: Option<&str>, patience: Duration) -> Result<Run> {
    let traces = tempfile::tempdir()?;
    let mut command = Command::new("env");
    if let Some(tracer) = tracer {
        command
            .arg(format!("DANDORI_TRACER={tracer}"))
            .arg(env::current_exe()?)
            .arg("wrap")
            .arg(traces.path());
    }
    command
        .args(line.split(' '))
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    command.envs([("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,vader")]);
    let start = Instant::now();
    let mut child = command.spawn()?;
    let mut signals =
        [(patience, Signal::TERM), (patience + Duration::from_secs(10), Signal::KILL)].into_iter().peekable();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if let Some((_, signal)) = signals.next_if(|(due, _)| start.elapsed() > *due) {
            for pid in family(child.id() as i32).into_iter().filter_map(Pid::from_raw) {
                let _ = kill_process(pid, signal);
            }
        }
        thread::sleep(Duration::from_millis(2));
    };
    Ok(Run {
        took: start.elapsed(),
        recording: dandori_record::gather(traces.path()),
        is_good: status.success(),
    })
}

/// A process and all below it.
fn family(pid: i32) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    children.split_whitespace().filter_map(|child| child.parse().ok()).flat_map(family).chain([pid]).collect()
}
