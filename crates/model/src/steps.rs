//! Further commands inside a running job, and their streams.
//!
//! A step has two ends: the *caller*, who wants the command run, and the *worker*, a process of the job that runs
//! it. Both dial the server. Each sends [`Frame`]s in parcels that are numbered from 0, and repeats a parcel
//! unchanged until the other end asks for the next. So all that must not be lost is at the ends, and the server
//! knows of a step only while it holds a request about it.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::wire::Exit;
use crate::{Blob, Invalid, JobId, OsText, RunId, Size, Span, StepId, Stream, Target, refuse};

/// The steps of one job that may be open on one node.
pub const STEPS_ON_A_NODE: u32 = 512;
/// The arguments and variables of one step.
pub const COMMAND: Size = Size::mib(1);
/// An end stops adding to a parcel when it weighs this much.
pub const PARCEL: Size = Size::kib(256);
/// A parcel as JSON.
pub const PARCEL_BODY: Size = Size::mib(4);
/// How far an end may send data ahead of its reader.
pub const AHEAD: Size = Size::mib(1);
/// The step that is the program of a job with a terminal. Its worker needs no order.
pub const TERMINAL: StepId = StepId(0);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VenueQuery {
    /// By default the one whose token this is.
    pub job: Option<Target>,
    /// Wait a while for it to start, and answer null if it has not.
    pub wait: bool,
}

/// Where a job's steps can run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Venue {
    pub job: JobId,
    pub run: RunId,
    pub nodes: Vec<String>,
}

/// One end of one step.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct End {
    /// The caller draws it at random.
    pub step: StepId,
    /// Null for the worker, whose token says where it is.
    pub to: Option<Destination>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Destination {
    pub run: RunId,
    /// Which of the venue's nodes, from 0.
    pub place: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = StepParcel)]
pub struct Parcel {
    pub from: End,
    pub number: u64,
    pub frames: Vec<Frame>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = StepReceipt)]
pub struct Receipt {
    /// If the other end does not have the parcel yet, send it again.
    pub is_delivered: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Collection {
    pub by: End,
    /// The parcel that is wanted. All before it have arrived.
    pub number: u64,
    /// Unset, it only says what has arrived.
    pub wait: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = StepCollected)]
pub enum Collected {
    Frames(Vec<Frame>),
    Nothing,
    /// The other end made no request for this `span`. It is gone for good when such answers in a row add up to
    /// `patience`, so the time that the server was away counts against nobody.
    Absent {
        span: Span,
        patience: Span,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Frame {
    /// The caller's first.
    Start(Start),
    Input(Blob),
    EndOfInput,
    /// By Linux's numbers.
    Signal(i32),
    Resize(Window),
    /// The caller's last, if it leaves early.
    HangUp,
    /// The worker's first.
    Started,
    Output(Stream, Blob),
    /// The worker's last.
    Ended(Exit),
    /// This many more bytes of data have been read, so as many more may be sent.
    Room(u64),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Start {
    /// Run with no shell. Empty for [`TERMINAL`].
    pub command: Vec<OsText>,
    /// Names and values, beside those of the job.
    pub variables: Vec<(OsText, OsText)>,
    /// Set for a command that is to have a terminal.
    pub window: Option<Window>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Window {
    pub rows: u16,
    pub columns: u16,
}

impl Frame {
    /// The bytes that count towards [`AHEAD`].
    pub fn data(&self) -> usize {
        match self {
            Self::Input(bytes) | Self::Output(_, bytes) => bytes.0.len(),
            _ => 0,
        }
    }

    /// About what it takes in memory.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + if let Self::Start(start) = self { start.weight() } else { self.data() }
    }

    pub fn is_last(&self) -> bool {
        matches!(self, Self::HangUp | Self::Ended(_))
    }
}

impl Start {
    fn words(&self) -> impl Iterator<Item = &OsText> {
        self.command.iter().chain(self.variables.iter().flat_map(|(name, value)| [name, value]))
    }

    fn weight(&self) -> usize {
        self.words().map(|word| word.0.len() + 1).sum()
    }

    pub fn check(&self) -> Result<(), Invalid> {
        if self.weight() > COMMAND.as_usize() {
            refuse!("the command of a step is longer than the limit of {COMMAND}; put it in a script");
        }
        if self.words().any(|word| word.0.contains(&0)) {
            refuse!("the command of a step holds a NUL byte, which no program can be given");
        }
        Ok(())
    }
}
