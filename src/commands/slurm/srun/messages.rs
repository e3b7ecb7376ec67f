//! What `srun` and the shepherd of its tasks on a node tell each other, in lines of JSON.
//!
//! The nodes may have different versions, so add only fields with a default. The end of the orders kills the tasks.

use std::io::{self, BufRead, Write};

use dandori_model::steps::Window;
use dandori_model::wire::Exit;
use dandori_model::{Blob, OsText, Stream};
use dandori_slurm::srun::pmi::Pairs;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub type Variables = Vec<(OsText, OsText)>;

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// The first.
    Start(Box<Part>),
    Input(Blob),
    EndOfInput,
    Signal(i32),
    Resize(Window),
    /// Every rank has reached the barrier, and had put these.
    Release(Pairs),
}

/// A step on one node.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub folder: OsText,
    /// With the node's own, they are all that its tasks have in common.
    pub variables: Variables,
    /// For the tasks that have none of their own.
    pub command: Vec<OsText>,
    pub tasks: Vec<Task>,
    pub appends: bool,
    pub is_unbuffered: bool,
    /// No other task's output can come between two parts of a line.
    pub is_alone: bool,
    /// Its one task starts the ranks, and passes signals on to them by itself.
    pub is_launcher: bool,
    pub world: Option<World>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub rank: u32,
    pub command: Option<Vec<OsText>>,
    pub variables: Variables,
    /// Which of the job's cores it is bound to, if any.
    pub cores: Vec<u32>,
    /// Which of the job's GPUs it sees, if not all.
    pub gpus: Vec<u32>,
    pub label: String,
    /// Stdin, stdout and stderr.
    pub streams: [Route; 3],
    pub terminal: Option<Window>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Route {
    #[default]
    Nowhere,
    Srun,
    /// On the node, from the step's folder.
    File(OsText),
}

/// For the ranks of an MPI program.
#[derive(Clone, Serialize, Deserialize)]
pub struct World {
    pub name: String,
    pub size: u32,
    pub mapping: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Output(Stream, Blob),
    /// One more piece of input has been taken by every task that wants any.
    Fed,
    /// `has_left` is set if it has told MPI that it needs the others no more.
    Ended {
        rank: u32,
        exit: Exit,
        has_left: bool,
    },
    Warning(String),
    /// The step cannot go on.
    Failed(String),
    /// A rank will wait for all the others.
    Joined,
    /// Every rank of the node has reached the barrier, and had put these.
    Barrier(Pairs),
    Abort {
        rank: u32,
        code: i32,
    },
}

pub fn write(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line).and_then(|()| to.flush())
}

/// Ends with the stream, or with what is no message.
pub fn read<T: DeserializeOwned>(from: impl BufRead) -> impl Iterator<Item = T> {
    from.split(b'\n').map_while(|line| serde_json::from_slice(&line.ok()?).ok())
}
