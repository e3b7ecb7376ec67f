//! Running dandori's commands, as the cluster's admin.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

use crate::processes::RUN_MARKER;

/// It has none of the caller's variables, so no other cluster, database or proxy can be reached.
pub fn bare_command(binary: &Path, folder: &Path) -> Command {
    let mut command = Command::new(binary);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", folder).env(RUN_MARKER, folder);
    command.current_dir(folder).stdin(Stdio::null());
    command
}

#[derive(Clone)]
pub struct Client {
    pub binary: PathBuf,
    pub folder: PathBuf,
    pub urls: Vec<String>,
    pub token: String,
}

impl Client {
    pub fn command(&self) -> Command {
        let mut command = bare_command(&self.binary, &self.folder);
        command.env("DANDORI_URL", self.urls.join(",")).env("DANDORI_TOKEN", &self.token);
        command
    }

    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        let output = self.command().args(arguments).output().context("cannot run dandori")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`dandori {}` failed: {}", arguments.join(" "), complaint.trim());
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }

    pub fn json<T: DeserializeOwned>(&self, arguments: &[&str]) -> Result<T> {
        Ok(serde_json::from_str(&self.text(&[arguments, &["--json"]].concat())?)?)
    }

    pub fn status(&self) -> Result<Status> {
        self.json(&["status"])
    }
}

#[derive(serde::Deserialize)]
pub struct Status {
    pub nodes_up: usize,
    pub unfinished_jobs: u64,
}
