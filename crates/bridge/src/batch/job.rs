//! One job in the other system, as the bridge follows it.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use dandori_batch::Id;
use dandori_model::wire::Assignment;
use dandori_model::{JobId, Moment, RunId};

use super::clock::Clock;
use super::needs;
use super::pilots::PilotId;
use crate::allocation::folder::Folder;
use crate::allocation::lines::{Reader, Writer};
use crate::allocation::messages::{Charter, Order};
use crate::allocation::watch::{Mark, Pace, Watch};
use crate::outlet::Run;

/// An agent keeps no more.
const LAUNCHES: usize = 32;

/// Of its folder, and the end of its tag.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    /// Pilots come first in every queue.
    Pilot(PilotId),
    Single(RunId),
}

impl Name {
    pub fn parse(text: &str) -> Option<Self> {
        match text.split_at_checked(1)? {
            ("p", id) => u64::from_str_radix(id, 16).ok().map(Self::Pilot),
            ("r", run) => run.parse().ok().map(|run| Self::Single(RunId(run))),
            _ => None,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pilot(id) => write!(f, "p{id:x}"),
            Self::Single(run) => write!(f, "r{run}"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Its agent has not been heard from.
    Waiting,
    Running,
    /// Its agent had notice, and only the system can say why.
    Interrupted,
    /// It can do nothing more, and is to be cancelled.
    Dismissed,
    /// Its folder goes when its runs are forgotten.
    Over,
}

pub struct Job {
    pub folder: Folder,
    pub charter: Charter,
    /// `None` until the system or the agent has told it.
    pub id: Option<Id>,
    pub stage: Stage,
    /// A clerk is submitting or cancelling it.
    pub is_with_clerk: bool,
    /// Why it waits.
    pub reason: Option<String>,
    /// Given to it, and not forgotten.
    pub runs: BTreeSet<RunId>,
    pub orders: Writer,
    launches: HashSet<JobId>,
    pub reports: Reader,
    pub mark: Option<Mark>,
    pub pace: Pace,
    pub clock: Clock,
    /// When it last gave a sign of life, by the steady clock and by the wall clock.
    pub heard: (Instant, Moment),
    /// Since when, and how often in a row, the system has said that it has no such job.
    pub denials: Option<(Instant, u32)>,
}

impl Job {
    pub fn new(now: Instant, folder: Folder, charter: Charter, orders: Writer, watch: &Watch) -> Self {
        Self {
            id: None,
            stage: Stage::Waiting,
            is_with_clerk: false,
            reason: None,
            runs: BTreeSet::new(),
            orders,
            launches: HashSet::new(),
            reports: Reader::new(folder.reports()),
            mark: watch.add(&folder.reports()),
            pace: Pace::new(now),
            clock: Clock::new(charter.made),
            heard: (now, charter.made),
            denials: None,
            folder,
            charter,
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.stage, Stage::Waiting | Stage::Running | Stage::Interrupted)
    }

    pub fn learn_id(&mut self, id: Id) {
        if self.id.as_ref().is_none_or(|known| known.number() != id.number()) {
            self.folder.note_id(&id);
            self.id = Some(id);
        }
    }

    pub fn give(&mut self, now: Instant, Run { launch, assignment, staged_in }: &Run) {
        if !self.launches.contains(&launch.job) {
            if self.launches.len() >= LAUNCHES {
                self.launches.clear();
                self.orders.push(&Order::Clear);
            }
            self.launches.insert(launch.job);
            self.orders.push(&Order::Launch(Arc::clone(launch)));
        }
        self.runs.insert(assignment.run);
        let assignment =
            Assignment { steering: needs::enforced(assignment), forward: None, ..assignment.clone() };
        self.order(now, &Order::Start { assignment, staged_in: staged_in.clone().map(Into::into) });
    }

    pub fn order(&mut self, now: Instant, order: &Order) {
        self.orders.push(order);
        self.pace.quicken(now);
    }
}
