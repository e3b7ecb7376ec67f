//! Who is told when a job ends or a node is set aside, and what they are told.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::job::words;
use crate::{JobId, Moment, State, TaskCounts, Verdict};

/// Of one job, of one user, or of one list in the settings.
pub const RECEIVERS: usize = 10;
pub const RECEIVER_BYTES: usize = 2000;

words! {
    /// Which ends of jobs are told.
    NotifyOn {
        End = "end",
        /// A job that was cancelled has not failed.
        Failure = "failure",
        Never = "never",
    }
}

impl NotifyOn {
    pub fn covers(self, state: State) -> bool {
        self == Self::End || (self, state) == (Self::Failure, State::Failed)
    }
}

/// Who is told when a job ends.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Notify {
    /// E-mail addresses and webhook URLs. A job that names none takes its user's.
    pub to: Vec<String>,
    /// Null is `end`.
    pub on: Option<NotifyOn>,
}

/// A user's choice for all their jobs, and what the site lets them choose.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NotifyStatus {
    pub to: Vec<String>,
    pub on: NotifyOn,
    pub has_mail: bool,
    /// Empty if any will do.
    pub mail_domains: Vec<String>,
    /// A webhook must lie under one of these.
    pub allow_webhooks: Vec<String>,
    pub undelivered: Vec<Undelivered>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Undelivered {
    /// An address, or the host of a webhook.
    pub to: String,
    pub notices: u64,
    /// Why the last try failed.
    pub trouble: Option<String>,
}

/// Whom a test message is for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct NotifyTest {
    /// The caller's standing choice, if it is empty.
    pub to: Vec<String>,
    /// In place of those, all who are named under `[notify]`. For admins.
    pub site: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tested {
    /// An address, or the host of a webhook.
    pub to: String,
    /// Null if the message was taken.
    pub trouble: Option<String>,
}

/// As it is stored, and as a webhook gets it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// The same however often it is sent.
    pub id: String,
    pub at: Moment,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    JobEnded(JobEnd),
    NodeSetAside { node: String, cause: Ailment, reason: String },
    NodeBack { node: String },
    Test { user: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobEnd {
    pub job: JobId,
    pub name: Option<String>,
    pub user: String,
    pub state: State,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub tasks: TaskCounts,
    pub started: Option<Moment>,
}

words! {
    /// Why a node takes no work, though nobody wanted that.
    Ailment {
        Unhealthy = "unhealthy",
        Failing = "failing",
        Lost = "lost",
    }
}
