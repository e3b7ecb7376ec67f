//! `up` and `down`.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use dandori_agent::{Agent, survey};
use dandori_client::Client;
use dandori_model::{JoinToken, Node, NodeState, Span, counted};
use rustix::io::Errno;
use rustix::process::{Signal, kill_process};

use super::daemons::{OwnServer, StopOnSignal, configure};
use crate::connection::Connection;
use crate::host::detach::{self, Outcome};
use crate::host::{Home, Login, Mark, Origin, UpFlags, allegiance, logger};
use crate::output::{self, say, words};

/// The agent uses it at once.
const INVITATION: Span = Span::seconds(600);
const STOP_PATIENCE: Duration = Duration::from_secs(60);
const TAKEOVER_PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(3);

#[derive(Args)]
pub struct Up {
    /// Go on in the background, and return when it is ready for jobs
    #[arg(long, short)]
    detach: bool,
    #[command(flatten)]
    flags: UpFlags,
}

pub fn up(up: Up) -> Result<()> {
    let home = Home::find()?;
    if let Ok(Some(chosen)) = Login::chosen(&home) {
        output::warn(format!(
            "you are logged in to {}, so commands go there and not to this server; `dandori logout` changes that",
            words::safe(&chosen.url)
        ));
    }
    if matches!(Mark::Server.holder(&home), Ok(None)) {
        warn_of_changes(&home, &up.flags);
    }
    if up.detach { in_background(home, &up.flags) } else { in_foreground(&home, up.flags) }
}

/// What is different from last time, and may not be meant.
fn warn_of_changes(home: &Home, flags: &UpFlags) {
    if let Ok(Some(url)) = allegiance::other_server(home) {
        output::warn(format!("this machine was a node of {}, and now leaves it", words::safe(&url)));
    }
    let Ok(Some(Login { origin: Origin::Up(last), .. })) = Login::load(home) else { return };
    let names = |flags: &UpFlags| -> BTreeSet<_> {
        flags.arguments().iter().filter_map(|word| word.split('=').next().map(String::from)).collect()
    };
    let is_remembered = |name: &String| ["--listen", "--cpus", "--memory"].contains(&name.as_str());
    let dropped = Vec::from_iter((&names(&last) - &names(flags)).into_iter().filter(|it| !is_remembered(it)));
    if !dropped.is_empty() {
        output::warn(format!(
            "it starts without last time's {}; to keep a flag, put it in {}",
            dropped.join(" and "),
            home.settings_file().display()
        ));
    }
}

fn in_foreground(home: &Home, flags: UpFlags) -> Result<()> {
    logger::install();
    let config = configure(home, &flags.server)?;
    let signals = StopOnSignal::watch()?;
    Mark::Server.take(home)?.keep_until_exit();
    Mark::Agent.take(home)?.keep_until_exit();
    let own = OwnServer::start(home, config, Origin::Up(flags.clone()))?;
    let outcome = run_agent(home, &flags, &own, signals);
    own.stop();
    outcome
}

/// Returns when the agent has stopped.
fn run_agent(home: &Home, flags: &UpFlags, own: &OwnServer, signals: StopOnSignal) -> Result<()> {
    let client = Client::new(own.server.url(), own.server.pin(), own.server.admin_token())?;
    // As a standby, it may have to wait for a leader.
    let invitation = patiently(|| client.invite(INVITATION))?;
    let agent = Agent::start(dandori_agent::Config {
        folder: Home::created(home.agent_folder())?,
        name: None,
        terms: super::agent::terms(home)?,
        cpus: flags.cpus,
        memory: flags.memory,
        load_step: survey::DEFAULT_STEP,
        load_history: Vec::new(),
        give_up_after: None,
        join: Some(JoinToken {
            cluster: invitation.cluster,
            url: client.url().into(),
            pin: client.pin(),
            secret: invitation.secret,
        }),
    })?;
    signals.guard(agent.stopper());

    let name = agent.name().to_string();
    std::thread::scope(|scope| {
        let running = scope.spawn(|| agent.wait());
        let has_called =
            |node: &Node| node.name == name && node.last_heard.is_some() && node.state != NodeState::Offline;
        let mut pause = POLL;
        while !running.is_finished() && !client.nodes().is_ok_and(|nodes| nodes.iter().any(has_called)) {
            std::thread::sleep(pause);
            pause = pause.mul_f64(1.2).min(Duration::from_secs(1));
        }
        let _ready =
            (!running.is_finished()).then(|| Mark::Ready.take(home).inspect_err(|e| log::error!("{e:#}")));
        running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn patiently<T>(request: impl Fn() -> dandori_client::Result<T>) -> dandori_client::Result<T> {
    let deadline = Instant::now() + TAKEOVER_PATIENCE;
    loop {
        match request() {
            Err(error) if error.is_passing() && Instant::now() < deadline => std::thread::sleep(30 * POLL),
            outcome => return outcome,
        }
    }
}

fn in_background(home: Home, flags: &UpFlags) -> Result<()> {
    let outcome = detach::ensure_up(&home, flags)?;
    let client = Connection::to_own(home.clone(), None)?.client()?;
    match outcome {
        Outcome::Started => {
            let nodes = client.nodes()?;
            let cpus: u64 = nodes
                .iter()
                .filter(|node| node.state == NodeState::Up)
                .map(|node| u64::from(node.cpus))
                .sum();
            for node in nodes.iter().filter(|node| node.state == NodeState::Unhealthy) {
                let reason = words::safe(node.reason.as_deref().unwrap_or_default());
                output::warn(format!("the node {} takes no work: {reason}", node.name));
            }
            say!(
                "dandori is up at {}, with {}. Its log is {}",
                client.url(),
                counted(cpus, "core"),
                home.log_file().display()
            )
        }
        Outcome::AlreadyUp(holder) => {
            let running = Login::load(&home)?.map(|login| login.origin);
            if *flags != UpFlags::default() && running != Some(Origin::Up(flags.clone())) {
                output::warn(
                    "it keeps the flags that it was started with; to change them, run `dandori down` first",
                );
            }
            say!("dandori is already up at {} ({holder}).", client.url())
        }
        Outcome::ServerAlone(holder) => bail!(
            "a server ({holder}) is already running in {}; stop it with `dandori down`, or add this machine to it \
             with `dandori node token`",
            home.folder().display()
        ),
    }
}

pub fn down() -> Result<()> {
    let home = Home::find()?;
    let (agent, server) = (Mark::Agent.holder(&home)?, Mark::Server.holder(&home)?);
    let stopped = match (server, agent) {
        (None, None) => return say!("Nothing is running in {}.", home.folder().display()),
        (Some(_), Some(_)) => "the server and the agent",
        (Some(_), None) => "the server",
        (None, Some(_)) => "the agent",
    };
    let running = running_tasks(&home);
    // The agent first, so that it can hand in what it has. Under `up` the server goes with it.
    for mark in [Mark::Agent, Mark::Server] {
        stop(&home, mark)?;
    }
    say!("Stopped {stopped}.")?;
    let (tasks, their) = match running {
        Some(0) => return Ok(()),
        Some(1) => ("1 running task goes".into(), "its result is"),
        Some(count) => (format!("{count} running tasks go"), "their results are"),
        None => ("Any running jobs go".into(), "their results are"),
    };
    say!("{tasks} on, and {their} collected at the next start.")
}

/// Unknown if the server does not say promptly, which may be why it is being stopped.
fn running_tasks(home: &Home) -> Option<u64> {
    let client = Connection::to_own(home.clone(), None).ok()?.client().ok()?;
    let (sender, answer) = std::sync::mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(client.status().ok()).ok()).ok()?;
    answer.recv_timeout(Duration::from_secs(3)).ok()?.map(|status| status.tasks.running)
}

fn stop(home: &Home, mark: Mark) -> Result<()> {
    let Some(holder) = mark.holder(home)? else { return Ok(()) };
    let Some(pid) = holder.pid else { bail!("dandori runs {holder}; stop it there") };
    // A process that was stopped, as by Ctrl-Z, would not see the first without the second.
    for signal in [Signal::TERM, Signal::CONT] {
        match kill_process(pid, signal) {
            Err(Errno::SRCH) => {}
            outcome => outcome.with_context(|| format!("cannot stop dandori ({holder})"))?,
        }
    }
    let deadline = Instant::now() + STOP_PATIENCE;
    while mark.holder(home)? == Some(holder) {
        if Instant::now() > deadline {
            bail!("dandori ({holder}) has not stopped; `kill -9` it, which loses no job");
        }
        std::thread::sleep(POLL);
    }
    Ok(())
}
