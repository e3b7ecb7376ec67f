//! `data get`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueHint};
use dandori_agent::stage::Nearby;
use dandori_client::Shelf;
use dandori_files::{Destination, Link, ServerFiles};
use dandori_model::checkpoint::{SAVED, SIGNALLED};
use dandori_model::data::Reading;
use dandori_model::files::EntryKind;
use dandori_model::{OsText, counted};
use serde_json::json;

use crate::commands::get::Transfer;
use crate::connection::Connection;
use crate::output::{self, Format, note, words};

/// For the job's signal to come by way of its agent, which may be away.
const SIGNAL_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct Get {
    #[arg(value_parser = super::name)]
    name: String,
    /// What the file or folder is to be called. A file goes into a folder of that name [default: NAME]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    to: Option<PathBuf>,
    /// Write over what is there. Files that the data set does not have stay. Inside a job this is the default
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    format: Format,
}

pub fn get(Get { name, to, overwrite, format }: Get) -> Result<ExitCode> {
    let connection = Connection::open()?;
    let link = Transfer::new(&connection);
    let Reading { contents, moves_to } = link.persist(|client| client.begin_read(&name))?;
    if let Some(site) = moves_to.filter(|_| is_signalled()) {
        note!(
            "The job moves to {}, nearer to {name}. It should save, and fetch that again there.",
            words::safe(&site)
        );
        return Ok(ExitCode::from(SAVED));
    }
    let source = ServerFiles { link: &link, shelf: Shelf::Data(&name), manifest: contents.manifest };
    let delivery = source.delivery(None)?;
    let is_folder = delivery.manifest().entries.first().is_some_and(|top| top.kind == EntryKind::Folder);
    let to = target(to, &name, is_folder)?;
    let is_taken = to.read_dir().map_or(to.exists(), |mut entries| entries.next().is_some());
    if is_taken && !overwrite && std::env::var_os("DANDORI_JOB").is_none() {
        bail!("{to:?} is there already; remove it, choose another place with --to, or give --overwrite");
    }
    let Some((folder, own)) = to.parent().zip(to.file_name()) else {
        bail!("cannot write to {to:?}; name a folder in it")
    };
    let delivery = delivery.renamed(&own.to_owned().into())?;
    let nearby = Nearby::of_this_process(&connection.client()?)?;
    nearby
        .unpack(&delivery, &source, &Destination::folder(folder)?)
        .with_context(|| format!("cannot fetch {name}"))?;
    nearby.report();
    drop(link);
    let path = OsText::from(to);
    note!("Fetched {} ({}) to {}.", counted(contents.files, "file"), contents.size, words::quoted(&path));
    if format.json {
        let (version, files, size) = (contents.manifest, contents.files, contents.size);
        output::print_json(
            &json!({"name": name, "version": version, "path": path, "files": files, "size": size}),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The whole path of what is written. A link that is named is followed.
fn target(to: Option<PathBuf>, name: &str, is_folder: bool) -> Result<PathBuf> {
    let means_folder = |to: &Path| to.is_dir() || to.as_os_str().as_encoded_bytes().ends_with(b"/");
    let to = match to {
        Some(to) if !is_folder && means_folder(&to) => to.join(name),
        to => to.unwrap_or_else(|| name.into()),
    };
    to.canonicalize().or_else(|_| std::path::absolute(&to)).with_context(|| format!("cannot write to {to:?}"))
}

/// Waits until the job has been asked to save. A script that went on sooner would find no data, and no trap to run.
fn is_signalled() -> bool {
    let Some(own) = std::env::var_os("DANDORI_PRIVATE") else { return false };
    let (note, start) = (Path::new(&own).join(SIGNALLED), Instant::now());
    while !note.exists() && start.elapsed() < SIGNAL_PATIENCE {
        std::thread::sleep(Duration::from_millis(10));
    }
    note.exists()
}
