//! The file that shows a later bridge which runs to look for: one line of JSON for each event.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dandori_agent::identity::save;
use dandori_agent::spool::random;
use dandori_model::wire::{Assignment, JobLaunch, Steering};
use dandori_model::{JobId, Moment, OsText, RunId};
use serde::{Deserialize, Serialize};

use crate::outlet::{Resumed, Run};

const VERSION: u32 = 1;
/// Some thousands of short tasks share the cost of one rewrite.
const SLACK_BYTES: usize = 1 << 20;

/// The first line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    version: u32,
    /// As in `Setup::mark`.
    pub mark: String,
    /// As in `Hello::life`.
    pub life: String,
    /// Where the runs have gone, in words. They can be found again only there.
    pub destination: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    /// Of the runs of its job that follow.
    Launch(Arc<JobLaunch>),
    Taken {
        assignment: Assignment,
        staged_in: Option<OsText>,
    },
    Steered(RunId, Steering),
    Started(RunId, Moment),
    Dropped(Vec<RunId>),
}

/// What is in memory is always right, even while the file cannot be written.
pub struct Records {
    path: PathBuf,
    pub header: Header,
    runs: BTreeMap<RunId, Resumed>,
    /// The last of each job that is in the file, or on its way there.
    launches: HashMap<JobId, Arc<JobLaunch>>,
    unwritten: Vec<u8>,
    /// `None` when it has to be written anew. After a failure nothing is appended, so a torn line is the last.
    file: Option<File>,
    length: usize,
    rewrite_at: usize,
}

fn word() -> String {
    format!("{:016x}", random())
}

fn append(bytes: &mut Vec<u8>, line: &impl Serialize) {
    // Writing to memory fails only for maps with odd keys, and no line has one.
    serde_json::to_writer(&mut *bytes, line).ok();
    bytes.push(b'\n');
}

impl Records {
    /// Records that may lack a run begin a new life. Nothing is written before [`Self::write`].
    pub fn read(path: &Path) -> io::Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            bytes => bytes?,
        };
        let mut lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        let first = lines.next().unwrap_or_default();
        if serde_json::from_slice(first).is_ok_and(|Versioned { version }| version != VERSION) {
            return Err(io::Error::other("a newer dandori wrote it; start that one"));
        }
        let fresh = |_| Header { version: VERSION, mark: word(), life: word(), destination: String::new() };
        let header = serde_json::from_slice(first);
        // Without its mark, a run would be sought under the wrong name and taken never to have begun.
        let lines = lines.take(if header.is_ok() { usize::MAX } else { 0 });
        let mut records = Self {
            path: path.into(),
            header: header.unwrap_or_else(fresh),
            runs: BTreeMap::new(),
            launches: HashMap::new(),
            unwritten: Vec::new(),
            file: None,
            length: 0,
            rewrite_at: 0,
        };
        let damaged =
            lines.filter(|line| serde_json::from_slice(line).ok().and_then(|it| records.apply(it)).is_none());
        if damaged.count() > 0 {
            log::warn!("{} is damaged, so some runs may be taken for lost", path.display());
            records.header.life = word();
        }
        Ok(records)
    }

    pub fn runs(&self) -> impl Iterator<Item = &Resumed> {
        self.runs.values()
    }

    pub fn complaint(&self, error: &io::Error) -> String {
        format!("cannot write {}: {error}", self.path.display())
    }

    /// Returns the run with the one copy of its launch that all runs of its job share.
    pub fn take(&mut self, run: Run) -> Run {
        let job = run.assignment.job;
        let launch = match self.launches.get(&job) {
            Some(known) if Arc::ptr_eq(known, &run.launch) || *known == run.launch => Arc::clone(known),
            _ => {
                self.note(Line::Launch(Arc::clone(&run.launch)));
                run.launch
            }
        };
        let staged_in = run.staged_in.clone().map(|path| path.into_os_string().into());
        self.note(Line::Taken { assignment: run.assignment.clone(), staged_in });
        Run { launch, ..run }
    }

    pub fn steer(&mut self, run: RunId, steering: Steering) {
        self.note(Line::Steered(run, steering));
    }

    pub fn start(&mut self, run: RunId, at: Moment) {
        self.note(Line::Started(run, at));
    }

    pub fn drop_runs(&mut self, runs: Vec<RunId>) {
        self.note(Line::Dropped(runs));
    }

    fn note(&mut self, line: Line) {
        append(&mut self.unwritten, &line);
        self.apply(line);
    }

    /// `None` if a line that it needs is missing.
    fn apply(&mut self, line: Line) -> Option<()> {
        match line {
            Line::Launch(launch) => drop(self.launches.insert(launch.job, launch)),
            Line::Taken { assignment, staged_in } => {
                let launch = Arc::clone(self.launches.get(&assignment.job)?);
                let run = Run { launch, assignment, staged_in: staged_in.map(|it| it.as_path().into()) };
                self.runs.insert(run.assignment.run, Resumed { run, started: None });
            }
            Line::Steered(run, steering) => {
                self.runs.entry(run).and_modify(|it| it.run.assignment.steering = steering);
            }
            Line::Started(run, at) => drop(self.runs.entry(run).and_modify(|it| it.started = Some(at))),
            Line::Dropped(runs) => runs.iter().for_each(|run| drop(self.runs.remove(run))),
        }
        Some(())
    }

    /// With `sync`, all that was noted then outlasts the machine.
    pub fn write(&mut self, sync: bool) -> io::Result<()> {
        // Writes to a file that someone has removed succeed, and tell the next bridge nothing.
        let is_linked = |file: &File| !sync || rustix::fs::fstat(file).is_ok_and(|stat| stat.st_nlink > 0);
        let bytes = std::mem::take(&mut self.unwritten);
        self.length += bytes.len();
        let Some(mut file) =
            self.file.take().filter(|file| self.length <= self.rewrite_at && is_linked(file))
        else {
            return self.rewrite();
        };
        file.write_all(&bytes)?;
        if sync {
            file.sync_data()?;
        }
        self.file = Some(file);
        Ok(())
    }

    fn rewrite(&mut self) -> io::Result<()> {
        self.launches.clear();
        append(&mut self.unwritten, &self.header);
        for (id, Resumed { run, started }) in std::mem::take(&mut self.runs) {
            self.take(run);
            started.into_iter().for_each(|at| self.start(id, at));
        }
        let bytes = std::mem::take(&mut self.unwritten);
        save(&self.path, &bytes)?;
        (self.length, self.rewrite_at) = (bytes.len(), 2 * bytes.len() + SLACK_BYTES);
        self.file = Some(File::options().append(true).open(&self.path)?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn run(id: u64) -> Run {
        let launch = json!({"program": {"command": ["true"]}, "folder": "/"});
        let launch = json!({"job": 1, "launch": launch, "account": "a", "output_limit": 1, "kill_grace": 1});
        let steering = json!({"course": "run"});
        let assignment =
            json!({"run": id, "job": 1, "attempt": 1, "cpus": 1, "token": "", "steering": steering});
        Run {
            launch: from_value(launch).unwrap(),
            assignment: from_value(assignment).unwrap(),
            staged_in: None,
        }
    }

    fn summary(records: &Records) -> (Header, Vec<(u64, bool)>) {
        (
            records.header.clone(),
            records.runs().map(|it| (it.run.assignment.run.0, it.started.is_some())).collect(),
        )
    }

    #[test]
    fn a_torn_last_line_is_ignored_and_other_damage_begins_a_new_life() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("records");
        let mut records = Records::read(&path).unwrap();
        records.take(run(1));
        records.start(RunId(1), Moment::default());
        records.write(true).unwrap();
        let (before, length) = (summary(&records), records.length);
        records.take(run(2));
        records.write(true).unwrap();
        let mut whole = fs::read(&path).unwrap();
        assert_eq!(summary(&Records::read(&path).unwrap()).1, [(1, true), (2, false)]);
        for cut in length..whole.len() {
            fs::write(&path, &whole[..cut]).unwrap();
            assert_eq!(summary(&Records::read(&path).unwrap()), before);
        }
        whole[length - 9..length - 1].fill(0);
        fs::write(&path, &whole).unwrap();
        let damaged = Records::read(&path).unwrap();
        assert!(damaged.header.life != before.0.life && damaged.header.mark == before.0.mark);
        whole[0] = 0;
        fs::write(&path, &whole).unwrap();
        assert_eq!(Records::read(&path).unwrap().runs().count(), 0);
    }

    #[test]
    fn dropped_runs_are_reclaimed_and_a_removed_file_is_made_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("records");
        let mut records = Records::read(&path).unwrap();
        for id in 0..10_000 {
            records.take(run(id));
            records.drop_runs(Vec::from_iter((id != 7).then_some(RunId(id))));
            records.write(false).unwrap();
        }
        assert!(fs::read(&path).unwrap().len() < SLACK_BYTES + 4096);
        fs::remove_file(&path).unwrap();
        records.write(true).unwrap();
        assert_eq!(summary(&Records::read(&path).unwrap()), (records.header.clone(), vec![(7, false)]));
    }
}
