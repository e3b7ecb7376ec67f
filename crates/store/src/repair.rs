//! Saving what can be read of a damaged database. Each job is copied by itself, so a bad page costs only the
//! jobs on it.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use dandori_model::{JobId, RunId, counted, limits};
use serde::Serialize;

use crate::mark::{Mark, MarkFile};
use crate::purge::BULK;
use crate::sql::{Row, Sql, Value, tables, values};
use crate::store::{DATABASE, create_cluster};
use crate::{Cluster, Counters, Error, NodeRecord, Reader, Result};

/// Ids are never reused, and the note of the last one may be a little behind.
const ID_MARGIN: u64 = 1000;
/// These, and those of a job's bulk, are saved each in its own way. Any other table is copied as far as it can be read.
const SPECIAL: [&str; 8] =
    ["cluster", "jobs", "specs", "environments", "history", "descriptions", "nodes", "tokens"];

#[derive(Debug, Default, Serialize)]
pub struct Repair {
    pub saved_jobs: u64,
    /// These may include jobs that had been purged.
    pub lost_jobs: Vec<JobId>,
    /// Saved, but without some attempts or their output.
    pub incomplete_jobs: Vec<JobId>,
    /// Held, because a job that they wait for was lost.
    pub held_jobs: Vec<JobId>,
    /// The last commits, which are missing as a whole.
    pub lost_commits: u64,
    pub agents_must_rejoin: bool,
    pub users_need_new_tokens: bool,
    pub history_is_incomplete: bool,
    /// Of users, queues, staged files and the like.
    pub incomplete_tables: Vec<&'static str>,
    /// The cluster's own record was lost, so it is a new one.
    #[serde(skip)]
    pub is_new_cluster: bool,
    /// Where the old files are now.
    pub kept_in: PathBuf,
}

/// No server may be running. `new` is used only if the cluster's own record is lost.
pub fn repair(folder: &Path, new: &Cluster) -> Result<Repair> {
    let (path, noted) = (folder.join(DATABASE), Mark::read(folder));
    if noted.is_none() && !path.exists() {
        return Err(Error::Unusable {
            path,
            detail: "no server has run here, so there is nothing to repair".into(),
        });
    }
    let old = Reader { sql: Sql::open(&path)? };
    if let Err(newer @ Error::Newer { .. }) = old.sql.format() {
        return Err(newer);
    }
    // Lets SQLite read a file that is shorter than its header says.
    let _ = old.sql.script("PRAGMA writable_schema = ON");
    let draft = folder.join("repaired.db");
    for stale in files(&draft) {
        let _ = fs::remove_file(stale);
    }
    let copy = Reader { sql: Sql::open(&draft)? };
    copy.sql.prepare_to_write()?;
    copy.sql.script("BEGIN")?;
    let (mut report, mark) = salvage(&old, &copy, noted, new)?;
    copy.sql.script("COMMIT")?;
    drop((old, copy));

    let unused = (1..).map(|number| folder.join(format!("damaged-{number}"))).find(|path| !path.exists());
    report.kept_in = unused.unwrap_or_default();
    let replace = || {
        fs::create_dir(&report.kept_in)?;
        for (from, to) in files(&path).into_iter().zip(files(&report.kept_in.join(DATABASE))) {
            if from.exists() {
                fs::rename(from, to)?;
            }
        }
        fs::rename(&draft, &path)?;
        fs::File::open(folder)?.sync_all()
    };
    replace().map_err(|error| Error::io(folder, &error))?;
    MarkFile::open(folder)?.write(mark);
    Ok(report)
}

fn files(database: &Path) -> [PathBuf; 3] {
    ["db", "db-wal", "db-shm"].map(|extension| database.with_extension(extension))
}

fn salvage(old: &Reader, copy: &Reader, noted: Option<Mark>, new: &Cluster) -> Result<(Repair, Mark)> {
    let found = old.mark().ok().flatten();
    let highest = |query| old.sql.one(query, &[], |row| row.number::<u64>()).ok().flatten();
    let known_jobs = [noted, found].into_iter().flatten().map(|mark| mark.counters.next_job.0);
    let next_job = known_jobs.chain(highest("SELECT MAX(id) + 1 FROM jobs")).max().unwrap_or(1);
    let known_runs = [noted, found].into_iter().flatten().map(|mark| mark.counters.next_run.0);
    let next_run = known_runs.max().or_else(|| highest("SELECT MAX(run) + 1 FROM attempts")).unwrap_or(1);
    let counters =
        Counters { next_job: JobId(next_job + ID_MARGIN), next_run: RunId(next_run + ID_MARGIN * ID_MARGIN) };
    let mark = Mark { commits: noted.unwrap_or_default().commits, counters };

    let cluster = old.cluster().ok();
    create_cluster(&copy.sql, cluster.as_ref().unwrap_or(new), mark)?;
    let mut report = Repair {
        lost_commits: found.map_or(0, |found| mark.commits.saturating_sub(found.commits)),
        is_new_cluster: cluster.is_none(),
        ..Repair::default()
    };
    for table in tables().into_iter().map(|table| table.name) {
        let is_special = SPECIAL.contains(&table) || BULK.iter().any(|&(bulk, _)| bulk == table);
        // Totals that lack a row would be wrong for ever, and the server works them out again.
        if !is_special
            && !crate::usage::DERIVED.contains(&table)
            && !copy_rows(old, copy, table, "TRUE", &[])?
        {
            report.incomplete_tables.push(table);
        }
    }
    report.history_is_incomplete = !salvage_history(old, copy)?;
    let nodes = old.sql.all("SELECT record FROM nodes", &[], |row| row.json::<NodeRecord>());
    let tokens = if nodes.is_ok() { "TRUE" } else { "kind <> 'node'" };
    let has_lost_tokens = !copy_rows(old, copy, "tokens", tokens, &[])? || report.is_new_cluster;
    let has_lost = |table| report.incomplete_tables.contains(&table);
    report.users_need_new_tokens = has_lost_tokens || has_lost("users");
    report.agents_must_rejoin = has_lost_tokens || nodes.is_err() || has_lost("certificate");
    for node in nodes.unwrap_or_default() {
        // The record may be behind the node, so a run that the node does not have may yet have run.
        let record = copy.sql.json(&NodeRecord { life: None, ..node })?;
        copy.sql.execute("INSERT INTO nodes VALUES ($1, $2)", values![node.id, &*record])?;
    }
    let mut ids = 1..next_job;
    while let Some(id) = ids.next().map(JobId) {
        let saved = report.saved_jobs;
        if found.is_some_and(|found| id >= found.counters.next_job) {
            report.lost_jobs.push(id);
        } else {
            salvage_job(old, copy, id, &mut report)?;
        }
        // The rest of an array's block of ids holds no job.
        let spec = (report.saved_jobs > saved).then(|| old.spec(id).ok()).flatten();
        if let Some(rest) = spec.and_then(|spec| spec.launch.slurm.and(spec.indices.len().checked_sub(2))) {
            ids.nth(rest as usize);
        }
    }
    for &id in &report.lost_jobs {
        copy.sql.execute("INSERT INTO trash VALUES ($1) ON CONFLICT DO NOTHING", values![id])?;
    }
    Ok((report, mark))
}

/// In stretches, so that a bad page costs little more than the runs on it. Says whether all was saved.
fn salvage_history(old: &Reader, copy: &Reader) -> Result<bool> {
    const STRETCH: u64 = 100;
    let mut is_whole = true;
    for (table, key) in [("descriptions", "id"), ("history", "place")] {
        let end = |which| {
            old.sql.one(&format!("SELECT {which}({key}) FROM {table}"), &[], |row| row.optional(Row::number))
        };
        let (first, last) = (end("MIN"), end("MAX"));
        is_whole &= first.is_ok() && last.is_ok();
        let first: u64 = first.ok().flatten().flatten().unwrap_or(0);
        let farthest = first + 2 * limits::HISTORY_RUNS;
        let last = last.map_or(farthest, |last| last.flatten().unwrap_or(0).min(10 * farthest));
        for from in (first..=last).step_by(STRETCH as usize) {
            let stretch = format!("{key} >= $1 AND {key} < $2");
            is_whole &= copy_rows(old, copy, table, &stretch, values![from, from + STRETCH])?;
        }
    }
    copy.sql.execute("DELETE FROM history WHERE description NOT IN (SELECT id FROM descriptions)", &[])?;
    Ok(is_whole)
}

fn salvage_job(old: &Reader, copy: &Reader, id: JobId, report: &mut Repair) -> Result<()> {
    let mut job = match old.job(id) {
        Ok(None) => return Ok(()),
        Ok(Some(job)) if old.spec(id).is_ok() => job,
        _ => {
            report.lost_jobs.push(id);
            return Ok(());
        }
    };
    let mut damaged = Vec::new();
    for (table, _) in BULK {
        if !copy_rows(old, copy, table, "job = $1", values![id])? {
            damaged.push(table);
        }
    }
    let can_run = old.environment(id).is_ok() && !damaged.contains(&"lines") && !damaged.contains(&"tasks");
    if !can_run && job.ended.is_none() {
        report.lost_jobs.push(id);
        return Ok(());
    }
    copy_rows(old, copy, "specs", "job = $1", values![id])?;
    if can_run {
        copy_rows(
            old,
            copy,
            "environments",
            "digest = (SELECT environment FROM specs WHERE job = $1)",
            values![id],
        )?;
    }
    if job.ended.is_none() && job.after.iter().any(|other| report.lost_jobs.binary_search(&other.job).is_ok())
    {
        job.held = true;
        report.held_jobs.push(id);
    }
    report.incomplete_jobs.extend((!damaged.is_empty()).then_some(id));
    report.saved_jobs += 1;
    crate::jobs::put(&copy.sql, &job)
}

/// Copies rows up to the first that cannot be read, and says whether that was all. Failing to write is an error.
fn copy_rows(
    old: &Reader,
    copy: &Reader,
    table: &str,
    condition: &str,
    values: &[Value<'_>],
) -> Result<bool> {
    let mut written = Ok(0);
    let read = old.sql.each(&format!("SELECT * FROM {table} WHERE {condition}"), values, |row| {
        let row = row.all()?;
        let places: Vec<_> = (1..=row.len()).map(|place| format!("${place}")).collect();
        if written.is_ok() {
            written = copy.sql.execute(
                &format!("INSERT INTO {table} VALUES ({}) ON CONFLICT DO NOTHING", places.join(", ")),
                &row,
            );
        }
        Ok(())
    });
    match written {
        Err(full @ Error::Full(_)) => Err(full),
        written => Ok(read.is_ok() && written.is_ok()),
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Saved {}.", counted(self.saved_jobs, "job"))?;
        let lists = [
            ("Lost, unless purged before", &self.lost_jobs),
            ("Saved without some attempts or output", &self.incomplete_jobs),
            ("Held, because a job that they wait for was lost", &self.held_jobs),
        ];
        for (title, jobs) in lists.iter().filter(|(_, jobs)| !jobs.is_empty()) {
            let ranges = jobs.chunk_by(|a, b| a.0 + 1 == b.0).map(|range| match range {
                [first, .., last] => format!("{first}-{last}"),
                one => one.iter().map(JobId::to_string).collect(),
            });
            writeln!(f, "{title}: {}.", ranges.collect::<Vec<_>>().join(", "))?;
        }
        if self.lost_commits > 0 {
            let commits = counted(self.lost_commits, "commit");
            writeln!(
                f,
                "Lost the last {commits}: tasks that ended in them will run again, and other changes are undone."
            )?;
        }
        if self.history_is_incomplete {
            writeln!(f, "Part of the history was lost; estimates are learned again from the rest.")?;
        }
        if !self.incomplete_tables.is_empty() {
            writeln!(f, "Rows were lost from these tables: {}.", self.incomplete_tables.join(", "))?;
        }
        if self.users_need_new_tokens {
            writeln!(
                f,
                "Users' tokens were lost: give each a new one with `dandori token create --user NAME`."
            )?;
        }
        if self.agents_must_rejoin {
            writeln!(
                f,
                "Nodes' tokens or the pin were lost: agents must join again, with `dandori node token --replace`."
            )?;
        }
        write!(f, "The old files are in {}. The server can be started again.", self.kept_in.display())
    }
}
