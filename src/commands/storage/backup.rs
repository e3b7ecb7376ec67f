//! Fetching a backup, and checking one.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use dandori_model::counted;
use dandori_server::storage::{Contents, is_backup, verify};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::commands::run::is_ignored;
use crate::connection::{Connection, Patience};
use crate::output::{self, Format, say, words};

const BUFFER: usize = 256 << 10;

#[derive(Args)]
pub struct Backup {
    /// The file to write. An earlier backup there is replaced once the new one is whole
    path: PathBuf,
    #[command(flatten)]
    format: Format,
}

pub fn backup(Backup { path, format }: &Backup) -> Result<()> {
    let cannot = || format!("cannot write {}", path.display());
    must_be_replaceable(path).with_context(cannot)?;
    let whole_path = std::path::absolute(path).with_context(cannot)?;
    let (Some(folder), Some(name)) = (whole_path.parent(), whole_path.file_name()) else { bail!(cannot()) };
    // Only its owner can read it, from the moment that it is made.
    let stem = format!("{}.partial-", name.display());
    let draft = tempfile::Builder::new().prefix(&stem).tempfile_in(folder).with_context(cannot)?;
    remove_on_signal(draft.path().into())?;

    let from = Connection::open()?.persist(Patience::BRIEF, |client| client.backup())?;
    let mut tee = Tee { from, to: draft.as_file(), unwritten: None };
    let verified = verify(BufReader::with_capacity(BUFFER, &mut tee), "the server's answer".as_ref());
    tee.unwritten.map_or(Ok(()), Err).with_context(cannot)?;
    let contents = verified.context("no backup was made")?;
    draft.as_file().sync_all().with_context(cannot)?;
    draft.persist(path).map_err(|failure| failure.error).with_context(cannot)?;
    File::open(folder).and_then(|folder| folder.sync_all()).with_context(cannot)?;
    report(&contents, *format, &format!("Saved {} in {}.", describe(&contents), path.display()))
}

pub fn check(path: &Path, format: Format) -> Result<()> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let contents = verify(BufReader::with_capacity(BUFFER, file), path)?;
    report(&contents, format, &format!("{} is whole. It holds {}.", path.display(), describe(&contents)))
}

pub fn describe(contents: &Contents) -> String {
    // Small files lie in the database, and are not counted.
    let large = match contents.files {
        0 => String::new(),
        files => format!(" ({} in {})", contents.file_bytes, counted(files, "large file")),
    };
    let (jobs, made) = (counted(contents.jobs, "job"), words::moment(contents.made));
    format!("{jobs}, all output and all workspaces{large} as of {made}")
}

fn report(contents: &Contents, format: Format, line: &str) -> Result<()> {
    if contents.missing_files > 0 {
        let missing = counted(contents.missing_files, "staged file");
        output::warn(format!("the server had lost {missing}; its log names them"));
    }
    if format.json { output::print_json(contents) } else { say!("{line}") }
}

fn must_be_replaceable(path: &Path) -> Result<()> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        metadata => metadata?,
    };
    ensure!(metadata.is_file(), "it is not a file; name the file that is to hold the backup");
    let mut start = Vec::new();
    File::open(path)?.take(64).read_to_end(&mut start)?;
    ensure!(start.is_empty() || is_backup(&start), "it exists, and is not a backup; choose another name");
    Ok(())
}

fn remove_on_signal(path: PathBuf) -> Result<()> {
    // One that is ignored, as under `nohup`, stays so.
    let mut signals = signal_hook::iterator::Signals::new(
        [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&it| !is_ignored(it)),
    )?;
    std::thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            let _ = fs::remove_file(&path);
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

/// Writes all that is read through it.
struct Tee<'a, R> {
    from: R,
    to: &'a File,
    unwritten: Option<io::Error>,
}

impl<R: Read> Read for Tee<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.from.read(into)?;
        self.to.write_all(&into[..count]).map_err(|error| self.unwritten.insert(error).kind())?;
        Ok(count)
    }
}
