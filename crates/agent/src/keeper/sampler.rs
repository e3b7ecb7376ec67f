//! Keeps a task's CPU and memory over time, and decides when the agent should hear of them.

use std::time::Instant;

use dandori_model::samples::SeriesRecorder;
use dandori_model::wire::Sampled;
use dandori_model::{Moment, RunId, Size, Span};

const SHORTEST_PAUSE: Span = Span::seconds(2);
const LONGEST_PAUSE: Span = Span::seconds(300);

pub struct Sampler {
    run: RunId,
    started: (Instant, Moment),
    recorder: SeriesRecorder,
    /// The age from which there is news again.
    quiet_until: Span,
}

impl Sampler {
    pub fn new(run: RunId, started: (Instant, Moment)) -> Self {
        Self { run, started, recorder: SeriesRecorder::default(), quiet_until: SHORTEST_PAUSE }
    }

    /// Says whether there is news.
    pub fn note(&mut self, now: Instant, cpu: Span, memory: Size) -> bool {
        let age = Span::from(now - self.started.0);
        self.recorder.note(age, cpu, memory);
        let is_news = age >= self.quiet_until;
        if is_news {
            self.quiet_until = age + age.times(0.1).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
        is_news
    }

    pub fn sampled(&self) -> Option<Sampled> {
        Some(Sampled { run: self.run, started: self.started.1, series: self.recorder.series()? })
    }

    /// For a new agent.
    pub fn forget_told(&mut self) {
        self.quiet_until = SHORTEST_PAUSE;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn news_grows_rare_as_a_task_ages() {
        let start = Instant::now();
        let mut sampler = Sampler::new(RunId(1), (start, Moment::default()));
        let mut told = |seconds: std::ops::Range<u64>| {
            seconds
                .filter(|&age| sampler.note(start + Duration::from_secs(age), Span::ZERO, Size::ZERO))
                .count()
        };
        assert_eq!((told(0..2), told(2..10)), (0, 4));
        assert!(told(10..3600) < 60);
        assert_eq!(told(3600..7200), 12);
    }
}
