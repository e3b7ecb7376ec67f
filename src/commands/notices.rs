//! `notify`.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use dandori_model::counted;
use dandori_model::notices::{Notify, NotifyOn, NotifyStatus, NotifyTest, Undelivered};

use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{self, Format, Table, say, words};

#[derive(Subcommand)]
pub enum Command {
    /// Choose who is told, by e-mail or webhook, when your jobs end
    #[command(subcommand, after_help = examples!["dandori notify set ann@example.org", "dandori notify test"])]
    Notify(Verb),
}

#[derive(Subcommand)]
pub enum Verb {
    /// Show your choice, what the site allows, and what has yet to be delivered
    #[command(after_help = examples!["dandori notify show", "dandori notify show --json"])]
    Show(Format),

    /// Choose for all your jobs that have no --notify of their own
    #[command(after_help = examples![
        "dandori notify set ann@example.org",
        "dandori notify set https://chat.example.org/hooks/KEY --on failure",
        "dandori notify set none",
    ])]
    Set(Set),

    /// Send a message now, and say whether it was taken
    #[command(after_help = examples!["dandori notify test", "dandori notify test ann@example.org", "dandori notify test --site"])]
    Test(Test),
}

#[derive(Args)]
pub struct Set {
    /// Who is told, or `none` [default: as it is]
    #[arg(value_name = "ADDRESS|URL", required_unless_present = "on")]
    to: Vec<String>,
    /// Tell of any `end`, only of a `failure`, or `never` [default: as it is, at first `end`]
    #[arg(long, value_name = "WHEN")]
    on: Option<NotifyOn>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct Test {
    /// Who gets it [default: those whom you have chosen]
    #[arg(value_name = "ADDRESS|URL")]
    to: Vec<String>,
    /// All who are named under [notify] in the server's settings. For admins
    #[arg(long, conflicts_with = "to")]
    site: bool,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Notify(Verb::Show(format)) => {
                show(&Connection::open()?.client()?.notify_status()?, format)?
            }
            Self::Notify(Verb::Set(flags)) => set(flags)?,
            Self::Notify(Verb::Test(flags)) => return test(flags),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn set(Set { to, on, format }: Set) -> Result<()> {
    let client = Connection::open()?.client()?;
    let before = client.notify_status()?;
    let to = match &to[..] {
        [] => before.to,
        [word] if word.eq_ignore_ascii_case("none") => Vec::new(),
        _ => to,
    };
    show(&client.set_notify(&Notify { to, on: on.or(Some(before.on)) })?, format)
}

fn show(status: &NotifyStatus, format: Format) -> Result<()> {
    if format.json {
        return output::print_json(status);
    }
    let list = |items: &[String], none: &str| {
        if items.is_empty() { none.into() } else { words::safe(&items.join(", ")) }
    };
    let mut table = Table::default();
    table.field("Tell", list(&status.to, "nobody; choose with `dandori notify set ADDRESS`"));
    table.field("On", status.on);
    table.field(
        "Mail may go to",
        if status.has_mail { list(&status.mail_domains, "any domain") } else { "nowhere".into() },
    );
    table.field("Webhooks may go to", list(&status.allow_webhooks, "nowhere"));
    for Undelivered { to, notices, trouble } in &status.undelivered {
        let why = trouble.as_ref().map(|trouble| format!(": {trouble}")).unwrap_or_default();
        table.field("Undelivered", words::safe(&format!("{} for {to}{why}", counted(*notices, "notice"))));
    }
    table.print()
}

fn test(Test { to, site, format }: Test) -> Result<ExitCode> {
    let results = Connection::open()?.client()?.test_notify(&NotifyTest { to, site })?;
    if format.json {
        output::print_json(&results)?;
    }
    for result in results.iter().filter(|_| !format.json) {
        match &result.trouble {
            None => say!("A test was sent to {}.", words::safe(&result.to))?,
            Some(trouble) => output::complain(words::safe(&format!("cannot tell {}: {trouble}", result.to))),
        }
    }
    Ok(if results.iter().all(|result| result.trouble.is_none()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
