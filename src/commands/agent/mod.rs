//! `agent`.

mod settings;
mod values;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use dandori_agent::Agent;
use dandori_agent::sense::Terms;
use dandori_agent::survey::{self, Sample};
use dandori_bridge::{Bridge, Remote, outlet};
use dandori_model::bridge::System;
use dandori_model::{JoinToken, Size, Span};

pub use self::settings::AgentSettings;
use super::daemons::StopOnSignal;
use super::files;
use crate::connection::Connection;
use crate::host::{Home, Mark, logger};
use crate::{host, parse};

#[derive(Args)]
pub struct AgentFlags {
    /// The word from `dandori node token`. It is needed only the first time [default: $DANDORI_JOIN]
    #[arg(long, value_name = "TOKEN")]
    join: Option<JoinToken>,
    /// The node's name [default: the host's, and for a bridge HOST-KIND]
    #[arg(long, value_parser = parse::node_name)]
    name: Option<String>,
    /// The cores that jobs may use, or that a bridge may ask for at once [default: as last time, or all]
    #[arg(long, value_name = "N", value_parser = parse::cpus)]
    cpus: Option<u32>,
    /// The memory that jobs may use [default: as last time, or all]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory)]
    memory: Option<Size>,
    /// Start its forecasts from this log of its CPU use: host,time,load in percent
    #[arg(long, value_name = "FILE")]
    load_history: Option<PathBuf>,
    /// The time between samples of its load. A forecast is for twelve of them [default: 5m]
    #[arg(long, value_name = "SPAN", value_parser = load_step)]
    load_step: Option<Span>,
    /// Keep trying to join for this long, and end after this long with no server and no task
    #[arg(long, value_name = "SPAN")]
    give_up_after: Option<Span>,
    /// Drop what is remembered of these flags, such as `lend-hours,users`, or `all`
    #[arg(long, value_name = "FLAGS", value_delimiter = ',', value_parser = AgentSettings::key)]
    forget: Vec<String>,
    #[command(flatten)]
    settings: Box<AgentSettings>,
}

fn load_step(text: &str) -> Result<Span> {
    let (step, longest): (Span, _) = (text.parse()?, Span::seconds(3600));
    ensure!(
        (survey::SHORTEST_STEP..=longest).contains(&step),
        "give from {} to {longest}",
        survey::SHORTEST_STEP
    );
    Ok(step)
}

/// The samples of the log's only host, or of the one that has this node's name.
fn load_history(path: &Path, name: Option<&str>) -> Result<Vec<Sample>> {
    let (mut hosts, own) = (files::read_load(path)?.hosts, host::name());
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
    let name = name.unwrap_or(&own);
    let found = hosts.iter().position(|host| host.name == name || hosts.len() == 1);
    match found.or_else(|| hosts.iter().position(|host| short(&host.name) == short(name))) {
        Some(place) => Ok(hosts.swap_remove(place).samples),
        None => bail!("{} has several hosts, and none is {name}; say which with --name", files::name(path)),
    }
}

pub fn agent(flags: AgentFlags) -> Result<()> {
    let AgentFlags {
        join,
        name,
        cpus,
        memory,
        load_history: log,
        load_step,
        give_up_after,
        forget,
        settings,
    } = flags;
    let inherited =
        || std::env::var("DANDORI_JOIN").ok().filter(|word| !word.is_empty()).map(|word| word.parse());
    let join = join.map(Ok).or_else(inherited).transpose().context("DANDORI_JOIN")?;
    let load_history = log.map(|log| load_history(&log, name.as_deref())).transpose()?;
    let home = Home::find()?;
    logger::install();
    let signals = StopOnSignal::watch()?;
    let lock = Mark::Agent.take(&home);
    let advice = "a bridge beside another agent needs a home of its own; set DANDORI_HOME";
    if settings.asks_for_bridge() { lock.context(advice) } else { lock }?.keep_until_exit();
    let folder = Home::created(home.agent_folder())?;
    let (terms, bridge) = settle(&home, *settings, &forget)?;
    let Some(settings) = bridge else {
        let (load_step, load_history) =
            (load_step.unwrap_or(survey::DEFAULT_STEP), load_history.unwrap_or_default());
        let config = dandori_agent::Config {
            folder,
            name,
            cpus,
            memory,
            join,
            terms,
            load_step,
            load_history,
            give_up_after,
        };
        let agent = Agent::start(config)?;
        signals.guard(agent.stopper());
        return agent.wait();
    };
    for (flag, is_given) in [
        ("load-history", load_history.is_some()),
        ("load-step", load_step.is_some()),
        ("give-up-after", give_up_after.is_some()),
    ] {
        ensure!(!is_given, "--{flag} is not for a bridge, which runs no job on this machine; leave it out");
    }
    let remote = (settings.system == System::Dandori).then(other_server).transpose()?;
    let bridge =
        Bridge::start(dandori_bridge::Config { folder, name, cpus, memory, join, terms, settings, remote })?;
    signals.guard(bridge.stopper());
    bridge.wait()
}

/// The one that any command would use.
fn other_server() -> Result<Remote> {
    let connection = Connection::open().context("a bridge to another dandori needs a login there")?;
    Ok(Remote::new(move || connection.client()))
}

/// For the agent of `up`.
pub fn terms(home: &Home) -> Result<Terms> {
    let (terms, bridge) = settle(home, AgentSettings::default(), &[])?;
    ensure!(
        bridge.is_none(),
        "the agent of {} is a bridge; give `up` or the bridge a home of its own with DANDORI_HOME",
        home.folder().display()
    );
    Ok(terms)
}

fn settle(home: &Home, flags: AgentSettings, forget: &[String]) -> Result<(Terms, Option<outlet::Settings>)> {
    let (terms, bridge) =
        flags.settle(forget, host::agent_settings(home)?, &Home::created(home.agent_folder())?)?;
    if terms.share && bridge.is_none() && !rustix::process::geteuid().is_root() {
        log::warn!(
            "with --share, every user's jobs run as your account, and can read and change all that you can"
        );
    }
    Ok((terms, bridge))
}
