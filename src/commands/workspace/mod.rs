//! The commands under `workspace`.

mod transfer;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use dandori_client::Client;
use dandori_model::workspace::{Item, Place};
use dandori_model::{Invalid, Size, check_word, counted};

use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, words};

#[derive(Subcommand)]
pub enum Command {
    /// Keep files on the server, for jobs and for the web interface
    #[command(subcommand, after_help = examples![
        "dandori workspace put data",
        "dandori submit --input workspace:data -- wc data/a.csv",
    ])]
    Workspace(Verb),
}

#[derive(Subcommand)]
pub enum Verb {
    /// List a folder of your workspace
    #[command(after_help = examples!["dandori workspace list", "dandori workspace list data --json"])]
    List {
        /// [default: the top]
        path: Option<Place>,
        #[command(flatten)]
        format: Format,
    },

    /// Upload files and folders. A file of the same name is replaced
    #[command(after_help = examples!["dandori workspace put data", "dandori workspace put *.csv --to runs/today"])]
    Put(transfer::Put),

    /// Download files and folders. A file of the same name is replaced
    #[command(after_help = examples!["dandori workspace get data/a.csv", "dandori workspace get . --to copy"])]
    Get(transfer::Get),

    /// Rename a file or folder, or move it into a folder
    #[command(after_help = examples!["dandori workspace move a.csv old/a-1.csv"])]
    Move {
        from: Place,
        to: Place,
        #[command(flatten)]
        format: Format,
    },

    /// Delete files and folders. Jobs that were given them keep theirs
    #[command(after_help = examples!["dandori workspace remove a.csv", "dandori workspace remove --recursive old"])]
    Remove(Remove),

    /// Show how full your workspace is, or as an admin set a user's quota
    #[command(after_help = examples![
        "dandori workspace quota",
        "dandori workspace quota --everyone   # as an admin",
        "dandori workspace quota ann --set 100G",
    ])]
    Quota(Quotas),
}

#[derive(Args)]
pub struct Remove {
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<Place>,
    /// Also folders that are not empty
    #[arg(long, short)]
    recursive: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct Quotas {
    /// Whose, if you are an admin [default: you]
    #[arg(value_parser = |name: &str| -> Result<String, Invalid> { check_word(name).map(|_| name.into()) })]
    user: Option<String>,
    /// Every user's
    #[arg(long, conflicts_with = "user")]
    everyone: bool,
    /// Give the user this quota
    #[arg(long, value_name = "SIZE", requires = "user")]
    set: Option<Size>,
    /// Give the user the site's quota again
    #[arg(long, requires = "user", conflicts_with = "set")]
    reset: bool,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let (Self::Workspace(verb), connection) = (self, Connection::open()?);
        match verb {
            Verb::List { path, format } => list(&connection.client()?, &path.unwrap_or_default(), format),
            Verb::Put(flags) => flags.execute(&connection),
            Verb::Get(flags) => flags.execute(&connection),
            Verb::Move { from, to, format } => match connection.client()?.move_file(from, to)? {
                moved if format.json => output::print_json(&moved),
                moved => say!("It is now {}.", words::safe(moved.path.as_str())),
            },
            Verb::Remove(flags) => remove(&connection.client()?, &flags),
            Verb::Quota(flags) => quota(&connection.client()?, &flags),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// All that is in a folder. For a file, that file.
fn items_at(client: &Client, path: &Place) -> Result<Vec<Item>, dandori_client::Error> {
    let (mut items, mut after) = (Vec::new(), None);
    loop {
        let listing = client.workspace(path, after)?;
        items.extend(if listing.item.is_folder { listing.page.items } else { vec![listing.item] });
        after = listing.page.next;
        if after.is_none() {
            return Ok(items);
        }
    }
}

fn list(client: &Client, path: &Place, format: Format) -> Result<()> {
    let items = items_at(client, path)?;
    if format.json {
        return output::print_json(&items);
    }
    if items.is_empty() {
        note!("There is nothing in it. `dandori workspace put FILE` uploads a file.");
        return Ok(());
    }
    let mut table = Table::with_header(&["NAME", "SIZE", "MODIFIED"]);
    for item in items {
        let name = words::safe(&item.name) + if item.is_folder { "/" } else { "" };
        table.row([name, item.size.to_string(), words::moment(item.modified)]);
    }
    table.print()
}

fn remove(client: &Client, flags: &Remove) -> Result<()> {
    for path in flags.paths.iter().filter(|path| !flags.recursive && !path.is_top()) {
        let is_empty = client.workspace_item(path)?.entries == 0;
        ensure!(is_empty, "{:?} is not empty; add --recursive to delete all that is in it", path.as_str());
    }
    let removed = client.remove_files(flags.paths.iter().map(Place::to_string).collect())?;
    if flags.format.json {
        return output::print_json(&removed);
    }
    let size = removed.iter().fold(Size::ZERO, |sum, item| sum + item.size);
    say!("Deleted {} ({size}).", counted(removed.iter().map(|item| item.entries + 1).sum::<u64>(), "item"))
}

fn quota(client: &Client, flags: &Quotas) -> Result<()> {
    let quotas = match &flags.user {
        None if flags.everyone => client.quotas()?,
        None => vec![client.quota()?],
        Some(user) if flags.reset || flags.set.is_some() => vec![client.set_quota(user, flags.set)?],
        Some(user) => match client.quotas()?.into_iter().find(|quota| quota.user == *user) {
            Some(quota) => vec![quota],
            None => bail!("there is no user {user}; `dandori user list` shows those that there are"),
        },
    };
    if flags.format.json {
        return if flags.everyone {
            output::print_json(&quotas)
        } else {
            output::print_json(&quotas.first())
        };
    }
    let mut table = Table::with_header(&["USER", "USED", "QUOTA", "FILES AND FOLDERS"]);
    for quota in quotas {
        let entries = format!("{} of {}", quota.entries, quota.most_entries());
        table.row([words::safe(&quota.user), quota.used.to_string(), quota.quota.to_string(), entries]);
    }
    table.print()
}
