//! Every field of `sinfo`, and the states of nodes in Slurm's words.

use dandori_model::policy::{DEFAULT_QUEUE, Queue};
use dandori_model::slurm::{CLUSTER, hosts};
use dandori_model::{Node, NodeState};

use crate::report::entry::or_null;
use crate::report::figures::short_clock;
use crate::report::layout::Field;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Idle,
    Allocated,
    Mixed,
    Drained,
    Draining,
    Down,
    PoweredDown,
    PoweringUp,
}

impl Condition {
    pub fn of(node: &Node) -> Self {
        match node.state {
            NodeState::Offline => Self::Down,
            NodeState::Asleep => Self::PoweredDown,
            NodeState::Waking => Self::PoweringUp,
            NodeState::Up => Self::by_load(node),
            _ if node.running > 0 => Self::Draining,
            _ => Self::Drained,
        }
    }

    pub fn by_load(node: &Node) -> Self {
        match node.reserved.cpus {
            0 => Self::Idle,
            taken if taken < node.cpus => Self::Mixed,
            _ => Self::Allocated,
        }
    }

    /// The short one, and the long one. The star says that it does not answer.
    pub fn names(self) -> [&'static str; 2] {
        match self {
            Self::Idle => ["idle"; 2],
            Self::Allocated => ["alloc", "allocated"],
            Self::Mixed => ["mix", "mixed"],
            Self::Drained => ["drain", "drained"],
            Self::Draining => ["drng", "draining"],
            Self::Down => ["down*"; 2],
            Self::PoweredDown => ["idle~"; 2],
            Self::PoweringUp => ["idle#"; 2],
        }
    }

    /// As `scontrol` prints it.
    pub fn in_full(node: &Node) -> String {
        match Self::of(node) {
            Self::Down => "down+not_responding".into(),
            Self::PoweredDown => "idle+powered_down".into(),
            Self::PoweringUp => "idle+powering_up".into(),
            Self::Drained | Self::Draining => format!("{}+drain", Self::by_load(node).names()[1]),
            condition => condition.names()[1].into(),
        }
    }
}

/// The nodes of one line.
pub struct Group<'a> {
    pub queue: &'a Queue,
    pub nodes: Vec<&'a Node>,
}

pub enum Value {
    OfPartition(fn(&Queue) -> String),
    /// Nodes that differ in it get lines of their own.
    OfNode(fn(&Node) -> String),
    /// The least, with a `+` if they differ. With `--exact` they do not.
    Least(fn(&Node) -> u64),
    OfAll(fn(&[&Node]) -> String),
    Always(&'static str),
}

use Value::{Always, Least, OfAll, OfNode, OfPartition};

impl Value {
    pub fn text(&self, group: &Group) -> String {
        match self {
            OfPartition(value) => value(group.queue),
            OfNode(value) => group.nodes.first().map_or("n/a".into(), |node| value(node)),
            Least(value) => {
                let amounts = || group.nodes.iter().map(|node| value(node));
                format!(
                    "{}{}",
                    amounts().min().unwrap_or(0),
                    if amounts().min() == amounts().max() { "" } else { "+" }
                )
            }
            OfAll(value) => value(&group.nodes),
            Always(text) => (*text).into(),
        }
    }
}

const fn field(name: &'static str, letter: char, header: &'static str, value: Value) -> Field<Value> {
    Field { name, letter, header, value }
}

/// Those with a letter are in the order of `%all`.
#[rustfmt::skip]
pub const FIELDS: &[Field<Value>] = &[
    field("Available", 'a', "AVAIL", Always("up")),
    field("features_act", 'b', "ACTIVE_FEATURES", OfNode(features)),
    field("CPUs", 'c', "CPUS", Least(|node| node.cpus.into())),
    field("Disk", 'd', "TMP_DISK", Always("0")),
    field("FreeMem", 'e', "FREE_MEM", Least(|node| (node.memory - node.reserved.memory).0 >> 20)),
    field("Features", 'f', "AVAIL_FEATURES", OfNode(features)),
    field("Groups", 'g', "GROUPS", Always("all")),
    field("OverSubscribe", 'h', "OVERSUBSCRIBE", Always("NO")),
    field("Time", 'l', "TIMELIMIT", OfPartition(|queue| queue.max_time.map_or("infinite".into(), short_clock))),
    field("Memory", 'm', "MEMORY", Least(|node| node.memory.0 >> 20)),
    field("NodeHost", 'n', "HOSTNAMES", OfNode(|node| node.name.clone())),
    field("NodeAddr", 'o', "NODE_ADDR", OfNode(|node| node.name.clone())),
    field("PriorityTier", 'p', "PRIO_TIER", OfPartition(tier)),
    field("Root", 'r', "ROOT", Always("no")),
    field("Size", 's', "JOB_SIZE", Always("1-infinite")),
    field("StateCompact", 't', "STATE", OfNode(|node| Condition::of(node).names()[0].into())),
    field("User", 'u', "USER", Always("Unknown")),
    field("Version", 'v', "VERSION", OfNode(|node| node.version.clone())),
    field("Weight", 'w', "WEIGHT", Always("1")),
    field("SocketCoreThread", 'z', "S:C:T", OfNode(|node| format!("{}:1:1", node.cpus))),
    field("NodeAI", 'A', "NODES(A/I)", OfAll(|nodes| slashed(&tally(nodes, whole_node)[..2]))),
    field("MaxCPUsPerNode", 'B', "MAX_CPUS_PER_NODE", Always("UNLIMITED")),
    field("CPUsState", 'C', "CPUS(A/I/O/T)", OfAll(|nodes| slashed(&tally(nodes, |node| (node.reserved.cpus, node.cpus))))),
    field("Nodes", 'D', "NODES", OfAll(|nodes| nodes.len().to_string())),
    field("Reason", 'E', "REASON", OfNode(|node| reason(node).unwrap_or("none").into())),
    field("NodeAIOT", 'F', "NODES(A/I/O/T)", OfAll(|nodes| slashed(&tally(nodes, whole_node)))),
    field("Gres", 'G', "GRES", OfNode(gres)),
    field("TimeStamp", 'H', "TIMESTAMP", Always("Unknown")),
    field("PriorityJobFactor", 'I', "PRIO_JOB_FACTOR", Always("1")),
    field("DefaultTime", 'L', "DEFAULTTIME", Always("n/a")),
    field("PreemptMode", 'M', "PREEMPT_MODE", OfPartition(|queue| preemption(queue).into())),
    field("NodeList", 'N', "NODELIST", OfAll(node_list)),
    field("CPUsLoad", 'O', "CPU_LOAD", OfNode(load)),
    field("Partition", 'P', "PARTITION", OfPartition(starred)),
    field("PartitionName", 'R', "PARTITION", OfPartition(|queue| queue.name.clone())),
    field("AllocNodes", 'S', "ALLOCNODES", Always("all")),
    field("StateLong", 'T', "STATE", OfNode(|node| Condition::of(node).names()[1].into())),
    field("UserLong", 'U', "USER", Always("Unknown")),
    field("Cluster", 'V', "CLUSTER", Always(CLUSTER)),
    field("Sockets", 'X', "SOCKETS", Least(|node| node.cpus.into())),
    field("Cores", 'Y', "CORES", Always("1")),
    field("Threads", 'Z', "THREADS", Always("1")),
    field("AllocMem", ' ', "ALLOCMEM", OfNode(|node| (node.reserved.memory.0 >> 20).to_string())),
    field("Comment", ' ', "COMMENT", Always("(null)")),
    field("Extra", ' ', "EXTRA", Always("(null)")),
    field("GresUsed", ' ', "GRES_USED", OfNode(|node| or_null(node.gpus.first().map(|_| format!("gpu:{}", node.gpus_reserved))))),
    field("Port", ' ', "PORT", Always("0")),
    field("StateComplete", ' ', "STATECOMPLETE", OfNode(Condition::in_full)),
];

pub fn starred(queue: &Queue) -> String {
    format!("{}{}", queue.name, if queue.name == DEFAULT_QUEUE { "*" } else { "" })
}

pub fn tier(queue: &Queue) -> String {
    (i64::from(queue.priority) + 1).max(0).to_string()
}

pub fn preemption(queue: &Queue) -> &'static str {
    if queue.preemptible { "REQUEUE" } else { "OFF" }
}

pub fn features(node: &Node) -> String {
    or_null(Some(Vec::from_iter(node.labels.iter().map(|(key, value)| format!("{key}={value}"))).join(",")))
}

pub fn gres(node: &Node) -> String {
    or_null(node.gpus.first().map(|_| format!("gpu:{}", node.gpus.len())))
}

/// The cores that are set aside, and those that are busy with what dandori did not start.
pub fn load(node: &Node) -> String {
    node.outside_load.map_or("N/A".into(), |outside| format!("{:.2}", outside + node.reserved.cpus as f32))
}

/// Of a drain, the admin's own words.
pub fn reason(node: &Node) -> Option<&str> {
    let reason = node.reason.as_deref().filter(|_| node.state != NodeState::Up)?;
    Some(reason.strip_prefix("An admin has drained it: ").map_or(reason, |own| own.trim_end_matches('.')))
}

pub fn node_list(nodes: &[&Node]) -> String {
    let mut names: Vec<_> = nodes.iter().map(|node| &*node.name).collect();
    names.sort_by_key(|name| natural(name));
    hosts::compress(&names)
}

/// Puts `n2` before `n10`.
pub fn natural(name: &str) -> (&str, usize, &str) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (stem, name.len(), name)
}

fn whole_node(node: &Node) -> (u32, u32) {
    (node.reserved.cpus.min(1), 1)
}

/// Allocated, idle, other and total. `amount` gives what is taken of a node, and what it has.
fn tally(nodes: &[&Node], amount: fn(&Node) -> (u32, u32)) -> [u64; 4] {
    let mut counts = [0; 4];
    for node in nodes {
        let (taken, all) = amount(node);
        let taken = if node.state == NodeState::Offline { 0 } else { taken.min(all) };
        counts[0] += u64::from(taken);
        counts[if node.state.is_well() { 1 } else { 2 }] += u64::from(all - taken);
        counts[3] += u64::from(all);
    }
    counts
}

fn slashed(counts: &[u64]) -> String {
    Vec::from_iter(counts.iter().map(u64::to_string)).join("/")
}
