//! Stored runs, as work for a replay.

use std::collections::BTreeMap;
use std::sync::Arc;

use dandori_learn::Estimator;
use dandori_model::learn::{Description, Finish, MemoryCurve, PastJob};
use dandori_model::{Gpus, Request};
use dandori_schedule::replay::site::{Batch, Machine};
use dandori_schedule::{Guess, Need};
use dandori_store::usage::{Outcome, Place, Ran};

/// In the order of `ready`. Each has the guess that the runs which had really ended by then give it, so the
/// scheduler knows no more than it could have, and the same in every variant.
pub fn batches(runs: &[Ran], machines: &BTreeMap<String, Machine>) -> Vec<Batch> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for run in runs {
        groups.entry((run.ready, run.job)).or_default().push(run);
    }
    // What an array's tasks are given changes as it is learned, so the middle one stands for all.
    let middle = |runs: &[&Ran]| runs.len() / 2;
    let mut lessons: Vec<_> = groups.values().map(|runs| runs[middle(runs)]).collect();
    lessons.sort_by_key(|run| run.ended);
    let (mut lessons, mut estimator) = (lessons.into_iter().peekable(), Estimator::default());
    let batch = |runs: &Vec<&Ran>| {
        let run = runs[middle(runs)];
        while let Some(lesson) = lessons.next_if(|lesson| lesson.ended <= run.ready) {
            estimator.learn(&as_past(lesson));
            estimator.refit();
        }
        let guess = estimator.predict(&describe(run), run.ready).and_then(|it| Guess::of(&it.profile));
        Batch {
            ready: run.ready,
            need: Need { guess, ..need(run, machines) },
            seats: run.licenses.clone(),
            max_running: run.max_running,
            lengths: runs.iter().map(|run| run.ended - run.started).collect(),
        }
    };
    groups.values().map(batch).collect()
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
