//! Opens the files that a job names for its standard streams, from the current folder.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;

use dandori_model::slurm::Allocation;
use dandori_model::wire::{Assignment, Ending};
use dandori_model::{OsText, Stream};
use rustix::fs::OFlags;

use super::program::NotStarted;

pub struct Redirect {
    path: OsText,
    truncates: bool,
}

impl Redirect {
    /// A retry appends, as do the tasks of an array that share a file.
    pub fn new(pattern: &OsText, assignment: &Assignment) -> Self {
        let Expanded { path, is_shared } = Expanded::new(pattern, assignment);
        Self { path, truncates: assignment.attempt == 1 && !is_shared }
    }

    pub fn as_slurm(pattern: &OsText, allocation: &Allocation) -> Self {
        Self { path: allocation.naming().expand(pattern), truncates: !allocation.batch.appends }
    }

    pub fn open_input(&self) -> Result<OwnedFd, NotStarted> {
        let path = &self.path;
        let opened = open(path, OpenOptions::new().read(true), OFlags::empty()).and_then(|file| {
            if file.metadata()?.is_dir() {
                Err(io::Error::from_raw_os_error(libc::EISDIR))
            } else {
                Ok(file.into())
            }
        });
        opened.map_err(|error| NotStarted::because(format!("cannot read {path:?} for stdin: {error}")))
    }

    /// Always for appending, so that streams and tasks that share a file do not overwrite each other.
    pub fn open_output(&self, stream: Stream) -> Result<OwnedFd, NotStarted> {
        let (path, mut options) = (&self.path, OpenOptions::new());
        options.write(true).create(true).truncate(self.truncates);
        let opened = match (open(path, &mut options, OFlags::APPEND), path.as_path().parent()) {
            (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
                fs::create_dir_all(parent).and_then(|()| open(path, &mut options, OFlags::APPEND))
            }
            (opened, _) => opened,
        };
        let failure = |error| NotStarted::because(format!("cannot write {stream} to {path:?}: {error}"));
        opened.map(OwnedFd::from).map_err(failure)
    }
}

/// Slurm's users look at the end of a job's error file for why it was ended.
pub struct Epitaph {
    file: File,
    subject: String,
}

impl Epitaph {
    /// Only for a plain file, since a pipe could keep the keeper waiting.
    pub fn new(allocation: &Allocation, stderr: &OwnedFd) -> Option<Self> {
        let (file, naming) = (File::from(stderr.try_clone().ok()?), allocation.naming());
        let subject = format!("JOB {} ON {}", naming.job, naming.node);
        file.metadata().ok()?.is_file().then_some(Self { file, subject })
    }

    pub fn explain(&self, failure: &NotStarted) {
        writeln!(&self.file, "dandori: error: {} could not start: {}", self.subject, failure.problem).ok();
    }

    pub fn write(mut self, ending: &Ending) {
        let why = match ending {
            Ending::Stopped(_) => "",
            Ending::TimedOut(_) => " DUE TO TIME LIMIT",
            Ending::OutOfMemory(_) | Ending::Crowded(_) => " DUE TO MEMORY LIMIT",
            _ => return,
        };
        let line = format!("dandori: error: *** {} CANCELLED{why} ***\n", self.subject);
        self.file.write_all(line.as_bytes()).ok();
    }
}

/// Does not wait for the other end of a named pipe, since a keeper that waits can enforce nothing.
fn open(path: &OsText, options: &mut OpenOptions, flags: OFlags) -> io::Result<File> {
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path.as_path())?;
    rustix::fs::fcntl_setfl(&file, flags)?;
    Ok(file)
}

struct Expanded {
    path: OsText,
    /// Other tasks of the array get the same path.
    is_shared: bool,
}

impl Expanded {
    fn new(pattern: &OsText, assignment: &Assignment) -> Self {
        let (mut path, mut is_shared) = (Vec::new(), assignment.task.is_some());
        let mut rest = pattern.0.as_slice();
        while let Some((&byte, after)) = rest.split_first() {
            let value = match (byte, after.first()) {
                (b'%', Some(b'j')) => assignment.job.to_string(),
                (b'%', Some(b'n')) => assignment.attempt.to_string(),
                (b'%', Some(b'%')) => "%".into(),
                (b'%', Some(b'a')) => {
                    is_shared = false;
                    assignment.task.unwrap_or_default().to_string()
                }
                _ => {
                    path.push(byte);
                    rest = after;
                    continue;
                }
            };
            path.extend(value.bytes());
            rest = &after[1..];
        }
        Self { path: OsText(path), is_shared }
    }
}

#[cfg(test)]
mod tests {
    use dandori_model::{JobId, RunId};

    use super::*;

    fn assignment(task: Option<u32>, attempt: u32) -> Assignment {
        let (run, job, token, steering) = (RunId(1), JobId(12), String::new(), Default::default());
        Assignment {
            forward: None,
            gang: None,
            gpus: None,
            run,
            job,
            task,
            line: None,
            attempt,
            cpus: 1,
            token,
            steering,
        }
    }

    #[test]
    fn patterns_are_expanded() {
        let expanded = Expanded::new(&"%j/%a.%n %%a %x%".into(), &assignment(Some(3), 2));
        assert_eq!((expanded.path, expanded.is_shared), ("12/3.2 %a %x%".into(), false));
        assert!(Expanded::new(&"%j.%%a".into(), &assignment(Some(3), 1)).is_shared);
    }

    #[test]
    fn only_a_first_attempt_with_a_file_of_its_own_truncates() {
        let folder = tempfile::tempdir().unwrap();
        let pattern = OsText::from(folder.path().join("%j/out"));
        let write = |task, attempt, text: &str| {
            let opened =
                Redirect::new(&pattern, &assignment(task, attempt)).open_output(Stream::Stdout).unwrap();
            File::from(opened).write_all(text.as_bytes()).unwrap();
            fs::read_to_string(folder.path().join("12/out")).unwrap()
        };
        assert_eq!(write(None, 1, "a"), "a");
        assert_eq!(write(None, 2, "b"), "ab");
        assert_eq!(write(Some(1), 1, "c"), "abc");
        assert_eq!(write(None, 1, "d"), "d");
    }
}
