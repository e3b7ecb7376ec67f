//! What a job waits for of another.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{JobId, State, Target};

/// By default, the other job must succeed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Dependency {
    pub job: JobId,
    /// One task of an array, and not all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<u32>,
    /// Any end will do, and not only success.
    #[serde(default)]
    pub any: bool,
    /// If set, `any` does not count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Until>,
    /// Of all that have this set, one is enough. Those that no longer matter are dropped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub or: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    /// All its tasks have started, or ended.
    Started,
    /// It has failed, or was cancelled.
    Failed,
    /// It has ended, and so has every earlier job of the waiting one's user and name.
    Alone,
}

impl Dependency {
    /// On success.
    pub fn on(Target { job, task }: Target) -> Self {
        Self { job, task, ..Self::default() }
    }

    pub fn target(self) -> Target {
        Target { job: self.job, task: self.task }
    }

    /// Only such a wait can be planned for.
    pub fn is_on_end_of_job(self) -> bool {
        self.task.is_none() && !self.or && self.until != Some(Until::Started)
    }

    /// Whether it is met when the other ends so.
    pub fn accepts(self, end: State) -> bool {
        match self.until {
            None => self.any || end == State::Succeeded,
            Some(Until::Failed) => end != State::Succeeded,
            Some(Until::Started | Until::Alone) => true,
        }
    }
}
