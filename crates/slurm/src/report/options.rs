//! What the command lines of these commands have in common.

use dandori_model::slurm::listing::ListingQuery;
use dandori_model::{IndexSet, JobId, OsText, Target, limits};

use super::Setting;
use crate::getopt::{self, Known, Misuse, Rest, Takes};
use crate::values::{ONE_CLUSTER, is_this_cluster, number};

/// Why a command goes no further. Its status is then 1, but after `Help` and `Version`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// It is printed after `NAME: error: `.
    #[error("{0}")]
    Error(String),
    /// Whole lines, where Slurm's have another form.
    #[error("{0}")]
    Verbatim(String),
    #[error(transparent)]
    Misuse(#[from] Misuse),
    #[error("{0}")]
    Help(String),
    #[error("the version was asked for")]
    Version,
}

pub type Result<T> = std::result::Result<T, Stop>;

macro_rules! stop {
    ($($message:tt)*) => { return Err($crate::report::Stop::Error(format!($($message)*))) };
}
pub(super) use stop;

impl From<dandori_model::Invalid> for Stop {
    fn from(invalid: dandori_model::Invalid) -> Self {
        Self::Error(invalid.0)
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Meaning<T> {
    Do(T),
    /// It asks for what is so anyway.
    Moot,
    /// It is passed over, with a warning.
    Idle,
    /// With the reason, or with what to use.
    Refused(&'static str),
    Help,
    Version,
}

/// Its long name, its letter or a space, and what it takes and means.
pub type Row<T> = (&'static str, char, Takes, Meaning<T>);

pub struct Read<T> {
    /// One that takes no value has an empty one.
    pub options: Vec<(T, String)>,
    pub operands: Vec<String>,
    pub warnings: Vec<String>,
}

pub fn read<T: Copy>(usage: &str, table: &[Row<T>], words: Vec<OsText>) -> Result<Read<T>> {
    let known = |&(long, letter, takes, meaning): &Row<T>| Known {
        long,
        short: (letter != ' ').then_some(letter),
        takes,
        meaning,
    };
    let line = getopt::read(&table.iter().map(known).collect::<Vec<_>>(), words, Rest::Mixed)?;
    let operands = line.operands.iter().map(|word| word.lossy().into()).collect();
    let mut read = Read { options: Vec::new(), operands, warnings: Vec::new() };
    for given in line.options {
        let value: String = given.value.unwrap_or_default().lossy().into();
        if given.long == "clusters" && !is_this_cluster(&value) {
            read.warnings.push(ONE_CLUSTER.into());
        }
        match given.meaning {
            Meaning::Do(it) => read.options.push((it, value)),
            Meaning::Moot => {}
            Meaning::Idle => read.warnings.push(format!("--{} has no effect in dandori", given.long)),
            Meaning::Refused(why) => stop!("--{} is not supported: {why}", given.long),
            Meaning::Help => return Err(Stop::Help(help(usage, table))),
            Meaning::Version => return Err(Stop::Version),
        }
    }
    Ok(read)
}

fn help<T>(usage: &str, table: &[Row<T>]) -> String {
    let mut text = format!("Usage: {usage}\nThis is dandori. These options mean what they do in Slurm:");
    for (long, letter, takes, _) in table.iter().filter(|row| matches!(row.3, Meaning::Do(_))) {
        let short = if *letter == ' ' { "   ".into() } else { format!("-{letter},") };
        text += &format!("\n  {short} --{long}{}", if *takes == Takes::Nothing { "" } else { "=VALUE" });
    }
    text
}

/// The options that variables stand for, unless the line has them itself.
pub fn from_variables<T: Copy + PartialEq>(read: &mut Read<T>, setting: &Setting, variables: &[(&str, T)]) {
    let unstated = variables.iter().filter(|(_, option)| read.options.iter().all(|(it, _)| it != option));
    let set = unstated.filter_map(|&(name, option)| Some((option, (setting.variable)(name)?)));
    read.options.splice(..0, set.collect::<Vec<_>>());
}

/// The parts of a list with commas.
pub fn items(list: &str) -> impl Iterator<Item = String> + '_ {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from)
}

/// Tools pass the Unix account, whose user may have another name in dandori.
pub fn add_users(query: &mut ListingQuery, list: &str, setting: &Setting) {
    for user in items(list) {
        let account = (setting.account)(&user);
        query.mine |= account.as_ref().is_some_and(|account| account.is_own);
        query.users.insert(account.map_or(user, |account| account.name));
    }
}

/// The parts of a list such as `7,8_[1,3-5]`.
pub fn id_items(list: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    let parts = list.split(move |c: char| {
        is_inside = c == '[' || (is_inside && c != ']');
        !is_inside && (c == ',' || c.is_whitespace())
    });
    parts.filter(|part| !part.is_empty())
}

/// Reads `7`, `7_3`, or `7_[1,3-5%2]` as `squeue` prints it. `None` if it is none of those, or too many tasks.
pub fn add_targets(targets: &mut Vec<Target>, text: &str) -> Option<()> {
    let (job, tasks) = text.split_once('_').map_or((text, None), |(job, tasks)| (job, Some(tasks)));
    let job = JobId(number::<i64>(job)?.try_into().ok()?);
    match tasks {
        None | Some("*") => targets.push(job.into()),
        Some(tasks) if let Some(task) = number(tasks) => targets.push(Target { job, task: Some(task) }),
        Some(tasks) => {
            let ranges = tasks.strip_prefix('[')?.strip_suffix(']')?.split('%').next()?;
            let fits =
                |it: &IndexSet| !it.is_empty() && it.len() + targets.len() as u64 <= limits::TARGETS as u64;
            let tasks = ranges.parse::<IndexSet>().ok().filter(fits)?;
            targets.extend(tasks.iter_from(0).map(|task| Target { job, task: Some(task) }));
        }
    }
    Some(())
}

/// The value of `--iterate`.
pub fn period(text: &str) -> Result<std::time::Duration> {
    match number(text) {
        Some(seconds @ 1..) => Ok(std::time::Duration::from_secs(u32::into(seconds))),
        _ => stop!("--iterate={text} is not a number of seconds above 0"),
    }
}
