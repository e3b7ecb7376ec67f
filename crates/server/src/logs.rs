//! Reading a job's output, across its tasks and attempts, from wherever each part is kept.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use dandori_model::api::{LogCursor, LogQuery};
use dandori_model::{Stream, Usage, limits};
use dandori_store::{JobRecord, Kept, Phase, Reader, Streams, TaskRecord};

use crate::failure::{Failure, Result};

/// Tasks that one piece looks at.
const TASKS: u32 = 1000;
/// After this long a piece takes no further task. In a bucket, each may cost a request.
const LONGEST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Piece {
    pub bytes: Vec<u8>,
    pub next: Option<LogCursor>,
    /// The bytes that were passed over to reach the tail.
    pub skipped: u64,
    /// There is no more for now.
    pub has_caught_up: bool,
    /// Tasks that were running and had no file. If one has just ended, its file was packed into the database.
    pub found_no_file: Vec<TaskRecord>,
}

pub struct LogReader<'a> {
    pub reader: &'a Reader,
    pub streams: &'a Streams,
    pub query: &'a LogQuery,
}

impl LogReader<'_> {
    /// Of one task, or else of the whole job.
    pub fn piece(&self, job: &JobRecord, task: Option<TaskRecord>) -> Result<Piece> {
        let (query, mut piece) = (self.query, Piece::default());
        // Only a follower has to stop at tasks to which nothing has happened yet.
        let untouched_too = query.follow && job.abandoned.is_none();
        let from = query.cursor.map_or(0, |cursor| cursor.task);
        let tasks = match task {
            Some(task) => vec![task],
            None if untouched_too => self.reader.tasks(job, None, from, TASKS + 1)?,
            None => self.reader.touched_tasks(job.id, None, from, TASKS + 1)?,
        };
        let deadline = Instant::now() + LONGEST;
        for (position, task) in (0..).zip(&tasks) {
            let first = query.attempt.unwrap_or(match task.phase {
                _ if query.follow && query.from_first => 1,
                // What a follower wants of a task that is queued again is the attempt to come.
                Phase::Queued { lost: None, .. } if query.follow => task.attempts + 1,
                _ => task.attempts.max(1),
            });
            let start = LogCursor { task: task.index, attempt: first, offset: 0 };
            let mut cursor = query.cursor.filter(|cursor| cursor.task == task.index).unwrap_or(start);
            if let Some(tail) = query.tail {
                let ahead = self.length(task, cursor.attempt)?.saturating_sub(cursor.offset);
                piece.skipped = ahead.saturating_sub(tail);
                cursor.offset += piece.skipped;
            }
            let is_enough = position == TASKS || (position > 0 && Instant::now() > deadline);
            piece.next = if is_enough { Some(cursor) } else { self.read_task(task, cursor, &mut piece)? };
            if piece.next.is_some() {
                break;
            }
        }
        Ok(piece)
    }

    /// Of the stream of one attempt, so far.
    fn length(&self, task: &TaskRecord, attempt: u32) -> Result<u64> {
        let stream = self.query.stream.unwrap_or(Stream::Stdout);
        let (run, kept) = match (self.reader.attempt(task.job, task.index, attempt)?, task.phase) {
            (Some(record), _) => (record.run, record.kept(stream)),
            (None, Phase::Placed(run)) if attempt == task.attempts => (run.id, Kept::InFile),
            _ => return Ok(0),
        };
        Ok(match kept {
            Kept::Nothing => 0,
            Kept::InFile => self.streams.output(task.job, run, stream).length()?,
            Kept::InDatabase => self.reader.small_output(task.job, run, stream)?.len() as u64,
        })
    }

    /// Returns where to go on within this task, unless it is done with.
    fn read_task(
        &self,
        task: &TaskRecord,
        mut cursor: LogCursor,
        piece: &mut Piece,
    ) -> Result<Option<LogCursor>> {
        loop {
            let room = limits::CHUNK.as_usize() - piece.bytes.len();
            let taken = match self.read_attempt(task, cursor, room, piece)? {
                Some(taken) => taken,
                // What comes before it is handed over first.
                None if !piece.bytes.is_empty() => return Ok(Some(cursor)),
                None => return Err(missing(task, cursor.attempt)),
            };
            cursor.offset = cursor.offset.saturating_add(taken as u64);
            let is_superseded = cursor.attempt < task.attempts;
            if taken == room {
                return Ok(Some(cursor));
            } else if !self.query.follow || (is_superseded && self.query.attempt.is_some()) {
                return Ok(None);
            } else if is_superseded {
                cursor = LogCursor { attempt: cursor.attempt + 1, offset: 0, ..cursor };
            } else {
                piece.has_caught_up = !matches!(task.phase, Phase::Ended(_));
                return Ok(piece.has_caught_up.then_some(cursor));
            }
        }
    }

    /// `None` if the file that had the stream is gone.
    fn read_attempt(
        &self,
        task: &TaskRecord,
        cursor: LogCursor,
        room: usize,
        piece: &mut Piece,
    ) -> Result<Option<usize>> {
        let stream = self.query.stream.unwrap_or(Stream::Stdout);
        let (run, kept, usage) =
            match (self.reader.attempt(task.job, task.index, cursor.attempt)?, task.phase) {
                (Some(record), _) => (record.run, record.kept(stream), record.attempt.usage),
                (None, Phase::Placed(run)) if run.started.is_some() && cursor.attempt == task.attempts => {
                    let file = self.streams.output(task.job, run.id, stream);
                    let taken = file.read(cursor.offset, room, &mut piece.bytes)?;
                    piece.found_no_file.extend((taken == 0).then_some(*task));
                    return Ok(Some(taken));
                }
                _ => return Ok(Some(0)),
            };
        Ok(match kept {
            Kept::Nothing => Some(0),
            Kept::InFile => {
                let file = self.streams.output(task.job, run, stream);
                let taken = file.read(cursor.offset, room, &mut piece.bytes)?;
                // Only a run that nobody saw to its end, and so has no usage, may never have had its file.
                let had_file = usage.is_some_and(|usage| usage != Usage::default());
                (taken > 0 || cursor.offset > 0 || !had_file).then_some(taken)
            }
            Kept::InDatabase => {
                let whole = self.reader.small_output(task.job, run, stream)?;
                let rest =
                    whole.get(usize::try_from(cursor.offset).unwrap_or(usize::MAX)..).unwrap_or_default();
                piece.bytes.extend(rest.iter().take(room));
                Some(rest.len().min(room))
            }
        })
    }
}

fn missing(task: &TaskRecord, attempt: u32) -> Failure {
    let (job, index) = (task.job, task.index);
    let message = format!(
        "the server has lost the output of job {job} (task {index}, attempt {attempt}); an admin can put \
         output/{job}/ back in its `files` folder or its bucket"
    );
    Failure::new(StatusCode::GONE, message)
}
