//! Real servers with thousands of simulated agents.

mod agent;
pub mod federation;
mod http;
pub mod jobs;
pub mod nodes;
pub mod purge;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dandori_client::Client;
use dandori_model::JoinToken;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use self::agent::Fleet;
use crate::cluster::{ANY_PORT, Daemon, await_that, connect, dandori};
use crate::timing::timed;
use crate::{process, report};

/// Too long to be held ahead, so each result takes an exchange of its own.
const TASK: Duration = Duration::from_secs(1);
/// How much more than its share of time or memory a tenfold load may take: a tree gets deeper, and caches miss.
const LEEWAY: f64 = 1.5;

/// A server with no real agent.
struct Site {
    // Fields are dropped in order.
    agents: Option<Runtime>,
    server: Daemon,
    client: Client,
    folder: TempDir,
}

/// What something cost a server.
#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
}

fn cost_of(pid: u32, work: impl FnOnce() -> Result<()>) -> Result<Cost> {
    let before = process::cpu_time(pid)?;
    let (seconds, ()) = timed(work)?;
    Ok(Cost { seconds, cpu_seconds: (process::cpu_time(pid)? - before).as_secs_f64() })
}

/// Compares what each unit of work costs at two sizes.
fn report_growth(what: &str, [small, large]: [f64; 2], unit: &str) {
    report::amount(what, large / small, "×", LEEWAY, &format!("from {small:.1} to {large:.1} {unit}"));
}

impl Site {
    fn start() -> Result<Self> {
        let folder = process::folder()?;
        let server = Daemon::server(folder.path(), "server", ANY_PORT)?;
        Ok(Self { agents: None, server, client: connect(folder.path(), None)?, folder })
    }

    fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn dandori(&self, line: &str) -> Result<String> {
        process::output(&mut dandori(self.folder(), "server", line))
    }

    fn megabytes(&self) -> Result<f64> {
        Ok(process::memory(self.server.pid())?.resident)
    }

    /// Returns once they are all up. Their names begin with `name`.
    fn join(&mut self, name: &str, nodes: u32, cpus: u32, task: Duration) -> Result<()> {
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
        let token: JoinToken = self.dandori("node token")?.parse()?;
        let address = token.url.strip_prefix("http://").context("the server speaks TLS")?.parse()?;
        let fleet = Arc::new(Fleet::new(address, token.secret, name, nodes, cpus, task));
        let runtime = self.agents.insert(Builder::new_multi_thread().worker_threads(1).enable_all().build()?);
        for number in 0..nodes {
            let agent = agent::run(Arc::clone(&fleet), number);
            runtime.spawn(
                async move { agent.await.inspect_err(|error| eprintln!("agent {number}: {error:#}")) },
            );
        }
        self.await_nodes(nodes)
    }

    fn await_nodes(&self, nodes: u32) -> Result<()> {
        await_that("all nodes are up", || {
            std::thread::sleep(Duration::from_millis(u64::from(nodes) / 50));
            Ok(self.client.status().is_ok_and(|status| status.nodes_up == u64::from(nodes)))
        })
    }

    /// By `kill -9`. Returns when it answers again.
    fn restart(&mut self) -> Result<()> {
        self.server.kill();
        self.server = Daemon::server(self.folder(), "server", ANY_PORT)?;
        self.client = connect(self.folder(), None)?;
        Ok(())
    }

    /// Runs an array with an environment like a login's, and checks that all of it has succeeded.
    fn run_array(&self, tasks: u32) -> Result<()> {
        let mut submit = dandori(self.folder(), "server", &format!("submit --array 1-{tasks} -- /bin/true"));
        submit.env_clear().env("DANDORI_HOME", self.folder().join("server"));
        submit.envs((0..40).map(|variable| (format!("VARIABLE_{variable}"), format!("{variable:064}"))));
        let id = process::output(&mut submit)?;
        self.dandori(&format!("wait {id}"))?;
        let succeeded = self.client.job(id.parse()?)?.job.tasks.succeeded;
        ensure!(succeeded == u64::from(tasks), "only {succeeded} of {tasks} tasks succeeded");
        Ok(())
    }
}

/// In percent of a core, for each process.
fn idle_shares<const N: usize>(pids: [u32; N], seconds: u32) -> Result<Vec<f64>> {
    // The last check-ins are part of joining.
    std::thread::sleep(Duration::from_secs(2));
    let (start, before) = (Instant::now(), pids.map(process::cpu_time));
    std::thread::sleep(Duration::from_secs(seconds.into()));
    let share = |(pid, before): (u32, Result<Duration>)| {
        Ok(100.0 * (process::cpu_time(pid)? - before?).div_duration_f64(start.elapsed()))
    };
    pids.into_iter().zip(before).map(share).collect()
}
