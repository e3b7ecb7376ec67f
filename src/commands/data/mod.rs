//! The commands under `data`.

mod get;
mod plan;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand, ValueHint};
use dandori_client::Error;
use dandori_files::{Link, Purpose};
use dandori_model::data::{DATA_PREFIX, DataChange, DataSet, DataStatus, Readers, ReplicaState};
use dandori_model::{Invalid, check_word, counted};

use super::get::Transfer;
use crate::BadUsage;
use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, warn, words};

#[derive(Subcommand)]
pub enum Command {
    /// Store a file or a folder under a name, in place of any that you gave that name before
    ///
    /// Only what the server lacks is sent. Jobs that are already submitted keep what they were given.
    #[command(after_help = examples![
        "dandori data put hg38.fa --name genome",
        "dandori data put images --name images --projects vision --copies 2",
    ])]
    Put(Put),

    /// Fetch a data set. In a job it comes from the nearest copy
    ///
    /// In a job with --checkpoint it exits with 75 if the job is first to be moved nearer to it.
    #[command(after_help = examples!["dandori data get genome --to hg38.fa", "dandori data get images"])]
    Get(get::Get),

    /// List the data sets that you may read, and where their replicas are
    #[command(after_help = examples!["dandori data list", "dandori data list --json"])]
    List(Format),

    /// Change who may read a data set, or how many sites keep it
    #[command(after_help = examples![
        "dandori data share genome --users ann,bob",
        "dandori data share genome --private",
        "dandori data share genome --copies 2",
    ])]
    Share(Share),

    /// Delete data sets and their replicas. Jobs that were given them keep theirs
    #[command(after_help = examples!["dandori data remove genome"])]
    Remove {
        #[arg(required = true, value_name = "NAME", value_parser = name)]
        names: Vec<String>,
        #[command(flatten)]
        format: Format,
    },

    /// Show where replicas should be, going by the reads so far, and what that gains
    ///
    /// The server plans by itself, and the agents carry the plan out. With --log it needs no server.
    #[command(after_help = examples!["dandori data plan", "dandori data plan --log access.csv --storage 30"])]
    Plan(plan::Plan),
}

#[derive(Args)]
pub struct Put {
    #[arg(value_hint = ValueHint::AnyPath)]
    path: PathBuf,
    /// By which jobs ask for it, and under which they find it [default: its own]
    #[arg(long, value_parser = name)]
    name: Option<String>,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct Share {
    #[arg(value_parser = name)]
    name: String,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    format: Format,
}

/// The flags for readers together replace the earlier rule.
#[derive(Args)]
struct Terms {
    /// Let these users read it
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = name)]
    users: Vec<String>,
    /// Let the members of these projects read it
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = name)]
    projects: Vec<String>,
    /// Let every user read it
    #[arg(long, conflicts_with_all = ["users", "projects"])]
    everyone: bool,
    /// Let only you read it, as at first
    #[arg(long, conflicts_with_all = ["users", "projects", "everyone"])]
    private: bool,
    /// Keep a replica at this many sites at least, whoever reads it [default: 0]
    #[arg(long, value_name = "N")]
    copies: Option<u32>,
}

impl Terms {
    fn change(self) -> Result<DataChange> {
        let (users, projects) = (self.users.into_iter().collect(), self.projects.into_iter().collect());
        let readers = Some(Readers { everyone: self.everyone, users, projects });
        let readers = readers.filter(|readers| self.private || *readers != Readers::default());
        let change = DataChange { version: None, readers, copies: self.copies };
        change.check().map_err(|invalid| BadUsage(invalid.0))?;
        Ok(change)
    }
}

fn name(text: &str) -> Result<String, Invalid> {
    let name = text.strip_prefix(DATA_PREFIX).unwrap_or(text);
    check_word(name).map(|()| name.into())
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Get(flags) => return get::get(flags),
            Self::Put(flags) => put(flags)?,
            Self::Plan(flags) => plan::plan(flags)?,
            Self::List(format) => list(format)?,
            Self::Share(Share { name, terms, format }) => {
                let change = terms.change()?;
                if change == DataChange::default() {
                    bail!(BadUsage("give --users, --projects, --everyone, --private or --copies".into()));
                }
                tell(&Connection::open()?.client()?.change_data(&name, &change)?, format)?;
            }
            Self::Remove { names, format } => {
                let (client, mut removed) = (Connection::open()?.client()?, Vec::new());
                for name in names {
                    removed.push(client.remove_data(&name)?);
                    note!("Removed the data set {name}.");
                }
                if format.json {
                    output::print_json(&removed)?;
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn put(Put { path, name: stated, terms, format }: Put) -> Result<()> {
    let cannot = || format!("cannot send {}", words::quoted(&path.clone().into()));
    // A link keeps its own name, and `.` has that of the folder.
    let whole = if path.file_name().is_some() { std::path::absolute(&path) } else { path.canonicalize() };
    let whole = whole.with_context(cannot)?;
    let (folder, own) =
        whole.parent().zip(whole.file_name()).with_context(cannot).context("name a file or folder in it")?;
    let name = stated.map_or_else(|| name(&own.to_string_lossy()), Ok);
    let name = name.map_err(|invalid| BadUsage(format!("{invalid}; give it one with --name")))?;
    let (change, selection) =
        (terms.change()?, dandori_files::inputs(folder, &[Path::new(own).to_owned().into()])?);
    selection.notes().iter().for_each(|note| warn(words::safe(note)));

    let connection = Connection::open_or_start()?;
    let link = Transfer::new(&connection);
    // It is better to hear of a name that is taken before the upload than after.
    let (me, known) = (link.persist(|client| client.me())?, link.persist(|client| client.data_set(&name)));
    let is_taken = match known {
        Ok(known) => known.set.owner != me.user,
        Err(error) => matches!(error, Error::Refused { status: 403, .. }),
    };
    if is_taken {
        bail!("another user has a data set named {name}; choose another name with --name");
    }
    let sent = dandori_files::send(&link, &selection, Purpose::Inputs).with_context(cannot)?;
    let change = DataChange { version: Some(sent.manifest), ..change };
    let set = link.persist(|client| client.change_data(&name, &change))?;
    drop(link);
    tell(&set, format)
}

fn tell(set: &DataSet, format: Format) -> Result<()> {
    let (name, files) = (&set.name, counted(set.files, "file"));
    note!("{DATA_PREFIX}{name} holds {files} ({}), and can be read by {}.", set.size, set.readers);
    if format.json { output::print_json(set) } else { Ok(()) }
}

fn list(format: Format) -> Result<()> {
    let sets = Connection::open()?.client()?.data_sets()?;
    if format.json {
        return output::print_json(&sets);
    }
    if sets.is_empty() {
        note!("There is no data set that you may read; `dandori data put PATH --name NAME` makes one.");
        return Ok(());
    }
    let mut table = Table::with_header(&["NAME", "OWNER", "SIZE", "FILES", "READERS", "READS", "REPLICAS"]);
    for DataStatus { set, replicas, reads, .. } in &sets {
        let places = replicas.iter().map(|it| match it.state {
            ReplicaState::Ready => it.node.clone(),
            state => format!("{} ({state})", it.node),
        });
        let places = Some(Vec::from_iter(places).join(", ")).filter(|places| !places.is_empty());
        let (size, files, readers) = (set.size.to_string(), set.files.to_string(), set.readers.to_string());
        table.row([
            set.name.clone(),
            set.owner.clone(),
            size,
            files,
            readers,
            reads.to_string(),
            places.unwrap_or("-".into()),
        ]);
    }
    table.print()?;
    for DataStatus { set, .. } in sets.iter().filter(|it| it.is_damaged) {
        warn(format!(
            "the server's copy of {} is damaged; unless a replica restores it, put it again",
            set.name
        ));
    }
    Ok(())
}
