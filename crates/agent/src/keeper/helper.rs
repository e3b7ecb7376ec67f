//! A process that stages a run's files, before or after its task. What it uses is not the job's.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::FileExt;

use dandori_model::wire::Exit;
use rustix::fs::MemfdFlags;

use super::Tools;
use super::setting::Setting;
use super::system::{self, Reaped, signal_all};
use crate::stage::{self, Chores};

const COMPLAINT_BYTES: u64 = 8 << 10;

pub struct Helper {
    pid: i32,
    stderr: File,
    exit: Option<Exit>,
}

pub struct Failure {
    pub is_the_nodes: bool,
    pub problem: String,
}

impl Helper {
    /// `arguments` come before the chores.
    pub fn start(
        tools: &mut Tools,
        setting: &Setting,
        arguments: &[&OsStr],
        chores: &Chores,
    ) -> Result<Self, String> {
        if let Some(cell) = &mut tools.cell {
            cell.enter();
        }
        let started = (|| {
            let stderr = File::from(rustix::fs::memfd_create("stderr", MemfdFlags::CLOEXEC)?);
            let streams = [None, None, Some(stderr.try_clone()?.into())];
            let chores = serde_json::to_string(chores)?;
            let arguments = [arguments, &[chores.as_ref()]].concat();
            let pid = setting.spawn_dandori(&tools.spawner, stage::ARGUMENT, &arguments, &streams)?;
            std::io::Result::Ok(Self { pid, stderr, exit: None })
        })();
        started.map_err(|error| format!("cannot start {:?} to move its files: {error}", setting.job.binary))
    }

    pub fn kill(&self) {
        signal_all(&[libc::SIGKILL]);
    }

    /// `None` while it goes on.
    pub fn reap(&mut self, tools: &mut Tools) -> Option<Result<(), Failure>> {
        loop {
            match system::reap() {
                Reaped::Child { pid, exit, .. } if pid == self.pid => self.exit = Some(exit),
                Reaped::Child { .. } => {}
                Reaped::OthersLive => {
                    self.exit.inspect(|_| self.kill());
                    return None;
                }
                Reaped::NoneLeft => break,
            }
        }
        tools.io.take();
        let how = match self.exit {
            Some(Exit::Code(0)) => return Some(Ok(())),
            Some(Exit::Code(code)) => format!("ended with status {code}"),
            Some(Exit::Signal(signal)) => format!("was killed by signal {signal}"),
            None => "vanished".into(),
        };
        Some(Err(Failure {
            is_the_nodes: self.exit == Some(Exit::Code(stage::NODE_AT_FAULT.into())),
            problem: self.last_line().unwrap_or_else(|| format!("the process that moved its files {how}")),
        }))
    }

    fn last_line(&self) -> Option<String> {
        let length = self.stderr.metadata().ok()?.len();
        let mut tail = vec![0; length.min(COMPLAINT_BYTES) as usize];
        self.stderr.read_exact_at(&mut tail, length.saturating_sub(COMPLAINT_BYTES)).ok()?;
        String::from_utf8_lossy(&tail).trim_end().lines().next_back().map(String::from)
    }
}
