//! What the server and a bridge say to each other, beyond what any node does.
//!
//! A bridge is one node to the server. Its capacity is how much it may have in the other system at once. A run
//! that it is told to start first *waits* there, and has not started until the bridge reports so.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::job::words;
use crate::{Invalid, Moment, Request, Resources, RunId, Size, Span, counted, limits, refuse};

words! {
    /// The system behind a bridge.
    System {
        Slurm = "slurm",
        GridEngine = "gridengine",
        Pbs = "pbs",
        Dandori = "dandori",
    }
}

impl System {
    /// As it is written in a sentence.
    pub fn title(self) -> &'static str {
        match self {
            Self::Slurm => "Slurm",
            Self::GridEngine => "Grid Engine",
            Self::Pbs => "PBS",
            Self::Dandori => "dandori",
        }
    }
}

/// What a bridge offers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cluster {
    pub system: System,
    /// Each size once.
    pub machines: Vec<Machines>,
    /// The longest time that a job may ask for there.
    #[serde(default)]
    pub max_time: Option<Span>,
    /// The most machines that one job can have. Null for all of them.
    #[serde(default)]
    pub max_nodes: Option<u32>,
}

impl Cluster {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.machines.len() > limits::MACHINE_SIZES {
            refuse!(
                "a bridge offers at most {} sizes of machine; give it a partition",
                limits::MACHINE_SIZES
            );
        }
        Ok(())
    }

    /// The machines that have at least this much.
    pub fn fitting(&self, each: Resources, gpus: u32) -> impl Iterator<Item = &Machines> + Clone {
        let fits = move |it: &&Machines| it.cpus >= each.cpus && it.memory >= each.memory && it.gpus >= gpus;
        self.machines.iter().filter(|it| it.count > 0).filter(fits)
    }
}

impl std::fmt::Display for Machines {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} of {} and {}",
            counted(self.count, "machine"),
            counted(self.cpus, "core"),
            self.memory
        )?;
        if self.gpus > 0 { write!(f, " with {}", counted(self.gpus, "GPU")) } else { Ok(()) }
    }
}

/// A bridge as users see it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Bridge {
    #[serde(flatten)]
    pub cluster: Cluster,
    /// How long a request like the latest is expected to wait there. Null until one has.
    pub delay: Option<Span>,
    /// How many runs wait there.
    pub waiting: u64,
}

impl Bridge {
    /// The largest sizes, in words.
    pub fn machines(&self) -> String {
        const NAMED: usize = 3;
        let mut machines = self.cluster.machines.clone();
        machines.sort_unstable_by_key(|it| std::cmp::Reverse((it.cpus, it.memory, it.gpus)));
        let mut words: Vec<_> = machines.iter().take(NAMED).map(ToString::to_string).collect();
        words
            .extend((machines.len() > NAMED).then(|| counted((machines.len() - NAMED) as u64, "other size")));
        if words.is_empty() { "no machines".into() } else { words.join(", ") }
    }
}

impl std::fmt::Display for Bridge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Bridge to {}: {}. {} waiting",
            self.cluster.system.title(),
            self.machines(),
            self.waiting
        )?;
        self.delay.map_or(Ok(()), |delay| write!(f, ", delay about {}", delay.rounded()))?;
        f.write_str(".")
    }
}

/// How long one run waited behind a bridge. Its JSON is a stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waited {
    /// When the wait ended.
    pub at: Moment,
    /// Of the request, on the scheduler's scale.
    pub size: u8,
    pub span: Span,
    /// It was taken back, and would have waited longer.
    pub is_bound: bool,
}

/// Machines of one size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Machines {
    pub count: u32,
    pub cpus: u32,
    pub memory: Size,
    #[serde(default)]
    pub gpus: u32,
}

/// What a bridge asks the other system for, for one run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Forward {
    /// The job's name.
    pub name: String,
    /// As the user stated it.
    pub request: Request,
    /// For what was not stated: the learned amounts, with their margin. A run that outgrows one is run again with
    /// more, so both are null unless `may_requeue`.
    pub guessed_time: Option<Span>,
    pub guessed_memory: Option<Size>,
    /// How long it most likely takes.
    pub expected: Option<Span>,
    /// It may be cut off and run again.
    pub may_requeue: bool,
    /// How many more tasks of its job are free to start.
    pub followers: u64,
}

/// A run that waits in the other system's queue.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Queued {
    pub run: RunId,
    /// Of the job there that will run it, once there is one.
    pub id: Option<String>,
    /// In that system's words.
    pub reason: Option<String>,
}

/// What a run had too little of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Shortage {
    Time,
    Memory,
}
