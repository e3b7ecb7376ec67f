//! A server and an agent with default settings, in a temporary folder.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dandori_client::Client;
use dandori_model::{Node, NodeState, State};
use serde_json::Value;
use tempfile::TempDir;

use crate::process;
use crate::timing::timed;

pub const SLOTS: u32 = 2;
pub const ANY_PORT: &str = "listen = '127.0.0.1:0'\n";
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Cluster {
    // Fields are dropped in order, so the folder outlives the daemons.
    pub agent: Daemon,
    pub server: Daemon,
    pub client: Client,
    folder: TempDir,
}

pub struct Daemon(Child);

impl Daemon {
    pub fn start(mut command: Command, log: &Path, is_ready: impl Fn() -> bool) -> Result<Self> {
        let mut daemon = Self(command.stderr(File::create(log)?).spawn()?);
        await_that("a daemon is ready", || {
            ensure!(daemon.0.try_wait()?.is_none(), "a daemon ended: {}", fs::read_to_string(log)?);
            Ok(is_ready())
        })?;
        Ok(daemon)
    }

    /// Returns when it, or the server that it stands by for, answers.
    pub fn server(root: &Path, home: &str, settings: &str) -> Result<Self> {
        fs::create_dir_all(root.join(home))?;
        fs::write(root.join(home).join("settings.toml"), settings)?;
        let is_ready = || process::output(&mut dandori(root, home, "status")).is_ok();
        Self::start(dandori(root, home, "server"), &root.join(home).with_extension("log"), is_ready)
    }

    pub fn kill(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

/// One more node. It is stopped cleanly, so that it dismisses its keepers.
pub struct Extra {
    down: Command,
    _daemon: Daemon,
}

impl Extra {
    /// It also gets these of our variables.
    pub fn join(cluster: &Cluster, name: &str, flags: &str, variables: &[&str]) -> Result<Self> {
        let (root, token) = (cluster.folder(), cluster.dandori("node token")?);
        let mut agent = dandori(root, name, &format!("agent --name {name} {flags} --join {token}"));
        agent.envs(variables.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        Self::start(cluster, name, agent)
    }

    /// On the rig's host of this name, with a scratch space of its own.
    pub fn join_on(cluster: &Cluster, host: &str, flags: &str) -> Result<Self> {
        let (root, token) = (cluster.folder(), cluster.dandori("node token")?);
        let mut agent = process::command("nsenter");
        agent.arg(format!("--net=/run/netns/{host}")).arg(process::binary()).args(["agent", "--name", host]);
        agent
            .args(flags.split_whitespace())
            .args(["--join", &token, "--scratch"])
            .arg(root.join(format!("scratch-{host}")));
        agent.env("DANDORI_HOME", root.join(host));
        Self::start(cluster, host, agent)
    }

    fn start(cluster: &Cluster, name: &str, agent: Command) -> Result<Self> {
        let root = cluster.folder();
        let is_it = |node: &Node| node.name == name && node.state == NodeState::Up;
        let is_up = || cluster.client.nodes().is_ok_and(|nodes| nodes.iter().any(is_it));
        let daemon = Daemon::start(agent, &root.join(name).with_extension("log"), is_up)?;
        Ok(Self { down: dandori(root, name, "down"), _daemon: daemon })
    }
}

impl Drop for Extra {
    fn drop(&mut self) {
        let _ = process::output(&mut self.down);
    }
}

pub fn dandori(folder: &Path, home: &str, line: &str) -> Command {
    let mut command = process::command(process::binary());
    command.args(line.split_whitespace()).current_dir(folder).env("DANDORI_HOME", folder.join(home));
    command
}

pub fn connect(folder: &Path, url: Option<&str>) -> Result<Client> {
    let login: Value = serde_json::from_slice(&fs::read(folder.join("server/login.json"))?)?;
    let field = |name| login[name].as_str().with_context(|| format!("the login has no {name}"));
    Ok(Client::new(url.unwrap_or(field("url")?), None, field("token")?)?)
}

pub fn await_that(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !holds()? {
        ensure!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

impl Cluster {
    pub fn start() -> Result<Self> {
        Self::start_with(ANY_PORT)
    }

    /// With these settings for the server.
    pub fn start_with(settings: &str) -> Result<Self> {
        Self::start_after(settings, |_| Ok(()))
    }

    /// `prepare` is given the server's home.
    pub fn start_after(settings: &str, prepare: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let folder = process::folder()?;
        let root = folder.path();
        let ask = |line| process::output(&mut dandori(root, "server", line));

        prepare(&root.join("server"))?;
        let server = Daemon::server(root, "server", settings)?;
        let client = connect(root, None)?;

        let agent = dandori(root, "agent", &format!("agent --cpus {SLOTS} --join {}", ask("node token")?));
        let is_up = || client.nodes().is_ok_and(|nodes| nodes.iter().any(|node| node.last_heard.is_some()));
        let agent = Daemon::start(agent, &root.join("agent.log"), is_up)?;
        let cluster = Self { agent, server, client, folder };
        cluster.dandori("run -- true")?;
        Ok(cluster)
    }

    /// With a job on all its slots, so that whatever is submitted stays queued.
    pub fn start_full() -> Result<Self> {
        let cluster = Self::start()?;
        let id = cluster.dandori(&format!("submit --cpus {SLOTS} -- sleep 3600"))?.parse()?;
        await_that("the node is full", || Ok(cluster.client.job(id)?.job.state == State::Running))?;
        Ok(cluster)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn connect_at(&self, url: &str) -> Result<Client> {
        connect(self.folder(), Some(url))
    }

    pub fn command(&self, line: &str) -> Command {
        dandori(self.folder(), "server", line)
    }

    /// For a link to dandori in the cluster's folder.
    pub fn link(&self, path: &Path) -> Command {
        let mut command = process::command(self.folder().join(path));
        command.current_dir(self.folder()).env("DANDORI_HOME", self.folder().join("server"));
        command
    }

    /// Runs `dandori LINE`, which must succeed, and returns what it printed.
    pub fn dandori(&self, line: &str) -> Result<String> {
        process::output(&mut self.command(line))
    }

    /// The seconds that `dandori submit LINE` takes. The job is then cancelled, so the queue keeps its length.
    pub fn time_submit(&self, line: &str) -> Result<f64> {
        let (seconds, id) = timed(|| self.dandori(&format!("submit {line}")))?;
        self.dandori(&format!("cancel {id}"))?;
        Ok(seconds)
    }

    /// The agent's keepers, which name its spool among their arguments.
    pub fn keepers(&self) -> Result<Vec<u32>> {
        let home = self.folder().join("agent");
        let is_keeper = |pid: &u32| {
            let words = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            String::from_utf8_lossy(&words).contains(&*home.to_string_lossy())
        };
        let pids =
            fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        Ok(pids.filter(is_keeper).collect())
    }
}

impl Drop for Cluster {
    /// Jobs outlive daemons, so they are ended first. An agent that is stopped cleanly dismisses its keepers.
    fn drop(&mut self) {
        let _ = self.dandori("cancel --state queued,running");
        let _ = process::output(&mut dandori(self.folder(), "agent", "down"));
    }
}
