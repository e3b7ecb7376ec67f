//! `doctor`: what is amiss with this machine's set-up and with its cluster, and what to do about it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use console::style;
use dandori_model::{Node, Size, VERSION, counted};
use serde::Serialize;

use super::service;
use crate::connection::Connection;
use crate::host::{Home, Login, Mark, ServerFlags, allegiance, program_in_path};
use crate::output::{self, Format, say, words};

const LITTLE_ROOM: Size = Size::mib(1024);
/// With one trouble.
const NODES_NAMED: usize = 20;
/// As `statfs` tells them: NFS, SMB in three forms, Lustre, GPFS, Ceph, AFS and BeeGFS.
const NETWORK_FILE_SYSTEMS: [u32; 9] = [
    0x6969,
    0x517B,
    0xFF53_4D42,
    0xFE53_4D42,
    0x0BD0_0BD0,
    0x4750_4653,
    0x00C3_6400,
    0x5346_414F,
    0x1983_0326,
];
/// Each with what it is for, and how to get it.
const TOOLS: [(&str, &str, &str); 4] = [
    ("micromamba", "--packages", "install it from conda-forge"),
    ("bwrap", "isolating virtual clusters", "install bubblewrap"),
    ("uftrace", "tracing functions", "install uftrace"),
    ("strace", "tracing system calls", "install strace"),
];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Advice,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    message: String,
}

#[derive(Default, Serialize)]
struct Report {
    findings: Vec<Finding>,
}

pub fn doctor(format: Format) -> Result<ExitCode> {
    let (home, mut report) = (Home::find()?, Report::default());
    report.check_settings(&home);
    report.check_home(&home)?;
    if let Err(error) = report.check_cluster() {
        // A machine that only runs an agent need have no login.
        let is_bare_node =
            matches!((allegiance::other_server(&home), Login::chosen(&home)), (Ok(Some(_)), Ok(None)));
        match is_bare_node {
            true => report.add(Level::Advice, "to check the cluster from here too, use `dandori login`"),
            false => report.add(Level::Problem, format!("{error:#}")),
        }
    }
    report.check_tools();
    if format.json { output::print_json(&report) } else { report.print() }?;
    Ok(ExitCode::from(u8::from(report.findings.iter().any(|finding| finding.level == Level::Problem))))
}

impl Report {
    fn add(&mut self, level: Level, message: impl Into<String>) {
        self.findings.push(Finding { level, message: message.into() });
    }

    fn check_settings(&mut self, home: &Home) {
        let file = home.settings_file();
        let Ok(found) = file.metadata() else { return };
        if let Err(error) = ServerFlags::default().config(home) {
            return self.add(Level::Problem, format!("{error:#}"));
        }
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        let is_secret = |line: &str| {
            ["password", "secret_key"]
                .iter()
                .any(|key| line.split('=').next().is_some_and(|it| it.trim() == *key))
                || line
                    .split("://")
                    .nth(1)
                    .and_then(|rest| rest.split_once('@'))
                    .is_some_and(|(who, _)| who.contains(':'))
        };
        let is_open = |mode: u32| mode & 0o044 != 0;
        let is_reachable = file
            .parent()
            .and_then(|it| it.metadata().ok())
            .is_some_and(|it| it.permissions().mode() & 0o011 != 0);
        match is_open(found.permissions().mode()) && is_reachable && text.lines().any(is_secret) {
            true => self.add(
                Level::Problem,
                format!("others can read the secrets in {}; `chmod 600` it", file.display()),
            ),
            false => self.add(Level::Ok, format!("the settings in {} are sound", file.display())),
        }
    }

    fn check_home(&mut self, home: &Home) -> Result<()> {
        let folder = home.folder();
        let (is_server, is_node) = (home.server_folder().exists(), home.agent_folder().exists());
        if !is_server && !is_node {
            return Ok(());
        }
        if is_on_network(folder) {
            let message = "is on a network file system, where a crash can lose data; move it to a local disk, and set DANDORI_HOME";
            self.add(Level::Problem, format!("{} {message}", folder.display()));
        }
        match dandori_files::free_space(folder) {
            Some(free) if free < LITTLE_ROOM => self.add(
                Level::Problem,
                format!(
                    "the disk of {} has only {free} free; make room, as with `dandori purge`",
                    folder.display()
                ),
            ),
            Some(free) => self.add(Level::Ok, format!("{} has {free} free", folder.display())),
            None => {}
        }
        if is_node && Mark::Agent.holder(home)?.is_none() {
            let is_own = is_server && matches!(allegiance::other_server(home), Ok(None));
            let command = if is_own { "dandori up --detach` or `dandori agent" } else { "dandori agent" };
            self.add(Level::Problem, format!("this machine's agent does not run; start it with `{command}`"));
        }
        if !service::is_installed() {
            self.add(
                Level::Advice,
                "nothing starts dandori after a reboot; `dandori service install` sees to that",
            );
        }
        Ok(())
    }

    fn check_cluster(&mut self) -> Result<()> {
        let client = Connection::open()?.client()?;
        let (status, nodes) = (client.status()?, client.nodes()?);
        self.add(
            Level::Ok,
            format!("the server at {} answers, and knows you as {}", client.url(), status.user),
        );
        if status.version != VERSION {
            self.add(
                Level::Advice,
                format!(
                    "the server is dandori {}, and this is {VERSION}; install one version on both",
                    status.version
                ),
            );
        }
        if let Some(trouble) = status.trouble {
            self.add(Level::Problem, format!("the server cannot store anything: {trouble}"));
        }
        match nodes.iter().filter(|node| node.state.is_well()).count() {
            _ if nodes.is_empty() => {
                self.add(Level::Problem, "no node has joined, so nothing can run; see `dandori node token`")
            }
            0 => self.add(Level::Problem, "no node takes work; `dandori nodes` says why"),
            well => self
                .add(Level::Ok, format!("{well} of {} can take work", counted(nodes.len() as u64, "node"))),
        }
        for node in
            nodes.iter().filter(|node| node.reason.is_some() || !node.state.is_well()).take(NODES_NAMED)
        {
            self.add(
                level_of(node),
                format!(
                    "node {} is {}. {}",
                    node.name,
                    node.state,
                    node.reason.as_deref().unwrap_or_default()
                ),
            );
        }
        let others = nodes.iter().filter(|node| !node.version.is_empty() && node.version != status.version);
        for Node { name, version, .. } in others.take(NODES_NAMED) {
            self.add(
                Level::Advice,
                format!(
                    "node {name} runs dandori {version}, and the server {}; upgrade the older",
                    status.version
                ),
            );
        }
        Ok(())
    }

    fn check_tools(&mut self) {
        for (name, purpose, fix) in TOOLS.into_iter().filter(|(name, ..)| program_in_path(name).is_none()) {
            self.add(Level::Advice, format!("{name} is not in PATH; for {purpose} on this machine, {fix}"));
        }
    }

    fn print(&self) -> Result<()> {
        self.findings.iter().try_for_each(|Finding { level, message }| {
            let level = match level {
                Level::Ok => style("ok     ").green(),
                Level::Advice => style("advice ").yellow(),
                Level::Problem => style("problem").red(),
            };
            say!("{level}  {}", words::safe(message))
        })
    }
}

/// A drain is somebody's wish.
fn level_of(node: &Node) -> Level {
    let is_meant = node.state.is_well() || node.state == dandori_model::NodeState::Draining;
    if is_meant { Level::Advice } else { Level::Problem }
}

fn is_on_network(folder: &Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|found| NETWORK_FILE_SYSTEMS.contains(&(found.f_type as u32)))
}
