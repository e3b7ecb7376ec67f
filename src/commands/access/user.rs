//! The commands under `user`.

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use dandori_model::access::{ChangedUser, NewUser, RemovalQuery, User, UserChange};
use dandori_model::{Invalid, Span, Target};

use super::token;
use crate::cli::examples;
use crate::commands::status::Stated;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, words};
use crate::parse;

#[derive(Subcommand)]
pub enum Command {
    /// Add a user, and print their token
    #[command(after_help = examples![
        "dandori user add ann",
        "dandori user add bob --account rsmith --admin",
        "dandori user add visitor --account guest --valid-for 30d",
    ])]
    Add(Add),

    /// List the users
    #[command(after_help = examples!["dandori user list", "dandori user list --all --json"])]
    List(List),

    /// Change a user's Unix account or role
    #[command(after_help = examples!["dandori user set ann --admin", "dandori user set bob --account bsmith --no-admin"])]
    Set(Set),

    /// Remove a user, and revoke their tokens
    ///
    /// Their finished jobs stay, for admins to read or purge, and so their name stays taken.
    #[command(after_help = examples!["dandori user remove ann", "dandori user remove ann --cancel-jobs"])]
    Remove(Remove),
}

#[derive(Args)]
pub struct Add {
    #[arg(value_parser = parse::word)]
    name: String,
    /// The Unix account that their jobs run as [default: NAME]
    #[arg(long, value_name = "UNIX", value_parser = account)]
    account: Option<String>,
    /// Let them manage users, nodes and everyone's jobs
    #[arg(long)]
    admin: bool,
    /// How long their token works [default: until it is revoked]
    #[arg(long, value_name = "SPAN")]
    valid_for: Option<Span>,
    /// Bring back a removed user, with their jobs and history
    #[arg(long)]
    restore: bool,
    #[command(flatten)]
    stated: Stated,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct List {
    /// Removed users too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub struct Set {
    #[arg(value_parser = parse::word)]
    name: String,
    /// The Unix account that their jobs run as
    #[arg(long, value_name = "UNIX", value_parser = account, group = "change")]
    account: Option<String>,
    /// Make them an admin
    #[arg(long, group = "change")]
    admin: bool,
    /// Make them an ordinary user
    #[arg(long, group = "change", conflicts_with = "admin")]
    no_admin: bool,
    /// Cancel their unfinished jobs, which are for the old account
    #[arg(long, requires = "account")]
    cancel_jobs: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct Remove {
    #[arg(value_parser = parse::word)]
    name: String,
    /// Cancel their unfinished jobs
    #[arg(long)]
    cancel_jobs: bool,
    #[command(flatten)]
    format: Format,
}

fn account(text: &str) -> Result<String, Invalid> {
    User::check_account(text).map(|()| text.into())
}

impl Command {
    pub fn execute(self) -> Result<()> {
        let client = Connection::open()?.client()?;
        match self {
            Self::Add(Add { name, account, admin, valid_for, restore, stated, format }) => {
                let lacking = Some(account.as_ref().unwrap_or(&name).clone())
                    .filter(|it| !restore && uzers::get_user_by_name(it).is_none());
                let issued = client.add_user(&NewUser { name, account, admin, valid_for, restore })?;
                if let Some(account) = lacking {
                    note!(
                        "This machine has no Unix account {}. Their jobs run only on nodes that have it, or that have --share.",
                        words::safe(&account)
                    );
                }
                token::hand_over(&client, issued, stated, format)
            }
            Self::List(flags) => list(client.users()?, &flags),
            Self::Set(Set { name, account, admin, no_admin, cancel_jobs, format }) => {
                let change = UserChange { account, admin: (admin || no_admin).then_some(admin), cancel_jobs };
                report(&client.change_user(&name, &change)?, format)
            }
            Self::Remove(Remove { name, cancel_jobs, format }) => {
                report(&client.remove_user(&name, RemovalQuery { cancel_jobs })?, format)
            }
        }
    }
}

fn list(mut users: Vec<User>, flags: &List) -> Result<()> {
    users.retain(|user| flags.all || user.removed.is_none());
    if flags.format.json {
        return output::print_json(&users);
    }
    let mut table = Table::with_header(&["NAME", "ACCOUNT", "ROLE", "ADDED"]);
    for user in users {
        let role = match user {
            User { removed: Some(_), .. } => "removed",
            User { admin: true, .. } => "admin",
            _ => "user",
        };
        table.row([
            words::safe(&user.name),
            words::safe(&user.account),
            role.into(),
            words::moment(user.added),
        ]);
    }
    table.print()
}

fn report(changed: &ChangedUser, format: Format) -> Result<()> {
    if format.json {
        return output::print_json(changed);
    }
    let (name, account) = (words::safe(&changed.user.name), words::safe(&changed.user.account));
    match changed.user {
        User { removed: Some(_), .. } => {
            say!("Removed {name}, and revoked their tokens. Their finished jobs stay.")
        }
        User { admin: true, .. } => say!("{name} is an admin, whose jobs run as {account}."),
        _ => say!("{name} is a user, whose jobs run as {account}."),
    }?;
    if changed.cancelled.is_empty() {
        return Ok(());
    }
    say!(
        "Cancelled {}.",
        words::targets(&changed.cancelled.iter().copied().map(Target::from).collect::<Vec<_>>())
    )
}
