//! The two threads that run the system's commands: one changes its queue, and one asks. A query that hangs holds
//! up no submission, and neither holds up results.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, mpsc};

use dandori_agent::inbox::{Post, detach};
use dandori_batch::{Batch, Error, Finding, Id, Order, Settings, Submitted, Tag};
use dandori_model::Moment;
use dandori_model::bridge::Cluster;

use super::binary;
use super::job::Name;
use super::mail::Letter;
use crate::allocation::folder::Folder;

pub enum Errand {
    Submit { name: Name, order: Box<Order>, folder: Folder, binary: PathBuf },
    Cancel(Vec<(Name, Id)>),
    Describe,
    Ask { questions: Vec<Question>, since: Moment },
}

pub struct Question {
    pub name: Name,
    pub tag: Tag,
    pub id: Option<Id>,
}

pub enum Answer {
    Submitted(Name, Submitted),
    Cancelled(Vec<Name>, Result<(), Error>),
    Described(Result<Cluster, Error>),
    Found(Vec<(Name, Finding)>),
}

pub struct Clerks {
    changes: mpsc::Sender<Errand>,
    queries: mpsc::Sender<Errand>,
}

impl Clerks {
    /// Without a `batch`, they open one when they can.
    pub fn start(settings: Settings, batch: Option<Batch>, post: &Post<Letter>) -> io::Result<Self> {
        let batch = Arc::new(batch.map_or_else(OnceLock::new, OnceLock::from));
        let hire = |title| {
            let (sender, errands) = mpsc::channel();
            let (settings, batch, post) = (settings.clone(), Arc::clone(&batch), post.clone());
            let work = move || {
                for errand in errands {
                    let open = || Batch::open(settings.clone()).map(|opened| batch.get_or_init(|| opened));
                    post.send(Letter::Answer(run(batch.get().map_or_else(open, Ok), errand)));
                }
            };
            detach(title, work).map(|()| sender)
        };
        Ok(Self { changes: hire("submit")?, queries: hire("query")? })
    }

    pub fn send(&self, errand: Errand) {
        let is_change = matches!(errand, Errand::Submit { .. } | Errand::Cancel(_));
        (if is_change { &self.changes } else { &self.queries }).send(errand).ok();
    }
}

fn run(batch: Result<&Batch, Error>, errand: Errand) -> Answer {
    match errand {
        Errand::Submit { name, order, folder, binary } => {
            let prepared = binary::provide(&binary).and_then(|()| folder.sync());
            let unwritable = |error| Error(format!("cannot write to {}: {error}", folder.path().display()));
            let submitted = prepared.map_err(unwritable).and(batch).map(|batch| batch.submit(&order));
            Answer::Submitted(name, submitted.unwrap_or_else(|error| Submitted::Busy(error.0)))
        }
        Errand::Cancel(jobs) => {
            let (names, ids): (_, Vec<_>) = jobs.into_iter().unzip();
            Answer::Cancelled(names, batch.and_then(|batch| batch.cancel(&ids)))
        }
        Errand::Describe => Answer::Described(batch.and_then(Batch::describe)),
        Errand::Ask { questions, since } => Answer::Found(match batch {
            Ok(batch) => ask(batch, questions, since),
            Err(error) => {
                questions.iter().map(|it| (it.name, Finding::CannotTell(error.0.clone()))).collect()
            }
        }),
    }
}

/// One query for all, and more only for those that it does not show.
fn ask(batch: &Batch, questions: Vec<Question>, since: Moment) -> Vec<(Name, Finding)> {
    let listed = batch.list();
    let mut by_tag: HashMap<_, Vec<_>> = HashMap::new();
    listed.iter().flatten().for_each(|job| by_tag.entry(&job.tag).or_default().push(job));
    let (mut findings, mut known, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for Question { name, tag, id } in questions {
        let is_it = |other: &Id| id.as_ref().is_none_or(|id| id.number() == other.number());
        let found = by_tag.get(&tag).into_iter().flatten().find(|job| is_it(&job.id));
        match (found, &listed, id) {
            (Some(&job), ..) => findings.push((name, Finding::Known(job.clone()))),
            (None, Err(error), _) => findings.push((name, Finding::CannotTell(error.0.clone()))),
            (None, _, Some(id)) => known.push((name, id)),
            (None, _, None) => unknown.push((name, tag)),
        }
    }
    if !known.is_empty() {
        let mut found = batch.inquest(&Vec::from_iter(known.iter().map(|it| it.1.clone())), since);
        findings.extend(known.into_iter().filter_map(|(name, id)| Some((name, found.remove(&id)?))));
    }
    if !unknown.is_empty() {
        let found = batch.find(&Vec::from_iter(unknown.iter().map(|it| it.1.clone())), since);
        findings.extend(unknown.into_iter().map(|(name, tag)| match &found {
            Ok(jobs) => (
                name,
                jobs.iter().find(|it| it.tag == tag).cloned().map_or(Finding::Forgotten, Finding::Known),
            ),
            Err(error) => (name, Finding::CannotTell(error.0.clone())),
        }));
    }
    findings
}
