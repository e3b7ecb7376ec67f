//! What the bridge's loop and an outlet say to each other. An outlet is the way into one kind of system.
//!
//! The loop keeps a record of every run from before the outlet hears of it until before it is told to forget it.
//! So an outlet need only find a run again, and keep its result until it is told to forget it. All news may be
//! repeated, and news of a run that the loop does not have is ignored.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use dandori_agent::protocol::{Fetched, Outcome, Site, Urgency};
use dandori_agent::spool::Spool;
use dandori_model::bridge::{Cluster, Queued, System};
use dandori_model::wire::{Assignment, Gauge, JobLaunch, Sampled, Signal, Steering};
use dandori_model::{Moment, RunId, Span, StepId};

/// An outlet works on threads of its own, which end when it is dropped and leave its jobs running.
pub trait Outlet: Send {
    /// Returns at once.
    fn obey(&mut self, command: Command);
}

impl<T: From<Command> + Send> Outlet for mpsc::Sender<T> {
    fn obey(&mut self, command: Command) {
        self.send(command.into()).ok();
    }
}

/// What the bridge's owner has set. What is `None` is for the outlet to choose.
#[derive(Debug, Clone)]
pub struct Settings {
    pub system: System,
    /// Or the queue.
    pub partition: Option<String>,
    /// More words for each submit command.
    pub submit_arguments: Vec<String>,
    /// In place of a folder in the agent's home.
    pub folder: Option<PathBuf>,
    /// The most jobs that it has in the other system at once.
    pub max_jobs: Option<u32>,
    /// The most allocations for short tasks. With 0, each run is a job.
    pub pilots: Option<u32>,
    /// How long such an allocation waits for more.
    pub pilot_idle: Option<Span>,
    /// The shortest time between two queries of the other system's queue.
    pub poll: Option<Span>,
    /// Folders that are declared to be the same there as wherever jobs are submitted.
    pub shared_folders: Vec<PathBuf>,
}

/// What an outlet is opened with.
pub struct Setup {
    pub settings: Settings,
    /// The outlet's own. It exists, is private, and is this node's of this server alone. The compute nodes of a
    /// batch system see it under this path.
    pub folder: PathBuf,
    /// Sixteen hexadecimal digits that last as long as the records. With a run's id they name it for good.
    pub mark: String,
    pub site: Site,
    /// What an earlier bridge gave its outlet, and had not told it to forget. It may have died at any point of
    /// passing one on. One that is sure not to be in the other system, and never to have begun, is
    /// [`News::Returned`]. Whatever else is in `folder` is left over.
    pub resumed: Vec<Resumed>,
}

#[derive(Debug, Clone)]
pub struct Run {
    pub launch: Arc<JobLaunch>,
    /// With the latest steering. Its `forward` is set.
    pub assignment: Assignment,
    /// Of a staged job on a batch system: it runs here. The loop has brought the inputs, and will send the results
    /// back and remove the folder.
    pub staged_in: Option<PathBuf>,
}

#[derive(Debug, Clone)]
pub struct Resumed {
    pub run: Run,
    /// If it is known to have started.
    pub started: Option<Moment>,
}

#[derive(Debug)]
pub enum Command {
    /// It ends with [`News::Returned`] or [`News::Ended`].
    Forward(Run),
    /// Give it back if it has not begun, and only once it never can. One that has begun goes on.
    Withdraw(RunId),
    /// A run that is stopped before it has begun is given back.
    Steer(RunId, Steering),
    /// It may be repeated, and starts the step once.
    Step(RunId, StepId),
    /// It may be repeated, and sends the signal once.
    Signal(RunId, Signal),
    /// So much of the run's forwarded input is in its spool.
    Input(RunId, Fetched),
    /// These have ended or were given back, and their files can go.
    Forget(Vec<RunId>),
}

#[derive(Debug)]
pub enum News {
    /// At the start, and now and then. The server hears nothing of the node before this or trouble.
    Cluster(Cluster),
    /// Why the system cannot be used, in its own words, or `None` once it can again.
    Trouble(Option<String>),
    /// Its id there, or its reason for waiting, has changed.
    Queued(Queued),
    /// The spool has its output, and gets its forwarded input. It is said again of a resumed run, and may be left
    /// out for one that has ended.
    Started {
        run: RunId,
        at: Moment,
        spool: Spool,
    },
    /// Its output in the spool has grown.
    Output(RunId),
    /// It has been given this many bytes of its forwarded input.
    Fed {
        run: RunId,
        length: u64,
    },
    Memory(Gauge, Urgency),
    Sampled(Sampled),
    /// It has not begun, and never will. That costs no attempt, and it may come again at once under a new id.
    Returned(RunId),
    /// The spool has the output that is not in the outcome. A run that the system refuses is `Ending::NotStarted`.
    Ended(Box<Outcome>, Spool),
}

/// The way to the loop, from any thread.
#[derive(Clone)]
pub struct Reporter(Arc<dyn Fn(News) + Send + Sync>);

impl Reporter {
    pub fn new(deliver: impl Fn(News) + Send + Sync + 'static) -> Self {
        Self(Arc::new(deliver))
    }

    /// Returns at once.
    pub fn tell(&self, news: News) {
        (self.0)(news);
    }
}
