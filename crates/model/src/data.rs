//! Named data sets, and the other inputs that a job takes from where they are.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::files::{Hash, Parcel};
use crate::swarm::Content;
use crate::{Invalid, Moment, OsText, Size, Span, check_word, limits, refuse};

pub const DATA_PREFIX: &str = "data:";
pub const S3_PREFIX: &str = "s3://";
pub const DATA_SETS: u64 = 10_000;
/// The data sets and objects of one job.
pub const ATTACHMENTS: usize = 1000;
/// That may be asked for of one data set.
pub const COPIES: u32 = 64;

/// An input that is not sent from the submitter's machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source<'a> {
    Data(&'a str),
    /// A key that is empty, or ends in a slash, stands for all beneath it.
    Object {
        bucket: &'a str,
        key: &'a str,
    },
}

impl<'a> Source<'a> {
    /// `None` for what is a path.
    pub fn parse(text: &'a str) -> Option<Result<Self, Invalid>> {
        if let Some(name) = text.strip_prefix(DATA_PREFIX) {
            return Some(check_word(name).map(|()| Self::Data(name)));
        }
        let address = text.strip_prefix(S3_PREFIX)?;
        let (bucket, key) = address.split_once('/').unwrap_or((address, ""));
        Some(Self::object(bucket, key))
    }

    fn object(bucket: &'a str, key: &'a str) -> Result<Self, Invalid> {
        if bucket.trim_matches('.').is_empty()
            || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        {
            refuse!("write an object as s3://BUCKET/KEY, or all beneath a prefix as s3://BUCKET/PREFIX/");
        }
        if !key.is_empty() && !is_plain_key(key.strip_suffix('/').unwrap_or(key)) {
            refuse!(
                "an S3 key is at most 1,024 bytes, with no control character and no part that is empty, `.` or `..`"
            );
        }
        Ok(Self::Object { bucket, key })
    }

    /// Its name in the scratch folder.
    pub fn arrival(self) -> &'a str {
        match self {
            Self::Data(name) => name,
            Self::Object { bucket, key } => key.rsplit('/').find(|part| !part.is_empty()).unwrap_or(bucket),
        }
    }
}

/// Whether it means the same in a URL and as a path.
pub fn is_plain_key(key: &str) -> bool {
    key.len() <= 1024
        && !key.contains(char::is_control)
        && key.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// A data set or an object, as it was when its job was submitted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Attachment {
    /// `data:NAME` or `s3://BUCKET/KEY`.
    pub source: String,
    /// In the scratch folder.
    pub path: OsText,
    pub size: Size,
    pub content: Content,
}

/// Where a node fetches an object from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SignedUrl {
    pub url: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RangeQuery {
    pub offset: u64,
    /// At most 8 MiB.
    pub length: u64,
}

/// A stored format: a new field needs a default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DataSet {
    pub name: String,
    pub owner: String,
    /// Its manifest, which has one entry at its top.
    pub version: Hash,
    pub files: u64,
    pub size: Size,
    /// When its contents were last put.
    pub updated: Moment,
    #[serde(default)]
    pub readers: Readers,
    /// The fewest sites that are to keep a replica, beside the server's copy.
    #[serde(default)]
    pub copies: u32,
}

/// Who may read a data set, beside its owner and the admins.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Readers {
    pub everyone: bool,
    pub users: BTreeSet<String>,
    /// The members of these.
    pub projects: BTreeSet<String>,
}

impl std::fmt::Display for Readers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let projects = self.projects.iter().map(|name| format!("project {name}"));
        let names: Vec<_> = self.users.iter().cloned().chain(projects).collect();
        match names.is_empty() {
            _ if self.everyone => f.write_str("everyone"),
            true => f.write_str("its owner"),
            false => f.write_str(&names.join(", ")),
        }
    }
}

/// Makes a data set, or changes it. What is null stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct DataChange {
    /// A manifest of the caller's, from `POST /v1/files`, with one entry at its top.
    pub version: Option<Hash>,
    pub readers: Option<Readers>,
    pub copies: Option<u32>,
}

impl DataChange {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.copies.is_some_and(|copies| copies > COPIES) {
            refuse!("--copies is at most {COPIES}");
        }
        let names = || self.readers.iter().flat_map(|readers| readers.users.iter().chain(&readers.projects));
        if names().count() > limits::MEMBERS {
            refuse!("a data set names at most {} readers; make them a project", limits::MEMBERS);
        }
        names().try_for_each(|name| check_word(name))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DataStatus {
    #[serde(flatten)]
    pub set: DataSet,
    pub replicas: Vec<Replica>,
    /// By jobs, of the reads that are remembered.
    pub reads: u64,
    pub last_read: Option<Moment>,
    /// Pieces of the server's copy are missing or damaged. A replica, if there is one, puts them back.
    pub is_damaged: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Replica {
    pub node: String,
    pub site: String,
    pub state: ReplicaState,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplicaState {
    Copying,
    Ready,
    /// Its node is out of touch.
    Away,
}

impl std::fmt::Display for ReplicaState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["copying", "ready", "away"][*self as usize])
    }
}

/// The answer to one who is about to read a data set.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reading {
    pub contents: Parcel,
    /// The job that asks is about to be moved to this site, and should read it there.
    pub moves_to: Option<String>,
}

/// Where replicas should be.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReplicaPlan {
    pub sites: Vec<SiteRoom>,
    /// Of the data sets that the caller may read.
    pub replicas: Vec<Planned>,
    /// What the remembered reads would take from the server alone, with the replicas that there are, and as planned.
    pub seconds_without: Span,
    pub seconds_now: Span,
    pub seconds_planned: Span,
    /// The part of `seconds_without` that the plan saves.
    pub gain: f64,
    /// What could not be done, as sentences.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SiteRoom {
    pub name: String,
    pub nodes: u32,
    /// For replicas.
    pub room: Size,
    pub planned: Size,
    /// In bytes a second.
    pub rate_from_server: f64,
    pub rate_within: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Planned {
    pub data: String,
    pub size: Size,
    pub site: String,
    pub node: String,
    pub step: Step,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Add,
    Keep,
    Drop,
}

impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["add", "keep", "drop"][*self as usize])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::files::check_path;

    #[test]
    fn a_source_arrives_under_its_last_name() {
        let arrival = |text| Source::parse(text).unwrap().unwrap().arrival();
        let all = ["data:genome", "s3://sets/a/b c.csv", "s3://sets/a/", "s3://sets"].map(arrival);
        assert_eq!(all, ["genome", "b c.csv", "a", "sets"]);
        assert!(Source::parse("./data:x").is_none() && Source::parse("s3://sets/a/../b").unwrap().is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_source_arrives_outside_the_scratch_folder(text in "(data:|s3://)(\\.|/|a|é| |\0|%2e){0,8}") {
            if let Some(Ok(source)) = Source::parse(&text) {
                prop_assert!(check_path(&source.arrival().into()).is_ok() && !source.arrival().contains('/'));
            }
        }
    }
}
