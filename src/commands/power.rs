//! `power`.

use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use console::style;
use dandori_client::Client;
use dandori_model::power::{NodePower, ON_COMMAND, Outage, PowerStatus, PoweredNode, StopRequest};
use dandori_model::{Moment, NodeState, counted};

use super::policy::pool;
use crate::cli::examples;
use crate::connection::{Connection, Patience};
use crate::output::{self, Format, Table, note, say, words};
use crate::parse;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Power {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum Command {
    /// Drain and stop the whole cluster, now or for a planned outage
    ///
    /// Each node goes to sleep as its last task ends, if its owner allows that, and cloud instances are destroyed.
    /// Before a planned stop, only jobs that should end in time are started. The queue is kept.
    #[command(after_help = examples![
        "dandori power off --wait",
        "dandori power off --at 2030-01-31T08:00 --until 2030-01-31T18:00",
    ])]
    Off(Off),

    /// Start the cluster again and wake its nodes, or call a planned stop off
    #[command(after_help = examples!["dandori power on"])]
    On(Format),
}

#[derive(Args)]
struct Off {
    /// A span from now, a time of day, or a date and time. What still runs then is queued again [default: now]
    #[arg(long, value_name = "WHEN", value_parser = parse::begin)]
    at: Option<Moment>,
    /// When it starts again by itself [default: at `dandori power on`]
    #[arg(long, value_name = "WHEN", value_parser = parse::begin)]
    until: Option<Moment>,
    /// Do not let running tasks finish, but queue them again
    #[arg(long)]
    force: bool,
    /// Return when it has stopped, and fail if a node that may sleep stays up
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    format: Format,
}

pub fn power(Power { command, format }: Power) -> Result<()> {
    let connection = Connection::open()?;
    match command {
        None => show(&connection.client()?.power()?, format),
        Some(Command::On(format)) => show(&connection.client()?.start_cluster()?, format),
        Some(Command::Off(Off { at, until, force, wait, format })) => {
            let mut status = connection.client()?.stop_cluster(&StopRequest { at, until, force })?;
            let mut pause = Duration::from_millis(50);
            while wait && status.outage.is_some() && !status.is_stopped {
                std::thread::sleep(pause);
                (status, pause) = (
                    connection.persist(Patience::Endless, Client::power)?,
                    pause.mul_f64(1.3).min(Duration::from_secs(3)),
                );
            }
            anyhow::ensure!(status.outage.is_some(), "the cluster was started again before it had stopped");
            show(&status, format)?;
            let is_on = |node: &&PoweredNode| {
                node.power.sleep_after.is_some()
                    && !matches!(node.state, NodeState::Asleep | NodeState::Offline)
            };
            match status.nodes.iter().filter(is_on).count() as u64 {
                count @ 1.. if wait => anyhow::bail!("{} could not be put to sleep", counted(count, "node")),
                _ => Ok(()),
            }
        }
    }
}

pub fn state_cell(state: NodeState) -> String {
    match state {
        NodeState::Up => style(state).green(),
        NodeState::Asleep | NodeState::Waking => style(state).cyan(),
        _ => style(state).red(),
    }
    .to_string()
}

pub fn remark(power: &NodePower) -> Option<String> {
    power.stays_up.as_ref().map(|why| format!("It stays up: {why}."))
}

fn headline(status: &PowerStatus) -> String {
    let Some(Outage { start, end, .. }) = status.outage else { return "The cluster is on.".into() };
    let end = end.map_or("`dandori power on`".into(), words::moment);
    let tasks = counted(status.nodes.iter().map(|node| node.running).sum::<u64>(), "task");
    match (status.is_stopped, status.is_stopping) {
        (true, _) => format!("The cluster is stopped until {end}."),
        (_, true) => format!("The cluster is stopping, with {tasks} left, and is off until {end}."),
        _ => format!("The cluster will be stopped from {} until {end}.", words::moment(start)),
    }
}

fn show(status: &PowerStatus, format: Format) -> Result<()> {
    if format.json {
        return output::print_json(status);
    }
    let draw = status.watts.map(|watts| format!(" The nodes below draw {watts:.0} W."));
    say!("{}{}", headline(status), draw.unwrap_or_default())?;
    if status.nodes.is_empty() && status.pools.is_empty() {
        note!("No node may sleep. Its owner allows that with `dandori agent --sleep-after 10m`.");
    }
    if !status.nodes.is_empty() {
        let mut table =
            Table::with_header(&["NAME", "STATE", "TASKS", "SLEEPS AFTER", "WAKE", "BOOT", "WATTS", "NOTE"]);
        for node in &status.nodes {
            let NodePower { sleep_after, wake, boot_time, watts, .. } = &node.power;
            let notes = Vec::from_iter(node.reason.clone().into_iter().chain(remark(&node.power)));
            let cells = [
                Some(words::safe(&node.name)),
                Some(state_cell(node.state)),
                Some(node.running.to_string()),
                sleep_after
                    .map(|span| if span == ON_COMMAND { "a command".into() } else { span.to_string() }),
                wake.as_deref().map(words::safe),
                boot_time.map(|span| span.rounded().to_string()),
                watts.map(|watts| format!("{watts:.0}")),
                Some(words::safe(&notes.join(" "))),
            ];
            table.row(cells.map(|cell| cell.unwrap_or("-".into())));
        }
        say!("")?;
        table.print()?;
    }
    if !status.pools.is_empty() {
        say!("")?;
        pool::print(&status.pools)?;
    }
    Ok(())
}
