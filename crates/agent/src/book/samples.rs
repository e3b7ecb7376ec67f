//! Runs' CPU and memory over time, on their way to the server.

use std::time::Duration;

use dandori_model::wire::{Report, Sampled};

use super::{Book, News, Now, SOON};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

impl Book {
    /// The older the run, the longer its news waits for that of others. The last must come before [`Self::freed`].
    pub fn sampled(&mut self, now: Now, sampled: Sampled) {
        if self.is_running(sampled.run) {
            self.due_by(now.steady + (Duration::from(sampled.series.age()) / 10).clamp(SOON, LONGEST_WAIT));
            self.samples.insert(sampled.run, News::new(sampled));
        }
    }

    pub(super) fn take_samples(&mut self) -> Vec<Report> {
        self.samples.values_mut().filter_map(|news| news.take(self.owes_hello)).map(Report::Sampled).collect()
    }
}
