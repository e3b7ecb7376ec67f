//! Makes samples and forecasts of looks, and judges what is worth telling.

use std::collections::BTreeSet;
use std::{array, mem};

use dandori_forecast::{Forecaster, History, Sample};
use dandori_model::Moment;
use dandori_model::learn::{Forecast, Load};

use super::look::Look;

/// A process is heavy from this many cores, and until it uses less than half as many.
const HEAVY: f32 = 0.4;

pub struct Watch {
    forecaster: Forecaster,
    /// All the looks of the step that is under way.
    step: Look,
    level: Level,
    /// Of the agent and its tasks.
    own: Level,
    told: Option<Told>,
}

/// The load since it last jumped, over a step at most. It is as steady as a sample, but follows a jump at once.
#[derive(Default)]
struct Level {
    load: f32,
    seconds: f32,
}

impl Level {
    fn add(&mut self, load: f32, seconds: f32, step: f32) {
        let earlier = if is_far(self.load, load) { 0.0 } else { self.seconds.min((step - seconds).max(0.0)) };
        self.seconds = earlier + seconds;
        self.load = (self.load * earlier + load * seconds) / self.seconds;
    }
}

struct Told {
    forecast: Forecast,
    busy: f32,
    heavy: BTreeSet<String>,
}

impl Watch {
    pub fn new(history: &History) -> Self {
        Self {
            forecaster: Forecaster::new(history),
            step: Look::default(),
            level: Level::default(),
            own: Level::default(),
            told: None,
        }
    }

    pub fn history(&self) -> &History {
        self.forecaster.history()
    }

    pub fn add(&mut self, look: &Look) {
        self.step.extend(look);
        let step = self.history().step().as_seconds() as f32;
        self.level.add(look.load(), look.seconds, step);
        self.own.add((look.own / look.seconds).max(0.0), look.seconds, step);
    }

    /// The cores that the agent and its tasks keep busy.
    pub fn busy(&self) -> f32 {
        rounded(self.own.load)
    }

    pub fn end_step(&mut self, time: Moment) {
        let step = mem::take(&mut self.step);
        self.forecaster.observe(&Sample { time, load: rounded(step.load()), processes: step.names() });
    }

    pub fn forecast(&self, latest: &Look, now: Moment) -> Forecast {
        let fresh = Sample { time: now, load: rounded(self.level.load), processes: latest.names() };
        let (outlook, cores) = (self.forecaster.forecast(&fresh), latest.cores as f32);
        let fit = |load: f32| rounded(load.min(cores));
        Forecast {
            made: now,
            step: self.history().step(),
            cores,
            now: fresh.load,
            steps: array::from_fn(|it| Load {
                cores: fit(outlook.loads[it]),
                spread: fit(outlook.spreads[it]),
            }),
            processes: fresh.processes,
            history: self.history().span(),
        }
    }

    /// What is news is taken to have been told.
    pub fn is_news(&mut self, latest: &Look, forecast: &Forecast, is_awaited: bool) -> bool {
        let is_outdated = |told: &Told| is_far(told.busy, self.busy()) || told.is_outdated(latest, forecast);
        let is_news = is_awaited || self.told.as_ref().is_none_or(is_outdated);
        if is_news {
            self.told = Some(Told {
                forecast: forecast.clone(),
                busy: self.busy(),
                heavy: latest.names_using(HEAVY).cloned().collect(),
            });
        }
        is_news
    }
}

impl Told {
    fn is_outdated(&self, latest: &Look, forecast: &Forecast) -> bool {
        let still_heavy = latest.names_using(HEAVY / 2.0).filter(|&name| self.heavy.contains(name));
        is_far(self.forecast.now, forecast.now)
            || self.forecast.steps.iter().zip(&forecast.steps).any(|(old, new)| is_far(old.cores, new.cores))
            || latest.names_using(HEAVY).any(|name| !self.heavy.contains(name))
            || still_heavy.count() < self.heavy.len()
    }
}

fn is_far(one: f32, other: f32) -> bool {
    (one - other).abs() > f32::max(0.3, 0.2 * one.max(other))
}

/// Hundredths of a core are as much as is known, and let an idle node's history pack well.
fn rounded(load: f32) -> f32 {
    (load * 100.0).round() / 100.0
}

#[cfg(test)]
mod tests {
    use dandori_model::Span;

    use super::*;
    use crate::survey::look::Presence;

    /// Returns the present load, if the look is news.
    fn see(watch: &mut Watch, name: &str, load: f32) -> Option<f32> {
        let mut look = Look { seconds: 10.0, cores: 4, used: 10.0 * load, ..Look::default() };
        look.note(name, Presence { used: look.used, appeared: None });
        watch.add(&look);
        let forecast = watch.forecast(&look, Moment::default());
        watch.is_news(&look, &forecast, false).then_some(forecast.now)
    }

    #[test]
    fn jumps_and_other_heavy_processes_are_news_and_wobbles_are_not() {
        let mut watch = Watch::new(&History::new(Span::seconds(300)));
        assert_eq!(see(&mut watch, "cron", 0.0), Some(0.0));
        assert_eq!(see(&mut watch, "cron", 0.2), None);
        assert_eq!(see(&mut watch, "cc", 2.0), Some(2.0));
        assert_eq!(see(&mut watch, "cc", 2.2), None);
        assert_eq!(see(&mut watch, "ld", 2.1), Some(2.1));
    }
}
