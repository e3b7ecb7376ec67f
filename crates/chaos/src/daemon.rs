//! A server or an agent, which is started again whenever it ends.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use crate::relay::Line;

pub struct Daemon {
    pub home: PathBuf,
    /// An agent's to the servers, or a server's to PostgreSQL.
    pub line: Arc<Line>,
    /// How often it has ended without being killed.
    pub own_exits: u64,
    command: Command,
    child: Option<Child>,
}

impl Daemon {
    pub fn start(mut command: Command, home: PathBuf, line: Arc<Line>, disk_library: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(home.with_extension("log"))?;
        command.env("DANDORI_HOME", &home).env("LD_PRELOAD", disk_library);
        command.stdout(log.try_clone()?).stderr(log);
        let mut daemon = Self { home, line, own_exits: 0, command, child: None };
        daemon.revive()?;
        Ok(daemon)
    }

    pub fn revive(&mut self) -> Result<()> {
        self.child = Some(self.command.spawn().context("cannot start dandori")?);
        Ok(())
    }

    pub fn kill(&mut self) -> Result<()> {
        if let Some(mut child) = self.child.take() {
            child.kill()?;
            child.wait()?;
        }
        Ok(())
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        if let Some(child) = &self.child {
            kill_process(Pid::from_child(child), signal)?;
        }
        Ok(())
    }

    /// As a service manager would: a server that starts without its disk or database ends by design.
    pub fn supervise(&mut self) -> Result<()> {
        if let Some(status) = self.child.as_mut().map(Child::try_wait).transpose()?.flatten() {
            eprintln!("{} ended by itself ({status})", self.home.display());
            self.own_exits += 1;
            self.revive()?;
        }
        Ok(())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}
