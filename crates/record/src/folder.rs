//! The folder that the wrappers of one node share.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use dandori_model::calls::{RECORDING, Recording};
use rustix::fs::{Mode, OFlags};

use crate::{strace, uftrace};

const PREFIX: &str = "calls-";
const SUMMARY: &str = "summary.json";

/// What all wrappers recorded in `folder`. Call it once their processes have gone.
pub fn gather(folder: &Path) -> Recording {
    let mut whole = Recording::default();
    for own in entries(folder).filter(|path| file_name(path).starts_with(PREFIX)) {
        let summary = serde_json::from_str::<Recording>(&read(&own.join(SUMMARY)));
        let part = summary.ok().filter(|part| part.check().is_ok()).unwrap_or_else(|| salvage(&own));
        uftrace::free_memory(&own);
        whole.processes.extend(part.processes);
        for note in part.notes {
            if !whole.notes.contains(&note) {
                whole.notes.push(note);
            }
        }
    }
    whole.prune(RECORDING);
    whole
}

/// What the tracer of a killed wrapper had written.
fn salvage(own: &Path) -> Recording {
    let mut processes = strace::Reader::new(own).processes();
    processes.extend(uftrace::Reader::new(own).processes());
    processes.iter_mut().for_each(|process| process.is_partial = true);
    let note = "The tracer was killed, so the trace is cut off, and is used as far as it goes.";
    Recording { processes, notes: vec![note.into()] }
}

/// Makes a folder for one wrapper.
pub fn claim(folder: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    Ok(tempfile::Builder::new().prefix(PREFIX).tempdir_in(fs::canonicalize(folder)?)?.keep())
}

pub fn save(own: &Path, recording: &Recording) -> io::Result<()> {
    fs::write(own.join(SUMMARY), serde_json::to_vec(recording)?)
}

/// By name.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths.into_iter()
}

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The job can write in the folder, so links are not followed and only plain files are opened.
pub fn open(path: &Path, access: OFlags) -> Option<File> {
    let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    file.metadata().ok()?.is_file().then_some(file)
}

/// The first 64M of a file, or nothing.
pub fn read(path: &Path) -> String {
    let mut bytes = Vec::new();
    if let Some(file) = open(path, OFlags::RDONLY) {
        let _ = file.take(64 << 20).read_to_end(&mut bytes);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
