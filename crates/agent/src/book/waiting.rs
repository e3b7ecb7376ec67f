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

    /// Of a run that has begun, only the id is news.
    pub fn queued(&mut self, now: Now, queued: Queued) {
        let has_id = self.is_running(queued.run) && queued.id.is_some();
        match self.waiting.get_mut(&queued.run) {
            Some(news) if news.latest != queued => *news = News::new(queued),
            None if has_id => self.reports.push_back(Report::Queued(queued)),
            _ => return,
        }
        self.due_by(now.steady + SOON);
    }

    /// Says whether it was waiting.
    pub fn started(&mut self, now: Now, id: RunId, at: Moment) -> bool {
        let Some((mut news, run)) = self.waiting.remove(&id).zip(self.runs.get_mut(&id)) else {
            return false;
        };
        run.begun.at = at;
        self.reports.extend(news.take(false).filter(|it| it.id.is_some()).map(Report::Queued));
        self.reports.push_back(Report::Started(run.begun));
        self.due_by(now.steady + GATHER);
        true
    }
}
