//! Tasks, their attempts, and the small outputs of those.

use dandori_model::{Attempt, Cause, JobId, RunId, State, Stream, Usage, Verdict};

use crate::sql::{Row, Rows, digest, values};
use crate::{AttemptChange, AttemptRecord, JobRecord, Kept, Phase, Reader, Result, Store, TaskRecord};

impl Reader {
    /// `None` if the job has no such task.
    pub fn task(&self, job: &JobRecord, index: u32) -> Result<Option<TaskRecord>> {
        if job.untouched.contains(index) {
            return Ok(Some(job.untouched_task(index)));
        }
        self.sql.one("SELECT * FROM tasks WHERE job = $1 AND task = $2", values![job.id, index], read_task)
    }

    /// Up to `limit` tasks from index `from` on, untouched ones too.
    pub fn tasks(
        &self,
        job: &JobRecord,
        state: Option<State>,
        from: u32,
        limit: u32,
    ) -> Result<Vec<TaskRecord>> {
        let mut tasks = match state {
            Some(State::Queued) if job.held => Vec::new(),
            Some(State::Held) if job.held => {
                let [held, queued] = [State::Held, State::Queued]
                    .map(|state| self.touched_tasks(job.id, Some(state), from, limit));
                [held?, queued?].concat()
            }
            state => self.touched_tasks(job.id, state, from, limit)?,
        };
        if state.is_none_or(|state| state == job.state_of(&job.untouched_task(0))) {
            tasks.extend(
                job.untouched.iter_from(from).take(limit as usize).map(|index| job.untouched_task(index)),
            );
        }
        tasks.sort_by_key(|task| task.index);
        tasks.truncate(limit as usize);
        Ok(tasks)
    }

    /// As [`Self::tasks`], but only those that have a record, and by the state in that record.
    pub fn touched_tasks(
        &self,
        job: JobId,
        state: Option<State>,
        from: u32,
        limit: u32,
    ) -> Result<Vec<TaskRecord>> {
        let Some(state) = state else {
            let query = "SELECT * FROM tasks WHERE job = $1 AND task >= $2 ORDER BY task LIMIT $3";
            return self.sql.all(query, values![job, from, limit], read_task);
        };
        // Successes are nearly all there is, so the index leaves them out.
        let query = if state == State::Succeeded {
            "SELECT * FROM tasks WHERE job = $1 AND state = $2 AND task >= $3 ORDER BY task LIMIT $4"
        } else {
            "SELECT * FROM tasks WHERE job = $1 AND task IN (
                SELECT task FROM tasks WHERE job = $1 AND state = $2 AND state <> 'succeeded' AND task >= $3
                ORDER BY task LIMIT $4
             ) ORDER BY task"
        };
        self.sql.all(query, values![job, state.as_str(), from, limit], read_task)
    }

    pub(crate) fn unfinished_tasks(&self, job: JobId) -> Result<Vec<TaskRecord>> {
        let mut tasks = Vec::new();
        for &state in State::ALL.iter().filter(|state| !state.is_finished()) {
            tasks.extend(self.touched_tasks(job, Some(state), 0, u32::MAX)?);
        }
        Ok(tasks)
    }

    /// All lines of `--each-line`, with a line feed between them.
    pub fn all_lines(&self, job: JobId) -> Result<Vec<u8>> {
        let query = "SELECT digest, bytes FROM lines WHERE job = $1 ORDER BY first";
        Ok(self.sql.all(query, values![job], |row| row.checked_bytes().map(Vec::from))?.join(&b'\n'))
    }

    /// The attempts that have ended, oldest first.
    pub fn attempts(&self, job: JobId, task: u32) -> Result<Vec<AttemptRecord>> {
        let query = "SELECT * FROM attempts WHERE job = $1 AND task = $2 ORDER BY number";
        self.sql.all(query, values![job, task], read_attempt)
    }

    pub fn attempt(&self, job: JobId, task: u32, number: u32) -> Result<Option<AttemptRecord>> {
        let query = "SELECT * FROM attempts WHERE job = $1 AND task = $2 AND number = $3";
        self.sql.one(query, values![job, task, number], read_attempt)
    }

    pub fn small_output(&self, job: JobId, run: RunId, stream: Stream) -> Result<Vec<u8>> {
        let query = "SELECT digest, bytes FROM outputs WHERE job = $1 AND run = $2 AND stream = $3";
        let found = self
            .sql
            .one(query, values![job, run, stream.as_str()], |row| row.checked_bytes().map(Vec::from))?;
        found.ok_or_else(|| self.sql.damaged(format!("some {stream} of job {job} is missing")))
    }
}

impl Store {
    pub(crate) fn put_tasks<'a>(&self, tasks: impl ExactSizeIterator<Item = &'a TaskRecord>) -> Result<()> {
        if tasks.len() == 0 {
            return Ok(());
        }
        let mut rows = self.writing()?.insert(
            "tasks",
            "ON CONFLICT (job, task) DO UPDATE SET state = excluded.state, attempts = excluded.attempts,
                failures = excluded.failures, losses = excluded.losses, phase = excluded.phase",
        );
        for task in tasks {
            let state = task.phase.state();
            let phase = (!state.is_finished()).then(|| self.sql.json(&task.phase)).transpose()?;
            #[rustfmt::skip]
            rows.add(values![
                task.job, task.index, state.as_str(), task.attempts, task.failures, task.losses, phase.as_deref(),
            ])?;
        }
        rows.finish()
    }

    pub(crate) fn change_attempts(&self, changes: &[AttemptChange]) -> Result<()> {
        // An attempt may be found after it has ended, and end again, so the order is kept.
        for stretch in changes.split_inclusive(|change| matches!(change, AttemptChange::Found { .. })) {
            let sql = self.writing()?;
            let (mut attempts, mut outputs) = (sql.insert("attempts", ""), sql.insert("outputs", ""));
            for change in stretch {
                let AttemptChange::Ended { record, small } = change else { continue };
                add_attempt(&mut attempts, record)?;
                for (stream, bytes) in small {
                    outputs.add(values![
                        record.job,
                        record.run,
                        stream.as_str(),
                        &digest(bytes)[..],
                        &bytes[..]
                    ])?;
                }
            }
            attempts.finish()?;
            outputs.finish()?;
            if let Some(&AttemptChange::Found { job, task, number }) = stretch.last() {
                let statement = "DELETE FROM attempts WHERE job = $1 AND task = $2 AND number = $3";
                sql.send(statement, values![job, task, number])?;
            }
        }
        Ok(())
    }
}

fn add_attempt(rows: &mut Rows<'_>, record: &AttemptRecord) -> Result<()> {
    let Attempt { number, node, state, verdict, started, ended, usage } = &record.attempt;
    #[rustfmt::skip]
    let row = values![
        record.job, record.task, *number, record.run, &**node, state.as_str(),
        verdict.cause.map(Cause::as_str), verdict.reason.as_deref(), verdict.exit_code, verdict.signal,
        *started, *ended, usage.map(|it| it.seconds), usage.map(|it| it.cpu_seconds),
        usage.map(|it| it.peak_memory), usage.map(|it| it.read), usage.map(|it| it.written),
        record.stdout as u32, record.stderr as u32,
    ];
    rows.add(row)
}

pub(crate) fn read_task(row: &mut Row<'_>) -> Result<TaskRecord> {
    let (job, index, state) = (row.number()?, row.number()?, row.word()?);
    let (attempts, failures, losses) = (row.number()?, row.number()?, row.number()?);
    let phase = row.optional(Row::json)?.unwrap_or(Phase::Ended(state));
    Ok(TaskRecord { job, index, attempts, failures, losses, phase })
}

pub(crate) fn read_attempt(row: &mut Row<'_>) -> Result<AttemptRecord> {
    let (job, task, number, run) = (row.number()?, row.number()?, row.number()?, row.number()?);
    let (node, state) = (row.text()?.into(), row.word()?);
    let verdict = Verdict {
        cause: row.optional(Row::word)?,
        reason: row.optional(Row::text)?.map(String::from),
        exit_code: row.optional(Row::number)?,
        signal: row.optional(Row::number)?,
    };
    let (started, ended) = (row.number()?, row.number()?);
    let spans = (row.optional(Row::number)?, row.optional(Row::number)?);
    let sizes = (row.optional(Row::number)?, row.optional(Row::number)?, row.optional(Row::number)?);
    let usage = match (spans, sizes) {
        ((Some(seconds), Some(cpu_seconds)), (Some(peak_memory), Some(read), Some(written))) => {
            Some(Usage { seconds, cpu_seconds, peak_memory, read, written })
        }
        _ => None,
    };
    let attempt = Attempt { number, node, state, verdict, started, ended, usage };
    Ok(AttemptRecord { job, task, run, attempt, stdout: read_kept(row)?, stderr: read_kept(row)? })
}

fn read_kept(row: &mut Row<'_>) -> Result<Kept> {
    Ok(match row.number::<u32>()? {
        0 => Kept::Nothing,
        1 => Kept::InDatabase,
        _ => Kept::InFile,
    })
}
