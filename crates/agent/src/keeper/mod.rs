//! The keeper: a small process that parents one task at a time, and needs no agent to see it through.
//!
//! Its arguments are the spool, its id and perhaps a delegated cgroup. Its stdin is its listening socket, on
//! which the agent's first connection already waits. A root agent may tell it to be a [`Guest`], and it
//! then gives up root before it reads a word.
//!
//! If its stdin is a connection instead, it is *tethered*: when that closes, it kills its task and exits.

mod audience;
mod capture;
mod conduct;
mod feed;
mod gauge;
mod helper;
mod meter;
mod pace;
mod program;
mod redirect;
mod run;
mod sampler;
mod setting;
mod system;
mod task;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use dandori_model::Input;
use dandori_model::wire::{Assignment, Begun, Course, Steering};
use rustix::event::{PollFd, PollFlags, Timespec};

use self::meter::IoCounters;
use self::program::Job;
use self::run::Run;
pub use self::setting::SLURM_COMMANDS;
pub use self::system::signal_all;
use self::system::{ChildSignals, Spawner};
use crate::cgroup::{self, Cell};
use crate::channel::Channel;
use crate::guest::Guest;
use crate::journal::{self, Header, Journal, Record};
use crate::procfs::{self, Process};
use crate::protocol::{Command, Notice};
use crate::spool::{KeeperId, Spool};
use crate::{scratch, wall_clock};

/// In place of the spool: remove the folder that follows, which a dead keeper has left, and exit.
pub const SWEEP_ARGUMENT: &str = "sweep";

/// How often a result that exists in memory alone is offered to the spool again, while there is no agent.
const JOURNAL_RETRY: Duration = Duration::from_secs(1);

pub fn run() -> io::Result<()> {
    let (mut arguments, guest) = (std::env::args_os().skip(2), Guest::from_environment()?);
    let misuse = || io::Error::other("only an agent can start a keeper");
    let (first, second) = arguments.next().zip(arguments.next()).ok_or_else(misuse)?;
    if first == SWEEP_ARGUMENT {
        guest.map_or(Ok(()), |guest| guest.account.assume())?;
        scratch::sweep(second.as_ref());
        return Ok(());
    }
    let id = second.to_str().and_then(|id| id.parse().ok()).ok_or_else(misuse)?;
    Keeper::new(Spool::at(first.into()), id, arguments.next().map(PathBuf::from), guest)?.serve();
    Ok(())
}

/// What a keeper lends to each of its tasks.
struct Tools {
    id: KeeperId,
    spool: Spool,
    /// A guest's part of the spool, and its name. No path leads the account there, so `spool` goes through this.
    door: Option<(File, Spool)>,
    journal: Journal,
    spawner: Spawner,
    io: IoCounters,
    cell: Option<Cell>,
    agent: Option<Channel>,
}

impl Tools {
    fn is_guest(&self) -> bool {
        self.door.is_some()
    }

    fn complaint(&self, error: &io::Error) -> String {
        self.door.as_ref().map_or(&self.spool, |(_, named)| named).complaint(error)
    }

    /// Whether a later agent could still find this keeper.
    fn is_findable(&self) -> bool {
        match &self.door {
            Some((folder, _)) => folder.metadata().is_ok_and(|folder| folder.nlink() > 0),
            None => self.spool.socket(self.id).exists(),
        }
    }

    /// With no agent the notice is dropped: a new one is told all that matters when it connects.
    fn tell(&mut self, notice: &Notice) {
        if let Some(agent) = &mut self.agent {
            agent.send(notice);
        }
    }
}

struct Keeper {
    tools: Tools,
    /// `None` if it is tethered.
    listener: Option<UnixListener>,
    children: ChildSignals,
    job: Option<Rc<Job>>,
    run: Option<Run>,
}

/// What a wait was ended by.
#[derive(Default)]
struct Ready {
    child: bool,
    caller: bool,
    agent: bool,
    pipes: bool,
}

impl Keeper {
    fn new(
        mut spool: Spool,
        id: KeeperId,
        mut cgroup: Option<PathBuf>,
        guest: Option<Guest>,
    ) -> io::Result<Self> {
        let children = system::become_keeper()?;
        let socket = io::stdin().as_fd().try_clone_to_owned()?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        let (listener, agent) = match rustix::net::sockopt::socket_acceptconn(&socket)? {
            true => (Some(UnixListener::from(socket)), None),
            false => (None, Some(Channel::new(socket.into())?)),
        };
        // After the change of account, these files are root's.
        let (io, mut door) = (IoCounters::open(), None);
        if let Some(Guest { account, cgroup: wing }) = guest {
            let named = spool.of_account(account.uid);
            let folder = File::open(named.folder())?;
            spool = Spool::at(format!("/proc/self/fd/{}", folder.as_raw_fd()).into());
            door = Some((folder, named));
            let wing = wing.map(|wing| wing.as_path().to_owned());
            cgroup = wing.filter(|wing| cgroup::enter_wing(wing, &account).is_ok());
            account.assume()?;
            cgroup.as_deref().map(cgroup::furnish_wing);
        }
        let cell = cgroup.map(|base| Cell::new(base, id));
        let header = Header {
            version: journal::VERSION,
            boot: procfs::boot_id().unwrap_or_default(),
            keeper: Process::read(procfs::own_pid()).ok_or(io::ErrorKind::NotFound)?.id,
            cgroup: cell.as_ref().map(|cell| cell.path().to_owned().into()),
        };
        let journal = Journal::create(spool.journal(id), header);
        let tools = Tools { id, spool, door, journal, spawner: Spawner::new()?, io, cell, agent };
        Ok(Self { tools, listener, children, job: None, run: None })
    }

    fn serve(mut self) {
        self.accept();
        while self.is_needed() {
            let ready = self.wait();
            if ready.child {
                self.children.clear();
            }
            // The task goes first, so that an order cannot take the credit for an end that came before it.
            self.advance(ready.child, ready.pipes);
            if ready.agent {
                self.listen_to_agent();
            }
            if ready.caller {
                self.accept();
            }
        }
        // A guest cannot remove its socket, and its empty journal tells the next agent that nothing is missing.
        if self.tools.journal.ledger().runs.is_empty() && !self.tools.is_guest() {
            self.tools.spool.remove_keeper(self.tools.id);
        }
    }

    fn advance(&mut self, child_changed: bool, pipes_ready: bool) {
        let Some(run) = &mut self.run else { return };
        if let Some(outcome) = run.advance(&mut self.tools, child_changed, pipes_ready) {
            self.run = None;
            self.tools.journal.note(Record::Ended(outcome.clone()));
            self.tools.tell(&Notice::Ended(outcome));
        }
    }

    fn is_needed(&mut self) -> bool {
        let Tools { agent, journal, .. } = &mut self.tools;
        if agent.is_some() || self.run.is_some() {
            return true;
        }
        let holds_only_copy = !journal.ledger().runs.is_empty() && !journal.catch_up();
        holds_only_copy && self.tools.is_findable()
    }

    fn wait(&self) -> Ready {
        let patience = match (&self.run, &self.tools.agent) {
            (Some(run), _) => run.deadline().map(|at| at.saturating_duration_since(Instant::now())),
            (None, Some(_)) => None,
            (None, None) => Some(JOURNAL_RETRY),
        };
        let mut watched = Vec::with_capacity(6);
        watched.push(PollFd::new(&self.children, PollFlags::IN));
        watched.extend(self.listener.iter().map(|listener| PollFd::new(listener, PollFlags::IN)));
        let after_listener = watched.len();
        if let Some(agent) = &self.tools.agent {
            let room = if agent.is_backed_up() { PollFlags::OUT } else { PollFlags::empty() };
            watched.push(PollFd::new(agent, PollFlags::IN | room));
        }
        let first_pipe = watched.len();
        watched.extend(self.run.iter().flat_map(Run::pipes));
        let timeout = patience.and_then(|patience| Timespec::try_from(patience).ok());
        if rustix::event::poll(&mut watched, timeout.as_ref()).is_err() {
            return Ready::default();
        }
        let any = |some: &[PollFd]| some.iter().any(|one| !one.revents().is_empty());
        Ready {
            child: any(&watched[..1]),
            caller: any(&watched[1..after_listener]),
            agent: any(&watched[after_listener..first_pipe]),
            pipes: any(&watched[first_pipe..]),
        }
    }

    /// Dropping the old connection drops any order still unread on it. So once the new agent has the greeting,
    /// the journal shows every run that its predecessor can have begun here.
    fn accept(&mut self) {
        let Some(listener) = &self.listener else { return };
        let Ok(mut agent) = listener.accept().and_then(|(socket, _)| Channel::new(socket)) else {
            return;
        };
        agent.send(&Notice::Greeting);
        for outcome in self.tools.journal.ledger().runs.values().filter_map(|entry| entry.outcome.clone()) {
            agent.send(&Notice::Ended(outcome));
        }
        self.tools.agent = Some(agent);
        if let Some(run) = &mut self.run {
            run.repeat_news(&mut self.tools);
        }
    }

    fn listen_to_agent(&mut self) {
        let Some(agent) = &mut self.tools.agent else { return };
        agent.flush();
        match agent.receive() {
            Some(commands) => commands.into_iter().for_each(|command| self.obey(command)),
            None => {
                self.tools.agent = None;
                self.abandon_if_tethered();
            }
        }
    }

    /// A batch system that kills a job's process group misses its keepers, and gives their cores to another job.
    fn abandon_if_tethered(&mut self) {
        if let (None, Some(run)) = (&self.listener, &mut self.run) {
            run.steer(&mut self.tools, Steering { course: Course::Stop, ..Steering::default() });
            system::signal_all(&[libc::SIGKILL]);
            self.advance(false, false);
        }
    }

    fn obey(&mut self, command: Command) {
        let Self { tools, run: current, .. } = self;
        match (command, current) {
            (Command::Prepare { job, site, provision }, _) => {
                self.job = Some(Rc::new(Job::prepare(tools, job, &site, provision)));
            }
            (Command::Start { assignment, seal }, _) => {
                let run = assignment.run;
                if let Err(error) = self.start(assignment, seal) {
                    let problem = Some(self.tools.complaint(&error));
                    self.tools.tell(&Notice::Refused { run, problem });
                }
            }
            (Command::Steer { run, steering }, Some(it)) if it.id() == run => it.steer(tools, steering),
            (Command::Step { run, step }, Some(it)) if it.id() == run => it.order_step(step),
            (Command::Signal { run, signal }, Some(it)) if it.id() == run => it.signal(signal),
            (Command::Input { run, fetched }, Some(it)) if it.id() == run => it.offer_input(fetched),
            (
                Command::Steer { .. } | Command::Step { .. } | Command::Signal { .. } | Command::Input { .. },
                _,
            ) => {}
            (Command::Forget(runs), _) => tools.journal.note(Record::Forgotten(runs)),
        }
        self.advance(false, false);
    }

    /// An error means that the run has not begun.
    fn start(&mut self, assignment: Assignment, seal: Option<String>) -> io::Result<()> {
        let job = self.job.as_ref().filter(|job| job.id() == assignment.job && self.run.is_none());
        let job = job.ok_or_else(|| io::Error::other("the keeper is not ready for this run"))?;
        let begun = Begun { run: assignment.run, job: assignment.job, at: wall_clock() };
        self.tools.journal.begin(begun, job.launch().stdin == Input::Forwarded, seal)?;
        self.run = Some(Run::new(Rc::clone(job), assignment, begun));
        Ok(())
    }
}
