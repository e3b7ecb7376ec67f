//! The servers and agents of a run, and the lines between them.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::client::{Client, bare_command};
use crate::daemon::Daemon;
use crate::database::Database;
use crate::disk::{self, Switch};
use crate::processes::Sweeper;
use crate::relay::Line;
use crate::wait;

pub const AGENTS: usize = 3;
pub const NODE_TIMEOUT: Duration = Duration::from_secs(2);

/// PostgreSQL allows a standby.
pub fn server_count(is_on_postgres: bool) -> usize {
    if is_on_postgres { 2 } else { 1 }
}

pub struct Cluster {
    pub servers: Vec<Daemon>,
    pub agents: Vec<Daemon>,
    pub client: Client,
    pub client_line: Arc<Line>,
    /// Last, so that it is dropped when the daemons can start nothing more.
    _sweeper: Sweeper,
}

impl Cluster {
    pub fn start(binary: &Path, folder: &Path, database: Option<&Database>) -> Result<Self> {
        let sweeper = Sweeper(folder.to_owned());
        let library = disk::build_library(folder)?;
        let (mut servers, mut addresses, mut token) = (Vec::new(), Vec::new(), None);
        for index in 0..server_count(database.is_some()) {
            let (address, line) = (private_address()?, Arc::<Line>::default());
            let mut command = bare_command(binary, folder);
            command.args(["server", &format!("--listen={address}")]);
            command.arg(format!("--node-timeout={}s", NODE_TIMEOUT.as_secs()));
            if let Some(database) = database {
                command.env("DANDORI_DATABASE", database.url_by(line.relay_to(database.address)?));
                command.arg("--files").arg(folder.join("files"));
            }
            let server = Daemon::start(command, folder.join(format!("server{index}")), line, &library)?;
            if token.is_none() {
                token = Some(wait::for_success(|| saved_token(&server.home))?);
            }
            servers.push(server);
            addresses.push(address);
        }

        let client_line = Arc::default();
        let client = Client {
            binary: binary.to_owned(),
            folder: folder.to_owned(),
            urls: urls_over(&client_line, &addresses)?,
            token: token.context("there is no server")?,
        };
        let mut agents = Vec::new();
        for index in 0..AGENTS {
            let (name, line) = (format!("agent{index}"), Arc::default());
            let urls = urls_over(&line, &addresses)?.join(",");
            let join = wait::for_success(|| client.text(&["node", "token", "--url", &urls]))?;
            let mut command = bare_command(binary, folder);
            command.args(["agent", "--name", &name, "--cpus=8", "--no-peers"]).env("DANDORI_JOIN", join);
            agents.push(Daemon::start(command, folder.join(name), line, &library)?);
        }
        let status = wait::until(Duration::from_secs(60), || client.status(), |it| it.nodes_up == AGENTS)?;
        ensure!(status.nodes_up == AGENTS, "only {} of {AGENTS} agents came up", status.nodes_up);
        Ok(Self { servers, agents, client, client_line, _sweeper: sweeper })
    }

    pub fn supervise(&mut self) -> Result<()> {
        self.servers.iter_mut().chain(&mut self.agents).try_for_each(Daemon::supervise)
    }

    /// Shows whether the faults were felt.
    pub fn print_effects(&self) {
        let sum = |count: fn(&Daemon) -> u64| self.servers.iter().chain(&self.agents).map(count).sum::<u64>();
        println!(
            "Effects: {} messages held, {} syncs and {} commits slowed, {} writes refused, {} daemons ended unasked",
            sum(|it| it.line.held.load(Relaxed)) + self.client_line.held.load(Relaxed),
            sum(|it| Switch::slow(&it.home).hits()),
            sum(|it| it.line.delayed_commits.load(Relaxed)),
            sum(|it| Switch::full(&it.home).hits()),
            sum(|it| it.own_exits),
        );
    }
}

/// A loopback address of this process's own, with a port below those that the system hands out, so that
/// nothing else takes it while its server is dead.
fn private_address() -> Result<SocketAddr> {
    let [_, high, middle, low] = std::process::id().to_be_bytes();
    let host = Ipv4Addr::new(127, high | 0x40, middle, low);
    let free = (0..100).find_map(|_| TcpListener::bind((host, fastrand::u16(10_000..30_000))).ok());
    Ok(free.with_context(|| format!("cannot listen on {host}"))?.local_addr()?)
}

fn urls_over(line: &Arc<Line>, servers: &[SocketAddr]) -> io::Result<Vec<String>> {
    servers.iter().map(|&server| Ok(format!("http://{}", line.relay_to(server)?))).collect()
}

fn saved_token(home: &Path) -> Result<String> {
    let login = fs::read(home.join("login.json")).context("the server did not start")?;
    let login: serde_json::Value = serde_json::from_slice(&login)?;
    Ok(login["token"].as_str().context("login.json has no token")?.to_owned())
}
