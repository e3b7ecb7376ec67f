//! As much of `sacctmgr` and `sshare` as tools use to find a user's accounts, which are dandori's projects.

use dandori_model::OsText;
use dandori_model::policy::{Payer, Project, ShareStatus};
use dandori_model::slurm::CLUSTER;

use super::Setting;
use super::grid::Grid;
use super::options::Meaning::{Do, Help, Idle, Moot, Refused, Version};
use super::options::{self, Result, Row, items, stop};
use crate::getopt::Takes::{MaybeValue, Nothing, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Opt {
    Accounts,
    AllUsers,
    Format,
    NoHeader,
    Parsable,
    Parsable2,
    Users,
}

const JSON: &str = "use `dandori project --json` or `dandori shares --json`";

const COMMON: [Row<Opt>; 10] = [
    ("help", 'h', Nothing, Help),
    ("json", ' ', MaybeValue, Refused(JSON)),
    ("noheader", 'n', Nothing, Do(Opt::NoHeader)),
    ("parsable", 'p', Nothing, Do(Opt::Parsable)),
    ("parsable2", 'P', Nothing, Do(Opt::Parsable2)),
    ("quiet", 'Q', Nothing, Moot),
    ("usage", ' ', Nothing, Help),
    ("verbose", 'v', Nothing, Idle),
    ("version", 'V', Nothing, Version),
    ("yaml", ' ', MaybeValue, Refused(JSON)),
];

const OF_SACCTMGR: [Row<Opt>; 3] = [
    ("associations", 's', Nothing, Moot),
    ("immediate", 'i', Nothing, Moot),
    ("readonly", 'r', Nothing, Moot),
];

const OF_SSHARE: [Row<Opt>; 9] = [
    ("accounts", 'A', Value, Do(Opt::Accounts)),
    ("all", 'a', Nothing, Do(Opt::AllUsers)),
    ("clusters", 'M', Value, Moot),
    ("format", 'o', Value, Do(Opt::Format)),
    ("helpformat", 'e', Nothing, Refused("the fields are Account, Cluster, RawShares, RawUsage and User")),
    ("long", 'l', Nothing, Idle),
    ("partition", 'm', Nothing, Idle),
    ("users", 'u', Value, Do(Opt::Users)),
    ("Users", 'U', Nothing, Moot),
];

/// A user's right to submit for a project. The user is empty for the project itself.
struct Association<'a> {
    project: &'a Project,
    user: &'a str,
    cpu_seconds: f64,
}

type Field = (&'static str, i32, fn(&Association) -> String);

const FIELDS: &[Field] = &[
    ("Account", 10, |it| it.project.name.clone()),
    ("Cluster", 10, |_| CLUSTER.into()),
    ("Partition", 10, |_| String::new()),
    ("QOS", 20, |_| "normal".into()),
    ("RawShares", 10, |it| it.project.share.to_string()),
    ("RawUsage", 11, |it| format!("{:.0}", it.cpu_seconds)),
    ("Share", 9, |it| it.project.share.to_string()),
    ("User", 10, |it| it.user.into()),
];

#[derive(Default)]
pub struct Accounts {
    pub warnings: Vec<String>,
    /// With none, a line for each project and for each of its named members.
    users: Vec<String>,
    is_for_caller: bool,
    shows_members: bool,
    projects: Vec<String>,
    fields: Vec<&'static Field>,
    grid: Grid,
}

impl Accounts {
    /// Returns the operands too.
    fn read(usage: &str, own: &[Row<Opt>], words: Vec<OsText>) -> Result<(Self, Vec<String>)> {
        let line = options::read(usage, &[own, &COMMON].concat(), words)?;
        let mut it = Self { warnings: line.warnings, ..Self::default() };
        for (option, value) in line.options {
            match option {
                Opt::Accounts => it.projects.extend(items(&value)),
                Opt::AllUsers => it.shows_members = true,
                Opt::Format => it.add_fields(&value)?,
                Opt::NoHeader => it.grid.has_no_header = true,
                Opt::Parsable | Opt::Parsable2 => it.grid.parsable = Some(option == Opt::Parsable),
                Opt::Users => it.users.extend(items(&value)),
            }
        }
        Ok((it, line.operands))
    }

    fn add_fields(&mut self, format: &str) -> Result<()> {
        self.fields.extend(self.grid.choose(format, FIELDS, |field| (field.0, field.1))?);
        Ok(())
    }

    pub fn of_sshare(mut words: Vec<OsText>) -> Result<Self> {
        let is_format = |word: &&mut OsText| word.0.starts_with(b"--Format");
        words.iter_mut().filter(is_format).for_each(|word| word.0[2] = b'f');
        let (mut it, operands) = Self::read("sshare [OPTIONS]", &OF_SSHARE, words)?;
        if let Some(word) = operands.first() {
            stop!("Unrecognized option: {word}");
        }
        it.is_for_caller = it.users.is_empty() && !it.shows_members;
        if it.fields.is_empty() {
            it.add_fields("Account%-20,User,RawShares,RawUsage")?;
        }
        Ok(it)
    }

    pub fn of_sacctmgr(words: Vec<OsText>) -> Result<Self> {
        let usage = "sacctmgr [OPTIONS] list user|account|association [NAME] [user=|account=|format=]...";
        let (mut it, operands) = Self::read(usage, &OF_SACCTMGR, words)?;
        let begins =
            |word: &str, whole: &str| !word.is_empty() && whole.starts_with(&word.to_ascii_lowercase());
        let [verb, entity, conditions @ ..] = &operands[..] else {
            stop!("too few arguments; write {usage}")
        };
        if !begins(verb, "list") && !begins(verb, "show") {
            stop!("{verb} is not supported: `dandori project` and `dandori user` make changes");
        }
        let Some(entity) = ["users", "accounts", "associations"].into_iter().find(|it| begins(entity, it))
        else {
            stop!("{entity} is not supported: only user, account and association can be listed");
        };
        it.shows_members = entity != "accounts";
        for condition in conditions {
            match condition.split_once('=').unwrap_or(("names", condition)) {
                (_, word) if ["where", "withassoc"].contains(&&*word.to_ascii_lowercase()) => {}
                (key, format) if begins(key, "format") => it.add_fields(format)?,
                (key, list) if begins(key, "users") || (begins(key, "names") && entity == "users") => {
                    it.users.extend(items(list));
                }
                (key, list) if begins(key, "accounts") || begins(key, "names") => {
                    it.projects.extend(items(list))
                }
                (key, CLUSTER) if begins(key, "clusters") => {}
                _ => stop!("the condition {condition} is not supported: choose by user or account"),
            }
        }
        if it.fields.is_empty() {
            it.add_fields(if it.shows_members { "Cluster,Account,User,Share" } else { "Account,Share" })?;
        }
        Ok(it)
    }

    /// `caller` is the user's name in dandori, which stands in for that of the command's Unix account.
    pub fn lines(
        &self,
        caller: &str,
        projects: &[Project],
        shares: &[ShareStatus],
        setting: &Setting,
    ) -> Vec<String> {
        let is_own = |user| (setting.account)(user).is_some_and(|account| account.is_own);
        let named = self.users.iter().map(|user| if is_own(user) { caller } else { user });
        let users: Vec<_> = named.chain(self.is_for_caller.then_some(caller)).collect();
        let mut lines = self.grid.header();
        for project in
            projects.iter().filter(|it| self.projects.is_empty() || self.projects.contains(&it.name))
        {
            let is_member = |user: &&str| project.users.is_empty() || project.users.contains(*user);
            let members = project.users.iter().map(String::as_str).filter(|_| self.shows_members);
            let listed: Vec<_> = match users[..] {
                [] => [""].into_iter().chain(members).collect(),
                _ => users.iter().copied().filter(is_member).collect(),
            };
            let share =
                shares.iter().find(|it| matches!(&it.payer, Payer::Project(name) if *name == project.name));
            for user in listed {
                let it = Association { project, user, cpu_seconds: share.map_or(0.0, |it| it.cpu_seconds) };
                lines.push(self.grid.line(self.fields.iter().map(|field| (field.2)(&it))));
            }
        }
        lines
    }
}
