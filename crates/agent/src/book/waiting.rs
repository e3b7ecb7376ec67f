//! Runs that wait in the system behind a bridge. Each has its room, and has not begun.

use dandori_model::bridge::Queued;
use dandori_model::wire::{Begun, Report};
use dandori_model::{JobId, Moment, RunId};

use super::{Book, GATHER, News, Now, SOON};

impl Book {
    pub fn is_waiting(&self, run: RunId) -> bool {
        self.waiting.contains_key(&run)
    }

    /// Also for one that an earlier bridge has left.
    pub fn enter_waiting(&mut self, now: Now, run: RunId, job: JobId) {
        self.enter(Begun { run, job, at: now.wall });
        self.waiting.insert(run, News::new(Queued { run, id: None, reason: None }));
        self.due_by(now.steady + GATHER);
    }

    pub fn queued(&mut self, now: Now, queued: Queued) {
        if let Some(news) = self.waiting.get_mut(&queued.run).filter(|news| news.latest != queued) {
            *news = News::new(queued);
            self.due_by(now.steady + SOON);
        }
    }

    /// Says whether it was waiting.
    pub fn started(&mut self, now: Now, id: RunId, at: Moment) -> bool {
        let Some(run) = self.waiting.remove(&id).and_then(|_| self.runs.get_mut(&id)) else { return false };
        run.begun.at = at;
        self.reports.push_back(Report::Started(run.begun));
        self.due_by(now.steady + GATHER);
        true
    }
}
