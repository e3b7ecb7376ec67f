//! What the tasks themselves say that they did, in the file that `task.sh` appends to.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};

/// One attempt of one task. A job that is no array has the task 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    pub job: u64,
    pub task: u32,
    pub attempt: u32,
}

pub struct Witnesses {
    pub starts: BTreeMap<Run, u32>,
    pub ends: BTreeSet<Run>,
    file: BufReader<File>,
    line: String,
}

impl Witnesses {
    pub fn create(folder: &Path) -> Result<Self> {
        let file = BufReader::new(File::create_new(folder.join("witnesses"))?);
        Ok(Self { starts: BTreeMap::new(), ends: BTreeSet::new(), file, line: String::new() })
    }

    pub fn catch_up(&mut self) -> Result<()> {
        while self.file.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            let line = std::mem::take(&mut self.line);
            match parse(&line).with_context(|| format!("cannot read the witness {line:?}"))? {
                ("began", run) => *self.starts.entry(run).or_default() += 1,
                (_, run) => drop(self.ends.insert(run)),
            }
        }
        Ok(())
    }
}

fn parse(line: &str) -> Option<(&str, Run)> {
    let [event @ ("began" | "ended"), job, task, attempt] = line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    Some((event, Run { job: job.parse().ok()?, task: task.parse().ok()?, attempt: attempt.parse().ok()? }))
}
