//! Jobs as `squeue`, `sacct` and `scontrol` list them: with a row for each task.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Batch;
use crate::{
    Blob, Cause, Dependency, IndexSet, Input, JobId, Moment, OsText, Output, Placement, Request, Span, State,
};
use crate::{Target, Usage, Wait};

/// The most rows in a page, and the most jobs that are looked at for one.
pub const PAGE_ROWS: u32 = 2000;
/// Of each list in a query, but for its ids.
pub const MOST_NAMES: usize = 10_000;

/// The tasks that meet every condition given. An empty list is no condition.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListingQuery {
    /// A task may be named by its `SLURM_JOB_ID` too.
    #[serde(deserialize_with = "crate::bounded::targets")]
    pub ids: Vec<Target>,
    pub users: BTreeSet<String>,
    /// Adds the caller to `users`.
    pub mine: bool,
    pub names: BTreeSet<String>,
    pub queues: BTreeSet<String>,
    pub projects: BTreeSet<String>,
    pub states: BTreeSet<State>,
    /// Without it, no task that has ended is listed.
    pub ended_since: Option<Moment>,
    pub submitted_by: Option<Moment>,
    pub wants: BTreeSet<Extra>,
    /// The `next` of the page before.
    pub from: Option<Target>,
}

/// What is worked out only for those who ask.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Extra {
    Reasons,
    ExpectedStarts,
    Details,
    /// With `details`, for a query that names one id.
    Script,
    /// With `ended_since`, a row for each attempt that was followed by another.
    EarlierAttempts,
}

/// An array may go on in the next page. Each task is in one page only, whatever happens between them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Listing {
    pub jobs: Vec<ListedJob>,
    pub next: Option<Target>,
    /// Those of `users` that there are not, if no job was found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_users: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ListedJob {
    pub id: JobId,
    /// Empty for another's job whose name was not chosen.
    pub name: String,
    pub user: String,
    pub request: Request,
    #[serde(skip_serializing_if = "Placement::is_plain")]
    pub placement: Placement,
    pub priority: i32,
    pub submitted: Moment,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub begin: Option<Moment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_running: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<ListedDetails>>,
    pub rows: Vec<ListedRow>,
}

/// One attempt of a task, or all the tasks that have never started and are in one state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ListedRow {
    /// Null outside an array.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub tasks: Option<IndexSet>,
    pub state: State,
    /// It is being stopped, and its processes have yet to end.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_stopping: bool,
    /// The task was queued again after this attempt.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_earlier: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Wait>,
    /// How many attempts came before.
    pub restarts: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    /// While it waits, the expected start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Moment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Moment>,
    /// How long it has run, less any time suspended.
    pub seconds: Span,
    /// On each node, while it runs with whole nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpus: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// Of another's job, only `indices` and the counts in `batch` are set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ListedDetails {
    /// Of an array whose tasks have ids of their own.
    #[schema(value_type = Option<String>)]
    pub indices: Option<IndexSet>,
    pub batch: Option<Box<Batch>>,
    /// The Unix account.
    pub account: Option<String>,
    pub comment: Option<String>,
    pub folder: Option<OsText>,
    /// Its words, with spaces between them. A very long one is cut.
    pub command: Option<String>,
    pub script: Option<Blob>,
    pub stdin: Input,
    pub stdout: Output,
    pub stderr: Output,
    pub after: Vec<Dependency>,
    pub no_requeue: bool,
}

impl ListedRow {
    /// Of tasks that have not run.
    pub fn bare(tasks: Option<IndexSet>, state: State) -> Self {
        Self {
            tasks,
            state,
            is_stopping: false,
            is_earlier: false,
            waiting: None,
            restarts: 0,
            nodes: Vec::new(),
            started: None,
            ended: None,
            seconds: Span::ZERO,
            cpus: None,
            cause: None,
            exit_code: None,
            signal: None,
            usage: None,
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.state.is_waiting()
    }

    pub fn has_run(&self) -> bool {
        !self.nodes.is_empty()
    }
}

impl ListedJob {
    /// Makes one row of all the tasks of a state that have never started, and puts such rows last.
    pub fn fold_rows(&mut self) {
        if self.rows.len() < 2 {
            return;
        }
        let mut alike: BTreeMap<_, Vec<ListedRow>> = BTreeMap::new();
        for row in self.rows.extract_if(.., |row| !row.has_run() && row.restarts == 0) {
            alike.entry(row.state).or_default().push(row);
        }
        for mut rows in alike.into_values() {
            let tasks = IndexSet::joined(rows.iter_mut().filter_map(|row| row.tasks.take()));
            self.rows.push(ListedRow { tasks: Some(tasks), ..rows.swap_remove(0) });
        }
    }
}
