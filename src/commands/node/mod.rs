//! `nodes`, and the commands under `node`.

mod power;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use dandori_client::{Client, Error};
use dandori_model::{Node, NodeChange, NodeState, counted};

use super::power::{remark, state_cell};
use super::status;
use crate::cli::examples;
use crate::connection::{Connection, Patience};
use crate::output::{self, Format, Table, note, say, words};
use crate::{BadUsage, parse};

/// Every node has these labels, so a table shows them only where nodes differ.
const BUILT_IN: [&str; 2] = ["arch", "os"];

#[derive(Subcommand)]
pub enum Command {
    /// Print a token with which other machines can join
    #[command(after_help = examples!["dandori node token", "dandori node token --valid-for 7d"])]
    Token(status::Token),

    /// Give nodes no more work
    #[command(after_help = examples![
        "dandori node drain lab1 lab2 --reason 'new disks' --wait",
        "dandori node drain lab1 --force",
    ])]
    Drain(Drain),

    /// End a drain, or take back a node that was set aside
    #[command(after_help = examples!["dandori node resume lab1 lab2"])]
    Resume(Named),

    /// Put idle nodes to sleep, if their owners allow it, or destroy cloud instances
    #[command(after_help = examples!["dandori node sleep lab1 lab2"])]
    Sleep(Named),

    /// Wake nodes that are asleep or switched off
    #[command(after_help = examples!["dandori node wake lab1 lab2"])]
    Wake(Named),

    /// Set nodes' labels, how they are woken, and what they draw
    #[command(after_help = examples![
        "dandori node set lab1 --label rack=4",
        "dandori node set lab1 --ipmi lab1-bmc --bmc-user admin --bmc-password-file /etc/dandori/bmc",
        "dandori node set lab1 lab2 --wake-command 'pdu on $DANDORI_NODE' --watts 90,250",
    ])]
    Set(Box<Set>),

    /// Forget nodes that run nothing, and revoke their tokens
    #[command(after_help = examples!["dandori node drain lab1 --wait && dandori node remove lab1"])]
    Remove {
        #[arg(required = true, value_name = "NAME", value_parser = parse::node_name)]
        names: Vec<String>,
    },
}

#[derive(Args)]
pub struct Named {
    #[arg(required = true, value_name = "NAME", value_parser = parse::node_name)]
    names: Vec<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct Drain {
    /// Stop what runs there, and queue it again
    #[arg(long)]
    force: bool,
    /// Shown by `nodes`
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Return when they run nothing
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    nodes: Named,
}

#[derive(Args)]
pub struct Set {
    /// It stands over that of the node's agent. Repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse::label)]
    label: Vec<(String, String)>,
    /// Take away a label that was set here
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    unlabel: Vec<String>,
    #[command(flatten)]
    nodes: Named,
    #[command(flatten)]
    power: power::Flags,
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Token(flags) => status::token(flags),
            Self::Drain(Drain { force, reason, wait, nodes }) => {
                let connection = change(&nodes.names, &NodeChange::Drain { reason, force })?;
                if wait {
                    await_empty(&connection, &nodes.names)?;
                }
                nodes.show(&connection)
            }
            Self::Resume(nodes) => nodes.show(&change(&nodes.names, &NodeChange::Resume)?),
            Self::Sleep(nodes) => {
                let connection = change(&nodes.names, &NodeChange::Sleep)?;
                power::await_sleep(&connection, &nodes.names)?;
                nodes.show(&connection)
            }
            Self::Wake(nodes) => nodes.show(&change(&nodes.names, &NodeChange::Wake)?),
            Self::Set(flags) => set(*flags),
            Self::Remove { names } => {
                change(&names, &NodeChange::Remove)?;
                say!("Removed {}.", names.join(", "))
            }
        }
    }
}

fn set(Set { label, unlabel, nodes, power }: Set) -> Result<()> {
    if let Some((key, _)) = label.iter().find(|(key, _)| unlabel.contains(key)) {
        bail!(BadUsage(format!("give {key} to either --label or --unlabel")));
    }
    let set = label.into_iter().map(|(key, value)| (key, Some(value)));
    let labels: BTreeMap<_, _> = set.chain(unlabel.into_iter().map(|key| (key, None))).collect();
    let labels = (!labels.is_empty()).then_some(NodeChange::Label(labels));
    let mut connection = None;
    for wanted in power.change(nodes.names.len())?.map(NodeChange::Power).into_iter().chain(labels) {
        connection = Some(change(&nodes.names, &wanted)?);
    }
    let nothing = || {
        BadUsage("say what to set, such as --label or --wake-command; `dandori help node set` has all".into())
    };
    nodes.show(&connection.ok_or_else(nothing)?)
}

impl Named {
    fn show(&self, connection: &Connection) -> Result<()> {
        let mut nodes = connection.client()?.nodes()?;
        nodes.retain(|node| self.names.contains(&node.name));
        if self.format.json { output::print_json(&nodes) } else { print_table(&nodes) }
    }
}

/// A refusal for one node does not keep the others from being changed.
fn change(names: &[String], change: &NodeChange) -> Result<Connection> {
    let connection = Connection::open()?;
    let mut refused = 0;
    for name in names {
        match connection.client()?.change_node(name, change) {
            Err(error @ Error::Refused { status: 404 | 422, .. }) if names.len() > 1 => {
                output::complain(words::safe(&error.to_string()));
                refused += 1;
            }
            outcome => outcome?,
        }
    }
    if refused > 0 {
        bail!("{} of {} changed", names.len() - refused, counted(names.len() as u64, "node"));
    }
    Ok(connection)
}

fn await_empty(connection: &Connection, names: &[String]) -> Result<()> {
    let (mut pause, mut is_told) = (Duration::from_millis(20), false);
    loop {
        let mut busy = connection.persist(Patience::Endless, Client::nodes)?;
        busy.retain(|node| tasks_of(node) > 0 && names.contains(&node.name));
        if let Some(node) = busy.iter().find(|node| node.state == NodeState::Up) {
            bail!("{} was resumed before it was empty", node.name);
        }
        if busy.is_empty() {
            return Ok(());
        }
        if !std::mem::replace(&mut is_told, true) {
            note!("Waiting for {} to end.", counted(busy.iter().map(tasks_of).sum::<u64>(), "task"));
        }
        std::thread::sleep(pause);
        pause = pause.mul_f64(1.3).min(Duration::from_secs(3));
    }
}

/// Those that wait behind a bridge may yet start.
fn tasks_of(node: &Node) -> u64 {
    node.running + node.bridge.as_ref().map_or(0, |bridge| bridge.waiting)
}

pub fn list(format: Format) -> Result<()> {
    let nodes = Connection::open()?.client()?.nodes()?;
    if format.json {
        return output::print_json(&nodes);
    }
    if nodes.is_empty() {
        note!("No node has joined yet. `dandori node token` tells how to add one.");
        return Ok(());
    }
    print_table(&nodes)
}

fn print_table(nodes: &[Node]) -> Result<()> {
    let is_everywhere =
        |key: &&str| nodes.windows(2).all(|two| two[0].labels.get(*key) == two[1].labels.get(*key));
    let hidden: Vec<&str> = BUILT_IN.into_iter().filter(is_everywhere).collect();
    let labels = |node: &Node| {
        let shown = node.labels.iter().filter(|(key, _)| !hidden.contains(&key.as_str()));
        shown.map(|(key, value)| words::safe(&format!("{key}={value}"))).collect::<Vec<_>>().join(",")
    };
    let has_gpus = nodes.iter().any(|node| !node.gpus.is_empty());
    let has_labels = nodes.iter().any(|node| !labels(node).is_empty());
    let titles = ["NAME", "STATE", "CPUS", "MEMORY", "GPUS", "TASKS", "SPEED", "OUTSIDE", "LABELS", "NOTE"];
    let is_shown = |title: &str| (title != "GPUS" || has_gpus) && (title != "LABELS" || has_labels);
    let mut table =
        Table::with_header(&titles.into_iter().filter(|title| is_shown(title)).collect::<Vec<_>>());
    for node in nodes {
        let cells = [
            words::safe(&node.name),
            state_cell(node.state),
            format!("{}/{}", node.reserved.cpus, node.cpus),
            format!("{}/{}", node.reserved.memory, node.memory),
            if node.gpus.is_empty() {
                "-".into()
            } else {
                format!("{}/{}", node.gpus_reserved, node.gpus.len())
            },
            node.running.to_string(),
            node.speed.map_or("-".into(), |speed| format!("{speed:.2}")),
            node.outside_load.map_or("-".into(), |cores| format!("{cores:.1}")),
            labels(node),
            words::safe(&remarks(node)),
        ];
        table.row(
            titles.iter().zip(cells).filter(|(title, _)| is_shown(title)).map(|it| it.1).collect::<Vec<_>>(),
        );
    }
    table.print()
}

fn remarks(node: &Node) -> String {
    let taken: Vec<_> =
        node.gpus.iter().filter(|gpu| gpu.is_taken).map(|gpu| gpu.number.to_string()).collect();
    let remarks = [
        node.reason.clone(),
        remark(&node.power),
        node.bridge.as_ref().map(ToString::to_string),
        (!taken.is_empty()).then(|| format!("Others use GPU {}.", taken.join(", "))),
        node.users.as_ref().map(|users| format!("Only for {}.", Vec::from_iter(users.clone()).join(", "))),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
