//! The logs that commands read, and the files that they write.

use std::error::Error;
use std::fmt::Display;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use dandori_model::{Moment, Size, counted};
use dandori_trace::{JobLog, LoadLog, Problems};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use tempfile::NamedTempFile;

use crate::BadUsage;
use crate::output::{self, ClosedPipe, Format, note, progress, words};
use crate::submission::read_up_to;

/// The name of stdin and of stdout.
const STREAM: &str = "-";

/// Tells of malformed rows on stderr.
pub fn read_jobs(path: &Path) -> Result<JobLog> {
    read(path, dandori_trace::read_jobs).inspect(|log| tell(path, &log.problems))
}

pub fn read_load(path: &Path) -> Result<LoadLog> {
    read(path, dandori_trace::read_load).inspect(|log| tell(path, &log.problems))
}

fn read<T>(path: &Path, reader: fn(&Path) -> dandori_trace::Result<T>) -> Result<T> {
    let log = working(&format!("Reading {}", name(path)), || reader(path));
    log.map_err(|error| anyhow!(error.0.lines().map(words::safe).collect::<Vec<_>>().join("\n")))
}

/// A file or stdin, unpacked if it is gzipped. Past `limit` it has one byte more, for its reader to refuse.
pub fn read_whole(path: &Path, limit: Size) -> Result<Vec<u8>> {
    let read = || {
        let file = File::open(if path == STREAM { Path::new("/dev/stdin") } else { path })?;
        match read_up_to(file, limit)? {
            bytes if bytes.starts_with(b"\x1f\x8b") => read_up_to(MultiGzDecoder::new(&bytes[..]), limit),
            bytes => Ok(bytes),
        }
    };
    read().with_context(|| format!("cannot read {}", name(path)))
}

fn tell(path: &Path, problems: &Problems) {
    if problems.count == 0 {
        return;
    }
    output::warn(format!("left out {} of {}:", counted(problems.count, "malformed row"), name(path)));
    for problem in &problems.listed {
        note!("  {}", words::safe(&problem.to_string()));
    }
    let unlisted = problems.count - problems.listed.len() as u64;
    if unlisted > 0 {
        note!("  and {unlisted} more");
    }
}

pub fn name(path: &Path) -> String {
    if path == STREAM { "stdin".into() } else { words::safe(&path.to_string_lossy()) }
}

/// Says on a terminal what is taking its time.
pub fn working<T>(what: &str, work: impl FnOnce() -> T) -> T {
    if progress::is_wanted() {
        progress::show(what);
    }
    let outcome = work();
    progress::hide();
    outcome
}

/// Takes one of these values, which the help lists.
pub fn one_of<T>(values: &[T]) -> impl TypedValueParser<Value = T> + use<T>
where
    T: Display + FromStr<Err: Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    let names = values.iter().map(|value| &*value.to_string().leak());
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

/// A moment as logs have it.
pub fn seconds(moment: Moment) -> f64 {
    moment.as_micros() as f64 / 1e6
}

/// Where `--out` goes.
pub enum Out {
    Stdout,
    /// A device or a pipe, which cannot be replaced.
    Special(PathBuf),
    /// It is written beside its place and then moved there, so that it is whole or not there at all.
    Replaced {
        path: PathBuf,
        gzipped: bool,
    },
}

impl Out {
    /// For a command that also prints a report. Fails now, before the work, if the file cannot be written.
    pub fn beside_report(path: Option<&Path>, input: &Path, format: Format) -> Result<Option<Self>> {
        let Some(path) = path else { return Ok(None) };
        let identity = |file: Metadata| file.is_file().then(|| (file.dev(), file.ino()));
        let identity = |path: &Path| fs::metadata(path).ok().and_then(identity);
        let read = identity(if input == STREAM { Path::new("/dev/stdin") } else { input });
        if path != STREAM && read.is_some() && read == identity(path) {
            Err(BadUsage(format!("--out {} is the log that is being read; name another file", name(path))))?;
        }
        let out = Self::to(path)?;
        if out.is_stdout() && format.json {
            Err(BadUsage("--json and --out - would both go to stdout; give --out a file".into()))?;
        }
        Ok(Some(out))
    }

    pub fn to(path: &Path) -> Result<Self> {
        if path == STREAM || path == "/dev/stdout" {
            return Ok(Self::Stdout);
        }
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => Err(anyhow!("{} is a folder; name a file in it", name(path))),
            Ok(found) if !found.is_file() => Ok(Self::Special(path.into())),
            _ => {
                let gzipped = path.extension().is_some_and(|ending| ending == "gz");
                // A link stays a link, and the file that it leads to is replaced.
                let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
                draft_of(&path).with_context(|| format!("cannot write {}", name(&path)))?;
                Ok(Self::Replaced { path, gzipped })
            }
        }
    }

    pub fn is_stdout(&self) -> bool {
        matches!(self, Self::Stdout)
    }

    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let (written, place) = match self {
            Self::Stdout => (buffered(io::stdout().lock(), fill), "to stdout".into()),
            Self::Special(path) => (File::create(path).and_then(|file| buffered(file, fill)), name(path)),
            Self::Replaced { path, gzipped } => (replace(path, *gzipped, fill), name(path)),
        };
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
            outcome => outcome.with_context(|| format!("cannot write {place}")),
        }
    }

    pub fn write_csv<const N: usize>(
        &self,
        header: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> Result<()> {
        self.write(|out| {
            let mut table = csv::Writer::from_writer(out);
            let mut rows = [header.map(String::from)].into_iter().chain(rows);
            rows.try_for_each(|row| table.write_record(row)).map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            })?;
            table.flush()
        })
    }
}

/// Users' text, made unable to be a spreadsheet's formula.
pub fn cell(text: &str) -> String {
    let guard = if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", words::safe(text))
}

fn buffered(out: impl Write, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    fill(&mut out)?;
    out.flush()
}

fn draft_of(path: &Path) -> io::Result<NamedTempFile> {
    let permissions = fs::metadata(path).map_or(Permissions::from_mode(0o666), |old| old.permissions());
    let folder = path.parent().unwrap_or(Path::new("."));
    let draft = tempfile::Builder::new().prefix(".dandori-").permissions(permissions).tempfile_in(folder);
    // The error would name the draft, which the user has never heard of.
    draft.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
        kind => kind.into(),
    })
}

fn replace(
    path: &Path,
    gzipped: bool,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let draft = draft_of(path)?;
    if gzipped {
        let mut packed = GzEncoder::new(draft.as_file(), Compression::default());
        buffered(&mut packed, fill)?;
        packed.finish()?;
    } else {
        buffered(draft.as_file(), fill)?;
    }
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
