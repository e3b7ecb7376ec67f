//! `squeue`, `sacct`, `sinfo`, `sacctmgr` and `sshare`, and what `scontrol` shares with them. None prints a line of
//! a table until it has the whole answer, since tools take a job that is missing for one that has ended.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use dandori_client::{Client, Error};
use dandori_model::policy::Queue;
use dandori_model::slurm::listing::{Listing, ListingQuery};
use dandori_model::{OsText, Target};
use dandori_slurm::report::accounts::Accounts;
use dandori_slurm::report::sacct::Sacct;
use dandori_slurm::report::sinfo::Sinfo;
use dandori_slurm::report::squeue::Squeue;
use dandori_slurm::report::{MIN_JOB_AGE, Setting, Stop, UnixAccount};

use jiff::tz::TimeZone;

use super::Frame;
use crate::connection::{Connection, Patience, variable};
use crate::output::{note, print_bytes, say};

/// With the last pause, it gives up within the 10 seconds that Parsl allows a command.
const PATIENCE: Patience = Patience::For(Duration::from_secs(6));
/// How much is printed with one write.
const BUFFER_BYTES: usize = 64 << 10;
pub const NO_SUCH_JOB: &str = "slurm_load_jobs error: Invalid job id specified";

/// One call of one of the commands.
pub struct Call {
    pub frame: Frame,
    pub setting: Setting,
    /// Made when it is first needed.
    connection: OnceCell<Connection>,
}

impl Call {
    pub fn run(name: &'static str, run: impl FnOnce(&mut Self) -> Result<ExitCode>) -> ExitCode {
        let frame = Frame { name, misuse: 1, help: "" };
        let setting = Setting { now: SystemTime::now().into(), zone: TimeZone::system, variable, account };
        let outcome = run(&mut Self { frame, setting, connection: OnceCell::new() });
        frame.exit(outcome.or_else(|error| match error.downcast::<Stop>()? {
            Stop::Error(message) => bail!(message),
            Stop::Misuse(misuse) => Err(misuse.into()),
            Stop::Verbatim(lines) => {
                note!("{lines}");
                Ok(ExitCode::FAILURE)
            }
            Stop::Help(text) => say!("{text}").map(|()| ExitCode::SUCCESS),
            Stop::Version => frame.print_version().map(|()| ExitCode::SUCCESS),
        }))
    }

    pub fn warn(&self, warnings: &[String]) {
        warnings.iter().for_each(|warning| self.frame.warn(warning));
    }

    pub fn connection(&self) -> Result<&Connection> {
        if let Some(connection) = self.connection.get() {
            return Ok(connection);
        }
        let connection = Connection::open()?;
        Ok(self.connection.get_or_init(|| connection))
    }

    /// For a request that is safe to repeat.
    pub fn ask<T>(&self, request: impl FnMut(&Client) -> Result<T, Error>) -> Result<T> {
        Ok(self.connection()?.persist(PATIENCE, request)?)
    }

    /// All its pages.
    pub fn list(&self, mut query: ListingQuery) -> Result<Listing> {
        let mut whole = self.ask(|client| client.listing(&query))?;
        while let Some(next) = whole.next {
            query.from = Some(next);
            let mut page = self.ask(|client| client.listing(&query))?;
            if let Some((begun, rest)) = whole.jobs.last_mut().zip(page.jobs.first_mut())
                && begun.id == rest.id
            {
                begun.rows.append(&mut page.jobs.remove(0).rows);
            }
            whole.jobs.append(&mut page.jobs);
            whole.next = page.next;
        }
        if query.from.is_some() {
            whole.jobs.iter_mut().for_each(|job| job.fold_rows());
        }
        // One of this machine's users is known, and has just never had a job.
        whole.unknown_users.retain(|user| account(user).is_none());
        Ok(whole)
    }

    /// The jobs that Slurm's controller would still know.
    pub fn recent(&self, ids: Vec<Target>) -> ListingQuery {
        ListingQuery { ids, ended_since: Some(self.setting.now - MIN_JOB_AGE), ..ListingQuery::default() }
    }

    pub fn queues(&self) -> Result<Vec<Queue>> {
        Ok(self.ask(Client::queues)?.into_iter().map(|status| status.queue).collect())
    }

    /// Once, or for ever with this pause.
    fn repeat(&mut self, period: Option<Duration>, print: impl Fn(&Self) -> Result<()>) -> Result<ExitCode> {
        loop {
            print(self)?;
            let Some(period) = period else { return Ok(ExitCode::SUCCESS) };
            say!("")?;
            std::thread::sleep(period);
            self.setting.now = SystemTime::now().into();
        }
    }
}

pub fn print_lines(lines: impl IntoIterator<Item = String>) -> Result<()> {
    let mut text = String::new();
    for line in lines {
        text.extend([&*line, "\n"]);
        if text.len() >= BUFFER_BYTES {
            print_bytes(std::mem::take(&mut text).as_bytes())?;
        }
    }
    print_bytes(text.as_bytes())
}

/// A look-up may go over the network, and a listing may ask once for every row.
fn account(name: &str) -> Option<UnixAccount> {
    thread_local!(static KNOWN: RefCell<HashMap<String, Option<UnixAccount>>> = RefCell::default());
    let look_up = || {
        let user = uzers::get_user_by_name(name).or_else(|| uzers::get_user_by_uid(name.parse().ok()?))?;
        let (uid, gid) = (user.uid(), user.primary_group_id());
        let group =
            uzers::get_group_by_gid(gid).map_or(gid.to_string(), |it| it.name().to_string_lossy().into());
        let is_own = uid == uzers::get_current_uid();
        Some(UnixAccount { name: user.name().to_string_lossy().into(), uid, group, gid, is_own })
    };
    KNOWN.with_borrow_mut(|known| known.entry(name.into()).or_insert_with(look_up).clone())
}

pub fn squeue(words: Vec<OsText>) -> ExitCode {
    Call::run("squeue", |call| {
        let squeue = Squeue::read(words, &call.setting)?;
        call.warn(&squeue.warnings);
        if !squeue.nodes.is_empty() {
            let nodes = call.ask(Client::nodes)?;
            if let Some(name) = squeue.nodes.iter().find(|name| nodes.iter().all(|node| node.name != **name))
            {
                bail!("Invalid node name {name}");
            }
        }
        call.repeat(squeue.period, |call| {
            let query = squeue.query(&call.setting);
            let alone = if let [only] = query.ids[..] { Some(only.job) } else { None };
            let listing = call.list(query)?;
            if let Some(job) = alone.filter(|_| listing.jobs.is_empty())
                && call.ask(|client| client.listing(&call.recent(vec![job.into()])))?.jobs.is_empty()
            {
                bail!(Stop::Verbatim(NO_SUCH_JOB.into()));
            }
            listing
                .unknown_users
                .iter()
                .for_each(|user| call.frame.error(format_args!("Invalid user: {user}\n")));
            print_lines(squeue.lines(&listing.jobs, &call.setting))
        })
    })
}

pub fn sacct(words: Vec<OsText>) -> ExitCode {
    Call::run("sacct", |call| {
        let sacct = Sacct::read(words, &call.setting)?;
        call.warn(&sacct.warnings);
        let mut listing = call.list(sacct.query.clone())?;
        if let Some(user) = listing.unknown_users.first() {
            bail!("Invalid user id: {user}");
        }
        sacct.narrow(&mut listing.jobs, &call.setting);
        print_lines(sacct.lines(&listing.jobs, &call.setting)).map(|()| ExitCode::SUCCESS)
    })
}

pub fn sinfo(words: Vec<OsText>) -> ExitCode {
    Call::run("sinfo", |call| {
        let sinfo = Sinfo::read(words, &call.setting)?;
        call.warn(&sinfo.warnings);
        call.repeat(sinfo.period, |call| {
            print_lines(sinfo.lines(&call.queues()?, &call.ask(Client::nodes)?, &call.setting)?)
        })
    })
}

pub fn sacctmgr(words: Vec<OsText>) -> ExitCode {
    Call::run("sacctmgr", |call| accounts(call, &Accounts::of_sacctmgr(words)?))
}

pub fn sshare(words: Vec<OsText>) -> ExitCode {
    Call::run("sshare", |call| accounts(call, &Accounts::of_sshare(words)?))
}

fn accounts(call: &Call, accounts: &Accounts) -> Result<ExitCode> {
    call.warn(&accounts.warnings);
    let projects: Vec<_> = call.ask(Client::projects)?.into_iter().map(|status| status.project).collect();
    let (caller, shares) = (call.ask(Client::status)?.user, call.ask(Client::shares)?);
    print_lines(accounts.lines(&caller, &projects, &shares, &call.setting)).map(|()| ExitCode::SUCCESS)
}
