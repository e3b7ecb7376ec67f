//! Gathers what is known of a run and of others like it, and has them compared.

mod peers;

use dandori_diagnose::{calls, circumstances, lines, merge};
use dandori_model::api::LogQuery;
use dandori_model::calls::Recording;
use dandori_model::diagnosis::Diagnosis;
use dandori_model::{Invalid, Size, State, Stream};
use dandori_store::{JobRecord, Reader, Streams, TaskRecord};

use self::peers::Run;
use crate::failure::Result;
use crate::logs::LogReader;

/// The good runs whose logs are read, and those whose calls are.
const LOGS: usize = 10;
const RECORDINGS: usize = 8;
/// From the end of each stream.
const LOG: Size = Size::kib(256);

pub fn diagnose(
    reader: &Reader,
    streams: &Streams,
    job: &JobRecord,
    task: Option<TaskRecord>,
) -> Result<Diagnosis> {
    let first = |state| Ok::<_, dandori_store::Error>(reader.tasks(job, state, 0, 1)?.pop());
    let task = match task {
        None if job.is_array => {
            first(Some(State::Failed))?.or(first(Some(State::Cancelled))?).or(first(None)?)
        }
        None => first(None)?,
        task => task,
    };
    let own = task.map(|task| peers::own(reader, job, task)).transpose()?.flatten();
    let own = own.ok_or_else(|| {
        let fix = match job.state.is_finished() {
            true => format!("`dandori why {}` tells why it never ran", job.id),
            false => format!("if it hangs, `dandori cancel {}` and ask again", job.id),
        };
        Invalid(format!("job {} has no attempt that has ended; {fix}", job.id))
    })?;
    let (good, mut failed): (Vec<_>, Vec<_>) =
        peers::like(reader, job, &own)?.into_iter().partition(|it| it.is_good);

    let mut notes = Vec::new();
    notes.extend(
        own.is_good.then(|| "It succeeded, so this only tells how it differs from other good runs.".into()),
    );
    if good.is_empty() {
        notes.push(
            "There is no good run of this program to compare it with. Ask again when one has succeeded."
                .into(),
        );
    }
    let recording = recording_of(reader, &own)?;
    let of_calls = match &recording {
        Some(recording) => {
            let found = good.iter().filter_map(|run| recording_of(reader, run).transpose());
            let usual = found.take(RECORDINGS).collect::<Result<Vec<_>>>()?;
            if usual.is_empty() {
                notes.push(
                    "No good run was traced, so its processes could be compared only with each other.".into(),
                );
            }
            notes.extend(recording.notes.iter().cloned());
            calls::compare(recording, &usual)
        }
        None => {
            notes.push(
                "It was not traced. To compare its calls too, run it and a good run with --trace.".into(),
            );
            Vec::new()
        }
    };
    let logs = Vec::from_iter(good.iter().take(LOGS).map(|run| log_of(reader, streams, run)));
    let mut others = lines::compare(&log_of(reader, streams, &own), &logs);
    if !own.is_good {
        failed.insert(0, own.clone());
        let [failed, good] =
            [&failed, &good].map(|runs| Vec::from_iter(runs.iter().map(|run| &run.traits[..])));
        others.extend(circumstances::compare(&failed, &good));
    }
    notes.dedup();
    Ok(Diagnosis {
        target: own.target,
        suspects: merge(of_calls, others),
        compared_with: good.iter().map(|run| run.target).collect(),
        is_traced: recording.is_some_and(|it| !it.processes.is_empty()),
        notes,
    })
}

fn recording_of(reader: &Reader, run: &Run) -> Result<Option<Recording>> {
    Ok(reader.recording(run.task.job, run.task.index, run.id)?)
}

/// Output that is lost only makes for a poorer diagnosis.
fn log_of(reader: &Reader, streams: &Streams, run: &Run) -> String {
    let read = |stream| {
        let query = LogQuery {
            stream: Some(stream),
            attempt: Some(run.attempt),
            tail: Some(LOG.0),
            ..LogQuery::default()
        };
        let job = reader.job(run.task.job).ok()??;
        let piece = LogReader { reader, streams, query: &query }.piece(&job, Some(run.task)).ok()?;
        let text = String::from_utf8_lossy(&piece.bytes);
        // Its first line may have lost its start.
        Some(if piece.skipped > 0 { text.split_once('\n')?.1.into() } else { text.into_owned() })
    };
    [Stream::Stderr, Stream::Stdout].map(|stream| read(stream).unwrap_or_default()).join("\n")
}
