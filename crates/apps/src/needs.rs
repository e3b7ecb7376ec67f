//! What an application asks of the cluster.

use std::collections::BTreeMap;

use dandori_model::apps::AppField;
use dandori_model::{Invalid, Placement, Request};

use crate::document::{Node, Result, Wrong};
use crate::quoted;
use crate::template::Template;

const AMOUNTS: [(&str, Want); 7] = [
    ("cpus", Want::Cpus),
    ("memory", Want::Memory),
    ("time", Want::Time),
    ("gpus", Want::Gpus),
    ("nodes", Want::Nodes),
    ("ranks_per_node", Want::RanksPerNode),
    ("queue", Want::Queue),
];

#[derive(Debug, Clone)]
enum Want {
    Cpus,
    Memory,
    Time,
    Gpus,
    Nodes,
    RanksPerNode,
    Queue,
    Label(String),
    License(String),
}

/// One table of `resources`.
#[derive(Debug, Default)]
pub struct Wants(Vec<(Want, Template)>);

#[derive(Debug, Default)]
pub struct Needs {
    pub request: Request,
    pub placement: Placement,
}

impl Wants {
    pub fn read(node: Node<'_>, fields: &[AppField]) -> Result<Self> {
        let keys = [&AMOUNTS.map(|(key, _)| key)[..], &["labels", "licenses", "licences"]].concat();
        let table = node.table("[resources], with cpus = 4 beneath it", &keys)?;
        let entries = |key, like| table.read(key, |node| node.entries(like)).map(Option::unwrap_or_default);
        let labels = entries("labels", r#"{ gpu = "a100" }"#)?;
        let licenses =
            [entries("licenses", "{ abaqus = 5 }")?, entries("licences", "{ abaqus = 5 }")?].concat();
        let amounts = AMOUNTS.into_iter().filter_map(|(key, want)| Some((want, table.get(key)?)));
        let labels = labels.into_iter().map(|node| (Want::Label(node.key.into()), node));
        let licenses = licenses.into_iter().map(|node| (Want::License(node.key.into()), node));
        let read = |(want, node)| Ok((want, Template::read_single(node, fields)?));
        amounts.chain(labels).chain(licenses).map(read).collect::<Result<_>>().map(Self)
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.0.iter().map(|(_, template)| template)
    }

    /// What comes from a field with no value is left as it was.
    pub fn add_to(&self, needs: &mut Needs, values: &[Vec<String>]) -> Result<()> {
        for (want, template) in &self.0 {
            let Some(text) = template.fill(values).pop() else { continue };
            // Those messages name the flags, whose names the keys share.
            let wrong = |invalid: Invalid| Wrong { at: template.at, message: invalid.0.replace("--", "") };
            want.set(needs, &text).map_err(wrong)?;
        }
        Ok(())
    }
}

impl Want {
    fn set(&self, Needs { request, placement }: &mut Needs, text: &str) -> std::result::Result<(), Invalid> {
        let count = |what: &str| {
            let refusal = |_| Invalid(format!("{what} must be a whole number, and is {}", quoted(text)));
            text.trim().parse::<u32>().map_err(refusal)
        };
        match self {
            Self::Cpus => request.cpus = Some(count("cpus")?),
            Self::Memory => request.memory = Some(text.parse()?),
            Self::Time => request.time = Some(text.parse()?),
            Self::Gpus if text.trim().parse() == Ok(0.0_f64) => request.gpus = None,
            Self::Gpus => request.gpus = Some(text.parse()?),
            Self::Nodes => request.nodes = Some(count("nodes")?),
            Self::RanksPerNode => request.ranks_per_node = Some(count("ranks_per_node")?),
            Self::Queue => {
                dandori_model::check_word(text)?;
                placement.queue = Some(text.into());
            }
            Self::Label(key) => {
                let label = BTreeMap::from([(key.clone(), text.into())]);
                dandori_model::check_labels(&label)?;
                placement.labels.extend(label);
            }
            Self::License(name) => {
                dandori_model::check_word(name)?;
                match count("a number of seats")? {
                    0 => placement.licenses.remove(name),
                    seats => placement.licenses.insert(name.clone(), seats),
                };
            }
        }
        request.check()
    }
}
