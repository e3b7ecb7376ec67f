//! The period that `sacct` reports on, and the states that a job must have had in it.

use dandori_model::slurm::listing::{ListedJob, ListedRow};
use dandori_model::{Moment, Span};

use crate::report::options::Result;
use crate::report::{JobState, Setting, Stop};
use crate::values::{Lean, moment};

#[derive(Debug, Clone, Default)]
pub struct Window {
    pub start: Moment,
    /// `None` is the present, by the server's clock.
    pub end: Option<Moment>,
    pub states: Vec<JobState>,
}

impl Window {
    /// With the defaults of Slurm's manual for what is not stated.
    pub fn new(
        [start, end]: [Option<String>; 2],
        states: Vec<JobState>,
        names_jobs: bool,
        setting: &Setting,
    ) -> Result<Self> {
        let read = |text: &str| {
            let invalid = || Stop::Verbatim(format!("Invalid time specification (pos=0): {text}"));
            moment(text, &setting.zoned_now(), Lean::Present).ok_or_else(invalid)
        };
        let (stated_start, stated_end) =
            (start.as_deref().map(read).transpose()?, end.as_deref().map(read).transpose()?);
        let start = match stated_start {
            Some(start) => start,
            None if names_jobs => Moment::default(),
            None if !states.is_empty() => setting.now,
            None => read("midnight")?,
        };
        let end = stated_end.or(stated_start.filter(|_| !states.is_empty()));
        if let Some(end) = end.filter(|&end| end < start) {
            let [start, end] = [start, end].map(|it| setting.moment(Some(it), ""));
            return Err(Stop::Error(format!("Start time ({start}) requested is after end time ({end}).")));
        }
        // Slurm counts whole seconds, so the last one belongs to the period.
        let end = end.filter(|&end| end != setting.now).map(|end| end + Span::micros(999_999));
        Ok(Self { start, end, states })
    }

    pub fn holds(&self, job: &ListedJob, row: &ListedRow) -> bool {
        let end = self.end.unwrap_or(Moment::NEVER);
        let overlaps = |from: Moment, to: Option<Moment>| from <= end && to.is_none_or(|to| to >= self.start);
        let had = |&state: &JobState| match row.ended {
            _ if state == JobState::PENDING => overlaps(job.submitted, row.started.or(row.ended)),
            _ if state == JobState::RUNNING => {
                row.started.is_some_and(|started| overlaps(started, row.ended))
            }
            ended => state == JobState::accounted(row) && ended.is_none_or(|it| overlaps(it, Some(it))),
        };
        if self.states.is_empty() { overlaps(job.submitted, row.ended) } else { self.states.iter().any(had) }
    }

    /// For `--truncate`.
    pub fn clip(&self, row: &mut ListedRow, now: Moment) {
        let Some(started) = row.started else { return };
        let end = self.end.unwrap_or(Moment::NEVER);
        let (from, to) = (started.max(self.start).min(end), row.ended.unwrap_or(now).min(end));
        row.seconds = row.seconds.min(to - from);
        (row.started, row.ended) = (Some(from), Some(to));
    }
}
