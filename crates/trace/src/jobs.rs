//! A log of jobs, whatever its format.

use std::io::Read;
use std::path::Path;

use dandori_model::Target;
use dandori_model::learn::PastJob;
use serde::Serialize;

use crate::error::{quoted, refuse};
use crate::gathered::Gathered;
use crate::lines::{Lines, with_file};
use crate::{Error, Problems, Result, jsonl, limits, load, sacct, swf};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Jsonl,
    Swf,
    Sacct,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct JobLog {
    pub format: Format,
    /// In the order of the file, and with the ids that they have in it.
    pub jobs: Vec<PastJob>,
    /// The size of the machine, where the log states it.
    pub processors: Option<u32>,
    /// Sound rows of jobs that never ran or had not ended.
    pub not_run: u64,
    pub problems: Problems,
    /// The ids that an export replaced to keep its own unique, by place in `jobs`.
    pub(crate) origins: Vec<(usize, Target)>,
}

impl JobLog {
    /// The jobs as a server's history takes them: under their first ids, and in order of end.
    pub fn into_history(mut self) -> Vec<PastJob> {
        for (place, origin) in self.origins {
            self.jobs[place].id = origin;
        }
        self.jobs.iter_mut().for_each(|job| job.imported = true);
        self.jobs.sort_by_key(|job| job.ended);
        self.jobs
    }
}

/// Reads a file, or stdin for `-`.
pub fn read_jobs(path: &Path) -> Result<JobLog> {
    with_file(path, |file| parse_jobs(file))
}

pub fn parse_jobs(source: impl Read) -> Result<JobLog> {
    let mut lines = Lines::new(source)?;
    let mut gathered = Gathered::default();
    (gathered.log.format, gathered.log.problems) = find_format(&mut lines)?;
    match gathered.log.format {
        Format::Jsonl => jsonl::read(&mut lines, &mut gathered)?,
        Format::Swf => swf::read(&mut lines, &mut gathered)?,
        Format::Sacct => sacct::read(&mut lines, &mut gathered)?,
    }
    let log = gathered.log;
    if log.jobs.is_empty() {
        log.problems.explain_emptiness()?;
        if log.format == Format::Sacct {
            refuse!(
                "it holds no job that ran and has ended. To reach further back, use\n  {}",
                sacct::COMMAND
            );
        }
        refuse!("it holds no job that ran and has ended; give a log of finished jobs");
    }
    Ok(log)
}

/// Stops before the first line that shows the format. The lines before it are malformed rows, unless they are
/// the title of a table.
fn find_format(lines: &mut Lines) -> Result<(Format, Problems)> {
    let (mut first, mut skipped) = (None, Problems::default());
    for _ in 0..=limits::PREAMBLE_LINES {
        let Some(line) = lines.next()? else { break };
        let found = if jsonl::recognises(&line.text) {
            (Format::Jsonl, skipped)
        } else if sacct::recognises(&line.text) {
            (Format::Sacct, Problems::default())
        } else if swf::recognises(&line.text) {
            (Format::Swf, skipped)
        } else {
            refuse_near_miss(&line.text)?;
            skipped.note(line.number, Error(format!("{} is not a job", quoted(&line.text))));
            first.get_or_insert(line.text);
            continue;
        };
        lines.put_back(line);
        return Ok(found);
    }
    let Some(first) = first else { refuse!("it is empty") };
    refuse!(
        "it starts with {}, which is not JSON Lines, SWF with its 18 fields, or the header of sacct with JobID \
         in it, and neither is any of the next {} lines. From Slurm, make a log with\n  {}",
        quoted(&first),
        limits::PREAMBLE_LINES,
        sacct::COMMAND
    )
}

fn refuse_near_miss(line: &str) -> Result<()> {
    let line = line.trim();
    if line == "[" || line.strip_prefix('[').is_some_and(jsonl::recognises) {
        refuse!("it is one JSON list, and each job needs a line; `jq -c '.[]'` converts it");
    }
    if line == "{" {
        refuse!(
            "it is JSON spread over lines, and each job needs one line; `jq -c .` converts it. If it came from \
             `sacct --json`, make it again with\n  {}",
            sacct::COMMAND
        );
    }
    if line.split_whitespace().any(|word| word.eq_ignore_ascii_case("JobID")) && line.contains("  ") {
        refuse!(
            "it is sacct's table for people, which cuts values short. Make it again with\n  {}",
            sacct::COMMAND
        );
    }
    if line.contains("JobID") && line.split(['|', ',', ';', '\t']).count() > limits::COLUMNS {
        refuse!("it has more columns than the limit of {}; ask sacct for fewer", limits::COLUMNS);
    }
    if load::recognises(line) {
        refuse!("it holds the load of hosts, and not jobs; `dandori backtest load` reads it");
    }
    Ok(())
}
