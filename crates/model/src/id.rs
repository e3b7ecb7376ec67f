use std::fmt;
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use crate::{Invalid, refuse, schema_as};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($number:ty)) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        pub struct $name(pub $number);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// A job. Ids grow and are never reused.
    #[derive(Default)]
    JobId(u64)
}
id! {
    /// One handing of one task to one node. Never reused, so the word of a stale run is known as stale.
    RunId(u64)
}
id! {
    /// A node, for as long as it keeps its name.
    NodeId(u32)
}

id! {
 /// A further command inside a run. Drawn at random.
 StepId(u64)
}

/// A whole job (`12`) or one task of an array (`12_3`).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub job: JobId,
    pub task: Option<u32>,
}

schema_as!(
    Target,
    String,
    "A job id such as `12`, or a task such as `12_3`. A request may give a job as a number."
);

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Target {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(TextOrNumber)
    }
}

/// Answers give a job's id as a number, and programs pass it on as it is.
struct TextOrNumber;

impl Visitor<'_> for TextOrNumber {
    type Value = Target;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a job such as 12, or a task such as \"12_3\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Target, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, job: u64) -> Result<Target, E> {
        self.visit_str(&job.to_string())
    }
}

impl From<JobId> for Target {
    fn from(job: JobId) -> Self {
        Self { job, task: None }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.task {
            Some(task) => write!(f, "{}_{task}", self.job),
            None => self.job.fmt(f),
        }
    }
}

impl FromStr for Target {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let (job, task) = text.split_once('_').map_or((text, None), |(job, task)| (job, Some(task)));
        // Databases keep signed integers.
        let job = job.parse::<i64>().ok().and_then(|id| u64::try_from(id).ok());
        match (job, task.map(str::parse).transpose()) {
            (Some(job), Ok(task)) => Ok(Self { job: JobId(job), task }),
            _ => refuse!("{text:?} is not an id; write a job as 12, or a task of an array as 12_3"),
        }
    }
}

impl FromStr for JobId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.parse()? {
            Target { job, task: None } => Ok(job),
            task => refuse!("{task} is one task, and a whole job is needed here; write {}", task.job),
        }
    }
}
