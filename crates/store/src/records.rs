//! What is stored. Their JSON is a stored format: a new field needs a default.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dandori_model::advice::Advised;
use dandori_model::apps::Filled;
use dandori_model::bridge::Waited;
use dandori_model::files::Hash;
use dandori_model::learn::{Estimate, Finish, MemoryCurve, Profile, Speed};
use dandori_model::policy::{Definition, Kind, Payer};
use dandori_model::power::Rhythm;
use dandori_model::swarm::Content;
use dandori_model::trade::{Account, Trade};
use dandori_model::wire::{Course, Ended, Ending, Traits};
use dandori_model::{
    Attempt, Dependency, Devices, IndexSet, JobId, Labels, Launch, Moment, NodeId, Placement, Request,
    Resources, RunId, Size, Span, State, Stream, TaskCounts, Usage, Verdict,
};
use serde::{Deserialize, Serialize};

use crate::Line;
use crate::power::{PowerRecord, SitePower};
use crate::trades::{Books, Trading};
use crate::usage::{Ledger, Level};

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
    #[serde(default, skip_serializing_if = "Placement::is_plain")]
    pub placement: Placement,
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

impl Baggage {
    /// Whether it would start sooner on some nodes than on others.
    pub fn is_laden(&self) -> bool {
        !self.loads.is_empty() || self.heading.is_some() || self.environment.is_some()
    }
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

fn never() -> Moment {
    Moment::NEVER
}

fn is_never(moment: &Moment) -> bool {
    *moment == Moment::NEVER
}

/// The nodes of one run, and how far each has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GangRecord {
    /// The first is the run's own node.
    pub members: Vec<MemberRecord>,
    /// All were ready, so the program may have started.
    pub has_gathered: bool,
    /// Set by the first member to go. The others are then stopped.
    pub fate: Option<Fate>,
    /// The report of the first member, while others have yet to end.
    pub report: Option<Box<Ended>>,
    /// Of the members that have ended.
    pub usage: Usage,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct MemberRecord {
    pub node: NodeId,
    pub room: Resources,
    pub devices: Devices,
    pub stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Sent,
    Ready,
    Gone,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// The program never started, so it costs no attempt.
    Disbanded,
    Ended {
        node: NodeId,
        ending: Ending,
    },
    Lost {
        node: NodeId,
        why: String,
    },
}

/// What is expected of each task of a job.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    pub profile: Profile,
    /// Turns the profile's times into those of the node that runs the job, or else of the best one for it.
    pub stretch: f64,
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

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TaskRecord {
    pub job: JobId,
    pub index: u32,
    /// How many have begun.
    pub attempts: u32,
    /// Attempts that count against `retries`.
    pub failures: u32,
    /// Attempts that were lost with their node, or killed by its kernel for want of memory.
    pub losses: u32,
    pub phase: Phase,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Queued {
        held: bool,
        /// The run on a lost node. If the node returns while the task is still here, that run goes on.
        lost: Option<Run>,
    },
    Placed(Run),
    Ended(State),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub node: NodeId,
    /// What is set aside for it.
    pub room: Resources,
    #[serde(default, skip_serializing_if = "Devices::is_empty")]
    pub devices: Devices,
    pub limits: Limits,
    pub course: Course,
    /// It has taken more memory than was first set aside for it.
    pub has_outgrown: bool,
    /// It is being stopped to make room, and not because its user said so.
    pub eviction: Option<Eviction>,
    /// It is suspended because a node's owner wants the machine, and not because its user said so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub yields_to_owner: bool,
    /// It was sent to a bridge and has been asked back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_withdrawn: bool,
    /// When it was sent to wait behind a bridge. Never, for any other.
    #[serde(default = "never", skip_serializing_if = "is_never")]
    pub forwarded: Moment,
    /// `None` while the node holds it ahead, or it waits behind a bridge.
    pub started: Option<Moment>,
    /// Time spent suspended, before `suspended_since`.
    pub paused: Span,
    pub suspended_since: Option<Moment>,
    /// How long its task had been free to start.
    #[serde(default)]
    pub waited: Span,
    /// When it was given up for lost. It is booked only once it is sure not to be found again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given_up: Option<Moment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saving: Option<Saving>,
}

/// Of a run that is evicted, and may first save a checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saving {
    pub within: Span,
    /// The server has the checkpoint.
    pub is_done: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Eviction {
    Memory,
    Drain,
    Preemption,
    Reservation,
    Owner,
    /// The whole cluster is stopped.
    Outage,
    /// The provider has taken its instance back.
    Reclaim,
    /// Its pool has reached its cap on spend.
    Budget,
    /// It is to go on nearer to the data that it reads.
    Data,
    /// Its user wants it run again, after a `release` if `hold`.
    Requeue {
        hold: bool,
    },
}

/// What is enforced.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub time: Option<Span>,
    pub memory: Option<Size>,
}

impl From<Request> for Limits {
    fn from(request: Request) -> Self {
        Self { time: request.time, memory: request.memory }
    }
}

impl Run {
    pub fn waits_behind_bridge(&self) -> bool {
        self.started.is_none() && self.forwarded != Moment::NEVER
    }

    pub fn is_cancelled(&self) -> bool {
        self.course == Course::Stop && self.eviction.is_none()
    }

    pub fn is_requeued(&self) -> bool {
        matches!(self.eviction, Some(Eviction::Requeue { .. }))
    }

    /// How long it has run, less any time suspended.
    pub fn age(&self, now: Moment) -> Span {
        self.started.map_or(Span::ZERO, |started| self.suspended_since.unwrap_or(now) - started - self.paused)
    }
}

impl Phase {
    pub const QUEUED: Self = Self::Queued { held: false, lost: None };

    pub fn state(self) -> State {
        match self {
            Self::Queued { held: true, .. } => State::Held,
            Self::Placed(run) if run.course == Course::Suspend && run.waits_behind_bridge() => State::Held,
            Self::Queued { held: false, .. } | Self::Placed(Run { started: None, .. }) => State::Queued,
            Self::Placed(Run { course: Course::Suspend, .. }) => State::Suspended,
            Self::Placed(_) => State::Running,
            Self::Ended(state) => state,
        }
    }

    /// The run that a node may have.
    pub fn run(self) -> Option<Run> {
        match self {
            Self::Queued { lost, .. } => lost,
            Self::Placed(run) => Some(run),
            Self::Ended(_) => None,
        }
    }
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

impl JobRecord {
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

/// Where a stream of an attempt is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kept {
    Nothing = 0,
    InDatabase = 1,
    InFile = 2,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AttemptRecord {
    pub job: JobId,
    pub task: u32,
    pub run: RunId,
    pub attempt: Attempt,
    pub stdout: Kept,
    pub stderr: Kept,
}

impl AttemptRecord {
    pub fn kept(&self, stream: Stream) -> Kept {
        match stream {
            Stream::Stdout => self.stdout,
            Stream::Stderr => self.stderr,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum AttemptChange {
    Ended {
        record: Box<AttemptRecord>,
        /// The streams that are to be kept in the database.
        small: Vec<(Stream, Vec<u8>)>,
    },
    /// An attempt that was given up for lost is running after all.
    Found { job: JobId, task: u32, number: u32 },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub id: NodeId,
    pub name: String,
    pub capacity: Resources,
    /// From its last hello.
    pub life: Option<String>,
    pub version: String,
    pub measured: Option<Measured>,
    /// As its agent last told them.
    pub traits: Traits,
    /// Its join token lets it run only these users' jobs.
    pub invited_users: Option<BTreeSet<String>>,
    /// An admin's, which go before its agent's.
    pub labels: Labels,
    /// Set while it is drained: the sentence that says so.
    pub drain: Option<String>,
    /// The record stays, so that its id is not used again.
    pub is_removed: bool,
    /// The latest behind it, if it is a bridge.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<Waited>,
    #[serde(default)]
    pub power: PowerRecord,
    /// The bytes in a second at which it has lately fetched from the server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fetch_rate: Option<u64>,
}

impl NodeRecord {
    pub fn new(id: NodeId, name: &str) -> Self {
        Self {
            id,
            name: name.into(),
            capacity: Resources::default(),
            life: None,
            version: String::new(),
            measured: None,
            traits: Traits::default(),
            invited_users: None,
            labels: Labels::new(),
            drain: None,
            is_removed: false,
            waits: Vec::new(),
            power: PowerRecord::default(),
            fetch_rate: None,
        }
    }

    pub fn label(&self, key: &str) -> Option<&String> {
        self.labels.get(key).or_else(|| self.traits.labels.get(key))
    }

    pub fn each_label(&self) -> impl Iterator<Item = (&String, &String)> + Clone {
        self.labels.iter().chain(self.traits.labels.iter().filter(|(key, _)| !self.labels.contains_key(*key)))
    }

    pub fn serves(&self, user: &str) -> bool {
        [&self.invited_users, &self.traits.users].into_iter().flatten().all(|users| users.contains(user))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub speed: Speed,
    /// The first speed that was ever measured in the cluster. Run times are learned as they would be at it.
    pub reference: Speed,
}

/// What fair share holds against a payer.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    pub cpu_seconds: f64,
    /// It fades from then on.
    pub at: Moment,
}

/// A run that has ended, on its way into the history.
#[derive(Debug, Clone, PartialEq)]
pub struct Lesson {
    pub job: JobId,
    /// `None` outside an array.
    pub task: Option<u32>,
    pub limits: Limits,
    pub started: Moment,
    pub ended: Moment,
    pub finish: Finish,
    pub usage: Usage,
    pub curve: MemoryCurve,
    pub reference_seconds: Span,
    /// It is like enough to others of its array that the estimator can do without it.
    pub is_redundant: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Counters {
    pub next_job: JobId,
    pub next_run: RunId,
}

impl Default for Counters {
    fn default() -> Self {
        Self { next_job: JobId(1), next_run: RunId(1) }
    }
}

/// What the engine wants written. Of one job, task or node only the last word counts.
#[derive(Debug, Default)]
pub struct Changes {
    pub jobs: BTreeMap<JobId, JobRecord>,
    /// Those of `jobs` that have just ended.
    pub ended: Vec<JobId>,
    pub tasks: BTreeMap<(JobId, u32), TaskRecord>,
    pub attempts: Vec<AttemptChange>,
    pub lessons: Vec<Lesson>,
    pub ledger: Ledger,
    pub nodes: BTreeMap<NodeId, NodeRecord>,
    /// `None` removes one.
    pub definitions: BTreeMap<(Kind, String), Option<Definition>>,
    pub charges: BTreeMap<Payer, Charge>,
    pub power: Option<SitePower>,
    pub rhythm: Option<Rhythm>,
    pub trades: BTreeMap<u64, Trade>,
    pub trade_accounts: BTreeMap<String, Account>,
    pub counters: Counters,
}

/// All that the engine starts from.
#[derive(Debug, Default)]
pub struct Unfinished {
    pub jobs: Vec<JobRecord>,
    pub tasks: Vec<TaskRecord>,
    pub nodes: Vec<NodeRecord>,
    pub definitions: Vec<Definition>,
    pub charges: Vec<(Payer, Charge)>,
    pub power: SitePower,
    pub rhythm: Rhythm,
    pub books: Books,
    pub levels: BTreeMap<Level, u64>,
    pub counters: Counters,
}
