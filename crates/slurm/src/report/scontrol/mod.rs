//! `scontrol`.

pub mod show;
mod update;

use dandori_model::api::Action;
use dandori_model::slurm::hosts;
use dandori_model::{NodeChange, OsText, Target};

pub use self::update::JobUpdate;
use super::options::Meaning::{Do, Help, Idle, Moot, Refused, Version};
use super::options::{self, Result, Row, stop};
use super::{Setting, Stop};
use crate::getopt::Takes::{MaybeValue, Nothing, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Opt {
    OneLine,
}

const USAGE: &str = "scontrol [OPTIONS] COMMAND
  show job|node|partition|reservation|license|config [NAME]
  show hostnames|hostlist|hostlistsorted [LIST]
  hold|uhold|release|suspend|resume|requeue|requeuehold IDS
  update JobId=ID [TimeLimit[+-]=|Name=|ArrayTaskThrottle=|Nice=|MinMemoryNode=|NumCPUs=|StartTime=]...
  update NodeName=LIST State=drain|down|resume [Reason=TEXT]
  write batch_script ID [FILE|-]
  ping";
const JSON: &str = "use `dandori show ID --json` or `dandori nodes --json`";

const OPTIONS: &[Row<Opt>] = &[
    ("all", 'a', Nothing, Moot),
    ("clusters", 'M', Value, Moot),
    ("details", 'd', Nothing, Idle),
    ("federation", ' ', Nothing, Moot),
    ("future", 'F', Nothing, Moot),
    ("help", 'h', Nothing, Help),
    ("hide", ' ', Nothing, Moot),
    ("json", ' ', MaybeValue, Refused(JSON)),
    ("local", ' ', Nothing, Moot),
    ("oneliner", 'o', Nothing, Do(Opt::OneLine)),
    ("quiet", 'Q', Nothing, Moot),
    ("sibling", ' ', Nothing, Moot),
    ("uid", 'u', Value, Refused("it acts as the user whose token it has")),
    ("usage", ' ', Nothing, Help),
    ("verbose", 'v', Nothing, Idle),
    ("version", 'V', Nothing, Version),
    ("yaml", ' ', MaybeValue, Refused(JSON)),
];

/// Slurm's other commands and entities, and what to do about each.
const ELSEWHERE: &[(&str, &str)] = &[
    ("create delete", "see `dandori queue`, `dandori reservation` and `dandori node remove`"),
    ("top", "use `dandori update ID --priority N`"),
    ("shutdown abort", "use `dandori down`"),
    ("token", "use `dandori token`"),
    (
        "reconfigure setdebug setdebugflags schedloglevel fsdampeningfactor",
        "edit settings.toml, and restart the server",
    ),
    ("completing", "use `squeue -t completing`"),
    ("takeover", "a standby takes over by itself"),
    ("steps listpids listjobs liststeps pidinfo", "dandori keeps no list of a job's steps and processes"),
    (
        "notify reboot cancel_reboot power wait_job errnumstr getaddrs cluster aliases assoc_mgr bbstat burstbuffer \
         daemons dwstat federation frontend slurmd topology",
        "dandori has no such thing",
    ),
];

#[derive(Debug, Clone, PartialEq)]
pub enum Order {
    /// It needs no server.
    Print(Vec<String>),
    /// The hosts are in this file.
    ListHosts {
        path: String,
        sorts: bool,
    },
    ShowJobs(Vec<Target>),
    ShowNodes(Vec<String>),
    ShowPartitions(Option<String>),
    ShowReservations(Option<String>),
    ShowLicenses(Option<String>),
    ShowConfig(Option<String>),
    Act {
        action: Action,
        targets: Vec<Target>,
        names: Vec<String>,
    },
    UpdateJobs(Vec<Target>, JobUpdate),
    UpdateNodes(Vec<String>, NodeChange),
    /// A path of `-` is stdout.
    WriteScript(Target, Option<String>),
    Ping,
}

pub struct Scontrol {
    pub warnings: Vec<String>,
    pub is_one_line: bool,
    pub order: Order,
}

fn verbatim<T>(line: String) -> Result<T> {
    Err(Stop::Verbatim(line))
}

/// The first keyword that the word begins.
fn keyword<'k>(word: &str, keywords: &'k str) -> Option<&'k str> {
    let word = word.to_ascii_lowercase();
    keywords.split_whitespace().find(|keyword| !word.is_empty() && keyword.starts_with(&word))
}

fn unsupported<T>(word: &str, otherwise: String) -> Result<T> {
    match ELSEWHERE.iter().find_map(|(keywords, why)| Some((keyword(word, keywords)?, why))) {
        Some((keyword, why)) => stop!("{keyword} is not supported: {why}"),
        None => verbatim(otherwise),
    }
}

impl Scontrol {
    pub fn read(words: Vec<OsText>, setting: &Setting) -> Result<Self> {
        let line = options::read(USAGE, OPTIONS, words)?;
        let Some((word, rest)) = line.operands.split_first() else {
            stop!("there is no interactive mode; give a command, as `scontrol --help` lists them");
        };
        let verbs =
            "show hold holdu uhold release suspend resume requeue requeuehold update write ping version help";
        let order = match keyword(word, verbs) {
            None => return unsupported(word, format!("invalid keyword: {word}")),
            Some("ping") => Order::Ping,
            Some("version") => return Err(Stop::Version),
            Some("help") => return Err(Stop::Help(format!("Usage: {USAGE}"))),
            Some(_) if rest.is_empty() => return verbatim(format!("too few arguments for keyword:{word}")),
            Some("show") => entity(rest, setting)?,
            Some("update") => update::read(rest, setting)?,
            Some("write") => script(rest)?,
            Some("release") => act(Action::Release, rest)?,
            Some("suspend") => act(Action::Suspend, rest)?,
            Some("resume") => act(Action::Resume, rest)?,
            Some(verb @ ("requeue" | "requeuehold")) => {
                act(Action::Requeue { hold: verb != "requeue" }, rest)?
            }
            Some(_) => act(Action::Hold, rest)?,
        };
        Ok(Self { warnings: line.warnings, is_one_line: !line.options.is_empty(), order })
    }
}

fn entity(words: &[String], setting: &Setting) -> Result<Order> {
    let (word, name) = match words {
        [word] => word.split_once('=').map_or((&**word, None), |(word, name)| (word, Some(name.to_owned()))),
        [word, name] => (&**word, Some(name.clone())),
        _ => return verbatim("too many arguments for keyword:show".into()),
    };
    let entities = "jobs jobid nodes nodename partitions partitionname reservations reservationname licenses config \
        hostnames hostlist hostlistsorted";
    Ok(match keyword(word, entities) {
        Some("jobs" | "jobid") => {
            let invalid = |_| Stop::Verbatim("scontrol_print_job error: Invalid job id specified".into());
            Order::ShowJobs(targets(&name.unwrap_or_default()).map_err(invalid)?)
        }
        Some("nodes" | "nodename") => Order::ShowNodes(hosts::expand(&name.unwrap_or_default())?),
        Some("partitions" | "partitionname") => Order::ShowPartitions(name),
        Some("reservations" | "reservationname") => Order::ShowReservations(name),
        Some("licenses") => Order::ShowLicenses(name),
        Some("config") => Order::ShowConfig(name),
        Some("hostnames") => {
            let own = || ["SLURM_JOB_NODELIST", "SLURM_NODELIST"].into_iter().find_map(setting.variable);
            let Some(list) = name.or_else(own) else { stop!("host list is empty") };
            Order::Print(hosts::expand(&list)?)
        }
        Some(entity) => match (name, entity == "hostlistsorted") {
            (None, _) => stop!("{entity} takes a list of hosts, or the absolute path of a file of them"),
            (Some(path), sorts) if path.starts_with('/') => Order::ListHosts { path, sorts },
            (Some(list), sorts) => Order::Print(vec![host_list(&list, sorts)?]),
        },
        None => return unsupported(word, format!("invalid entity:{word} for keyword:show ")),
    })
}

pub fn host_list(list: &str, sorts: bool) -> Result<String> {
    let mut names = hosts::expand(list)?;
    if sorts {
        names.sort_by(|a, b| super::sinfo::fields::natural(a).cmp(&super::sinfo::fields::natural(b)));
    }
    Ok(hosts::compress(&names))
}

fn targets(list: &str) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for id in options::id_items(list) {
        if options::add_targets(&mut targets, id).is_none() {
            return verbatim(format!("Invalid job id specified for job {id}"));
        }
    }
    Ok(targets)
}

fn act(action: Action, words: &[String]) -> Result<Order> {
    let (mut ids, mut names) = (Vec::new(), Vec::new());
    for word in words {
        match word.split_once('=') {
            Some((key, name)) if keyword(key, "jobid jobname name").is_some_and(|it| it != "jobid") => {
                names.push(name.into());
            }
            Some((key, list)) if keyword(key, "jobid").is_some() => ids.push(list),
            Some(_) => stop!("{word} is not supported; give ids, or jobname=NAME"),
            None => ids.push(word),
        }
    }
    let targets = targets(&ids.join(","))?;
    if targets.is_empty() && names.is_empty() {
        return verbatim("Invalid job id specified".into());
    }
    Ok(Order::Act { action, targets, names })
}

fn script(words: &[String]) -> Result<Order> {
    match words {
        [what, id, path @ ..] if keyword(what, "batch_script").is_some() && path.len() < 2 => {
            let [target] = targets(id)?[..] else { stop!("write batch_script takes one job") };
            Ok(Order::WriteScript(target, path.first().cloned()))
        }
        _ => stop!("only `write batch_script ID [FILE]` is supported; the settings are in settings.toml"),
    }
}
