//! Keepers for an agent that has no server and no successor, such as the one in a job of another batch system.
//! They run everything as this process's account, and end with this process.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use dandori_model::wire::{Assignment, Begun, Ending, JobLaunch};
use dandori_model::{JobId, RunId};
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::account::Accounts;
pub use crate::hardware::cpus;
use crate::inbox::{self, Event, Inbox};
use crate::journal::Ledger;
use crate::key::Key;
use crate::pool::{Pool, Premises, Unbegun};
use crate::protocol::{Command, Notice, Outcome, Site};
pub use crate::remains::lost;
use crate::scratch::Scratch;
use crate::spool::Spool;
use crate::wall_clock;

pub struct Crew {
    pool: Pool,
    inbox: Inbox,
}

impl Crew {
    /// The spool exists, and may be on a network file system.
    pub fn new(
        spool: Spool,
        site: Site,
        shared_folders: Vec<PathBuf>,
        defers_to_slurm: bool,
    ) -> io::Result<Self> {
        let ((inbox, post), key) = (inbox::open()?, Key::fleeting());
        let (accounts, scratch) = (Accounts::all_as_own(), Scratch::new(None, key.clone())?);
        let premises = Premises { spool, site, key, accounts, scratch, shared_folders, is_tethered: true };
        let mut pool = Pool::new(premises, post);
        pool.defers_to_slurm = defers_to_slurm;
        Ok(Self { pool, inbox })
    }

    /// The job's next run comes with another launch than its last.
    pub fn unprepare(&mut self, job: JobId) {
        self.pool.unprepare(job);
    }

    /// Returns the run's fate if no keeper has taken it.
    pub fn start(&mut self, launch: &Arc<JobLaunch>, assignment: Assignment) -> Option<Notice> {
        let begun = Begun { run: assignment.run, job: assignment.job, at: wall_clock() };
        match self.pool.prepare(launch, &assignment) {
            Ok((keeper, _)) => {
                self.pool.start(keeper, assignment);
                None
            }
            Err(Unbegun::Trouble(problem)) => {
                Some(Notice::Refused { run: begun.run, problem: Some(problem) })
            }
            Err(Unbegun::Unfit(lack, problem)) => {
                Some(Notice::Ended(Outcome::unstarted(begun, Ending::Unfit { lack, problem })))
            }
        }
    }

    pub fn tell(&mut self, run: RunId, command: &Command) {
        self.pool.tell(run, command);
    }

    pub fn forget(&mut self, runs: Vec<RunId>) {
        self.pool.forget(runs);
    }

    /// Returns when a keeper has something to say, one of `others` can be read, or the deadline has come.
    pub fn wait(&mut self, others: &[BorrowedFd], deadline: Instant) -> Vec<Notice> {
        self.pool.retire_idle(Instant::now());
        let deadline = self.pool.deadline().map_or(deadline, |own| own.min(deadline));
        let patience = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
        let (ids, mut watched): (Vec<_>, Vec<_>) = self.pool.watched().unzip();
        watched.extend(others.iter().map(|other| PollFd::new(other, PollFlags::IN)));
        watched.push(PollFd::new(&self.inbox, PollFlags::IN));
        rustix::event::poll(&mut watched, patience.as_ref()).ok();
        let is_ready = |watched: &PollFd| !watched.revents().is_empty();
        let events = if watched.last().is_some_and(is_ready) { self.inbox.take() } else { Vec::new() };
        let ready = Vec::from_iter(ids.into_iter().zip(&watched).filter(|it| is_ready(it.1)).map(|it| it.0));
        let cleared = events.into_iter().filter_map(|event| match event {
            Event::Cleared(outcome) => Some(Notice::Ended(outcome)),
            _ => None,
        });
        ready.into_iter().flat_map(|id| self.pool.hear(id)).chain(cleared).collect()
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.pool.vacate_scratch();
    }
}

/// The results that are in the journals of a crew that has gone.
pub fn last_words(spool: &Spool) -> BTreeMap<RunId, Box<Outcome>> {
    let keepers = spool.contents().unwrap_or_default().keepers;
    let ledgers = keepers.into_iter().flat_map(|id| spool.open(&spool.journal(id)).and_then(Ledger::read));
    ledgers.flat_map(|ledger| ledger.runs).filter_map(|(run, entry)| Some((run, entry.outcome?))).collect()
}
