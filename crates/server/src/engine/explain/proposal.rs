//! When a job would start, were it submitted.

use std::collections::BTreeSet;

use dandori_model::learn::Profile;
use dandori_model::{Moment, Submission, Tasks};
use dandori_schedule::{Deferred, Guess, Need, Outlook, Rank, Waiting};

use crate::engine::dependencies::broken_dependency;
use crate::engine::eligibility::Terms;
use crate::engine::{Ends, Engine, Submitter};

impl Engine {
    /// The submission has been admitted. The outlook's one question is when its first task starts.
    pub fn propose(
        &self,
        now: Moment,
        submitter: Submitter,
        (submission, profile): (&Submission, Option<Profile>),
        ends: &Ends,
        depth: usize,
    ) -> Outlook {
        let is_plannable = submission.after.iter().all(|it| it.is_on_end_of_job());
        if submission.hold || !is_plannable || broken_dependency(&submission.after, ends).is_some() {
            return Outlook::default();
        }
        let (id, request) = (self.next_job(), self.within_queue(submission.request, &submission.placement));
        let volume = submission.launch.whereabouts.as_ref().map(|it| it.volume.clone());
        let terms = Terms::new(submitter.user, submitter.account, request, &submission.placement, volume)
            .launched_as(&submission.launch);
        let after: BTreeSet<_> =
            submission.after.iter().map(|it| it.job).filter(|&job| self.is_unfinished(job)).collect();
        let (tasks, max_running) = count(&submission.tasks);
        self.scheduler.outlook_for(id, depth, |copy| {
            let class = self.trial_class(terms, copy);
            let stated =
                Need { guess: profile.as_ref().and_then(Guess::of), class: class.id, ..request.into() };
            let estimate = profile.map(|it| it.estimate).unwrap_or_default();
            let need = class.packing.pack(stated, request, estimate, None, !submission.no_requeue);
            let rank = Rank::learned(submission.priority.saturating_add(class.priority), id, now, &need);
            let mut deferred = self.deferred(now, after.clone(), depth);
            deferred.push(Deferred {
                waiting: Waiting { rank, need, tasks, max_running },
                not_before: submission.begin.max(class.gate.map(|(_, start)| start)).unwrap_or(now),
                after: after.into_iter().collect(),
            });
            deferred
        })
    }
}

/// How many there are, and how many may run at once.
fn count(tasks: &Tasks) -> (u64, Option<u32>) {
    match tasks {
        Tasks::One => (1, None),
        Tasks::Array(array) => (array.indices.len(), array.max_running),
        Tasks::Lines { text, max_running } => {
            (text.0.split(|&byte| byte == b'\n').count() as u64, *max_running)
        }
    }
}
