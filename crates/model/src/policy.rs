//! What an admin defines while the server runs: queues, projects, licences, reservations and pools.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::job::words;
use crate::power::Pool;
use crate::{Invalid, Moment, Span, check_labels, check_word, limits, refuse};

/// The queue of jobs that name none. It has no limits until an admin gives it some.
pub const DEFAULT_QUEUE: &str = "default";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Queue {
    pub name: String,
    /// Who may submit to it. Everyone, if this and `projects` are empty.
    pub users: BTreeSet<String>,
    /// Jobs of these projects may enter too.
    pub projects: BTreeSet<String>,
    /// Its jobs run only on nodes with these labels.
    pub labels: BTreeMap<String, String>,
    /// Added to the priority of its jobs.
    pub priority: i32,
    /// The longest time limit. A job that states none gets this one.
    pub max_time: Option<Span>,
    /// The cores of one task, over all its nodes.
    pub max_job_cpus: Option<u32>,
    /// The cores of all its running tasks.
    pub max_cpus: Option<u32>,
    /// The cores of one user's running tasks.
    pub max_user_cpus: Option<u32>,
    /// The GPUs of one user's running tasks.
    pub max_user_gpus: Option<u32>,
    /// One user's running tasks.
    pub max_user_tasks: Option<u32>,
    /// Its tasks take only room that no other job wants, and are queued again when one does.
    pub preemptible: bool,
    /// Jobs that state their memory are packed by their estimate too. Their limit is still enforced.
    pub pack_by_estimate: bool,
}

impl Queue {
    /// The most cores that one task could have under all its limits.
    pub fn most_cpus(&self) -> Option<u32> {
        [self.max_job_cpus, self.max_cpus, self.max_user_cpus].into_iter().flatten().min()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Project {
    pub name: String,
    /// Who may submit for it. Everyone, if it is empty.
    pub users: BTreeSet<String>,
    /// Its weight in fair share. A user outside any project has 1.
    pub share: u32,
    /// The cores of all its running tasks.
    pub max_cpus: Option<u32>,
}

impl Default for Project {
    fn default() -> Self {
        Self { name: String::new(), users: BTreeSet::new(), share: 1, max_cpus: None }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct License {
    pub name: String,
    pub seats: u32,
    /// Run by `sh -c` on the server. It prints how many seats are taken outside the queue.
    pub probe: Option<String>,
}

/// Whole nodes that are kept for some users' jobs for a time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reservation {
    pub name: String,
    pub nodes: BTreeSet<String>,
    /// Who may submit into it. Nobody, if it is empty, as for maintenance.
    #[serde(default)]
    pub users: BTreeSet<String>,
    pub start: Moment,
    pub end: Moment,
    /// Other work that still runs there at the start is queued again. Otherwise it may finish.
    #[serde(default)]
    pub evicts: bool,
}

words! {
    Kind {
        Queue = "queue",
        Project = "project",
        License = "license",
        Reservation = "reservation",
        Pool = "pool",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Definition {
    Queue(Queue),
    Project(Project),
    License(License),
    Reservation(Reservation),
    Pool(Box<Pool>),
}

impl Definition {
    pub fn key(&self) -> (Kind, String) {
        match self {
            Self::Queue(it) => (Kind::Queue, it.name.clone()),
            Self::Project(it) => (Kind::Project, it.name.clone()),
            Self::License(it) => (Kind::License, it.name.clone()),
            Self::Reservation(it) => (Kind::Reservation, it.name.clone()),
            Self::Pool(it) => (Kind::Pool, it.name.clone()),
        }
    }

    pub fn check(&self) -> Result<(), Invalid> {
        check_word(&self.key().1)?;
        match self {
            Self::Queue(queue) => {
                let Queue { max_job_cpus, max_cpus, max_user_cpus, max_user_tasks, .. } = *queue;
                if [max_job_cpus, max_cpus, max_user_cpus, max_user_tasks].contains(&Some(0))
                    || queue.max_time == Some(Span::ZERO)
                {
                    refuse!("under a limit of zero no job could run; write `none` for no limit");
                }
                if queue.max_time > Some(limits::SPAN) {
                    refuse!("a time limit is at most {}; write `none` for no limit", limits::SPAN);
                }
                check_labels(&queue.labels)?;
                check_words(&queue.users).and(check_words(&queue.projects))
            }
            Self::Project(Project { share: 0, .. }) => refuse!("a project's share is at least 1"),
            Self::Project(Project { max_cpus: Some(0), .. }) => {
                refuse!("under a limit of zero no job could run; write `none` for no limit")
            }
            Self::Project(project) => check_words(&project.users),
            Self::License(License { probe: Some(probe), .. })
                if probe.trim().is_empty() || probe.len() > limits::COMMENT_BYTES || probe.contains('\0') =>
            {
                refuse!("a probe is a command of 1 to {} bytes", limits::COMMENT_BYTES)
            }
            Self::License(_) => Ok(()),
            Self::Reservation(it) if it.end <= it.start => refuse!("a reservation must end after it starts"),
            Self::Reservation(it) if it.nodes.is_empty() => refuse!("a reservation needs at least one node"),
            Self::Reservation(it) => check_words(&it.users),
            Self::Pool(it) => check_words(&it.users).and(it.check()),
        }
    }
}

fn check_words(names: &BTreeSet<String>) -> Result<(), Invalid> {
    if names.len() > limits::MEMBERS {
        refuse!("a list holds at most {} names; leave it empty for everyone", limits::MEMBERS);
    }
    names.iter().try_for_each(|name| check_word(name))
}

/// What the tasks of a queue or a project are doing now.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    pub running: u64,
    pub waiting: u64,
    /// Of those that run.
    pub cpus: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QueueStatus {
    #[serde(flatten)]
    pub queue: Queue,
    #[serde(flatten)]
    pub activity: Activity,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ProjectStatus {
    #[serde(flatten)]
    pub project: Project,
    #[serde(flatten)]
    pub activity: Activity,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LicenseStatus {
    #[serde(flatten)]
    pub license: License,
    /// By running tasks.
    pub used: u32,
    /// Outside the queue, by the probe's word.
    pub outside: u32,
    /// Why the probe gave no answer. No job is given a seat meanwhile.
    pub trouble: Option<String>,
}

/// A project, or a user's jobs outside any project, in fair share.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Payer {
    User(String),
    Project(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ShareStatus {
    #[serde(flatten)]
    pub payer: Payer,
    pub share: u32,
    /// The core-seconds that it was given, each counted less as it ages.
    pub cpu_seconds: f64,
    /// Among jobs of one priority, those of a lower tier go first.
    pub tier: u32,
}
