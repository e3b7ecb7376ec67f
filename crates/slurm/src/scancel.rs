//! What `scancel` is asked to do, and to which jobs.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::api::Action;
use dandori_model::slurm::listing::{Extra, ListedJob, ListedRow, ListingQuery};
use dandori_model::slurm::{Audience, hosts, signal_number};
use dandori_model::{IndexSet, JobId, OsText, State, Target, limits};

use crate::Fault;
use crate::getopt::Takes::{Nothing, Value};
use crate::getopt::{Given, Known, Line};
use crate::job::table::known;
use crate::values::{indices, number};

const KILL: i32 = 9;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Opt {
    Account,
    Batch,
    Clusters,
    Full,
    Interactive,
    Me,
    Name,
    NodeList,
    Partition,
    Qos,
    Quiet,
    Reservation,
    Signal,
    State,
    User,
    Verbose,
    /// It asks for what dandori does anyway.
    Always,
    Impossible(&'static str),
}

#[rustfmt::skip]
pub const OPTIONS: &[Known<Opt>] = &[
    known("account", Some('A'), Value, Opt::Account),
    known("batch", Some('b'), Nothing, Opt::Batch),
    known("cluster", None, Value, Opt::Clusters),
    known("clusters", Some('M'), Value, Opt::Clusters),
    known("cron", Some('c'), Nothing, Opt::Impossible("there are no jobs of scrontab")),
    known("ctld", None, Nothing, Opt::Always),
    known("full", Some('f'), Nothing, Opt::Full),
    known("hurry", Some('H'), Nothing, Opt::Always),
    known("interactive", Some('i'), Nothing, Opt::Interactive),
    known("jobname", None, Value, Opt::Name),
    known("me", None, Nothing, Opt::Me),
    known("name", Some('n'), Value, Opt::Name),
    known("nodelist", Some('w'), Value, Opt::NodeList),
    known("partition", Some('p'), Value, Opt::Partition),
    known("qos", Some('q'), Value, Opt::Qos),
    known("quiet", Some('Q'), Nothing, Opt::Quiet),
    known("reservation", Some('R'), Value, Opt::Reservation),
    known("sibling", None, Value, Opt::Impossible("there is no federation")),
    known("signal", Some('s'), Value, Opt::Signal),
    known("state", Some('t'), Value, Opt::State),
    known("user", Some('u'), Value, Opt::User),
    known("verbose", Some('v'), Nothing, Opt::Verbose),
    known("wckey", None, Value, Opt::Impossible("jobs keep no wckey; choose them by --name")),
];

/// The options that have a variable, `SCANCEL_` and their name in capitals.
const NAMESAKES: [&str; 11] = [
    "account",
    "batch",
    "full",
    "interactive",
    "name",
    "partition",
    "qos",
    "state",
    "user",
    "verbose",
    "wckey",
];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Asked {
    pub ids: Vec<Target>,
    pub filter: Filter,
    pub signal: Option<i32>,
    pub to_shell: bool,
    pub to_all: bool,
    pub clusters: String,
    pub is_interactive: bool,
    pub is_quiet: bool,
    pub is_verbose: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Filter {
    pub mine: bool,
    pub user: Option<String>,
    pub name: Option<String>,
    pub partition: Option<String>,
    pub account: Option<String>,
    pub qos: Option<String>,
    pub reservation: Option<String>,
    pub nodes: Option<BTreeSet<String>>,
    pub states: Option<&'static [State]>,
}

impl Asked {
    pub fn read(line: Line<Opt>, variable: impl Fn(&str) -> Option<OsText>) -> Result<Self, Fault> {
        let from_variable = |option: &Known<Opt>| {
            let value = variable(&format!("SCANCEL_{}", option.long.to_ascii_uppercase()))?;
            let is_off =
                option.takes == Nothing && ["false", "f", "0"].contains(&&*value.lossy().to_lowercase());
            (!is_off).then_some(Given { long: option.long, meaning: option.meaning, value: Some(value) })
        };
        let from_variables =
            OPTIONS.iter().filter(|it| NAMESAKES.contains(&it.long)).filter_map(from_variable);
        let mut asked = Self::default();
        from_variables.chain(line.options).try_for_each(|given| asked.set(&given))?;
        for word in &line.operands {
            read_ids(&word.lossy(), &mut asked.ids)?;
        }
        if asked.ids.is_empty() && !asked.is_filtered() {
            return Err(Fault::refused("No job identification provided"));
        }
        Ok(asked)
    }

    fn set(&mut self, Given { long, meaning, value }: &Given<Opt>) -> Result<(), Fault> {
        let (text, filter) =
            (value.as_ref().map(|it| it.lossy().into_owned()).unwrap_or_default(), &mut self.filter);
        match *meaning {
            Opt::Me => filter.mine = true,
            Opt::User => filter.user = Some(text),
            Opt::Name => filter.name = Some(text),
            Opt::Partition => filter.partition = Some(text),
            Opt::Account => filter.account = Some(text),
            Opt::Qos => filter.qos = Some(text),
            Opt::Reservation => filter.reservation = Some(text),
            Opt::NodeList if text.contains('/') => {
                return Err(Fault::refused("--nodelist takes no file here; write -w \"$(cat FILE)\""));
            }
            Opt::NodeList => {
                filter.nodes =
                    Some(hosts::expand(&text).map_err(|it| Fault::refused(it.0))?.into_iter().collect());
            }
            Opt::State => filter.states = Some(states(&text)?),
            Opt::Signal => {
                let unknown = |_| {
                    Fault::refused(format!(
                        "Unknown job signal: {text:.40}; give a number, or a name like USR1"
                    ))
                };
                self.signal = Some(signal_number(&text).map_err(unknown)?);
            }
            Opt::Batch => self.to_shell = true,
            Opt::Full => self.to_all = true,
            Opt::Clusters => self.clusters = text,
            Opt::Interactive => self.is_interactive = true,
            Opt::Quiet => self.is_quiet = true,
            Opt::Verbose => self.is_verbose = true,
            Opt::Always => {}
            Opt::Impossible(why) => {
                return Err(Fault::refused(format!("--{long} cannot be honoured: {why}")));
            }
        }
        Ok(())
    }

    pub fn is_filtered(&self) -> bool {
        self.filter != Filter::default()
    }

    /// KILL cancels the job, unless it is for the shell alone.
    pub fn action(&self) -> Action {
        let audience =
            if self.to_all { Some(Audience::All) } else { self.to_shell.then_some(Audience::Shell) };
        match self.signal.unwrap_or(KILL) {
            KILL if audience != Some(Audience::Shell) => Action::Cancel,
            signal => Action::Signal { signal, audience },
        }
    }

    /// Without ids or a user, it is for the caller's own jobs, even if that is an admin.
    pub fn query(&self) -> ListingQuery {
        let Filter { mine, user, name, partition, account, qos, .. } = self.filter.clone();
        ListingQuery {
            ids: self.ids.clone(),
            mine: user.is_none() && (mine || self.ids.is_empty()),
            users: user.into_iter().collect(),
            names: name.into_iter().collect(),
            queues: partition.into_iter().collect(),
            projects: account.into_iter().collect(),
            wants: qos.map(|_| Extra::Details).into_iter().collect(),
            ..ListingQuery::default()
        }
    }

    /// Of the jobs that [`query`](Self::query) found. An array of which all is chosen is one target.
    pub fn choose(&self, jobs: &[ListedJob]) -> Result<Vec<Target>, Fault> {
        let (Filter { qos, reservation, nodes, states, .. }, cancels) =
            (&self.filter, self.action() == Action::Cancel);
        let suits = |job: &&ListedJob| {
            let own_qos = job.details.as_ref().and_then(|it| it.batch.as_ref()?.qos.as_ref());
            (qos.is_none() || qos.as_ref() == own_qos)
                && (reservation.is_none() || *reservation == job.placement.reservation)
        };
        let is_chosen = |row: &ListedRow| {
            states.is_none_or(|states| states.contains(&row.state))
                && nodes
                    .as_ref()
                    .is_none_or(|nodes| !row.is_waiting() && row.nodes.iter().any(|it| nodes.contains(it)))
                && (cancels || !row.is_waiting())
        };
        let mut rows: BTreeMap<JobId, Vec<&ListedRow>> = BTreeMap::new();
        jobs.iter().filter(suits).for_each(|job| rows.entry(job.id).or_default().extend(&job.rows));
        let (named, mut targets) = (BTreeSet::from_iter(&self.ids), Vec::new());
        for (job, rows) in rows {
            let is_whole = named.is_empty() || named.contains(&Target::from(job));
            if is_whole && rows.iter().all(|row| is_chosen(row)) {
                targets.push(job.into());
                continue;
            }
            for tasks in rows.iter().filter(|row| is_chosen(row)).filter_map(|row| row.tasks.as_ref()) {
                add_tasks(job, tasks, &mut targets)?;
            }
        }
        Ok(targets)
    }
}

fn states(text: &str) -> Result<&'static [State], Fault> {
    match text.to_ascii_uppercase().as_str() {
        "PD" | "PENDING" => Ok(&[State::Queued, State::Held]),
        "R" | "RUNNING" => Ok(&[State::Running]),
        "S" | "SUSPENDED" => Ok(&[State::Suspended]),
        _ => Err(Fault::refused(format!(
            "Invalid job state specified: {text:.40}; valid job states are PENDING, RUNNING, and SUSPENDED"
        ))),
    }
}

/// `7`, `7_3`, `7_[1-3,5]` and `7_*`, with commas or spaces between them.
fn read_ids(word: &str, ids: &mut Vec<Target>) -> Result<(), Fault> {
    let invalid = || Fault::refused(format!("Invalid job id {:.80}", word.escape_debug().to_string()));
    let mut is_inside = false;
    let is_break = |c: char| {
        is_inside = c == '[' || (is_inside && c != ']');
        !is_inside && (c == ',' || c.is_whitespace())
    };
    let parts: Vec<_> = word.split(is_break).filter(|part| !part.is_empty()).collect();
    if parts.is_empty() {
        return Err(invalid());
    }
    for part in parts {
        let (id, step) = part.split_once('.').map_or((part, None), |(id, step)| (id, Some(step)));
        let (job, tasks) = id.split_once('_').unwrap_or((id, "*"));
        let job = number::<i64>(job)
            .filter(|&job| job > 0)
            .map(|job| JobId(job.unsigned_abs()))
            .ok_or_else(invalid)?;
        if step.is_some() {
            return Err(Fault::refused(format!(
                "{part:.80} is a step, and steps cannot be signalled one by one; name the job, or signal the step's srun"
            )));
        }
        match tasks.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            // squeue shows the limit on running tasks there.
            Some(list) => {
                add_tasks(job, &list.split('%').next().and_then(indices).ok_or_else(invalid)?, ids)?
            }
            None if tasks == "*" => ids.push(job.into()),
            None => ids.push(Target { job, task: Some(number(tasks).ok_or_else(invalid)?) }),
        }
    }
    Ok(())
}

fn add_tasks(job: JobId, tasks: &IndexSet, targets: &mut Vec<Target>) -> Result<(), Fault> {
    if targets.len() as u64 + tasks.len() > limits::TARGETS as u64 {
        return Err(Fault::refused(format!(
            "at most {} tasks can be picked out at once; name the whole array, or fewer of its tasks",
            limits::TARGETS
        )));
    }
    targets.extend(tasks.iter_from(0).map(|task| Target { job, task: Some(task) }));
    Ok(())
}
