//! Messages between an agent and the server.
//!
//! An agent makes one [`Exchange`] at a time. Its reports go up, and the [`Reply`] brings orders down. A reply
//! means that the reports are on the server's disk. After any exchange that brought no reply, and after a
//! reply that asks for it, the next one carries a [`Hello`], from which the server works out what was missed.
//! So nothing else needs to be repeated or acknowledged.
//!
//! Beside the exchanges the agent keeps a [`Bell`] request open. The server answers it when it has orders, or
//! when it wants a sign of life, and takes its closing to mean that the agent has gone.
//!
//! Fields may be added, with a default. Any other change raises [`PROTOCOL`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::bridge::{Cluster, Forward, Queued, Shortage};
use crate::learn::{MemoryCurve, Survey};
use crate::power::{Lan, Mac, Sleep};
use crate::samples::RunSeries;
use crate::slurm::{Audience, Facts};
use crate::{Blob, Gpu, JobId, Launch, Moment, OsText, Resources, RunId, Size, Span, StepId, Usage};
use crate::{Devices, Invalid, check_labels, limits, refuse};

pub const PROTOCOL: u32 = 1;
/// The trouble of an agent that has been told to stop.
pub const STOPPING: &str = "Its agent is stopping.";

/// Sent with a join token's secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Join {
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Joined {
    /// The node's own token, for every later request.
    pub token: String,
    /// In place of the one that was asked for. A cloud instance is named by its pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Bell {
    /// The server wants an exchange.
    pub ring: bool,
}

/// Orders an agent's exchanges, so that the server can tell a late one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Serial {
    /// Higher with every start of the agent.
    pub session: u64,
    /// One higher with every exchange of the session, answered or not.
    pub sequence: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Exchange {
    pub protocol: u32,
    pub serial: Serial,
    /// By the node's clock, as are all moments in this message. The server corrects them by the difference.
    pub now: Moment,
    pub hello: Option<Hello>,
    /// Why the node can take no work, for as long as it cannot.
    pub trouble: Option<String>,
    /// In order. A run that takes the place of another is reported started no later than that one ended.
    pub reports: Vec<Report>,
    /// Those that have changed, or with a hello all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gauges: Vec<Gauge>,
    /// The machine has so little memory left that its kernel will soon kill something.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_out_of_memory: bool,
    /// If it has changed, or with a hello.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub survey: Option<Survey>,
    /// If they have changed, and with every hello.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traits: Option<Traits>,
    /// The runs that are set up here and wait for their other nodes: those that have become so, or with a hello all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ready: Vec<RunId>,
    /// What the machine draws, if it can tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watts: Option<f32>,
}

/// What a node offers beside cores and memory, and to whom.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Traits {
    pub labels: BTreeMap<String, String>,
    pub gpus: Vec<Gpu>,
    /// It can run only the jobs of this Unix account. Null for those of any.
    pub account: Option<String>,
    /// Its owner lets only these users' jobs run. Null for everyone's.
    pub users: Option<BTreeSet<String>>,
    /// By which other nodes reach it.
    pub address: Option<String>,
    /// Set while its owner does not lend it.
    pub withheld: Option<Withheld>,
    /// Set for a bridge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Box<Cluster>>,
    /// Set if its owner lets it sleep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sleep: Option<Box<Sleep>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lan: Option<Lan>,
}

impl Traits {
    pub fn check(&self) -> Result<(), Invalid> {
        let numbers: Devices = self.gpus.iter().map(|gpu| gpu.number).collect();
        if numbers.len() as usize != self.gpus.len() {
            refuse!("a node's GPUs have different numbers below {}", limits::GPUS);
        }
        if self.users.as_ref().is_some_and(|users| users.len() > limits::MEMBERS) {
            refuse!("a node names at most {} users", limits::MEMBERS);
        }
        // It goes into other nodes' host files and variables.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | ':' | '-' | '_');
        if self.address.as_ref().is_some_and(|it| {
            it.len() > limits::NAME_BYTES || it.starts_with('-') || !it.chars().all(is_plain)
        }) {
            refuse!("a node's address is a host name or an IP address; change --address");
        }
        self.cluster.as_ref().map_or(Ok(()), |cluster| cluster.check())?;
        let is_built_in = |(key, _): &(String, String)| ["arch", "os", "gpu"].contains(&key.as_str());
        let (built_in, own) = self.labels.clone().into_iter().partition(is_built_in);
        check_labels(&built_in).and(check_labels(&own))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Withheld {
    /// A sentence.
    pub reason: String,
    pub running: Meanwhile,
}

/// What becomes of running tasks while a node is withheld.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Meanwhile {
    Finish,
    /// They are stopped, and queued again.
    Requeue,
    /// They go on when the node is lent again.
    Suspend,
}

/// The memory of a run that is going on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gauge {
    pub run: RunId,
    pub used: Size,
    pub curve: MemoryCurve,
}

/// The agent's whole state. Before sending it, the agent forgets the runs that it has not begun.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Hello {
    pub version: String,
    /// Stays the same for as long as the agent's spool is sure to show every run that was begun: until the
    /// machine restarts, or the spool is lost. While it does, a run that is not in `begun` never started.
    pub life: String,
    pub capacity: Resources,
    /// Every run that was begun and whose end no reply has covered yet, those that end in this exchange too.
    pub begun: Vec<Begun>,
    /// Of a bridge: the runs that wait behind it. They are not in `begun`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queued: Vec<Queued>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Begun {
    pub run: RunId,
    pub job: JobId,
    pub at: Moment,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// A run that was held ahead, or waited behind a bridge, has begun. May be left out if its end is in the same
    /// exchange.
    Started(Begun),
    /// A run waits behind a bridge, or does so for a new reason.
    Queued(Queued),
    /// A run is given back. It has not begun, and never will.
    Returned(RunId),
    /// All the run's processes are gone, and all output that is not in this report has been stored.
    Ended(Ended),
    /// All that a run has used so far. The last comes before its end, and with a hello all come again.
    Sampled(Sampled),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sampled {
    pub run: RunId,
    pub started: Moment,
    pub series: RunSeries,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Ended {
    pub run: RunId,
    pub started: Moment,
    pub ended: Moment,
    pub ending: Ending,
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "MemoryCurve::is_empty")]
    pub curve: MemoryCurve,
    pub stdout: Captured,
    pub stderr: Captured,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The program ended without dandori's doing.
    Finished(Exit),
    /// It was ended at its time limit.
    TimedOut(Exit),
    /// It was ended for going over its memory limit.
    OutOfMemory(Exit),
    /// The kernel killed it because the node ran out of memory.
    Crowded(Exit),
    /// It was ended because the server said so.
    Stopped(Exit),
    /// It could not be started.
    NotStarted {
        /// Names the path and the error, such as `the program "x" was not found in PATH`.
        problem: String,
        /// 127 for a program that is missing, 126 for one that cannot be run, and otherwise null.
        exit_code: Option<i32>,
    },
    /// The node lost track of it, as when its keeper was killed or the machine restarted. What was left of it
    /// has been ended. This counts as a lost node.
    Lost { problem: String },
    /// The program was not started, and another node might do. It costs no attempt.
    Unfit { lack: Lack, problem: String },
    /// The program ended, and its `--collect` files could not be brought back.
    NotCollected { exit: Exit, problem: String },
    /// The system behind a bridge ended it at a limit that its user had not stated. It had `time` to run.
    Outgrew { short_of: Shortage, exit: Exit, time: Span },
    /// Someone or something in the system behind a bridge ended it.
    Killed { exit: Exit, problem: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Lack {
    /// The node does not see the job's folder, or is of another architecture.
    Folder,
    /// The node cannot run anything as the job's Unix account.
    Account,
    /// Something of the node's own is broken, such as its scratch space.
    Health,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// One stream of a run that has ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Captured {
    /// Nothing was written, or it was not to be kept.
    #[default]
    Nothing,
    /// The whole stream, even if some was uploaded. Every stream of at most `limits::SMALL_OUTPUT` comes so.
    Small(Blob),
    /// The server has confirmed this many bytes.
    Uploaded(u64),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reply {
    /// The exchange was not applied. Send its reports again, with a hello.
    pub wants_hello: bool,
    /// One for each job that `orders` hands out runs of.
    pub launches: Vec<Arc<JobLaunch>>,
    /// To be carried out in order.
    pub orders: Vec<Order>,
    /// If the server is lost, the agent spreads its return over this long. It grows with the cluster.
    #[serde(default)]
    pub spread: Span,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobLaunch {
    pub job: JobId,
    pub launch: Launch,
    /// The Unix account that it runs as.
    pub account: String,
    /// How much of each stream is kept.
    pub output_limit: Size,
    /// The time between TERM and KILL.
    pub kill_grace: Span,
    /// Set if `launch.slurm` is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slurm: Option<Box<Facts>>,
    /// A run of the same program whose traffic was recorded, by which the ranks are to be placed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranks_as: Option<JobId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Begin this run now; the server has made room for it. Ignored if the agent already has the run.
    Start(Assignment),
    /// Begin this run in the place of the next run of the same job that ends here, first come first. Give it
    /// back when no run of that job is left here to wait for, or when it has been held for [`HOLD_AHEAD`].
    Ahead(Assignment),
    /// Give back all runs of this job that have not begun. A bridge gets `Withdraw` instead.
    Recall(JobId),
    /// Give back this run if it still waits behind a bridge, or is held ahead there. One that has begun goes on.
    Withdraw(RunId),
    /// Bring a run to this state. Repeating it changes nothing. A run that is only held is given back, and one
    /// that is unknown or over is ignored.
    Steer { run: RunId, steering: Steering },
    /// Start a step inside a run. It may be repeated, and starts the step once.
    Step { run: RunId, step: StepId },
    /// Send a signal to a run's processes on this node. It may be repeated, and sends the signal once.
    Signal { run: RunId, signal: Signal },
    /// Send a fresh survey.
    Survey,
    /// Run the owner's sleep command, if nothing wants the machine. The moment names the order in [`Sleep`].
    Sleep(Moment),
    /// Send this machine's magic packet to the node's own subnet.
    Wake(Mac),
    /// What the server has to say of peers and replicas has changed.
    CheckIn,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Signal {
    /// Tells it from the run's other signals.
    pub id: u64,
    /// By Linux's numbers.
    pub number: i32,
    /// Null is the usual one for the job.
    pub audience: Option<Audience>,
}

/// Held work is sized to last a fraction of this, so what is still held was misjudged and is better off elsewhere.
pub const HOLD_AHEAD: Span = Span::seconds(2);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Assignment {
    pub run: RunId,
    pub job: JobId,
    /// Null outside an array.
    pub task: Option<u32>,
    /// Under `--each-line`. It replaces `{}` in every argument.
    pub line: Option<OsText>,
    pub attempt: u32,
    pub cpus: u32,
    /// For `DANDORI_TOKEN`.
    pub token: String,
    pub steering: Steering,
    /// For `CUDA_VISIBLE_DEVICES`. Null on a node without GPUs, and empty for a task that asked for none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<Vec<u32>>,
    /// Set for a job with `--nodes` or `--ranks-per-node`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gang: Option<Box<Gang>>,
    /// Set for a bridge, which then gets all of a run on several nodes, and neither `gpus` nor `gang`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forward: Option<Box<Forward>>,
}

/// The nodes of one run. Each is given the run under the same id, sets it up, and says that it is ready. The
/// program runs on the first, once that is no longer told that they gather. The others only take steps, until
/// they are told to stop.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gang {
    pub members: Vec<Member>,
    /// Which of them this node is.
    pub place: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Member {
    pub node: String,
    pub address: Option<String>,
    pub cpus: u32,
    pub ranks: u32,
    /// The part of the work that suits its speed. They add up to one.
    pub share: f64,
    /// The run has all the cores that the node offers.
    #[serde(default)]
    pub is_whole: bool,
}

/// What can change while a task runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Steering {
    /// Time spent suspended does not count.
    pub time: Option<Span>,
    pub memory: Option<Size>,
    /// The memory that is set aside for it. The server wants a [`Gauge`] at once when it takes more.
    #[serde(default)]
    pub reserved: Option<Size>,
    /// Not all nodes of the run are ready, so its program must not start yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_gathering: bool,
    pub course: Course,
    /// With a stop: the task first gets this long to save a checkpoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saves_within: Option<Span>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Course {
    #[default]
    Run,
    Suspend,
    /// TERM, and KILL after the grace. It cannot be taken back.
    Stop,
}
