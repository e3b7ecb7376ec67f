//! What a job was expected to need, against what it took.

use dandori_model::{Job, Size, Span};
use maud::{Markup, html};

use super::rows;
use crate::charts::place;
use crate::visit::Visit;
use crate::{parts, words};

/// A limit further off than this many times the rest would squeeze the range out of sight.
const FARTHEST_LIMIT: f64 = 4.0;

struct Gauge {
    label: &'static str,
    write: fn(f64) -> String,
    actual: Option<f64>,
    estimate: Option<f64>,
    range: Option<(f64, f64)>,
    limit: Option<f64>,
}

pub fn card(visit: &Visit, job: &Job) -> Markup {
    let is_array = job.is_array && job.task.is_none();
    let gauges = gauges(visit, job, is_array);
    let body = html! {
        @for gauge in &gauges { @if gauge.actual.or(gauge.estimate).is_some() { (gauge.draw()) } }
        @if gauges.iter().all(|gauge| gauge.estimate.is_none()) {
            small { "There is no estimate, since too few jobs like it had run." }
        } @else {
            small {
                "The bar is what it took, the line the estimate, and the dots what it asked for. "
                "Four runs in five end in the shaded range."
            }
        }
    };
    parts::card(if is_array { "Estimate and actual, for a task" } else { "Estimate and actual" }, body)
}

fn gauges(visit: &Visit, job: &Job, is_array: bool) -> [Gauge; 3] {
    let (estimate, request) = (job.estimate.unwrap_or_default(), job.request);
    // While one task runs again, its usage is that of the attempt before.
    let usage = job.usage.filter(|_| is_array || job.state.is_finished());
    let runs = if is_array { (job.tasks.succeeded + job.tasks.failed).max(1) } else { 1 };
    // How many of the cancelled tasks had run is not known.
    let whole_runs = usage.filter(|_| !is_array || job.tasks.cancelled == 0);
    let so_far = rows::taken(visit, job.started, job.ended).filter(|_| !is_array);
    let seconds = |span: Option<Span>| span.map(Span::as_seconds);
    let bytes = |size: Option<Size>| size.map(|size| size.0 as f64);
    let time = Gauge {
        label: if is_array { "Mean time" } else { "Time" },
        write: |seconds| words::span(Span::from_seconds(seconds)),
        actual: whole_runs.map(|usage| usage.seconds.as_seconds() / runs as f64).or(seconds(so_far)),
        estimate: seconds(estimate.seconds),
        range: seconds(estimate.low).zip(seconds(estimate.high)),
        limit: seconds(request.time),
    };
    let memory = Gauge {
        label: "Peak memory",
        write: |bytes| Size(bytes as u64).to_string(),
        actual: bytes(usage.map(|usage| usage.peak_memory)),
        estimate: bytes(estimate.memory),
        range: None,
        limit: bytes(request.memory),
    };
    let timed = usage.filter(|usage| usage.seconds > Span::ZERO);
    let cores = Gauge {
        label: "Busy cores",
        write: words::amount,
        actual: timed.map(|usage| usage.cpu_seconds.as_seconds() / usage.seconds.as_seconds()),
        estimate: estimate.cpus.map(f64::from),
        range: None,
        limit: (!request.exclusive).then(|| f64::from(request.cores()) * f64::from(request.node_count())),
    };
    [time, memory, cores]
}

impl Gauge {
    fn draw(&self) -> Markup {
        let write = self.write;
        let most = [self.actual, self.estimate, self.range.map(|range| range.1)];
        let most = most.into_iter().flatten().fold(f64::MIN_POSITIVE, f64::max);
        let limit = self.limit.filter(|&limit| self.range.is_none() || limit <= FARTHEST_LIMIT * most);
        let at = |value: f64| place(value / (1.06 * most.max(limit.unwrap_or(0.0))));
        let notes = [
            self.estimate.map(|estimate| format!("estimate {}", write(estimate))),
            self.range.map(|(low, high)| format!("range {} to {}", write(low), write(high))),
            self.limit.map(|limit| format!("asked for {}", write(limit))),
        ];
        html! {
            div.gauge {
                div { span { (self.label) } strong { (self.actual.map_or("–".into(), write)) } }
                div.track aria-hidden="true" hidden[self.estimate.or(limit).is_none()] {
                    @if let Some((low, high)) = self.range {
                        i.range style={ "left:" (at(low)) ";width:" (at(high - low)) } {}
                    }
                    @if let Some(actual) = self.actual { i.actual style={ "width:" (at(actual)) } {} }
                    @if let Some(limit) = limit { i.asked title="Asked for" style={ "left:" (at(limit)) } {} }
                    @if let Some(it) = self.estimate { i.mark title="Estimate" style={ "left:" (at(it)) } {} }
                }
                small { (notes.into_iter().flatten().collect::<Vec<_>>().join(" · ")) }
            }
        }
    }
}
