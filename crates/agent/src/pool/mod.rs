//! The agent's keepers: starting them, handing them runs, and clearing up after one that dies.

mod burial;
mod hire;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, Instant};

use dandori_model::wire::{Begun, Course, Ending, Lack, Steering};
use dandori_model::{JobId, RunId, Size, limits};
use rustix::event::{PollFd, PollFlags};

pub use self::hire::Unbegun;
use crate::account::{Account, Accounts};
use crate::cgroup::Delegation;
use crate::channel::Channel;
use crate::guest::{self, Guest};
use crate::inbox::Post;
use crate::journal::Ledger;
use crate::key::Key;
use crate::protocol::{Command, Notice, Outcome, Site};
use crate::recovery::Survivor;
use crate::scratch::Scratch;
use crate::spool::{KeeperId, Spool};

/// How long a keeper waits for another task before it is let go.
const IDLE: Duration = Duration::from_secs(30);

/// What the node has for its keepers.
pub struct Premises {
    pub spool: Spool,
    pub site: Site,
    pub key: Key,
    pub accounts: Accounts,
    pub scratch: Scratch,
    pub shared_folders: Vec<PathBuf>,
    /// The keepers, and their tasks, end with the agent. They have no socket in the spool, and make no cgroup.
    pub is_tethered: bool,
}

pub struct Pool {
    spool: Spool,
    site: Site,
    key: Key,
    accounts: Accounts,
    scratch: Scratch,
    shared_folders: Vec<PathBuf>,
    is_tethered: bool,
    /// As in `Provision`.
    pub defers_to_slurm: bool,
    pub cache_size: Option<Size>,
    /// Of each user's conda environments.
    pub image_size: Option<Size>,
    post: Post,
    delegation: Option<Delegation>,
    keepers: BTreeMap<KeeperId, Keeper>,
    /// Whose journal holds each run that is not forgotten yet.
    holders: HashMap<RunId, KeeperId>,
}

struct Keeper {
    /// `None` once it has gone, while its journal is still needed.
    channel: Option<Channel>,
    /// `None` if an earlier agent started it.
    child: Option<Child>,
    /// `None` if it runs as the agent does.
    guest: Option<Guest>,
    has_greeted: bool,
    prepared: Option<JobId>,
    running: Option<Begun>,
    /// How many runs its journal holds.
    holds: usize,
    idle_since: Instant,
}

impl Keeper {
    fn new(mut channel: Option<Channel>, child: Option<Child>, guest: Option<Guest>) -> Self {
        channel.iter_mut().filter(|_| guest.is_some()).for_each(Channel::distrust);
        let (has_greeted, idle_since) = (child.is_none(), Instant::now());
        Self { channel, child, guest, has_greeted, prepared: None, running: None, holds: 0, idle_since }
    }

    fn account(&self) -> Option<&Account> {
        self.guest.as_ref().map(|guest| &guest.account)
    }

    fn tell(&mut self, command: &Command) {
        if let Some(channel) = &mut self.channel {
            channel.send(command);
        }
    }

    /// The last one stays, so that a lone job does not wait for a keeper to start.
    fn retires_at(&self, keepers: usize) -> Option<Instant> {
        (self.holds == 0 && keepers > 1).then_some(self.idle_since + IDLE)
    }
}

impl Pool {
    pub fn new(
        Premises { spool, site, key, accounts, scratch, shared_folders, is_tethered }: Premises,
        post: Post,
    ) -> Self {
        let delegation = if is_tethered { None } else { Delegation::claim() };
        let (keepers, holders) = (BTreeMap::new(), HashMap::new());
        Self {
            spool,
            site,
            key,
            accounts,
            scratch,
            shared_folders,
            is_tethered,
            defers_to_slurm: false,
            cache_size: None,
            image_size: None,
            post,
            delegation,
            keepers,
            holders,
        }
    }

    /// For an agent that has no successor. What a keeper still has there stays.
    pub fn vacate_scratch(&self) {
        let folder = self.scratch.find(self.accounts.own().uid);
        folder.iter().flat_map(|it| it.ancestors().take(2)).for_each(|it| _ = std::fs::remove_dir(it));
    }

    fn spool_of(&self, id: KeeperId) -> Spool {
        let account = self.keepers.get(&id).and_then(Keeper::account);
        account.map_or_else(|| self.spool.clone(), |account| self.spool.of_account(account.uid))
    }

    /// The part of the spool that has the run's files, until it is forgotten.
    pub fn spool_of_run(&self, run: RunId) -> Spool {
        self.holders.get(&run).map_or_else(|| self.spool.clone(), |&id| self.spool_of(id))
    }

    /// Takes over a keeper of an earlier agent, and returns what there is to know of it.
    pub fn adopt(&mut self, Survivor { id, channel, notices, ledger, guest }: Survivor) -> Vec<Notice> {
        let is_gone = channel.is_none();
        let mut keeper = Keeper::new(channel, None, guest);
        let mut ends = Vec::new();
        for (&run, entry) in ledger.iter().flat_map(|ledger| &ledger.runs) {
            self.holders.insert(run, id);
            keeper.holds += 1;
            ends.extend(entry.outcome.clone().map(Notice::Ended));
        }
        keeper.running = ledger.as_ref().and_then(Ledger::unfinished).map(|entry| entry.begun);
        self.keepers.insert(id, keeper);
        ends.extend(notices);
        ends.extend(is_gone.then(|| self.bury(id)).flatten());
        self.note(id, ends)
    }

    pub fn steer(&mut self, run: RunId, steering: Steering) {
        self.tell(run, &Command::Steer { run, steering });
        // An account can stop its own keeper, if only by stopping all its processes.
        if steering.course == Course::Stop
            && let Some(&id) = self.holders.get(&run)
            && let Some(account) = self.keepers.get(&id).and_then(Keeper::account)
            && let Some(ledger) = self.ledger(id)
        {
            ledger.header.keeper.signal_for(account.uid, libc::SIGCONT);
        }
    }

    /// Sends a command to the keeper that has this run.
    pub fn tell(&mut self, run: RunId, command: &Command) {
        if let Some(keeper) = self.holders.get(&run).and_then(|id| self.keepers.get_mut(id)) {
            keeper.tell(command);
        }
    }

    pub fn forget(&mut self, runs: Vec<RunId>) {
        let mut by_keeper: HashMap<KeeperId, Vec<RunId>> = HashMap::new();
        for run in runs {
            if let Some(id) = self.holders.remove(&run) {
                by_keeper.entry(id).or_default().push(run);
            }
        }
        for (id, runs) in by_keeper {
            if let Some(keeper) = self.keepers.get_mut(&id) {
                keeper.holds -= runs.len();
                keeper.tell(&Command::Forget(runs));
            }
            self.drop_if_spent(id);
        }
    }

    pub fn watched(&self) -> impl Iterator<Item = (KeeperId, PollFd<'_>)> {
        self.keepers.iter().filter_map(|(&id, keeper)| {
            let channel = keeper.channel.as_ref()?;
            let room = if channel.is_backed_up() { PollFlags::OUT } else { PollFlags::empty() };
            Some((id, PollFd::new(channel, PollFlags::IN | room)))
        })
    }

    /// Call it when the keeper's socket is ready. A keeper's death comes as the news of its run.
    pub fn hear(&mut self, id: KeeperId) -> Vec<Notice> {
        let Some(channel) = self.keepers.get_mut(&id).and_then(|it| it.channel.as_mut()) else {
            return Vec::new();
        };
        channel.flush();
        let notices = channel.receive().unwrap_or_else(|| self.bury(id).into_iter().collect());
        self.note(id, notices)
    }

    /// What can be believed of a notice.
    fn vet(&mut self, id: KeeperId, mut notice: Notice) -> Option<Notice> {
        let keeper = self.keepers.get_mut(&id)?;
        keeper.has_greeted |= matches!(notice, Notice::Greeting);
        if keeper.guest.is_none() {
            return Some(notice);
        }
        let run = notice.run()?;
        if self.holders.get(&run) != Some(&id) {
            return None;
        }
        if let Notice::Refused { problem, .. } = &mut notice {
            let begun = keeper.running.filter(|begun| begun.run == run)?;
            // One account's want of room, as under a quota, is no reason to turn the others away.
            if let Some(problem) = problem.take() {
                notice =
                    Notice::Ended(Outcome::unstarted(begun, Ending::Unfit { lack: Lack::Account, problem }));
            }
        }
        match &mut notice {
            Notice::Ended(outcome) => guest::bound(outcome),
            Notice::Memory(gauge, _) => gauge.used = gauge.used.min(limits::MEMORY),
            Notice::Fed { length, .. } => *length = (*length).min(limits::INPUT.0),
            _ => {}
        }
        Some(notice)
    }

    fn note(&mut self, id: KeeperId, notices: Vec<Notice>) -> Vec<Notice> {
        let notices: Vec<_> = notices.into_iter().filter_map(|notice| self.vet(id, notice)).collect();
        for notice in &notices {
            let run = match notice {
                Notice::Ended(outcome) => outcome.ended.run,
                Notice::Refused { run, .. } => *run,
                _ => continue,
            };
            let Some(keeper) = self.keepers.get_mut(&id) else { break };
            // A journal that could not be read may have held runs that nobody has heard of.
            keeper.holds += usize::from(self.holders.insert(run, id).is_none());
            if keeper.running.take_if(|running| running.run == run).is_some() {
                keeper.idle_since = Instant::now();
            }
            if matches!(notice, Notice::Refused { .. }) {
                self.forget(vec![run]);
            }
        }
        self.drop_if_spent(id);
        notices
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.keepers.values().filter_map(|keeper| keeper.retires_at(self.keepers.len())).min()
    }

    pub fn retire_idle(&mut self, now: Instant) {
        while let Some((&id, _)) =
            self.keepers.iter().find(|(_, it)| it.retires_at(self.keepers.len()).is_some_and(|at| at <= now))
        {
            self.retire(id);
        }
    }
}
