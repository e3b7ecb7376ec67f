//! Charts of the load of a node and of the cluster.

use dandori_model::learn::ForecastStep;
use dandori_model::samples::{LoadAhead, LoadHistory, LoadLevel, LoadQuery, NodeDetail};
use dandori_model::{Moment, NodeState, Span};
use maud::{Markup, html};

use crate::charts::scale::Window;
use crate::charts::{Curve, Curves, Stroke, Unit};
use crate::trouble::Result;
use crate::visit::Visit;
use crate::{parts, words};

const RESERVED: usize = 0;
const OUTSIDE: usize = 1;
const BUSY: usize = 2;
const GREY: usize = 7;
const OVERVIEW_SECONDS: u32 = 3 * 3600;
const SHORTEST_PAST: Span = Span::seconds(60);
/// A young cluster's curve would be a sliver beside a whole hour ahead.
const SHORTEST_AHEAD: Span = Span::seconds(600);
const LONGEST_AHEAD: Span = Span::seconds(3600);
/// A shorter time without points is not drawn as a gap.
const GAP: Span = Span::seconds(90);

/// Levels in order of time. `None` is a gap.
struct Past(Vec<(Moment, Option<LoadLevel>)>);

impl Past {
    fn new(history: &LoadHistory, now: Moment) -> Self {
        let present = history.present.map(|level| (now, Span::ZERO, level));
        let points = history.points.iter().map(|point| (point.from, point.span, point.level)).chain(present);
        let (mut levels, mut before) = (Vec::new(), None);
        for (from, span, level) in points {
            // The grain in which the recent looks begin is left out, which is no gap.
            if let Some((end, _)) = before.filter(|&(end, span): &(Moment, Span)| from - end > span.max(GAP))
            {
                levels.push((end, None));
            }
            levels.push((from + span.times(0.5), Some(level)));
            before = Some((from + span, span));
        }
        Self(levels)
    }

    /// Of the chart: as far back as there are points, within the period.
    fn start(&self, now: Moment, period: Span) -> Moment {
        self.0.first().map_or(now, |first| first.0).max(now - period).min(now - SHORTEST_PAST)
    }

    fn curve(&self, name: &str, colour: usize, stroke: Stroke, value: fn(LoadLevel) -> f64) -> Curve {
        let points = self.0.iter().map(|&(time, level)| (time, level.map(value))).collect();
        Curve { name: name.into(), colour, stroke, points }
    }

    /// The last is that of the capacity.
    fn cores(&self) -> Vec<Curve> {
        vec![
            self.curve("Reserved", RESERVED, Stroke::Area, |it| it.reserved.into()),
            self.curve("Really busy", BUSY, Stroke::Line, |it| it.busy.into()),
            self.curve("Outside load", OUTSIDE, Stroke::Line, |it| it.outside.into()),
            self.curve("Capacity", GREY, Stroke::Dashed, |it| it.cpus.into()),
        ]
    }

    fn memory(&self) -> Vec<Curve> {
        vec![
            self.curve("Reserved", RESERVED, Stroke::Area, |it| it.memory_reserved.0 as f64),
            self.curve("Really used", BUSY, Stroke::Line, |it| it.memory_used.0 as f64),
            self.curve("Capacity", GREY, Stroke::Dashed, |it| it.memory.0 as f64),
        ]
    }
}

/// The overview's card: the cluster's cores in the last hours and in the next.
pub async fn cluster_load(visit: &Visit) -> Result<Markup> {
    let history: LoadHistory = visit.api.ask("load", &LoadQuery { seconds: Some(OVERVIEW_SECONDS) }).await?;
    let (clock, present) = (&visit.clock, history.present.unwrap_or_default());
    let past = Past::new(&history, clock.now);
    let from = past.start(clock.now, Span::seconds(OVERVIEW_SECONDS.into()));
    let to = clock.now + (clock.now - from).times(2.0).clamp(SHORTEST_AHEAD, LONGEST_AHEAD);
    let ahead = |name: &str, colour, now: f32, value: fn(&LoadAhead) -> f32| {
        let shown = history.ahead.iter().filter(|step| step.time > clock.now && step.time <= to + GAP);
        let points = [(clock.now, now)].into_iter().chain(shown.map(|step| (step.time, value(step))));
        dashed(name, colour, points)
    };
    let mut curves = past.cores();
    curves.last_mut().into_iter().for_each(|capacity| capacity.points.push((to, Some(present.cpus.into()))));
    curves.push(ahead("Running tasks, forecast", BUSY, present.busy, |step| step.busy));
    curves.push(ahead("Outside load, forecast", OUTSIDE, present.outside, |step| step.outside));
    let [reserved, cpus, busy, outside] =
        [present.reserved, present.cpus, present.busy, present.outside].map(|it| words::amount(it.into()));
    let summary = format!("{reserved} of {cpus} cores reserved · {busy} busy · {outside} outside");
    let title = format!("Cores in the last hours and the next. {summary}");
    let chart = Curves { title: &title, clock, window: Window { from, to }, unit: Unit::Number, curves };
    Ok(parts::card_with("Load", html! { small { (summary) } }, html! { (chart) }))
}

fn dashed(name: &str, colour: usize, points: impl Iterator<Item = (Moment, f32)>) -> Curve {
    let points = points.map(|(time, value)| (time, Some(value.into()))).collect();
    Curve { name: name.into(), colour, stroke: Stroke::Dashed, points }
}

/// A node's cores and memory.
pub fn past(visit: &Visit, history: &LoadHistory, period: Span) -> Markup {
    let (clock, past) = (&visit.clock, Past::new(history, visit.clock.now));
    let Some(&(first, _)) = past.0.first() else {
        return html! {
            p.faint { "It was offline for all of this period. Choose a longer one, or start its agent." }
        };
    };
    let window = Window { from: past.start(clock.now, period), to: clock.now };
    html! {
        h3.over { "Cores" }
        (Curves { title: "Cores over time", clock, window, unit: Unit::Number, curves: past.cores() })
        h3.over { "Memory" }
        (Curves { title: "Memory over time", clock, window, unit: Unit::Bytes, curves: past.memory() })
        @if clock.now - window.from < period.times(0.9) {
            small { "In this period, its history begins at " (clock.at(first)) "." }
        }
    }
}

pub fn forecast(visit: &Visit, NodeDetail { node, forecast, .. }: &NodeDetail) -> Markup {
    let Some(forecast) = forecast.as_ref().filter(|_| node.state != NodeState::Offline) else {
        return parts::card(
            "Forecast",
            html! { p.faint { "The node sends one soon after it gets in touch." } },
        );
    };
    let (clock, made, steps) = (&visit.clock, forecast.made, &forecast.steps);
    let curve = |name, colour, now: f32, value: &dyn Fn(&ForecastStep) -> f32| {
        dashed(
            name,
            colour,
            [(made, now)].into_iter().chain(steps.iter().map(|step| (step.time, value(step)))),
        )
    };
    let (load, cores) = (forecast.load, forecast.cores);
    let curves = vec![
        Curve { stroke: Stroke::Area, ..curve("Outside load", OUTSIDE, load, &|step| step.load) },
        curve("High", OUTSIDE, load, &|step| (step.load + step.spread).min(cores)),
        curve("Low", OUTSIDE, load, &|step| (step.load - step.spread).max(0.0)),
        curve("Running tasks", BUSY, steps.first().map_or(0.0, |first| first.jobs), &|step| step.jobs),
        curve("Real cores", GREY, cores, &|_| cores),
    ];
    let window = Window { from: made, to: steps.last().map_or(made, |last| last.time) };
    let body = html! {
        (Curves { title: "Busy cores, as forecast", clock, window, unit: Unit::Number, curves })
        small {
            "High and low show its usual error. "
            @if forecast.history > Span::ZERO {
                "It rests on " (words::span(forecast.history)) " of history."
            } @else {
                "The node has no history yet, so it is rough."
            }
            @if !forecast.processes.is_empty() { " Outside processes: " (forecast.processes.join(", ")) "." }
        }
    };
    parts::card_with("Forecast", html! { small { "Made " (clock.relative(made)) } }, body)
}
