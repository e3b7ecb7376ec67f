//! Where a job may run, and on whose account.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, limits, refuse};

pub type Labels = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Placement {
    /// Null is the queue named `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<String>,
    /// Only these nodes will do, if any are named.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub nodes: BTreeSet<String>,
    /// Only nodes with all of these will do.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The seats that each task takes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub licenses: BTreeMap<String, u32>,
    /// The nodes of a task must agree in these labels. [`Placement::SPEED`] asks for nodes of like speed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub same: BTreeSet<String>,
    /// Boxed, since few jobs have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<Box<NodeFilter>>,
}

/// What Slurm's `--exclude` and `--constraint`, and bridges, ask of a node.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct NodeFilter {
    /// None of these will do.
    pub exclude: BTreeSet<String>,
    /// If there are any, a node must have all the features of one of them. A feature is the key of a label, words
    /// of its value, or `KEY=WORDS`: `gpu`, `a100` and `gpu=a100` all match the label `gpu=a100-sxm4-40gb`.
    pub features: BTreeSet<BTreeSet<String>>,
    /// It has come from another dandori, so no bridge to one will do: by way of those it could circle.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_crossed: bool,
}

impl NodeFilter {
    pub fn accepts<'a>(&self, labels: impl Iterator<Item = (&'a String, &'a String)> + Clone) -> bool {
        let has = |feature: &String| labels.clone().any(|(key, value)| gives(key, value, feature));
        self.features.is_empty() || self.features.iter().any(|all| all.iter().all(has))
    }

    fn check(&self) -> Result<(), Invalid> {
        let features = || self.features.iter().flatten();
        if self.exclude.len() > limits::NODES as usize
            || self.features.len().max(features().count()) > limits::LABELS
        {
            refuse!(
                "a job excludes at most {} nodes, and names at most {} features",
                limits::NODES,
                limits::LABELS
            );
        }
        if features().any(|it| it.len() > limits::NAME_BYTES || it.chars().any(char::is_control)) {
            refuse!("a feature is at most {} bytes, with no control characters", limits::NAME_BYTES);
        }
        self.exclude.iter().try_for_each(|name| check_word(name))
    }
}

fn gives(key: &str, value: &str, feature: &str) -> bool {
    let words = |text: &str| format!("-{}-", text.to_ascii_lowercase().replace([',', ' '], "-"));
    match feature.split_once(['=', ':']) {
        Some((wanted, part)) => wanted == key && words(value).contains(&words(part)),
        None if feature == key => !["no", "false", "0"].contains(&value),
        None => words(value).contains(&words(feature)),
    }
}

impl Placement {
    pub const SPEED: &str = "speed";

    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    pub fn check(&self) -> Result<(), Invalid> {
        if self.nodes.len() > limits::NODES as usize {
            refuse!("a job names at most {} nodes; give them a label, and use --on", limits::NODES);
        }
        if self.licenses.len().max(self.same.len()) > limits::LABELS {
            refuse!("--license and --same take at most {} names each", limits::LABELS);
        }
        if let Some((name, _)) = self.licenses.iter().find(|(_, seats)| **seats == 0) {
            refuse!("a job takes at least one seat of {name:?}; leave the licence out for none");
        }
        let names = self.queue.iter().chain(&self.project).chain(&self.reservation).chain(&self.nodes);
        names.chain(self.licenses.keys()).chain(&self.same).try_for_each(|name| check_word(name))?;
        self.filter.as_deref().map_or(Ok(()), NodeFilter::check)?;
        check_labels(&self.labels)
    }
}

/// For the name of a user, queue, project, licence, reservation or label.
pub fn check_word(name: &str) -> Result<(), Invalid> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | '@' | '+');
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    if name.len() > limits::NODE_NAME_BYTES || !starts_well || !name.chars().all(allowed) {
        let shown: String = name.chars().take(limits::NODE_NAME_BYTES + 1).collect();
        refuse!(
            "{shown:?} cannot be a name; use up to {} letters, digits and - _ . @ +, and begin with a letter or digit",
            limits::NODE_NAME_BYTES
        );
    }
    Ok(())
}

pub fn check_labels(labels: &Labels) -> Result<(), Invalid> {
    if labels.len() > limits::LABELS {
        refuse!("there are more labels than the limit of {}", limits::LABELS);
    }
    for (key, value) in labels {
        check_word(key)?;
        if value.is_empty() || value.len() > limits::NAME_BYTES || value.chars().any(char::is_control) {
            refuse!(
                "the value of {key} must be 1 to {} bytes, with no control characters",
                limits::NAME_BYTES
            );
        }
    }
    Ok(())
}
