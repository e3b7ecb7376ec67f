//! The planned schedule: a row for each node, and on it bars that are as high as their cores.

use std::ops::Range;

use dandori_model::plan::{Bar, NodePlan, Plan, Reserved, Tense};
use dandori_model::{Moment, NodeState, Span, counted};
use maud::{Markup, Render, html};

use super::{job_address, lanes};
use crate::charts::scale::Window;
use crate::charts::{place, ticks};
use crate::visit::Visit;
use crate::words;

/// The past, as a part of what lies ahead.
const PAST: f64 = 0.25;
const LEAST_AHEAD: Span = Span::seconds(60);
/// The rows share about this many pixels, within the bounds of one.
const HEIGHT: f64 = 420.0;
const ROW: Range<f64> = 36.0..132.0;

pub struct Timeline<'a> {
    visit: &'a Visit,
    plan: &'a Plan,
    window: Window,
    /// The pixels of a row, for each root of a core. A large node is higher, but leaves a small one room.
    scale: f64,
}

impl<'a> Timeline<'a> {
    pub fn new(visit: &'a Visit, plan: &'a Plan, ahead: Option<Span>) -> Self {
        let window = match ahead.map(|it| it.max(LEAST_AHEAD)) {
            Some(ahead) => Window { from: plan.made - ahead.times(PAST), to: plan.made + ahead },
            None => fit(plan),
        };
        let roots: f64 = plan.nodes.iter().map(|node| f64::from(node.cpus).sqrt()).sum();
        Self { visit, plan, window, scale: HEIGHT / roots.max(1.0) }
    }

    fn row(&self, node: &NodePlan) -> Markup {
        let is_seen = |time: &Range<Moment>| time.start < self.window.to && time.end > self.window.from;
        let (bars, blocks): (Vec<_>, Vec<_>) = self
            .times(node)
            .filter(|(_, time)| is_seen(time))
            .map(|(bar, time)| (bar, (time, bar.cpus)))
            .unzip();
        let stacked = lanes::stack(&blocks, node.cpus);
        let top = f64::from(stacked.iter().flatten().map(|cores| cores.end).fold(node.cpus.max(1), u32::max));
        let height = (self.scale * f64::from(node.cpus).sqrt()).clamp(ROW.start, ROW.end);
        html! {
            div.row id={ "node-" (node.name) } style={ "height:" (height.round()) "px" } {
                div.name {
                    a href={ "/nodes/" (words::escaped(&node.name)) } { (node.name) }
                    @if node.state == NodeState::Up {
                        small {
                            (counted(node.cpus, "core"))
                            @if node.gpus > 0 { span.wide { ", " (counted(node.gpus, "GPU")) } }
                        }
                    } @else {
                        small class={ "state " (node.state) } { (node.state) }
                    }
                }
                div.track.down[node.state != NodeState::Up] {
                    @for it in node.reservations.iter().filter(|it| is_seen(&(it.start..it.end))) {
                        (self.reservation(it))
                    }
                    @for ((bar, (time, _)), pieces) in bars.iter().zip(&blocks).zip(&stacked) {
                        @for cores in pieces {
                            (self.bar(bar, time, f64::from(cores.start) / top..f64::from(cores.end) / top))
                        }
                    }
                }
            }
        }
    }

    /// An unknown end is never reached. A node reports an end a moment after it, which must not lift the next bar.
    fn times<'b>(&self, node: &'b NodePlan) -> impl Iterator<Item = (&'b Bar, Range<Moment>)> {
        let slack = (self.window.to - self.window.from).times(0.001);
        node.bars.iter().map(move |bar| {
            let end = bar.end.unwrap_or(Moment::NEVER);
            let end = if bar.tense == Tense::Ended { end - slack } else { end };
            (bar, bar.start..end.max(bar.start + Span::micros(1)))
        })
    }

    fn across(&self, time: &Range<Moment>) -> String {
        let (left, right) = (self.window.part(time.start), self.window.part(time.end));
        format!("left:{};width:{}", place(left), place(right - left))
    }

    /// `level` is in parts of the row's height.
    fn bar(&self, bar: &Bar, time: &Range<Moment>, level: Range<f64>) -> Markup {
        let tense = match bar.tense {
            Tense::Ended => "past",
            Tense::Running => "present",
            Tense::Planned => "future",
        };
        let is_own = bar.user == self.visit.visitor.user;
        let style = format!(
            "{};bottom:{};height:{}",
            self.across(time),
            place(level.start),
            place(level.end - level.start)
        );
        let label = bar.name.clone().unwrap_or_else(|| bar.user.clone());
        // The label keeps clear of the line for now, on the side that has more room.
        let [left, now, right] = [time.start, self.plan.made, time.end].map(|it| self.window.part(it));
        let indent = (left < now && now - left < right - now)
            .then(|| format!("margin-left:{}", place((now - left) / (right - left))));
        html! {
            a.bar.(tense).own[is_own].endless[bar.end.is_none()] style=(style) data-tip=(self.tip(bar))
                href=[job_address(self.visit, bar.job, &bar.user)] tabindex="-1" {
                span style=[indent] { (label) @if bar.tasks > 1 { " ×" (bar.tasks) } }
            }
        }
    }

    fn tip(&self, bar: &Bar) -> String {
        let at = |moment| self.visit.clock.short(moment);
        let tasks = if bar.tasks > 1 { format!("{} tasks on ", bar.tasks) } else { String::new() };
        let (start, length) = (at(bar.start), |end: Moment| words::span(end - bar.start));
        let time = match (bar.tense, bar.end) {
            (Tense::Ended, Some(end)) => format!("Ran from {start} for {}", length(end)),
            (Tense::Planned, Some(end)) => format!("Planned from {start} for {}", length(end)),
            (Tense::Planned, None) => format!("Planned from {start}; its end is unknown"),
            (_, Some(end)) => format!("Running since {start}, expected to end at {}", at(end)),
            (_, None) => format!("Running since {start}; its end is unknown"),
        };
        let name = bar.name.as_deref().unwrap_or_default();
        format!("{} {name}\n{}, {tasks}{}\n{time}", bar.job, bar.user, counted(bar.cpus, "core"))
    }

    fn reservation(&self, Reserved { name, start, end }: &Reserved) -> Markup {
        let clock = &self.visit.clock;
        let tip = format!("Reservation {name}\nFrom {} to {}", clock.short(*start), clock.short(*end));
        html! { div.reserved style=(self.across(&(*start..*end))) data-tip=(tip) { span { (name) } } }
    }

    fn notes(&self) -> Markup {
        let (plan, clock) = (self.plan, &self.visit.clock);
        html! {
            @if (plan.nodes.len() as u64) < plan.totals.nodes {
                span { "These are " (plan.nodes.len()) " of " (words::count(plan.totals.nodes)) " nodes." }
            }
            @if plan.past_from > self.window.from {
                span { "What ended before " (clock.short(plan.past_from)) " is left out." }
            }
            @if let Some(cut) = plan.cut_at.filter(|&cut| cut < self.window.to) {
                span { "More waits than is planned here, from " (clock.short(cut)) " on." }
            }
        }
    }
}

/// Holds nine in ten of the known ends, so that one very long job does not squeeze the rest. With nothing ahead,
/// it holds the latest runs.
fn fit(plan: &Plan) -> Window {
    let (now, bars) = (plan.made, || plan.nodes.iter().flat_map(|node| &node.bars));
    let reach = |mut spans: Vec<Span>, tenths: usize| {
        spans.sort_unstable();
        let span = spans.get(spans.len() * tenths / 10)?.max(&LEAST_AHEAD).as_seconds();
        // In steps, so that the picture stands still between them.
        Some(Span::from_seconds((((1.05 * span).log2() * 4.0).ceil() / 4.0).exp2()))
    };
    let unended = bars().filter(|bar| bar.tense != Tense::Ended);
    let ahead =
        unended.map(|bar| bar.end.map_or((bar.start - now).times(1.2).max(now - bar.start), |end| end - now));
    match reach(ahead.collect(), 9) {
        Some(ahead) => Window { from: now - ahead.times(PAST), to: now + ahead },
        None => {
            let back = reach(bars().map(|bar| now - bar.start).collect(), 7).unwrap_or(Span::seconds(3600));
            let reserved = plan.nodes.iter().flat_map(|node| &node.reservations).map(|it| it.end).min();
            Window {
                from: now - back,
                to: reserved.filter(|_| bars().next().is_none()).unwrap_or(now + back.times(PAST)),
            }
        }
    }
}

impl Render for Timeline<'_> {
    fn render(&self) -> Markup {
        let marks = self.window.ticks(&self.visit.clock);
        let has_reservations = self.plan.nodes.iter().any(|node| !node.reservations.is_empty());
        html! {
            figure.timeline {
                div.plot tabindex="0" role="group" aria-label="The jobs of each node over time" {
                    @for node in &self.plan.nodes { (self.row(node)) }
                    div.rules aria-hidden="true" {
                        @for tick in &marks { i style={ "left:" (place(tick.at)) } {} }
                        div.now style={ "left:" (place(self.window.part(self.plan.made))) } { span { "now" } }
                    }
                }
                (ticks(&marks))
                figcaption {
                    span { i.bar.present.own {} "Yours" }
                    span { i.bar.present {} "Others'" }
                    span { i.bar.future.own {} "Planned" }
                    span { i.bar.past {} "Ended" }
                    span { i.bar.present.own.endless {} "End unknown" }
                    @if has_reservations { span { i.reserved {} "Reserved" } }
                    (self.notes())
                }
            }
        }
    }
}
