//! `sinfo`. A queue is a partition, whose nodes are those that have its labels.

pub(crate) mod fields;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use dandori_model::policy::{DEFAULT_QUEUE, Queue};
use dandori_model::slurm::{CLUSTER, hosts};
use dandori_model::{Node, OsText};

use self::fields::{Condition, FIELDS, Group, Value};
use super::Setting;
use super::layout::{self, Field, Layout, Rank};
use super::options::Meaning::{Do, Help, Idle, Moot, Refused, Version};
use super::options::{self, Result, Row, items, stop};
use crate::getopt::Takes::{self, MaybeValue, Nothing};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Opt {
    Clusters,
    Dead,
    EachNode,
    Exact,
    Iterate,
    Letters,
    Long,
    NamedFields,
    Nodes,
    NoHeader,
    Partitions,
    Reasons,
    Responding,
    Sort,
    States,
    Summary,
}

const JSON: &str = "use `dandori nodes --json`";

const OPTIONS: &[Row<Opt>] = &[
    ("all", 'a', Nothing, Moot),
    ("clusters", 'M', Takes::Value, Do(Opt::Clusters)),
    ("dead", 'd', Nothing, Do(Opt::Dead)),
    ("exact", 'e', Nothing, Do(Opt::Exact)),
    ("federation", ' ', Nothing, Moot),
    ("format", 'o', Takes::Value, Do(Opt::Letters)),
    ("Format", 'O', Takes::Value, Do(Opt::NamedFields)),
    ("future", 'F', Nothing, Moot),
    ("help", ' ', Nothing, Help),
    ("hide", ' ', Nothing, Moot),
    ("iterate", 'i', Takes::Value, Do(Opt::Iterate)),
    ("json", ' ', MaybeValue, Refused(JSON)),
    ("list-reasons", 'R', Nothing, Do(Opt::Reasons)),
    ("local", ' ', Nothing, Moot),
    ("long", 'l', Nothing, Do(Opt::Long)),
    ("noconvert", ' ', Nothing, Moot),
    ("Node", 'N', Nothing, Do(Opt::EachNode)),
    ("nodes", 'n', Takes::Value, Do(Opt::Nodes)),
    ("noheader", 'h', Nothing, Do(Opt::NoHeader)),
    ("partition", 'p', Takes::Value, Do(Opt::Partitions)),
    ("reservation", 'T', Nothing, Refused("use `scontrol show reservation`")),
    ("responding", 'r', Nothing, Do(Opt::Responding)),
    ("sort", 'S', Takes::Value, Do(Opt::Sort)),
    ("states", 't', Takes::Value, Do(Opt::States)),
    ("summarize", 's', Nothing, Do(Opt::Summary)),
    ("usage", ' ', Nothing, Help),
    ("verbose", 'v', Nothing, Idle),
    ("version", 'V', Nothing, Version),
    ("yaml", ' ', MaybeValue, Refused(JSON)),
];

/// States of Slurm's that no node here has.
const NEVER: &str = "cloud comp completing fail failing futr future maint npc perfctrs planned plnd \
    powering_down reboot reboot_issued reboot_requested reserved resv unk unknown";

pub struct Sinfo {
    pub warnings: Vec<String>,
    /// It prints again and again, with this pause.
    pub period: Option<Duration>,
    options: Vec<(Opt, String)>,
    nodes: BTreeSet<String>,
    conditions: Option<BTreeSet<Condition>>,
}

pub fn has_node(queue: &Queue, node: &Node) -> bool {
    queue.labels.iter().all(|(key, value)| node.labels.get(key) == Some(value))
}

impl Sinfo {
    pub fn read(words: Vec<OsText>, setting: &Setting) -> Result<Self> {
        let mut line = options::read("sinfo [OPTIONS]", OPTIONS, words)?;
        if let Some(word) = line.operands.first() {
            stop!("Unrecognized option: {word}");
        }
        let shapes = [Opt::Long, Opt::NamedFields, Opt::Reasons, Opt::Summary];
        if !line.options.iter().any(|(option, _)| shapes.contains(option)) {
            options::from_variables(&mut line, setting, &[("SINFO_FORMAT", Opt::Letters)]);
        }
        options::from_variables(
            &mut line,
            setting,
            &[("SINFO_PARTITION", Opt::Partitions), ("SINFO_SORT", Opt::Sort)],
        );
        let (warnings, options) = (line.warnings, line.options);
        let mut it = Self { warnings, period: None, options, nodes: BTreeSet::new(), conditions: None };
        it.period = it.value(Opt::Iterate).map(options::period).transpose()?;
        it.nodes = hosts::expand(it.value(Opt::Nodes).unwrap_or_default())?.into_iter().collect();
        let ailing = it.has(Opt::Reasons).then_some("down,drain");
        it.conditions = it.value(Opt::States).or(ailing).map(conditions).transpose()?;
        it.lines(&[], &[], setting)?;
        Ok(it)
    }

    fn value(&self, wanted: Opt) -> Option<&str> {
        self.options.iter().rfind(|(option, _)| *option == wanted).map(|(_, value)| &**value)
    }

    fn has(&self, switch: Opt) -> bool {
        self.value(switch).is_some()
    }

    /// A `#` for a width is that of the longest name.
    fn layout(&self, queues: &[Queue], nodes: &[Node]) -> Result<Layout<Value>> {
        let stated =
            self.options.iter().rfind(|(option, _)| matches!(option, Opt::Letters | Opt::NamedFields));
        let format = match (stated, self.has(Opt::Long)) {
            (Some((Opt::NamedFields, all)), _) if all.eq_ignore_ascii_case("all") => "%all",
            (Some((Opt::NamedFields, names)), _) => return Layout::of_names(names, FIELDS),
            (Some((_, letters)), _) => letters,
            _ if self.has(Opt::Summary) => "%#P %.5a %.10l %.16F %N",
            (_, true) if self.has(Opt::EachNode) => "%#N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E",
            (_, false) if self.has(Opt::EachNode) => "%#N %.6D %.#P %6t",
            (_, true) if self.has(Opt::Reasons) => "%20E %12U %19H %6t %N",
            (_, false) if self.has(Opt::Reasons) => "%20E %9u %19H %N",
            (_, true) => "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N",
            (_, false) => "%#P %.5a %.10l %.6D %.6t %N",
        };
        let partition = queues.iter().map(|queue| fields::starred(queue).len()).fold(9, usize::max);
        let node = nodes.iter().map(|node| node.name.len()).fold(9, usize::max);
        Layout::of_letters(
            &format.replace("#P", &format!("{partition}P")).replace("#N", &format!("{node}N")),
            FIELDS,
        )
    }

    pub fn lines(&self, queues: &[Queue], nodes: &[Node], setting: &Setting) -> Result<Vec<String>> {
        let layout = self.layout(queues, nodes)?;
        let usual = if self.has(Opt::EachNode) {
            "N"
        } else if self.has(Opt::Reasons) {
            "E"
        } else {
            "P,-t"
        };
        let order = layout::sort_keys(self.value(Opt::Sort).unwrap_or(usual), FIELDS)?;
        let mut groups = self.groups(&layout, queues, nodes);
        layout::sort(&mut groups, &order, rank);
        let heading = [
            self.has(Opt::Clusters).then(|| format!("CLUSTER: {CLUSTER}")),
            (self.has(Opt::Long) || self.period.is_some()).then(|| setting.date_line()),
            Some(layout.header()),
        ];
        let body = groups.iter().map(|group| layout.line(|field| (field.value.text(group), false)));
        Ok(heading.into_iter().flatten().filter(|_| !self.has(Opt::NoHeader)).chain(body).collect())
    }

    fn groups<'a>(&self, layout: &Layout<Value>, queues: &'a [Queue], nodes: &'a [Node]) -> Vec<Group<'a>> {
        let values = || layout.columns.iter().map(|column| &column.field.value);
        let (is_exact, is_each) = (self.has(Opt::Exact), self.has(Opt::EachNode));
        let parts = |value: &&Value| {
            matches!(value, Value::OfPartition(_) | Value::OfNode(_))
                || (is_exact && matches!(value, Value::Least(_)))
        };
        let shows_empty = !is_each && values().any(|value| matches!(value, Value::OfPartition(_)));
        let wanted: Option<BTreeSet<_>> = self.value(Opt::Partitions).map(|list| items(list).collect());
        let shown: Vec<_> = nodes.iter().filter(|node| self.shows(node)).collect();
        let (mut groups, mut places, mut seen) = (Vec::<Group>::new(), HashMap::new(), BTreeSet::new());
        for queue in queues.iter().filter(|queue| wanted.as_ref().is_none_or(|it| it.contains(&queue.name))) {
            let members: Vec<_> = shown.iter().copied().filter(|node| has_node(queue, node)).collect();
            if members.is_empty() && shows_empty {
                groups.push(Group { queue, nodes: Vec::new() });
            }
            for node in members {
                let alone = Group { queue, nodes: vec![node] };
                let texts: Vec<_> = values().filter(parts).map(|value| value.text(&alone)).collect();
                let place = *places
                    .entry((is_each.then_some((&queue.name, &node.name)), texts))
                    .or_insert(groups.len());
                // Where the format has no partition, a node of several is counted once.
                match (seen.insert((place, &node.name)), groups.get_mut(place)) {
                    (_, None) => groups.push(alone),
                    (true, Some(group)) => group.nodes.push(node),
                    (false, _) => {}
                }
            }
        }
        groups
    }

    fn shows(&self, node: &Node) -> bool {
        let condition = Condition::of(node);
        let is_down = condition == Condition::Down;
        (self.nodes.is_empty() || self.nodes.contains(&node.name))
            && self.conditions.as_ref().is_none_or(|wanted| wanted.contains(&condition))
            && !self.has(if is_down { Opt::Responding } else { Opt::Dead })
    }
}

fn rank(group: &Group, field: &Field<Value>) -> Rank {
    let first = group.nodes.first();
    match field.letter {
        'P' | 'R' if group.queue.name == DEFAULT_QUEUE => Rank::Number(0),
        't' | 'T' => Rank::Number(first.map_or(0, |node| Condition::of(node) as i64)),
        'l' => Rank::Number(group.queue.max_time.map_or(i64::MAX, |time| time.as_micros())),
        'N' | 'n' => {
            let (stem, length, name) = fields::natural(first.map_or("", |node| &node.name));
            Rank::Text(format!("{stem} {length:03} {name}"))
        }
        _ => {
            let text = field.value.text(group);
            text.trim_end_matches('+').parse().map_or(Rank::Text(text), Rank::Number)
        }
    }
}

fn conditions(list: &str) -> Result<BTreeSet<Condition>> {
    use Condition::{Allocated, Down, Drained, Draining, Idle, Mixed, PoweredDown, PoweringUp};
    let mut wanted = BTreeSet::new();
    for name in items(&list.to_ascii_lowercase()) {
        wanted.extend(match &*name {
            "all" => &[Idle, Allocated, Mixed, Drained, Draining, Down, PoweredDown, PoweringUp][..],
            "idle" => &[Idle, PoweredDown, PoweringUp],
            "powered_down" | "power_down" => &[PoweredDown],
            "powering_up" | "power_up" => &[PoweringUp],
            "alloc" | "allocated" => &[Allocated, Mixed],
            "mix" | "mixed" => &[Mixed],
            "drain" => &[Drained, Draining],
            "drained" => &[Drained],
            "draining" | "drng" => &[Draining],
            "down" | "no_respond" => &[Down],
            _ if NEVER.split(' ').any(|never| never == name) => &[],
            _ => stop!("Bad state string: \"{name}\"\nsinfo: error: valid states: down,idle,allocated,mixed,drain,drained,draining"),
        });
    }
    Ok(wanted)
}
