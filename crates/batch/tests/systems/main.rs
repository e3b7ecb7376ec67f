//! The crate against real systems, the stand-in for PBS, and commands that misbehave.
//! `tests/rigs/with-clusters` provides what the ignored tests need.

#![allow(clippy::unwrap_used, clippy::panic, reason = "these are tests and their helpers")]

mod faults;
mod gridengine;
mod life;
mod pbs;
mod slurm;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant, SystemTime};

use dandori_batch::{Batch, End, Finding, Id, Job, Needs, Order, Settings, State, Submitted, Tag};
use dandori_model::Moment;
use dandori_model::bridge::System;
use tempfile::TempDir;

/// A system, and a folder for its jobs that is also their home.
struct Site {
    settings: Settings,
    folder: TempDir,
    since: Moment,
}

impl Site {
    fn new(system: System) -> Self {
        let folder = tempfile::Builder::new().prefix("batch").tempdir().unwrap();
        let mut site = Self { settings: Settings::new(system), folder, since: SystemTime::now().into() };
        site.set("HOME", site.path(""));
        site
    }

    fn set(&mut self, name: &str, value: impl Into<std::ffi::OsString>) {
        self.settings.environment.push((name.into(), value.into()));
    }

    fn search_first(&mut self, folder: &Path) {
        let (_, path) = self.settings.environment.iter().rfind(|(name, _)| name == "PATH").unwrap();
        self.set("PATH", format!("{}:{}", folder.display(), path.display()));
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn open(&self) -> Batch {
        Batch::open(self.settings.clone()).unwrap()
    }

    fn order(&self, script: &str, needs: Needs) -> Order {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let tag = format!("t{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        Order {
            name: "test".into(),
            tag: Tag::new(&tag).unwrap(),
            command: vec!["sh".into(), "-c".into(), script.into()],
            variables: Vec::new(),
            directory: self.path(""),
            log: self.path(&tag),
            needs,
        }
    }

    fn await_job(&self, batch: &Batch, id: &Id, wanted: impl Fn(State) -> bool) -> Job {
        until(|| match batch.inquest(std::slice::from_ref(id), self.since).remove(id).unwrap() {
            Finding::Known(job) if wanted(job.state) => Ok(job),
            other => Err(other),
        })
    }

    fn end(&self, batch: &Batch, id: &Id) -> End {
        match self.await_job(batch, id, |state| matches!(state, State::Ended(_))).state {
            State::Ended(end) => end,
            other => panic!("{other:?}"),
        }
    }
}

#[track_caller]
fn until<T, E: std::fmt::Debug>(mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) if start.elapsed() > Duration::from_secs(150) => panic!("still {last:?}"),
            Err(_) => std::thread::sleep(Duration::from_millis(400)),
        }
    }
}

#[track_caller]
fn accepted(batch: &Batch, order: &Order) -> Id {
    match batch.submit(order) {
        Submitted::Accepted(id) => id,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn assert_rejected(batch: &Batch, order: &Order, words: &str) {
    let outcome = batch.submit(order);
    assert!(matches!(&outcome, Submitted::Rejected(message) if message.contains(words)), "{outcome:?}");
}

fn log(order: &Order) -> String {
    String::from_utf8_lossy(&std::fs::read(&order.log).unwrap_or_default()).into()
}

#[track_caller]
fn await_log(order: &Order, words: &str) {
    until(|| Some(log(order)).filter(|text| !text.contains(words)).map_or(Ok(()), Err));
}
