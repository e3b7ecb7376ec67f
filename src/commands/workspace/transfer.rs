//! `workspace put` and `workspace get`. On either side a file is replaced whole or not at all.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::{io, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueHint};
use dandori_files::{Activity, Link};
use dandori_model::workspace::{Item, Place, UploadQuery};
use dandori_model::{Size, counted};
use serde_json::json;

use super::items_at;
use crate::commands::get::Transfer;
use crate::connection::Connection;
use crate::output::{self, Format, say, warn};

/// Files under way at once, so that small ones share the server's commits.
const LANES: usize = 4;

#[derive(Args)]
pub struct Put {
    /// Each arrives under its own name. `.` is all that is in this folder
    #[arg(required = true, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// The folder of the workspace, which is made if it is missing [default: the top]
    #[arg(long, value_name = "FOLDER")]
    to: Option<Place>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct Get {
    /// Each arrives under its own name. `.` is all that is in the workspace
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<Place>,
    /// The folder to write into, which is made if it is missing
    #[arg(long, value_name = "DIR", default_value = ".", value_hint = ValueHint::DirPath)]
    to: PathBuf,
    #[command(flatten)]
    format: Format,
}

/// A file or folder, on both sides.
struct Pair {
    here: PathBuf,
    there: Place,
    is_folder: bool,
    size: Size,
    mode: u32,
}

impl Put {
    pub fn execute(self, connection: &Connection) -> Result<()> {
        let (link, top, mut pairs) = (Transfer::new(connection), self.to.unwrap_or_default(), Vec::new());
        for path in self.paths {
            let there = if path.file_name().is_some() { named_in(&top, &path)? } else { top.clone() };
            find_here(path, there, &mut pairs)?;
        }
        carry(
            &link,
            Activity::Sending,
            pairs,
            self.format,
            |Pair { here, there, is_folder, mode, .. }| {
                if *is_folder {
                    return Ok(link.persist(|client| client.make_folder(there)).map(drop)?);
                }
                let file = File::open(here)?;
                let query = UploadQuery { path: there.clone(), mode: Some(*mode), ..UploadQuery::default() };
                Ok(link.persist(|client| client.upload_file(&query, &file)).map(drop)?)
            },
        )
    }
}

fn named_in(folder: &Place, path: &Path) -> Result<Place> {
    let name = path.file_name().and_then(|name| name.to_str());
    Ok(folder.join(
        name.with_context(|| format!("the name of {path:?} is not UTF-8; rename it, or pack it with tar"))?,
    )?)
}

/// A link that is named is followed. One that is found in a folder is left out.
fn find_here(here: PathBuf, there: Place, pairs: &mut Vec<Pair>) -> Result<()> {
    let cannot_read = || format!("cannot read {here:?}");
    let metadata = here.metadata().with_context(cannot_read)?;
    let is_folder = metadata.is_dir();
    ensure!(is_folder || metadata.is_file(), "{here:?} is not a file or a folder; write it to a file first");
    for child in
        is_folder.then(|| fs::read_dir(&here)).transpose().with_context(cannot_read)?.into_iter().flatten()
    {
        let (kind, path) = child.and_then(|it| Ok((it.file_type()?, it.path()))).with_context(cannot_read)?;
        if kind.is_dir() || kind.is_file() {
            find_here(path.clone(), named_in(&there, &path)?, pairs)?;
        } else {
            warn(format!("{path:?} is not sent: a workspace holds only files and folders"));
        }
    }
    let size = if is_folder { Size::ZERO } else { Size(metadata.len()) };
    pairs.push(Pair { here, there, is_folder, size, mode: metadata.permissions().mode() & 0o777 });
    Ok(())
}

impl Get {
    pub fn execute(self, connection: &Connection) -> Result<()> {
        let (link, mut pairs) = (Transfer::new(connection), Vec::new());
        for path in self.paths {
            let item = link.persist(|client| client.workspace_item(&path))?;
            find_there(&link, self.to.join(path.name()), path, &item, &mut pairs)?;
        }
        carry(
            &link,
            Activity::Fetching,
            pairs,
            self.format,
            |Pair { here, there, is_folder, mode, .. }| {
                if *is_folder {
                    return Ok(fs::create_dir_all(here)?);
                }
                let folder = here.parent().unwrap_or(&self.to);
                fs::create_dir_all(folder)?;
                let mut draft = tempfile::Builder::new()
                    .prefix(".dandori-")
                    .permissions(Permissions::from_mode(mode & 0o777))
                    .tempfile_in(folder)?;
                io::copy(&mut link.persist(|client| client.download_file(there))?, &mut draft)?;
                if here.exists() {
                    draft.as_file().sync_all()?;
                }
                Ok(draft.persist(here).map(drop).map_err(|failure| failure.error)?)
            },
        )
    }
}

fn find_there(
    link: &Transfer<'_>,
    here: PathBuf,
    there: Place,
    item: &Item,
    pairs: &mut Vec<Pair>,
) -> Result<()> {
    if item.entries > 0 {
        for child in link.persist(|client| items_at(client, &there))? {
            // Joining refuses a name that would lead out of the folder.
            let path = there.join(&child.name)?;
            find_there(link, here.join(path.name()), path, &child, pairs)?;
        }
    }
    let size = if item.is_folder { Size::ZERO } else { item.size };
    pairs.push(Pair { here, there, is_folder: item.is_folder, size, mode: item.mode });
    Ok(())
}

/// The first failure stops all lanes.
fn carry(
    link: &Transfer<'_>,
    activity: Activity,
    mut pairs: Vec<Pair>,
    format: Format,
    carry_one: impl Fn(&Pair) -> Result<()> + Sync,
) -> Result<()> {
    let is_sending = activity == Activity::Sending;
    let order = |a: &Pair, b: &Pair| if is_sending { a.there.cmp(&b.there) } else { a.here.cmp(&b.here) };
    pairs.sort_by(order);
    if let Some([a, b]) =
        pairs.array_windows().find(|[a, b]| order(a, b).is_eq() && !(a.is_folder && b.is_folder))
    {
        let [a, b] =
            [a, b].map(|it| if is_sending { it.here.as_path() } else { Path::new(it.there.as_str()) });
        bail!("{a:?} and {b:?} would arrive under the same name; take each to a folder of its own");
    }
    let total = pairs.iter().fold(Size::ZERO, |sum, pair| sum + pair.size);
    let (next, done) = (AtomicUsize::new(0), AtomicU64::new(0));
    let lane = || -> Result<()> {
        while let Some(pair) = pairs.get(next.fetch_add(1, Ordering::Relaxed)) {
            let carried = carry_one(pair).inspect_err(|_| next.store(pairs.len(), Ordering::Relaxed));
            carried.with_context(|| {
                format!("cannot {} {:?}", if is_sending { "send" } else { "write" }, pair.here)
            })?;
            link.progress(activity, Size(done.fetch_add(pair.size.0, Ordering::Relaxed)) + pair.size, total);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let lanes: io::Result<Vec<_>> =
            (0..LANES).map(|_| thread::Builder::new().spawn_scoped(scope, lane)).collect();
        lanes?.into_iter().try_for_each(|lane| lane.join().map_err(|_| anyhow!("a thread has failed"))?)
    })?;
    output::progress::hide();
    let files: Vec<_> = pairs
        .iter()
        .filter(|it| !it.is_folder)
        .map(|it| json!({"path": it.there, "size": it.size}))
        .collect();
    if format.json {
        return output::print_json(&json!({ "files": files }));
    }
    say!(
        "{} {} ({total}).",
        if is_sending { "Stored" } else { "Fetched" },
        counted(files.len() as u64, "file")
    )
}
