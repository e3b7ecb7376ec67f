//! Stored runs, as work for a replay.

use std::collections::BTreeMap;
use std::sync::Arc;

use dandori_learn::Estimator;
use dandori_model::learn::{Description, Finish, MemoryCurve, PastJob};
use dandori_model::{Gpus, Request, Span};
use dandori_schedule::replay::site::{Batch, Machine};
use dandori_schedule::{Guess, Need};
use dandori_store::usage::{Outcome, Place, Ran};

/// Tasks that became ready at once are stored with moments that may differ by the delay of a message.
const TOGETHER: Span = Span::seconds(1);

/// In the order of `ready`. Each has the guess that the runs which had really ended by then give it, so the
/// scheduler knows no more than it could have, and the same in every variant.
pub fn batches(runs: &[Ran], machines: &BTreeMap<String, Machine>) -> Vec<Batch> {
    let mut runs: Vec<_> = runs.iter().collect();
    runs.sort_by_key(|run| (run.job, run.attempt, run.ready));
    let are_together =
        |a: &&Ran, b: &&Ran| (a.job, a.attempt) == (b.job, b.attempt) && b.ready - a.ready <= TOGETHER;
    let mut groups: Vec<_> = runs.chunk_by_mut(are_together).collect();
    groups.iter_mut().for_each(|runs| runs.sort_by_key(|run| run.started));
    groups.sort_by_key(|runs| runs[0].ready);
    let mut lessons: Vec<_> = groups.iter().map(|runs| middle(runs)).collect();
    lessons.sort_by_key(|run| run.ended);
    let (mut lessons, mut estimator) = (lessons.into_iter().peekable(), Estimator::default());
    let mut batches = Vec::new();
    for runs in &groups {
        let (run, ready) = (middle(runs), runs[0].ready);
        while let Some(lesson) = lessons.next_if(|lesson| lesson.ended <= ready) {
            estimator.learn(&as_past(lesson));
            estimator.refit();
        }
        let guess = estimator.predict(&describe(run), ready).and_then(|it| Guess::of(&it.profile));
        batches.push(Batch {
            ready,
            need: Need { guess, ..need(run, machines) },
            seats: run.licenses.clone(),
            max_running: run.max_running,
            lengths: runs.iter().map(|run| run.ended - run.started).collect(),
        });
    }
    batches
}

/// What an array's tasks are given changes as it is learned, so this one stands for all.
fn middle<'a>(runs: &[&'a Ran]) -> &'a Ran {
    runs[runs.len() / 2]
}

/// What it had on the node where it had least.
fn need(run: &Ran, machines: &BTreeMap<String, Machine>) -> Need {
    let place = run.places.iter().min_by_key(|place| place.cpus);
    let bare = Need::from(Request {
        cpus: place.map(|place| place.cpus.max(1)),
        gpus: place.and_then(|place| (f64::from(place.gpu_parts) / f64::from(Gpus::PARTS)).try_into().ok()),
        nodes: Some(run.places.len().max(1) as u32),
        time: run.time_limit,
        exclusive: run.exclusive,
        ..Request::default()
    });
    // A run that had just its node's share of memory had asked for none, and would take another node's share.
    let is_stated = |place: &&Place| {
        !run.exclusive
            && machines.get(&place.node).is_none_or(|it| bare.room(it.capacity).memory != place.memory)
    };
    Need { memory: place.filter(is_stated).map(|place| place.memory), ..bare }
}

fn describe(run: &Ran) -> Description {
    Description {
        user: run.user.clone(),
        command: vec![run.app.clone()],
        cpus: run.places.first().map_or(1, |place| place.cpus),
        time_limit: run.time_limit,
        ..Description::default()
    }
}

fn as_past(run: &Ran) -> PastJob {
    PastJob {
        id: run.job.into(),
        imported: false,
        description: Arc::new(describe(run)),
        submitted: run.ready,
        started: run.started,
        ended: run.ended,
        seconds: run.ended - run.started,
        finish: match run.outcome {
            Outcome::Succeeded => Finish::Succeeded,
            Outcome::Failed => Finish::Failed,
            Outcome::Neither => Finish::Cancelled,
        },
        cpu_seconds: None,
        peak_memory: None,
        read: None,
        written: None,
        curve: MemoryCurve::default(),
        reference_seconds: None,
    }
}
