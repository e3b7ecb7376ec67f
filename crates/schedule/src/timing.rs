//! How long a task would take on a node, beside the outside load and the tasks that run there. Load is judged by
//! its forecast mean plus its spread (Yang, Schopf and Foster, 2003).

use dandori_model::learn::{Forecast, Load};
use dandori_model::{Moment, Span};

use crate::node::Node;
use crate::occupant::part_before;
use crate::pace::Mix;
use crate::{Guess, Need};

/// Nodes are compared over this span for a job of which nothing is known.
pub(crate) const UNKNOWN_SPAN: Span = Span::seconds(15 * 60);

/// What a task would do on the reference node.
#[derive(Clone, Copy)]
struct Work {
    span: Span,
    mix: Mix,
    busy_cores: f64,
}

impl Node {
    /// What a task that starts at `from` is expected to take. One with no guess is taken to compute all the time.
    pub fn run_time(&self, need: &Need, from: Moment, now: Moment) -> Span {
        if let Some(guess) = &need.guess {
            return self.time_for(guess, guess.median(), from, now);
        }
        let span = need.duration.map_or(UNKNOWN_SPAN, |limit| limit.min(UNKNOWN_SPAN));
        self.play(Work { span, mix: Mix::COMPUTING, busy_cores: need.cpus.into() }, from, now)
    }

    /// For a task that would take `span` on the reference node.
    pub fn time_for(&self, guess: &Guess, span: Span, from: Moment, now: Moment) -> Span {
        self.play(Work { span, mix: self.pace.mix(guess), busy_cores: guess.busy_cores.into() }, from, now)
    }

    /// The factor on the time of one more task that computes, roughly and at no cost.
    pub fn slowness(&self) -> f64 {
        let Some(forecast) = &self.pace.forecast else { return self.pace.cpu_slowness() };
        self.pace.cpu_slowness() * crowding(forecast, cautious(forecast.steps[0]) + self.busy_cores() + 1.0)
    }

    fn play(&self, work: Work, from: Moment, now: Moment) -> Span {
        let (cpu, disk) = (self.pace.cpu_slowness(), self.pace.disk_slowness());
        let idle = work.mix.stretch(cpu, disk);
        let Some(forecast) = &self.pace.forecast else { return work.span.times(idle) };
        let (mut moment, mut left) = (from, work.span);
        for (until, outside) in outside_load(forecast, now).filter(|&(until, _)| until > from) {
            let (step, others) = (until - moment, outside + work.busy_cores);
            let mut factor = crowding(forecast, others + self.busy_cores());
            if factor > 1.0 {
                factor = crowding(forecast, others + self.busy_over(moment, step.min(left.times(idle))));
            }
            let stretch = work.mix.stretch(cpu * factor, disk);
            if left.times(stretch) <= step {
                return moment - from + left.times(stretch);
            }
            (moment, left) = (until, left - step.times(stretch.recip()));
        }
        Span::MAX
    }

    fn busy_over(&self, from: Moment, span: Span) -> f64 {
        let busy = self.occupants().map(|(_, occupant)| {
            f64::from(occupant.busy_cores)
                * part_before(occupant.end.known().unwrap_or(Moment::NEVER), from, span)
        });
        busy.sum()
    }
}

/// The load until each of some moments. Beyond the forecast it stays at the forecast's mean. A forecast that was
/// not renewed while it lasted fades away over as long again.
fn outside_load(forecast: &Forecast, now: Moment) -> impl Iterator<Item = (Moment, f64)> {
    let count = forecast.steps.len() as f64;
    let reach = forecast.step.times(count);
    let weight = part_before(forecast.made + reach + reach, now, reach);
    let mean = forecast.steps.into_iter().map(cautious).sum::<f64>() / count;
    let steps = forecast.steps.into_iter().scan(forecast.made, |until, load| {
        *until = *until + forecast.step;
        Some((*until, cautious(load)))
    });
    steps.chain([(Moment::NEVER, mean)]).map(move |(until, load)| (until, load * weight))
}

fn cautious(load: Load) -> f64 {
    f64::from(load.cores + load.spread).max(0.0)
}

/// The kernel shares the real cores equally among all that want one.
fn crowding(forecast: &Forecast, wanted_cores: f64) -> f64 {
    let crowding = wanted_cores / f64::from(forecast.cores);
    if crowding.is_finite() { crowding.max(1.0) } else { 1.0 }
}
