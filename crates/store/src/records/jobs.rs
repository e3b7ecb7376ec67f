//! A job, and what is known of all its tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use dandori_model::advice::Advised;
use dandori_model::apps::Filled;
use dandori_model::files::Hash;
use dandori_model::learn::{Estimate, Profile};
use dandori_model::swarm::Content;
use dandori_model::{
    Dependency, IndexSet, JobId, Launch, Moment, Placement, Request, RunId, Size, Span, State, TaskCounts,
    Usage, Verdict,
};
use serde::{Deserialize, Serialize};

use super::{GangRecord, Limits, Phase, TaskRecord, is_never, never};
use crate::Line;
use crate::trades::Trading;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: JobId,
    pub user: String,
    /// The Unix account that it runs as.
    pub account: String,
    /// The job that submitted this one.
    pub parent: Option<JobId>,
    pub name: String,
    /// The name was stated. Otherwise it is the program's, which other users must not see.
    pub is_named: bool,
    /// What its usage is booked under, if that is not its name. It is seldom set, so the pointer is a thin one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app: Option<Arc<String>>,
    pub request: Request,
    #[serde(default = "plain", skip_serializing_if = "Placement::is_plain")]
    pub placement: Arc<Placement>,
    /// The mount of a plain job's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume: Option<String>,
    pub priority: i32,
    pub retries: u32,
    pub no_requeue: bool,
    pub begin: Option<Moment>,
    pub after: Vec<Dependency>,
    /// A job that is no array has one task, with index 0.
    pub is_array: bool,
    pub max_running: Option<u32>,
    /// No task starts.
    pub held: bool,
    /// An array whose running tasks were suspended, and which starts no others.
    pub suspended: bool,
    /// The tasks that have no record of their own.
    pub untouched: IndexSet,
    /// How the untouched tasks ended, if they have.
    pub abandoned: Option<State>,
    pub state: State,
    pub tasks: TaskCounts,
    /// Of a single task's last attempt, or of the job as a whole.
    pub verdict: Verdict,
    pub submitted: Moment,
    /// Since when its next task has been free to start. Never, while none is.
    #[serde(default = "never", skip_serializing_if = "is_never")]
    pub ready: Moment,
    pub started: Option<Moment>,
    pub ended: Option<Moment>,
    pub attempts: u32,
    pub nodes: BTreeSet<String>,
    pub usage: Option<Usage>,
    pub expectation: Option<Box<Expectation>>,
    /// What an evicted task is given when it runs again.
    pub least_memory: Option<Size>,
    /// How often a limit may yet be doubled.
    pub retry_with_more: u32,
    /// One has been, so a task that hits an earlier limit is tried again under the new one.
    pub has_raised_limits: bool,
    /// Of its runs on several nodes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub gangs: BTreeMap<RunId, GangRecord>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_terminal: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bridged: Option<Box<Bridged>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trading: Option<Box<Trading>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baggage: Option<Box<Baggage>>,
}

/// Most jobs share this one.
fn plain() -> Arc<Placement> {
    static PLAIN: LazyLock<Arc<Placement>> = LazyLock::new(Arc::default);
    Arc::clone(&PLAIN)
}

impl JobRecord {
    pub fn share(placement: Placement) -> Arc<Placement> {
        if placement.is_plain() { plain() } else { placement.into() }
    }

    pub fn is_movable(&self) -> bool {
        self.baggage.as_ref().is_some_and(|baggage| baggage.grace.is_some())
    }

    /// The name of its application, or else of its program.
    pub fn app(&self) -> &str {
        self.app.as_deref().unwrap_or(&self.name)
    }

    pub fn tenancy(&self) -> Option<Tenancy> {
        self.baggage.as_ref()?.tenancy
    }

    /// The record that an untouched task would have.
    pub fn untouched_task(&self, index: u32) -> TaskRecord {
        let phase = self.abandoned.map_or(Phase::QUEUED, Phase::Ended);
        TaskRecord { job: self.id, index, attempts: 0, failures: 0, losses: 0, phase }
    }

    /// A task's state, given that holding a job holds all that is queued of it.
    pub fn state_of(&self, task: &TaskRecord) -> State {
        match task.phase.state() {
            State::Queued if self.held => State::Held,
            state => state,
        }
    }
}

/// What few jobs have, and where they run depends on.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Baggage {
    /// Its inputs that take a while to fetch.
    pub loads: Vec<Load>,
    /// Set if it can be moved: the time that it has to save.
    pub grace: Option<Span>,
    /// Set from when it is moved toward its data until it reads there.
    pub heading: Option<Heading>,
    pub reach: Reach,
    /// The lock of its environment.
    pub environment: Option<Hash>,
    pub tenancy: Option<Tenancy>,
}

impl Baggage {
    /// Whether it would start sooner on some nodes than on others.
    pub fn is_laden(&self) -> bool {
        !self.loads.is_empty() || self.heading.is_some() || self.environment.is_some()
    }
}

/// What a job is to a virtual cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tenancy {
    /// It is one whose nodes are not ready yet.
    Holder,
    /// It is one, and lends its nodes.
    Lender {
        until: Moment,
        is_isolated: bool,
    },
    Tenant,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Load {
    pub content: Content,
    pub size: Size,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Heading {
    pub site: String,
    /// What it would lose anywhere else.
    pub gain: Span,
}

/// How far a job can be passed on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    #[default]
    Anywhere,
    /// Another server does not have its inputs.
    ThisServer,
    /// Its keeper must reach the server.
    OwnNodes,
}

/// What a job has met with behind bridges.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bridged {
    /// Of a single task's last run, in the other system.
    pub id: Option<String>,
    /// What is asked for at least, since a task has outgrown less.
    pub least_time: Option<Span>,
    /// The most that a cluster had, where that was too little.
    pub too_little: Limits,
}

/// What is expected of each task of a job.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    pub profile: Profile,
    /// Turns the profile's times into those of the node that runs the job, or else of the best one for it.
    pub stretch: f64,
}

impl Expectation {
    /// As users see it: on a real node, and within the job's limits.
    pub fn estimate(&self, request: Request) -> Estimate {
        let estimate = self.profile.estimate;
        let time =
            |span: Option<Span>| span.map(|it| it.times(self.stretch).min(request.time.unwrap_or(Span::MAX)));
        Estimate {
            seconds: time(estimate.seconds),
            low: time(estimate.low),
            high: time(estimate.high),
            memory: estimate.memory.map(|memory| memory.min(request.memory.unwrap_or(Size::MAX))),
            ..estimate
        }
    }
}

/// The part of a job that never changes, and that only nodes and `show` need.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub launch: Launch,
    pub indices: IndexSet,
    pub has_lines: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub input_sizes: BTreeMap<String, Size>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub line_sizes: Vec<Option<Size>>,
    /// The line that stands for all in the job's estimate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub largest_line: Option<Line>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub form: Option<Filled>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advised: Option<Advised>,
}
